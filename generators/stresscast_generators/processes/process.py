"""What every process offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from stresscast_domain.arrays import Floats
from stresscast_generators.schema import Variant
from stresscast_generators.streams import SeededStreams, Streams


class Moments(NamedTuple):
    """A conditional mean and variance. Each is `[path, channel, lead]`, or broadcasts to it."""

    mean: Floats
    variance: Floats


class Simulation(NamedTuple):
    """Drawn paths, and the oracle that knows their futures' moments."""

    values: Floats  # [path, channel, step]
    # oracle(origin, horizon): the moments of steps origin, origin + 1, ... given all that happened before the origin.
    oracle: Callable[[int, int], Moments]


class Process(Variant, ABC):
    """A generator of series with an exact oracle. A built-in one is a frozen dataclass whose fields are its keys."""

    @abstractmethod
    def simulate(self, streams: Streams, length: int) -> Simulation:
        """Draw one path of `length` steps from each stream, taking all randomness from `streams`."""

    def sample(self, seeds: Sequence[int], length: int) -> Floats:
        """The paths `[seed, step, channel]` that an open batch draws from these seeds."""
        return self.simulate(SeededStreams(seeds), length).values.transpose(0, 2, 1)

    @property
    def channels(self) -> int:
        """The number of series in a path."""
        return 1

    @property
    def finite_fourth_moment(self) -> bool:
        """Whether squared error has a variance. If not, reports mark its intervals as unreliable."""
        return True

    @property
    def has_oracle(self) -> bool:
        """Whether the oracle's mean is the true conditional mean."""
        return True

    @property
    def change_points(self) -> tuple[int, ...]:
        """Steps at which the law changes. Origins of such a process mean different things."""
        return ()
