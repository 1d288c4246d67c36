"""Tasks and training histories as files."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from stresscast_domain.arrays import Floats, SeriesTable, Tasks
from stresscast_domain.calendar import Calendar
from stresscast_formats import npz
from stresscast_formats.blocks import Block, blocks_of, json_stream
from stresscast_formats.limits import NO_LIMITS
from stresscast_formats.media import DownloadFormat, check_choice, decoding
from stresscast_formats.naming import Style


def write_tasks(tasks: Tasks, format: DownloadFormat, *, style: Style = "nixtla") -> bytes:
    """Every context. `style` names the columns of CSV and Parquet."""
    return b"".join(stream_tasks(tasks, format, style=style))


def stream_tasks(tasks: Tasks, format: DownloadFormat, *, style: Style = "nixtla") -> Iterator[bytes]:
    """`write_tasks`, a block of tasks at a time."""
    details: dict[str, list[Any]] = {"horizon": [tasks.horizons[-1]] * len(tasks.ids), "group": tasks.groups.tolist()}
    if tasks.history_ids is not None:
        details["history"] = list(tasks.history_ids)
    return _stream(tasks, format, style, "tasks", "context", details, {"horizons": list(tasks.horizons)})


def write_histories(histories: SeriesTable, format: DownloadFormat, *, style: Style = "nixtla") -> bytes:
    """Every training history. `style` names the columns of CSV and Parquet."""
    return b"".join(stream_histories(histories, format, style=style))


def stream_histories(histories: SeriesTable, format: DownloadFormat, *, style: Style = "nixtla") -> Iterator[bytes]:
    """`write_histories`, a block of histories at a time."""
    return _stream(histories, format, style, "histories", "values", {}, {})


def read_tasks(data: bytes) -> Tasks:
    """The tasks of an npz download."""
    arrays = npz.read_arrays(data, NO_LIMITS)
    with decoding("a download of tasks"):
        table = _series_table(arrays, "context")
        history_ids = tuple(arrays["history"].tolist()) if "history" in arrays else None
        horizons = tuple(arrays["horizons"].tolist())
        return Tasks(
            table.ids,
            table.channels,
            table.values,
            horizons,
            arrays["group"],
            history_ids,
            calendar=table.calendar,
            starts=table.starts,
        )


def read_histories(data: bytes) -> SeriesTable:
    """The histories of an npz download."""
    with decoding("a download of histories"):
        return _series_table(npz.read_arrays(data, NO_LIMITS), "values")


def json_values(table: SeriesTable, values: Floats, position: int) -> msgspec.Raw:
    """One id's rows of `values[series, step]` as `[step]` or `[step][channel]`.

    They are encoded at once, so that a whole batch never exists as Python floats.
    """
    first, channels = table.first_rows[position], table.channels[position]
    rows = values[first] if channels == 1 else values[first : first + channels].T
    return msgspec.Raw(msgspec.json.encode(rows.tolist()))


def _series_table(arrays: npz.Arrays, name: str) -> SeriesTable:
    channels = arrays["channels"]
    table = SeriesTable(tuple(arrays["id"].tolist()), channels, npz.by_series(arrays[name], channels))
    if "path_start" not in arrays:
        return table
    calendar = Calendar(arrays["path_start"].item(), arrays["step"].item(), tuple(arrays["seasons"].tolist()))
    starts = calendar.steps_at(arrays["start"].astype("datetime64[s]"))
    return replace(table, calendar=calendar, starts=starts if starts.any() else None)


def _stream(
    table: SeriesTable,
    format: DownloadFormat,
    style: Style,
    list_name: str,
    values_name: str,
    details: dict[str, list[Any]],
    shared: dict[str, Any],
) -> Iterator[bytes]:
    check_choice("format", format, DownloadFormat)
    check_choice("style", style, Style)
    # Hourly series from 2000 say nothing of it, so their files stay as every release has written them.
    if (calendar := table.calendar) != Calendar() or table.starts is not None:
        starts = calendar.times(table.starts_of(np.arange(len(table.ids))))
        details = details | {"start": np.datetime_as_string(starts, "s").tolist()}
        shared = shared | {"path_start": calendar.start, "step": calendar.step, "seasons": list(calendar.seasons)}
    if format == "npz":
        arrays = {"id": table.ids, values_name: npz.by_task(table.values, table.channels), "channels": table.channels}
        file = npz.write_arrays({name: np.asarray(values) for name, values in (arrays | details | shared).items()})
        return iter([file])
    blocks = blocks_of(table, table.values.shape[1])

    def json_items(block: Block) -> list[object]:
        return [
            {"id": table.ids[position], values_name: json_values(table, table.values, position)}
            | {key: values[position] for key, values in details.items()}
            for position in range(len(table.ids))[block.positions]
        ]

    if format == "json":
        return json_stream(shared, list_name, map(json_items, blocks))
    from stresscast_formats.tables import writing

    return writing.encode((writing.series_frame(block, style, details) for block in blocks), format)
