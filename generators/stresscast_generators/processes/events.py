"""The events J[t]: jumps of ±size that arrive with a fixed probability at each step."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_generators.processes.process import Moments
from stresscast_generators.processes.recurrences import linear_recurrence
from stresscast_generators.schema import NonNegative, Share, Variant
from stresscast_generators.streams import Streams


class Events(Variant, ABC):
    """The jumps of a composed process."""

    @abstractmethod
    def jumps(self, streams: Streams, length: int) -> Floats:
        """What arrives at each step: `[path, step]`, or one row for all."""

    @property
    @abstractmethod
    def jump_variance(self) -> float:
        """The variance of what arrives at one step."""

    def effect(self, jumps: Floats) -> Floats:
        """J[t], what the jumps so far add to step t."""
        return jumps

    def moments(self, last_effect: Floats, leads: Floats) -> Moments:
        """The mean and variance of J at `leads` (from 1), given its last value `[path, 1]`."""
        return Moments(np.zeros_like(leads), np.full_like(leads, self.jump_variance))


@dataclass(frozen=True)
class NoEvents(Events):
    """No jump ever arrives."""

    kind = "none"

    def jumps(self, streams: Streams, length: int) -> Floats:
        return np.zeros((1, length))

    @property
    def jump_variance(self) -> float:
        return 0.0


@dataclass(frozen=True)
class Outliers(Events):
    """Each jump touches one step."""

    kind = "outliers"
    probability: Share
    size: NonNegative

    def jumps(self, streams: Streams, length: int) -> Floats:
        arrives = streams.uniform(length) < self.probability
        return np.where(streams.uniform(length) < 0.5, -self.size, self.size) * arrives

    @property
    def jump_variance(self) -> float:
        return self.probability * self.size**2


@dataclass(frozen=True)
class LevelEvents(Outliers):
    """L[t] = ρ L[t-1] + jump[t], with ρ the persistence.

    At lead k the mean is ρ^k L and the variance is p size² (1 + ρ² + ... + ρ^(2k-2)).
    """

    kind = "level"
    persistence: NonNegative

    def __post_init__(self) -> None:
        if self.persistence > 1:
            raise InvalidInputError(f"The level explodes unless persistence is at most 1; got {self.persistence:g}.")

    def effect(self, jumps: Floats) -> Floats:
        return linear_recurrence(self.persistence, jumps)

    def moments(self, last_effect: Floats, leads: Floats) -> Moments:
        variance = self.jump_variance * np.cumsum(self.persistence ** (2 * (leads - 1)))
        return Moments(last_effect * self.persistence**leads, variance)
