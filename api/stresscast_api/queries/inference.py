"""Tests and bounds over a batch's models. A model is named by its name, `account/model` or a submission's id."""

from collections.abc import Sequence

from stresscast_api.queries.arrays import BatchArrays
from stresscast_api.queries.viewer import Viewer
from stresscast_api.queries.visibility import visible_results
from stresscast_domain.arrays import Scores
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.references import oracle_name
from stresscast_domain.selection import Selection
from stresscast_evaluator.inference.adaptation import AdaptationReport, AdaptationScores, adaptation_report
from stresscast_evaluator.inference.bounds import BoundMethod, FractionBounds, fraction_bounds
from stresscast_evaluator.inference.comparison import ChangeChecks, PairedComparison, check_changes, compare
from stresscast_evaluator.inference.controls import OFFSETS, Controls, check_controls
from stresscast_evaluator.inference.omnibus import Omnibus, omnibus
from stresscast_evaluator.ranking.entries import UNDECLARED
from stresscast_evaluator.weights import parse_weights
from stresscast_store.submissions import Submission

MAX_MODELS = 50


class Inference:
    """The tests that one caller can run on one batch. With `public`, the caller's own models play no part."""

    def __init__(self, viewer: Viewer, batch: str, *, public: bool = False) -> None:
        self._visible = visible_results(viewer, viewer.batch(batch), public=public)
        self._arrays = BatchArrays(viewer, self._visible.batch)
        self._layout = self._visible.layout

    def compare(
        self, first: str, second: str, selection: Selection, metric: str, weights: str | None = None
    ) -> PairedComparison:
        """The paired difference, first minus second."""
        one, other = self._visible.find(first), self._visible.find(second)
        return compare(
            self._arrays.scores(one),
            self._arrays.scores(other),
            self._layout,
            selection,
            metric,
            weights=parse_weights(weights, self._layout) if weights else None,
            names=(self._visible.label(one), self._visible.label(other)),
            levels=(tuple(one.levels or ()), tuple(other.levels or ())),
        )

    def bounds(
        self,
        models: Sequence[str],
        selection: Selection,
        *,
        margin: float = 0.1,
        by_origin: bool = False,
        method: BoundMethod = "fieller",
    ) -> FractionBounds:
        """Simultaneous upper bounds on the fraction f."""
        return fraction_bounds(
            self._scores(models), self._layout, selection, margin=margin, by_origin=by_origin, method=method
        )

    def omnibus(self, models: Sequence[str], selection: Selection) -> Omnibus:
        """A test of whether any model responds to any stress at any lead."""
        protocols = {label: one.protocol or UNDECLARED for label, one in self._chosen(models).items()}
        return omnibus(self._scores(models), protocols, self._layout, selection)

    def changes(self, models: Sequence[str], selection: Selection, metric: str) -> ChangeChecks:
        """Each model's change from Base to Shift, tested against zero."""
        return check_changes(self._scores(models), self._layout, selection, metric)

    def controls(self) -> Controls:
        """Pass or fail for each control."""
        if (batch := self._visible.batch).suite != "controls":
            raise InvalidInputError(f"Batch {batch.name!r} is of suite {batch.suite!r}, not `controls`.")
        offsets = {offset: self._arrays.scores(self._visible.find(oracle_name(offset))) for offset in OFFSETS}
        return check_controls(self._scores(()), offsets, self._layout)

    def adaptation(self, models: Sequence[str], selection: Selection) -> AdaptationReport:
        """What adapting repaired, for each `NAME-adapted` whose account also has `NAME`."""
        scores, families = self._arrays.scores, {}
        for name, (zero_shot, adapted, random) in self.adapted_families(models).items():
            families[name] = AdaptationScores(scores(zero_shot), scores(adapted), scores(random) if random else None)
        if not families:
            raise InvalidInputError(
                f"Batch {self._visible.batch.name!r} has no scored pair of models such as `ttm` and `ttm-adapted`."
            )
        return adaptation_report(families, self._layout, selection)

    def adapted_families(
        self, models: Sequence[str] = ()
    ) -> dict[str, tuple[Submission, Submission, Submission | None]]:
        """By name, each model as it came, adapted and, if that has run, trained from random weights."""
        visible, families = self._visible, {}
        for adapted in map(visible.find, models) if models else visible.trusted:
            family, marked, settings = adapted.model.partition("-adapted")
            if marked and (zero_shot := visible.lookup(f"{adapted.account}/{family}")):
                random = visible.lookup(f"{adapted.account}/{family}-random{settings}")
                families[visible.label(adapted).replace("-adapted", "", 1)] = zero_shot, adapted, random
        return families

    def _chosen(self, models: Sequence[str]) -> dict[str, Submission]:
        chosen = [self._visible.find(name) for name in models] or self._visible.trusted
        if not 0 < len(chosen) <= MAX_MODELS:
            raise InvalidInputError(
                f"This takes 1 to {MAX_MODELS} scored models, and there are {len(chosen)}: use `model`."
            )
        return {self._visible.label(one): one for one in chosen}

    def _scores(self, models: Sequence[str]) -> dict[str, Scores]:
        return {label: self._arrays.scores(one) for label, one in self._chosen(models).items()}
