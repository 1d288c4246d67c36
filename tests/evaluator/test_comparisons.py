"""Statistics over several models: comparisons, bounds on f, the omnibus test and adaptation."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import DECILES
from stresscast_domain.layout import Cell, Layout
from stresscast_domain.selection import Selection
from stresscast_evaluator.inference.adaptation import AdaptationScores, adaptation_report
from stresscast_evaluator.inference.bounds import fraction_bounds
from stresscast_evaluator.inference.comparison import check_changes, compare
from stresscast_evaluator.inference.omnibus import omnibus
from stresscast_evaluator.scoring.scorer import score
from stresscast_generators import builtin_suite, draw_sealed
from tests.evaluator.batches import (
    LAYOUT,
    by_arm,
    layout_of,
    mechanism,
    oracle_forecasts,
    random_scores,
    replicate_values,
    scores_from,
)
from tests.evaluator.results import assert_round_trips, assert_t_interval

MODELS = {name: random_scores(LAYOUT, seed, extra=("pinball",)) for seed, name in enumerate("abc")}


@pytest.mark.parametrize("metric", ["mse", "delta_oracle_distance"])
def test_compare_is_scipys_paired_t_test(metric):
    result = compare(MODELS["a"], MODELS["b"], LAYOUT, Selection(leads=(3, 9)), metric)
    for found, mechanisms in [(result.overall, ()), (result.mechanisms[1], ("switching",))]:
        selection = Selection(mechanisms=mechanisms, leads=(3, 9))
        first, second = (replicate_values(MODELS[name], LAYOUT, selection, metric) for name in "ab")
        assert_t_interval(found.difference, found.interval, first - second)
        assert (found.first, found.p_value) == pytest.approx((first.mean(), stats.ttest_rel(first, second).pvalue))
    assert_round_trips(result)


def test_compare_says_who_is_ahead_or_that_it_cannot_tell():
    ahead = scores_from(LAYOUT, oracle_distance=0.5)
    assert " below that of ets" in compare(ahead, MODELS["a"], LAYOUT, names=("ar", "ets")).sentence
    same = compare(ahead, scores_from(LAYOUT, oracle_distance=0.5 + 1e-15), LAYOUT)
    assert (same.overall.p_value, "cannot be told" in same.sentence) == (1, True)


def test_quantile_scores_are_compared_only_at_the_same_levels():
    with pytest.raises(InvalidInputError, match=r"same quantile levels.* second has 0\.01"):
        compare(MODELS["a"], MODELS["b"], LAYOUT, metric="pinball", levels=(DECILES, (0.01,)))
    with pytest.raises(InvalidInputError, match="'second' sent too few quantiles"):
        compare(MODELS["a"], random_scores(LAYOUT), LAYOUT, metric="pinball")


def test_changes_are_tested_with_holms_correction_over_models():
    result = check_changes(MODELS, LAYOUT)
    values = [replicate_values(scores, LAYOUT, Selection(), "delta_expected_risk") for scores in MODELS.values()]
    assert_t_interval(result.rows[2].value, result.rows[2].interval, values[2])
    expected = multipletests(stats.ttest_1samp(values, 0, axis=1).pvalue, method="holm")[1]
    assert [row.p_holm for row in result.rows] == pytest.approx(expected)
    assert_round_trips(result)
    with pytest.raises(InvalidInputError, match="such as delta_mse"):
        check_changes(MODELS, LAYOUT, metric="mse")


def test_bounds_are_scipys_one_sided_percentiles_at_bonferronis_level():
    layout = layout_of(mechanism("ring", (4,), replicates=range(20)))
    rng = np.random.default_rng(0)
    added = rng.exponential([0.01, 0.09], (20, 2))  # [replicate, origin]
    distance = np.stack([0 * added, added])[..., None]
    rising = scores_from(layout, environmental_risk=by_arm(1, 2), oracle_distance=distance)
    result = fraction_bounds(
        {"rising": rising, "flat": scores_from(layout)}, layout, by_origin=True, margin=0.05, method="bootstrap"
    )

    assert [(row.origin, row.within_margin) for row in result.rows] == [
        (100, True),
        (200, False),
        (100, None),
        (200, None),
    ]
    for row, values in zip(result.rows, added.T, strict=False):
        expected = stats.bootstrap(
            (values,),
            lambda sample, axis: sample.mean(axis) / (1 + sample.mean(axis)),
            n_resamples=50_000,
            confidence_level=1 - 0.05 / 4,
            alternative="less",
            method="percentile",
            random_state=rng,
        )
        assert row.fraction == pytest.approx(values.mean() / (1 + values.mean()))
        assert row.upper_bound == pytest.approx(expected.confidence_interval.high, abs=0.1 * expected.standard_error)
    assert_round_trips(result)


@pytest.mark.parametrize(("count", "shape"), [(4, 10), (10, 2), (20, 1)])
def test_the_default_bounds_cover_a_skewed_distance(count, shape):
    layout = layout_of(mechanism("ring", (1,), origins=(1,), replicates=range(count)))
    rows = [
        fraction_bounds(
            {"m": scores_from(layout, environmental_risk=by_arm(1, 1.9), oracle_distance=by_arm(1, 1 + added))}, layout
        ).rows[0]
        for added in np.random.default_rng(count).gamma(shape, 0.1 / shape, (1_000, count))
    ]
    assert fraction_bounds({"m": scores_from(layout)}, layout).draws == 0
    assert 0.94 < np.mean([row.upper_bound >= 0.1 for row in rows]) < 0.997
    assert np.mean([row.interval.low <= 0.1 <= row.interval.high for row in rows]) > 0.94


def test_many_cells_keep_their_own_bounds():
    layout = layout_of(mechanism("few", (4,)), mechanism("many", (4,), replicates=range(30)))
    models = {
        str(number): scores_from(layout, environmental_risk=by_arm(1, 101 - number), oracle_distance=by_arm(0, number))
        for number in range(70)
    }
    for row in fraction_bounds(models, layout, method="bootstrap", draws=100).rows:
        assert row.upper_bound == pytest.approx(int(row.model) / 100)


def test_bounds_refuse_a_margin_in_percent_and_real_noise():
    with pytest.raises(InvalidInputError, match=r"such as 0\.1; got 10"):
        fraction_bounds(MODELS, LAYOUT, margin=10)
    with pytest.raises(InvalidInputError, match="Real noise"):
        fraction_bounds(MODELS, layout_of(mechanism("trend", has_oracle=False)))


def test_the_rounding_error_of_a_sealed_oracle_is_no_effect():
    draw = draw_sealed(builtin_suite("discovery"), bytes(32), 32)
    models = {"oracle": score(draw.truth, draw.layout, [oracle_forecasts(draw.truth)])}
    assert check_changes(models, draw.layout, metric="delta_oracle_distance").rows[0].p_value == 1
    assert omnibus(models, {"oracle": "oracle"}, draw.layout).tests[1].p_value == 1


def test_statistics_of_a_change_refuse_a_single_arm():
    shift = Selection(arms=("shift",))
    for statistic in (fraction_bounds, check_changes, lambda models, *rest: omnibus(models, {}, *rest)):
        with pytest.raises(InvalidInputError, match="takes no arm; got 'shift'"):
            statistic(MODELS, LAYOUT, shift)


def test_the_omnibus_test_matches_eq_20_by_a_loop_over_sign_patterns():
    protocols, model_weights = {"a": "frozen", "b": "frozen", "c": "trained"}, np.array([0.25, 0.25, 0.5])
    result = omnibus(MODELS, protocols, LAYOUT)
    p_values = []
    for test in result.tests:
        cells = np.array(
            [[scores[test.metric][Cell(each.name, 16)] for each in LAYOUT.mechanisms] for scores in MODELS.values()]
        )
        effects = (cells[:, :, 1] - cells[:, :, 0]).mean(axis=3)  # [model, mechanism, replicate, lead]
        statistics = [
            model_weights @ ((effects * np.array(signs)[:, None]).mean(axis=2) ** 2).mean(axis=(1, 2))
            for signs in product([1, -1], repeat=10)
        ]
        p_values.append(np.mean(np.array(statistics) >= statistics[0]))
        assert (test.statistic, test.p_value) == pytest.approx((statistics[0], p_values[-1]))
    assert [test.p_holm for test in result.tests] == pytest.approx(multipletests(p_values, method="holm")[1])
    assert (result.exact, result.sign_patterns, result.cells) == (True, 1024, 144)
    assert_round_trips(result)


def test_the_omnibus_test_holds_its_level_when_leads_and_mechanisms_move_together():
    layout = layout_of(*(mechanism(name, (4,), origins=(1,), replicates=range(8)) for name in "ab"))
    rng = np.random.default_rng(0)
    p_values = []
    for _ in range(400):
        noise = {name: rng.exponential(size=(2, 8, 1, 1)) for name in ("mse", "smse", "oracle_distance")}
        p_values += [
            test.p_value for test in omnibus({"m": scores_from(layout, **noise)}, {"m": "frozen"}, layout).tests
        ]
    assert np.mean(np.array(p_values) <= 0.05) == pytest.approx(0.05, abs=0.018)


def test_the_omnibus_test_holds_its_level_when_sealed_strengths_share_a_base():
    strengths = [
        replace(mechanism(f"m{k}", replicates=tuple(range(12))), horizons=(1,), origins=(1,)) for k in range(6)
    ]
    layout = Layout(
        "swept", "sealed", tuple(replace(one, base_from="m0" if k else None) for k, one in enumerate(strengths))
    )
    rng, rejected = np.random.default_rng(0), 0
    for _ in range(400):
        base, *shifts = rng.chisquare(1, (7, 12, 1, 1))
        cells = {Cell(one.name, 1): np.stack([base, shift]) for one, shift in zip(strengths, shifts, strict=True)}
        scores = dict.fromkeys(("mse", "oracle_distance", "smse", "environmental_risk"), cells)
        rejected += omnibus({"a": scores}, {"a": "trained"}, layout).tests[0].p_value <= 0.05
    assert 8 <= rejected <= 28


@pytest.mark.parametrize(("count", "smallest_p"), [(256, 1e-4), (2_560, 1e-3)])
def test_the_omnibus_test_finds_the_one_metric_that_responds_in_a_large_batch(count, smallest_p):
    layout = layout_of(mechanism("only", (4,), replicates=range(count)), kind="sealed")
    noise = np.random.default_rng(0).exponential(size=(2, count, 2, 4))
    scores = scores_from(layout, mse=noise, oracle_distance=noise + by_arm(0, 0.3), smse=by_arm(1, 1 + 1e-15))
    result = omnibus({"m": scores}, {"m": "frozen"}, layout)
    mse, distance, smse = (test.p_holm for test in result.tests)
    assert (result.exact, mse > 0.05, distance, smse) == (False, True, pytest.approx(3 * smallest_p), 1)
    assert result.tests[0].statistic == pytest.approx(np.mean((noise[1] - noise[0]).mean(axis=(0, 1)) ** 2))


def test_the_adaptation_report_gives_the_repair_and_where_it_came_from():
    rng = np.random.default_rng(0)
    mse, gain = rng.uniform(1, 2, 10), rng.uniform(0.1, 0.5, 10)

    def arm(gained, **quantile_scores):
        return scores_from(
            LAYOUT,
            mse=(mse - gained)[:, None, None],
            oracle_distance=(0.6 - 0.9 * gained)[:, None, None],
            **quantile_scores,
        )

    zero_shot = arm(0 * gain, coverage=0.624, crossing_lead=0.057)
    repaired = AdaptationScores(zero_shot, arm(gain, coverage=0.592, crossing_lead=0.155), random=arm(-gain))
    report = adaptation_report({"repaired": repaired, "same": AdaptationScores(zero_shot, zero_shot)}, LAYOUT)
    row, same = report.rows

    assert_t_interval(row.delta_mse, row.intervals["delta_mse"], -gain)
    assert (row.repair, row.distance_share, row.random.mse) == pytest.approx(
        (gain.mean() / mse.mean(), 0.9, (mse + gain).mean())
    )
    for end in (row.intervals["repair"].low, row.intervals["repair"].high):
        assert stats.ttest_1samp(gain - end * mse, 0).pvalue == pytest.approx(0.05)
    assert (row.p_value, row.p_holm) == (2 / 1024, 4 / 1024)
    for words in ("lowers MSE", "90% of the fall", "coverage goes from 62.4% to 59.2%", "from 5.7% to 15.5%"):
        assert words in row.sentence
    assert (same.repair, same.distance_share, same.p_holm, "cannot tell" in same.sentence) == (0, None, 1, True)
    assert_round_trips(report)
