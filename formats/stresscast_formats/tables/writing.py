"""Series and forecasts as data frames."""

import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from stresscast_domain.arrays import Floats, Integers, SeriesTable
from stresscast_formats.naming import CHANNEL_MARK, Style, series_owners


def series_frame(table: SeriesTable, block: range, style: Style, details: Mapping[str, list[Any]]) -> pl.DataFrame:
    """Only the wide style carries `details`, since Chronos-2 would take any further column for a covariate."""
    rows, positions, keys = _series(table, block)
    values, steps = table.values[rows], table.values.shape[1]
    if style == "wide":
        keys = keys.with_columns(pl.Series(name, cells).gather(positions) for name, cells in details.items())
        return keys.hstack(pl.from_numpy(values, [str(step + 1) for step in range(steps)], orient="row"))

    id_name, time_name, name = ("unique_id", "ds", "y") if style == "nixtla" else ("item_id", "timestamp", "target")
    ids, columns = keys["id"], {name: values}
    if "channel" in keys and style == "chronos":
        padded = np.full((table.channels.max(), len(block), steps), np.nan)
        padded[keys["channel"], positions - block.start] = values
        columns = {f"{name}_{channel}": values for channel, values in enumerate(padded)}
        ids, positions = ids.unique(maintain_order=True), np.array(block)
    elif "channel" in keys:
        ids += CHANNEL_MARK + keys["channel"].cast(pl.String)
    times = table.calendar.times(table.starts_of(positions)[:, None] + np.arange(steps)).ravel()
    # sktime misreads times in any unit but nanoseconds, which reach only from 1678 to 2261.
    if np.datetime64("1678") < times.min() and times.max() < np.datetime64("2262"):
        times = times.astype("M8[ns]")
    labels = {id_name: ids.gather(np.repeat(np.arange(len(ids)), steps)), time_name: times}
    return pl.DataFrame(labels | {name: values.ravel() for name, values in columns.items()}, nan_to_null=True)


def forecast_frame(table: SeriesTable, block: range, outputs: Mapping[int, Mapping[str, Floats]]) -> pl.DataFrame:
    """A long table of `outputs[horizon][column][series, lead]`."""
    rows, _, keys = _series(table, block)
    frame = pl.concat(
        keys[np.repeat(np.arange(keys.height), horizon)].with_columns(
            pl.lit(horizon).alias("horizon"),
            pl.Series("lead", np.tile(np.arange(1, horizon + 1), keys.height)),
            *(pl.Series(name, values[rows].ravel()) for name, values in columns.items()),
        )
        for horizon, columns in outputs.items()
    )
    return frame if len(outputs) > 1 else frame.drop("horizon")


def encode(frames: Iterable[pl.DataFrame], format: str) -> Iterator[bytes]:
    """One file of all the frames' rows, which must have the same columns."""
    if format == "csv":
        for number, frame in enumerate(frames):
            yield frame.write_csv(include_header=not number, datetime_format="%Y-%m-%d %H:%M:%S").encode()
        return
    # Polars cannot hand over a Parquet file as it goes.
    from pyarrow.parquet import ParquetWriter

    written, writer = io.BytesIO(), None
    for frame in frames:
        group = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
        repeating = [name for name, kind in frame.schema.items() if not kind.is_float()]
        writer = writer or ParquetWriter(written, group.schema, use_dictionary=repeating)
        writer.write_table(group)
        yield written.getvalue()
        written.seek(0)
        written.truncate()
    if writer:
        writer.close()
    yield written.getvalue()


def _series(table: SeriesTable, block: range) -> tuple[slice, Integers, pl.DataFrame]:
    """A block's rows, the positions of their ids, and those ids, with channels if any id has several."""
    positions, channels = series_owners(table)
    rows = slice(*positions.searchsorted([block.start, block.stop]))
    keys = pl.DataFrame({"id": [table.ids[position] for position in positions[rows]], "channel": channels[rows]})
    return rows, positions[rows], keys if channels.any() else keys.drop("channel")
