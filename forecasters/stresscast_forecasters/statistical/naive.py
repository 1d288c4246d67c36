"""Forecasts that copy the context."""

import numpy as np

from stresscast_domain.arrays import Floats


def forecast_naive(series: Floats, horizon: int) -> Floats:
    """Repeat the last value: `[n, step]` to `[n, lead]`."""
    return np.repeat(series[:, -1:], horizon, axis=1)


def forecast_seasonal_naive(series: Floats, horizon: int, period: int = 24) -> Floats:
    """Repeat the last `period` values, or the whole context if it is shorter."""
    last_period = series[:, -period:]
    return last_period[:, np.arange(horizon) % last_period.shape[1]]
