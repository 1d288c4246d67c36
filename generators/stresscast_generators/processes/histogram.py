"""The oracle of values that have a floor, or are whole numbers.

Such a value is f(U), where f rounds and applies the floor. U's law is held as a fine histogram, and f is integrated
over each bin exactly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stresscast_domain.arrays import Floats
from stresscast_domain.law import MIN_VARIANCE, Law

# Standardising a value and undoing that can leave it this far under the whole number or floor that it was.
_ROUNDING = 1e-7


class Histogram(NamedTuple):
    """U's law, even between edges. Both arrays are `[path, 1, lead, edge]`."""

    edges: Floats
    below: Floats  # P(U ≤ edge), from 0 to 1


@dataclass(frozen=True, eq=False)
class Support:
    """The values that some paths can take. Both arrays are `[path, 1, 1]`."""

    floor: Floats  # -inf where there is none
    whole: NDArray[np.bool_]

    def nearest(self, values: Floats, threshold: Floats | float = 0.5) -> Floats:
        """f: the nearest value that is allowed. A fraction from `threshold` up is rounded upwards."""
        return np.maximum(np.where(self.whole, np.floor(values + (1 - threshold)), values), self.floor)


@dataclass(frozen=True, eq=False)
class HistogramLaw(Law):
    """The law of f(U + offsets).

    `histogram` is called whenever the law is read, so that a large batch need not hold every task's.
    """

    is_slow_to_open = True
    histogram: Callable[[], Histogram]
    support: Support
    offsets: Floats  # [path, 1, lead]

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance, `[path, 1, lead]`."""
        bins = self._bins(self.offsets.shape[-1])
        first, second = (np.einsum("...k,...k", np.diff(area), bins.density) for area in bins.areas(bins.edges))
        return bins.centre + first, np.maximum(second - first**2, MIN_VARIANCE)

    def cdf(self, z: Floats) -> Floats:
        return self._chance_up_to(z, _ROUNDING)

    def below(self, z: Floats) -> Floats:
        return self._chance_up_to(z, -_ROUNDING)

    def _chance_up_to(self, z: Floats, nudge: float) -> Floats:
        bins, _, threshold, allowed = self._thresholds(z, nudge)
        return allowed * bins.between(bins.edges, bins.below, threshold)

    def shortfall(self, z: Floats) -> Floats:
        bins, values, threshold, allowed = self._thresholds(z, 0.0)
        area, at = bins.areas(bins.edges)[0], bins.find(bins.edges, threshold)
        parts = np.diff(area) * bins.density
        inside = threshold.clip(bins.edges[..., 0], bins.edges[..., -1])
        last_part = (bins.areas(inside[..., None])[0][..., 0] - _at(area, at)) * _at(bins.density, at)
        below = bins.between(bins.edges, bins.below, threshold, at)
        lower_mean = _at(parts.cumsum(axis=-1) - parts, at) + last_part
        return np.asarray(allowed * (values * below - lower_mean) / self._standardising(z)[1])

    def quantile(self, level: Floats) -> Floats:
        bins, (mean, deviation) = self._bins(level.shape[-1]), self._standardising(level)
        unrounded = bins.centre + bins.between(bins.below, bins.edges, level + np.zeros_like(mean))
        return (self.support.nearest(unrounded) - mean) / deviation

    def _standardising(self, like: Floats) -> tuple[Floats, Floats]:
        mean, variance = (moment[..., : like.shape[-1]] for moment in self.moments)
        return mean, np.sqrt(variance)

    def _thresholds(self, z: Floats, nudge: float) -> tuple["_Bins", Floats, Floats, NDArray[np.bool_]]:
        """The bins, and about their centre: the values of z, the largest U with no larger f, and whether one exists."""
        bins, (mean, deviation) = self._bins(z.shape[-1]), self._standardising(z)
        values = mean - bins.centre + deviation * z
        nudged = values + nudge * np.where(self.support.whole, 1, deviation)
        return bins, values, np.where(self.support.whole, np.floor(nudged) + 0.5, values), nudged >= bins.floor

    def _bins(self, leads: int) -> "_Bins":
        edges, below = (array[..., :leads, :] for array in self.histogram())
        offsets = self.offsets[..., :leads]
        # Working about a value near the middle keeps the digits of a series far from zero.
        centre = self.support.nearest(edges[..., edges.shape[-1] // 2] + offsets)
        edges = edges + (offsets - centre)[..., None]
        density = np.diff(below) / np.maximum(np.diff(edges), 1e-9 * (edges[..., -1:] - edges[..., :1]))
        return _Bins(centre, edges, below, density, self.support.floor - centre, self.support.whole)


class _Bins(NamedTuple):
    centre: Floats  # [path, 1, lead]. The edges and the floor are measured from it.
    edges: Floats
    below: Floats
    density: Floats
    floor: Floats
    whole: NDArray[np.bool_]

    def areas(self, points: Floats) -> tuple[Floats, Floats]:
        """Integrals of f and of f² up to `points[..., path, 1, lead, point]`."""
        whole = self.whole[..., None]
        values = np.maximum(np.where(whole, np.rint(points), points), self.floor[..., None])
        first = values * (points - values / 2)
        return first, values * (values * (points - values * (2 / 3)) + whole / 6)

    @staticmethod
    def find(rising: Floats, values: Floats) -> NDArray[np.intp]:
        """The bin of each value."""
        if values.ndim == rising.ndim:
            return np.array([_Bins.find(rising, level) for level in values])
        return np.asarray(np.count_nonzero(rising[..., 1:-1] < values[..., None], axis=-1))

    def between(self, rising: Floats, other: Floats, values: Floats, at: NDArray[np.intp] | None = None) -> Floats:
        """`other`, interpolated at the place where `rising` has these values."""
        at = self.find(rising, values) if at is None else at
        low, high, start = _at(rising, at), _at(rising, at + 1), _at(other, at)
        share = (values.clip(low, high) - low) / np.maximum(high - low, 1e-300)
        return np.asarray(start + share * (_at(other, at + 1) - start))


def _at(table: Floats, places: NDArray[np.intp]) -> Floats:
    """`table[path, 1, lead, k]` at k = `places[..., path, 1, lead]`."""
    return table[(*np.indices(table.shape[:-1], sparse=True), places)]
