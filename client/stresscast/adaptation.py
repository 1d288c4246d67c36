"""Matched adaptation: a foundation model zero-shot, adapted, and trained from random weights."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import stresscast_generators as generators
from stresscast.adapters import open_model
from stresscast.local import LocalBatch, find_suite
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.selection import Selection
from stresscast_evaluator.inference.adaptation import AdaptationReport, AdaptationScores, adaptation_report
from stresscast_evaluator.scope import resolve
from stresscast_forecasters import registry
from stresscast_forecasters.foundation.families import FAMILIES
from stresscast_forecasters.runner import measure_workload


@dataclass(frozen=True)
class AdaptationForecasters:
    """The forecasters that make up one model's comparison: zero-shot, adapted and perhaps random."""

    label: str
    choices: tuple[registry.Choice, ...]

    @classmethod
    def of(cls, name: str, *, random: bool) -> "AdaptationForecasters":
        """`name` is a foundation model, with the settings of its training, as in `ttm@seeds=1`."""
        given = registry.parse(name)
        family = given.reference.name
        if family not in FAMILIES:
            raise InvalidInputError(f"{family} cannot be adapted. Choose from: {', '.join(FAMILIES)}.")
        arms = ("adapted", "random") if random else ("adapted",)
        trained = (replace(given, reference=registry.REFERENCES[f"{family}-{arm}"]) for arm in arms)
        return cls(given.name, (registry.parse(family), *trained))

    @property
    def reduction(self) -> str | None:
        return self.choices[1].reduction


def default_horizons(horizons: Sequence[int]) -> tuple[int, ...]:
    """The shortest and the longest, as the paper's 1 and 192."""
    return tuple(sorted({horizons[0], horizons[-1]}))


class LocalAdaptation:
    """Each fit is costly, so only the selected mechanisms are drawn and only the selected horizons trained."""

    def __init__(
        self, models: Iterable[AdaptationForecasters], suite: str, seeds: Sequence[int] | None, selection: Selection
    ) -> None:
        whole = find_suite(suite)
        self._models = tuple(models)
        layout = generators.open_layout(whole, seeds)
        if not selection.horizons:
            own = [mechanism.horizons for mechanism in resolve(layout, Selection(selection.mechanisms)).mechanisms]
            horizons = default_horizons(sorted(set().union(*own)))
            selection = replace(selection, horizons=horizons[-1:] if selection.leads else horizons)
        self._selection = selection
        wanted = {mechanism.name for mechanism in resolve(layout, selection).mechanisms}
        mechanisms = tuple(mechanism for mechanism in whole.mechanisms if mechanism.name in wanted)
        kept = replace(whole, mechanisms=mechanisms, origins=whole.open_origins)
        self._batch = LocalBatch(kept, generators.draw_open(kept, seeds))
        tasks = self._batch.draw.tasks
        self._tasks = replace(tasks, horizons=tuple(sorted({*selection.horizons, tasks.horizons[-1]})))

    def estimate_seconds(self) -> float:
        workload = measure_workload(self._tasks)
        return sum(choice.estimate_seconds(workload) for forecasters in self._models for choice in forecasters.choices)

    def run(self, progress: bool) -> AdaptationReport:
        scored = {}
        for forecasters in self._models:
            scores = []
            for choice in forecasters.choices:
                with open_model(choice.name) as model:
                    scores.append(self._batch.score(model.run(self._tasks, self._batch.draw.histories, progress)))
            scored[forecasters.label] = AdaptationScores(*scores)
        return adaptation_report(scored, self._batch.draw.layout, self._selection)
