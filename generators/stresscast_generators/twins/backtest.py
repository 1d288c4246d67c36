"""Forecasting the real rows that a twin's fit did not see."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

import numpy as np

from stresscast_domain.arrays import Floats, Forecasts, Integers, SeriesTable, Tasks
from stresscast_domain.errors import InvalidInputError
from stresscast_generators.processes.fitted import FittedSeries
from stresscast_generators.twins.series import RealSeries
from stresscast_generators.twins.suite import FittedTwin

# The share of each series that a twin must leave out of its fit to be checked.
HELD_OUT = 0.2
_MOST_FORECASTS = 200


@dataclass(frozen=True, eq=False)
class Backtest:
    """Windows of real rows, as tasks. Missing values are filled in the contexts, and are not scored."""

    tasks: Tasks
    histories: SeriesTable
    future: Floats  # [task, lead], NaN where missing
    scales: Floats  # [task, 1]: the unit of each task's errors
    rows: int

    def error(self, runs: Sequence[Forecasts]) -> float:
        """The root of the mean squared error, as a mean over horizons and runs."""
        misses = (run.point(horizon) - self.future[:, :horizon] for run in runs for horizon in self.tasks.horizons)
        return math.sqrt(np.mean([np.nanmean((miss / self.scales) ** 2) for miss in misses]))


def backtest_of(twin: FittedTwin) -> Backtest:
    """Up to 200 windows that lie after the fitted rows, spread over the series and their dates."""
    suite = twin.suite
    context, horizon = suite.context, suite.horizons[-1]
    pairs = [(real, fit, _origins(real, context, horizon)) for real, fit in zip(twin.series, twin.fit, strict=True)]
    if not (usable := [pair for pair in pairs if len(pair[2])]):
        longest = max(twin.series, key=lambda real: len(real.values))
        needed = math.ceil(max(horizon / HELD_OUT, context / (1 - HELD_OUT)))
        raise InvalidInputError(
            f"The twin is checked on the last {HELD_OUT:.0%} of the rows, so a context of {context} and a horizon of "
            f"{horizon} need {needed:,} rows; got {len(longest.values):,}. Shorten them, or "
            "fit a twin without the check."
        )
    # Histories are a table with one length, so the shorter half of the series may go unchecked.
    history = min(suite.history_length, median_low(real.fitted for real, _, _ in usable))
    usable = [pair for pair in usable if pair[0].fitted >= history]
    usable = [usable[at] for at in _spread(len(usable), _MOST_FORECASTS)]
    windows, histories = [], []
    for number, (real, fit, origins) in enumerate(usable):
        seen = _filled(real, fit)
        histories.append((real.first_step + real.fitted - history, seen[real.fitted - history : real.fitted]))
        for origin in origins[_spread(len(origins), _MOST_FORECASTS // len(usable))]:
            start, future = real.first_step + origin - context, real.values[origin : origin + horizon]
            windows.append((start, seen[origin - context : origin].copy(), future, fit.scale, f"h_{number:04}"))
    starts, contexts, futures, scales, history_ids = zip(*windows, strict=True)
    tasks = Tasks(
        tuple(f"t_{number:04}" for number in range(len(windows))),
        np.ones(len(windows), np.int64),
        np.array(contexts),
        suite.horizons,
        # A later context holds an earlier one's future, so only windows of one date share a call, and dates rise.
        np.unique(starts, return_inverse=True)[1],
        history_ids,
        calendar=suite.calendar,
        starts=np.array(starts),
    )
    history_starts, history_values = map(np.array, zip(*histories, strict=True))
    ids = tuple(dict.fromkeys(history_ids))
    table = SeriesTable(
        ids, np.ones(len(ids), np.int64), history_values, calendar=suite.calendar, starts=history_starts
    )
    rows = sum(int((~np.isnan(real.values[real.fitted :])).sum()) for real, _, _ in usable)
    return Backtest(tasks, table, np.array(futures), np.array(scales)[:, None], rows)


def _filled(real: RealSeries, fit: FittedSeries) -> Floats:
    """A missing value is the last one before it, moved as the twin's trend and seasons have moved since."""
    steps = np.arange(len(real.values))
    last = np.maximum.accumulate(np.where(np.isnan(real.values), 0, steps))
    floor = -np.inf if fit.floor is None else min(fit.floor, np.nanmin(real.values))
    usual = fit.mapped(fit.trend(real.first_step + steps) + fit.seasonal(real.first_step + steps)).clip(floor)
    moved = usual - usual[last]
    return np.asarray((real.values[last] + (np.rint(moved) if fit.whole else moved)).clip(floor))


def _origins(real: RealSeries, context: int, horizon: int) -> Integers:
    """The origins after the fit whose last seen value and first unseen one are both real."""
    origins = np.arange(real.fitted, len(real.values) - horizon + 1) if real.fitted >= context else np.arange(0)
    return np.asarray(origins[~np.isnan(real.values[origins - 1] + real.values[origins])])


def _spread(count: int, most: int) -> Integers:
    """Up to `most` places out of `count`, with uneven gaps, since even ones could all fall at one time of day."""
    if count <= most:
        return np.arange(count)
    return np.unique(((np.arange(most) + np.random.default_rng(0).random(most)) * count / most).astype(np.int64))
