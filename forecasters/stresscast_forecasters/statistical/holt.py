"""Holt's exponential smoothing with a damped additive trend, fitted to many series at once.

    ŷ[t] = l + φ·b,    e[t] = y[t] - ŷ[t],    l ← ŷ[t] + α·e[t],    b ← φ·b + α·β·e[t]

The fit minimises Σ e² over the starting l and b, 0 ≤ β ≤ α ≤ 1 and 0.8 ≤ φ ≤ 0.995, which is the problem that
statsmodels' Holt-Winters `ExponentialSmoothing` solves. Eliminating the states, with B the lag operator, leaves

    θ(B) e = (1 - φB)(1 - B) y,    θ(B) = 1 + (α + φαβ - 1 - φ) B + φ(1 - α) B²,

so the errors of all series are one banded triangular solve. The starting states only add two impulses to the
right-hand side, and least squares gives them exactly. That leaves three parameters for Levenberg-Marquardt.
"""

from typing import NamedTuple

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_forecasters.statistical.naive import forecast_naive
from stresscast_forecasters.statistical.normal import Normal, deviations

# The parameters are α, β/α and φ, so that the constraints are a box.
_LOWER = np.array([0.0, 0.0, 0.8])
_UPPER = np.array([1.0, 1.0, 0.995])
# Like statsmodels, pick the best of a coarse grid and descend to the nearest minimum. There is often one with
# β = 0 and another with a responsive trend, so the grid has points of both kinds.
_STARTS = np.array(
    [
        *((alpha, 0.0, 0.99) for alpha in (0.03, 0.1, 0.3, 0.7)),
        *((0.03, 0.7, 0.99), (0.08, 1.0, 0.99), (0.2, 1.0, 0.95)),
        *((alpha, 1.0, 0.9) for alpha in (0.35, 0.5, 0.8)),
    ]
)
_MAX_STEPS = 40
_TOLERANCE = 1e-7  # of a step's gain, relative to the sum of squares
# Impulse responses decay to this instead of through the subnormal numbers, where arithmetic is slow.
_FLOOR = 1e-100


class _Fit(NamedTuple):
    errors: Floats  # [series, step]
    start_effects: Floats  # [series, 2, step], an orthonormal basis of what the starting states can change
    filtered: Floats  # [series, step], (1 - B) y / θ(B)


def forecast_damped_holt(series: Floats, horizon: int) -> Normal:
    """Forecast `[n, lead]` from `[n, step]`."""
    # Three values are fitted exactly by many parameters, with forecasts that have nothing in common.
    if series.shape[1] <= 3:
        return forecast_naive(series, horizon)
    changes = np.diff(series, axis=1, prepend=series[:, :1])
    scale = np.abs(changes).max(axis=1, keepdims=True)
    np.divide(changes, scale, out=changes, where=scale > 0)

    parameters = _descend(changes, _best_start(changes))
    errors = _fit(changes, parameters).errors
    theta1, theta2 = _moving_average(parameters)
    phi = parameters[:, 2]
    first = phi * changes[:, -1] + theta1 * errors[:, -1] + theta2 * errors[:, -2]
    second = phi * first + theta2 * errors[:, -1]
    steps = np.column_stack([first, second[:, None] * phi[:, None] ** np.arange(horizon - 1)])
    # An error moves the forecast k steps later by α + αβ(φ + ... + φ^k).
    alpha, share = parameters[:, :1], parameters[:, 1:2]
    later = alpha + alpha**2 * share * (phi[:, None] ** np.arange(1, horizon)).cumsum(axis=1)
    responses = np.column_stack([np.ones(len(series)), later])
    return Normal(series[:, -1:] + scale * steps.cumsum(axis=1), scale * deviations(errors, responses))


def _best_start(changes: Floats) -> Floats:
    losses = [_loss(_fit(changes, np.tile(start, (len(changes), 1)))) for start in _STARTS]
    best: Floats = _STARTS[np.argmin(losses, axis=0)]
    return best


def _descend(changes: Floats, parameters: Floats) -> Floats:
    """Levenberg-Marquardt within the box. Each series stops on its own, so none depends on the others."""
    fit = _fit(changes, parameters)
    loss = _loss(fit)
    gradient, curvature = _derivatives(fit, parameters)
    damping = np.full(len(changes), 1e-2)
    active = np.flatnonzero(loss > 0)
    for _ in range(_MAX_STEPS):
        if not len(active):
            break
        trial = _step(parameters[active], gradient[active], curvature[active], damping[active])
        fit = _fit(changes[active], trial)
        gain = loss[active] - _loss(fit)
        better = gain > 0
        moved = active[better]
        parameters[moved] = trial[better]
        loss[moved] -= gain[better]
        gradient[moved], curvature[moved] = (values[better] for values in _derivatives(fit, trial))
        damping[active] *= np.where(better, 0.2, 8.0)
        active = active[np.abs(gain) > _TOLERANCE * loss[active]]
    return parameters


def _step(parameters: Floats, gradient: Floats, curvature: Floats, damping: Floats) -> Floats:
    free = ~(((parameters <= _LOWER) & (gradient > 0)) | ((parameters >= _UPPER) & (gradient < 0)))
    diagonal = np.einsum("nii->ni", curvature)
    # The last term keeps the system regular where a parameter has no effect, as β/α at α = 0.
    added = damping[:, None] * diagonal + 1e-12 * diagonal.sum(axis=1, keepdims=True) + _FLOOR
    system = curvature * (free[:, :, None] & free[:, None, :]) + added[:, :, None] * np.eye(3)
    step = np.linalg.solve(system, (gradient * free)[..., None])[..., 0]
    return np.clip(parameters - step, _LOWER, _UPPER)


def _loss(fit: _Fit) -> Floats:
    loss: Floats = _dot(fit.errors, fit.errors)
    return loss


def _moving_average(parameters: Floats) -> tuple[Floats, Floats]:
    alpha, share, phi = parameters.T
    return alpha + phi * alpha**2 * share - 1 - phi, phi * (1 - alpha)


def _fit(changes: Floats, parameters: Floats) -> _Fit:
    """The errors under these parameters and the best starting states."""
    inputs = np.full((2, *changes.shape), _FLOOR)
    inputs[0] += changes
    inputs[1, :, 0] = 1
    filtered, response = _divide_by_theta(inputs, parameters)
    errors = filtered.copy()
    errors[:, 1:] -= parameters[:, 2:] * filtered[:, :-1]

    effects = np.zeros((len(changes), 2, changes.shape[1]))
    first, second = effects[:, 0], effects[:, 1]
    first[:] = response / np.sqrt(_dot(response, response))[:, None]
    second[:, 1:] = response[:, :-1]
    second -= _dot(first, second)[:, None] * first
    second /= np.sqrt(_dot(second, second))[:, None]
    errors -= ((effects @ errors[..., None]).swapaxes(-1, -2) @ effects)[..., 0, :]
    return _Fit(errors, effects, filtered)


def _derivatives(fit: _Fit, parameters: Floats) -> tuple[Floats, Floats]:
    """Half the loss's gradient `[series, 3]`, and its Gauss-Newton curvature with the starting states refitted."""
    twice_filtered = _divide_by_theta(fit.errors[None].copy(), parameters)[0]
    # How the errors fall as θ1, θ2 and the φ of (1 - φB) rise.
    effects = np.zeros((len(parameters), 3, fit.errors.shape[1]))
    effects[:, 0, 1:] = twice_filtered[:, :-1]
    effects[:, 1, 2:] = twice_filtered[:, :-2]
    effects[:, 2, 1:] = fit.filtered[:, :-1]
    alpha, share, phi = parameters.T
    zero = np.zeros_like(alpha)
    chain = np.array(
        [
            [1 + 2 * phi * alpha * share, -phi, zero],
            [phi * alpha**2, zero, zero],
            [alpha**2 * share - 1, 1 - alpha, zero + 1],
        ]
    )
    jacobian = -np.ascontiguousarray(chain.transpose(2, 0, 1)) @ effects
    jacobian -= jacobian @ fit.start_effects.swapaxes(-1, -2) @ fit.start_effects
    return (jacobian @ fit.errors[..., None])[..., 0], jacobian @ jacobian.swapaxes(-1, -2)


def _divide_by_theta(inputs: Floats, parameters: Floats) -> Floats:
    """Solve θ(B) x = input for `inputs[k, series, step]`, which is overwritten. The series lie end to end."""
    from scipy.linalg.lapack import dtbtrs

    bands = np.zeros((*inputs.shape[1:], 3))
    theta1, theta2 = _moving_average(parameters)
    bands[:, :-1, 1] = theta1[:, None]
    bands[:, :-2, 2] = theta2[:, None]
    columns = inputs.reshape(len(inputs), -1).T
    solved: Floats = dtbtrs(bands.reshape(-1, 3).T, columns, uplo="L", diag="U", overwrite_b=True)[0]
    return solved.T.reshape(inputs.shape)


def _dot(first: Floats, second: Floats) -> Floats:
    """The inner product along the last axis."""
    return (first[..., None, :] @ second[..., None])[..., 0, 0]
