"""A model's result, wherever it was scored."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cached_property
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, Unpack, cast

from rich.console import RenderableType

from stresscast.leaderboard import Leaderboard
from stresscast.records import lead_records, mechanism_records, strength_records
from stresscast.report_parts import ProfileList, SweepDict
from stresscast.saved_reports import FIELD, Comparable, pack_replicates
from stresscast.saving import as_csv, as_json, save_as
from stresscast.selections import Narrowing, narrow
from stresscast.terminal.rendering import SCREEN_WIDTH, render_details, render_findings, render_likeness
from stresscast.terminal.sweep_text import render_sweep
from stresscast.terminal.text import as_text, heading, remark
from stresscast_domain.errors import InvalidInputError, NotFoundError
from stresscast_domain.likeness import Likeness
from stresscast_domain.selection import DEFAULT_LOSS, Selection
from stresscast_domain.wording import refuse_unknown
from stresscast_evaluator.ranking.leaderboard import Leaderboard as LeaderboardData
from stresscast_evaluator.reports.examples import Example
from stresscast_evaluator.reports.findings import Findings
from stresscast_evaluator.reports.profiles import Profile, Profiles
from stresscast_evaluator.reports.report import Attribution, Levels, ReportData
from stresscast_evaluator.reports.sweeps import Sweep
from stresscast_evaluator.scoring.metrics import DEFAULT_METRIC

if TYPE_CHECKING:
    import pandas as pd

    from stresscast_figures.chart import Chart
    from stresscast_figures.report import Diagnosed

_UNSCORED = {
    "queued": "It is waiting for a worker.",
    "scoring": "It is being scored.",
    "withheld": "It is stored, and will be scored when the batch closes.",
    "replaced": "A later submission of this model counts instead, so it is not scored.",
}


class Result(Protocol):
    """Where a report's figures come from: this process or a server."""

    @property
    def id(self) -> str | None: ...
    def about(self) -> dict[str, Any]: ...
    def figures(self, selection: Selection) -> ReportData:
        """The report's figures for a selection."""

    def findings(self, selection: Selection, figures: ReportData) -> Findings: ...
    def profiles(self, selection: Selection) -> Profiles: ...
    def sweeps(self, selection: Selection) -> dict[str, Sweep]: ...
    def examples(self, selection: Selection) -> list[Example]: ...
    def leaderboard(self, selection: Selection, metric: str) -> LeaderboardData: ...


class Report:
    """Why a model's error changes under each stress.

    `print(report)` gives its findings and `print(report.details())` its tables. `report.summary` holds the scores,
    `report["switching"]` one mechanism's attribution, and `report.select(leads="169-192")` the same report on a part
    of the batch.
    """

    def __init__(self, result: Result, selection: Selection | None = None) -> None:
        self._result = result
        self.selection = selection or Selection()

    @property
    def about(self) -> dict[str, Any]:
        """What was run and how: the model, batch, versions and provenance, and how a file was read."""
        return self._result.about()

    @property
    def id(self) -> str | None:
        """The submission's id on its server, or None for a result of this process."""
        return self._result.id

    @property
    def url(self) -> str | None:
        """The address of its page on its server, or None for a result of this process."""
        page = getattr(self._result, "page", None)
        return page(self.selection) if page else None

    @property
    def state(self) -> str:
        """`scored`, or on a server also `queued`, `scoring`, `withheld`, `replaced` or `failed`."""
        return str(self.about["state"])

    @property
    def title(self) -> str:
        return "{model} on {batch}".format(**self.about)

    @cached_property
    def figures(self) -> ReportData:
        """All the figures, as one plain object."""
        return self._result.figures(self.selection)

    @cached_property
    def findings(self) -> Findings:
        """How far above the best possible the model is, where it ranks among the references, and its weaknesses.

        Its fields are the `headline`, the `excess` D / B, the `rank` out of `ranked`, and `remarks`. Each of its
        `stresses` has a `sentence` and `is_weakness`, and `unchanged` names those without a clear effect.
        """
        return self._result.findings(self.selection, self.figures)

    @property
    def likeness(self) -> Likeness | None:
        """With `like=`, or on your uploaded twin: errors on the last real rows beside the twin's, and the verdict."""
        return getattr(self._result, "likeness", None)

    @property
    def summary(self) -> Levels:
        """The metrics over the whole selection, such as `mse` and `oracle_distance`, with their `intervals`."""
        return self.figures.summary

    @property
    def overall(self) -> Attribution:
        """The attribution of all selected mechanisms together."""
        return self.figures.overall

    @property
    def mechanisms(self) -> tuple[Attribution, ...]:
        """Each selected mechanism's attribution."""
        return self.figures.mechanisms

    @cached_property
    def profiles(self) -> tuple[Profile, ...]:
        """Each mechanism's figures lead by lead, at the longest horizon unless one is selected."""
        return ProfileList(self._result.profiles(self.selection).mechanisms)

    @cached_property
    def sweeps(self) -> dict[str, Sweep]:
        """Each sweep by name, with its `points`, `breaking_point` and `sentence`."""
        return SweepDict(self._result.sweeps(self.selection))

    def __iter__(self) -> Iterator[Attribution]:
        return iter(self.mechanisms)

    def __contains__(self, name: object) -> bool:
        return any(mechanism.name == name for mechanism in self.mechanisms)

    def __getitem__(self, name: str) -> Attribution:
        by_name = {mechanism.name: mechanism for mechanism in self.mechanisms}
        if name not in by_name:
            raise NotFoundError(f"This report has no mechanism {name!r}. Choose from: {', '.join(by_name)}.")
        return by_name[name]

    def select(self, **narrowing: Unpack[Narrowing]) -> "Report":
        """The report for a `mechanism`, `arm`, `origin`, `horizon`, `leads`, `loss`, `sweep` or `strength`.

        Most take one value or several. `leads` is one unbroken run, such as "169-192", and `arm` narrows only the
        summary. Nothing is forecast again.
        """
        return Report(self._result, narrow(self.selection, **narrowing))

    def leaderboard(self, metric: str = DEFAULT_METRIC) -> Leaderboard:
        """The model among the reference forecasters, on this report's selection. Its `rows` are best first."""
        board = Leaderboard(**vars(self._result.leaderboard(self.selection, metric)))
        return replace(board, caveat=self.likeness.sentence) if self.likeness and self.likeness.is_poor else board

    def to_dict(self) -> dict[str, Any]:
        """The figures, the findings and `about`, as the plain values that `--json` prints."""
        figures = asdict(self.figures) | {"findings": asdict(self.findings)} if self.state == "scored" else {}
        if figures and self.sweeps:
            figures["sweeps"] = {name: asdict(sweep) for name, sweep in self.sweeps.items()}
        if self.likeness:
            # The portrait holds rows of the data, and these documents get published.
            figures["likeness"] = asdict(replace(self.likeness, portrait=None))
        return {**self.about, "selection": asdict(self.selection), **figures}

    def to_frame(self, by: Literal["mechanism", "lead", "strength"] = "mechanism") -> "pd.DataFrame":
        """A row per mechanism, per mechanism and lead, or per sweep and strength.

        Intervals are the columns ending in `_low` and `_high`.
        """
        import pandas as pd

        return pd.DataFrame(self._records(by))

    def to_html(self, against: "Report | None" = None, *, notebook: bool = False) -> str:
        """One page with charts that needs no server and no network. Another model's report may be laid over it."""
        from stresscast_figures.documents import report_html

        return report_html(*self._diagnosed_with(against), notebook=notebook)

    def charts(self, against: "Report | None" = None) -> "dict[str, Chart]":
        """The page's charts by name. Each shows itself in a notebook, and has `save("name.pdf")`."""
        from stresscast_figures.report import report_charts

        return {chart.name: chart for chart in report_charts(*self._diagnosed_with(against))}

    def save_figures(
        self, folder: str | PathLike[str], format: str = "pdf", against: "Report | None" = None
    ) -> list[Path]:
        """Write each chart to a `pdf`, `svg` or `png` file of its own."""
        from stresscast_figures.chart import save_charts

        return save_charts(self.charts(against).values(), Path(folder), format)

    def to_latex(self) -> str:
        """Its tables, for a document that loads `booktabs`."""
        from stresscast_figures.paper import report_latex

        return report_latex(self._diagnosed())

    def save(self, path: str | PathLike[str], against: "Report | None" = None) -> Path:
        """Write the report as `.html`, `.json`, `.csv` or `.tex`.

        The page can lay a second report over it, given as `against`. `stresscast.compare` takes the `.json` of a run
        in this process in place of its model.
        """
        return save_as(
            path,
            "A report",
            html=lambda: self.to_html(against),
            json=lambda: as_json(self._saved_document()),
            csv=lambda: as_csv(self._records("mechanism")),
            tex=self.to_latex,
        )

    def comparable(self) -> Comparable:
        """Its replicates, for `stresscast.compare`."""
        if self.id is not None:
            raise InvalidInputError(
                f"{self.title} was scored on a server, which keeps its replicates. Compare it there, with "
                "Client.compare, or evaluate the model on a suite."
            )
        return cast(Comparable, self._result)

    def details(self) -> str:
        """The printed report, followed by its tables and a sentence for every mechanism."""
        return as_text(self.render(details=True))

    def render(self, details: bool = False) -> Iterator[RenderableType]:
        """The report for a terminal. Without `details` it fits one screen."""
        about = self.about
        yield heading(f"{self.title} (submission {about['id']})" if about["id"] else self.title)
        above = list(render_likeness(self.likeness, details)) if self.likeness else []
        if about["reduction"]:
            above.append(remark(f"Reduced from the paper's setting: {about['reduction']}"))
        if about.get("fitting"):
            above.append(remark(about["fitting"]))
        yield from above
        if about["state"] != "scored":
            yield remark(_UNSCORED.get(about["state"]) or f"It failed: {about['error']}")
            return
        yield from render_findings(self.findings, self.figures, details, above)
        if self.figures.foresight:
            return
        if details:
            yield from render_details(self.figures)
            for sweep in self.sweeps.values():
                yield from ("", *render_sweep(sweep))
        else:
            narrowed = replace(self.selection, loss=DEFAULT_LOSS) != Selection()
            yield remark(f"{self.figures.formula} " * narrowed + "For the tables: --details, or report.details().")

    def __repr__(self) -> str:
        return as_text(self.render(), SCREEN_WIDTH)

    def _repr_html_(self) -> str | None:
        return self.to_html(notebook=True) if self.state == "scored" else None

    def _records(self, by: str) -> list[dict[str, Any]]:
        refuse_unknown(by, ("mechanism", "lead", "strength"), "kind of row", "A report")
        if by == "lead":
            return lead_records(self.profiles)
        records = mechanism_records(self.mechanisms) if by == "mechanism" else strength_records(self.sweeps.values())
        verdict = {"likeness": self.likeness.sentence} if self.likeness else {}
        return [record | {"loss": self.figures.loss, "selection": self.figures.formula} | verdict for record in records]

    def _saved_document(self) -> dict[str, Any]:
        if self.id is None:
            return self.to_dict() | {FIELD: pack_replicates(self.comparable(), self.selection)}
        return self.to_dict() | {"stresscast_version": version("stresscast")}

    def _diagnosed_with(self, other: "Report | None") -> "tuple[Diagnosed, Diagnosed | None]":
        if other is None:
            return self._diagnosed(), None
        if any(self.about.get(key) != other.about.get(key) for key in ("batch", "suite_sha256", "seeds")):
            raise InvalidInputError(f"{self.title} and {other.title} were not run on the same tasks.")
        return self._diagnosed(), Report(other._result, self.selection)._diagnosed()

    def _diagnosed(self) -> "Diagnosed":
        from stresscast_figures.report import Diagnosed

        about = self.about
        line = ", ".join(about[key] for key in ("batch", "protocol", "reduction") if about[key])
        line = ". ".join(filter(None, [line, about.get("fitting")]))
        examples = self._result.examples(self.selection)
        return Diagnosed(
            about["model"],
            self.figures,
            Profiles(self.profiles),
            examples,
            line,
            self.findings,
            self.sweeps,
            self.likeness,
            about["batch"],
            self.selection,
        )
