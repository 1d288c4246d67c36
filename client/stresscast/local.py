"""Evaluation in this process, with the generators and the evaluator that the service runs."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import cast

import stresscast_generators as generators
from stresscast.adapters import Model
from stresscast_domain.arrays import Draw, Forecasts, Scores
from stresscast_domain.errors import ForecastFailedError, InvalidInputError, NotFoundError
from stresscast_domain.references import REFERENCE_ACCOUNT, oracle_offset
from stresscast_evaluator.ranking.entries import UNDECLARED, UNRANKED_SOURCES, Entry, ScoresInMemory
from stresscast_evaluator.ranking.leaderboard import Ranking
from stresscast_evaluator.ranking.published import PAPER_SUITE
from stresscast_evaluator.scoring.losses import find_loss
from stresscast_evaluator.scoring.metrics import missing_laws
from stresscast_evaluator.scoring.scorer import Scorer
from stresscast_evaluator.scoring.shocks import FAILED
from stresscast_forecasters import registry
from stresscast_forecasters.runner import run_forecaster
from stresscast_forecasters.shipped import read_shipped
from stresscast_worker.reference_rows import ReferenceRow, baseline_rows, forecaster_row, shipped_rows


def find_suite(suite: str | PathLike[str] | generators.Suite) -> generators.Suite:
    """A built-in suite by its name, a suite file by its path, or the `Suite` itself."""
    if isinstance(suite, generators.Suite):
        return suite
    if not isinstance(suite, str | PathLike):
        raise InvalidInputError(f"A suite is a name, a file's path or a stresscast.Suite; got {type(suite).__name__}.")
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
    def of(cls, suite: str | PathLike[str] | generators.Suite, seeds: Iterable[int] | None) -> "LocalBatch":
        """Draw a suite from these seeds, or from its own."""
        if isinstance(seeds, str) or not isinstance(seeds, Iterable | None):
            raise InvalidInputError(f"seeds lists the seeds to draw, as in range(1101, 1111); got {seeds!r}.")
        found = find_suite(suite)
        return cls(found, generators.draw_open(found, None if seeds is None else tuple(seeds)))

    def require(self, loss: str) -> None:
        """Refuse a loss that this batch cannot attribute, before a model spends time on it."""
        if find_loss(loss).needs_law and not self.draw.laws:
            raise missing_laws(find_loss(loss))

    def forecast(self, model: Model, progress: bool) -> list[Forecasts]:
        """Run a model on every task."""
        return model.run(self.draw.tasks, self.draw.histories, progress, self.draw.layout)

    def score(self, runs: Sequence[Forecasts]) -> Scores:
        """Score a model's runs."""
        return self._scorer.score(runs)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.draw.truth, self.draw.layout, self.draw.laws)

    @cached_property
    def informed(self) -> Scores | None:
        """The scores of the informed forecaster, if the suite has one."""
        if not generators.has_informed_forecaster(self.suite):
            return None
        horizon = self.draw.tasks.horizons[-1]
        return self.score([Forecasts({horizon: generators.informed_forecast(self.draw.tasks.values, horizon, "open")})])

    @cached_property
    def references(self) -> dict[Entry, Scores]:
        """The rows that a service puts on a new batch's leaderboard."""
        forecasters = [*map(forecaster_row, registry.STATISTICAL_NAMES), *shipped_rows(self.draw.tasks)]
        found = {}
        for row in baseline_rows(self.suite) + forecasters:
            # As on a server, one that fails on these contexts has no row.
            with suppress(ForecastFailedError):
                scores, levels = self._score_reference(row)
                entry = Entry(
                    id=f"{REFERENCE_ACCOUNT}/{row.model}",
                    model=row.model,
                    account=REFERENCE_ACCOUNT,
                    protocol=row.protocol or UNDECLARED,
                    point=row.point,
                    reduction=row.reduction,
                    unranked=UNRANKED_SOURCES.get(row.source),
                    models_entered=len(forecasters),
                    levels=levels,
                    has_failures=FAILED in scores,
                )
                found[entry] = scores
        return found

    def _score_reference(self, row: ReferenceRow) -> tuple[Scores, tuple[float, ...]]:
        """A row's scores, and the levels of its quantiles."""
        if row.source == "oracle":
            return self._scorer.score_oracle(oracle_offset(row.model)), self._scorer.oracle_levels
        if row.source == "informed":
            return cast(Scores, self.informed), ()
        forecaster = read_shipped()[row.model] if row.source == "shipped" else registry.load(row.model)
        runs = run_forecaster(forecaster, self.draw.tasks, None)
        return self.score(runs), runs[0].levels

    def rank(self, entries: Mapping[Entry, Scores]) -> Ranking:
        """A ranking of these entries."""
        source = ScoresInMemory({entry.id: scores for entry, scores in entries.items()})
        is_papers = self.suite == generators.builtin_suite(PAPER_SUITE)
        return Ranking(self.draw.layout, entries, source, batch=self.suite.name, is_papers_suite=is_papers)
