"""From observations to a recording, with one row for each step. No row takes anything from a later one."""

from itertools import pairwise

import numpy as np

from stresscast_domain.arrays import Integers
from stresscast_domain.reading import ReadOptions
from stresscast_domain.recording import Recording, time_texts
from stresscast_domain.wording import counted
from stresscast_formats.messages import fault, quoted_list
from stresscast_formats.series.grid import SMALL_SHARE, Grid, find_grid, longest_gap
from stresscast_formats.series.observations import Observations

# A channel that starts later than this would cost every other channel too many rows.
_MAX_LATE_START = 0.1


def clean(series: Observations, options: ReadOptions) -> Recording:
    """Put observations in order on an even grid, and fill what is missing."""
    if options.as_is:
        series.notes.append("Kept the rows as they stand.")
    elif (np.diff(series.times) < 0).any():
        series.keep_rows(np.argsort(series.times, kind="stable"))
        series.notes.append("Sorted the rows by time.")
    grid, first = find_grid(series.times, series.dated), int(series.times[0])
    step, period = grid.step(series.times) if series.dated and grid.length else (None, None)
    if not options.as_is:
        if not grid.length and len(series.times) > 1:
            series.notes.append("The times are uneven, or skip more steps than they hold, so each counts as one step.")
        _regularise(series, grid, first, _longest_stretch(series, grid.slots), may_average=options.keys is not None)
    filled = _fill_forward(series)
    # They stay, since a user's model may count on every channel being there.
    if (constant := np.ptp(series.values, axis=0) == 0).all():
        raise fault(f"no channel ever changes in the file's {counted(len(series.values), 'row')}. One must vary.")
    if constant.any():
        series.notes.append(f"These channels never change: {quoted_list(series.named(constant))}.")
    times = series.times.astype("M8[us]") if series.dated else None
    values = np.ascontiguousarray(series.values)
    categories = {name: np.isin(series.times, held) for name, held in series.categories.items()}
    names, runs = tuple(series.names), () if times is None or step == "1bd" else grid.open_steps(first, times[0])
    return Recording(values, filled, names, times, step, period, tuple(series.notes), categories, runs)


def _longest_stretch(series: Observations, slots: Integers) -> Integers:
    """Keep the rows of the longest stretch between gaps too long to fill, and return their slots."""
    edges = [0, *np.flatnonzero(np.diff(slots) > longest_gap(len(np.unique(slots)))) + 1, len(slots)]
    start, stop = max(pairwise(edges), key=lambda ends: ends[1] - ends[0])
    if dropped := len(slots) - (stop - start):
        rows = [start, stop - 1]
        first, last = time_texts(series.times[rows].astype("M8[us]")) if series.dated else slots[rows] + 1
        stretch = f"the longest stretch without a long gap, {first} to {last},"
        # One outage leaves no doubt about the times or the stretch to keep. Several suggest a misreading.
        if dropped > SMALL_SHARE * len(slots) and len(edges) > 3:
            cure = "Choose a part with 'start' and 'end', or ignore the gaps with 'as_is'."
            raise fault(f"{stretch} has only {stop - start:,} of {len(slots):,} rows. {cure}")
        series.notes.append(f"Kept {stretch} and left out {counted(dropped, 'row')}.")
        series.keep_rows(slice(start, stop))
    return slots[start:stop]


def _regularise(series: Observations, grid: Grid, first: int, slots: Integers, may_average: bool) -> None:
    """Average the rows of one step, and add a row of NaN for each absent step."""
    size, starts = int(slots[-1] - slots[0]) + 1, np.flatnonzero(np.diff(slots, prepend=-1))
    if len(starts) == size == len(slots):
        return
    series.limits.check_table(size, len(series.names))
    series.limits.reserve(16 * size * len(series.names))
    values, rows = series.values, slots[starts] - slots[0]
    if len(starts) < len(slots):
        present = ~np.isnan(values)
        counts = np.add.reduceat(present, starts, dtype=np.int64)
        differing = ((counts - 1) * (np.fmax.reduceat(values, starts) > np.fmin.reduceat(values, starts))).sum()
        if differing > SMALL_SHARE * present.sum() and not may_average:
            raise fault(
                f"{counted(len(slots) - len(starts), 'row')} of {len(slots):,} repeat a time with other values,"
                " and no column clearly tells them apart. Name those that do in 'keys', or set that to 'none' to"
                " average the rows. If the time is misread or has more parts, set 'time_column' or 'time_format'."
            )
        with np.errstate(invalid="ignore", over="ignore"):
            values = np.add.reduceat(np.where(present, values, 0), starts) / counts
        series.notes.append(f"Averaged {counted(len(slots) - len(starts), 'row')} with earlier rows of the same time.")
    if len(starts) < size:
        series.notes.append(f"Added {counted(size - len(starts), 'row')} for steps without a value.")
    times = grid.times(first, slots[0] + np.arange(size))
    times[rows], series.values = series.times[starts], np.full((size, values.shape[1]), np.nan)
    series.values[rows], series.times = values, times


def _fill_forward(series: Observations) -> np.ndarray:
    """Carry each channel's last value over its gaps, and return where that was done."""
    missing, notes = np.isnan(series.values), series.notes
    if not missing.any():
        return missing
    starts, sparse = missing.argmin(axis=0), missing.mean(axis=0) > 0.5
    if sparse.all():
        raise fault(f"more than half of the values are missing in every channel: {quoted_list(series.names)}.")
    late = ~sparse & (starts > starts[~sparse].min() + max(_MAX_LATE_START * len(missing), 1))
    for which, why in ((sparse, "with more than half of their values missing"), (late, "that start over a tenth late")):
        if which.any():
            notes.append(f"Left out channels {why}: {quoted_list(series.named(which))}.")
    if not (kept := ~(sparse | late)).all():
        series.values, series.names, missing = series.values[:, kept], series.named(kept), missing[:, kept]
    for channel in np.flatnonzero(missing.any(axis=0)):
        last_present = np.maximum.accumulate(np.where(missing[:, channel], 0, np.arange(len(missing))))
        series.values[:, channel] = series.values[last_present, channel]
    if start := int(starts[kept].max()):
        series.keep_rows(slice(start, None))
        notes.append(f"Left out {counted(start, 'row')} at the start, before every channel has had a value.")
    if filled := int(missing[start:].sum()):
        notes.append(f"Filled {counted(filled, 'missing value')}, which no score or noise will include.")
    return missing[start:]
