"""Laws against SciPy's distributions, and tabulated ones against long simulations."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

from stresscast_domain.forecast import DECILES
from stresscast_evaluator.scoring.oracle import Distribution
from stresscast_generators import builtin_suite, draw_open, draw_sealed, redraw_laws
from stresscast_generators.processes import composed
from stresscast_generators.processes.laws import NormalLaw, NormalMixtureLaw, SampleLaw, SkewNormalLaw, StudentLaw
from stresscast_generators.processes.tabulated import TabulatedLaw, VarianceGrid, outcomes_of, tabulate
from stresscast_generators.streams import SeededStreams
from tests.generators.catalogue import KEY, PROCESSES, process_from

LEVELS = np.array(DECILES)[:, None, None, None]
Z = np.array([-4, -1.2, 0, 0.3, 2.5])


def pinball_risk(law, horizon):
    """At the deciles, for variance 1: `[path, lead]`."""
    quantiles = law.quantile(LEVELS + np.zeros(horizon))
    return (law.shortfall(quantiles) - LEVELS * quantiles).mean(axis=0)[:, 0]


def sampled_risk(sample):
    return np.mean(
        [
            np.mean((tau - (sample < q)) * (sample - q))
            for tau, q in zip(DECILES, np.quantile(sample, DECILES), strict=True)
        ]
    )


@pytest.mark.parametrize(
    ("law", "reference"),
    [
        (NormalLaw(), stats.norm()),
        (StudentLaw(3), stats.t(3)),
        (StudentLaw(30), stats.t(30)),
        (SkewNormalLaw(5), stats.skewnorm(5)),
        (SkewNormalLaw(-1), stats.skewnorm(-1)),
        (NormalMixtureLaw(np.array([0.3, 0.7]), np.array([2.0, 2.0]), np.array([3.0, 3.0])), stats.norm(2, 3)),
    ],
)
def test_closed_forms_follow_scipy(law, reference):
    mean, deviation = reference.mean(), reference.std()
    np.testing.assert_allclose(law.cdf(Z), reference.cdf(mean + deviation * Z), atol=1e-10)
    integrals = [integrate.quad(reference.cdf, -np.inf, mean + deviation * z)[0] / deviation for z in Z]
    np.testing.assert_allclose(law.shortfall(Z), integrals, atol=1e-7)
    levels = np.array([0.001, 0.1, 0.5, 0.97])
    np.testing.assert_allclose(mean + deviation * law.quantile(levels), reference.ppf(levels), atol=1e-6)


def test_a_sample_is_its_own_law():
    law = SampleLaw((1.0, -1.0, -1.0, 1.0))
    assert law.cdf(Z).tolist() == [0, 0, 0.5, 0.5, 1]
    assert law.shortfall(Z).tolist() == pytest.approx([0, 0, 0.5, 0.65, 2.5])
    assert law.quantile(np.array([0.1, 0.5, 0.6])).tolist() == [-1, -1, 1]


def simulate_onwards(process, variance, leads, paths=400_000):
    """Y less its mean at each of `leads`, by a plain loop from the variance at the origin."""
    generator, scale, events = np.random.default_rng(0), process.scale, process.events
    variance, level = np.full(paths, variance), 0.0
    for lead in range(1, max(leads) + 1):
        noise, jump = np.sqrt(variance) * generator.standard_normal(paths), 0.0
        if events.kind != "none":
            side = generator.random(paths)
            jump = events.size * ((side < events.probability / 2) * 1.0 - (side > 1 - events.probability / 2))
        level = getattr(events, "persistence", 0) * level + jump
        if lead in leads:
            yield noise + level
        if scale.kind == "garch":
            variance = scale.omega + scale.alpha * noise**2 + scale.beta * variance
        elif scale.kind == "feedback":
            variance = scale.sigma**2 + scale.persistence * (variance - scale.sigma**2) + scale.gain * jump**2


FEEDBACK_LEVEL = {
    "scale": {"kind": "feedback", "sigma": 0.1, "persistence": 0.9, "gain": 0.5},
    "events": {"kind": "level", "probability": 0.05, "size": 1, "persistence": 0.95},
}


@pytest.mark.parametrize(
    "process",
    [
        *map(PROCESSES.get, ("garch-shift", "outlier_feedback-shift", "level_persistent-shift")),
        process_from(FEEDBACK_LEVEL),
    ],
)
def test_a_tabulated_risk_is_within_half_a_percent(process):
    leads = (1, 2, 12, 110)
    _, variance, law = process.simulate(SeededStreams(range(20)), 500).oracle(390, 110)
    wildest = variance[:, 0, 0].argmax()
    risks = (np.sqrt(variance[:, 0]) * pinball_risk(law, 110))[wildest, np.subtract(leads, 1)]
    samples = simulate_onwards(process, variance[wildest, 0, 0] - process.events.jump_variance, leads)
    np.testing.assert_allclose(risks, list(map(sampled_risk, samples)), rtol=0.005)


def test_any_noise_passes_through_a_linear_filter():
    """Resampled, skewed residuals in an autoregression whose responses change sign."""
    residuals = np.random.default_rng(1).exponential(size=5_000)
    residuals = (residuals - residuals.mean()) / residuals.std()
    noise, responses = SampleLaw(tuple(residuals)), 0.8 ** np.arange(12) * np.cos(np.arange(12))
    shocks, chances = outcomes_of(noise)
    variances = np.cumsum(responses**2)[None]

    def first(x):
        return np.array([[noise.shortfall(x)], [noise.cdf(x)]])

    table = tabulate(
        VarianceGrid.between(1, 1), first, chances[:, None, None], shocks[:, None], responses[1:], variances
    )
    risks = np.sqrt(variances) * pinball_risk(TabulatedLaw(lambda: table, np.ones((1, 1, 1))), 12)
    sums = (np.random.default_rng(2).choice(residuals, (400_000, 12)) * responses).cumsum(axis=1)
    np.testing.assert_allclose(risks[0, [0, 1, 11]], [sampled_risk(sums[:, lead]) for lead in (0, 1, 11)], rtol=0.005)


GARCH = {"kind": "garch", "omega": 0.01, "alpha": 0.3, "beta": 0.699}
OUTLIERS = {"kind": "outliers", "probability": 0.1, "size": 2}


@pytest.mark.parametrize(
    "table",
    [
        {"scale": GARCH, "innovation": {"kind": "student_t", "df": 2.1}},
        {"scale": GARCH | {"alpha": 0, "beta": 0}},
        {"scale": {"kind": "stochastic", "sigma": 1, "persistence": 0.999, "volatility": 0.2}, "events": OUTLIERS},
        {"scale": {"kind": "stochastic", "sigma": 1, "persistence": 0, "volatility": 0}},
        {"scale": {"kind": "ramp", "sigma": 1e-6, "final_sigma": 1e6}, "events": OUTLIERS},
        {"scale": {"kind": "feedback", "sigma": 1e-3, "persistence": 0.99, "gain": 10}, "events": OUTLIERS},
        {"scale": {"sigma": 1e-6}, "events": OUTLIERS | {"probability": 1}},
        {"events": OUTLIERS | {"kind": "level", "persistence": 1, "probability": 1e-4, "size": 1000}},
    ],
)
@pytest.mark.parametrize("horizon", [1, 150])
def test_a_table_is_still_a_law_at_extreme_parameters(table, horizon):
    _, variance, law = process_from(table).simulate(SeededStreams(range(8)), 200).oracle(50, horizon)
    oracle = Distribution(np.zeros((8, 1, horizon)), variance, law)
    quantiles, deviation = oracle.quantiles(LEVELS), np.sqrt(variance)
    assert (oracle.cdf(quantiles - 1e-3 * deviation) < LEVELS + 0.01).all()
    assert (oracle.cdf(quantiles + 1e-3 * deviation) > LEVELS - 0.01).all()
    # Scarf's bound holds for every law with this mean and variance.
    shortfalls = oracle.shortfall(quantiles)
    assert (shortfalls > np.maximum(quantiles, 0) - 2e-3 * deviation).all()
    assert (shortfalls < (quantiles + np.hypot(quantiles, deviation)) / 2 + 2e-3 * deviation).all()


def test_drawing_computes_no_table():
    composed._law_table.cache_clear()
    draw = draw_open(builtin_suite("discovery"), [1])
    assert composed._law_table.cache.currsize == 0
    assert sorted(row for rows, _ in draw.laws for row in rows.ravel()) == list(range(20))


@pytest.mark.parametrize("kind", ["open", "sealed"])
def test_a_stored_batch_gets_its_laws_back_unless_the_draw_differs(kind):
    suite = builtin_suite("discovery")
    draw = draw_open(suite, [7, 3]) if kind == "open" else draw_sealed(suite, KEY, 2, histories=True)
    again = redraw_laws(suite, draw.layout, draw.truth, KEY, "1")
    for (rows, law), (same_rows, same_law) in zip(draw.laws, again, strict=True):
        z = np.full((*rows.shape, 192), 0.5)
        assert np.array_equal(rows, same_rows) and np.array_equal(law.cdf(z), same_law.cdf(z))
    assert redraw_laws(suite, draw.layout, replace(draw.truth, future=draw.truth.future + 1e-6), KEY, "1") == ()


@pytest.mark.parametrize(
    "parts",
    [
        {"innovation": {"kind": "student_t", "df": 3}},
        {"scale": {"kind": "garch", "omega": 0.05, "alpha": 0.2, "beta": 0.75}},
    ],
)
def test_a_table_with_memory_has_the_risk_of_simulated_futures(parts):
    process, generator, paths = process_from({"memory": [0.7], **parts}), np.random.default_rng(0), 400_000
    # At the path's first step the noise has no past, and GARCH is at its long-run variance.
    _, variances, law = process.simulate(SeededStreams([1]), 8).oracle(0, 8)
    variance, noise = variances[0, 0, 0], 0.0
    for _ in range(8):
        draws = generator.standard_t(3, paths) / 3**0.5 if "innovation" in parts else generator.standard_normal(paths)
        shock = np.sqrt(variance) * draws
        noise = 0.7 * noise + shock
        variance = variance if "innovation" in parts else 0.05 + 0.2 * shock**2 + 0.75 * variance
    assert pinball_risk(law, 8)[0, -1] * variances[0, 0, -1] ** 0.5 == pytest.approx(sampled_risk(noise), rel=0.005)
