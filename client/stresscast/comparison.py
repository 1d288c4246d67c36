"""Several models' results on the same tasks, side by side."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from rich.console import RenderableType

from stresscast.local_result import LocalResult
from stresscast.records import difference_records
from stresscast.saved_reports import MODEL_RECORD, TASKS_RECORD, Comparable, SavedReport
from stresscast.saving import as_csv, as_json, save_as
from stresscast.selections import Narrowing, narrow
from stresscast.terminal.comparison_text import render_choice
from stresscast.terminal.rendering import SCREEN_WIDTH, render_likeness
from stresscast.terminal.text import as_text
from stresscast.twins import CheckedTwin
from stresscast_domain.errors import InvalidInputError, NotFoundError
from stresscast_domain.likeness import Likeness
from stresscast_domain.selection import Selection
from stresscast_domain.wording import some_of
from stresscast_evaluator.inference.choice import Choice, choose
from stresscast_evaluator.inference.gate import Gate, read_margin, run_gate
from stresscast_evaluator.inference.pairing import Paired, Pairing

if TYPE_CHECKING:
    import pandas as pd

    from stresscast_figures.chart import Chart


class Comparison:
    """Which model to choose, by how much, and under which stress the answer changes.

    `print(comparison)` says so on one screen, and `comparison.fail_if_worse("5%")` makes it a regression test.

    Attributes:
        figures: All that it prints, as one plain object.
    """

    def __init__(self, results: Mapping[str, Comparable], selection: Selection) -> None:
        self._results = dict(results)
        self.selection = selection
        self.figures: Choice = choose(self._paired(*self.models))

    @property
    def models(self) -> tuple[str, ...]:
        """The models' names, in the order in which they were given."""
        return tuple(self._results)

    @property
    def best(self) -> str:
        """The model with the lowest error overall. `figures.is_clear` says whether chance could have put it there."""
        return self.figures.best

    @cached_property
    def likeness(self) -> Likeness | None:
        """After `compare(like=...)`: the errors on the last real rows beside the twin's, and whether they agree."""
        batch, own = None, []
        for name in (standing.model for standing in self.figures.standings):
            if isinstance(result := self._results[name], LocalResult) and result.backtested:
                batch = result.batch
                own.append(replace(result.backtested, model=name))
        verdicts = [batch.likeness(own)] if isinstance(batch, CheckedTwin) else []
        verdicts += [one.likeness for one in self._results.values() if isinstance(one, SavedReport) and one.likeness]
        return max(verdicts, key=lambda verdict: verdict.is_poor, default=None)

    @property
    def title(self) -> str:
        return f"{some_of(self.models)} on {self._results[self.best].about()['batch']}"

    def select(self, **narrowing: Unpack[Narrowing]) -> "Comparison":
        """The comparison for a `mechanism`, `arm`, `origin`, `horizon`, `leads`, `loss`, `sweep` or `strength`.

        Nothing is forecast again.
        """
        return Comparison(self._results, narrow(self.selection, **narrowing))

    def pair(self, model: str | None = None, against: str | None = None) -> Pairing:
        """One model's error as a share above another's, overall and under each stress. By default, the first two."""
        names = self._two(model, against)
        return self._paired(*names).pair(*names)

    def gate(self, margin: float | str = 0.0, *, model: str | None = None, against: str | None = None) -> Gate:
        """The result of `fail_if_worse`, without its error."""
        names = self._two(model, against)
        return run_gate(self._paired(*names), *names, read_margin(margin))

    def fail_if_worse(self, margin: float | str = 0.0, *, model: str | None = None, against: str | None = None) -> None:
        """Raise `AssertionError`, with the reasons, if a model is clearly worse overall or under any stress.

        Args:
            margin: How far its expected error may lie above the other's, as "5%" or 0.05.
            model: The model to test. The default is the first.
            against: The model that it must match. The default is the second.
        """
        __tracebackhide__ = True  # pytest then points at the caller's line
        if not (gate := self.gate(margin, model=model, against=against)).passed:
            raise AssertionError(repr(gate))

    def to_dict(self) -> dict[str, Any]:
        """The figures, and for each model what is needed to repeat its run."""
        abouts = {name: result.about() for name, result in self._results.items()}
        return {
            "models": {name: {key: about[key] for key in MODEL_RECORD} for name, about in abouts.items()},
            **{key: abouts[self.best][key] for key in TASKS_RECORD},
            "selection": asdict(self.selection),
            **asdict(self.figures),
            **({"likeness": asdict(replace(self.likeness, portrait=None))} if self.likeness else {}),
        }

    def to_frame(self) -> "pd.DataFrame":
        """The best model against each other one: a row overall, and one for each Base, stress and strength."""
        import pandas as pd

        return pd.DataFrame(self._records())

    def chart(self) -> "Chart":
        """The differences under each stress. It shows itself in a notebook, and has `save("name.pdf")`."""
        from stresscast_figures.comparison import differences_chart

        return differences_chart(self.figures)

    def to_html(self, *, notebook: bool = False) -> str:
        """One page with the chart, which needs no server and no network."""
        from stresscast_figures.documents import comparison_html

        return comparison_html(self.figures, self.title, self._reductions, self.likeness, notebook=notebook)

    def to_latex(self) -> str:
        """Its tables, for a document that loads `booktabs`."""
        from stresscast_figures.paper import comparison_latex

        verdict = [self.likeness.sentence] if self.likeness else []
        return comparison_latex(self.figures, self.title, [*verdict, *self._reductions])

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the comparison as `.html`, `.json`, `.csv` or `.tex`."""
        return save_as(
            path,
            "A comparison",
            html=self.to_html,
            json=lambda: as_json(self.to_dict()),
            csv=lambda: as_csv(self._records()),
            tex=self.to_latex,
        )

    def details(self) -> str:
        """The printed comparison, with a row for every strength and every other model."""
        return as_text(self.render(details=True))

    def render(self, details: bool = False) -> Iterator[RenderableType]:
        """The comparison for a terminal. Without `details` it fits one screen."""
        title, *rest = render_choice(self.figures, self.title, self._reductions, details, self.selection != Selection())
        yield from (title, *(render_likeness(self.likeness, details) if self.likeness else ()), *rest)

    def _records(self) -> list[dict[str, Any]]:
        verdict = {"likeness": self.likeness.sentence} if self.likeness else {}
        return [record | verdict for record in difference_records(self.figures)]

    def __repr__(self) -> str:
        return as_text(self.render(), SCREEN_WIDTH)

    def _repr_html_(self) -> str:
        return self.to_html(notebook=True)

    @property
    def _reductions(self) -> list[str]:
        reductions = {name: result.about()["reduction"] for name, result in self._results.items()}
        return [f"{name} is reduced from the paper's setting: {how}." for name, how in reductions.items() if how]

    def _two(self, model: str | None, against: str | None) -> tuple[str, str]:
        for name in (model, against):
            if name is not None and name not in self._results:
                raise NotFoundError(f"This comparison has no model {name!r}. Choose from: {', '.join(self.models)}.")
        if model is not None and model == against:
            raise InvalidInputError(f"A model is compared with another; got {model!r} twice.")
        rest = (name for name in self.models if name not in (model, against))
        return model or next(rest), against or next(rest)

    def _paired(self, *names: str) -> Paired:
        tasks = self._results[names[0]].tasks
        errors = {name: self._results[name].errors(self.selection) for name in names}
        return Paired(errors, tasks.layout, self.selection, tasks.rough)
