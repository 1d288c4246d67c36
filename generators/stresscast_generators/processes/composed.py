"""Univariate processes assembled from parts."""

import math
from dataclasses import dataclass
from functools import partial
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.law import Law
from stresscast_generators.processes.centres import Centre, Cycle, Linear, NoCycle
from stresscast_generators.processes.events import Events, NoEvents
from stresscast_generators.processes.innovations import Donor, Gaussian, Innovation
from stresscast_generators.processes.laws import NormalLaw
from stresscast_generators.processes.process import Oracle, Process, Simulation
from stresscast_generators.processes.scales import Constant, EventFeedback, Scale
from stresscast_generators.processes.tabulated import LawTable, TabulatedLaw, VarianceGrid, outcomes_of, tabulate
from stresscast_generators.streams import Streams

# The tables that stay in memory. One for GARCH at 192 leads takes 33 MB, and the largest possible 190 MB.
_TABLE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Composed(Process):
    """Y[t] = centre[t] + cycle[t] + σ[t] Z[t] + J[t].

    Z[t] has mean 0 and is independent of σ[t] and J[t], so the parts' means add, and so do their variances.
    """

    kind = "composed"
    centre: Centre = Linear()  # noqa: RUF009 (frozen)
    cycle: Cycle = NoCycle()  # noqa: RUF009
    scale: Scale = Constant()  # noqa: RUF009
    innovation: Innovation = Gaussian()  # noqa: RUF009
    events: Events = NoEvents()  # noqa: RUF009

    def __post_init__(self) -> None:
        if isinstance(self.scale, EventFeedback) and isinstance(self.events, NoEvents):
            raise InvalidInputError("A feedback scale responds to events; add events of kind 'outliers' or 'level'.")

    def simulate(self, streams: Streams, length: int) -> Simulation:
        # Innovations come first, so two arms with one seed share them whatever else they draw.
        innovations = self.innovation.draw(streams, length)
        jumps = self.events.jumps(streams, length)
        variances = self.scale.variances(streams, innovations, jumps)
        centre = self.centre.path(length) + self.cycle.paths(streams, length)
        effect = self.events.effect(jumps)

        def oracle(origin: int, horizon: int) -> Oracle:
            leads = np.arange(1.0, horizon + 1)
            mean = centre[:, origin : origin + horizon] + effect[:, origin - 1, None] * self.events.remaining(leads)
            noise = self.scale.expected(variances, origin, leads, self.events.jump_variance)
            law = self._law(variances, origin, horizon)
            return Oracle(mean[:, None], (noise + self.events.variance(leads))[:, None], law)

        values = np.sqrt(variances) * innovations
        values += centre
        values += effect
        return Simulation(values[:, None], oracle)

    def _law(self, variances: Floats, origin: int, horizon: int) -> Law:
        """The innovation's own law where nothing else is random, and else a table's."""
        if chain := self.scale.chain(self.events.outcomes[0].max()):
            known, low, high = variances[:, origin - chain.own_shocks, None], chain.low, chain.high
        elif self.events.jump_variance:
            known = variances[:, origin : origin + horizon]
            low, high = known.min(), known.max()
        else:
            return self.innovation.law
        table = partial(_law_table, self.scale, self.innovation, self.events, low, high, horizon)
        return TabulatedLaw(table, known[:, None].copy())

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
def _law_table(scale: Scale, innovation: Innovation, events: Events, low: float, high: float, horizon: int) -> LawTable:
    """The law of σ Z + J for variances from `low` to `high`: the last known, or if none is random the lead's own."""
    grid, leads, law = VarianceGrid.between(low, high), np.arange(1.0, horizon + 1), innovation.law
    jumps, chances = events.outcomes
    states = grid.values[:, None]
    if chain := scale.chain(jumps.max()):
        shocks, weights = outcomes_of(NormalLaw() if chain.own_shocks else law)
        successors = (chain.step(states.repeat(len(shocks), axis=1), shocks, jump) for jump in jumps)
        steps = np.array([grid.transitions(following, weights) for following in successors])
        noise = scale.expected(states.repeat(2, axis=1), 1, leads, events.jump_variance)
    else:
        steps, noise = np.eye(len(states)), states
    moves = chances[:, None, None] * steps

    def first(x: Floats) -> Floats:
        z = (x - jumps[:, None, None]) / np.sqrt(states)
        curves = np.tensordot(chances, [np.sqrt(states) * law.shortfall(z), law.cdf(z)], (0, 1))
        return moves.sum(axis=0) @ curves if chain and chain.own_shocks else curves

    return tabulate(grid, first, moves, jumps[:, None], events.remaining(leads), noise + events.variance(leads))
