"""Reading and checking what a model returns, before anything is stored or scored."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stresscast_domain.arrays import MAX_MAGNITUDE, Floats
from stresscast_domain.errors import ForecastFailedError
from stresscast_domain.forecast import Forecast, as_level


def read_runs(output: Any, contexts: Floats, horizon: int, *, may_be_single: bool = False) -> list[Forecast]:
    """Read what `Forecaster.predict` returned: a list with a `Forecast` for each run, or else one run's output."""
    has_runs = isinstance(output, list) and output and all(isinstance(run, Forecast) for run in output)
    return [
        read_forecast(run, contexts, horizon, may_be_single=may_be_single) for run in (output if has_runs else [output])
    ]


def read_forecast(
    output: Any, contexts: Floats, horizon: int, *, may_be_longer: bool = False, may_be_single: bool = False
) -> Forecast:
    """Read an array, tensor, Forecast or dictionary of its fields as a reduced forecast `[context, lead, channel]`.

    A model that was not told the horizon `may_be_longer` than it. Arrays are copied, since a model may reuse its own.
    If it `may_be_single`, a point forecast of one channel is read as that.
    """
    forecast = _as_forecast(output)
    if not isinstance(forecast.quantiles, Mapping | None):
        raise ForecastFailedError("The model's quantiles must map each level to an array, as in {0.1: low}.")
    count, _, channels = contexts.shape
    if may_be_single and forecast.point is not None and _as_array("forecast", forecast.point).shape[2:] in ((), (1,)):
        channels = 1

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
        if not array.size:
            raise ForecastFailedError("The model returned no samples.")
        return array

    return Forecast(
        None if forecast.point is None else read("forecast", forecast.point),
        {_as_level(level): read(f"{level} quantile", values) for level, values in (forecast.quantiles or {}).items()},
        None if forecast.samples is None else read("array of samples", forecast.samples, ("context", "sample", "lead")),
    ).reduced()


def usable_contexts(forecast: Forecast) -> NDArray[np.bool_]:
    """`[context]`: whether its point and quantiles would pass `check_values`."""
    outputs = np.array([forecast.point, *(forecast.quantiles or {}).values()])
    return np.asarray((np.abs(outputs) <= MAX_MAGNITUDE).all(axis=(0, 2, 3)))


def check_values(forecast: Forecast, ids: Sequence[str]) -> None:
    """Refuse NaN, infinity and values beyond ±1e12 in a forecast of the tasks `ids`, naming the first task and lead."""
    quantiles = {f"{level:g} quantile": values for level, values in (forecast.quantiles or {}).items()}
    for what, values in {"forecast": forecast.point, **quantiles}.items():
        if not (usable := np.abs(values) <= MAX_MAGNITUDE).all():
            context, step, channel = map(int, np.unravel_index(usable.argmin(), usable.shape))
            raise ForecastFailedError(
                f"The {what} for task {ids[context]} at lead {step + 1} is {values[context, step, channel]:g}; "
                f"values must be finite and within ±{MAX_MAGNITUDE:g}.",
                task=ids[context],
                lead=step + 1,
            )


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
    try:
        number = as_level(float(level))
    except (TypeError, ValueError):
        number = np.nan
    if not 0 < number < 1:
        raise ForecastFailedError(f"A quantile level is a number between 0 and 1, such as 0.1; got {level!r}.")
    return number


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
