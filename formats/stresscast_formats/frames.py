"""Data frames in memory, for forecast functions that take one and return one."""

from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from stresscast_domain.arrays import Floats, Integers, Tasks
from stresscast_domain.calendar import Calendar
from stresscast_domain.forecast import Forecast
from stresscast_domain.layout import PointKind
from stresscast_domain.wording import refuse_unknown
from stresscast_formats.forecasts.assembly import assemble
from stresscast_formats.limits import NO_LIMITS
from stresscast_formats.media import decoding
from stresscast_formats.naming import Style

if TYPE_CHECKING:
    import polars as pl

_HOURLY = Calendar()


def contexts_frame(
    contexts: Floats, *, style: Style = "nixtla", calendar: Calendar = _HOURLY, starts: Integers | None = None
) -> "pl.DataFrame":
    """`contexts[context, step, channel]` in the layout of a download, with ids that count the contexts.

    `starts[context]` are the `calendar`'s steps of their first values, which are 0 by default.
    """
    from stresscast_formats.tables.writing import series_frame

    refuse_unknown(style, get_args(Style), "style")
    return series_frame(_as_tasks(contexts, 1, calendar, starts), range(len(contexts)), style, {})


def read_forecast_frame(
    frame: Any,
    contexts: Floats,
    horizon: int,
    *,
    column: str | None = None,
    calendar: Calendar = _HOURLY,
    starts: Integers | None = None,
) -> tuple[Forecast, list[str], PointKind | None]:
    """The pandas or polars frame that a function returned for `contexts_frame(contexts)`, read as a file would be.

    Returns the forecast, the notes on reading it, and what its point is if the frame shows that.
    """
    from stresscast_formats.forecasts.from_table import from_table
    from stresscast_formats.tables.reading import read_table

    tasks = _as_tasks(contexts, horizon, calendar, starts)
    with decoding("a data frame"):
        contents = from_table(read_table(frame, None, NO_LIMITS, None, []), tasks, NO_LIMITS, column)
        rows = assemble(contents).at(horizon)
    forecast = rows.map(lambda values: values.reshape(len(contexts), -1, horizon).swapaxes(1, 2))
    return forecast, contents.notes, contents.point


def _as_tasks(contexts: Floats, horizon: int, calendar: Calendar, starts: Integers | None) -> Tasks:
    count, steps, channels = contexts.shape
    ids = tuple(f"t{position:06}" for position in range(count))
    values, groups = contexts.swapaxes(1, 2).reshape(-1, steps), np.zeros(count, dtype=np.int64)
    return Tasks(ids, np.full(count, channels), values, (horizon,), groups, calendar=calendar, starts=starts)
