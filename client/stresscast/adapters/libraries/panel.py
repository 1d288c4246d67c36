"""Series of one length with their times, in the forms that pandas-based libraries take."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.calendar import Calendar, split_step

_PERIOD_UNITS = {"y": "Y", "mo": "M", "w": "W", "d": "D", "bd": "B"}
_LAST_NANOSECOND_YEAR = np.datetime64("2200")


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

    @property
    def frequency(self) -> Any:
        """The calendar's step as a pandas offset."""
        return _frequency(self.calendar)

    def indexes(self) -> list[Any]:
        """Each series' `DatetimeIndex`."""
        import pandas as pd

        made = {start: pd.DatetimeIndex(self._times(start), freq=self.frequency) for start in set(self.starts.tolist())}
        return [made[start] for start in self.starts.tolist()]

    def periods(self) -> list[Any]:
        """Each series' `PeriodIndex`."""
        return [_periods(self.calendar, start, self.values.shape[1]) for start in self.starts.tolist()]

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
