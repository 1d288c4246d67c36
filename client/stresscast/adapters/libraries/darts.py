"""Darts: any `ForecastingModel`."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any, Self

import numpy as np
from darts import TimeSeries
from darts.models.forecasting.forecasting_model import ForecastingModel, GlobalForecastingModel

from stresscast.adapters.libraries.adapter import Adapter
from stresscast.adapters.libraries.panel import Panel
from stresscast_domain.forecast import Forecast

SAMPLES = 200


def adapt(model: Any) -> Adapter:
    """The adapter for this object. An ensemble is local if any of its members is."""
    is_global = isinstance(model, GlobalForecastingModel) and getattr(model, "is_global_ensemble", True)
    return GlobalAdapter(model) if is_global else LocalAdapter(model)


def read_series(forecasts: Sequence[Any]) -> Forecast:
    """Read a `TimeSeries` for each context as points, or as samples if it has several."""
    values = np.stack([series.all_values(copy=False) for series in forecasts])
    return Forecast(values[..., 0]) if values.shape[-1] == 1 else Forecast(samples=np.moveaxis(values, -1, 1))


class LocalAdapter(Adapter):
    """Fits an untrained copy on each series."""

    kind = "local"
    per_series = True

    def __init__(self, model: Any) -> None:
        self._model = model.untrained_model()
        self.takes_channels = model.supports_multivariate

    def forecast(self, series: Panel, horizon: int) -> Forecast:
        models = [self._model.untrained_model().fit(one) for one in _time_series(series, np.float64)]
        # One sample from a local model is its exact mean.
        point = read_series([model.predict(horizon) for model in models]).point
        if not self._model.supports_probabilistic_prediction:
            return Forecast(point)
        sampled = read_series([model.predict(horizon, num_samples=SAMPLES) for model in models])
        return Forecast(point, samples=sampled.samples)


class GlobalAdapter(Adapter):
    """Forecasts new series with `predict(series=...)`."""

    def __init__(self, model: Any) -> None:
        self._model = _copy(model)
        self.needs_fit = not model._fit_called
        # A foundation model must be fitted too, but learns nothing by it.
        learns = getattr(model, "_requires_training", True)
        self.kind = ("global" if self.needs_fit else "fitted") if learns else "pretrained"
        self.takes_channels = model.supports_multivariate and 1 not in map(_fitted_channels, _members(model))
        # A network is trained in single precision, unless it says otherwise.
        precisions = [one.trainer_params.get("precision") for one in _members(model) if _is_network(one)]
        self._dtype = np.float32 if precisions and "64" not in str(precisions) else np.float64

    def fit(self, series: Panel, horizon: int) -> Self:
        fitted = type(self)(self._model)
        fitted._model.fit(_time_series(series, self._dtype), verbose=False)
        return fitted

    def forecast(self, series: Panel, horizon: int) -> Forecast:
        options: dict[str, Any] = {"verbose": False}
        if self._model.supports_probabilistic_prediction:
            # The model's own generator would move on with every call.
            options |= {"num_samples": SAMPLES, "random_state": 0}
        return read_series(self._model.predict(horizon, series=_time_series(series, self._dtype), **options))


def _time_series(series: Panel, dtype: type) -> list[Any]:
    pairs = zip(series.with_frequency().indexes(), series.values.astype(dtype), strict=True)
    return [TimeSeries.from_times_and_values(index, values) for index, values in pairs]


def _copy(model: Any) -> Any:
    """A deep copy with its networks, which Darts leaves out."""
    copy = deepcopy(model)
    for own, original in zip(_members(copy), _members(model), strict=True):
        if _is_network(original):
            own.model = deepcopy(original.model)
    return copy


def _members(model: Any) -> Iterator[Any]:
    """The model, and those that an ensemble or a conformal model holds."""
    yield model
    for inner in (*getattr(model, "forecasting_models", ()), getattr(model, "model", None)):
        if isinstance(inner, ForecastingModel):
            yield from _members(inner)


def _is_network(model: Any) -> bool:
    return hasattr(model, "trainer_params")


def _fitted_channels(model: Any) -> int | None:
    widths = getattr(model, "input_dim", None) or {}
    width: int | None = model.output_dim if _is_network(model) else widths.get("target")
    return width
