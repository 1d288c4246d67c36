"""Sudden shocks. Each strikes `age` steps before a task's origin, on top of any process.

Additive sizes are in units of √B, the oracle's root mean variance over the mechanism's longest horizon.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.validation import Between
from stresscast_generators.limits import MAX_CONTEXT
from stresscast_generators.schema import Positive, Real, Variant

Age = Annotated[int, Between(1, MAX_CONTEXT)]


class Aftermath(NamedTuple):
    """The part of some paths from a shock to the end of the forecast."""

    steps: Integers
    unit: Floats  # √B, as [path, channel, 1]
    horizon: int  # the mechanism's longest
    seasons: Floats  # the whole paths' seasonal part, [path or 1, channel or 1, step]


class Shock(Variant):
    """What happens to Shift. Until then its path is Base's, so a model is trained on Base's history."""

    age: int
    needs_seasons: ClassVar[bool] = False

    def effect(self, after: Aftermath) -> Floats | float:
        """What it adds to the series at `after.steps`. The oracle follows this."""
        return 0.0

    def misread(self, contexts: Floats, unit: Floats) -> None:
        """Spoil `contexts[path, channel, step]` in place. The oracle ignores this."""


@dataclass(frozen=True)
class Change(Shock):
    """Nothing but the change from Base's process to Shift's."""

    kind = "change"
    age: Age


@dataclass(frozen=True)
class LevelShift(Shock):
    """A lasting step of `size`."""

    kind = "level_shift"
    size: Real
    age: Age

    def effect(self, after: Aftermath) -> Floats:
        return self.size * after.unit


@dataclass(frozen=True)
class TrendBreak(Shock):
    """A new slope, which adds `size` over the length of one horizon."""

    kind = "trend_break"
    size: Real
    age: Age

    def effect(self, after: Aftermath) -> Floats:
        return self.size * after.unit * np.arange(1, len(after.steps) + 1) / after.horizon


@dataclass(frozen=True)
class SeasonChange(Shock):
    """The seasons grow by the share `size`, so that -1 removes them."""

    kind = "season_change"
    needs_seasons = True
    size: Real
    age: Age

    def effect(self, after: Aftermath) -> Floats:
        return self.size * after.seasons[..., after.steps]


@dataclass(frozen=True)
class ClockChange(Shock):
    """The seasons come `size` steps later."""

    kind = "clock_change"
    needs_seasons = True
    size: Annotated[int, Between(-MAX_CONTEXT, MAX_CONTEXT)]
    age: Age

    def effect(self, after: Aftermath) -> Floats:
        return np.asarray(after.seasons[..., after.steps - self.size] - after.seasons[..., after.steps])


@dataclass(frozen=True)
class Spike(Shock):
    """One reading is off by `size`. At age 1 it is the context's last."""

    kind = "spike"
    size: Real
    age: Age = 1

    def misread(self, contexts: Floats, unit: Floats) -> None:
        contexts[..., -self.age] += self.size * unit[..., 0]


@dataclass(frozen=True)
class Stuck(Shock):
    """The last `age` readings repeat the one before them."""

    kind = "stuck"
    age: Age

    def misread(self, contexts: Floats, unit: Floats) -> None:
        contexts[..., -self.age :] = contexts[..., -self.age - 1, None]


@dataclass(frozen=True)
class Gap(Shock):
    """The last `age` readings arrive as NaN."""

    kind = "gap"
    age: Age

    def misread(self, contexts: Floats, unit: Floats) -> None:
        contexts[..., -self.age :] = np.nan


@dataclass(frozen=True)
class Units(Shock):
    """The whole context is served as `offset` + `factor` × value, which scoring undoes.

    On a sealed batch the offset is in the context's own standard deviations, since so large a one would show √B.
    """

    kind = "units"
    age = 0
    factor: Positive = 1.0
    offset: Real = 0.0
