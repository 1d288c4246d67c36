"""What is scored for sweeps alone: how far a forecast follows a stress, and which tasks with a gap it failed."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from stresscast_domain.arrays import Floats, Forecasts, Integers, MetricScores, Scores, Truth, shock_unit
from stresscast_domain.layout import Cell, Layout, MechanismLayout

# With s the stress and Δ the forecast's change from Base to Shift: s² and s Δ, in the place of the two arms.
RESPONSE = "response"
# 1 for a task without an answer. Only mechanisms that have such a task are stored.
FAILED = "failed"
# Where a mean needs a figure for a failed task, it counts as a miss by so many of the oracle's standard deviations.
FAILURE_DEVIATIONS = 3
# These leave the oracle's mean as it is, or move it only by chance, so there is nothing to take a share of.
_WITHOUT_RESPONSE = ("change", "stuck", "gap", "units")
# From a mechanism to its rows `[arm, replicate, origin, channel]` in the truth.
_RowsOf = Callable[[MechanismLayout], Integers]


def responding(layout: Layout) -> list[MechanismLayout]:
    """The mechanisms whose response is scored. It needs arms that share their noise."""
    swept = (one for points in layout.sweeps.values() for point in points.values() for one in point)
    return [one for one in swept if layout.kind == "open" and one.has_oracle and one.shock not in _WITHOUT_RESPONSE]


def failed_mechanisms(scores: Scores) -> set[str]:
    """The mechanisms in which a submission failed some task."""
    return {cell.mechanism for cell in scores[FAILED]} if FAILED in scores else set()


def with_failures_as_misses(values: Floats, truth: Truth, rows: Integers | slice) -> Floats:
    """Forecasts `[level, ..., lead]` of these rows in the suite's units, with a figure in place of every NaN."""
    if not (failed := np.isnan(values)).any():
        return values
    leads = np.s_[rows, : values.shape[-1]]
    return np.where(failed, truth.mean[leads] + FAILURE_DEVIATIONS * np.sqrt(truth.variance[leads]), values)


def shock_scores(
    truth: Truth, layout: Layout, rows_of: _RowsOf, runs: Callable[[], Sequence[Forecasts]]
) -> dict[str, Callable[[], Scores]]:
    """For each of `RESPONSE` and `FAILED` that a submission has, a function that gives it."""
    scores: dict[str, Callable[[], Scores]] = {}
    if mechanisms := responding(layout):
        scores[RESPONSE] = cache(lambda: {RESPONSE: _responses(truth, mechanisms, rows_of, runs())})
    if any(one.shock == "gap" for one in layout.mechanisms) and (failures := _failures(layout, rows_of, runs())):
        scores[FAILED] = lambda: {FAILED: failures}
    return scores


def _responses(
    truth: Truth, mechanisms: Sequence[MechanismLayout], rows_of: _RowsOf, runs: Sequence[Forecasts]
) -> MetricScores:
    cells = {}
    for mechanism in mechanisms:
        rows, longest = rows_of(mechanism), max(mechanism.horizons)
        stress = truth.mean[rows[1], :longest] - truth.mean[rows[0], :longest]
        if mechanism.shock == "spike":
            stress = stress + (mechanism.shock_size or 0.0) * shock_unit(truth.variance[rows[0], :longest])
        for horizon in mechanism.horizons:
            served = np.mean([run.point(horizon)[rows] for run in runs], axis=0)
            base, shift = (served - truth.level[rows, None]) / truth.scale[rows, None]
            own = stress[..., :horizon]
            cells[Cell(mechanism.name, horizon)] = np.array([own**2, own * (shift - base)]).mean(axis=-2)
    return cells


def _failures(layout: Layout, rows_of: _RowsOf, runs: Sequence[Forecasts]) -> MetricScores:
    cells: dict[Cell, Floats] = {}
    for mechanism in (one for one in layout.mechanisms if one.shock == "gap"):
        points = (run.point(horizon)[rows_of(mechanism)] for run in runs for horizon in mechanism.horizons)
        if (failed := np.any([np.isnan(point).any(axis=(-2, -1)) for point in points], axis=0)).any():
            cells |= {Cell(mechanism.name, each): failed[..., None] * np.ones(each) for each in mechanism.horizons}
    return cells
