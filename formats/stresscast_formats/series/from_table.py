"""Series in a table: wide, with a column per channel; long, with a row per time and series; or a row per series."""

from itertools import compress

import numpy as np
import polars as pl

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.reading import BLANK, NONE, ReadOptions
from stresscast_domain.wording import counted
from stresscast_formats.limits import Limits
from stresscast_formats.messages import fault, quoted_list
from stresscast_formats.naming import HOUR, ID_NAMES, plain, unique_names
from stresscast_formats.series.categories import find_categories
from stresscast_formats.series.grid import Times, find_grid
from stresscast_formats.series.keys import check_not_interleaved, find_keys, find_keys_without_times
from stresscast_formats.series.observations import Observations
from stresscast_formats.series.time_column import (
    as_the_day_runs,
    check_without_times,
    counts_rows,
    find_times,
    read_times,
)
from stresscast_formats.series.time_parts import stack_parts
from stresscast_formats.tables import dates
from stresscast_formats.tables.table import Table, distinct_cells


def from_table(table: Table, options: ReadOptions, limits: Limits, *, aligned: bool) -> Observations:
    """`aligned` insists that the series of a long table can be laid side by side."""
    if options.transpose is None and not options.columns:
        stack_parts(table, limits)
    frame, notes = table.frame, table.notes
    texts = sum(column.n_unique() for column in frame if column.dtype == pl.String)
    limits.reserve(frame.height * (120 + 12 * frame.width) + 300 * texts)
    keys = [table.named(name) for name in options.keys or () if name != NONE]
    times, counters = find_times(table, keys, options)
    if options.transpose is not False and (across := _transposed(table, keys, times, options, limits)):
        return across
    if times:
        notes.append(f"Read the time from {quoted_list(times.columns)}{times.spelling and f', as {times.spelling}'}.")
    others = [name for name in frame.columns if name not in (*keys, *counters, *(times.columns if times else ()))]
    if options.keys is None:
        keys = find_keys(table, others, times.values) if times else find_keys_without_times(table, others)
        if times and not keys:
            check_not_interleaved(table, others, times)
    if times is None:
        check_without_times(table, [name for name in others if name not in keys and not options.time_column])
        notes.append("Found no times, so the rows count as steps in the file's order.")
    names = _measures(table, [name for name in others if name not in keys], counters, options)
    # Series of several zones line up only as instants.
    if times and times.clock is not None and not (aligned and np.ptp(times.clock - times.values) > HOUR):
        owners = _labels(table, keys)[1] if keys else np.zeros(frame.height, np.int64)
        times = as_the_day_runs(times, table.matrix(names), owners, notes)
    steps = times.values if times else np.arange(frame.height) if keys else _undated_steps(table, options)
    if keys:
        series = _pivot(table, keys, names, times, limits, aligned)
    else:
        series = Observations(table.matrix(names), names, notes, limits, steps, bool(times and times.dated))
    if aligned and not options.columns and (times or not keys):
        worded = [name for name in others if name not in keys and not table.is_numeric(name)]
        series.categories = find_categories(table, worded, steps, _labels(table, keys) if keys and worded else None)
    return series


def _undated_steps(table: Table, options: ReadOptions) -> Integers:
    """Each row's step. A row of marks such as NA is a step without values, while a blank one may be mere spacing."""
    rows, marks = table.row_numbers, options.missing or ()
    skipped = np.setdiff1d(np.arange(rows[0], rows[-1]), rows, assume_unique=True)
    if table.text is not None and len(skipped):
        lines = pl.Series([table.text]).cast(pl.String).str.split("\n").explode().gather(skipped - 1)
        is_blank = lines.str.contains(r"^[\s,;|]*$").to_numpy()
        # Several missing values still need their separators, and a blank after every row is double spacing.
        is_spacing = (lines.str.strip_chars(" ") == "").to_numpy() & (table.frame.width + len(table.empty_columns) > 1)
        is_spacing |= is_blank & (NONE in marks or not np.ptp(np.diff(rows)))
        if (unsure := skipped[is_blank & ~is_spacing]).size and BLANK not in marks and not options.as_is:
            problem = f"row {unsure[0]:,} is blank, and without dates it could be a missing value or mere spacing."
            raise fault(f"{problem} Set 'missing' to '{BLANK}' to count such rows as steps, or to 'none' to skip them.")
        rows = rows - skipped[is_spacing].searchsorted(rows)
    return np.asarray(rows - rows[0])


def _measures(table: Table, columns: list[str], counters: list[str], options: ReadOptions) -> list[str]:
    """Where the user names them, the other columns are not read, so that their faults do not matter."""
    if options.columns and all(table.find([plain(name)]) for name in options.columns):
        return list(dict.fromkeys(table.named(name) for name in options.columns))
    numeric = [name for name in columns if table.is_numeric(name) and plain(name) not in ID_NAMES]
    left_out = {
        "that hold no measurements": sorted(set(columns) - set(numeric), key=columns.index),
        "that only count the rows or times": counters,
        "that are empty": table.empty_columns,
    }
    table.notes.extend(f"Left out columns {kind}: {quoted_list(names)}." for kind, names in left_out.items() if names)
    if not numeric:
        raise fault(f"the file has no column of measurements, only {quoted_list(table.frame.columns)}.")
    return numeric


def _transposed(
    table: Table, keys: list[str], down: Times | None, options: ReadOptions, limits: Limits
) -> Observations | None:
    """The series of a table whose header holds the times, or which the user says to transpose."""
    numeric = [name for name in table.frame.columns if table.is_numeric(name) and name not in keys]
    names = [name for name in numeric if sum(map(str.isdecimal, name)) > 1]
    times = _header_times(names, options) if 2 * len(names) > len(numeric) and not (down and down.dated) else None
    if not options.transpose and (times is None or options.time_column):
        if down is None and len(numeric) > table.frame.height:
            raise fault("the file has more columns than rows, and no times. Set 'transpose' if each row is a series.")
        return None
    names = names if times else [name for name in numeric if not counts_rows(table, name)]
    labels = [name for name in table.frame.columns if name not in names and not table.frame[name].dtype.is_nested()]
    unique = [name for name in labels if table.frame[name].n_unique() == table.frame.height]
    keys = keys or sorted(unique, key=table.is_numeric)[:1] or labels
    series, owners = _labels(table, keys) if keys else (list(map(str, range(table.frame.height))), None)
    table.notes.append(
        f"Read each row as a series{f', named by {quoted_list(keys)}' if keys else ''}, with time across."
    )
    channels = unique_names(series if owners is None else (series[owner] for owner in owners))
    limits.check_table(len(names), len(channels))
    values = table.matrix(names).T
    times = times and as_the_day_runs(times, values, np.zeros(len(names), np.int64), table.notes)
    steps = np.arange(len(names)) if times is None else times.values
    return Observations(values, channels, table.notes, limits, steps, times is not None)


def _header_times(names: list[str], options: ReadOptions) -> Times | None:
    header = pl.Series("header", names, pl.String)
    is_numbers = len(names) > 2 and header.str.contains(r"^[0-9]{4,18}$").all()
    if not (is_numbers or dates.looks_like_dates(header) or (options.transpose and options.time_format)):
        return None
    times = read_times(header.cast(pl.Int64) if is_numbers else header, np.ones(len(names), np.int64), options)
    return times if times.dated and (not is_numbers or find_grid(times.values, True).length) else None


def _pivot(
    table: Table, keys: list[str], names: list[str], times: Times | None, limits: Limits, aligned: bool
) -> Observations:
    labels, owners = _labels(table, keys)
    values: Floats = table.matrix(names)
    # What never changes within a series, such as its latitude, describes it and is no measurement.
    firsts = values[np.unique(owners, return_index=True)[1]]
    fixed = np.asarray(np.isclose(values, firsts[owners], 0, 0, equal_nan=True).all(axis=0))
    if fixed.any() and not fixed.all():
        table.notes.append(
            f"Left out columns that are fixed for each series: {quoted_list([*compress(names, fixed)])}."
        )
        names, values = [*compress(names, ~fixed)], values[:, ~fixed]
    limits.check_table(0, len(labels) * len(names))
    if times is None and aligned and np.ptp(np.bincount(owners)):
        raise fault("its series differ in length, and the file has no time column to align them.", column=keys[0])
    # A repeat of one series' time gets a row of its own, to be averaged like any other repeated time.
    distinct, slots = np.unique(_occurrence(owners) if times is None else times.values, return_inverse=True)
    repeats = _occurrence(slots * len(labels) + owners)
    rows, slots = np.unique(slots * (repeats.max() + 1) + repeats, return_inverse=True)
    channels = labels if len(names) == 1 else [f"{label}/{name}" for label in labels for name in names]
    limits.check_table(len(rows), len(channels))
    limits.reserve(12 * len(rows) * len(channels))
    wide = np.full((len(rows), len(labels), len(names)), np.nan)
    wide[slots, owners] = values
    table.notes.append(
        f"Read a long table, in which {quoted_list(keys)} tells apart {counted(len(channels), 'channel')}."
    )
    steps, dated = distinct[rows // (repeats.max() + 1)], bool(times and times.dated)
    return Observations(wide.reshape(len(wide), -1), unique_names(channels), table.notes, limits, steps, dated)


def _labels(table: Table, keys: list[str]) -> tuple[list[str], Integers]:
    """Each series' name, and each row's index into them."""
    cells = [distinct_cells(table.frame[key]) for key in keys]
    owners = distinct_cells(pl.DataFrame([codes for _, codes in cells], orient="col").to_struct().rank("dense"))[1]
    first_rows = np.unique(owners, return_index=True)[1]
    return list(map("/".join, zip(*(texts.gather(codes[first_rows]) for texts, codes in cells), strict=True))), owners


def _occurrence(keys: Integers) -> Integers:
    """How many earlier rows have each row's key."""
    order = np.argsort(keys, kind="stable")
    occurrence = np.empty_like(order)
    occurrence[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return occurrence
