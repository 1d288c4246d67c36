"""Forecasts that copy the context."""

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_forecasters.statistical.normal import Normal, root_mean_square


def forecast_naive(series: Floats, horizon: int) -> Normal:
    """Repeat the last value of `[n, step]`, with the deviation of a random walk."""
    return forecast_seasonal_naive(series, horizon, period=1)


def forecast_seasonal_naive(series: Floats, horizon: int, period: int = 24) -> Normal:
    """Repeat the last `period` values, or the whole context if it is shorter. Each season adds its own noise."""
    last_period, leads = series[:, -period:], np.arange(horizon)
    # A context without a second season has only its steps to measure noise by.
    lag = period if period < series.shape[1] else 1
    deviation = root_mean_square(series[:, lag:] - series[:, :-lag]) * np.sqrt(1 + leads // period)
    return Normal(last_period[:, leads % last_period.shape[1]], deviation)
