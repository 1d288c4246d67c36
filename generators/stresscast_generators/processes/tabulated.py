"""Laws without a closed form, computed on a grid. Nothing is simulated, so they repeat and use no random stream.

The future at lead k is Y = e[k] + ψ[1] c[k-1] + ... + ψ[k-1] c[1]. The noise e and the carried shocks c may depend on
a variance that moves as a Markov chain. Conditioning on the first step gives each lead's shortfall from the last one's:

    S[k+1](h, x) = Σ over the step's outcomes of  probability × S[k](next h, x - ψ[k] c).

S is kept with its slope, the cdf, and is read between grid points as a cubic, which adds next to no spread.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.law import Law

_STATE_SPACING = 0.25  # in log variance
_MOST_STATES = 128
# Grid points: few where there are many variances, which also smooth the law.
_FEWEST_POINTS, _MOST_POINTS = 257, 2_049
# A standardised law changes slowly, so a late lead takes that of one up to this many times earlier.
_LEAD_RATIO = 1.01
# Shocks that have faded to this share no longer move the law.
_FADED = 1e-4


@dataclass(frozen=True, eq=False)
class VarianceGrid:
    """Variances that are evenly spaced in their logarithm."""

    values: Floats

    @classmethod
    def between(cls, low: float, high: float) -> "VarianceGrid":
        """A grid that covers `low` to `high` with room to interpolate, or the one value if they are equal."""
        if low == high:
            return cls(np.array([low]))
        spacing = max(_STATE_SPACING, math.log(high / low) / _MOST_STATES)
        return cls(low * np.exp(spacing * np.arange(-1, math.log(high / low) / spacing + 2)))

    def place(self, variances: Floats) -> Floats:
        """Where variances lie on the grid, counted in points from 0."""
        return np.interp(np.log(variances), np.log(self.values), np.arange(len(self.values)))

    def transitions(self, successors: Floats, probabilities: Floats) -> Floats:
        """The matrix `[from, to]` of moving to `successors[from, outcome]`, each shared among four grid points."""
        if (count := len(self.values)) == 1:
            return np.array([[probabilities.sum()]])
        place, matrix = self.place(successors), np.zeros((count, count))
        first = np.clip(place.astype(np.int64) - 1, 0, count - 4)
        for point in range(4):
            lagrange = math.prod((place - first - other) / (point - other) for other in range(4) if other != point)
            np.add.at(matrix, (np.arange(count)[:, None], first + point), probabilities * lagrange)
        return matrix


@dataclass(frozen=True, eq=False)
class _Points:
    """The points x = unit × sinh(spacing × n) for whole n about 0: dense in the middle, and reaching far."""

    unit: float
    reach: float
    count: int

    @cached_property
    def values(self) -> Floats:
        return self.unit * np.sinh(np.linspace(-1, 1, self.count) * math.asinh(self.reach / self.unit))

    def read(self, curves: Floats, rows: Integers, x: Floats) -> "_Cubic":
        """The shortfall around x, from `curves[(shortfall, cdf), ..., point]` at the flat `rows`."""
        points, inside = self.values, np.minimum(np.maximum(x, -self.reach), self.reach)
        place = (np.arcsinh(inside / self.unit) / math.asinh(self.reach / self.unit) + 1) * (self.count // 2)
        left = np.minimum(place.astype(np.int64), self.count - 2)
        low, at = points.take(left), rows * self.count + left
        width = points[1:].take(left) - low
        start, end, first, last = (curve.ravel()[side:].take(at) for curve in curves for side in (0, 1))
        chord = (end - start) / width
        square, cube = 3 * chord - 2 * first - last, first + last - 2 * chord
        return _Cubic(start, first, square, cube, width, (inside - low) / width, last * np.maximum(x - inside, 0))


class _Cubic(NamedTuple):
    """A shortfall between two grid points, `along` the way from one to the other."""

    start: Floats
    first: Floats
    square: Floats
    cube: Floats
    width: Floats
    along: Floats
    beyond: Floats  # what is added past the grid's end

    def value(self) -> Floats:
        rise = self.first + self.along * (self.square + self.along * self.cube)
        return self.start + self.width * self.along * rise + self.beyond

    def slope(self) -> Floats:
        return self.first + self.along * (2 * self.square + 3 * self.along * self.cube)


@dataclass(frozen=True, eq=False)
class LawTable:
    """The law at each lead for each variance of a grid. All tasks of a process share one."""

    grid: VarianceGrid
    points: _Points
    curves: Floats  # [(shortfall, cdf), kept lead, variance, point]
    deviations: Floats  # [kept lead, variance]
    kept: Integers  # [lead]: the kept lead that stands for it

    def after(self, moves: Floats) -> "LawTable":
        """The table by the variance one step before the first lead's, which then `moves` as `[from, to]`."""
        return replace(self, curves=moves @ self.curves)


def outcomes_of(law: Law, bins: int = _FEWEST_POINTS - 1) -> tuple[Floats, Floats]:
    """A law as some hundred values and their probabilities: its mean within each of as many bins."""
    edges = _Points(1.0, 1e4, bins + 1).values
    below = law.cdf(edges)
    probabilities, sums = np.diff(below), np.diff(edges * below - law.shortfall(edges))
    likely = probabilities > 1e-11
    return sums[likely] / probabilities[likely], probabilities[likely] / probabilities[likely].sum()


def tabulate(
    grid: VarianceGrid,
    first: Callable[[Floats], Floats],
    moves: Floats,
    shocks: Floats,
    responses: Floats,
    variances: Floats,
    size: int | None = None,
) -> LawTable:
    """Run the recursion above.

    Args:
        grid: The variances that the chain can have.
        first: From `x[point]` to the shortfall and cdf at lead 1, as `[2, variance, point]`.
        moves: `[outcome, from, to]`: the probability of each outcome of a step together with each next variance.
        shocks: `[outcome, variance or 1]`: the shock c that each outcome carries. They have mean 0.
            Shocks of several sources, which fade differently, have the source as a further, last axis.
        responses: ψ[1], ψ[2], ...: what is left of a shock after so many steps. One for each lead but the first.
            Several sources are again a last axis.
        variances: `[variance, lead]`: the exact variance of Y.
        size: The odd number of grid points, where fewer than usual will do.
    """
    count, horizon = variances.shape
    size = size or int(np.clip(4 * _MOST_POINTS // count, _FEWEST_POINTS, _MOST_POINTS)) | 1
    points = _Points(math.sqrt(grid.values[0]), 300 * math.sqrt(variances.max()), size)
    kept = np.unique((_LEAD_RATIO ** np.arange(math.log(horizon + 1, _LEAD_RATIO))).astype(np.int64)) - 1
    table = np.empty((2, len(kept), count, size))
    stands_for = np.searchsorted(kept, np.arange(horizon), side="right") - 1
    curves, any_move = first(points.values), moves.sum(axis=0)
    rows = np.arange(len(moves) * count).reshape(-1, count, 1)
    shocks, responses = np.atleast_3d(shocks), responses.reshape(len(responses), -1)
    for lead in range(horizon):
        if lead and np.abs(responses[lead - 1]).max() < _FADED:
            curves = any_move @ curves
        elif lead:
            moved, x = moves @ curves[:, None], points.values - (shocks @ responses[lead - 1])[..., None]
            # One outcome at a time, so that the working arrays stay in the cache.
            curves = np.zeros((2, count, size))
            for cubic in map(partial(points.read, moved), rows, x):
                curves[0] += cubic.value()
                curves[1] += cubic.slope()
        if kept[stands_for[lead]] == lead:
            table[:, stands_for[lead]] = curves
    return LawTable(grid, points, table, np.sqrt(variances.T[kept]), stands_for)


@dataclass(frozen=True, eq=False)
class TabulatedLaw(Law):
    """The mixture of the two laws in a table that lie nearest to each path's variance.

    `table` is called only when the law is read, and should keep its result.
    """

    table: Callable[[], LawTable]
    variances: Floats  # [path, 1, 1], or [1, 1, lead] where they are the same for all paths

    @property
    def kin(self) -> object:
        """Equal for laws that differ at most in their paths' last known variances."""
        by_lead = self.variances.tobytes() if self.variances.shape[-1] > 1 else None
        return (self.table.func, self.table.args) if isinstance(self.table, partial) else self.table, by_lead

    def cdf(self, z: Floats) -> Floats:
        return self._read(z, slope=True).clip(0, 1)

    def shortfall(self, z: Floats) -> Floats:
        return self._read(z, slope=False)

    def quantile(self, level: Floats) -> Floats:
        grid = self.table().grid
        place = grid.place(self.variances)
        first, last = int(place.min()), math.ceil(place.max())
        if len(place) <= last - first + 1:
            return super().quantile(level)
        # Many paths lie between few variances of the grid, whose quantiles enclose their own.
        ends = Law.quantile(TabulatedLaw(self.table, grid.values[first : last + 1, None, None]), level)
        low, high = (ends[..., side(place[:, 0, 0]).astype(np.int64) - first, :, :] for side in (np.floor, np.ceil))
        return self._bisect(level, np.minimum(low, high), np.maximum(low, high), halvings=2)

    def _read(self, z: Floats, slope: bool) -> Floats:
        table, leads = self.table(), z.shape[-1]
        place, count = table.grid.place(self.variances[..., :leads]), len(table.grid.values)
        lower = np.minimum(place.astype(np.int64), max(count - 2, 0))
        total = np.zeros(())
        for state in (lower, lower + 1)[:count]:
            rows = table.kept[:leads] * count + state
            deviation, weight = table.deviations.take(rows), 1 - np.abs(place - state)
            cubic = table.points.read(table.curves, rows, z * deviation)
            total = total + (cubic.slope() * weight if slope else cubic.value() * (weight / deviation))
        return total
