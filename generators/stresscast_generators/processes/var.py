"""Linear-Gaussian systems whose relations may change."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.validation import Between, Entries
from stresscast_generators.limits import MAX_CHANNELS, MAX_LENGTH
from stresscast_generators.processes.laws import NormalLaw
from stresscast_generators.processes.process import Oracle, Process, Simulation
from stresscast_generators.schema import Positive, Real
from stresscast_generators.streams import Streams

BURN_IN = 512

_PER_CHANNEL = Entries(1, MAX_CHANNELS)
Matrix = Annotated[tuple[Annotated[tuple[Real, ...], _PER_CHANNEL], ...], _PER_CHANNEL]


def spectral_radius(matrix: Floats | Matrix) -> float:
    """The largest modulus of the matrix's eigenvalues. A VAR is stationary if this is below 1."""
    return float(np.abs(np.linalg.eigvals(matrix)).max())


@dataclass(frozen=True)
class VectorAutoregression(Process):
    """Y[t] = A[t] Y[t-1] + σ z[t], where A[t] is `matrix` before step `change_at` and `matrix_after` from it on.

    A[i][j] is the effect of channel j on channel i. A path starts from zero, `BURN_IN` steps before step 0.
    """

    kind = "var"
    matrix: Matrix
    matrix_after: Matrix | None = None
    change_at: Annotated[int, Between(0, MAX_LENGTH)] | None = None
    sigma: Positive = 0.2

    def __post_init__(self) -> None:
        if (self.matrix_after is None) != (self.change_at is None):
            raise InvalidInputError("Give both matrix_after and change_at, or neither.")
        for name, matrix in (("matrix", self.matrix), ("matrix_after", self.matrix_after or self.matrix)):
            if any(len(entries) != self.channels for entries in (matrix, *matrix)):
                raise InvalidInputError(f"{name} must be square, with {self.channels} rows of {self.channels} numbers.")
            # The margin catches a unit root that rounding has moved just inside the circle.
            if (radius := spectral_radius(matrix)) > 1 - 1e-9:
                raise InvalidInputError(
                    f"The VAR is not stationary: {name} has spectral radius {radius:.4g}, which must be below 1."
                )

    @cached_property
    def _matrices(self) -> Floats:
        return np.array([self.matrix, self.matrix_after or self.matrix])

    def matrix_at(self, step: int) -> Floats:
        """A[step] as `[channel, channel]`."""
        matrix: Floats = self._matrices[int(self.change_at is not None and step >= self.change_at)]
        return matrix

    def simulate(self, streams: Streams, length: int) -> Simulation:
        noise = self.sigma * streams.normal(BURN_IN + length, self.channels)
        steps = noise.transpose(1, 2, 0).copy()  # [step, channel, path]
        for step in range(1, len(steps)):
            steps[step] += self.matrix_at(step - BURN_IN) @ steps[step - 1]
        values = steps[BURN_IN:].transpose(2, 1, 0)
        return Simulation(values, lambda origin, horizon: self.oracle(values[:, :, origin - 1], origin, horizon))

    def oracle(self, last: Floats, origin: int, horizon: int) -> Oracle:
        """Given `[path, channel]` at step origin - 1: m[k] = A m[k-1] and Σ[k] = A Σ[k-1] Aᵀ + σ² I."""
        mean, variance = np.empty((*last.shape, horizon)), np.empty((1, self.channels, horizon))
        noise = self.sigma**2 * np.eye(self.channels)
        covariance = np.zeros_like(noise)
        for lead in range(horizon):
            matrix = self.matrix_at(origin + lead)
            last, covariance = last @ matrix.T, matrix @ covariance @ matrix.T + noise
            mean[..., lead], variance[..., lead] = last, covariance.diagonal()
        return Oracle(mean, variance, NormalLaw())

    @property
    def channels(self) -> int:
        return len(self.matrix)

    @property
    def change_points(self) -> tuple[int, ...]:
        return () if self.change_at is None else (self.change_at,)
