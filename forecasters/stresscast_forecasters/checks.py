"""What a forecaster's output must satisfy before anything is stored or scored."""

from collections.abc import Sequence

import numpy as np

from stresscast_domain.arrays import MAX_MAGNITUDE, Floats
from stresscast_domain.errors import ForecastFailedError
from stresscast_forecasters.interface import Prediction


def check_predictions(predictions: Sequence[Prediction], ids: Sequence[str], horizon: int, channels: int) -> None:
    """Raise ForecastFailedError unless every prediction is a usable forecast for the tasks named by `ids`."""
    if not predictions:
        raise ForecastFailedError("The forecaster returned no prediction.")
    shape = (len(ids), horizon, channels)
    for prediction in predictions:
        _check_values("forecast", prediction.point, shape, ids)
        levels = prediction.levels
        if levels != predictions[0].levels:
            raise ForecastFailedError(f"Runs differ in their quantile levels: {predictions[0].levels} and {levels}.")
        if not np.all(np.diff([0, *levels, 1]) > 0):
            raise ForecastFailedError(f"Quantile levels must rise strictly between 0 and 1; got {list(levels)}.")
        quantiles = () if prediction.quantiles is None else prediction.quantiles
        if len(quantiles) != len(levels) or (prediction.quantiles is not None and not levels):
            raise ForecastFailedError(f"The forecaster gave {len(quantiles)} quantiles for {len(levels)} levels.")
        for level, quantile in zip(levels, quantiles, strict=True):
            _check_values(f"{level:g} quantile", quantile, shape, ids)


def _check_values(what: str, values: Floats, shape: tuple[int, int, int], ids: Sequence[str]) -> None:
    if values.shape != shape:
        raise ForecastFailedError(
            f"The {what} has shape {values.shape}; expected {shape}, which is (contexts, leads, channels)."
        )
    usable = np.abs(values) <= MAX_MAGNITUDE
    if not usable.all():
        context, step, channel = map(int, np.unravel_index(usable.argmin(), shape))
        task, lead = ids[context], step + 1
        raise ForecastFailedError(
            f"The {what} for task {task} at lead {lead} is {values[context, step, channel]:g}; "
            f"values must be finite and within ±{MAX_MAGNITUDE:g}.",
            task=task,
            lead=lead,
        )
