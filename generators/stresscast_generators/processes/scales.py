"""The conditional scale σ[t], held as the variance h[t] = σ[t]²."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.validation import Between
from stresscast_generators.processes.recurrences import linear_recurrence
from stresscast_generators.schema import NonNegative, Positive, Variant
from stresscast_generators.streams import Streams

# Past this, a path's variance spans more than twenty orders of magnitude.
_MAX_LOG_VARIANCE_SPREAD = 5.0


class Chain(NamedTuple):
    """How a random variance moves, which is what its process's law is computed from."""

    # The variance leaves this range too rarely to matter.
    low: float
    high: float
    step: Callable[[Floats, Floats, float], Floats]  # the next variance, from this one, a shock and the jump
    # True if the shock is a standard normal of the scale's own, so that the variance at the origin is not yet known.
    # Otherwise it is the innovation.
    own_shocks: bool = False


class Scale(Variant, ABC):
    """The size of a composed process's noise."""

    @abstractmethod
    def variances(self, streams: Streams, innovations: Floats, jumps: Floats) -> Floats:
        """h as `[path, step]`, or one row for all. h[t] may use the innovations and jumps before t only."""

    def expected(self, variances: Floats, origin: int, leads: Floats, jump_variance: float) -> Floats:
        """E h at `leads` (from 1) given the time before `origin`. As written here, for a scale that is not random."""
        return variances[:, origin : origin + len(leads)]

    def chain(self, largest_jump: float) -> Chain | None:
        """How the variance moves if it is random, and else None."""
        return None

    def keeps_fourth_moment(self, kurtosis: float) -> bool:
        """Whether the scaled noise has a fourth moment, given the innovation's finite `kurtosis`."""
        return True


@dataclass(frozen=True)
class Constant(Scale):
    """σ is the same at every step."""

    kind = "constant"
    sigma: Positive = 0.2

    def variances(self, streams: Streams, innovations: Floats, jumps: Floats) -> Floats:
        return np.full((1, innovations.shape[1]), self.sigma**2)


@dataclass(frozen=True)
class Ramp(Scale):
    """σ moves linearly from `sigma` to `final_sigma` along the path."""

    kind = "ramp"
    sigma: Positive
    final_sigma: Positive

    def variances(self, streams: Streams, innovations: Floats, jumps: Floats) -> Floats:
        return np.linspace(self.sigma, self.final_sigma, innovations.shape[1])[None] ** 2


@dataclass(frozen=True)
class Garch(Scale):
    """h[t] = ω + α ε[t-1]² + β h[t-1] with ε = √h Z, from h[0] = h̄ = ω / (1 - α - β).

    At lead k, E h = h̄ + (α + β)^(k-1) (h[origin] - h̄).
    """

    kind = "garch"
    omega: Annotated[float, Between(1e-12, 1e6)]
    alpha: NonNegative
    beta: NonNegative

    def __post_init__(self) -> None:
        if self.alpha + self.beta > 1 - 1e-9:
            raise InvalidInputError(
                f"GARCH has no finite variance unless alpha + beta is below 1; got {self.alpha + self.beta:g}."
            )

    @property
    def long_run(self) -> float:
        """The long-run variance h̄."""
        return self.omega / (1 - self.alpha - self.beta)

    def variances(self, streams: Streams, innovations: Floats, jumps: Floats) -> Floats:
        inputs = np.full_like(innovations, self.omega)
        inputs[:, 0] = self.long_run
        return linear_recurrence(self.alpha * _previous(innovations) ** 2 + self.beta, inputs)

    def expected(self, variances: Floats, origin: int, leads: Floats, jump_variance: float) -> Floats:
        return _revert(variances[:, origin, None], self.long_run, self.alpha + self.beta, leads)

    def chain(self, largest_jump: float) -> Chain:
        def step(variance: Floats, shock: Floats, jump: float) -> Floats:
            return self.omega + (self.alpha * shock**2 + self.beta) * variance

        return Chain(self.omega / (1 - self.beta), 1e5 * self.long_run, step)

    def keeps_fourth_moment(self, kurtosis: float) -> bool:
        return kurtosis * self.alpha**2 + 2 * self.alpha * self.beta + self.beta**2 < 1


@dataclass(frozen=True)
class EventFeedback(Scale):
    """h[t+1] = σ² + ρ (h[t] - σ²) + γ jump[t]², from h[0] = σ², with ρ the persistence and γ the gain.

    At lead k, E h = h̄ + ρ^(k-1) (h[origin] - h̄), where h̄ = σ² + γ E jump² / (1 - ρ).
    """

    kind = "feedback"
    persistence: NonNegative
    gain: NonNegative
    sigma: Positive

    def __post_init__(self) -> None:
        _require_reversion(self.persistence)

    def variances(self, streams: Streams, innovations: Floats, jumps: Floats) -> Floats:
        return self.sigma**2 + linear_recurrence(self.persistence, self.gain * _previous(jumps) ** 2)

    def expected(self, variances: Floats, origin: int, leads: Floats, jump_variance: float) -> Floats:
        long_run = self.sigma**2 + self.gain * jump_variance / (1 - self.persistence)
        return _revert(variances[:, origin, None], long_run, self.persistence, leads)

    def chain(self, largest_jump: float) -> Chain:
        def step(variance: Floats, shock: Floats, jump: float) -> Floats:
            return self.sigma**2 + self.persistence * (variance - self.sigma**2) + self.gain * jump**2

        return Chain(self.sigma**2, self.sigma**2 + self.gain * largest_jump**2 / (1 - self.persistence), step)


@dataclass(frozen=True)
class StochasticVolatility(Scale):
    """h[t] = σ² exp(x[t] - s²/2), for a stationary x[t] = φ x[t-1] + volatility e[t] of variance s². So E h = σ².

    At lead k, E h = σ² exp(φ^k x[origin-1] - φ^(2k) s²/2), with φ the persistence.
    """

    kind = "stochastic"
    persistence: NonNegative
    volatility: NonNegative
    sigma: Positive

    def __post_init__(self) -> None:
        _require_reversion(self.persistence)
        if self._spread > _MAX_LOG_VARIANCE_SPREAD:
            raise InvalidInputError(
                f"volatility / √(1 - persistence²) may be at most {_MAX_LOG_VARIANCE_SPREAD:g}; got {self._spread:.3g}."
            )

    @property
    def _spread(self) -> float:
        return self.volatility / math.sqrt(1 - self.persistence**2)

    def variances(self, streams: Streams, innovations: Floats, jumps: Floats) -> Floats:
        shocks = streams.normal(innovations.shape[1])
        shocks[:, 0] *= self._spread
        shocks[:, 1:] *= self.volatility
        return self.sigma**2 * np.exp(linear_recurrence(self.persistence, shocks) - self._spread**2 / 2)

    def expected(self, variances: Floats, origin: int, leads: Floats, jump_variance: float) -> Floats:
        last = np.log(variances[:, origin - 1, None] / self.sigma**2) + self._spread**2 / 2
        decay = self.persistence**leads
        return self.sigma**2 * np.exp(decay * last - (decay * self._spread) ** 2 / 2)

    def chain(self, largest_jump: float) -> Chain:
        median, reach = self.sigma**2 * math.exp(-(self._spread**2) / 2), math.exp(6 * self._spread)

        def step(variance: Floats, shock: Floats, jump: float) -> Floats:
            return median * (variance / median) ** self.persistence * np.exp(self.volatility * shock)

        return Chain(median / reach, median * reach, step, own_shocks=True)


def _previous(values: Floats) -> Floats:
    return np.concatenate([np.zeros((len(values), 1)), values[:, :-1]], axis=1)


def _revert(first: Floats, long_run: float, rate: float, leads: Floats) -> Floats:
    remaining = rate ** (leads - 1)
    return remaining * first + (1 - remaining) * long_run


def _require_reversion(persistence: float) -> None:
    if persistence >= 1:
        raise InvalidInputError(f"The scale has no finite variance unless persistence is below 1; got {persistence:g}.")
