"""TimesFM: a model of version 2.5, or a `TimesFM3Forecaster`."""

from copy import copy
from typing import Any

import numpy as np
from timesfm import ForecastConfig

from stresscast.adapters.libraries.adapter import Adapter
from stresscast.adapters.libraries.panel import Panel
from stresscast_domain.forecast import DECILES, Forecast

_BATCH = 32


def adapt(model: Any) -> Adapter:
    """The adapter for this object."""
    return TimesFM3Adapter(model) if hasattr(model, "predict_batch") else TimesFM2Adapter(model)


class TimesFM2Adapter(Adapter):
    """Forecasts as the model was compiled. One that was not is compiled to fit each call."""

    kind = "pretrained"
    point = "median"

    def __init__(self, model: Any) -> None:
        self._model = model
        self.horizon = model.forecast_config.max_horizon if model.compiled_decode else None

    def forecast(self, series: Panel, horizon: int) -> Forecast:
        model, (count, steps, _) = self._model, series.values.shape
        if not model.compiled_decode:
            options = {"normalize_inputs": True, "use_continuous_quantile_head": True, "fix_quantile_crossing": True}
            model = copy(model)
            model.compile(ForecastConfig(steps, horizon, per_core_batch_size=min(count, _BATCH), **options))
        # Any backcast comes before the forecast, and the mean before the deciles.
        point, rows = (values[:, -horizon:] for values in model.forecast(horizon, list(series.values[..., 0])))
        return Forecast(point, dict(zip(DECILES, np.moveaxis(rows[..., 1:], -1, 0), strict=True)))


class TimesFM3Adapter(Adapter):
    """Calls `predict_batch`, with a task's channels together."""

    kind = "pretrained"
    point = "median"
    takes_channels = True
    horizons_are_prefixes = False

    def __init__(self, forecaster: Any) -> None:
        self._forecaster = forecaster

    def forecast(self, series: Panel, horizon: int) -> Forecast:
        outputs = list(
            self._forecaster.predict_batch(list(series.values.swapaxes(1, 2)), horizon, return_quantiles=True)
        )
        by_level = np.stack([output.quantiles.T for output in outputs], axis=1)
        quantiles = dict(zip(self._forecaster.config.quantiles, by_level, strict=True))
        return Forecast(np.stack([output.forecast.T for output in outputs]), quantiles)
