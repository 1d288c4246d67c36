"""A user's own series, as the reader hands them to channel studies and donors."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from stresscast_domain.arrays import Floats
from stresscast_domain.calendar import Calendar, Runs, step_seconds
from stresscast_domain.reading import ChannelReading, Reading, RowReading

_FIRST_ROWS = 5


@dataclass(frozen=True, eq=False)
class Recording:
    """Channels with a row for each step of time."""

    values: Floats  # [row, channel], all finite
    filled: NDArray[np.bool_]  # [row, channel]: the file gives no value, so the last earlier one stands in
    names: tuple[str, ...]
    times: NDArray[np.datetime64] | None  # [row], on the file's own clock. None without dates.
    step: str | None  # as `Calendar.step`. None without dates, or if they are uneven
    period: int | None  # rows in a day; for slower series, in a week or a year
    notes: tuple[str, ...]
    # [row]: where each category of a text column holds, such as `holiday` or `weather=rain`.
    categories: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    open_steps: Runs = ()  # as `Calendar.open_steps`

    @property
    def step_seconds(self) -> float | None:
        """The usual time from one row to the next."""
        return step_seconds(self.step) if self.step else None

    def calendar(self, seasons: Sequence[float] | None = None) -> Calendar:
        """A calendar that starts at the first row and has its step, with `seasons` or else its `period`.

        Undated and uneven series get the default start and step.
        """
        if seasons is None:
            seasons = [self.period] if self.period else []
        if self.times is None or self.step is None:
            return Calendar(seasons=tuple(map(float, seasons)))
        start, day = self.times[0], np.timedelta64(1, "D")
        month = start.astype("datetime64[M]")
        if self.step.endswith(("mo", "y")) and (start + day).astype(month.dtype) == month:
            start -= max((start - month) // day - 27, 0) * day  # not every month has a 29th
        open_steps = tuple((first, stop) for first, stop in self.open_steps)  # a stored recording has lists
        return Calendar(str(start.astype("datetime64[s]")), self.step, tuple(map(float, seasons)), open_steps)

    def reading(self) -> Reading:
        """Describe it, for a user to check."""
        count = min(len(self.values), _FIRST_ROWS)
        *first, last = [None] * 2 if self.times is None else time_texts(self.times[[*range(count), -1]])
        labels = [str(row + 1) for row in range(count)] if self.times is None else first
        values = np.where(self.filled[:count], None, self.values[:count]).tolist()  # type: ignore[call-overload]
        rows = tuple(RowReading(str(label), tuple(row)) for label, row in zip(labels, values, strict=True))
        channels = tuple(map(ChannelReading, self.names, self.filled.mean(axis=0).tolist()))
        return Reading(len(self.values), self.step, first[0], last, self.period, channels, rows, self.notes)


def time_texts(times: NDArray[np.datetime64]) -> list[str]:
    """The times as 2024-01-31 18:00, all in the coarsest unit that loses nothing."""
    unit = next(unit for unit in ("D", "m", "s", "us") if (times.astype(f"M8[{unit}]") == times).all())
    return [str(time).replace("T", " ") for time in times.astype(f"M8[{unit}]")]
