"""Learn why a forecaster's error rises under stress.

report = stresscast.evaluate(forecast)  # forecast(contexts[n, 512], horizon) -> [n, horizon]
report.summary.oracle_distance
"""

from importlib import import_module
from typing import TYPE_CHECKING

from stresscast_domain.errors import (
    ConflictError,
    ForbiddenError,
    ForecastFailedError,
    InvalidInputError,
    NotFoundError,
    RateLimitError,
    StresscastError,
    TooLargeError,
    UnauthenticatedError,
    UnavailableError,
)

if TYPE_CHECKING:
    from stresscast.adapters.outputs import Forecast
    from stresscast.channel_studies import channels, load_supported_model
    from stresscast.evaluation import evaluate
    from stresscast.http.client import Client
    from stresscast.report import Report

__all__ = [
    "Client",
    "ConflictError",
    "ForbiddenError",
    "Forecast",
    "ForecastFailedError",
    "InvalidInputError",
    "NotFoundError",
    "RateLimitError",
    "Report",
    "StresscastError",
    "TooLargeError",
    "UnauthenticatedError",
    "UnavailableError",
    "channels",
    "evaluate",
    "load_supported_model",
]

# Imported on first use, so that `import stresscast` and the command line start at once.
_MODULES = {
    "Client": "http.client",
    "Forecast": "adapters.outputs",
    "Report": "report",
    "channels": "channel_studies",
    "evaluate": "evaluation",
    "load_supported_model": "channel_studies",
}


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("stresscast")
    if name not in _MODULES:
        raise AttributeError(f"module 'stresscast' has no attribute {name!r}")
    return getattr(import_module(f"stresscast.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
