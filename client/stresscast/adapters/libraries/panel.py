"""Series of one length with their times, in the forms that pandas-based libraries take."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.calendar import Calendar, split_step, step_lasting, step_seconds

_PERIOD_UNITS = {"y": "Y", "mo": "M", "w": "W", "d": "D", "bd": "B"}
_LAST_NANOSECOND_YEAR = np.datetime64("2200")
_DAY_SECONDS = 86_400


@dataclass(frozen=True, eq=False)
class Panel:
    """`values[series, step, channel]`, where each series begins at the calendar's step in `starts[series]`."""

    values: Floats
    calendar: Calendar
    starts: Integers

    def by_channel(self) -> "Panel":
        """Each channel as a series of its own."""
        _, steps, channels = self.values.shape
        return Panel(self.values.swapaxes(1, 2).reshape(-1, steps, 1), self.calendar, self.starts.repeat(channels))

    def evenly_dated(self) -> "Panel":
        """For a library that cannot skip hours or days: a week's open steps are spread over the whole week.

        Where only whole days are closed, shorter steps run on through them instead, and so keep their time of day.
        """
        if not (count := self.calendar.steps_in_week):
            return self
        step, seconds = self.calendar.step, step_seconds(self.calendar.step)
        if seconds >= _DAY_SECONDS or (np.diff(self.calendar.open_steps) * seconds % _DAY_SECONDS).any():
            step = step_lasting(10**6 * max(round(7 * _DAY_SECONDS / count), 1))
        return replace(self, calendar=replace(self.calendar, step=step, open_steps=()))

    def with_frequency(self) -> "Panel":
        """The series on their true dates if pandas has an offset for those, and otherwise evenly dated."""
        return self.evenly_dated() if self.frequency is None else self

    @property
    def frequency(self) -> Any:
        """The calendar's step as a pandas offset. None for opening hours that no offset follows."""
        return _business_offset(self.calendar) if self.calendar.open_steps else _frequency(self.calendar)

    def indexes(self) -> list[Any]:
        """Each series' `DatetimeIndex`."""
        import pandas as pd

        made = {start: pd.DatetimeIndex(self._times(start), freq=self.frequency) for start in set(self.starts.tolist())}
        return [made[start] for start in self.starts.tolist()]

    def periods(self) -> list[Any]:
        """Each series' `PeriodIndex`."""
        calendar = self.evenly_dated().calendar
        return [_periods(calendar, start, self.values.shape[1]) for start in self.starts.tolist()]

    def long_frame(self, names: tuple[str, str, str], dated: bool = True) -> Any:
        """The first channel in three columns: the series' number, the time or else the step, and the value."""
        import pandas as pd

        count, steps, _ = self.values.shape
        times = self._times(self.starts[:, None]) if dated else self.starts[:, None] + np.arange(steps)
        columns = np.arange(count).repeat(steps), times.ravel(), self.values[..., 0].ravel()
        return pd.DataFrame(dict(zip(names, columns, strict=True)))

    def _times(self, starts: Integers | int) -> Any:
        """In nanoseconds, which libraries expect, unless those would overflow."""
        times = self.calendar.times(starts + np.arange(self.values.shape[1]))
        return times.astype("datetime64[ns]") if times.max() < _LAST_NANOSECOND_YEAR else times


@lru_cache
def _periods(calendar: Calendar, start: int, steps: int) -> Any:
    import pandas as pd

    count, unit = split_step(calendar.step)
    frequency = "Q" if (count, unit) == (3, "mo") else f"{count}{_PERIOD_UNITS.get(unit, unit)}"
    return pd.period_range(calendar.times(start).item(), periods=steps, freq=frequency)


@lru_cache
def _frequency(calendar: Calendar) -> Any:
    import pandas as pd

    if name := pd.infer_freq(pd.DatetimeIndex(calendar.times(np.arange(12)))):
        return pd.tseries.frequencies.to_offset(name)
    # pandas infers neither several business days nor months that begin in their middle.
    count, unit = split_step(calendar.step)
    return pd.offsets.BDay(count) if unit == "bd" else pd.DateOffset(months=count * (12 if unit == "y" else 1))


@lru_cache
def _business_offset(calendar: Calendar) -> Any:
    import pandas as pd

    times = pd.DatetimeIndex(calendar.times(np.arange(calendar.steps_in_week + 1)))
    weekmask = "".join(str(int(day in times.dayofweek)) for day in range(7))
    offset = pd.offsets.CustomBusinessDay(weekmask=weekmask)
    start, end = (f"{hour % 24}:{times[0].minute}" for hour in (times.hour.min(), times.hour.max() + 1))
    if calendar.step == "1h" and start != end:
        offset = pd.offsets.CustomBusinessHour(weekmask=weekmask, start=start, end=end)
    return offset if all(earlier + offset == later for earlier, later in pairwise(times)) else None
