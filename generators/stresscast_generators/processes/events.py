"""The events J[t]: jumps of ±size that arrive with a fixed probability at each step."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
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
    def outcomes(self) -> tuple[Floats, Floats]:
        """What can arrive at one step, and with which probabilities. The mean is 0."""

    @property
    @abstractmethod
    def jump_variance(self) -> float:
        """The variance of what arrives at one step."""

    def effect(self, jumps: Floats) -> Floats:
        """J[t], what the jumps so far add to step t."""
        return jumps

    def remaining(self, steps: Floats) -> Floats:
        """The share of a jump that is left after each of `steps`."""
        return np.where(steps == 0, 1.0, 0.0)

    def variance(self, leads: Floats) -> Floats:
        """The variance of J at `leads`, which count from 1."""
        return self.jump_variance * np.cumsum(self.remaining(leads - 1) ** 2)


@dataclass(frozen=True)
class NoEvents(Events):
    """No jump ever arrives."""

    kind = "none"

    def jumps(self, streams: Streams, length: int) -> Floats:
        return np.zeros((1, length))

    @property
    def outcomes(self) -> tuple[Floats, Floats]:
        return np.zeros(1), np.ones(1)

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
    def outcomes(self) -> tuple[Floats, Floats]:
        half = self.probability / 2
        return np.array([-self.size, 0, self.size]), np.array([half, 1 - self.probability, half])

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

    def remaining(self, steps: Floats) -> Floats:
        return self.persistence**steps
