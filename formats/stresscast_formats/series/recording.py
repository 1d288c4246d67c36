"""A series as its file gives it, before any cleaning."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from stresscast_domain.arrays import Floats, Integers
from stresscast_formats.limits import Limits


@dataclass(eq=False)
class Recording:
    values: Floats  # [row, channel], NaN where missing
    names: list[str]
    notes: list[str]
    limits: Limits
    # [row]. Microseconds since 1970 if `dated`, else millionths of the time column's own unit.
    times: Integers | None = None
    dated: bool = False

    def keep_rows(self, rows: slice | np.ndarray) -> None:
        self.values = self.values[rows]
        self.times = None if self.times is None else self.times[rows]

    def keep_channels(self, kept: np.ndarray) -> None:
        if not kept.all():
            self.values, self.names = self.values[:, kept], self.named(kept)

    def named(self, channels: np.ndarray) -> list[str]:
        """The names of the channels where `channels` is true."""
        return list(compress(self.names, channels))


def average_by(slots: Integers, values: Floats, size: int) -> Floats:
    """`[size, channel]`: the mean of the values present in each slot's rows, or NaN."""
    means = np.empty((values.shape[1], size))
    for channel, column in enumerate(values.T):
        present = ~np.isnan(column)
        with np.errstate(invalid="ignore", over="ignore"):
            means[channel] = np.bincount(slots[present], column[present], size) / np.bincount(
                slots[present], None, size
            )
    return means.T
