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
    from stresscast.channel_studies import channels
    from stresscast.comparing import compare
    from stresscast.comparison import Comparison
    from stresscast.evaluation import evaluate
    from stresscast.http.client import Client
    from stresscast.inspection import inspect
    from stresscast.references import reference
    from stresscast.report import Report
    from stresscast.study_models import load_supported_model
    from stresscast.sweep_charts import breaking_points
    from stresscast.twins import twin
    from stresscast_domain.forecast import Forecast
    from stresscast_domain.law import Law
    from stresscast_forecasters.interface import Forecaster
    from stresscast_generators import Mechanism, NormalLaw, Oracle, Process, Simulation, StudentLaw, Suite, sweep

__all__ = [
    "Client",
    "Comparison",
    "ConflictError",
    "ForbiddenError",
    "Forecast",
    "ForecastFailedError",
    "Forecaster",
    "InvalidInputError",
    "Law",
    "Mechanism",
    "NormalLaw",
    "NotFoundError",
    "Oracle",
    "Process",
    "RateLimitError",
    "Report",
    "Simulation",
    "StresscastError",
    "StudentLaw",
    "Suite",
    "TooLargeError",
    "UnauthenticatedError",
    "UnavailableError",
    "breaking_points",
    "channels",
    "compare",
    "evaluate",
    "inspect",
    "load_supported_model",
    "reference",
    "sweep",
    "twin",
]

# Imported on first use, so that `import stresscast` and the command line start at once.
_MODULES = {
    "stresscast.channel_studies": ("channels",),
    "stresscast.comparing": ("compare",),
    "stresscast.comparison": ("Comparison",),
    "stresscast.evaluation": ("evaluate",),
    "stresscast.http.client": ("Client",),
    "stresscast.inspection": ("inspect",),
    "stresscast.references": ("reference",),
    "stresscast.report": ("Report",),
    "stresscast.study_models": ("load_supported_model",),
    "stresscast.sweep_charts": ("breaking_points",),
    "stresscast.twins": ("twin",),
    "stresscast_domain.forecast": ("Forecast",),
    "stresscast_domain.law": ("Law",),
    "stresscast_forecasters.interface": ("Forecaster",),
    "stresscast_generators": (
        "Mechanism",
        "NormalLaw",
        "Oracle",
        "Process",
        "Simulation",
        "StudentLaw",
        "Suite",
        "sweep",
    ),
}


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("stresscast")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'stresscast' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
