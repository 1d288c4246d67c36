"""Time steps, written as in "15min", and the calendar that gives each step of a series its time."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.wording import counted

MONTH_SECONDS = 2_629_746  # the mean
# Each unit's name and usual length in microseconds, from the longest down.
_UNITS = {
    "y": ("year", 12 * MONTH_SECONDS * 10**6),
    "mo": ("month", MONTH_SECONDS * 10**6),
    "w": ("week", 604_800 * 10**6),
    "d": ("day", 86_400 * 10**6),
    "bd": ("business day", 86_400 * 10**6),
    "h": ("hour", 3_600 * 10**6),
    "min": ("minute", 60 * 10**6),
    "s": ("second", 10**6),
    "ms": ("millisecond", 1_000),
    "us": ("microsecond", 1),
}
_MONTHS = {"mo": 1, "y": 12}
_DAYS, _BUSINESS_DAYS = (1, 7, 365.25), (5, 365.25 * 5 / 7)
STEP_PATTERN = f"([1-9][0-9]{{0,17}})({'|'.join(_UNITS)})"
DEFAULT_START, DEFAULT_STEP = "2000-01-01T00:00:00", "1h"

_DAY, _WEEK, _A_MONDAY = np.timedelta64(1, "D"), np.timedelta64(7, "D"), np.datetime64("1970-01-05")

Runs = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Calendar:
    """The times of a path's steps. All tasks of a batch have the same calendar, so it tells none of them apart.

    Attributes:
        start: The time of step 0, in ISO 8601 without a zone.
        step: The time between two values, such as "15min", "1h", "1d", "1w" or "3mo". "1bd" is a business day,
            Monday to Friday, and moves a start at the weekend to the Monday after.
        seasons: The seasons' lengths in steps, the main one first.
        open_steps: Where some steps of every week never occur, as at night, the runs of those that do. Each is its
            first step and the one after its last, counted from Monday's first. A closed start moves forward.
    """

    start: str = DEFAULT_START
    step: str = DEFAULT_STEP
    seasons: tuple[float, ...] = (24.0,)
    open_steps: Runs = ()

    def times(self, steps: ArrayLike) -> NDArray[np.datetime64]:
        """The time of each of `steps`. Monthly steps keep the start's day, or the month's end if it is one."""
        count, unit = split_step(self.step)
        start, units = np.datetime64(self.start, "us"), count * np.asarray(steps, np.int64)
        if self.open_steps:
            week = _Week(self.step, self.open_steps)
            first = week.place_of(start)
            places = week.place_of_open(week.open_before(first) + np.asarray(steps, np.int64))
            return np.asarray(start + (places - first) * week.step)
        if unit == "bd":
            day = start.astype("datetime64[D]")
            return np.asarray(np.busday_offset(day, units, roll="forward") + (start - day))
        if unit not in _MONTHS:
            return start + units * np.timedelta64(_UNITS[unit][1], "us")
        month = start.astype("datetime64[M]")
        if (start + _DAY).astype(month.dtype) > month:
            month += 1
        elif start - month >= 28 * _DAY:
            raise InvalidInputError(f"Monthly steps start on day 1 to 28, or on a month's last day; got {self.start}.")
        times: NDArray[np.datetime64] = month + _MONTHS[unit] * units + (start - month)
        return times

    def steps_at(self, times: NDArray[np.datetime64]) -> NDArray[np.int64]:
        """The step of each of `times`. One that is the time of no step gets a step nearby."""
        count, unit = split_step(self.step)
        if self.open_steps:
            week, start = _Week(self.step, self.open_steps), np.datetime64(self.start, "us")
            first = week.place_of(start)
            return week.open_before(first + (times - start) // week.step) - week.open_before(first)
        if unit == "bd":
            return np.asarray(np.busday_count(self.times(0).astype("M8[D]"), times.astype("M8[D]")) // count)
        kind, length = ("datetime64[M]", _MONTHS[unit]) if unit in _MONTHS else ("datetime64[us]", _UNITS[unit][1])
        elapsed = times.astype(kind) - np.datetime64(self.start).astype(kind)
        return np.asarray(elapsed.astype(np.int64) // (count * length))

    @property
    def steps_in_week(self) -> int:
        """How many `open_steps` there are."""
        return sum(stop - first for first, stop in self.open_steps)


class _Week:
    """Counts the open steps of a week. A step's place counts the closed ones too, from a Monday in 1970."""

    def __init__(self, step: str, open_steps: Runs) -> None:
        (count, unit), self._edges = split_step(step), np.ravel(open_steps)
        self.size, rest = divmod(_UNITS["w"][1], count * _UNITS[unit][1])
        if rest or unit == "bd" or (np.diff(self._edges) <= 0).any() or self._edges[-1] > self.size:
            raise InvalidInputError(
                "open_steps needs a step that divides a week, and runs that rise within the week without touching, "
                f"as [[9, 17], [33, 41]] does for steps of 1h; got steps of {step}."
            )
        self.step = np.timedelta64(count * _UNITS[unit][1], "us")
        self._before = np.cumsum([0, *np.diff(self._edges)[::2]])

    def place_of(self, time: np.datetime64) -> int:
        return int((time - _A_MONDAY) // self.step)

    def open_before(self, places: ArrayLike) -> NDArray[np.int64]:
        weeks, within = np.divmod(places, self.size)
        opened = np.interp(within, self._edges, self._before.repeat(2)[1:-1])
        return np.asarray(weeks * self._before[-1] + np.rint(opened).astype(np.int64))

    def place_of_open(self, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
        weeks, within = np.divmod(numbers, self._before[-1])
        run = self._before.searchsorted(within, "right") - 1
        return np.asarray(weeks * self.size + self._edges[2 * run] + within - self._before[run])


def open_runs(times: NDArray[np.datetime64], start: np.datetime64, microseconds: int) -> Runs:
    """The `open_steps` of a calendar from `start`, given the times of one week's steps and the length of a step."""
    step = np.timedelta64(microseconds, "us")
    places = np.sort(((start - _A_MONDAY) // step + np.rint((times - start) / step).astype(np.int64)) % (_WEEK // step))
    return tuple((int(run[0]), int(run[-1]) + 1) for run in np.split(places, np.flatnonzero(np.diff(places) > 1) + 1))


def step_lasting(microseconds: int) -> str:
    """A step of this length, in the longest unit that divides it."""
    return next(f"{microseconds // length}{unit}" for unit, (_, length) in _UNITS.items() if microseconds % length == 0)


def step_seconds(step: str) -> float:
    """A step's usual length."""
    count, unit = split_step(step)
    return count * _UNITS[unit][1] / 10**6


def step_in_words(step: str) -> str:
    """A step as a sentence has it, such as "15 minutes"."""
    count, unit = split_step(step)
    return counted(count, _UNITS[unit][0])


def calendar_seasons(step: str) -> tuple[float, ...]:
    """The steps in a day, a week and a year, where those hold at least two."""
    count, unit = split_step(step)
    if unit in _MONTHS:
        lengths = [12 / _MONTHS[unit]]
    else:
        lengths = [days * _UNITS["d"][1] / _UNITS[unit][1] for days in (_BUSINESS_DAYS if unit == "bd" else _DAYS)]
    return tuple(length / count for length in lengths if length >= 2 * count)


def usual_seasons(step: str) -> tuple[float, ...]:
    """The shortest of the calendar's seasons, as a whole number of steps."""
    return tuple(float(round(length)) for length in calendar_seasons(step)[:1])


def split_step(step: str) -> tuple[int, str]:
    """A step's count and unit."""
    if not (match := re.fullmatch(STEP_PATTERN, step)):
        raise InvalidInputError(f"A step is written as in 30s, 15min, 1h, 1d, 1bd, 1w, 3mo or 1y; got {step[:40]!r}.")
    return int(match[1]), match[2]
