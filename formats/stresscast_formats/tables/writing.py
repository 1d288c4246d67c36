"""Series and forecasts as data frames."""

import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from stresscast_domain.arrays import Floats
from stresscast_formats.blocks import Block
from stresscast_formats.naming import CHANNEL_MARK, Style, series_owners


def series_frame(block: Block, style: Style, details: Mapping[str, list[Any]]) -> pl.DataFrame:
    """Only the wide style carries `details`, since Chronos-2 would take any further column for a covariate."""
    table = block.table
    positions, channels = series_owners(table)
    steps = table.values.shape[1]
    if style == "wide":
        keys = _keys(block).with_columns(
            pl.Series(name, values[block.positions]).gather(positions) for name, values in details.items()
        )
        return keys.hstack(pl.from_numpy(table.values, [str(step + 1) for step in range(steps)], orient="row"))

    id_name, time_name, value_name = (
        ("unique_id", "ds", "y") if style == "nixtla" else ("item_id", "timestamp", "target")
    )
    ids, owners = list(table.ids), np.arange(len(table.ids))
    columns = {value_name: table.values}
    if block.widest > 1 and style == "chronos":
        padded = np.full((block.widest, len(ids), steps), np.nan)
        padded[channels, positions] = table.values
        columns = {f"{value_name}_{channel}": values for channel, values in enumerate(padded)}
    elif block.widest > 1:
        owners = positions
        ids = [f"{ids[position]}{CHANNEL_MARK}{channel}" for position, channel in zip(positions, channels, strict=True)]
    times = table.calendar.times(table.starts_of(owners)[:, None] + np.arange(steps)).ravel()
    # sktime misreads times in any unit but nanoseconds, which reach only from 1678 to 2261.
    if np.datetime64("1678") < times.min() and times.max() < np.datetime64("2262"):
        times = times.astype("M8[ns]")
    return pl.DataFrame(
        {
            id_name: pl.Series(ids).gather(np.repeat(np.arange(len(ids)), steps)),
            time_name: times,
            **{name: values.ravel() for name, values in columns.items()},
        },
        nan_to_null=True,
    )


def forecast_frame(block: Block, outputs: Mapping[int, Mapping[str, Floats]]) -> pl.DataFrame:
    """A long table of `outputs[horizon][column][series, lead]`."""
    keys = _keys(block)
    frame = pl.concat(
        keys[np.repeat(np.arange(keys.height), horizon)].with_columns(
            pl.lit(horizon).alias("horizon"),
            pl.Series("lead", np.tile(np.arange(1, horizon + 1), keys.height)),
            *(pl.Series(name, values[block.rows].ravel()) for name, values in columns.items()),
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


def _keys(block: Block) -> pl.DataFrame:
    """The id of each series, and its channel if any id has several."""
    positions, channels = series_owners(block.table)
    keys = pl.DataFrame({"id": pl.Series(block.table.ids).gather(positions), "channel": channels})
    return keys if block.widest > 1 else keys.drop("channel")
