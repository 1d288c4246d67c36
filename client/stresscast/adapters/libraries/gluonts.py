"""GluonTS: an `Estimator` or a `Predictor`."""

from copy import deepcopy
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from gluonts.model import Estimator, QuantileForecast, SampleForecast

from stresscast.adapters.libraries.adapter import Adapter
from stresscast.adapters.libraries.panel import Panel
from stresscast_domain.forecast import DECILES, Forecast


def adapt(model: Any) -> Adapter:
    """The adapter for this object."""
    return GluonTSAdapter(model)


class GluonTSAdapter(Adapter):
    """Trains an estimator into a predictor. A predictor without a network works from each series alone."""

    # Such predictors fit nothing, so a series takes them only milliseconds.
    piece_size = 20

    def __init__(self, model: Any) -> None:
        self._model, network = deepcopy(model), getattr(model, "prediction_net", None)
        self.horizon = model.prediction_length
        self.needs_fit = isinstance(model, Estimator)
        self.kind = "global" if self.needs_fit else "local" if network is None else "fitted"
        self.per_series = self.kind == "local"
        # The library has no mark for a model of several channels, and this is its only one.
        self.takes_channels = type(model if network is None else network).__name__.startswith("ITransformer")

    def fit(self, series: Panel, horizon: int) -> Self:
        estimator = deepcopy(self._model)
        with TemporaryDirectory() as folder:
            # Lightning would draw bars, and write logs and checkpoints into the working folder.
            settings = getattr(estimator, "trainer_kwargs", {})
            settings.update({"logger": False, "default_root_dir": folder} | settings, enable_progress_bar=False)
            return type(self)(estimator.train(self._dataset(series)))

    def forecast(self, series: Panel, horizon: int) -> Forecast:
        forecasts = list(self._model.predict(self._dataset(series)))
        first = forecasts[0]
        if isinstance(first, QuantileForecast):
            by_key = dict(zip(first.forecast_keys, np.stack([one.forecast_array for one in forecasts], 1), strict=True))
            return Forecast(by_key.pop("mean", None), {float(key): values for key, values in by_key.items()})
        point = np.stack([one.mean for one in forecasts])
        if isinstance(first, SampleForecast) and first.num_samples == 1:
            return Forecast(point)
        return Forecast(point, {level: np.stack([one.quantile(level) for one in forecasts]) for level in DECILES})

    def _dataset(self, series: Panel) -> list[dict[str, Any]]:
        targets = series.values.swapaxes(1, 2) if self.takes_channels else series.values[..., 0]
        pairs = zip(series.periods(), targets.astype(np.float32), strict=True)
        return [{"start": periods[0], "target": target} for periods, target in pairs]
