"""Univariate processes assembled from parts."""

import math
from dataclasses import dataclass

import numpy as np

from stresscast_domain.errors import InvalidInputError
from stresscast_generators.processes.centres import Centre, Cycle, Linear, NoCycle
from stresscast_generators.processes.events import Events, NoEvents
from stresscast_generators.processes.innovations import Donor, Gaussian, Innovation
from stresscast_generators.processes.process import Moments, Process, Simulation
from stresscast_generators.processes.scales import Constant, EventFeedback, Scale
from stresscast_generators.streams import Streams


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

        def oracle(origin: int, horizon: int) -> Moments:
            leads = np.arange(1.0, horizon + 1)
            events = self.events.moments(effect[:, origin - 1, None], leads)
            mean = centre[:, origin : origin + horizon] + events.mean
            variance = self.scale.expected(variances, origin, leads, self.events.jump_variance) + events.variance
            return Moments(mean[:, None], variance[:, None])

        values = np.sqrt(variances) * innovations
        values += centre
        values += effect
        return Simulation(values[:, None], oracle)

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
