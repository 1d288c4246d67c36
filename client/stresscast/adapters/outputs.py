"""The data frames that a user's model may return."""

from dataclasses import dataclass, field
from typing import Any

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import ForecastFailedError, InvalidInputError
from stresscast_domain.forecast import Forecast
from stresscast_domain.layout import PointKind
from stresscast_forecasters.interface import Background


def is_frame(output: Any) -> bool:
    """Whether this is a data frame, or a pandas series indexed by id and time."""
    return hasattr(output, "columns") or getattr(getattr(output, "index", None), "nlevels", 1) > 1


@dataclass
class FrameReader:
    """Reads the frames that a model returns as forecast files would be read, and remembers how."""

    notes: list[str] = field(default_factory=list)
    point: PointKind | None = None

    def read(self, frame: Any, contexts: Floats, horizon: int, background: Background) -> Forecast:
        """Read the frame that the model returned for `contexts[n, step, channel]`."""
        from stresscast_formats import read_forecast_frame

        try:
            forecast, notes, point = read_forecast_frame(
                frame, contexts, horizon, calendar=background.calendar, starts=background.starts
            )
        except InvalidInputError as error:
            message = f"The model's data frame for horizon {horizon} cannot be used. {error}"
            raise ForecastFailedError(message, task=error.task, lead=error.lead, column=error.column) from None
        self.add(notes, point)
        return forecast

    def add(self, notes: list[str], point: PointKind | None) -> None:
        """Remember how some frames were read, here or in another process."""
        self.notes += [note for note in notes if note not in self.notes]
        self.point = point or self.point
