"""From a user's file to recordings. The reader acts where the file settles the reading, and otherwise asks."""

from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.reading import ReadOptions, repeating_notes
from stresscast_domain.recording import Recording
from stresscast_domain.wording import counted
from stresscast_formats import npz
from stresscast_formats.limits import Limits, Reserve, reserve_nothing
from stresscast_formats.media import decoding, unpack
from stresscast_formats.messages import fault, quoted, quoted_list
from stresscast_formats.naming import DAY, plain
from stresscast_formats.series.cleaning import clean
from stresscast_formats.series.from_arrays import from_arrays
from stresscast_formats.series.missing import mark_missing
from stresscast_formats.series.observations import Observations

_DEFAULTS = ReadOptions()


def read_series(
    data: bytes | Any, options: ReadOptions = _DEFAULTS, *, reserve: Reserve = reserve_nothing, trusted: bool = False
) -> Recording:
    """All channels on common rows, from a file's bytes, a pandas or polars frame, or an array `[row, channel]`.

    `reserve` and `trusted` are those of `read_forecasts`.
    """
    with repeating_notes(notes := list[str]()):
        return clean(_observe(data, options, notes, reserve, trusted, aligned=True), options)


def read_each_series(
    data: bytes | Any, options: ReadOptions = _DEFAULTS, *, reserve: Reserve = reserve_nothing, trusted: bool = False
) -> list[Recording]:
    """A recording for each channel, from its own first value to its own last. Notes name those that are unusable."""
    with repeating_notes(notes := list[str]()):
        series = _observe(data, options, notes, reserve, trusted, aligned=False)
        recordings, errors = [], {}
        for name, values in zip(series.names, series.values.T, strict=True):
            rows = np.flatnonzero(~np.isnan(values))
            try:
                if not len(rows):
                    raise fault("it has no values.", column=name)
                rows = np.arange(rows[0], rows[-1] + 1) if options.as_is else rows
                one = replace(series, values=values[rows, None], times=series.times[rows], names=[name], notes=[])
                recordings.append(clean(one, options))
            except InvalidInputError as error:
                errors[name] = error
        if not recordings:
            raise next(iter(errors.values()))
    notes += (
        [f"Left out {quoted_list(errors)}. The first for this reason: {next(iter(errors.values()))}"] if errors else []
    )
    return [replace(recording, notes=(*notes, *recording.notes)) for recording in recordings]


def read_donor(
    data: bytes | Any, options: ReadOptions = _DEFAULTS, *, reserve: Reserve = reserve_nothing, trusted: bool = False
) -> Recording:
    """The one series of a file, or the one that `options.columns` picks."""
    recordings = read_each_series(data, options, reserve=reserve, trusted=trusted)
    if len(recordings) > 1:
        names = [one.names[0] for one in recordings]
        raise fault(f"the file has the channels {quoted_list(names)}. Say which with 'column'.")
    return recordings[0]


def _observe(
    data: bytes | Any, options: ReadOptions, notes: list[str], reserve: Reserve, trusted: bool, aligned: bool
) -> Observations:
    is_file = isinstance(data, bytes | bytearray | memoryview)
    limits, format = Limits.for_series(len(data) if is_file else 0, reserve, trusted or not is_file), None
    if is_file:
        data, format = unpack(bytes(data), limits, notes, options.encoding)
    if format == "json":
        raise fault("the file is JSON. Send a series as CSV, Parquet, xlsx, npz or .tsf.")
    with decoding(format or "a series"):
        if format == "npz":
            series = from_arrays(npz.read_arrays(data, limits), options, limits, notes)
        elif format is None and not hasattr(data, "columns") and not hasattr(data, "reset_index"):
            series = from_arrays({"data": npz.as_floats("data", np.asarray(data))}, options, limits, notes)
        else:
            from stresscast_formats.series.from_table import from_table
            from stresscast_formats.series.from_tsf import is_tsf, tsf_frame
            from stresscast_formats.tables.reading import read_table

            if format == "csv" and is_tsf(data):
                data, format, options = tsf_frame(data, limits), None, replace(options, keys=["id"])
            table = read_table(data, format, limits, options.sheet, notes, list(map(str, options.missing or ())))
            series = from_table(table, options, limits, aligned=aligned)
            if options.columns and all(table.find([plain(name)]) for name in options.columns):
                options = replace(options, columns=None)
    if options.columns:
        _select(series, options)
    for side, text in (("start", options.start), ("end", options.end)):
        if text is not None:
            _cut(series, side, text)
    mark_missing(series, options)
    return series


def _select(series: Observations, options: ReadOptions) -> None:
    """A name picks the channel that has it, or else those of a long table whose series or measure has it."""
    channels: list[int] = []
    for name in options.columns or ():
        exact = [at for at, full in enumerate(series.names) if full == name]
        loose = (at for at, full in enumerate(series.names) if f"/{plain(name)}/" in f"/{plain(full)}/")
        if not (found := exact or list(loose)):
            raise fault(f"the file has no such channel. It has {quoted_list(series.names)}.", column=name)
        channels = list(dict.fromkeys(channels + found))
    series.values, series.names = series.values[:, channels], [series.names[at] for at in channels]


def _cut(series: Observations, side: str, text: str) -> None:
    if not series.dated:
        raise fault(f"the option '{side}' needs a file with dates.")
    try:
        moment = np.datetime64(datetime.fromisoformat(text).replace(tzinfo=None), "us").astype(np.int64)
    except ValueError as error:
        raise fault(f"the {side} {quoted(text)} is not a date such as 2015-09-30.") from error
    # An end without a time of day takes in the whole of its day.
    kept = series.times >= moment if side == "start" else series.times < moment + (1 if len(text) > 10 else DAY)
    if not kept.any():
        raise fault(f"the {side} {quoted(text)} leaves no rows.")
    series.keep_rows(kept)
    series.notes.append(f"Left out {counted(int((~kept).sum()), 'row')} beyond the {side}, {quoted(text)}.")
