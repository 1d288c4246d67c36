"""The statistical forecasters against statsmodels and statsforecast, and a whole evaluation against the paper's."""

from collections.abc import Iterator

import numpy as np
from statsforecast.models import AutoETS
from statsmodels.tsa.ar_model import AutoReg

import stresscast
from benchmarks.harness import Result, speedup
from stresscast_domain.arrays import Floats
from stresscast_domain.layout import PairingKey
from stresscast_forecasters import registry
from stresscast_forecasters.runner import run_forecaster
from stresscast_generators import builtin_suite, draw_open

HORIZON = 192
PATHS = 2048


def run() -> Iterator[Result]:
    tasks = draw_open(builtin_suite("discovery")).tasks
    yield speedup(
        "AR on 200 contexts, against statsmodels",
        lambda: run_forecaster(registry.load("ar"), tasks, None),
        lambda: statsmodels_loop(tasks.values),
        at_least=20,
    )
    # The same model, with nothing left for statsforecast to select.
    damped_holt = AutoETS(model="AAN", damped=True)
    yield speedup(
        "ETS on 200 contexts, against statsforecast",
        lambda: run_forecaster(registry.load("ets"), tasks, None),
        lambda: [damped_holt.forecast(context, HORIZON) for context in tasks.values],
        at_least=2,
        repeats=3,
    )

    def ours() -> tuple[float, float, float]:
        summary = stresscast.evaluate("ar", "discovery", progress=False).summary
        return summary.mse, summary.oracle_distance, summary.smse

    np.testing.assert_allclose(evaluate_as_the_paper_does(), ours(), rtol=0.02)
    yield speedup(
        "Evaluating AR on discovery from nothing, against the paper's method",
        ours,
        evaluate_as_the_paper_does,
        at_least=10,
        repeats=3,
        warm_up=False,
    )


def statsmodels_loop(contexts: Floats) -> Floats:
    return np.array([AutoReg(context, 12, trend="ct").fit().forecast(HORIZON) for context in contexts])


def evaluate_as_the_paper_does() -> tuple[float, float, float]:
    """MSE, distance and SMSE from a statsmodels fit and 2,048 simulated paths for each window.

    The comparison favours it: it gets our paths, means and filtered states, fits once for all four horizons,
    and computes no intervals.
    """
    draw = draw_open(builtin_suite("discovery"))
    truth, random = draw.truth, np.random.default_rng(0)
    forecast = statsmodels_loop(draw.tasks.values)
    windows = zip(truth.keys, truth.mean[:, 0], truth.variance[:, 0], strict=True)
    variance = np.array([simulate(*window, random).var(axis=1) for window in windows])
    squared_error = (forecast - truth.future) ** 2
    losses = np.stack([squared_error, (forecast - truth.mean) ** 2, squared_error / variance])
    mechanisms = np.array([key.mechanism for key in truth.keys])
    cells = [
        losses[:, mechanisms == mechanism.name, :horizon].mean(axis=(1, 2))
        for mechanism in draw.layout.mechanisms
        for horizon in mechanism.horizons
    ]
    mse, distance, smse = np.mean(cells, axis=0)
    return mse, distance, smse


def simulate(key: PairingKey, mean: float, variance: float, random: np.random.Generator) -> Floats:
    """Futures `[lead, path]` less their trend, from the first lead's mean and variance."""
    shape, is_shift = (HORIZON, PATHS), key.arm == "shift"
    if key.mechanism == "heavy_tails" and is_shift:
        return 0.2 / np.sqrt(3) * random.standard_t(3, shape)
    paths = random.standard_normal(shape)
    scale = np.full(PATHS, variance)
    if key.mechanism == "garch":
        omega, alpha, beta = (0.0048, 0.12, 0.85) if is_shift else (0.0272, 0.08, 0.75)
        for values in paths:
            values *= np.sqrt(scale)
            scale = omega + alpha * values**2 + beta * scale
    elif key.mechanism == "outlier_feedback":
        rho, gamma = (0.85, 0.2) if is_shift else (0.0, 0.0)
        uniforms = random.random(shape)
        scale -= 0.05 * 1.5**2
        for values, events in zip(paths, 1.5 * (uniforms < 0.025) - 1.5 * (uniforms > 0.975), strict=True):
            values[:] = values * np.sqrt(scale) + events
            scale = 0.04 + rho * (scale - 0.04) + gamma * events**2
    elif key.mechanism == "switching":
        uniforms = random.random(shape)
        flips = uniforms > (0.75 if is_shift else 0.97)
        flips[0] = uniforms[0] < (mean + 0.5) / 2
        return 0.2 * paths + np.where(np.logical_xor.accumulate(flips), 1.5, -0.5)
    else:
        paths *= 0.2
    return paths
