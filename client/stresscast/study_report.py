"""A channel study that saves itself, converts to a frame and draws in a notebook."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from stresscast.saving import as_csv, as_json, save_as
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.study import Study

if TYPE_CHECKING:
    import pandas as pd

    from stresscast_figures.chart import Chart


class StudyReport(Study):
    """Which channels to keep, as in `study.horizons[0].keep["sales"].sources`, and the measures behind that."""

    def to_frame(self, by: Literal["target", "source", "pair"] = "target") -> "pd.DataFrame":
        """For each horizon a row per target, per kept source, or per shown pair with the paper's measures."""
        import pandas as pd

        if by not in _RECORDS:
            raise InvalidInputError(f"A study's rows are by 'target', 'source' or 'pair'; got {by!r}.")
        return pd.DataFrame(_RECORDS[by](self), columns=_SOURCE_COLUMNS if by == "source" else None)

    def to_html(self, name: str = "", *, notebook: bool = False) -> str:
        """One page with charts that needs no server and no network. Its title gives the data's `name`."""
        from stresscast_figures.documents import study_html

        return study_html(self, name, notebook=notebook)

    def charts(self) -> "dict[str, Chart]":
        """The page's charts by name. Each shows itself in a notebook, and has `save("name.pdf")`."""
        from stresscast_figures.study import study_charts

        return {chart.name: chart for chart in study_charts(self)}

    def save_figures(self, folder: str | PathLike[str], format: str = "pdf") -> list[Path]:
        """Write each chart to a `pdf`, `svg` or `png` file of its own."""
        from stresscast_figures.chart import save_charts

        return save_charts(self.charts().values(), Path(folder), format)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the study as `.html` or `.json`, or what to keep for each target as `.csv`."""
        return save_as(
            path, "A study", html=self.to_html, json=lambda: as_json(self), csv=lambda: as_csv(_by_target(self))
        )

    def _repr_html_(self) -> str:
        return self.to_html(notebook=True)


def _by_target(study: Study) -> list[dict[str, Any]]:
    return [
        {"horizon": result.horizon, "target": target, "keep": "; ".join(keep.names)}
        | {name: getattr(keep, name) for name in ("mse", "own_mse", "all_mse")}
        | {"gain": keep.gain.value, "gain_low": keep.gain.low, "gain_high": keep.gain.high}
        | {"departures": "; ".join(keep.departures)}
        for result in study.horizons
        for target, keep in result.keep.items()
    ]


def _by_source(study: Study) -> list[tuple[Any, ...]]:
    return [
        (result.horizon, target, one.name, one.lag, one.last_lead, one.worth, "; ".join(one.near_copies))
        for result in study.horizons
        for target, keep in result.keep.items()
        for one in keep.sources
    ]


def _by_pair(study: Study) -> list[dict[str, Any]]:
    return [
        {"horizon": result.horizon, "target": target, "source": source}
        | {matrix.key: matrix.values[row][column] for matrix in result.matrices}
        for result in study.horizons
        for row, target in enumerate(study.shown_targets)
        for column, source in enumerate(study.shown_sources)
        if source != target
    ]


_SOURCE_COLUMNS = ["horizon", "target", "source", "lag", "last_lead", "worth", "near_copies"]
_RECORDS = {"target": _by_target, "source": _by_source, "pair": _by_pair}
