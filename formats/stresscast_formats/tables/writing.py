"""Series and forecasts as data frames."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from stresscast_domain.arrays import Floats, SeriesTable
from stresscast_formats.naming import CHANNEL_MARK, FIRST_TIMESTAMP, STEP, Style, series_owners
from stresscast_formats.npz import by_task


def series_frame(table: SeriesTable, style: Style, details: Mapping[str, list[Any]]) -> pl.DataFrame:
    """Only the wide style carries `details`, since Chronos-2 would take any further column for a covariate."""
    positions, channels = series_owners(table)
    steps = table.values.shape[1]
    if style == "wide":
        keys = _keys(table).with_columns(pl.Series(name, values).gather(positions) for name, values in details.items())
        return keys.hstack(pl.from_numpy(table.values, [str(step + 1) for step in range(steps)], orient="row"))

    id_name, time_name, value_name = (
        ("unique_id", "ds", "y") if style == "nixtla" else ("item_id", "timestamp", "target")
    )
    ids = list(table.ids)
    columns = {value_name: table.values}
    if channels.any() and style == "chronos":
        padded = by_task(table.values, table.channels)
        columns = {f"{value_name}_{channel}": padded[..., channel] for channel in range(padded.shape[2])}
    elif channels.any():
        ids = [f"{ids[position]}{CHANNEL_MARK}{channel}" for position, channel in zip(positions, channels, strict=True)]
    return pl.DataFrame(
        {
            id_name: pl.Series(ids).gather(np.repeat(np.arange(len(ids)), steps)),
            time_name: np.tile(FIRST_TIMESTAMP + STEP * np.arange(steps), len(ids)),
            **{name: values.ravel() for name, values in columns.items()},
        },
        nan_to_null=True,
    )


def forecast_frame(tasks: SeriesTable, outputs: Mapping[int, Mapping[str, Floats]]) -> pl.DataFrame:
    """A long table of `outputs[horizon][column][series, lead]`."""
    keys = _keys(tasks)
    frame = pl.concat(
        keys[np.repeat(np.arange(keys.height), horizon)].with_columns(
            pl.lit(horizon).alias("horizon"),
            pl.Series("lead", np.tile(np.arange(1, horizon + 1), keys.height)),
            *(pl.Series(name, values.ravel()) for name, values in columns.items()),
        )
        for horizon, columns in outputs.items()
    )
    return frame if len(outputs) > 1 else frame.drop("horizon")


def encode(frame: pl.DataFrame, format: str) -> bytes:
    stream = io.BytesIO()
    if format == "csv":
        frame.write_csv(stream, datetime_format="%Y-%m-%d %H:%M:%S")
    else:
        frame.write_parquet(stream, compression="snappy")
    return stream.getvalue()


def _keys(table: SeriesTable) -> pl.DataFrame:
    """The id of each series, and its channel if any id has several."""
    positions, channels = series_owners(table)
    keys = pl.DataFrame({"id": pl.Series(table.ids).gather(positions), "channel": channels})
    return keys if channels.any() else keys.drop("channel")
