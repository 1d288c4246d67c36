"""Scales that one diverged model cannot flatten, and the one that a table's rows share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from stresscast_figures.numerals import NEGLIGIBLE

_REACH = 30
_MOST_STEPS = 5


@dataclass(frozen=True)
class Ruler:
    low: float
    high: float
    ticks: list[float]

    def holds(self, value: float) -> bool:
        """Whether a value lies on the scale."""
        return self.low - NEGLIGIBLE <= value <= self.high + NEGLIGIBLE

    def place(self, value: float) -> str:
        """The distance from the left as an SVG length, with room at both ends for a tick's label."""
        return f"{5 + 90 * min(max((value - self.low) / (self.high - self.low), 0), 1):.2f}%"


def within_reach(values: Sequence[float], usual: float | None = None) -> list[bool]:
    """False for values so far beyond the `usual` size, or the upper quartile's, that they would flatten the rest."""
    if usual is None:
        usual = float(np.quantile(np.abs(values), 0.75, method="higher"))
    return [usual < NEGLIGIBLE or abs(value) <= _REACH * usual for value in values]


def ruler_for(values: Sequence[float]) -> Ruler:
    """A scale for these values that far outliers do not stretch."""
    kept = [value if abs(value) >= NEGLIGIBLE else 0 for value in compress(values, within_reach(values))]
    low, high = min(kept), max(kept)
    if high - low < NEGLIGIBLE * max(1, abs(high)):
        low, high = low - max(1, abs(low)) / 2, high + max(1, abs(high)) / 2
    return Ruler(low, high, round_values(low, high, _MOST_STEPS))


def round_values(low: float, high: float, most_steps: int, *, whole: bool = False) -> list[float]:
    """Evenly spaced values for the ticks of a scale."""
    power = 10.0 ** math.floor(math.log10(max((high - low) / most_steps, whole)))
    step = next(size * power for size in (1, 2, 5, 10, 20) if size * power * most_steps >= high - low)
    return [count * step for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
