"""Evaluation in this process, with the generators and the evaluator that the service runs."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import stresscast_evaluator
import stresscast_generators as generators
from stresscast.adapters import Model
from stresscast_domain.arrays import Draw, Forecasts, Scores
from stresscast_domain.errors import InvalidInputError, NotFoundError
from stresscast_domain.selection import Selection
from stresscast_evaluator.ranking.leaderboard import Entry, Ranker, Roster
from stresscast_evaluator.reports.examples import pick_examples
from stresscast_evaluator.reports.profiles import Profiles, build_profiles
from stresscast_evaluator.reports.report import Report as Figures
from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scoring.scorer import Scorer, lead_means, oracle_forecasts
from stresscast_forecasters import registry
from stresscast_forecasters.runner import run_forecaster

_OWN_ID = "own model"


def find_suite(suite: str | PathLike[str]) -> generators.Suite:
    """A built-in suite by its name, or a suite file by its path."""
    if suite in generators.BUILTIN_SUITES:
        return generators.builtin_suite(str(suite))
    if not Path(suite).is_file():
        choices = ", ".join(generators.BUILTIN_SUITES)
        raise NotFoundError(f"{str(suite)!r} is neither a suite file nor a built-in suite. Choose from: {choices}.")
    return generators.parse_suite(Path(suite).read_bytes())


@dataclass(frozen=True, eq=False)
class LocalBatch:
    """An open batch that lives in this process."""

    suite: generators.Suite
    draw: Draw

    @classmethod
    def of(cls, suite: str | PathLike[str], seeds: Iterable[int] | None) -> "LocalBatch":
        if isinstance(seeds, str) or not isinstance(seeds, Iterable | None):
            raise InvalidInputError(f"seeds lists the seeds to draw, as in range(1101, 1111); got {seeds!r}.")
        found = find_suite(suite)
        return cls(found, generators.draw_open(found, None if seeds is None else tuple(seeds)))

    def forecast(self, model: Model, progress: bool) -> list[Forecasts]:
        return model.run(self.draw.tasks, self.draw.histories, progress)

    def score(self, runs: Sequence[Forecasts]) -> Scores:
        return self._scorer.score(runs)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.draw.truth, self.draw.layout)

    @cached_property
    def informed(self) -> Scores | None:
        if not generators.has_informed_forecaster(self.suite):
            return None
        horizon = self.draw.tasks.horizons[-1]
        return self.score([Forecasts({horizon: generators.informed_forecast(self.draw.tasks.values, horizon, "open")})])

    def references(self) -> dict[Entry, Scores]:
        """The rows that a service puts on a new batch's leaderboard."""
        found = {Entry("oracle", "oracle", "", ranked=False): self.score([oracle_forecasts(self.draw.truth)])}
        if self.informed is not None:
            found[Entry("informed", "informed", "", ranked=False)] = self.informed
        for name in registry.STATISTICAL_NAMES:
            runs = run_forecaster(registry.load(name), self.draw.tasks, None)
            found[Entry(name, name, "statistical")] = self.score(runs)
        return found


class LocalResult:
    """One model's scores on a local batch."""

    id = None

    def __init__(self, batch: LocalBatch, model: Model, runs: Sequence[Forecasts]) -> None:
        self._batch = batch
        self._first_run = runs[0]
        self._scores = batch.score(runs)
        self._entry = Entry(_OWN_ID, model.name, model.protocol or "", ranked=False, levels=runs[0].levels)
        self._about = {
            "id": None,
            "state": "scored",
            "batch": batch.suite.name,
            "model": model.name,
            "protocol": model.protocol,
            "point": model.point or "mean",
            "reduction": model.reduction,
            "provenance": model.forecaster.provenance(),
            "suite_sha256": batch.suite.fingerprint,
            "seeds": {mechanism.name: list(mechanism.replicates) for mechanism in batch.draw.layout.mechanisms},
            "generators_version": generators.VERSION,
            "evaluator_version": stresscast_evaluator.VERSION,
        }

    def about(self) -> dict[str, Any]:
        return self._about

    def figures(self, selection: Selection) -> Figures:
        layout, levels = self._batch.draw.layout, self._entry.levels
        return build_report(self._scores, layout, selection, levels=levels, informed=self._batch.informed)

    def profiles(self, selection: Selection) -> Profiles:
        return build_profiles(self._scores, self._batch.draw.layout, selection)

    def examples(self, selection: Selection) -> list[dict[str, Any]]:
        draw = self._batch.draw
        picked = pick_examples(draw.layout, draw.tasks, draw.truth.keys, draw.truth, self._first_run, selection)
        return [vars(example) for example in picked.items]

    def leaderboard(self, selection: Selection, metric: str) -> dict[str, Any]:
        board = asdict(self._roster.leaderboard(selection, metric))
        own = {name: self._about[name] for name in ("point", "reduction")}
        return board | {"rows": [row | own if row["id"] == _OWN_ID else row for row in board["rows"]]}

    @cached_property
    def _roster(self) -> Roster:
        entries = self._batch.references()
        if (self._entry.model, self._entry.protocol) not in ((entry.model, entry.protocol) for entry in entries):
            entries[self._entry] = self._scores
        scores = {entry.id: values for entry, values in entries.items()}
        means = {name: lead_means(values) for name, values in scores.items()}
        ranker = Ranker(
            self._batch.draw.layout,
            lambda ids, metric: [means[name][metric] for name in ids],
            lambda name, metric: scores[name][metric],
        )
        return ranker.roster(entries)
