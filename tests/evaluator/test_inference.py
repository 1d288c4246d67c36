"""Intervals and tests against SciPy and statsmodels, and in simulations where the truth is known."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from stresscast_evaluator.stats import significance
from stresscast_evaluator.stats.bootstrap import bootstrap_means, ratio_percentiles
from stresscast_evaluator.stats.replicates import Replicates, estimate_mean, estimate_ratio, simple_sample
from stresscast_evaluator.stats.significance import holm, sign_flip_test, spearman, t_test
from tests.evaluator.batches import mechanism

DIRECTIONS = [("two-sided", "two-sided"), ("positive", "greater"), ("negative", "less")]


def coverage(bounds, truth):
    return np.mean((bounds[0] <= truth) & (truth <= bounds[1]))


@pytest.mark.parametrize(("direction", "alternative"), DIRECTIONS)
@pytest.mark.parametrize("mean", [-0.4, 0.4])
def test_t_and_exact_sign_flip_tests_match_scipy(direction, alternative, mean):
    values = np.random.default_rng(3).normal(mean, 1, 11).round(1)
    expected = stats.ttest_1samp(values, 0, alternative=alternative).pvalue
    assert t_test(estimate_mean(values), simple_sample(11), direction) == pytest.approx(expected)
    flipped = stats.permutation_test((values,), np.mean, permutation_type="samples", alternative=alternative)
    assert sign_flip_test(values, direction) == pytest.approx(flipped.pvalue)


def test_the_sign_flip_test_is_exact_for_a_pool_of_thirty():
    assert sign_flip_test(-np.arange(1.0, 31), "negative") == 2.0**-30
    signs = np.repeat([1.0, -1.0], [21, 9])
    assert sign_flip_test(signs) == pytest.approx(stats.binomtest(21, 30).pvalue)


@pytest.mark.parametrize(("direction", "alternative"), DIRECTIONS)
@pytest.mark.parametrize(("count", "positive"), [(37, 23), (256, 140)])
def test_the_drawn_sign_flip_test_matches_the_binomial(direction, alternative, count, positive):
    signs = np.repeat([1.0, -1.0], [positive, count - positive])
    expected = stats.binomtest(positive, count, alternative=alternative).pvalue
    assert sign_flip_test(signs, direction) == pytest.approx(expected, abs=0.006)


def test_a_drawn_p_value_is_never_zero():
    assert sign_flip_test(np.ones(2_560)) == 1 / 50_000


def test_no_effect_and_rounding_error_give_p_of_one():
    noise = np.full(10, 1e-17)
    assert sign_flip_test(0 * noise) == sign_flip_test(noise, "positive", rounding=1e-12) == 1
    assert t_test(estimate_mean(0 * noise), simple_sample(10)) == 1
    assert t_test(estimate_mean(noise), simple_sample(10), "positive", rounding=1e-12) == 1
    assert t_test(estimate_mean(np.ones(10)), simple_sample(10)) == 0
    assert t_test(estimate_mean(np.ones(1)), simple_sample(1)) is None


@pytest.mark.parametrize("count", [10, 64])
def test_tests_hold_their_level(count, monkeypatch):
    monkeypatch.setattr(significance, "SIGN_FLIP_DRAWS", 399)
    samples = np.random.default_rng(count).normal(size=(2_000, count))
    by_t = [t_test(estimate, simple_sample(count), "positive") for estimate in estimate_mean(samples)]
    for p_values in (by_t, [sign_flip_test(values) for values in samples]):
        assert np.mean(np.array(p_values) <= 0.05) == pytest.approx(0.05, abs=0.015)


def test_holm_matches_statsmodels_and_counts_a_missing_test_as_one():
    p_values = [0.01, 0.04, 0.03, 0.005, 0.04, 0.6]
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
    assert holm([0.02, None]) == [0.04, 1.0]
    assert holm([]) == []


def test_spearman_matches_scipy_with_ties():
    first, second = np.random.default_rng(0).integers(6, size=(2, 24)).astype(float)
    assert spearman(first, second) == pytest.approx(stats.spearmanr(first, second).statistic)
    assert spearman(first, 0 * second) is None


def test_disjoint_seeds_give_welchs_interval():
    rng = np.random.default_rng(0)
    few, many = rng.normal(0, 3, 5), rng.normal(0, 1, 20)
    replicates = Replicates([mechanism("few", replicates=range(5)), mechanism("many", replicates=range(50, 70))])
    difference = replicates.estimate({"few": few}) - replicates.estimate({"many": many})
    sample, expected = replicates.sample(["few", "many"]), stats.ttest_ind(few, many, equal_var=False)
    assert sample.bounds(difference) == pytest.approx(expected.confidence_interval())
    assert t_test(difference, sample) == pytest.approx(expected.pvalue)


@pytest.mark.parametrize(
    ("seeds", "shared"),
    [
        ([range(10)] * 3, 2.0),
        ([range(10)] * 3, 0.0),
        ([range(10), range(9, -1, -1), range(20, 40)], 2.0),
        ([range(20), range(10, 30), range(25, 45)], 2.0),
        ([range(8), range(16), range(32)], 0.0),
    ],
    ids=["shared seeds", "sealed", "some shared, some disjoint", "overlapping", "sealed with different counts"],
)
def test_intervals_over_several_mechanisms_hold_their_coverage(seeds, shared):
    rng = np.random.default_rng(1)
    mechanisms = [mechanism(str(number), replicates=own) for number, own in enumerate(seeds)]
    replicates = Replicates(mechanisms)
    noise_of_seed = shared * rng.normal(size=(10_000, 50))
    total = sum(
        replicates.estimate(
            {each.name: 1 + noise_of_seed[:, each.replicates] + rng.normal(size=(10_000, len(each.replicates)))}
        )
        for each in mechanisms
    )
    sample = replicates.sample(each.name for each in mechanisms)
    assert 0.94 < coverage(sample.bounds(total), 3) < 0.975


def test_a_ratios_interval_holds_its_coverage():
    rng = np.random.default_rng(2)
    variance = rng.gamma(8, size=(5_000, 30))
    error = variance * rng.gamma(20, 0.1, variance.shape)
    ratio = estimate_ratio(estimate_mean(error), estimate_mean(variance), floor=1e-16)
    assert coverage(simple_sample(30).bounds(ratio), 2) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("count", [10, 300])
def test_bootstrap_means_are_paired_and_spread_as_theory_says(count):
    values = np.random.default_rng(0).exponential(size=count)
    means, doubled = bootstrap_means(np.stack([values, 2 * values]), 10_000)
    np.testing.assert_allclose(doubled, 2 * means)
    assert means.mean() == pytest.approx(values.mean(), rel=0.01)
    assert means.std() == pytest.approx(values.std() / count**0.5, rel=0.03)


def test_draws_without_a_ratio_count_against_both_tails():
    numerators, denominators = np.arange(101.0), np.ones(101)
    assert ratio_percentiles(numerators, denominators, (0.05, 0.95)) == [5, 95]
    denominators[50:53] = [0, -1, -1]
    assert ratio_percentiles(numerators, denominators, (0.02, 0.05, 0.95, 0.99)) == [None, 2, 98, None]
