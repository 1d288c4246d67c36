"""When a batch's values were measured, and which seasons they have."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stresscast_domain.errors import InvalidInputError

_SECONDS = {"s": 1, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_MONTHS = {"mo": 1, "y": 12}
STEP_PATTERN = f"([1-9][0-9]{{0,3}})({'|'.join(_SECONDS | _MONTHS)})"
DEFAULT_START, DEFAULT_STEP = "2000-01-01T00:00:00", "1h"

_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True)
class Calendar:
    """The times of a path's steps. All tasks of a batch have the same calendar, so it tells none of them apart.

    Attributes:
        start: The time of step 0, in ISO 8601 without a zone.
        step: The time between two values, such as "15min", "1h", "1d", "1w" or "3mo".
        seasons: The seasons' lengths in steps, the main one first.
    """

    start: str = DEFAULT_START
    step: str = DEFAULT_STEP
    seasons: tuple[float, ...] = (24.0,)

    def times(self, steps: ArrayLike) -> NDArray[np.datetime64]:
        """The time of each of `steps`. Monthly steps keep the start's day, or the month's end if it is one."""
        count, unit = _split(self.step)
        start, units = np.datetime64(self.start, "us"), count * np.asarray(steps, np.int64)
        if unit in _SECONDS:
            return start + units * np.timedelta64(_SECONDS[unit], "s")
        month = start.astype("datetime64[M]")
        if (start + _DAY).astype(month.dtype) > month:
            month += 1
        elif start - month >= 28 * _DAY:
            raise InvalidInputError(f"Monthly steps start on day 1 to 28, or on a month's last day; got {self.start}.")
        times: NDArray[np.datetime64] = month + _MONTHS[unit] * units + (start - month)
        return times

    def steps_at(self, times: NDArray[np.datetime64]) -> NDArray[np.int64]:
        """The step of each of `times`. One that is the time of no step gets a step nearby."""
        count, unit = _split(self.step)
        kind, length = ("datetime64[M]", _MONTHS[unit]) if unit in _MONTHS else ("datetime64[s]", _SECONDS[unit])
        elapsed = times.astype(kind) - np.datetime64(self.start).astype(kind)
        return np.asarray(elapsed.astype(np.int64) // (count * length))


def usual_seasons(step: str) -> tuple[float, ...]:
    """The shortest of a day, a week and a year that holds at least two steps, as a whole number of them."""
    count, unit = _split(step)
    lengths = [12 / _MONTHS[unit]] if unit in _MONTHS else [days * 86_400 / _SECONDS[unit] for days in (1, 7, 365)]
    return tuple(float(round(length / count)) for length in lengths if length >= 2 * count)[:1]


def _split(step: str) -> tuple[int, str]:
    if not (match := re.fullmatch(STEP_PATTERN, step)):
        raise InvalidInputError(f"A step is written as in 30s, 15min, 1h, 1d, 1w, 3mo or 1y; got {step[:40]!r}.")
    return int(match[1]), match[2]
