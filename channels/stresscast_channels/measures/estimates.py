"""Percentages, bootstrap intervals, and the step from arrays to JSON values."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stresscast_domain.arrays import Floats
from stresscast_domain.study import Estimate, Grid

RESAMPLES = 2000
TIME_BLOCKS = 10
# A scaled loss below this is rounding error, and no base for a percentage.
_SMALLEST_LOSS = 1e-12


def percent(change: ArrayLike, loss: ArrayLike) -> Floats:
    """`change` as a percentage of `loss`."""
    return np.asarray(100 * np.asarray(change) / np.maximum(loss, _SMALLEST_LOSS))


def pooled_gain(before: Floats, after: Floats) -> float:
    """The percentage by which the summed loss falls."""
    return float(percent(before.sum() - after.sum(), before.sum()))


def with_interval(value: float, resampled: Floats) -> Estimate:
    """The value with the central 95% of its resamples."""
    low, high = np.quantile(resampled, [0.025, 0.975])
    return Estimate(float(value), float(low), float(high))


def mean_over_targets(values: Floats, seed: int) -> Estimate:
    """The mean of one value for each target, with an interval from resampling the targets."""
    draws = np.random.default_rng(seed).integers(0, len(values), (RESAMPLES, len(values)))
    return with_interval(values.mean(), values[draws].mean(axis=1))


def score_weights(filled: NDArray[np.bool_]) -> Floats:
    """Weights `[..., origin]` under which a mean over origins is the mean over those that are not `filled`."""
    return np.asarray(~filled * (filled.shape[-1] / np.maximum((~filled).sum(axis=-1, keepdims=True), 1)))


def time_blocks(losses: Floats) -> Floats:
    """Each block of consecutive origins' share of the mean loss: `[..., origin]` to `[..., block]`."""
    origins = losses.shape[-1]
    starts = np.arange(TIME_BLOCKS) * origins // TIME_BLOCKS
    return np.asarray(np.add.reduceat(losses, starts, axis=-1) / origins)


def gain_with_interval(before: Floats, after: Floats, seed: int) -> Estimate:
    """The pooled gain of losses `[target, block]`, resampling both targets and blocks of time.

    Targets alone would give no interval for one target, and time alone would hide that one target can supply it all.
    """
    rng = np.random.default_rng(seed)
    targets, blocks = (rng.multinomial(size, np.full(size, 1 / size), RESAMPLES) for size in before.shape)
    saved, total = (((targets @ losses) * blocks).sum(axis=1) for losses in (before - after, before))
    return with_interval(pooled_gain(before, after), percent(saved, total))


def hierarchical_mean(gains: Sequence[ArrayLike], seed: int) -> Estimate:
    """The mean of gains `[data set][horizon, seed]`, resampling data sets, horizons within them, then seeds."""
    rng = np.random.default_rng(seed)
    tables = [np.asarray(table, dtype=np.float64) for table in gains]
    chosen = rng.integers(0, len(tables), (RESAMPLES, len(tables)))
    means = np.empty(chosen.shape)
    for position, table in enumerate(tables):
        draws = int((chosen == position).sum())
        horizons = rng.integers(0, len(table), (draws, len(table), 1))
        seeds = rng.integers(0, table.shape[1], (draws, *table.shape))
        means[chosen == position] = table[horizons, seeds].mean(axis=(1, 2))
    return with_interval(float(np.mean([table.mean() for table in tables])), means.mean(axis=1))


def as_grid(values: Floats) -> Grid:
    """Six significant digits, which halves a large study's JSON."""
    return tuple(
        tuple(float(f"{value:.6g}") if math.isfinite(value) else None for value in row) for row in values.tolist()
    )
