"""From a user's file to a clean series, with a note for every rule that changed it."""

import hashlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_formats import npz
from stresscast_formats.limits import Limits, Reserve, reserve_nothing
from stresscast_formats.media import check_choice, decoding, unpack
from stresscast_formats.messages import counted, fault, listed, quoted
from stresscast_formats.naming import SECOND, DateOrder, plain
from stresscast_formats.series.from_arrays import from_arrays
from stresscast_formats.series.grid import Grid, drop_long_outages, find_grid, regularise, sort_rows
from stresscast_formats.series.missing import fill_forward, interpolate, mark_missing
from stresscast_formats.series.recording import Recording

# The Jena Weather benchmark, known by its shape and the SHA-256 of its values as float32. Published results use its
# rows as they stand, so cleaning it would make every figure incomparable with them.
_WEATHER_SHAPE = (52_696, 21)
_WEATHER_DIGEST = "8e6d8069ecea5a05ede434b930c9fada115f998d9a67455e86995bfabe5b3e30"


@dataclass(frozen=True, eq=False)
class Series:
    values: Floats  # [row, channel], all finite
    names: tuple[str, ...]
    step_seconds: float | None  # None without dates
    period: int | None  # rows in a day; for slower series, in a week or a year
    notes: tuple[str, ...]


def read_series(
    data: bytes | Any,
    *,
    columns: Sequence[str] | None = None,
    time_column: str | None = None,
    date_order: DateOrder | None = None,
    missing: Sequence[float] | None = None,
    sheet: str | None = None,
    as_is: bool = False,
    reserve: Reserve = reserve_nothing,
) -> Series:
    """A series for a channel study, from a file's bytes, a pandas or polars frame, or an array `[row, channel]`.

    No row takes a value from a later one. `missing` lists the codes of missing values, in place of the customary
    ones. `as_is` keeps the rows' order, repeats, gaps and codes.
    """
    recording = _record(data, columns, time_column, date_order, sheet, reserve)
    if missing is None and not as_is and _is_published_weather(recording.values):
        as_is = True
        recording.notes.append(
            "This is the published Weather benchmark, whose 81 cells of -9999, repeated timestamp and gap are part of"
            " every published result. Set the 'missing' option to -9999 to clean it."
        )
    mark_missing(recording, (missing or ()) if as_is else missing)
    if as_is:
        recording.notes.append("Kept the rows as they stand.")
    else:
        sort_rows(recording)
    grid = _arrange(recording, as_is)
    fill_forward(recording)
    constant = np.ptp(recording.values, axis=0) == 0
    if constant.all():
        raise fault(f"no channel ever changes in the file's {counted(len(recording.values), 'row')}.")
    # They stay, since a user's model may count on every channel being there.
    if constant.any():
        recording.notes.append(f"These channels never change: {listed(recording.named(constant))}.")
    return _finish(recording, grid)


def read_donor(
    data: bytes | Any,
    *,
    column: str | None = None,
    start: str | None = None,
    time_column: str | None = None,
    date_order: DateOrder | None = None,
    missing: Sequence[float] | None = None,
    sheet: str | None = None,
    reserve: Reserve = reserve_nothing,
) -> Series:
    """One channel from the date `start` on, on a regular grid with its gaps interpolated."""
    recording = _record(data, None if column is None else [column], time_column, date_order, sheet, reserve)
    if len(recording.names) > 1:
        raise fault(f"the file has the channels {listed(recording.names)}. Say which with the 'column' option.")
    if start is not None:
        _keep_from(recording, start)
    mark_missing(recording, missing)
    sort_rows(recording)
    drop_long_outages(recording)
    grid = _arrange(recording, as_is=False)
    interpolate(recording)
    if np.ptp(recording.values) == 0:
        raise fault("it never changes, so it has no noise to give.", column=recording.names[0])
    return _finish(recording, grid)


def _record(
    data: bytes | Any,
    columns: Sequence[str] | None,
    time_column: str | None,
    date_order: DateOrder | None,
    sheet: str | None,
    reserve: Reserve,
) -> Recording:
    if date_order is not None:
        check_choice("date order", date_order, DateOrder)
    if columns is not None and not columns:
        raise fault("the list of columns is empty.")
    format, limits = None, Limits.for_series(sys.maxsize, reserve)
    if isinstance(data, bytes | bytearray | memoryview):
        limits = Limits.for_series(len(data), reserve)
        data, format = unpack(bytes(data), limits)
    if format == "json":
        raise fault("the file is JSON. Send a series as CSV, Parquet, xlsx or npz.")
    with decoding(format or "a series"):
        if format == "npz":
            recording = from_arrays(npz.read_arrays(data, limits), limits)
        elif format is None and not hasattr(data, "columns") and not hasattr(data, "reset_index"):
            recording = from_arrays({"data": npz.as_floats("data", np.asarray(data))}, limits)
        else:
            from stresscast_formats.series.from_table import from_table
            from stresscast_formats.tables.reading import from_frame, read_table

            table = from_frame(data) if format is None else read_table(data, format, limits, sheet)
            recording = from_table(table, columns, time_column, date_order, limits)
    if columns is not None:
        _select(recording, columns)
    return recording


def _select(recording: Recording, columns: Sequence[str]) -> None:
    exact = {name: channel for channel, name in enumerate(recording.names)}
    loose = {plain(name): channel for name, channel in reversed(exact.items())}
    channels = []
    for name in columns:
        if (channel := exact.get(name, loose.get(plain(name)))) is None:
            raise fault(f"the file has no such channel. It has {listed(recording.names)}.", column=name)
        channels.append(channel)
    channels = list(dict.fromkeys(channels))
    recording.values, recording.names = recording.values[:, channels], [recording.names[at] for at in channels]


def _is_published_weather(values: Floats) -> bool:
    if values.shape != _WEATHER_SHAPE:
        return False
    with np.errstate(over="ignore"):
        return hashlib.sha256((values + 0.0).astype("<f4").tobytes()).hexdigest() == _WEATHER_DIGEST


def _keep_from(recording: Recording, start: str) -> None:
    if recording.times is None or not recording.dated:
        raise fault("the 'start' option needs a file with dates.")
    try:
        first = np.datetime64(datetime.fromisoformat(start).replace(tzinfo=None), "us")
    except ValueError as error:
        raise fault(f"the start {quoted(start)} is not a date such as 2015-09-30.") from error
    kept = recording.times >= first.astype(np.int64)
    if not kept.any():
        raise fault(f"the file ends before {quoted(start)}.")
    recording.keep_rows(kept)
    recording.notes.append(f"Left out {counted(int((~kept).sum()), 'row')} before {quoted(start)}.")


def _arrange(recording: Recording, as_is: bool) -> Grid | None:
    if recording.times is None:
        return None
    grid = find_grid(recording.times, recording.dated)
    if grid is None and len(recording.times) > 1:
        recording.notes.append("Every row has the same time, so the rows count as steps in the file's order.")
    return grid if grid is None or as_is else regularise(recording, grid)


def _finish(recording: Recording, grid: Grid | None) -> Series:
    step = grid.step / SECOND if grid and recording.dated else None
    values = np.ascontiguousarray(recording.values)
    return Series(values, tuple(recording.names), step, grid.period if grid else None, tuple(recording.notes))
