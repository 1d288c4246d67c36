"""What every forecaster offers, and how the registry describes one without importing it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.calendar import Calendar
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import Forecast
from stresscast_domain.layout import ModelProtocol, PointKind


@dataclass(frozen=True, eq=False)
class TrainingHistories:
    """The distinct histories behind one call's contexts. Each starts at the calendar's step 0."""

    values: Floats  # [history, step, channel]
    of_context: Integers  # [context], an index into `values`


@dataclass(frozen=True, eq=False)
class Background:
    """What a forecaster may know about one call's contexts besides their values.

    Attributes:
        histories: Only for a forecaster that sets `needs_histories`.
        calendar: The time `step` and the `seasons`. `calendar.times(steps)` gives the time of any step.
        starts: `[context]`: the calendar's step of each first value. None where all start at step 0.
        one_channel_suffices: True in a channel study, where a model may forecast only its one target.
    """

    histories: TrainingHistories | None = None
    calendar: Calendar = Calendar()  # noqa: RUF009 (frozen)
    starts: Integers | None = None
    one_channel_suffices: bool = False

    def require_histories(self) -> TrainingHistories:
        """The histories, or InvalidInputError if there are none."""
        if self.histories is None:
            raise InvalidInputError("This forecaster is trained on each task's history, and this batch serves none.")
        return self.histories


class Forecaster(ABC):
    """A model that says how it may be run. Subclass it, write `predict`, and pass it to `stresscast.evaluate`.

        class RecentMean(stresscast.Forecaster):
            horizons_are_prefixes = True

            def predict(self, contexts, horizon, background):
                return contexts[:, -24:].mean(axis=1, keepdims=True).repeat(horizon, axis=1)

        report = stresscast.evaluate(RecentMean())

    Attributes:
        isolates_contexts: True only if no context can influence another's forecast. Otherwise related contexts go
            in separate calls.
        horizons_are_prefixes: True if a shorter horizon's forecast is the start of the longest's, so that one call
            serves all.
        needs_histories: True to get the contexts' training histories as `background.histories`.
        piece_size: The most histories in one call if it needs them, and else the most contexts.
        runs: How many forecasts `predict` returns, one for each training seed.
    """

    isolates_contexts: bool = False
    horizons_are_prefixes: bool = False
    needs_histories: bool = False
    piece_size: int = 4096
    runs: int = 1

    @abstractmethod
    def predict(self, contexts: Floats, horizon: int, background: Background) -> Floats | Forecast | list[Forecast]:
        """Forecast `horizon` leads from each of `contexts[context, step, channel]`.

        Return an array `[context, lead, channel]`, a `Forecast` of such arrays, or a list with a `Forecast` for each
        training seed. With one channel, the arrays may leave its axis out.
        """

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
class Reference:
    """A reference forecaster in the registry. Making one imports nothing heavy; its callables import what they need.

    Settings are the `key=value` pairs of a name such as `dlinear@epochs=5,seeds=1`.
    """

    name: str
    protocol: ModelProtocol
    description: str
    build: Callable[[Mapping[str, str]], Forecaster]
    # Rough seconds on this machine, without loading the forecaster.
    estimate_seconds: Callable[[Mapping[str, str], Workload], float]
    point: PointKind = "mean"
    queue: Literal["cpu", "gpu"] = "cpu"
    # None if it can run here, else the cause and the command that fixes it. Quick, and needs no network.
    unavailable: Callable[[], str | None] = lambda: None
    # How these settings fall short of the paper's, or None. Leaderboards always show it.
    reduction: Callable[[Mapping[str, str]], str | None] = lambda settings: None
    # Declared here and not on the forecaster's class, since workers publish it without importing that.
    needs_histories: bool = False

    def load(self, settings: Mapping[str, str]) -> Forecaster:
        """The forecaster with these settings. One that it does not know or cannot use raises InvalidInputError."""
        forecaster = self.build(settings)
        forecaster.needs_histories = self.needs_histories
        return forecaster
