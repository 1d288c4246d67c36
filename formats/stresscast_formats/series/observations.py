"""Series as their file gives them, before any cleaning."""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from stresscast_domain.arrays import Floats, Integers
from stresscast_formats.limits import Limits


@dataclass(eq=False)
class Observations:
    values: Floats  # [row, channel], NaN where missing
    names: list[str]
    notes: list[str]
    limits: Limits
    times: Integers  # [row]. Microseconds since 1970 if `dated`; else only their order and spacing have a meaning.
    dated: bool = False
    categories: dict[str, Integers] = field(default_factory=dict)  # the times at which each holds

    def keep_rows(self, rows: slice | np.ndarray) -> None:
        """Drop all other rows."""
        self.values, self.times = self.values[rows], self.times[rows]

    def named(self, channels: np.ndarray) -> list[str]:
        """The names of the channels where `channels` is true."""
        return list(compress(self.names, channels))
