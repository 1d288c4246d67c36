"""Autoregression with a constant and a trend, fitted to many series at once."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stresscast_domain.arrays import Floats
from stresscast_forecasters.statistical.naive import forecast_naive
from stresscast_forecasters.statistical.normal import Normal, deviations

LAGS = 12
# Added to the diagonal of the normal equations, relative to their trace. Far below the effect of any noise, it
# picks the smallest coefficients where lags are collinear, as on a noiseless sinusoid.
_RIDGE = 1e-13
# Variation this small beside the values themselves is rounding error, and not worth modelling.
_ROUNDING = 1e-13
# A short context sometimes gives an explosive fit. Held to this many times the context's own spread, its forecast
# still scores terribly, but does not fail the whole batch.
_MOST_SPREADS = 1e6


def forecast_autoregression(series: Floats, horizon: int, lags: int = LAGS) -> Normal:
    """Least squares for y[t] = c + d·t + Σ a[k]·y[t-k], then iterate it: `[n, step]` to `[n, lead]`.

    This is statsmodels' `AutoReg(y, 12, trend="ct")`. A context under 52 steps gets fewer lags, so that at least
    three equations remain for each.
    """
    count, steps = series.shape
    if steps < 3:
        return forecast_naive(series, horizon)
    lags = min(lags, max(0, steps // 4 - 1))
    # The model absorbs any straight line, so taking one out changes no forecast and conditions the equations well.
    time = np.arange(steps + horizon) - (steps - 1) / 2
    slope = series @ time[:steps] / (time[:steps] @ time[:steps])
    line = series.mean(axis=1, keepdims=True) + slope[:, None] * time
    residual = series - line[:, :steps]
    spread = np.abs(residual).max(axis=1, keepdims=True)
    varies = spread > _ROUNDING * np.abs(series).max(axis=1, keepdims=True)
    residual = np.divide(residual, spread, out=np.zeros_like(residual), where=varies)

    # Rows: two orthonormal deterministic terms, the lags from oldest to latest, and the target.
    equations = steps - lags
    centred = np.arange(equations + horizon) - (equations - 1) / 2
    terms = np.stack([np.full_like(centred, equations**-0.5), centred / np.linalg.norm(centred[:equations])])
    design = np.empty((count, lags + 3, equations))
    design[:, :2] = terms[:, :equations]
    design[:, 2:] = sliding_window_view(residual, equations, axis=1)
    products = design[:, :-1] @ design.swapaxes(1, 2)
    normal, moments = products[..., :-1], products[..., -1:]
    normal += _RIDGE * np.trace(normal, axis1=1, axis2=2)[:, None, None] * np.eye(lags + 2)
    coefficients = np.linalg.solve(normal, moments)[..., 0]

    errors = design[:, -1] - (coefficients[:, None] @ design[:, :-1])[:, 0]
    # The recursion gives the forecast from the last values, and the response to one error from an impulse.
    paths = np.zeros((2, count, lags + horizon))
    paths[0] = np.concatenate([residual[:, steps - lags :], coefficients[:, :2] @ terms[:, equations:]], axis=1)
    paths[1, :, lags] = 1
    weights = coefficients[:, 2:]
    with np.errstate(over="ignore", invalid="ignore"):
        for lead in range(horizon):
            paths[..., lags + lead] += np.einsum("ij,kij->ki", weights, paths[..., lead : lags + lead])
    departure, responses = np.nan_to_num(paths[..., lags:], nan=_MOST_SPREADS).clip(-_MOST_SPREADS, _MOST_SPREADS)
    return Normal(line[:, steps:] + spread * departure, spread * deviations(errors, responses).clip(max=_MOST_SPREADS))
