"""Tasks and training histories as files."""

from collections.abc import Iterator
from typing import Any, get_args

import numpy as np

from stresscast_domain.arrays import SeriesTable, Tasks
from stresscast_domain.calendar import Calendar, step_seconds
from stresscast_domain.wording import refuse_unknown
from stresscast_formats import npz
from stresscast_formats.blocks import blocks_of, json_stream, json_values
from stresscast_formats.limits import NO_LIMITS
from stresscast_formats.media import DownloadFormat, decoding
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


def stream_histories(histories: SeriesTable, format: DownloadFormat, *, style: Style = "nixtla") -> Iterator[bytes]:
    """Every training history, a block at a time."""
    return _stream(histories, format, style, "histories", "values", {}, {})


def read_tasks(data: bytes) -> Tasks:
    """The tasks of an npz download."""
    arrays = npz.read_arrays(data, NO_LIMITS)
    with decoding("a download of tasks"):
        history_ids = tuple(arrays["history"].tolist()) if "history" in arrays else None
        horizons, fields = tuple(arrays["horizons"].tolist()), _table_fields(arrays, "context")
        return Tasks(**fields, horizons=horizons, groups=arrays["group"], history_ids=history_ids)


def read_histories(data: bytes) -> SeriesTable:
    """The histories of an npz download."""
    with decoding("a download of histories"):
        return SeriesTable(**_table_fields(npz.read_arrays(data, NO_LIMITS), "values"))


def _table_fields(arrays: npz.Arrays, name: str) -> dict[str, Any]:
    ids, channels = tuple(arrays["id"].tolist()), arrays["channels"]
    fields = {"ids": ids, "channels": channels, "values": npz.by_series(arrays[name], channels)}
    if "path_start" not in arrays:
        return fields
    runs = tuple(map(tuple, arrays["open_steps"].tolist())) if "open_steps" in arrays else ()
    calendar = Calendar(arrays["path_start"].item(), arrays["step"].item(), tuple(arrays["seasons"].tolist()), runs)
    starts = calendar.steps_at(arrays["start"].astype("datetime64[us]"))
    return fields | {"calendar": calendar, "starts": starts if starts.any() else None}


def _stream(
    table: SeriesTable,
    format: DownloadFormat,
    style: Style,
    list_name: str,
    values_name: str,
    details: dict[str, list[Any]],
    shared: dict[str, Any],
) -> Iterator[bytes]:
    refuse_unknown(format, get_args(DownloadFormat), "format")
    refuse_unknown(style, get_args(Style), "style")
    # Hourly series from 2000 say nothing of it, so their files stay as every release has written them.
    if (calendar := table.calendar) != Calendar() or table.starts is not None:
        starts = calendar.times(table.starts_of(np.arange(len(table.ids))))
        details = details | {
            "start": np.datetime_as_string(starts, "us" if step_seconds(calendar.step) % 1 else "s").tolist()
        }
        shared = shared | {"path_start": calendar.start, "step": calendar.step, "seasons": list(calendar.seasons)}
        shared |= {"open_steps": calendar.open_steps} if calendar.open_steps else {}
    if format == "npz":
        arrays = {"id": table.ids, values_name: npz.by_task(table.values, table.channels), "channels": table.channels}
        return iter([npz.write_arrays({**arrays, **details, **shared})])
    blocks = blocks_of(table, table.values.shape[1])

    def items(at: int) -> list[object]:
        item = {"id": table.ids[at], values_name: json_values(table, table.values, at)}
        return [item | {key: values[at] for key, values in details.items()}]

    if format == "json":
        return json_stream(shared, list_name, blocks, items)
    from stresscast_formats.tables import writing

    return writing.encode((writing.series_frame(table, block, style, details) for block in blocks), format)
