"""Pointwise losses. Each maps a block of series to an array `[series, lead]` and reduces nothing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stresscast_domain.arrays import Floats

DECILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
# The square of Eq. 19's floor on the oracle's standard deviation.
MIN_VARIANCE = 1e-16

Loss = Floats | NDArray[np.bool_]


def scored_levels(levels: tuple[float, ...]) -> tuple[float, ...]:
    """The nine deciles if all were sent, so that figures compare across models; else whatever was sent."""
    # Six places, so that levels kept in single precision count too.
    return DECILES if {round(level, 6) for level in levels}.issuperset(DECILES) else levels


@dataclass(frozen=True, eq=False, slots=True)
class PointBlock:
    """Arrays `[series, lead]` in the suite's own units."""

    squared_error: Floats
    squared_distance: Floats
    variance: Floats  # at least MIN_VARIANCE
    scale_band: float


@dataclass(frozen=True, eq=False, slots=True)
class QuantileBlock:
    """Arrays in served units, which spares undoing level and scale at every quantile."""

    levels: Floats  # [level]
    excess: Floats  # [level, series, lead]: quantile minus future
    crossed_pairs: NDArray[np.uint16]  # [series, lead]: adjacent quantiles in the wrong order
    scale: Floats  # [series, 1]


def mse(block: PointBlock) -> Loss:
    """(Y − Ŷ)²."""
    return block.squared_error


def oracle_distance(block: PointBlock) -> Loss:
    """(Ŷ − μ)², Eq. 3."""
    return block.squared_distance


def smse(block: PointBlock) -> Loss:
    """(Y − Ŷ)² / v, Eq. 19."""
    return block.squared_error / block.variance


def outside_band(block: PointBlock) -> Loss:
    """|Ŷ − μ| > band · √v."""
    return block.squared_distance > block.scale_band**2 * block.variance


def pinball(block: QuantileBlock) -> Loss:
    """The mean over levels τ of max(e, 0) − τe, where e is the quantile minus the future."""
    tilt = (block.levels @ block.excess.reshape(len(block.levels), -1)).reshape(block.excess.shape[1:])
    total: Floats = np.maximum(block.excess, 0.0).sum(axis=0) - tilt
    return total / (len(block.levels) * block.scale)


def coverage(block: QuantileBlock) -> Loss:
    """The future lies between the lowest and the highest level's quantile."""
    inside: Loss = (block.excess[0] <= 0) & (block.excess[-1] >= 0)
    return inside


def crossing_lead(block: QuantileBlock) -> Loss:
    """Some pair of quantiles is out of order at this lead."""
    return block.crossed_pairs > 0


def crossing_pair(block: QuantileBlock) -> Loss:
    """The share of adjacent pairs that are out of order."""
    return block.crossed_pairs / (len(block.levels) - 1)


def crossing_path(block: QuantileBlock) -> Loss:
    """Some pair has been out of order by this lead."""
    return np.logical_or.accumulate(block.crossed_pairs > 0, axis=1)
