"""Student-t inference over replicates.

An *estimate* is an array `[..., 1 + replicate]`: a mean, then each replicate's deviation from it, scaled so
that the squares add up to the mean's variance. Replicates have the same columns in every mechanism, so any
linear combination of estimates (over leads, arms, mechanisms or models) is again an estimate, and it keeps
the dependence between mechanisms that share seeds.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import TypeVar

import numpy as np

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.layout import MechanismLayout

CONFIDENCE = 0.95
# A change below this share of the level that it changes is rounding error.
ROUNDING = 1e-10
# Undoing a sealed task's units leaves even the oracle at a squared distance of about 1e-30.
_LEAST_ROUNDING = 1e-24

_Level = TypeVar("_Level", float, Floats)


def rounding_error(level: _Level) -> _Level:
    """The largest change of a score at this level that counts as none."""
    return ROUNDING * level + _LEAST_ROUNDING


@dataclass(frozen=True)
class Interval:
    """A two-sided 95% interval. It is unreliable where the quantity has no variance, as under t3 noise."""

    low: float
    high: float
    reliable: bool = True

    def sign(self, tolerance: float = 0.0) -> int:
        """1 or -1 if the interval lies above or below zero by more than `tolerance`, else 0."""
        return 1 if self.low > tolerance else -1 if self.high < -tolerance else 0


@dataclass(frozen=True, eq=False)
class Sample:
    """The replicates behind some estimates, as independent groups of columns."""

    groups: tuple[Integers, ...]
    # Each group's degrees of freedom: one less than the fewest replicates that any of its mechanisms has.
    freedoms: tuple[int, ...]

    @property
    def has_spread(self) -> bool:
        """False if a mechanism has one replicate, which says nothing about its spread."""
        return min(self.freedoms) > 0

    @property
    def size(self) -> int:
        return sum(map(len, self.groups))

    def spread(self, estimates: Floats) -> tuple[Floats, Floats | int]:
        """Standard errors, and degrees of freedom (Welch-Satterthwaite's, if there are several groups)."""
        if len(self.groups) == 1:
            deviations = estimates[..., 1:]
            return np.sqrt(np.einsum("...r,...r->...", deviations, deviations)), self.freedoms[0]
        variances = np.stack([np.square(estimates[..., group]).sum(axis=-1) for group in self.groups], axis=-1)
        total = variances.sum(axis=-1, keepdims=True)
        shares = np.divide(variances, total, out=np.ones_like(variances), where=total > 0)
        return np.sqrt(total[..., 0]), 1 / (np.square(shares) / self.freedoms).sum(axis=-1)

    def half_widths(self, estimates: Floats, skewness: float = 0.0, confidence: float = CONFIDENCE) -> Floats:
        """Half the width of the t intervals, widened for a `skewness`. Only for a sample that has a spread."""
        error, freedom = self.spread(estimates)
        quantile = (
            _cached_t_quantile(freedom, confidence) if isinstance(freedom, int) else _t_quantile(freedom, confidence)
        )
        return error * (self._allow_for(skewness, quantile) if skewness else quantile)

    def _allow_for(self, skewness: float, quantile: Floats) -> Floats:
        """The critical value that Edgeworth's expansion of the t statistic asks for replicates so skewed."""
        return quantile + skewness * (2 * quantile**2 + 1) / (6 * math.sqrt(self.size))

    def bounds(self, estimates: Floats) -> tuple[Floats, Floats] | None:
        """The ends of the t intervals, or None where there are none."""
        if not self.has_spread:
            return None
        half_widths = self.half_widths(estimates)
        return estimates[..., 0] - half_widths, estimates[..., 0] + half_widths

    def interval(self, estimate: Floats, reliable: bool = True) -> Interval | None:
        bounds = self.bounds(estimate)
        return None if bounds is None else Interval(float(bounds[0]), float(bounds[1]), reliable)

    def ratio_interval(
        self,
        numerator: Floats,
        denominator: Floats,
        reliable: bool = True,
        confidence: float = CONFIDENCE,
        skewness: float = 0.0,
    ) -> Interval | None:
        """Fieller's interval: every r for which the t interval of numerator − r · denominator includes zero.

        It has ends only where the denominator's own interval lies above zero, and is otherwise None. A `skewness`
        widens both ends.
        """
        if not self.has_spread or denominator[0] <= 0:
            return None
        quantile = self._allow_for(skewness, _t_quantile(self.spread(denominator)[1], confidence))
        ratio = float(numerator[0] / denominator[0])
        # The ends are ratio + x, where x² = |residuals − x · deviations|².
        deviations = quantile * denominator[1:] / denominator[0]
        residuals = quantile * numerator[1:] / denominator[0] - ratio * deviations
        if (room := float(1 - deviations @ deviations)) <= 0:
            return None
        tilt = float(residuals @ deviations)
        reach = math.sqrt(tilt**2 + room * (residuals @ residuals))
        return Interval(ratio - (tilt + reach) / room, ratio - (tilt - reach) / room, reliable)


class Replicates:
    """Gives each replicate of some mechanisms its column.

    A sealed batch's mechanisms are independent, yet replicate r of each still shares a column: sums over a
    column are independent of one another either way, so the same intervals hold.
    """

    def __init__(self, mechanisms: Sequence[MechanismLayout]) -> None:
        distinct = {mechanism.replicates: np.array(mechanism.replicates) for mechanism in mechanisms}
        every = np.unique(np.concatenate(list(distinct.values())))
        columns = {replicates: 1 + np.searchsorted(every, array) for replicates, array in distinct.items()}
        self.width = 1 + len(every)
        self.columns: dict[str, Integers] = {mechanism.name: columns[mechanism.replicates] for mechanism in mechanisms}

    def estimate(self, values: Mapping[str, Floats]) -> Floats:
        """The estimate of the sum, over mechanisms, of the mean of `values[mechanism][..., replicate]`."""
        # Mechanisms with the same replicates hold the same array of columns, and can be added first.
        alike: dict[int, list[str]] = {}
        for mechanism in values:
            alike.setdefault(id(self.columns[mechanism]), []).append(mechanism)
        sums = {names[0]: reduce(np.add, map(values.__getitem__, names)) for names in alike.values()}
        return self.add({mechanism: estimate_mean(total) for mechanism, total in sums.items()})

    def add(self, estimates: Mapping[str, Floats]) -> Floats:
        """The sum of mechanisms' estimates, each of which has only its own replicates, as from `estimate_mean`."""
        total = np.zeros((*next(iter(estimates.values())).shape[:-1], self.width))
        for mechanism, own in estimates.items():
            total[..., 0] += own[..., 0]
            total[..., self.columns[mechanism]] += own[..., 1:]
        return total

    def sample(self, mechanisms: Iterable[str]) -> Sample:
        """The sample behind a combination of these mechanisms. Those linked by a seed form one group."""
        group_of = np.zeros(self.width, dtype=np.int64)  # 0 for a column in no group
        freedoms: dict[int, int] = {}
        distinct = {id(columns): columns for columns in map(self.columns.__getitem__, mechanisms)}
        for group, own in enumerate(distinct.values(), 1):
            freedoms[group] = len(own) - 1
            for linked in set(group_of[own].tolist()) - {0}:
                freedoms[group] = min(freedoms[group], freedoms.pop(linked))
                group_of[group_of == linked] = group
            group_of[own] = group
        return Sample(tuple(np.flatnonzero(group_of == group) for group in freedoms), tuple(freedoms.values()))


def estimate_mean(values: Floats) -> Floats:
    """The estimate of the mean of `values[..., replicate]`."""
    count = values.shape[-1]
    mean = values.sum(axis=-1, keepdims=True) / count
    return np.concatenate([mean, (values - mean) / max(1, count * (count - 1)) ** 0.5], axis=-1)


def simple_sample(count: int) -> Sample:
    """The sample behind `estimate_mean`."""
    return Sample((np.arange(1, count + 1),), (count - 1,))


def estimate_ratio(numerator: Floats, denominator: Floats, floor: float) -> Floats:
    """The estimate of a ratio of means, by the delta method. The denominator counts as at least `floor`."""
    divisor = np.maximum(denominator[..., :1], floor)
    ratio = numerator[..., :1] / divisor
    return np.concatenate([ratio, (numerator[..., 1:] - ratio * denominator[..., 1:]) / divisor], axis=-1)


def _t_quantile(freedom: Floats | int, confidence: float = CONFIDENCE) -> Floats:
    from scipy.special import stdtrit

    return np.asarray(stdtrit(freedom, (1 + confidence) / 2))


_cached_t_quantile = lru_cache(maxsize=256)(_t_quantile)
