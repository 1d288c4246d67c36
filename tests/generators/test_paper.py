"""The built-in suites against the paper's published figures, and the data that gives them."""

import numpy as np
import pytest
from scipy import stats

from stresscast_generators import builtin_suite, draw_open, spectral_radius, var_systems
from tests.generators.catalogue import mechanism_named, rows_by_key


def added_risk(draw, name, horizons):
    rows = rows_by_key(draw)
    risk = {
        arm: np.concatenate([draw.truth.variance[at] for key, at in rows.items() if key[:2] == (name, arm)])
        for arm in ("base", "shift")
    }
    return np.mean([(risk["shift"] - risk["base"])[:, :horizon].mean() for horizon in horizons])


@pytest.fixture(scope="module")
def discovery():
    return draw_open(builtin_suite("discovery"))


@pytest.mark.parametrize(
    ("name", "base", "shift", "risk"),
    [
        ("trend", 0.84035193, 9.03035193, 0),
        ("heavy_tails", 9.03035193, 8.76219046, 0),
        ("garch", 9.35330759, 9.27383801, 0.014678),
        ("switching", 1.51950350, 1.51950350, 0.258295),
        ("outlier_feedback", 10.53035193, 10.73905261, 0.146383),
    ],
)
def test_discovery_last_values_and_added_risk(discovery, name, base, shift, risk):
    rows = rows_by_key(discovery)
    last = [discovery.truth.future[rows[name, arm, 1101, 3904]][0, -1] for arm in ("base", "shift")]
    assert last == pytest.approx([base, shift], abs=1e-8)
    assert added_risk(discovery, name, mechanism_named("discovery", name).horizons) == pytest.approx(risk, abs=1e-6)


def test_oracle_and_naive_rows_of_table_14(discovery):
    truth, cells = discovery.truth, []
    for mechanism in discovery.layout.mechanisms:
        rows = [key.mechanism == mechanism.name for key in truth.keys]
        errors = np.stack([truth.future - truth.mean, truth.future - discovery.tasks.values[:, -1:]])[:, rows]
        cells += [(errors[..., :horizon] ** 2).mean(axis=(1, 2)) for horizon in mechanism.horizons]
    assert 2 * len(cells) == 38
    assert np.mean(cells, axis=0) == pytest.approx([0.2558, 0.4464], abs=5e-5)


def test_table_11():
    seeds = [first + offset for first in (2101, 2201, 2301) for offset in range(10)]
    draw = draw_open(builtin_suite("discovery"), seeds)
    rows = rows_by_key(draw)
    base, shift = (
        np.array([[draw.truth.mean[rows["switching", arm, seed, at]][0] ** 2 for at in (3712, 3904)] for seed in seeds])
        for arm in ("base", "shift")
    )
    for amplitudes, expected in [
        (base[..., :24], (0.550, 0.410, 0.690)),
        (shift[..., :24], (0.261, 0.248, 0.274)),
        ((shift - base)[..., :24], (-0.289, -0.425, -0.153)),
        (base[..., 168:], (0.25, 0.25, 0.25)),
    ]:
        by_seed = amplitudes.mean(axis=(1, 2))
        interval = stats.ttest_1samp(by_seed, 0).confidence_interval()
        assert (by_seed.mean(), *interval) == pytest.approx(expected, abs=5e-4)


def test_relations_last_values_and_added_risk():
    draw = draw_open(builtin_suite("relations"), [3201])
    last = draw.truth.future[rows_by_key(draw)["ring_34", "shift", 3201, 3904]][:, -1]
    assert last == pytest.approx([0.1046153, -0.31688569, -0.52002417, -0.48939474], abs=1e-8)
    for name, risk, tolerance in [
        ("ring_26", 0.0043746, 1e-7),
        ("ring_34", 0.0123485220, 1e-10),
        ("ring_42", 0.0291712, 1e-7),
        ("ring_sign", 0, 1e-15),
        ("block", 0.0123485904, 1e-10),
        ("hub", 0.0123484937, 1e-10),
        ("communities", 0.003110, 1e-6),
    ]:
        assert added_risk(draw, name, [192]) == pytest.approx(risk, abs=tolerance)


def test_spectral_radii():
    expected = {"diagonal": 0.55, "ring": 0.63, "ring_26_shift": 0.71, "ring_34_shift": 0.79, "ring_42_shift": 0.87}
    expected |= {"block_shift": 0.775984, "hub_shift": 0.612599, "communities": 0.54, "communities_shift": 0.68}
    radii = {name: spectral_radius(var_systems()[name].matrix_at(0)) for name in expected}
    assert radii == pytest.approx(expected, abs=1e-6)


def test_controls_have_their_known_answers():
    draw = draw_open(builtin_suite("controls"), [1, 2])
    risks = [added_risk(draw, name, [192]) for name in ("identical", "innovation_scale", "information_gap")]
    assert risks == pytest.approx([0, 0.12, 0], abs=1e-15)
    rows = rows_by_key(draw)
    base, shift = (rows["information_gap", arm, 1, 3904] for arm in ("base", "shift"))
    contexts = draw.tasks.values
    np.testing.assert_array_equal(contexts[shift][0], [*contexts[base][0, :-1], contexts[base][0, -2]])
    np.testing.assert_allclose(draw.truth.mean[shift][0], contexts[base][0, -1] * 0.8 ** np.arange(1, 193))


def test_univariate_holds_discovery():
    assert set(builtin_suite("discovery").mechanisms) < set(builtin_suite("univariate").mechanisms)


def test_factorial_has_the_papers_counts():
    suite = builtin_suite("factorial")
    assert np.bincount([len(mechanism.name.split("_")) for mechanism in suite.mechanisms]).tolist() == [0, 12, 48, 64]
    crossed = mechanism_named("factorial", "fast_rising_loud").shift
    assert (crossed.cycle.period, crossed.centre.intercept, crossed.centre.slope) == (12, 0.5, 0.002)
    assert crossed.scale.sigma == 0.4
    assert draw_open(suite, [1]).layout.scale_band == 2
