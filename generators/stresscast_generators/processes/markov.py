"""Markov switching between Gaussian regimes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.validation import Entries
from stresscast_generators.limits import MAX_STATES
from stresscast_generators.processes.centres import Centre, Cycle, Linear, NoCycle
from stresscast_generators.processes.laws import NormalMixtureLaw
from stresscast_generators.processes.process import Oracle, Process, Simulation
from stresscast_generators.processes.recurrences import follow_states, in_blocks
from stresscast_generators.schema import Positive, Real, Share
from stresscast_generators.streams import Streams

_PER_STATE = Entries(2, MAX_STATES)


@dataclass(frozen=True)
class MarkovSwitching(Process):
    """Y[t] = centre[t] + cycle[t] + means[Q[t]] + sigmas[Q[t]] z[t], for a stationary chain Q.

    Q moves from i to j with probability transitions[i][j]. The oracle filters Q from the observations, and is
    never told the state.
    """

    kind = "markov"
    means: Annotated[tuple[Real, ...], _PER_STATE]
    sigmas: Annotated[tuple[Positive, ...], _PER_STATE]
    transitions: Annotated[tuple[Annotated[tuple[Share, ...], _PER_STATE], ...], _PER_STATE]
    centre: Centre = Linear()  # noqa: RUF009 (frozen)
    cycle: Cycle = NoCycle()  # noqa: RUF009

    def __post_init__(self) -> None:
        states = len(self.means)
        if any(len(entries) != states for entries in (self.sigmas, self.transitions, *self.transitions)):
            raise InvalidInputError(f"With {states} means, give {states} sigmas and {states} × {states} transitions.")
        for number, row in enumerate(self.transitions, 1):
            if abs(sum(row) - 1) > 1e-9:
                raise InvalidInputError(f"Each row of transitions must sum to 1; row {number} sums to {sum(row):.10g}.")
        if np.linalg.matrix_rank(self.matrix - np.eye(states), tol=1e-8) < states - 1:
            raise InvalidInputError("The chain has no single stationary distribution: it splits into separate parts.")

    @cached_property
    def matrix(self) -> Floats:
        """The transition probabilities P as `[from, to]`."""
        return np.array(self.transitions)

    @cached_property
    def stationary(self) -> Floats:
        """π with π P = π and Σ π = 1, that is π (I - P + 1) = 1."""
        states = len(self.means)
        return np.linalg.solve((np.eye(states) - self.matrix + 1).T, np.ones(states)).clip(0)

    def simulate(self, streams: Streams, length: int) -> Simulation:
        uniforms, normals = streams.uniform_and_normal(length)
        successors = np.zeros((len(self.means), *uniforms.shape), np.int8)
        for thresholds in np.cumsum(self.matrix, axis=1).T[:-1]:
            successors += uniforms >= thresholds[:, None, None]
        successors[:, :, 0] = np.searchsorted(np.cumsum(self.stationary)[:-1], uniforms[:, 0], side="right")
        states = follow_states(successors)
        values = np.take(self.means, states) + np.take(self.sigmas, states) * normals
        seasons = self.cycle.paths(streams, length)[:, None]
        centre = self.centre.path(length) + seasons

        def oracle(origin: int, horizon: int) -> Oracle:
            regimes = self.oracle(self.filter(values[:, :origin])[0], horizon)
            return regimes._replace(mean=regimes.mean + centre[..., origin : origin + horizon])

        return Simulation(values[:, None] + centre, oracle, seasons if self.has_seasons else None)

    @property
    def has_seasons(self) -> bool:
        return not isinstance(self.cycle, NoCycle)

    @property
    def change_points(self) -> tuple[int, ...]:
        return self.centre.change_points

    def filter(self, observed: Floats) -> tuple[Floats, Floats]:
        """For `[path, step]`: the next step's state probabilities `[path, state]`, and the log likelihood `[path]`."""
        means, sigmas = np.array(self.means)[:, None, None], np.array(self.sigmas)[:, None, None]
        log_densities = -0.5 * ((observed - means) / sigmas) ** 2 - np.log(sigmas * np.sqrt(2 * np.pi))
        peaks = log_densities.max(axis=0)
        # The padding is a run of steps that say nothing, which leave the stationary distribution as it is.
        # The floor keeps a sequence that the chain cannot make from dividing by zero.
        densities = in_blocks(np.exp(np.maximum(log_densities - peaks, -300)), 1)
        states = len(self.means)
        # Every block's product of diag(density) P, for all blocks at once: [from, to, path, block].
        products = np.eye(states)[:, :, None, None]
        log_likelihood = peaks.sum(axis=1)
        for density in densities:
            weighted = products * density
            products = (self.matrix.T @ weighted.reshape(states, states, -1)).reshape(weighted.shape)
            totals = products.sum(axis=(0, 1))
            products /= totals
            log_likelihood += np.log(totals).sum(axis=1)
        probabilities = np.tile(self.stationary, (len(observed), 1))
        for product in products.transpose(3, 2, 0, 1):
            probabilities = (probabilities[:, None] @ product)[:, 0]
            totals = probabilities.sum(axis=1)
            probabilities /= totals[:, None]
            log_likelihood += np.log(totals)
        return probabilities, log_likelihood

    def oracle(self, probabilities: Floats, horizon: int) -> Oracle:
        """The mixture of regimes at each lead, given the state probabilities `[path, state]` at lead 1."""
        ahead = np.empty((horizon, *probabilities.shape))
        for lead in range(horizon):
            ahead[lead] = probabilities
            probabilities = probabilities @ self.matrix
        law = NormalMixtureLaw(ahead.swapaxes(0, 1)[:, None], np.array(self.means), np.array(self.sigmas))
        return Oracle(law.mean, law.variance, law)
