"""Holt's exponential smoothing with a damped additive trend."""

import warnings

import numpy as np

from stresscast_domain.arrays import Floats


def forecast_damped_holt(series: Floats, horizon: int) -> Floats:
    from statsmodels.tsa.holtwinters import ExponentialSmoothing

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fits = [ExponentialSmoothing(values, trend="add", damped_trend=True).fit() for values in series]
        return np.array([fit.forecast(horizon) for fit in fits])
