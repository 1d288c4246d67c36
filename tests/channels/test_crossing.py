"""The finding about drift, on simulated series whose truth is known."""

import numpy as np
import pytest
from scipy.signal import lfilter

from stresscast_channels import run_study
from stresscast_channels.measures.correlation import CrossLag
from stresscast_channels.measures.crossing import drift_p_value
from tests.channels.samples import QUICK

ROWS, CHANNELS, HORIZON, DRAWS = 2000, 8, 96, 100


def slow(rng, memory, channels=CHANNELS):
    return lfilter([1], [1, -memory], rng.standard_normal((ROWS, channels)), axis=0)


def fading_ring(rng):
    values = rng.standard_normal((ROWS, CHANNELS))
    transition = 0.5 * np.eye(CHANNELS) + 0.45 * np.roll(np.eye(CHANNELS), 1, axis=1)
    for row in range(1, ROWS):
        values[row] += transition @ values[row - 1]
    return values


def crossing(rng):
    """One source leads each target by a row, and another, with the opposite sign, by the horizon."""
    shocks = rng.standard_normal((ROWS + HORIZON, CHANNELS))
    near, far = shocks[HORIZON - 1 : -1], shocks[:-HORIZON]
    return shocks[HORIZON:] + 0.4 * np.roll(near, 1, axis=1) - 0.4 * np.roll(far, 3, axis=1)


WITHOUT_DRIFT = {
    "white noise": lambda rng: slow(rng, 0),
    "slow channels": lambda rng: slow(rng, 0.99),
    "random walks": lambda rng: slow(rng, 1),
    "one factor": lambda rng: slow(rng, 0.99, 1) * np.linspace(0.05, 0.5, CHANNELS) + slow(rng, 0.9),
    "fading ring": fading_ring,
}


def rejections(draw):
    series = (draw(np.random.default_rng(seed)) for seed in range(DRAWS))
    return sum(drift_p_value(CrossLag(values, 168), HORIZON, 2) <= 0.025 for values in series)


@pytest.mark.parametrize("name", WITHOUT_DRIFT)
def test_chance_is_rarely_taken_for_drift(name):
    assert rejections(WITHOUT_DRIFT[name]) <= 6


def test_sources_that_cross_are_found():
    assert rejections(crossing) >= 95


@pytest.mark.parametrize(("draw", "clear"), [(fading_ring, False), (crossing, True)])
def test_the_findings_follow_the_test_and_not_the_interval(draw, clear):
    study = run_study(draw(np.random.default_rng(1)), None, QUICK | {"horizons": [HORIZON], "models": []})
    (result,) = study.horizons
    assert result.related.drifts[0].adjusted.low > 0
    own, overall = (next(one.text for one in part.findings if one.topic == "related") for part in (result, study))
    assert ("do not clearly change" not in own) == clear
    assert overall.startswith(f"At {clear:d} of 1 horizon")
