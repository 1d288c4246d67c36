"""The paper's four statistical forecasters. Each is fitted to the context alone, channel by channel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Annotated

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.forecast import DECILES, Forecast, Quantiles
from stresscast_domain.validation import Between, read_each
from stresscast_forecasters.interface import Background, Forecaster, Reference
from stresscast_forecasters.statistical.autoregression import forecast_autoregression
from stresscast_forecasters.statistical.holt import forecast_damped_holt
from stresscast_forecasters.statistical.naive import forecast_naive, forecast_seasonal_naive
from stresscast_forecasters.statistical.normal import Normal

# Blocks of this many values keep a method's working arrays in the processor's cache.
_BLOCK_VALUES = 32_768
_NORMAL_DECILES = np.array([NormalDist().inv_cdf(level) for level in DECILES])
_PERIOD = {"period": Annotated[int, Between(1, 8_192)]}
_LAGS = {"lags": Annotated[int, Between(0, 256)]}


@dataclass
class PerChannel(Forecaster):
    """Applies `method(series[n, step], horizon) -> Normal` to every channel on its own, and gives its deciles.

    A `seasonal` method also gets the main season as its `period`, which is 1 where there is none.
    `settings` are further arguments of the method, and may give another period.
    """

    method: Callable[..., Normal]
    seasonal: bool = False
    settings: Mapping[str, int] = field(default_factory=dict)
    isolates_contexts = True
    horizons_are_prefixes = True

    def predict(self, contexts: Floats, horizon: int, background: Background) -> list[Forecast]:
        count, steps, channels = contexts.shape
        series = contexts.swapaxes(1, 2).reshape(-1, steps)
        block = max(1, _BLOCK_VALUES // steps)
        period = {"period": round((*background.calendar.seasons, 1)[0])} if self.seasonal else {}
        options = period | dict(self.settings)
        parts = [
            self.method(series[start : start + block], horizon, **options) for start in range(0, len(series), block)
        ]
        mean, deviation = np.concatenate(parts, axis=1).reshape(2, count, channels, horizon).swapaxes(2, 3)
        return [Forecast(mean, Quantiles(DECILES, mean + np.multiply.outer(_NORMAL_DECILES, deviation)))]


def _reference(
    name: str,
    description: str,
    method: Callable[[Floats, int], Normal],
    seconds_per_series: float,
    seasonal: bool = False,
    shapes: Mapping[str, object] | None = None,
) -> Reference:
    def load(settings: Mapping[str, str]) -> Forecaster:
        return PerChannel(method, seasonal, read_each(shapes or {}, settings, name, text=True))

    return Reference(
        name,
        "statistical",
        description,
        load,
        lambda settings, workload: seconds_per_series * workload.contexts * workload.channels,
    )


REFERENCES = (
    _reference("naive", "Repeats the last value.", forecast_naive, 2e-6),
    _reference(
        "seasonal-naive", "Repeats the last season.", forecast_seasonal_naive, 2e-6, seasonal=True, shapes=_PERIOD
    ),
    _reference("ar", "Autoregression on 12 lags, a constant and a trend.", forecast_autoregression, 1e-4, shapes=_LAGS),
    _reference("ets", "Exponential smoothing with a damped additive trend.", forecast_damped_holt, 1e-3),
)
