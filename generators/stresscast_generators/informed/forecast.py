"""E[Y | context], averaged over which process and origin the context came from, and over its secret units.

Its oracle distance estimates the information restriction: the part of any model's distance that no model can remove.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stresscast_domain.arrays import MAX_MAGNITUDE, Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import BatchKind
from stresscast_generators.draw.sealed import MAX_SCALE
from stresscast_generators.informed.hypotheses import Hypothesis, hypothesis_for
from stresscast_generators.suites.builtin import builtin_suite
from stresscast_generators.suites.suite import Suite

_CONTEXTS_AT_ONCE = 512
# A rough fit loses less log likelihood than this, so a hypothesis further behind cannot catch up.
_HOPELESS = 100.0
_NEWTON_STEPS = 3
# Finite differences in (offset, log scale), at about the posterior's own width.
_STEP = 0.01
_STENCIL = _STEP * np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1)])
_LEAST_CURVATURE, _LONGEST_MOVE = 50.0, 0.2


class _Fit(NamedTuple):
    """served = offset + scale × values, with a row per context."""

    offset: Floats
    scale: Floats
    log_evidence: Floats


def has_informed_forecaster(suite: Suite) -> bool:
    """Whether `informed_forecast` knows this suite's processes."""
    return suite == builtin_suite("discovery")


def informed_forecast(contexts: ArrayLike, horizon: int, kind: BatchKind) -> Floats:
    """Forecasts `[n, horizon]` in served units for contexts `[n, steps]` of an open or sealed `discovery` batch."""
    suite, served = builtin_suite("discovery"), np.asarray(contexts, float)
    if served.ndim != 2 or served.shape[1] != suite.context:
        raise InvalidInputError(f"Contexts of discovery have shape [n, {suite.context}]; got {list(served.shape)}.")
    if not (np.abs(served) <= MAX_MAGNITUDE).all():
        raise InvalidInputError(f"Contexts must be finite and within ±{MAX_MAGNITUDE:g}.")
    if kind not in ("open", "sealed") or horizon < 1:
        raise InvalidInputError(f"Give a horizon from 1 up, and open or sealed; got {horizon} and {kind!r}.")
    # Every arm has the same number of tasks, so a hypothesis's prior is the number of arms and origins that it fits.
    prior = Counter(
        hypothesis_for(process, origin)
        for mechanism in suite.mechanisms
        for process in mechanism.arms.values()
        for origin in (suite.open_origins if kind == "open" else suite.sealed_origins(mechanism))
    )
    forecasts = np.empty((len(served), horizon))
    for start in range(0, len(served), _CONTEXTS_AT_ONCE):
        rows = slice(start, start + _CONTEXTS_AT_ONCE)
        forecasts[rows] = _posterior_mean(served[rows], horizon, prior, kind)
    return forecasts


def _posterior_mean(served: Floats, horizon: int, prior: Counter[Hypothesis], kind: BatchKind) -> Floats:
    fits = {hypothesis: _first_fit(hypothesis, served, kind) for hypothesis in prior}
    best = np.max([fit.log_evidence for fit in fits.values()], axis=0)
    log_weights, means = np.full((len(fits), len(served)), -np.inf), np.zeros((len(fits), len(served), horizon))
    for number, (hypothesis, first) in enumerate(fits.items()):
        if not (rows := first.log_evidence >= best - _HOPELESS).any():
            continue
        fit = _Fit(*(array[rows] for array in first))
        if kind == "sealed":
            fit = _integrate_units(hypothesis, served[rows], fit)
        offset, scale = fit.offset[:, None], fit.scale[:, None]
        means[number, rows] = offset + scale * hypothesis.mean((served[rows] - offset) / scale, horizon)
        log_weights[number, rows] = math.log(prior[hypothesis]) + fit.log_evidence
    weights = np.exp(log_weights - log_weights.max(axis=0))
    forecasts: Floats = np.einsum("hn,hnl->nl", weights / weights.sum(axis=0), means)
    return forecasts


def _first_fit(hypothesis: Hypothesis, served: Floats, kind: BatchKind) -> _Fit:
    if kind == "open":
        offset, scale = np.full(len(served), hypothesis.middle(served.shape[1])), np.ones(len(served))
    else:
        offset, scale = hypothesis.rough_fit(served)
        scale = scale.clip(1 / MAX_SCALE, MAX_SCALE)
    return _Fit(offset, scale, _log_likelihood(hypothesis, served, offset, scale))


def _log_likelihood(hypothesis: Hypothesis, served: Floats, offset: Floats, scale: Floats) -> Floats:
    """`offset` and `scale` are `[..., context]`, and so is the answer."""
    values = ((served - offset[..., None]) / scale[..., None]).reshape(-1, served.shape[1])
    log_jacobian: Floats = -served.shape[1] * np.log(scale)
    return hypothesis.log_likelihood(values).reshape(offset.shape) + log_jacobian


def _integrate_units(hypothesis: Hypothesis, served: Floats, fit: _Fit) -> _Fit:
    """Laplace's method over offset and log scale, whose prior is flat and whose posterior is close to normal."""
    offset, scale, log_evidence = fit
    for _ in range(_NEWTON_STEPS):
        here, right, left, up, down, corner = _log_likelihood(
            hypothesis, served, offset + _STENCIL[:, :1], scale * np.exp(_STENCIL[:, 1:])
        )
        slope_offset, slope_scale = (right - left) / (2 * _STEP), (up - down) / (2 * _STEP)
        # A poor hypothesis need not be concave here, so its curvature is held positive definite.
        curve_offset = np.maximum((2 * here - right - left) / _STEP**2, _LEAST_CURVATURE)
        curve_scale = np.maximum((2 * here - up - down) / _STEP**2, _LEAST_CURVATURE)
        bound = 0.9 * np.sqrt(curve_offset * curve_scale)
        cross = ((right + up - here - corner) / _STEP**2).clip(-bound, bound)
        determinant = curve_offset * curve_scale - cross**2
        wanted = ((curve_offset * slope_scale - cross * slope_offset) / determinant).clip(-_LONGEST_MOVE, _LONGEST_MOVE)
        new_scale = (scale * np.exp(wanted)).clip(1 / MAX_SCALE, MAX_SCALE)
        move = (slope_offset - cross * np.log(new_scale / scale)) / curve_offset
        offset, scale = offset + move.clip(-_LONGEST_MOVE, _LONGEST_MOVE), new_scale
        log_evidence = here - np.log(determinant) / 2
    return _Fit(offset, scale, log_evidence)
