"""What every forecaster offers, and how the registry describes one without importing it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.layout import ModelProtocol, PointKind


@dataclass(frozen=True, eq=False)
class TrainingHistories:
    """The distinct histories behind one call's contexts."""

    values: Floats  # [history, step, channel]
    of_context: Integers  # [context], an index into `values`


@dataclass(frozen=True, eq=False)
class Prediction:
    point: Floats  # [context, lead, channel]
    levels: tuple[float, ...] = ()
    quantiles: Floats | None = None  # [level, context, lead, channel]


class Forecaster(ABC):
    # True only if no context can influence another's forecast. Otherwise related contexts go in separate calls.
    isolates_contexts: bool = False
    # True if a shorter horizon's forecast is the start of the longest's, so that one call serves all.
    horizons_are_prefixes: bool = False
    needs_histories: bool = False
    # The most work for one resumable piece: histories if the forecaster needs them, else contexts.
    piece_size: int = 4096

    @abstractmethod
    def predict(self, contexts: Floats, horizon: int, histories: TrainingHistories | None) -> list[Prediction]:
        """Forecast from `contexts[context, step, channel]`: one prediction per training seed, else just one."""

    def provenance(self) -> dict[str, str]:
        """What a result records about how it was made, such as revision, precision and device."""
        return {}


@dataclass(frozen=True)
class Workload:
    """The size of a job, for estimating its time."""

    contexts: int
    histories: int
    channels: int
    horizons: tuple[int, ...]


@dataclass(frozen=True)
class Entry:
    """A line of the registry. Making one imports nothing heavy; its callables import what they need.

    Settings are the `key=value` pairs of a name such as `dlinear@epochs=5,seeds=1`.
    """

    name: str
    protocol: ModelProtocol
    description: str
    # Raises InvalidInputError for a setting that it does not know or cannot use.
    load: Callable[[Mapping[str, str]], Forecaster]
    # Rough seconds on this machine, without loading the forecaster.
    estimate_seconds: Callable[[Mapping[str, str], Workload], float]
    point: PointKind = "mean"
    queue: Literal["cpu", "gpu"] = "cpu"
    # None if it can run here, else the cause and the command that fixes it. Quick, and needs no network.
    unavailable: Callable[[], str | None] = lambda: None
    # How these settings fall short of the paper's, or None. Leaderboards always show it.
    reduction: Callable[[Mapping[str, str]], str | None] = lambda settings: None
