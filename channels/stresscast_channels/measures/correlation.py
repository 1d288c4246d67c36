"""Cross-lag dependency: A[i, j](h) = |Corr(x_j(t), x_i(t + h))|, on all training pairs and on two halves of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stresscast_domain.arrays import Floats, Integers

# Products are taken in single precision, on centred pieces short enough to keep errors near 1e-7.
_PIECE_ROWS = 4096
_SMALLEST_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class _Moments:
    """Centred sums over pairs of rows. In `means` and `squares`, row 0 is the target and row 1 the source."""

    count: int
    means: Floats  # [2, channel]
    squares: Floats  # [2, channel]
    products: Floats  # [target, source]

    @classmethod
    def of(cls, values: NDArray[np.float32], rows: Integers, offset: int) -> Self:
        pairs = values[np.stack([rows + offset, rows])]
        means = pairs.mean(axis=1, dtype=np.float64)
        pairs -= means[:, None].astype(np.float32)
        squares = np.einsum("prc,prc->pc", pairs, pairs).astype(np.float64)
        return cls(len(rows), means, squares, (pairs[0].T @ pairs[1]).astype(np.float64))

    def merge(self, other: "_Moments") -> "_Moments":
        count = self.count + other.count
        step = other.means - self.means
        weighted = step * (self.count * other.count / count)
        return _Moments(
            count,
            self.means + step * (other.count / count),
            self.squares + other.squares + step * weighted,
            self.products + other.products + np.outer(step[0], weighted[1]),
        )

    def correlation(self) -> Floats:
        """Zero for a channel that is constant over these rows, and NaN on the diagonal."""
        lengths = np.sqrt(np.where(self.squares > _SMALLEST_VARIANCE * self.count, self.squares, np.inf))
        correlation: Floats = self.products / np.outer(*lengths)
        np.fill_diagonal(correlation, np.nan)
        return correlation


class CrossLag:
    """The dependency of scaled training rows. Pairs fall into halves by alternating blocks of their source row."""

    def __init__(self, training: Floats, block: int) -> None:
        self._values = training.astype(np.float32)
        self._block = block

    def dependency(self, offset: int) -> Floats:
        """`[subset, target, source]` for all pairs, the first half and the second half."""
        rows = np.arange(len(self._values) - offset)
        in_second = rows // self._block % 2 == 1
        first, second = (self._moments(half, offset) for half in (rows[~in_second], rows[in_second]))
        return np.abs([moments.correlation() for moments in (first.merge(second), first, second)])

    def by_period(self, offset: int, periods: int) -> Iterator[Floats]:
        """Signed correlations `[target, source]` within each of so many consecutive, equally long runs of pairs."""
        for rows in np.array_split(np.arange(len(self._values) - offset), periods):
            yield self._moments(rows, offset).correlation()

    def _moments(self, rows: Integers, offset: int) -> _Moments:
        pieces = np.array_split(rows, -(-len(rows) // _PIECE_ROWS))
        return reduce(_Moments.merge, (_Moments.of(self._values, piece, offset) for piece in pieces))
