"""The log density of a context under each process of `discovery`, knowing nothing of the steps before it."""

import math

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_generators.processes.composed import Composed
from stresscast_generators.processes.events import NoEvents, Outliers
from stresscast_generators.processes.innovations import Gaussian, StudentT
from stresscast_generators.processes.recurrences import linear_recurrence
from stresscast_generators.processes.scales import Constant, EventFeedback, Garch

_CACHED_PATHS = 24


def noise_log_likelihood(process: Composed, noise: Floats) -> Floats:
    """`[path]` for `noise[path, step]`, the values less the centre."""
    # Without a recurrence nothing is gained from many paths at once, and a few stay in the processor's cache.
    if isinstance(process.scale, Constant) and len(noise) > _CACHED_PATHS:
        parts = np.split(noise, range(_CACHED_PATHS, len(noise), _CACHED_PATHS))
        return np.concatenate([noise_log_likelihood(process, part) for part in parts])
    match process.scale, process.innovation, process.events:
        case Constant(sigma), Gaussian(), NoEvents():
            steps = _log_normal(noise, sigma**2)
        case Constant(sigma), StudentT(df), NoEvents():
            width = (df - 2) * sigma**2
            constant = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(math.pi * width) / 2
            steps = constant - (df + 1) / 2 * np.log1p(noise**2 / width)
        case Garch(omega, alpha, beta) as garch, Gaussian(), NoEvents():
            inputs = np.full_like(noise, garch.long_run)
            inputs[:, 1:] = omega + alpha * noise[:, :-1] ** 2
            steps = _log_normal(noise, linear_recurrence(beta, inputs))
        case Constant(sigma), Gaussian(), Outliers() as events:
            steps = _with_outliers(noise, sigma**2, events)[0]
        case EventFeedback() as scale, Gaussian(), Outliers() as events:
            steps = _with_feedback(noise, scale, events)
        case _:
            raise NotImplementedError(f"No likelihood is written for {process}.")
    total: Floats = steps.sum(axis=1)
    return total


def _log_normal(noise: Floats, variance: Floats | float) -> Floats:
    return -0.5 * (noise**2 / variance + np.log(2 * np.pi * variance))


def _with_outliers(noise: Floats, variance: Floats | float, events: Outliers) -> tuple[Floats, Floats]:
    """Each step's log density, and the probability that it holds an outlier."""
    inverse = 1 / variance
    pull = np.abs(noise) * (events.size * inverse)
    even = math.log(events.probability / 2 / (1 - events.probability)) - events.size**2 / 2 * inverse
    # Odds of a jump of either sign against none. The caps keep exp finite, and fast.
    log_odds = even + pull
    odds = np.exp(np.minimum(np.maximum(log_odds, -40), 40)) + np.exp(np.maximum(even - pull, -40))
    density = (1 + odds) * ((1 - events.probability) * np.sqrt(inverse / (2 * np.pi)))
    return np.log(density) - noise**2 * (inverse / 2) + np.maximum(log_odds - 40, 0), odds / (1 + odds)


def _with_feedback(noise: Floats, scale: EventFeedback, events: Outliers) -> Floats:
    """Which steps were outliers is hidden, so h is carried forward as its expected value given the steps so far."""
    kick = scale.gain * events.size**2
    excess = np.full(len(noise), kick * events.probability / (1 - scale.persistence))
    steps = noise.T.copy()
    for step, values in enumerate(steps):
        steps[step], was_outlier = _with_outliers(values, scale.sigma**2 + excess, events)
        excess = scale.persistence * excess + kick * was_outlier
    return steps.T
