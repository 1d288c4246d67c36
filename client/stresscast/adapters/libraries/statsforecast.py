"""statsforecast: a `StatsForecast`, or one of its models."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from stresscast.adapters.libraries.adapter import Adapter, require_one_model
from stresscast.adapters.libraries.nixtla import WIDTHS, read_columns
from stresscast.adapters.libraries.panel import Panel
from stresscast_domain.arrays import Floats
from stresscast_domain.forecast import Forecast


def adapt(model: Any) -> Adapter:
    """The adapter for this object."""
    if not hasattr(model, "fallback_model"):
        return StatsForecastAdapter(model, None)
    require_one_model(model, [repr(one) for one in model.models])
    return StatsForecastAdapter(model.models[0], model.fallback_model)


class StatsForecastAdapter(Adapter):
    """Calls the model's `forecast` on each series, as `StatsForecast.forecast` does."""

    kind = "local"
    per_series = True

    def __init__(self, model: Any, fallback: Any) -> None:
        self._model, self._fallback = deepcopy((model, fallback))
        self._has_intervals = True
        self.name = repr(model)
        # Conformal intervals are of one length.
        self.horizon = getattr(getattr(model, "prediction_intervals", None), "h", None)

    def forecast(self, series: Panel, horizon: int) -> Forecast:
        rows = [self._forecast(values, self.horizon or horizon) for values in series.values[..., 0]]
        return read_columns({name: np.stack([row[name] for row in rows]) for name in rows[0]}, "mean")

    def _forecast(self, values: Floats, horizon: int) -> Mapping[str, Floats]:
        level = WIDTHS if self._has_intervals else None
        try:
            return dict(self._model.forecast(y=values, h=horizon, level=level))
        except Exception as error:
            # Only this refusal tells that a model has no intervals of its own.
            if level and "prediction_intervals" in str(error):
                self._has_intervals = False
                return self._forecast(values, horizon)
            if self._fallback is None:
                raise
            return dict(self._fallback.forecast(y=values, h=horizon, level=level))
