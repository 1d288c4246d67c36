"""A user's series, laid on one calendar and cut into the part that is fitted and the part that checks the fit."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.calendar import Calendar, calendar_seasons
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.recording import Recording
from stresscast_generators import limits

_FEWEST_FITTED = 60
_LARGEST_VALUE, _SMALLEST_VALUE = 1e8, 1e-4


@dataclass(frozen=True, eq=False)
class RealSeries:
    """One of the user's series, on the twin's calendar and in its units."""

    name: str
    first_step: int
    values: Floats  # NaN where missing
    fitted: int  # how many of them the fit saw
    unit: float  # what a value of 1 is in the data


def usual_series(recordings: Sequence[Recording]) -> list[Recording]:
    """Those with the commonest step and opening hours, since a suite has one calendar."""
    paces = [(one.step, one.calendar().open_steps) for one in recordings]
    usual = Counter(paces).most_common(1)[0][0]
    return [one for one, pace in zip(recordings, paces, strict=True) if pace == usual]


def shared_calendar(alike: Sequence[Recording]) -> tuple[Calendar, Sequence[float]]:
    """The calendar from the earliest row, and the seasons that it suggests."""
    calendar = min((one.calendar() for one in alike), key=lambda one: one.start)
    if not (period := alike[0].period):
        return calendar, ()
    if week := calendar.steps_in_week:
        return calendar, tuple(dict.fromkeys(map(float, (period, week, week * 365.25 / 7))))
    return calendar, calendar_seasons(calendar.step)


def _first_step(recording: Recording, calendar: Calendar) -> int:
    return 0 if recording.times is None else max(int(calendar.steps_at(recording.times[:1])[0]), 0)


def first_unseen_step(recordings: Sequence[Recording], calendar: Calendar, held_out: float) -> int:
    """The step before which the fitted values lie. It is one for all, so that no series shows another's future."""
    steps = np.sort(np.concatenate([_first_step(one, calendar) + np.flatnonzero(~one.filled) for one in recordings]))
    return int(steps[round(len(steps) * (1 - held_out)) - 1]) + 1


def _unit(recording: Recording) -> float:
    """A power of 1,000 that brings the values within what scoring can hold, which is usually 1."""
    largest = float(np.abs(recording.values).max())
    if 0 < largest < _SMALLEST_VALUE:
        return float(1000.0 ** math.floor(math.log(largest, 1000)))
    return float(1000.0 ** math.ceil(math.log(max(largest / _LARGEST_VALUE, 1), 1000)))


def real_series(recording: Recording, calendar: Calendar, step: str | None, cut: int) -> RealSeries:
    """A recording on the calendar, fitted up to the step `cut`. A refusal's words follow the series' name."""
    unit = _unit(recording)
    values = np.where(recording.filled[:, 0], np.nan, recording.values[:, 0] / unit)
    given = np.flatnonzero(~np.isnan(values))
    if recording.times is not None and recording.step is None:
        raise InvalidInputError(
            "has uneven times, and a twin needs a regular step. Resample it, as to days, or take its rows as evenly "
            "spaced with time_column='none'"
        )
    if len(given) < limits.MIN_TWIN_VALUES:
        raise InvalidInputError(f"has {len(given)} values, and a twin needs at least {limits.MIN_TWIN_VALUES}")
    if recording.step != step:
        raise InvalidInputError("has another time step than most")
    if recording.calendar().open_steps != calendar.open_steps:
        raise InvalidInputError("skips other hours or days than most, so it needs a twin of its own")
    first = _first_step(recording, calendar)
    # A series that starts too late to be checked is fitted whole.
    is_checked = np.count_nonzero(first + given < cut) >= _FEWEST_FITTED
    return RealSeries(
        recording.names[0], first, values, min(cut - first, len(values)) if is_checked else len(values), unit
    )
