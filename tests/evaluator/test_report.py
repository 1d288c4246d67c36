from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from stresscast_domain.arrays import MAX_MAGNITUDE, Forecasts
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import DECILES
from stresscast_domain.layout import Cell
from stresscast_domain.selection import Selection
from stresscast_evaluator.reports.profiles import build_profiles
from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scoring.metrics import METRICS
from stresscast_evaluator.scoring.scorer import score
from stresscast_evaluator.stats.replicates import Interval
from tests.evaluator.batches import (
    LAYOUT,
    SELECTIONS,
    by_arm,
    layout_of,
    mechanism,
    oracle_forecasts,
    random_forecasts,
    random_scores,
    random_truth,
    replicate_values,
    scores_from,
)
from tests.evaluator.results import assert_round_trips, assert_t_interval

SCORES = random_scores(LAYOUT)
ONE = layout_of(mechanism("only"))
WOBBLE = np.linspace(-1, 1, 10)


def attribute(added_risk, added_distance, layout=ONE):
    scores = scores_from(
        layout, environmental_risk=by_arm(5, 5 + added_risk), oracle_distance=by_arm(5, 5 + added_distance)
    )
    report = build_report(scores, layout)
    assert_round_trips(report)
    return report.mechanisms[0]


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize("metric", ["mse", "oracle_distance", "smse", "environmental_risk", "expected_risk"])
def test_figures_and_intervals_match_a_loop_and_scipy(selection, metric):
    report = build_report(SCORES, LAYOUT, selection)
    found = [(report.summary, metric, selection), (report.overall, f"delta_{metric}", selection)]
    for each in report.mechanisms:
        own = replace(selection, mechanisms=(each.name,))
        found += [(each, f"delta_{metric}", own), (each.shift, metric, replace(own, arms=("shift",)))]
    for figures, name, within in found:
        expected = replicate_values(SCORES, LAYOUT, within, name)
        assert_t_interval(getattr(figures, name), figures.intervals[name], expected)


def test_smse_as_a_ratio_of_means_is_taken_within_each_cell():
    cells = [Cell("switching", 6), Cell("switching", 16)]
    base, shift = np.mean(
        [
            SCORES["mse"][cell].mean(axis=(1, 2, 3)) / SCORES["environmental_risk"][cell].mean(axis=(1, 2, 3))
            for cell in cells
        ],
        axis=0,
    )
    found = build_report(SCORES, LAYOUT).mechanisms[1]
    assert (found.base.smse_ratio_of_means, found.delta_smse_ratio_of_means) == pytest.approx((base, shift - base))


def test_the_fractions_interval_ends_where_scipys_t_test_starts_to_reject():
    rng = np.random.default_rng(0)
    risk, distance = rng.normal(1, 0.3, 10), rng.normal(0.2, 0.1, 10)
    found = attribute(risk, distance)
    assert found.fraction == pytest.approx(distance.mean() / (risk + distance).mean())
    interval = found.intervals["fraction"]
    assert interval.low < found.fraction < interval.high
    for end in (interval.low, interval.high):
        assert stats.ttest_1samp(distance - end * (risk + distance), 0).pvalue == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("risk", "distance", "diagnosis", "words", "has_fraction"),
    [
        (0.97, 0.03 + WOBBLE / 100, "environment", "97% of the added error (+1) is a less predictable future", True),
        (0.997, 0.003, "environment", "99.7% of the added error", True),
        (0.2, 0.8 + WOBBLE / 10, "distance", "80% of the added error (+1) is a forecast farther from", True),
        (0, 1 + WOBBLE / 10, "distance", "All of the added error (+1) is a forecast farther", True),
        (1, -0.01 + WOBBLE / 10, "environment", "All of the added error (+0.99) is a less predictable", True),
        (1, -0.01 + WOBBLE / 2, "environment", "Most or all of the added error (+0.99) is a less", True),
        (1, 0.3 + WOBBLE / 2, "environment", "predictable future (95% interval 65% to 94%).", True),
        (1, 1 + WOBBLE, "mixed", "about 50% of it is a less predictable future, but the interval cannot tell", True),
        (1, -0.3 + WOBBLE / 10, "opposed", "risk rises by 1 and oracle distance falls by 0.3, so", True),
        (1, -3 + WOBBLE / 10, "opposed", "expected error falls by 2", False),
        (0, -1 + WOBBLE / 10, "improved", "Expected error falls by 1", False),
        (0, 0.1 + WOBBLE, "inconclusive", "cannot tell whether expected error rises or falls", False),
        (0, WOBBLE / 4, "inconclusive", "Expected error changes by less than 2%, if at all", False),
        (0, 0, "unchanged", "Nothing changes", False),
        (0, 1e-14, "unchanged", "Nothing changes", False),
    ],
)
def test_the_sentence_says_what_the_intervals_allow(risk, distance, diagnosis, words, has_fraction):
    found = attribute(risk, distance)
    assert (found.diagnosis, found.fraction is not None) == (diagnosis, has_fraction)
    assert words in found.sentence


def test_an_absurd_forecast_does_not_hide_a_change_in_environmental_risk():
    scores = scores_from(ONE, environmental_risk=by_arm(1, 1.25), oracle_distance=1e12)
    assert "environmental risk rises by 0.25" in build_report(scores, ONE).overall.sentence


def test_one_replicate_gives_no_interval_and_no_fraction():
    layout = layout_of(mechanism("only", replicates=(1,)))
    found = attribute(1, 1, layout)
    assert (found.intervals, found.base.intervals, found.fraction, found.delta_expected_risk) == ({}, {}, None, 2)
    assert "One replicate" in found.sentence
    assert build_profiles(random_scores(layout), layout).mechanisms[0].base["mse"].low is None


def test_intervals_of_squared_errors_are_unreliable_without_a_fourth_moment():
    layout = layout_of(mechanism("t3", finite_fourth_moment=False), mechanism("normal"), mechanism("other"))
    report = build_report(random_scores(layout), layout)
    realized = {"delta_mse", "delta_realized_loss", "delta_smse", "delta_smse_ratio_of_means"}
    heavy, normal, _, overall = (
        {name for name, each in found.intervals.items() if not each.reliable}
        for found in (*report.mechanisms, report.overall)
    )
    assert (heavy, normal, overall) == (realized | {"delta_oracle_distance", "delta_expected_risk"}, set(), realized)
    half = build_report(random_scores(layout), layout, Selection(mechanisms=("t3", "normal")))
    assert not half.summary.intervals["oracle_distance"].reliable
    curves = build_profiles(random_scores(layout), layout).mechanisms[0].change
    assert (curves["delta_oracle_distance"].reliable, curves["delta_environmental_risk"].reliable) == (False, True)


def test_real_noise_gets_centre_distance_and_no_attribution():
    layout = layout_of(mechanism("donor", has_oracle=False), mechanism("normal"))
    scores = scores_from(layout, oracle_distance=by_arm(1, 2 + WOBBLE / 10))
    report = build_report(scores, layout)
    donor, normal = report.mechanisms
    for found in (donor, report.overall):
        assert (found.delta_environmental_risk, found.delta_expected_risk, found.fraction) == (None, None, None)
        assert "centre distance" in found.sentence
        assert (found.distance_name, found.shift.environmental_risk) == ("centre distance", None)
    assert normal.fraction == pytest.approx(1)
    assert "delta_environmental_risk" not in build_profiles(scores, layout).mechanisms[0].change


def test_removable_distance_is_the_excess_over_the_informed_forecaster():
    informed = scores_from(LAYOUT, oracle_distance=0.25)
    summary = build_report(SCORES, LAYOUT, informed=informed).summary
    distance = replicate_values(SCORES, LAYOUT, Selection(), "oracle_distance")
    assert_t_interval(summary.removable_distance, summary.intervals["removable_distance"], distance - 0.25)
    assert summary.removable_share == pytest.approx(1 - 0.25 / distance.mean())
    assert build_report(SCORES, LAYOUT).summary.removable_distance is None


def test_every_registered_metric_reaches_the_report_and_the_profiles():
    layout = replace(LAYOUT, scale_band=1.0)
    truth = random_truth(layout)
    scores = score(truth, layout, [random_forecasts(truth, levels=DECILES)])
    report, profiles = build_report(scores, layout, levels=DECILES), build_profiles(scores, layout)
    names = {name for name, metric in METRICS.items() if not metric.needs_law}
    for name in names:
        assert getattr(report.summary, name) == pytest.approx(
            replicate_values(scores, layout, Selection(), name).mean()
        )
    assert set(profiles.mechanisms[0].shift) == names
    assert report.nominal_coverage == 0.8
    assert_round_trips(profiles)


def test_extreme_scores_stay_finite():
    truth = random_truth(LAYOUT)
    certain = replace(truth, variance=0 * truth.variance, future=truth.mean)
    absurd = Forecasts({16: np.full_like(truth.mean, MAX_MAGNITUDE)})
    for run in (absurd, oracle_forecasts(certain)):
        scores = score(certain, LAYOUT, [run])
        assert_round_trips(build_report(scores, LAYOUT, informed=scores))
        assert_round_trips(build_profiles(scores, LAYOUT))


def test_profiles_give_each_leads_interval():
    selection = Selection(mechanisms=("switching",), origins=(200,), leads=(3, 5))
    [profile] = build_profiles(SCORES, LAYOUT, selection).mechanisms
    assert (profile.horizon, profile.leads) == (16, (3, 4, 5))
    for curve, arms, metric in [
        (profile.change["delta_expected_risk"], (), "delta_expected_risk"),
        (profile.base["smse"], ("base",), "smse"),
    ]:
        expected = replicate_values(SCORES, LAYOUT, replace(selection, arms=arms, leads=(4, 4)), metric)
        assert_t_interval(curve.values[1], Interval(curve.low[1], curve.high[1]), expected)


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (Selection(mechanisms=("garch",)), "no mechanism 'garch' to select. Choose from trend, switching, outliers"),
        (Selection(arms=("both",)), "Choose from base, shift"),
        (Selection(origins=(5,)), "no origin 5 to select. Choose from 100, 200"),
        (Selection(horizons=(7,)), "Choose from 1, 6, 16"),
        (Selection(mechanisms=("outliers",), horizons=(1,)), "Choose from 16"),
        (Selection(mechanisms=("trend", "outliers"), horizons=(1,)), "'outliers' has nothing .* horizons 16"),
        (Selection(leads=(10, 17)), "at most the horizon, 16; got 10-17"),
        (Selection(horizons=(6, 16), leads=(1, 7)), "at most the horizon, 6"),
        (Selection(leads=(0, 3)), "rise from 1"),
    ],
)
def test_a_bad_selection_names_the_valid_choices(selection, message):
    with pytest.raises(InvalidInputError, match=message):
        build_report(SCORES, LAYOUT, selection)


def test_a_report_reads_no_cell_outside_its_selection():
    cell = Cell("switching", 16)
    scores = {name: {cell: cells[cell]} for name, cells in SCORES.items()}
    selection = Selection(mechanisms=("switching",), leads=(1, 2))
    assert build_report(scores, LAYOUT, selection) == build_report(SCORES, LAYOUT, selection)
