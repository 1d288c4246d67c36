"""What every process offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.law import Law
from stresscast_generators.schema import Variant
from stresscast_generators.streams import SeededStreams, Streams


class Oracle(NamedTuple):
    """The distribution of some paths' futures, given all that happened before them.

    Attributes:
        mean: `[path, channel, lead]`, or an array that broadcasts to it.
        variance: Likewise.
        law: That of (Y − mean) / √variance, such as `NormalLaw()`. Without it, only squared loss can be attributed.
    """

    mean: Floats
    variance: Floats
    law: Law | None = None


class Imitation(NamedTuple):
    """What paths that imitate real series have besides: dates, sizes, and values that they cannot take.

    Attributes:
        starts: `[path]`: the calendar's step of each first value.
        scales: `[path]`: the unit in which each is scored.
        add: From `(origin, horizon, added[path, channel, step])`, which ends with the horizon, to the values of those
            steps and their oracle once that is added.
        tidy: From readings `[path, channel, step]` to ones that the series can have, without bias where it rounds.
    """

    starts: Integers
    scales: Floats
    add: Callable[[int, int, Floats], tuple[Floats, Oracle]]
    tidy: Callable[[Floats], Floats]


class Simulation(NamedTuple):
    """Drawn paths, and their oracle.

    Attributes:
        values: `[path, channel, step]`.
        oracle: From `(origin, horizon)` to the `Oracle` of steps origin, origin + 1, and so on.
        seasons: The part of `values` that is seasonal, if the process `has_seasons`. One path may stand for all.
        imitation: Given by a twin.
    """

    values: Floats
    oracle: Callable[[int, int], Oracle]
    seasons: Floats | None = None
    imitation: Imitation | None = None


class Process(Variant, ABC):
    """A generator of series with an exact oracle. Subclass it as a frozen dataclass, and write `simulate`."""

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
    def has_seasons(self) -> bool:
        """Whether a simulation gives its `seasons`, which shocks to the seasons need."""
        return False

    @property
    def tabulated_keys(self) -> tuple[str, ...]:
        """The keys that shape its law, if that has no closed form."""
        return ()

    @property
    def change_points(self) -> tuple[int, ...]:
        """Steps at which the law changes. Origins of such a process mean different things."""
        return ()
