"""A common scale for intervals that are drawn inside a table's rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stresscast_figures.numerals import NEGLIGIBLE

# A value this many interquartile ranges beyond the rest is left off the scale, so that it cannot flatten them.
_FENCE = 12
_MOST_STEPS = 5


@dataclass(frozen=True)
class Ruler:
    low: float
    high: float
    ticks: list[float]

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high

    def place(self, value: float) -> str:
        """The distance from the left as an SVG length, with room at both ends for a tick's label."""
        return f"{5 + 90 * min(max((value - self.low) / (self.high - self.low), 0), 1):.2f}%"


def ruler_for(values: Sequence[float]) -> Ruler:
    lower, upper = np.quantile(values, [0.25, 0.75], method="nearest").tolist()
    reach = _FENCE * max(upper - lower, abs(upper), abs(lower)) or math.inf
    kept = [value for value in values if lower - reach <= value <= upper + reach]
    low, high = min(kept), max(kept)
    if high - low < NEGLIGIBLE * max(1, abs(high)):
        low, high = low - max(1, abs(low)) / 2, high + max(1, abs(high)) / 2
    power = 10.0 ** math.floor(math.log10((high - low) / _MOST_STEPS))
    step = next(size * power for size in (1, 2, 5, 10, 20) if size * power * _MOST_STEPS >= high - low)
    return Ruler(low, high, [count * step for count in range(math.ceil(low / step), math.floor(high / step) + 1)])
