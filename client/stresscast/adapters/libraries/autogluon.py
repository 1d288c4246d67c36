"""AutoGluon: a `TimeSeriesPredictor`."""

import shutil
import weakref
from copy import deepcopy
from tempfile import mkdtemp
from typing import Any, Self

import numpy as np
import pandas as pd
from autogluon.timeseries import TimeSeriesDataFrame

from stresscast.adapters.libraries.adapter import Adapter
from stresscast.adapters.libraries.panel import Panel
from stresscast_domain.forecast import Forecast

_SETTINGS = ("target", "known_covariates_names", "prediction_length", "eval_metric", "quantile_levels", "verbosity")


def adapt(model: Any) -> Adapter:
    """The adapter for this object."""
    return AutoGluonAdapter(model)


class AutoGluonAdapter(Adapter):
    """Forecasts with the predictor's best model, which is kept in memory."""

    def __init__(self, predictor: Any) -> None:
        self._predictor = deepcopy(predictor)
        self.horizon = predictor.prediction_length
        self.needs_fit = not predictor.is_fit
        self.kind = "global" if self.needs_fit else "fitted"
        self._is_loaded = False

    def fit(self, series: Panel, horizon: int) -> Self:
        # A predictor writes its models into its folder, so the copy gets one of its own.
        settings, folder = {name: getattr(self._predictor, name) for name in _SETTINGS}, mkdtemp(prefix="stresscast-")
        fitted = type(self)(type(self._predictor)(**settings, path=folder, log_to_file=False))
        weakref.finalize(fitted, shutil.rmtree, folder, ignore_errors=True)
        fitted._predictor.fit(fitted._frame(series))
        return fitted

    def forecast(self, series: Panel, horizon: int) -> Forecast:
        if not self._is_loaded:
            self._predictor.persist()
            self._is_loaded = True
        predicted = self._predictor.predict(self._frame(series), use_cache=False)
        columns = {name: predicted[name].to_numpy().reshape(len(series.values), -1) for name in predicted.columns}
        return Forecast(columns.pop("mean"), {float(name): values for name, values in columns.items()})

    def _frame(self, series: Panel) -> Any:
        """A fitted predictor resamples any other time step than its own, so the values are then dated in that."""
        series = series.evenly_dated()
        frame = series.long_frame(("item_id", "timestamp", self._predictor.target))
        if (own := self._predictor.freq) and pd.tseries.frequencies.to_offset(own) != series.frequency:
            times = pd.date_range(series.calendar.start, periods=series.values.shape[1], freq=own)
            frame["timestamp"] = np.tile(times, len(series.values))
        return TimeSeriesDataFrame(frame)
