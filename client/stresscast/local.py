"""Evaluation in this process, with the generators and the evaluator that the service runs."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import stresscast_generators as generators
from stresscast.adapters import Model
from stresscast_domain.arrays import Draw, Forecasts, Scores
from stresscast_domain.errors import ForecastFailedError, InvalidInputError, NotFoundError
from stresscast_domain.references import REFERENCE_ACCOUNT, oracle_name
from stresscast_evaluator.inference.controls import OFFSETS
from stresscast_evaluator.ranking.entries import UNDECLARED, UNRANKED_SOURCES, Entry, ScoresInMemory
from stresscast_evaluator.ranking.leaderboard import Ranking
from stresscast_evaluator.scoring.losses import find_loss
from stresscast_evaluator.scoring.metrics import missing_laws
from stresscast_evaluator.scoring.scorer import Scorer
from stresscast_evaluator.scoring.shocks import FAILED
from stresscast_forecasters import registry
from stresscast_forecasters.runner import run_forecaster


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
        found = {}

        def enter(
            name: str,
            scores: Scores,
            protocol: str = UNDECLARED,
            unranked: str | None = None,
            levels: tuple[float, ...] = (),
        ) -> None:
            entry = Entry(
                id=f"reference/{name}",
                model=name,
                account=REFERENCE_ACCOUNT,
                protocol=protocol,
                unranked=unranked,
                models_entered=len(registry.STATISTICAL_NAMES),
                levels=levels,
                has_failures=FAILED in scores,
            )
            found[entry] = scores

        for offset in OFFSETS if self.suite.name == "controls" else (0.0,):
            scores, levels = self._scorer.score_oracle(offset), self._scorer.oracle_levels
            enter(oracle_name(offset), scores, unranked=UNRANKED_SOURCES["oracle"], levels=levels)
        if self.informed is not None:
            enter("informed", self.informed, unranked=UNRANKED_SOURCES["informed"])
        for name in registry.STATISTICAL_NAMES:
            # As on a server, one that fails on these contexts has no row.
            with suppress(ForecastFailedError):
                runs = run_forecaster(registry.load(name), self.draw.tasks, None)
                enter(name, self.score(runs), "statistical", levels=runs[0].levels)
        return found

    def rank(self, entries: Mapping[Entry, Scores]) -> Ranking:
        """A ranking of these entries."""
        source = ScoresInMemory({entry.id: scores for entry, scores in entries.items()})
        return Ranking(self.draw.layout, entries, source, batch=self.suite.name)
