"""The parameters that a twin keeps of a user's series. They hold no row of it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import GetCoreSchemaHandler, ValidationInfo
from pydantic_core import CoreSchema, core_schema

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.validation import Between, Declaration, Entries
from stresscast_domain.wording import refuse_unknown
from stresscast_generators import limits
from stresscast_generators.processes.centres import Period
from stresscast_generators.processes.laws import NormalMixtureLaw
from stresscast_generators.processes.memory import amplification
from stresscast_generators.schema import Positive, Real

Value = Annotated[float, Between(-1e10, 1e10)]
Harmonics = Annotated[tuple[Real, ...], Entries(1, limits.MAX_HARMONICS)]
Components = Entries(1, limits.MAX_STATES)
Knots = Entries(2, 64)

_MOST_WHOLE_PLACES, _PLACES = 16_384, 4_096
# The noise never has less than this share of its mean variance.
_LEAST_SPREAD = 0.05


def places_in_period(period: float, steps: Integers) -> tuple[Integers, int]:
    """Where each step lies in the period, and how many places that has: its steps, or else a fine grid."""
    if period % 1 == 0 and period <= _MOST_WHOLE_PLACES:
        return steps % int(period), int(period)
    return np.rint(steps * (_PLACES / period)).astype(np.int64) % _PLACES, _PLACES


@dataclass(frozen=True)
class Season(Declaration):
    """Σ cosines[j] cos(2π (j + 1) t / period) + sines[j] sin(2π (j + 1) t / period), at the calendar's step t."""

    period: Period
    cosines: Harmonics
    sines: Harmonics

    def __post_init__(self) -> None:
        if not len(self.cosines) == len(self.sines) <= self.period / 2:
            raise InvalidInputError("A season needs as many sines as cosines, and at most half its period of each.")

    def at(self, steps: Integers) -> Floats:
        """Its value at each of `steps`."""
        places, count = places_in_period(self.period, steps)
        waves = np.append(0, np.subtract(self.cosines, np.multiply(1j, self.sines)))
        return np.asarray(count * np.fft.ifft(waves, count).real[places])


@dataclass(frozen=True)
class FittedSeries(Declaration):
    """X[t] = level + slope (t - end) + seasons[t] + spread[t] N[t], seen through a rising map.

    N is an autoregression whose shocks are independent, and drawn from a mixture of normals.

    Attributes:
        end: The calendar's step after the last one that was fitted.
        reach: Origins are spread over so many steps up to `end`.
        memory: The coefficients of N.
        sigma: The deviation of its shocks.
        weights: With `means` and `sigmas`, the mixture that gives the shocks their shape.
        spread: The season of N's variance, as a share of its mean.
        knots: With `values`, the points through which the map runs. It goes straight on beyond them.
        floor: No value is lower.
        whole: Values are rounded to whole numbers.
        scale: Scores are in this unit, so that series of different sizes count alike.
    """

    end: Annotated[int, Between(0, 10**9)]
    reach: Annotated[int, Between(1, limits.MAX_TWIN_REACH)]
    level: Real
    slope: Real
    seasons: Annotated[tuple[Season, ...], Entries(0, limits.MAX_SEASONS)]
    memory: Annotated[tuple[Real, ...], Entries(0, limits.MAX_LAGS)]
    sigma: Positive
    weights: Annotated[tuple[Positive, ...], Components]
    means: Annotated[tuple[Real, ...], Components]
    sigmas: Annotated[tuple[Positive, ...], Components]
    knots: Annotated[tuple[Real, ...], Knots]
    values: Annotated[tuple[Value, ...], Knots]
    spread: Season | None = None
    floor: Value | None = None
    whole: bool = False
    scale: Annotated[float, Between(1e-30, 1e10)] = 1.0

    def __post_init__(self) -> None:
        amplification(self.memory)
        if not len(self.weights) == len(self.means) == len(self.sigmas):
            raise InvalidInputError("Give as many means and sigmas as weights.")
        rise = all(low < high for points in (self.knots, self.values) for low, high in pairwise(points))
        if not rise or len(self.knots) != len(self.values):
            raise InvalidInputError("Give as many values as knots, and let both rise.")
        if self.whole and (self.floor or 0) % 1:
            raise InvalidInputError(f"The floor of whole numbers must be whole; got {self.floor:g}.")

    @cached_property
    def shock_law(self) -> NormalMixtureLaw:
        """The standardised law of N's shocks."""
        return NormalMixtureLaw(np.divide(self.weights, sum(self.weights)), np.array(self.means), np.array(self.sigmas))

    def trend(self, steps: Integers) -> Floats:
        """The straight part of X."""
        return self.level + self.slope * (steps - self.end)

    def seasonal(self, steps: Integers) -> Floats:
        """The seasonal part of X."""
        return sum((season.at(steps) for season in self.seasons), np.zeros(steps.shape))

    def mapped(self, latent: Floats) -> Floats:
        """X in the data's units, before the floor and any rounding."""
        return through(self.knots, self.values, latent)


def through(knots: ArrayLike, values: ArrayLike, latent: Floats) -> Floats:
    """The map that runs through these points, and straight on beyond them."""
    knots, values = np.asarray(knots), np.asarray(values)
    slopes = np.diff(values) / np.diff(knots)
    if len(slopes) == 1:
        return np.asarray(values[0] + slopes[0] * (latent - knots[0]))
    beyond = latent - latent.clip(knots[0], knots[-1])
    return np.asarray(np.interp(latent, knots, values) + beyond * np.where(beyond < 0, slopes[0], slopes[-1]))


def noise_spread(spread: Season | None, steps: Integers) -> Floats:
    """The factor on the noise at each of `steps`."""
    return np.sqrt(np.maximum(1 + spread.at(steps), _LEAST_SPREAD)) if spread else np.ones(steps.shape)


class Fit:
    """The fitted series of one twin. All its processes share them, so a suite file lists them once, under `fits`."""

    def __init__(self, series: tuple[FittedSeries, ...]) -> None:
        self.series = series

    @cached_property
    def written(self) -> list[dict[str, Any]]:
        """The series as plain data."""
        from stresscast_generators.suites.definition import write  # which knows this class

        written: list[dict[str, Any]] = write(self.series)
        return written

    @cached_property
    def name(self) -> str:
        """What processes call it in a file: the start of its hash."""
        return hashlib.sha256(json.dumps(self.written, sort_keys=True).encode()).hexdigest()[:16]

    def __repr__(self) -> str:
        return f"<fit of {len(self.series):,} series>"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(cls._look_up)

    @classmethod
    def _look_up(cls, name: Any, info: ValidationInfo) -> "Fit":
        if isinstance(name, cls):
            return name
        context: Any = info.context
        fits: Mapping[str, Fit] = context.get("fits", {})
        refuse_unknown(name, fits, "fit")
        return fits[name]
