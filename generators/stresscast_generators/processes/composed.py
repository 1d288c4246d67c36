"""Univariate processes assembled from parts."""

import math
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import Annotated

import numpy as np
from cachetools import LRUCache, cached

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.law import Law
from stresscast_domain.validation import Entries
from stresscast_generators.limits import MAX_LAGS
from stresscast_generators.processes.centres import Centre, Cycle, Linear, NoCycle
from stresscast_generators.processes.events import Events, NoEvents
from stresscast_generators.processes.innovations import Donor, Gaussian, Innovation
from stresscast_generators.processes.laws import NormalLaw
from stresscast_generators.processes.memory import amplification, carried_variance, lasting_responses, remember
from stresscast_generators.processes.process import Oracle, Process, Simulation
from stresscast_generators.processes.scales import Constant, EventFeedback, Ramp, Scale
from stresscast_generators.processes.tabulated import LawTable, TabulatedLaw, VarianceGrid, outcomes_of, tabulate
from stresscast_generators.schema import Real
from stresscast_generators.streams import Streams

# The tables that stay in memory. One for GARCH at 192 leads takes 33 MB, and the largest possible 190 MB.
_TABLE_BYTES = 256 * 2**20
# The innovation's values that memory carries forward. They lose 0.2% of its variance, and 0.1% of a risk at most.
_CARRIED_BINS = 128


@dataclass(frozen=True)
class Composed(Process):
    """Y[t] = centre[t] + cycle[t] + N[t] + J[t], with the noise N[t] = Σ memory[k] N[t-1-k] + σ[t] Z[t].

    Z[t] has mean 0 and is independent of σ[t] and J[t], so the parts' means add, and so do their variances.
    A `normalised` path is divided by the factor by which memory raises the noise's deviation.
    """

    kind = "composed"
    centre: Centre = Linear()  # noqa: RUF009 (frozen)
    cycle: Cycle = NoCycle()  # noqa: RUF009
    scale: Scale = Constant()  # noqa: RUF009
    innovation: Innovation = Gaussian()  # noqa: RUF009
    events: Events = NoEvents()  # noqa: RUF009
    memory: Annotated[tuple[Real, ...], Entries(0, MAX_LAGS)] = ()
    normalised: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.scale, EventFeedback) and isinstance(self.events, NoEvents):
            raise InvalidInputError("A feedback scale responds to events; add events of kind 'outliers' or 'level'.")
        amplification(self.memory)
        if self.memory and isinstance(self.scale, Ramp) and self.tabulated_keys:
            raise InvalidInputError("With memory, a ramp scale needs a gaussian innovation and no events.")

    def simulate(self, streams: Streams, length: int) -> Simulation:
        # Innovations come first, so two arms with one seed share them whatever else they draw.
        innovations = self.innovation.draw(streams, length)
        jumps = self.events.jumps(streams, length)
        variances = self.scale.variances(streams, innovations, jumps)
        seasons = self.cycle.paths(streams, length)
        centre = self.centre.path(length) + seasons
        effect = self.events.effect(jumps)
        shocks = np.sqrt(variances) * innovations
        unit = amplification(self.memory) ** -0.5 if self.normalised else 1.0

        def oracle(origin: int, horizon: int) -> Oracle:
            leads = np.arange(1.0, horizon + 1)
            mean = centre[:, origin : origin + horizon] + effect[:, origin - 1, None] * self.events.remaining(leads)
            if self.memory:
                known = np.hstack([shocks[:, :origin], np.zeros((len(shocks), horizon))])
                mean = mean + remember(self.memory, known)[:, origin:]
            noise = self.scale.expected(variances, origin, leads, self.events.jump_variance)
            variance = carried_variance(self.memory, noise) + self.events.variance(leads)
            return Oracle(unit * mean[:, None], unit**2 * variance[:, None], self._law(variances, origin, horizon))

        values = remember(self.memory, shocks) + centre
        values += effect
        values *= unit
        return Simulation(values[:, None], oracle, unit * seasons[:, None] if self.has_seasons else None)

    def _law(self, variances: Floats, origin: int, horizon: int) -> Law:
        """The innovation's own law where nothing else is random, and else a table's."""
        if not self.tabulated_keys:
            return self.innovation.law
        if chain := self.scale.chain(self.events.outcomes[0].max()):
            known, low, high = variances[:, origin - chain.own_shocks, None], chain.low, chain.high
        else:
            known = variances[:, origin : origin + horizon]
            low, high = known.min(), known.max()
        table = partial(_law_table, self.scale, self.innovation, self.events, tuple(self.memory), low, high, horizon)
        return TabulatedLaw(table, known[:, None].copy())

    @property
    def tabulated_keys(self) -> tuple[str, ...]:
        mixes = any(self.memory) and not isinstance(self.innovation, Gaussian)
        is_closed = not (mixes or self.events.jump_variance or self.scale.chain(0))
        return () if is_closed else ("scale", "innovation", "events", "memory")

    @property
    def has_seasons(self) -> bool:
        return not isinstance(self.cycle, NoCycle)

    @property
    def finite_fourth_moment(self) -> bool:
        kurtosis = self.innovation.kurtosis
        return math.isfinite(kurtosis) and self.scale.keeps_fourth_moment(kurtosis)

    @property
    def has_oracle(self) -> bool:
        return not isinstance(self.innovation, Donor)

    @property
    def change_points(self) -> tuple[int, ...]:
        return self.centre.change_points


@cached(LRUCache(_TABLE_BYTES, getsizeof=lambda table: table.curves.nbytes), lock=Lock())
def _law_table(
    scale: Scale,
    innovation: Innovation,
    events: Events,
    memory: tuple[float, ...],
    low: float,
    high: float,
    horizon: int,
) -> LawTable:
    """The law of N + J for variances from `low` to `high`: the last known, or if none is random the lead's own."""
    grid, leads, law = VarianceGrid.between(low, high), np.arange(1.0, horizon + 1), innovation.law
    jumps, chances = events.outcomes
    states = grid.values[:, None]
    chain = scale.chain(jumps.max())
    # Memory carries each innovation forward, so its value is then part of a step's outcome.
    carried, shares = outcomes_of(law, _CARRIED_BINS) if any(memory) else (np.zeros(1), np.ones(1))

    def transitions(jump: float, shocks: Floats, weights: Floats) -> Floats:
        if not chain:
            return np.eye(len(states))
        return grid.transitions(chain.step(states.repeat(len(shocks), axis=1), shocks, jump), weights)

    own_shocks = bool(chain and chain.own_shocks)
    if any(memory) and not own_shocks:
        steps = np.array([[transitions(jump, shock, np.ones(1)) for shock in carried[:, None]] for jump in jumps])
    else:
        outcomes = outcomes_of(NormalLaw() if own_shocks else law)
        steps = np.array([[transitions(jump, *outcomes)] for jump in jumps])
    moves = (np.outer(chances, shares)[..., None, None] * steps).reshape(-1, len(states), len(states))
    sources = np.broadcast_arrays(jumps[:, None, None], carried[:, None] * np.sqrt(grid.values))
    remaining = np.column_stack([events.remaining(leads), lasting_responses(memory, horizon + 1)[1:]])

    def first(x: Floats) -> Floats:
        z = (x - jumps[:, None, None]) / np.sqrt(states)
        return np.tensordot(chances, [np.sqrt(states) * law.shortfall(z), law.cdf(z)], (0, 1))

    noise = scale.expected(states.repeat(2, axis=1), 1, leads, events.jump_variance) if chain else states + 0 * leads
    variances = carried_variance(memory, noise) + events.variance(leads)
    table = tabulate(grid, first, moves, np.stack(sources, -1).reshape(len(moves), -1, 2), remaining, variances)
    # A scale with shocks of its own moves once more, from the last known variance to the first lead's.
    return table.after(moves.sum(axis=0)) if own_shocks else table
