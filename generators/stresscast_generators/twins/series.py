"""A user's series, laid on one calendar and cut into the part that is fitted and the part that checks the fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.calendar import (
    Calendar,
    calendar_seasons,
    step_lasting,
    usual_seasons,
)
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.recording import Recording
from stresscast_generators import limits

_WEEK = np.timedelta64(7, "D")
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


def shared_calendar(
    recordings: Sequence[Recording], step: str | None, period: int | None
) -> tuple[Calendar, Sequence[float]]:
    """The calendar from the earliest row, and the seasons that it suggests."""
    calendar = min((one.calendar() for one in recordings), key=lambda one: one.start)
    times = max(recordings, key=lambda one: len(one.values)).times
    if not (step and period and times is not None):
        return calendar, ()
    if (period,) == usual_seasons(step):
        return calendar, calendar_seasons(step)
    # The file always skips some hours or days. Its rows are spread over the week, which keeps their dates about true.
    weekly = period * max(1, round(_WEEK * (len(times) - 1) / (times[-1] - times[0]) / period))
    spread = step_lasting(10**6 * round(_WEEK / np.timedelta64(weekly, "s")) or 1)
    return replace(calendar, step=spread), tuple(dict.fromkeys(map(float, (period, weekly, weekly * 365.25 / 7))))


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
    first = _first_step(recording, calendar)
    # A series that starts too late to be checked is fitted whole.
    is_checked = np.count_nonzero(first + given < cut) >= _FEWEST_FITTED
    return RealSeries(
        recording.names[0], first, values, min(cut - first, len(values)) if is_checked else len(values), unit
    )
