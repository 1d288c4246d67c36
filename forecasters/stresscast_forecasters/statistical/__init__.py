"""The paper's four statistical forecasters. Each is fitted to the context alone, channel by channel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import Forecast
from stresscast_forecasters.interface import Background, Forecaster, Reference
from stresscast_forecasters.statistical.autoregression import forecast_autoregression
from stresscast_forecasters.statistical.holt import forecast_damped_holt
from stresscast_forecasters.statistical.naive import forecast_naive, forecast_seasonal_naive

# Blocks of this many values keep a method's working arrays in the processor's cache.
_BLOCK_VALUES = 32_768


@dataclass
class PerChannel(Forecaster):
    """Applies `method(series[n, step], horizon) -> [n, lead]` to every channel on its own.

    A `seasonal` method also gets the main season as its `period`, which is 1 where there is none.
    """

    method: Callable[..., Floats]
    seasonal: bool = False
    isolates_contexts = True
    horizons_are_prefixes = True

    def predict(self, contexts: Floats, horizon: int, background: Background) -> list[Forecast]:
        count, steps, channels = contexts.shape
        series = contexts.swapaxes(1, 2).reshape(-1, steps)
        block = max(1, _BLOCK_VALUES // steps)
        period = {"period": round((*background.calendar.seasons, 1)[0])} if self.seasonal else {}
        points = [
            self.method(series[start : start + block], horizon, **period) for start in range(0, len(series), block)
        ]
        return [Forecast(np.concatenate(points).reshape(count, channels, horizon).swapaxes(1, 2))]


def _reference(
    name: str,
    description: str,
    method: Callable[[Floats, int], Floats],
    seconds_per_series: float,
    seasonal: bool = False,
) -> Reference:
    def load(settings: Mapping[str, str]) -> Forecaster:
        if settings:
            raise InvalidInputError(f"{name} takes no settings; got {', '.join(settings)}.")
        return PerChannel(method, seasonal)

    return Reference(
        name,
        "statistical",
        description,
        load,
        lambda settings, workload: seconds_per_series * workload.contexts * workload.channels,
    )


REFERENCES = (
    _reference("naive", "Repeats the last value.", forecast_naive, 2e-6),
    _reference("seasonal-naive", "Repeats the last season.", forecast_seasonal_naive, 2e-6, seasonal=True),
    _reference("ar", "Autoregression on 12 lags, a constant and a trend.", forecast_autoregression, 1e-4),
    _reference("ets", "Exponential smoothing with a damped additive trend.", forecast_damped_holt, 1e-3),
)
