"""What each library's adapter states and does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, Self

from stresscast.adapters.libraries.panel import Panel
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import Forecast
from stresscast_domain.layout import PointKind

# local: fitted on every context. global: fitted once, here. fitted: by the user. pretrained: by its makers.
Kind = Literal["local", "global", "fitted", "pretrained"]


class Adapter(ABC):
    """One library's way to fit and to forecast. It never changes the user's object.

    Attributes:
        name: The model's own name, where its class's would say less.
        needs_fit: Whether `fit` must come before `forecast`.
        horizon: The most leads that the model can forecast, if it has a limit.
        lookback: The steps that it must be given, if it is built for one number.
        takes_channels: Whether it forecasts a task's channels together. Otherwise each is a series of its own.
        horizons_are_prefixes: Whether a shorter horizon's forecast is the start of a longer one's.
        per_series: Whether it works through the series one by one, so that several processes help.
        piece_size: The most contexts in a call if it does: few, so that processes share the work evenly.
    """

    kind: Kind
    name: str | None = None
    needs_fit = False
    horizon: int | None = None
    lookback: int | None = None
    takes_channels = False
    horizons_are_prefixes = True
    per_series = False
    piece_size = 5
    point: PointKind | None = None

    def fit(self, series: Panel, horizon: int) -> Self:
        """A copy that has learnt from `series`."""
        raise NotImplementedError

    @abstractmethod
    def forecast(self, series: Panel, horizon: int) -> Forecast:
        """At least `horizon` leads after each series, as `[series, lead]` or `[series, lead, channel]`.

        A model that has only a median leaves out the point.
        """


def require_one_model(holder: Any, names: Sequence[str]) -> None:
    """Refuse an object that holds several models, since a report is about one."""
    if len(names) != 1:
        raise InvalidInputError(
            f"This {type(holder).__name__} holds {len(names)} models ({', '.join(names)}), and a report is about one. "
            "Make one for each, and pass them to evaluate one by one, or together to stresscast.compare."
        )
