"""Forecasting libraries' own model objects. An adapter is imported only when an object of its library is met."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stresscast.adapters.libraries.adapter import Adapter

# A library's package and base class -> the module here whose `adapt(model)` takes such objects.
ADAPTERS = {
    "autogluon.TimeSeriesPredictor": "autogluon",
    "chronos.BaseChronosPipeline": "chronos",
    "darts.ForecastingModel": "darts",
    "gluonts.Estimator": "gluonts",
    "gluonts.Predictor": "gluonts",
    "mlforecast.MLForecast": "mlforecast",
    "neuralforecast.BaseAuto": "neuralforecast",
    "neuralforecast.BaseModel": "neuralforecast",
    "neuralforecast.NeuralForecast": "neuralforecast",
    "sktime.BaseForecaster": "sktime",
    "statsforecast._StatsForecast": "statsforecast",
    "statsforecast._TS": "statsforecast",
    "timesfm.TimesFM_2p5": "timesfm",
    "timesfm3.TimesFM3Forecaster": "timesfm",
    # Time-Series-Library's models have no base class of their own, so its adapter declines other modules.
    "torch.Module": "time_series_library",
}


def find_adapter(model: Any) -> "Adapter | None":
    """The adapter for the nearest of the object's classes that has one."""
    for kind in type(model).__mro__:
        if module := ADAPTERS.get(f"{kind.__module__.partition('.')[0]}.{kind.__name__}"):
            adapter: Adapter | None = import_module(f"{__name__}.{module}").adapt(model)
            return adapter
    return None
