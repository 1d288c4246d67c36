"""The data frames that a user's model may return."""

from typing import Any

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import ForecastFailedError, InvalidInputError
from stresscast_domain.forecast import Forecast
from stresscast_forecasters.interface import Background


def is_frame(output: Any) -> bool:
    """Whether this is a data frame, or a pandas series indexed by id and time."""
    return hasattr(output, "columns") or getattr(getattr(output, "index", None), "nlevels", 1) > 1


def read_frame(frame: Any, contexts: Floats, horizon: int, background: Background) -> Forecast:
    """Read the frame that a model returned for `contexts[n, step, channel]`, as a forecast file would be read."""
    from stresscast_formats import read_forecast_frame

    try:
        return read_forecast_frame(frame, contexts, horizon, calendar=background.calendar, starts=background.starts)
    except InvalidInputError as error:
        message = f"The model's data frame for horizon {horizon} cannot be used. {error}"
        raise ForecastFailedError(message, task=error.task, lead=error.lead, column=error.column) from None
