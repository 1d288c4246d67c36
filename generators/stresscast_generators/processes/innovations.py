"""The innovation Z[t]: mean 0 and variance 1, and independent over time unless it comes from a donor."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.law import Law
from stresscast_domain.validation import Entries
from stresscast_generators.limits import MAX_DONOR_VALUES
from stresscast_generators.processes.laws import NormalLaw, NormalMixtureLaw, SampleLaw, SkewNormalLaw, StudentLaw
from stresscast_generators.schema import NonNegative, Positive, Real, Share, Variant
from stresscast_generators.streams import SeededStreams, Streams


class Innovation(Variant, ABC):
    """The standardised noise of a composed process."""

    @abstractmethod
    def draw(self, streams: Streams, length: int) -> Floats:
        """Draw Z as `[path, step]`."""

    @property
    @abstractmethod
    def law(self) -> Law:
        """The distribution of Z."""

    @property
    @abstractmethod
    def kurtosis(self) -> float:
        """E Z⁴, which may be infinite."""


@dataclass(frozen=True)
class Gaussian(Innovation):
    """The standard normal."""

    kind = "gaussian"

    def draw(self, streams: Streams, length: int) -> Floats:
        return streams.normal(length)

    @property
    def law(self) -> Law:
        return NormalLaw()

    @property
    def kurtosis(self) -> float:
        return 3.0


@dataclass(frozen=True)
class StudentT(Innovation):
    """Student's t with `df` degrees of freedom, times √((df - 2) / df)."""

    kind = "student_t"
    df: Positive

    def __post_init__(self) -> None:
        if self.df <= 2:
            raise InvalidInputError(f"Student's t has no finite variance unless df is above 2; got {self.df:g}.")

    def draw(self, streams: Streams, length: int) -> Floats:
        return streams.each(lambda generator: generator.standard_t(self.df, length)) * math.sqrt(1 - 2 / self.df)

    @property
    def law(self) -> Law:
        return StudentLaw(self.df)

    @property
    def kurtosis(self) -> float:
        return 3 + 6 / (self.df - 4) if self.df > 4 else math.inf


@dataclass(frozen=True)
class SkewNormal(Innovation):
    """δ |u| + √(1 - δ²) v for normals u and v and δ = shape / √(1 + shape²), standardised."""

    kind = "skew_normal"
    shape: Real

    @property
    def law(self) -> SkewNormalLaw:
        return SkewNormalLaw(self.shape)

    def draw(self, streams: Streams, length: int) -> Floats:
        raw = (self.shape * np.abs(streams.normal(length)) + streams.normal(length)) / math.hypot(1, self.shape)
        return (raw - self.law.raw_mean) / math.sqrt(1 - self.law.raw_mean**2)

    @property
    def kurtosis(self) -> float:
        return 3 + 2 * (math.pi - 3) * self.law.raw_mean**4 / (1 - self.law.raw_mean**2) ** 2


@dataclass(frozen=True)
class Mixture(Innovation):
    """N(+offset, spread²) with probability `weight`, else N(-offset, spread²), standardised."""

    kind = "mixture"
    weight: Share = 0.5
    offset: NonNegative = 2.0
    spread: Positive = 1.0

    @property
    def _variance_between(self) -> float:
        return 4 * self.weight * (1 - self.weight) * self.offset**2

    def draw(self, streams: Streams, length: int) -> Floats:
        within = self.spread * streams.normal(length)
        between = 2 * self.offset * ((streams.uniform(length) < self.weight) - self.weight)
        return (within + between) / math.sqrt(self.spread**2 + self._variance_between)

    @property
    def law(self) -> Law:
        weights = np.array([self.weight, 1 - self.weight])
        return NormalMixtureLaw(weights, np.array([self.offset, -self.offset]), np.full(2, self.spread))

    @property
    def kurtosis(self) -> float:
        between = self._variance_between
        excess = between * (4 * self.offset**2 - 6 * between)
        return 3 + excess / (self.spread**2 + between) ** 2


@dataclass(frozen=True)
class Donor(Innovation):
    """Standardised residuals of a real series, cut into whole paths. Seed s takes block s modulo their number."""

    kind = "donor"
    residuals: Annotated[tuple[Real, ...], Entries(2, MAX_DONOR_VALUES)] = field(repr=False)

    def blocks(self, seeds: tuple[int, ...], length: int) -> list[int]:
        """The block of residuals that each seed takes. Seeds that would share one are refused."""
        count = len(self.residuals) // length
        if len(seeds) > count or len({seed % count for seed in seeds}) < len(seeds):
            raise InvalidInputError(
                f"The donor holds {count} blocks of {length:,} values, and each of the {len(seeds)} seeds needs its "
                f"own. Give at most {count} consecutive seeds."
            )
        return [seed % count for seed in seeds]

    def draw(self, streams: Streams, length: int) -> Floats:
        if not isinstance(streams, SeededStreams):
            raise InvalidInputError("Real noise can be drawn only from stated seeds, in an open batch.")
        starts = [block * length for block in self.blocks(streams.seeds, length)]
        return np.array([self.residuals[start : start + length] for start in starts])

    @property
    def law(self) -> Law:
        return SampleLaw(self.residuals)

    @property
    def kurtosis(self) -> float:
        return float(np.mean(np.power(self.residuals, 4)))
