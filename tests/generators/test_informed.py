from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from statsmodels.tsa.ar_model import AutoReg

from stresscast_domain.errors import InvalidInputError
from stresscast_generators import builtin_suite, draw_open, draw_sealed, has_informed_forecaster, informed_forecast
from stresscast_generators.informed.likelihoods import noise_log_likelihood
from tests.generators.catalogue import KEY, PROCESSES

DISCOVERY = builtin_suite("discovery")


def distances(draw, forecasts):
    truth = draw.truth
    return (((forecasts - truth.level[:, None]) / truth.scale[:, None] - truth.mean) ** 2).mean(axis=1)


@pytest.fixture(scope="module")
def sealed():
    draw = draw_sealed(DISCOVERY, KEY, 16)
    return draw, informed_forecast(draw.tasks.values, 192, "sealed")


def test_an_open_context_gives_the_oracle_away():
    draw = draw_open(DISCOVERY)
    assert distances(draw, informed_forecast(draw.tasks.values, 192, "open")).max() < 1e-20


def test_it_beats_ar_on_every_sealed_mechanism(sealed):
    draw, forecasts = sealed
    ours = distances(draw, forecasts)
    ar = distances(draw, np.array([AutoReg(x, 12, trend="ct").fit().forecast(192) for x in draw.tasks.values]))
    for mechanism in DISCOVERY.mechanisms:
        rows = [key.mechanism == mechanism.name for key in draw.truth.keys]
        assert 1e-5 < ours[rows].mean() < ar[rows].mean()
    assert ours.mean() < ar.mean() / 10


def test_it_matches_the_posterior_mean_by_quadrature(sealed):
    """On Gaussian trend tasks the level integrates out exactly, which leaves a sum over the scale."""
    draw, forecasts = sealed
    rows = np.flatnonzero([key[:2] == ("trend", "shift") for key in draw.truth.keys])
    line, scales = 0.002 * (np.arange(704) - 255.5), np.geomspace(0.5, 2, 1001)
    exact = []
    for context in draw.tasks.values[rows]:
        noise = (context - context.mean()) / scales[:, None] - line[:512]
        weights = special.softmax(-(noise**2).sum(axis=1) / 0.08 - 511 * np.log(scales))
        exact.append(context.mean() + weights @ scales * line[512:])
    gap = ((forecasts[rows] - exact) / draw.truth.scale[rows, None]) ** 2
    assert gap.mean() < 0.03 * distances(draw, forecasts)[rows].mean()


def test_a_forecast_depends_on_its_own_context_only(sealed):
    draw, forecasts = sealed
    np.testing.assert_allclose(informed_forecast(draw.tasks.values[5:8], 24, "sealed"), forecasts[5:8, :24], atol=1e-8)


def test_likelihoods_match_scipy():
    noise = np.random.default_rng(0).standard_t(2, (3, 50))
    outliers = [stats.norm.logpdf(noise, jump, 0.2) + np.log(p) for jump, p in ((0, 0.95), (1.5, 0.025), (-1.5, 0.025))]
    for name, steps in [
        ("trend-shift", stats.norm.logpdf(noise, scale=0.2)),
        ("heavy_tails-shift", stats.t.logpdf(noise, 3, scale=0.2 / np.sqrt(3))),
        ("outlier_feedback-base", special.logsumexp(outliers, axis=0)),
    ]:
        np.testing.assert_allclose(noise_log_likelihood(PROCESSES[name], noise), steps.sum(axis=1))


def test_each_process_is_likeliest_on_its_own_paths():
    names = ["trend-shift", "heavy_tails-shift", "garch-base", "garch-shift"]
    processes = [PROCESSES[name] for name in (*names, "outlier_feedback-base", "outlier_feedback-shift")]
    noise = np.concatenate([p.sample([1], 4096)[..., 0] - p.centre.path(4096) for p in processes])
    assert np.argmax([noise_log_likelihood(p, noise) for p in processes], axis=0).tolist() == list(range(6))


@pytest.mark.parametrize("kind", ["open", "sealed"])
def test_contexts_of_no_known_process_get_finite_forecasts(kind):
    contexts = [np.zeros(512), np.full(512, 1e12), np.arange(512) * 1e9, np.arange(512) % 2 * 1e11]
    assert np.isfinite(informed_forecast(contexts, 3, kind)).all()


@pytest.mark.parametrize(
    "arguments", [(np.zeros((1, 9)), 1, "open"), (np.full((1, 512), np.nan), 1, "open"), (np.zeros((1, 512)), 1, "x")]
)
def test_refusals(arguments):
    with pytest.raises(InvalidInputError):
        informed_forecast(*arguments)


def test_only_discovery_itself_has_one():
    assert has_informed_forecaster(DISCOVERY)
    assert not has_informed_forecaster(replace(builtin_suite("univariate"), name="discovery"))
