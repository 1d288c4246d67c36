"""What the ridge reads. Every input, and the label too, is the mean of one channel over a window of rows."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stresscast_domain.arrays import Floats, Integers

SOURCE_WINDOWS = 4
_SEASONS_READ = 4
_OWN_EDGES = (0, 1, 2, 3, 4, 6, 12, 24, 48)

# A channel, and the first row and the row after the last, counted from the origin. An empty one has the mean 0.
Window = tuple[int, int, int]


class Source(NamedTuple):
    """A channel that acts on the target `lag` rows later."""

    channel: int
    lag: int
    known_ahead: bool
    last_lead: int | None = None  # beyond which it is not read
    has_clear_lag: bool = False  # if not, `lag` only places its windows

    def windows(self, lead: int) -> list[Window]:
        """The row that acts at this lead or else the latest, the row before, those still on their way, and a level."""
        if self.last_lead and lead > self.last_lead:
            return [(self.channel, 0, 0)] * SOURCE_WINDOWS
        row = lead - 1 - self.lag if self.known_ahead else min(lead - 1 - self.lag, -1)
        spans = (row, row + 1), (row - 1, row), (min(-self.lag, row - 3), row - 1), (-12, 0)
        return [(self.channel, *span) for span in spans]


def longest_lag(lookback: int) -> int:
    """The longest lag whose windows lie within the context."""
    return lookback - 3


def own_windows(channel: int, lookback: int, period: int | None, lead: int) -> list[Window]:
    """The whole context, in windows that widen with age, and the lead's place in the latest seasons."""
    edges = [edge for edge in _OWN_EDGES if edge < lookback] + [lookback]
    windows = [(channel, -far, -near) for near, far in pairwise(edges)]
    if period:
        rows = ((lead - 1) % period - period * back for back in range(1, min(_SEASONS_READ, lookback // period) + 1))
        windows += [(channel, row, row + 1) for row in rows]
    return windows


class WindowMeans:
    """Means over any windows at fixed origins, from running sums of only the rows that those origins may read."""

    def __init__(self, values: Floats, origins: Integers, lookback: int, horizon: int) -> None:
        self.origins = origins
        rows = values[origins[0] - lookback : origins[-1] + horizon]
        self._sums = np.zeros((rows.shape[1], len(rows) + 1))
        np.cumsum(rows.T, axis=1, out=self._sums[:, 1:])
        self._positions = origins - origins[0] + lookback

    def of(self, windows: Sequence[Window]) -> Floats:
        """`[1 + window, origin]`. The first row is the constant 1."""
        means = np.ones((1 + len(windows), len(self.origins)))
        for row, (channel, start, stop) in zip(means[1:], windows, strict=True):
            sums = self._sums[channel]
            np.subtract(sums.take(self._positions + stop), sums.take(self._positions + start), out=row)
            row /= max(stop - start, 1)
        return means
