"""The same random stream, replayed through plain loops over the paper's equations."""

import math

import numpy as np
import pytest
from scipy import stats

from stresscast_generators import streams
from stresscast_generators.processes.recurrences import linear_recurrence
from tests.generators.catalogue import PROCESSES, process_from

SEED, LENGTH = 7, 1003
LINE = 0.5 + 0.002 * np.arange(LENGTH)


def jumps(rng, probability, size):
    arrivals, signs = rng.random(LENGTH), rng.random(LENGTH)
    return [(-size if sign < 0.5 else size) * (u < probability) for u, sign in zip(arrivals, signs, strict=True)]


def frequency(rng):
    turns = 0
    for t, z in enumerate(rng.standard_normal(LENGTH)):
        turns += 1 / 48 + (1 / 12 - 1 / 48) * t / (LENGTH - 1)
        yield math.sin(2 * math.pi * turns) + 0.2 * z


def garch(rng):
    h = 0.0048 / 0.03
    for centre, z in zip(LINE, rng.standard_normal(LENGTH), strict=True):
        yield centre + math.sqrt(h) * z
        h = 0.0048 + 0.12 * h * z**2 + 0.85 * h


def stochastic_volatility(rng):
    spread, x = 0.25 / math.sqrt(1 - 0.95**2), None
    for centre, z, e in zip(LINE, rng.standard_normal(LENGTH), rng.standard_normal(LENGTH), strict=True):
        x = spread * e if x is None else 0.95 * x + 0.25 * e
        yield centre + 0.2 * math.exp(x / 2 - spread**2 / 4) * z


def outliers(rng):
    yield from LINE + 0.2 * rng.standard_normal(LENGTH) + jumps(rng, 0.02, 2)


def level_slow(rng):
    level = 0
    for centre, z, jump in zip(LINE, rng.standard_normal(LENGTH), jumps(rng, 0.05, 0.75), strict=True):
        level = 0.9 * level + jump
        yield centre + level + 0.2 * z


def outlier_feedback(rng):
    h = 0.04
    for centre, z, jump in zip(LINE, rng.standard_normal(LENGTH), jumps(rng, 0.05, 1.5), strict=True):
        yield centre + math.sqrt(h) * z + jump
        h = 0.04 + 0.85 * (h - 0.04) + 0.2 * jump**2


def switching(rng):
    chance_of_low = 0.5
    for _ in range(LENGTH):
        low = rng.random() < chance_of_low
        yield (-0.5 if low else 1.5) + 0.2 * rng.standard_normal()
        chance_of_low = 0.75 if low else 0.25


@pytest.mark.parametrize(
    "loop", [frequency, garch, stochastic_volatility, outliers, level_slow, outlier_feedback, switching]
)
def test_path_matches_a_plain_loop(loop):
    path = PROCESSES[f"{loop.__name__}-shift"].sample([1, SEED], LENGTH)[1, :, 0]
    np.testing.assert_allclose(path, list(loop(np.random.default_rng(SEED))), rtol=0, atol=1e-11)


def test_var_matches_a_plain_loop():
    process, state, path = PROCESSES["var-changing-mid-horizon"], np.zeros(2), []
    for step, noise in enumerate(np.random.default_rng(SEED).standard_normal((512 + 60, 2)), -512):
        state = np.array(process.matrix if step < 44 else process.matrix_after) @ state + 0.5 * noise
        path.append(state)
    np.testing.assert_allclose(process.sample([SEED], 60)[0], path[512:], rtol=0, atol=1e-13)


@pytest.mark.parametrize("steps", [1, 2, 17, 64, 300])
def test_filter_matches_the_forward_algorithm_where_regimes_overlap(steps):
    transitions = np.array([[0.99, 0.01, 0], [0.05, 0.9, 0.05], [0.3, 0, 0.7]])
    table = {"kind": "markov", "means": [0, 0.3, 1], "sigmas": [1, 0.5, 2], "transitions": transitions.tolist()}
    process = process_from(table)
    observed = process.sample([SEED], steps)[..., 0]
    probabilities, log_likelihood = np.linalg.matrix_power(transitions, 4096)[0], 0
    for densities in stats.norm.pdf(observed.T, table["means"], table["sigmas"]):
        joint = probabilities * densities
        probabilities, log_likelihood = joint / joint.sum() @ transitions, log_likelihood + np.log(joint.sum())
    filtered = process.filter(observed)
    np.testing.assert_allclose(filtered[0][0], probabilities, rtol=1e-9)
    assert filtered[1][0] == pytest.approx(log_likelihood)


def test_a_chain_that_always_alternates_is_forecast_exactly():
    process = process_from({"kind": "markov", "means": [0, 9], "sigmas": [0.01, 0.01], "transitions": [[0, 1], [1, 0]]})
    simulation = process.simulate(streams.SeededStreams([1, 2, 3, 4]), 1000)
    mean, variance, _ = simulation.oracle(991, 9)
    assert np.abs(mean - simulation.values[..., 991:]).max() < 0.05
    np.testing.assert_allclose(variance, 1e-4)


@pytest.mark.parametrize("steps", [1, 2, 3, 15, 16, 17, 101])
def test_recurrence_at_every_kind_of_block_boundary(steps):
    coefficients, inputs = np.random.default_rng(steps).normal(size=(2, 3, steps))
    expected = inputs.copy()
    for step in range(1, steps):
        expected[:, step] += coefficients[:, step] * expected[:, step - 1]
    np.testing.assert_allclose(linear_recurrence(coefficients, inputs), expected, atol=1e-12)
