"""What a user's model may return."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import ForecastFailedError, InvalidInputError
from stresscast_forecasters.interface import Prediction


@dataclass(frozen=True)
class Forecast:
    """A model's answer when it has more than a point. Arrays have a last axis of channels if the contexts do.

    `point` is `[n, lead]`, `quantiles` maps each level to `[n, lead]`, and `samples` is `[n, sample, lead]`.
    Without a point, the samples' mean stands in, or else the 0.5 quantile. Samples also give the nine deciles.
    """

    point: Any = None
    quantiles: Mapping[float, Any] | None = None
    samples: Any = None


def is_frame(output: Any) -> bool:
    """Whether this is a data frame, or a pandas series indexed by id and time."""
    return hasattr(output, "columns") or getattr(getattr(output, "index", None), "nlevels", 1) > 1


def read_frame(frame: Any, contexts: Floats, horizon: int) -> Prediction:
    from stresscast_formats import read_forecast_frame

    try:
        table = read_forecast_frame(frame, contexts, horizon)
    except InvalidInputError as error:
        message = f"The model's data frame for horizon {horizon} cannot be used. {error}"
        raise ForecastFailedError(message, task=error.task, lead=error.lead, column=error.column) from None
    return Prediction(table.point, table.levels, table.quantiles)


def read_arrays(output: Any, contexts: Floats, horizon: int, *, may_be_longer: bool) -> Prediction:
    """Read an array, tensor, Forecast or dictionary of a Forecast's fields.

    A model that was not told the horizon `may_be_longer` than it.
    """
    forecast = _as_forecast(output)
    if not isinstance(forecast.quantiles, Mapping | None):
        raise ForecastFailedError("The model's quantiles must map each level to an array, as in {0.1: low}.")
    count, _, channels = contexts.shape

    def read(what: str, values: Any, axes: tuple[str, ...] = ("context", "lead")) -> Floats:
        array = _as_array(what, values)
        received = array.shape
        if channels == 1 and array.ndim == len(axes):
            array = array[..., None]
        if may_be_longer and array.ndim > len(axes):
            array = array[..., :horizon, :]
        if array.ndim != len(axes) + 1 or (len(array), *array.shape[-2:]) != (count, horizon, channels):
            sizes = {"context": count, "sample": "any", "lead": horizon, "channel": channels}
            expected = ", ".join(f"{axis}s={sizes[axis]}" for axis in (*axes, *["channel"] * (channels > 1)))
            hint = _shape_hint(received, count, horizon) if len(axes) == 2 else ""
            raise ForecastFailedError(f"The model's {what} has shape {received}; expected ({expected}).{hint}")
        return array

    point = None if forecast.point is None else read("forecast", forecast.point)
    quantiles = {
        _as_level(level): read(f"{level} quantile", values) for level, values in (forecast.quantiles or {}).items()
    }
    if forecast.samples is not None:
        from stresscast_formats import SAMPLE_LEVELS

        samples = read("array of samples", forecast.samples, ("context", "sample", "lead"))
        if not samples.size:
            raise ForecastFailedError("The model returned no samples.")
        # Samples that are not finite give a forecast that is not, which the runner reports by task and lead.
        with np.errstate(invalid="ignore"):
            point = samples.mean(axis=1) if point is None else point
            quantiles = quantiles or dict(zip(SAMPLE_LEVELS, np.quantile(samples, SAMPLE_LEVELS, axis=1), strict=True))
    if point is None and (point := quantiles.get(0.5)) is None:
        raise ForecastFailedError("The model returned no forecast. Return a point, samples or the 0.5 quantile.")
    levels = tuple(sorted(quantiles))
    return Prediction(point, levels, np.stack([quantiles[level] for level in levels]) if levels else None)


def _shape_hint(shape: tuple[int, ...], count: int, horizon: int) -> str:
    if len(shape) == 1:
        return " It gets many contexts in one call, a row each."
    if len(shape) > 1 and shape[0] == count and shape[1] > horizon:
        return " If it forecasts one length only, use longest_only=True or --longest-only."
    return ""


def _as_forecast(output: Any) -> Forecast:
    if isinstance(output, Forecast):
        return output
    names = [field.name for field in fields(Forecast)]
    if isinstance(output, Mapping):
        if unknown := [key for key in output if key not in names]:
            raise ForecastFailedError(f"The model returned the key {unknown[0]!r}. Choose from: {', '.join(names)}.")
        return Forecast(**output)
    return Forecast(output)


def _as_level(level: Any) -> float:
    from stresscast_formats import as_level

    try:
        return as_level(float(level))
    except (TypeError, ValueError):
        raise ForecastFailedError(f"A quantile level is a number such as 0.1; got {level!r}.") from None


def _as_array(what: str, values: Any) -> Floats:
    if hasattr(values, "detach"):
        values = values.detach().cpu().double()
    try:
        array = np.ma.asarray(values.numpy() if hasattr(values, "numpy") else values)
        # Masked values become NaN, and are refused like it.
        return np.ma.filled(array.astype(np.float64, casting="same_kind"), np.nan)
    except (TypeError, ValueError, RuntimeError):
        raise ForecastFailedError(
            f"The model's {what} is not one array of real numbers; got {type(values).__name__}. "
            "Return stresscast.Forecast(point, quantiles) to give more than a point."
        ) from None
