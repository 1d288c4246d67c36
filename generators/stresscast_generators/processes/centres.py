"""The predictable centre μ[t]: a trend, and optionally a cycle on top of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.validation import Between, Entries
from stresscast_generators.limits import MAX_LENGTH, MAX_SEASONS, MAX_SHAPE_VALUES
from stresscast_generators.schema import NonNegative, Real, Variant
from stresscast_generators.streams import Streams

Period = Annotated[float, Between(2, 1e6)]
Shape = Annotated[tuple[Real, ...], Entries(2, MAX_SHAPE_VALUES)]


class Centre(Variant, ABC):
    """The trend of a composed process."""

    @abstractmethod
    def path(self, length: int) -> Floats:
        """The centre at each step: `[step]`."""

    @property
    def change_points(self) -> tuple[int, ...]:
        """Steps at which the trend bends or jumps."""
        return ()


@dataclass(frozen=True)
class Linear(Centre):
    """intercept + slope t."""

    kind = "linear"
    intercept: Real = 0.0
    slope: Real = 0.0

    def path(self, length: int) -> Floats:
        return self.intercept + self.slope * np.arange(length, dtype=float)


@dataclass(frozen=True)
class Piecewise(Centre):
    """Straight lines through (steps[i], values[i]), level before the first point and after the last."""

    kind = "piecewise"
    steps: Annotated[tuple[Annotated[int, Between(0, MAX_LENGTH)], ...], Entries(2, 1024)]
    values: Annotated[tuple[Real, ...], Entries(2, 1024)]

    def __post_init__(self) -> None:
        if len(self.steps) != len(self.values):
            raise InvalidInputError(f"Give one value per step; got {len(self.values)} for {len(self.steps)} steps.")
        for earlier, later in pairwise(self.steps):
            if later <= earlier:
                raise InvalidInputError(f"The steps must rise; got {later} after {earlier}.")

    def path(self, length: int) -> Floats:
        return np.interp(np.arange(length), self.steps, self.values)

    @property
    def change_points(self) -> tuple[int, ...]:
        return self.steps


class Cycle(Variant, ABC):
    """The periodic part of a composed process."""

    @abstractmethod
    def paths(self, streams: Streams, length: int) -> Floats:
        """The cycle at each step: `[path, step]`, or one row for all."""


@dataclass(frozen=True)
class NoCycle(Cycle):
    """Adds nothing."""

    kind = "none"

    def paths(self, streams: Streams, length: int) -> Floats:
        return np.zeros((1, length))


@dataclass(frozen=True)
class Sinusoid(Cycle):
    """amplitude sin(2π Σ_{j≤t} f[j]), with f moving linearly from 1/period to 1/final_period along the path."""

    kind = "sinusoid"
    period: Period
    final_period: Period | None = None
    amplitude: NonNegative = 1.0

    def paths(self, streams: Streams, length: int) -> Floats:
        turns = np.cumsum(np.linspace(1 / self.period, 1 / (self.final_period or self.period), length))
        return self.amplitude * np.sin(2 * np.pi * (turns + streams.phase()))


@dataclass(frozen=True)
class Seasons(Cycle):
    """Several seasons, added up. Each is its amplitude times its shape, which is a sine where there are no shapes.

    A shape lists values at even distances over one period, from step 0, and is joined by straight lines.
    """

    kind = "seasons"
    periods: Annotated[tuple[Period, ...], Entries(1, MAX_SEASONS)]
    amplitudes: Annotated[tuple[Real, ...], Entries(1, MAX_SEASONS)] | None = None
    shapes: Annotated[tuple[Shape, ...], Entries(1, MAX_SEASONS)] | None = None

    def __post_init__(self) -> None:
        for key, given in (("amplitudes", self.amplitudes), ("shapes", self.shapes)):
            if given and len(given) != len(self.periods):
                raise InvalidInputError(f"Give as many {key} as periods; got {len(given)} for {len(self.periods)}.")

    def paths(self, streams: Streams, length: int) -> Floats:
        total = np.zeros((len(streams), length))
        for at, period in enumerate(self.periods):
            turns = np.arange(length) / period + streams.phase()
            if self.shapes:
                shape = np.append(self.shapes[at], self.shapes[at][0])
                season = np.interp(turns - np.floor(turns), np.linspace(0, 1, len(shape)), shape)
            else:
                season = np.sin(2 * np.pi * turns)
            total += season * (self.amplitudes[at] if self.amplitudes else 1)
        return total
