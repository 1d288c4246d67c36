"""Putting rows in order, one for each step of time."""

from dataclasses import dataclass

import numpy as np

from stresscast_domain.arrays import Integers
from stresscast_formats.messages import counted
from stresscast_formats.naming import DAY, SECOND
from stresscast_formats.series.recording import Recording, average_by

_MEAN_MONTH = 2_629_746 * SECOND
# A gap is too long to fill if it passes both of these.
_LONG_GAP_STEPS = 24
_LONG_GAP_SHARE = 0.05
_MAX_OFF_GRID_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Grid:
    step: int  # in the unit of the times
    slots: Integers | None  # [row], the step that each falls in. None if the times follow no grid.
    period: int | None


def sort_rows(recording: Recording) -> None:
    if recording.times is not None and (np.diff(recording.times) < 0).any():
        recording.keep_rows(np.argsort(recording.times, kind="stable"))
        recording.notes.append("Sorted the rows by time.")


def find_grid(times: Integers, dated: bool) -> Grid | None:
    """The commonest step between `times`, or None if they never move."""
    distinct = np.unique(times)
    if len(distinct) < 2:
        return None
    steps, counts = np.unique(np.diff(distinct), return_counts=True)
    step = int(steps[counts.argmax()])
    if dated and step >= 28 * DAY and counts[steps % step > 0].any():
        months = times.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)
        length = max(round(step / _MEAN_MONTH), 1)
        period = 12 // length if length in (1, 2, 3, 4, 6) else None
        return Grid(length * _MEAN_MONTH, (months - months.min()) // length, period)
    if dated and step == DAY and len(distinct) > 10:
        days = times.astype("datetime64[us]").astype("datetime64[D]")
        if np.is_busday(days).all():
            return Grid(step, np.busday_count(days.min(), days), 5)
    if counts.max() < counts.sum() / 2:
        step = int(np.median(np.diff(distinct)))
    period = _period(step) if dated else None
    offsets = (times - distinct[0]) / step
    # A tenth of a step allows for a logger's jitter, and for days of 23 and 25 hours.
    if (np.abs(offsets - np.rint(offsets)) > 0.1).mean() > _MAX_OFF_GRID_SHARE:
        return Grid(step, None, None)
    # A row between two steps goes to the later one, so that no value is moved back in time.
    return Grid(step, np.ceil(offsets - 0.1).astype(np.int64), period)


def _period(step: int) -> int | None:
    if step < DAY:
        return DAY // step if DAY % step == 0 else None
    return {DAY: 7, 7 * DAY: 52}.get(step)


def regularise(recording: Recording, grid: Grid) -> Grid:
    """Average repeated times, keep the longest stretch between long gaps, and add a row of NaN for each absent step."""
    assert recording.times is not None
    slots, notes = grid.slots, recording.notes
    if slots is not None:
        rows = _longest_stretch(slots)
        if slots[rows][-1] - slots[rows][0] < 2 * len(np.unique(slots[rows])):
            if rows.stop - rows.start < len(slots):
                first, last = (_moment(recording, recording.times[rows][end]) for end in (0, -1))
                dropped = counted(len(slots) - (rows.stop - rows.start), "row")
                notes.append(f"Kept the longest stretch without a long gap, {first} to {last}, and left out {dropped}.")
            recording.keep_rows(rows)
            slots = slots[rows] - slots[rows][0]
        else:
            slots = None
    if slots is None:
        notes.append("The times are uneven, or skip more steps than they hold, so each time counts as one step.")
        slots, grid = np.unique(recording.times, return_inverse=True)[1], Grid(grid.step, None, None)
    size, filled = int(slots[-1]) + 1, len(np.unique(slots))
    if filled < len(slots):
        notes.append(f"Averaged {counted(len(slots) - filled, 'row')} with earlier rows of the same time.")
    if filled < size:
        notes.append(f"Added {counted(size - filled, 'row')} of missing values for steps that the file skips.")
    if not filled == size == len(slots):
        recording.limits.check_table(size, len(recording.names))
        recording.limits.reserve(16 * size * len(recording.names))
        recording.values, recording.times = average_by(slots, recording.values, size), None
    return grid


def drop_long_outages(recording: Recording) -> None:
    """Drop a single channel's long runs of missing values, which then count as gaps in time."""
    missing = np.isnan(recording.values[:, 0])
    runs = np.cumsum(~missing)
    outage = missing & (np.bincount(runs, missing)[runs] > _longest_filled(len(missing)))
    if outage.any() and not missing.all():
        if recording.times is None:
            recording.times = SECOND * np.arange(1, len(missing) + 1)
        recording.keep_rows(~outage)
        recording.notes.append(
            f"Left out {counted(int(outage.sum()), 'row')} in runs of missing values too long to fill."
        )


def _longest_filled(rows: int) -> float:
    return max(_LONG_GAP_STEPS, _LONG_GAP_SHARE * rows)


def _longest_stretch(slots: Integers) -> slice:
    edges = np.concatenate(
        [[0], np.flatnonzero(np.diff(slots) > _longest_filled(len(np.unique(slots)))) + 1, [len(slots)]]
    )
    longest = int(np.diff(edges).argmax())
    return slice(int(edges[longest]), int(edges[longest + 1]))


def _moment(recording: Recording, time: int) -> str:
    if not recording.dated:
        return f"{time / SECOND:g}"
    return str(np.datetime64(int(time) // SECOND, "s")).replace("T", " ").removesuffix(" 00:00:00")
