"""mlforecast: an `MLForecast`."""

from copy import deepcopy
from typing import Any, Self

from stresscast.adapters.libraries.adapter import Adapter, require_one_model
from stresscast.adapters.libraries.nixtla import COLUMNS, WIDTHS, read_frame
from stresscast.adapters.libraries.panel import Panel
from stresscast_domain.forecast import Forecast


def adapt(model: Any) -> Adapter:
    """The adapter for this object."""
    require_one_model(model, list(model.models))
    return MLForecastAdapter(model)


class MLForecastAdapter(Adapter):
    """Forecasts new series with `predict(new_df=...)`."""

    def __init__(self, model: Any) -> None:
        self._model = deepcopy(model)
        (self.name,) = model.models
        self.needs_fit = not hasattr(model, "models_")
        self.kind = "global" if self.needs_fit else "fitted"
        self.horizon = getattr(model.ts, "max_horizon", None)

    def fit(self, series: Panel, horizon: int) -> Self:
        fitted = deepcopy(self)
        fitted._model.fit(fitted._frame(series, COLUMNS))
        return fitted

    def forecast(self, series: Panel, horizon: int) -> Forecast:
        own = self._model.ts
        frame = self._frame(series, (own.id_col, own.time_col, own.target_col))
        level = WIDTHS if getattr(self._model, "prediction_intervals", None) else None
        predicted = self._model.predict(horizon, new_df=frame, level=level)
        return read_frame(predicted.iloc[:, 2:], str(self.name), len(series.values))

    def _frame(self, series: Panel, names: tuple[str, str, str]) -> Any:
        """The series as a frame, with the model set to their time step. A model that counts steps goes on doing so."""
        series, dated = series.with_frequency(), not isinstance(self._model.ts.freq, int)
        self._model.ts.freq = series.frequency if dated else 1
        return series.long_frame(names, dated)
