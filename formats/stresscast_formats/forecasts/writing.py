"""Forecasts as files that `read_forecasts` reads back exactly."""

from collections.abc import Iterator
from typing import get_args

import numpy as np

from stresscast_domain.arrays import Floats, Forecasts, Tasks
from stresscast_domain.wording import refuse_unknown
from stresscast_formats import npz
from stresscast_formats.blocks import blocks_of, json_stream, json_values
from stresscast_formats.media import DownloadFormat


def write_forecasts(
    forecasts: Forecasts, tasks: Tasks, format: DownloadFormat = "npz", *, model: str | None = None
) -> bytes:
    """Only JSON has a place for the model's name."""
    return b"".join(stream_forecasts(forecasts, tasks, format, model=model))


def stream_forecasts(
    forecasts: Forecasts, tasks: Tasks, format: DownloadFormat, *, model: str | None = None
) -> Iterator[bytes]:
    """A file of forecasts, in parts."""
    refuse_unknown(format, get_args(DownloadFormat), "format")
    outputs = {horizon: _outputs(forecasts, horizon) for horizon in sorted({*forecasts.points, *forecasts.quantiles})}
    blocks = blocks_of(tasks, sum(horizon * len(named) for horizon, named in outputs.items()))

    def entries(position: int) -> list[object]:
        return [_entry(tasks, named, position) for named in outputs.values()]

    if format == "json":
        return json_stream({} if model is None else {"model": model}, "forecasts", blocks, entries)
    if format == "npz":
        arrays = {
            name if horizon == max(outputs) else f"{name}@{horizon}": npz.by_task(values, tasks.channels)
            for horizon, named in outputs.items()
            for name, values in named.items()
        }
        return npz.stream_arrays({"id": tasks.ids, **arrays})
    from stresscast_formats.tables import writing

    return writing.encode((writing.forecast_frame(tasks, block, outputs) for block in blocks), format)


def stream_sample(tasks: Tasks, format: DownloadFormat) -> Iterator[bytes]:
    """A submission that is accepted as it stands: each context's last known value, repeated."""
    horizon = tasks.horizons[-1]
    steps_back = np.isnan(tasks.values[:, ::-1]).argmin(axis=1, keepdims=True)
    forecasts = Forecasts({horizon: np.take_along_axis(tasks.values, -1 - steps_back, axis=1).repeat(horizon, axis=1)})
    return stream_forecasts(forecasts, tasks, format, model="sample")


def _outputs(forecasts: Forecasts, horizon: int) -> dict[str, Floats]:
    quantiles = forecasts.quantile(horizon) if forecasts.levels else ()
    names = [f"q{np.format_float_positional(level)}" for level in forecasts.levels]
    return {"point": forecasts.point(horizon), **dict(zip(names, quantiles, strict=True))}


def _entry(tasks: Tasks, outputs: dict[str, Floats], position: int) -> dict[str, object]:
    arrays = {name.removeprefix("q"): json_values(tasks, values, position) for name, values in outputs.items()}
    entry: dict[str, object] = {"id": tasks.ids[position], "point": arrays.pop("point")}
    return entry | {"quantiles": arrays} if arrays else entry
