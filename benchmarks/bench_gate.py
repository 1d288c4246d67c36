"""How often the gate fails an equally good model, and how often it catches one that is 20% worse.

Real forecasters are scored once on a pool of seeds. The pool stands for the process, so every model's true error is
known, and a trial draws as many seeds as `compare` does from it.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np

from benchmarks.bench_claims import FORECASTERS
from benchmarks.harness import Result
from stresscast.comparing import DISCOVERY_SEEDS
from stresscast.local import LocalBatch
from stresscast_domain.arrays import Floats, Forecasts
from stresscast_evaluator.inference.gate import run_gate
from stresscast_evaluator.inference.pairing import Paired
from stresscast_evaluator.inference.replicate_errors import ReplicateErrors, replicate_errors, rough_arms
from stresscast_evaluator.scope import EVERYTHING

FIRST_SEED, WORSE, MARGIN = 60_000, 0.2, 0.05
# Each suite's seeds in the pool, and its trials for each pair of models.
SIZES = {"discovery": (1000, 400), "shocks": (192, 60)}
FAULTS = ("a bias", "an offset in each task", "noise at each lead", "an offset, 20% under every stress")


class Trials:
    """A pool of seeds of one suite, and the gate on draws from it."""

    def __init__(self, suite: str, pool: int, trials: int) -> None:
        self._suite, self._size, self._trials = suite, pool, trials
        self._pool = LocalBatch.of(suite, range(FIRST_SEED, FIRST_SEED + pool))
        self._random = np.random.default_rng(1)
        self.draw_seeds(len(DISCOVERY_SEEDS) if suite == "discovery" else None)

    def draw_seeds(self, count: int | None) -> None:
        """Set the seeds in a trial, which are at first as many as `compare` draws."""
        draw = LocalBatch.of(self._suite, count and range(count)).draw
        self._layout, self._rough = draw.layout, rough_arms(draw.truth, draw.layout)

    def forecast(self, forecaster: Callable[[Floats], Floats]) -> Floats:
        """Its forecasts of the pool's tasks, with each gap filled by the value before it."""
        values = self._pool.draw.tasks.values
        known = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(values.shape[1])), axis=1)
        return forecaster(np.take_along_axis(values, known, axis=1))[:, : self._layout.horizons[-1]]

    def errors(self, point: Floats) -> ReplicateErrors:
        scores = self._pool.score([Forecasts({point.shape[1]: point})])
        return replicate_errors(scores, self._pool.draw.layout, EVERYTHING, (), "model")

    def worse(self, point: Floats, fault: str) -> ReplicateErrors:
        """The errors of these forecasts with one of `FAULTS`, of the size that makes them 20% worse in the pool."""
        truth = self._pool.draw.truth
        shape = {"a bias": (1, 1), "noise at each lead": point.shape}.get(fault, (len(point), 1))
        change = truth.scale[:, None] * (np.ones(shape) if fault == "a bias" else self._random.normal(size=shape))
        if fault == FAULTS[-1]:
            errors = np.square((point - truth.level[:, None]) / truth.scale[:, None] - truth.mean) + truth.variance
            arms = np.unique([f"{key.mechanism} {key.arm}" for key in truth.keys], return_inverse=True)[1]
            change = change * np.sqrt(np.bincount(arms, errors.mean(axis=1)) / np.bincount(arms))[arms, None]
        # Expected squared error is a parabola in the fault's size.
        below, level, above = (_overall(self.errors(point + size * change)) for size in (-1, 0, 1))
        size = np.roots([(above + below) / 2 - level, (above - below) / 2, -WORSE * level]).max()
        return self.errors(point + size * change)

    def failures(self, first: ReplicateErrors, second: ReplicateErrors, margin: float) -> float:
        """The percentage of trials in which the gate fails the first."""
        failed = 0
        for seeds in self._random.integers(self._size, size=(self._trials, len(self._layout.mechanisms[0].replicates))):
            models = {
                name: replace(own, errors={cell: values[:, seeds] for cell, values in own.errors.items()})
                for name, own in (("first", first), ("second", second))
            }
            failed += not run_gate(Paired(models, self._layout, EVERYTHING, self._rough), *models, margin).passed
        return 100 * failed / self._trials


def levelled(first: ReplicateErrors, second: ReplicateErrors) -> tuple[ReplicateErrors, ReplicateErrors]:
    """Two models made exactly as good everywhere in the pool, by adding a constant to whichever is better there."""

    def raised(own: ReplicateErrors, other: ReplicateErrors) -> ReplicateErrors:
        gaps = {cell: (other.errors[cell] - own.errors[cell]).mean(axis=1, keepdims=True) for cell in own.errors}
        return replace(own, errors={cell: own.errors[cell] + np.maximum(gap, 0) for cell, gap in gaps.items()})

    return raised(first, second), raised(second, first)


def _overall(found: ReplicateErrors) -> float:
    return float(np.mean([values.mean() for values in found.errors.values()]))


def run() -> Iterator[Result]:
    for suite, sizes in SIZES.items():
        trials = Trials(suite, *sizes)
        points = {name: trials.forecast(forecaster) for name, forecaster in FORECASTERS.items()}
        errors = {name: trials.errors(point) for name, point in points.items()}
        worse = {fault: {name: trials.worse(point, fault) for name, point in points.items()} for fault in FAULTS}

        def result(title: str, rates: dict[str, float], suite: str = suite, **target: float) -> Result:
            name = (max if "at_most" in target else min)(rates, key=rates.__getitem__)
            detail = f"worst: {name}, {rates[name]:.1f}%"
            return Result(f"{title}, on `{suite}`", float(np.mean(list(rates.values()))), "%", detail=detail, **target)

        rates = {
            name: trials.failures(*levelled(worse[FAULTS[1]][name], trials.worse(point, FAULTS[1])), 0)
            for name, point in points.items()
        }
        yield result("Fails the same model with other random offsets, margin 0", rates, at_most=5)
        rates = {
            f"{first} against {second}": trials.failures(*levelled(errors[first], errors[second]), 0)
            for first, second in permutations(errors, 2)
        }
        yield result("Fails an unlike model that is as good, margin 0", rates, at_most=5)
        for fault, models in worse.items():
            rates = {name: trials.failures(model, errors[name], MARGIN) for name, model in models.items()}
            yield result(f"Catches {fault}, margin 5%", rates, at_least=90)
        if suite == "discovery":
            trials.draw_seeds(10)
            for fault in FAULTS[0], FAULTS[-1]:
                rates = {name: trials.failures(model, errors[name], MARGIN) for name, model in worse[fault].items()}
                yield result(f"Catches {fault}, margin 5%, ten seeds", rates)
