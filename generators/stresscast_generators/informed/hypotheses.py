"""What a context might be: one process, seen at one origin. All methods work in the suite's own units."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_generators.informed.likelihoods import noise_log_likelihood
from stresscast_generators.processes.composed import Composed
from stresscast_generators.processes.markov import MarkovSwitching
from stresscast_generators.processes.process import Process
from stresscast_generators.processes.scales import Constant


class Hypothesis(ABC):
    """Values are `[path, step]`, measured from the middle of the process's range over the context."""

    @abstractmethod
    def middle(self, steps: int) -> float:
        """The expected mean of a context of `steps` values."""

    @abstractmethod
    def log_likelihood(self, values: Floats) -> Floats:
        """The log likelihood `[path]` of the values."""

    @abstractmethod
    def mean(self, values: Floats, horizon: int) -> Floats:
        """E[Y | values] as `[path, lead]`, or one row for all."""

    @abstractmethod
    def rough_fit(self, served: Floats) -> tuple[Floats, Floats]:
        """First estimates `[path]` of the offset and scale in served = offset + scale × values."""


@dataclass(frozen=True)
class AroundCentre(Hypothesis):
    """Noise around a known centre."""

    process: Composed
    origin: int

    def _centre(self, steps: int, horizon: int = 0) -> Floats:
        return self.process.centre.path(self.origin + horizon)[self.origin - steps :]

    def middle(self, steps: int) -> float:
        return float(self._centre(steps).mean())

    def log_likelihood(self, values: Floats) -> Floats:
        steps = values.shape[1]
        return noise_log_likelihood(self.process, values - (self._centre(steps) - self.middle(steps)))

    def mean(self, values: Floats, horizon: int) -> Floats:
        steps = values.shape[1]
        return self._centre(steps, horizon)[None, steps:] - self.middle(steps)

    def rough_fit(self, served: Floats) -> tuple[Floats, Floats]:
        shape = self._centre(served.shape[1]) - self.middle(served.shape[1])
        if not np.ptp(shape) and isinstance(self.process.scale, Constant):
            return served.mean(axis=1), served.std(axis=1) / self.process.scale.sigma
        return served.mean(axis=1), served @ shape / (shape @ shape)


@dataclass(frozen=True)
class TwoRegimes(Hypothesis):
    """Markov switching between two regimes."""

    process: MarkovSwitching

    def middle(self, steps: int) -> float:
        return float(np.mean(self.process.means))

    def log_likelihood(self, values: Floats) -> Floats:
        return self.process.filter(values + self.middle(0))[1]

    def mean(self, values: Floats, horizon: int) -> Floats:
        probabilities, _ = self.process.filter(values + self.middle(0))
        return self.process.oracle(probabilities, horizon).mean[:, 0] - self.middle(0)

    def rough_fit(self, served: Floats) -> tuple[Floats, Floats]:
        split = (served.min(axis=1, keepdims=True) + served.max(axis=1, keepdims=True)) / 2
        low, high = (served.mean(axis=1, where=side) for side in (served <= split, served >= split))
        return (low + high) / 2, (high - low) / np.ptp(self.process.means)


def hypothesis_for(process: Process, origin: int) -> Hypothesis:
    """The hypothesis that a context of this process ends at `origin`."""
    if isinstance(process, Composed):
        return AroundCentre(process, origin)
    if isinstance(process, MarkovSwitching):
        return TwoRegimes(process)
    raise NotImplementedError(f"No likelihood is written for {process}.")
