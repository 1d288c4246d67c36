"""Rings, weightings, a plan's profiles and robust summaries, each against a loop or SciPy."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from stresscast_domain.layout import Cell
from stresscast_domain.plan import parse_plan
from stresscast_domain.selection import Selection
from stresscast_evaluator.inference.adaptation import AdaptationScores, adaptation_report
from stresscast_evaluator.inference.plan_profiles import build_plan_profiles
from stresscast_evaluator.inference.plans import evaluate_plan
from stresscast_evaluator.ranking.atlas import build_atlas
from stresscast_evaluator.ranking.entries import Entry, ScoresInMemory
from stresscast_evaluator.ranking.leaderboard import Ranking
from stresscast_evaluator.ranking.weightings import compare_weightings
from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scoring.scorer import lead_means
from stresscast_evaluator.stats.robust import summarise_robustly
from tests.evaluator.batches import LAYOUT, by_arm, random_scores, replicate_values, scores_from
from tests.evaluator.results import assert_round_trips

MODELS = {f"m{seed}": random_scores(LAYOUT, seed) for seed in range(24)}
PLAN = b"""
name = "plan"
batches = [{ name = "a", suite = "made-up" }, { name = "b", suite = "made-up" }]
[[contrasts]]
name = "late-less-early"
direction = "positive"
terms = [
    { weight = 2, models = ["m", "n"], mechanism = "trend", leads = "13-16" },
    { weight = -2, models = ["m", "n"], mechanism = "trend", leads = "1-4" },
]
[[contrasts]]
name = "mixed"
direction = "two-sided"
terms = [
    { weight = -1, models = ["m"], mechanism = "trend", leads = "5-8" },
    { weight = 3, models = ["n"], mechanism = "switching", leads = "5-8", origin = 200 },
    { models = ["n"], mechanism = "switching", horizon = 6 },
]
"""


def ranking_of(models):
    return Ranking(LAYOUT, [Entry(id=name, model=name) for name in models], ScoresInMemory(models))


def test_a_ring_needs_scipys_interval_to_exclude_zero():
    atlas, found = build_atlas(ranking_of(MODELS), Selection(leads=(3, 9)), signs=True), set()
    for panel, metric in product(atlas.mechanisms, ("delta_mse", "delta_oracle_distance", "delta_smse")):
        selection = Selection(mechanisms=(panel.name,), leads=(3, 9))
        tests = [stats.ttest_1samp(replicate_values(one, LAYOUT, selection, metric), 0) for one in MODELS.values()]
        assert list(panel.signs[metric]) == [np.sign(test.statistic) * (test.pvalue < 0.05) for test in tests]
        found |= set(panel.signs[metric])
    assert found == {-1, 0, 1}
    assert_round_trips(atlas)


def test_rounding_error_gets_no_ring():
    scores = scores_from(LAYOUT, oracle_distance=by_arm(1.0, 1 + 1e-13))
    assert build_atlas(ranking_of({"m": scores}), signs=True).mechanisms[0].signs["delta_oracle_distance"] == (0,)


def test_each_weighting_matches_a_loop():
    result = compare_weightings(ranking_of(MODELS), Selection(leads=(3, 4), horizons=(6,)))
    expected = {
        "uniform": ((1, 1, 1), (1, 16)),
        "short-lead": ((1, 1, 1), (1, 2)),
        "long-lead": ((1, 1, 1), (9, 16)),
        "trend-heavy": ((4, 1, 1), (1, 16)),
        "tail-heavy": ((1, 1, 4), (1, 16)),
        "regime-heavy": ((1, 4, 1), (1, 16)),
    }
    values = {}
    for weighting, (name, (weights, leads)) in zip(result.weightings, expected.items(), strict=True):
        parts = [Selection(mechanisms=(one.name,), leads=leads) for one in LAYOUT.mechanisms]
        changes = [
            [replicate_values(MODELS[model], LAYOUT, part, "delta_oracle_distance").mean() for part in parts]
            for model in result.models
        ]
        values[name] = np.average(changes, axis=1, weights=weights)
        assert (weighting.name, list(weighting.ranks)) == (name, stats.rankdata(values[name]).tolist())
        assert weighting.values == pytest.approx(values[name])
        assert weighting.scores == pytest.approx(stats.zscore(values[name], ddof=1))
    correlations = [stats.spearmanr(values[one.first], values[one.second]).statistic for one in result.agreements]
    assert len(correlations) == 15 and [one.spearman for one in result.agreements] == pytest.approx(correlations)
    assert f"from {min(correlations):.2f}" in result.sentence and f"{np.median(correlations):.2f}" in result.sentence
    assert list(result.weightings[0].ranks) == list(range(1, 25))
    assert_round_trips(result)


@pytest.mark.parametrize("count", [0, 1, 2])
def test_models_that_do_not_differ_have_no_agreement(count):
    result = compare_weightings(ranking_of({f"copy{number}": MODELS["m0"] for number in range(count)}))
    assert result.weightings[0].scores == (0,) * count and "too few" in result.sentence
    assert_round_trips(result)


def test_a_plans_profiles_add_up_to_its_effects():
    plan, layouts = parse_plan(PLAN), dict.fromkeys("ab", LAYOUT)
    scores = {"a": {"m": MODELS["m0"], "n": MODELS["m1"]}, "b": {"m": MODELS["m2"], "n": MODELS["m3"]}}
    result = evaluate_plan(plan, layouts, scores)
    found = build_plan_profiles(plan, result, layouts, scores)
    assert [len(profiles) for profiles in found.contrasts.values()] == [1, 2]
    for contrast in result.contrasts:
        for test in (*contrast.batches, contrast.pool):
            parts = [
                leads.weight * np.mean(one.batches.get(test.name, one.pool).values[leads.first - 1 : leads.last])
                for one in found.contrasts[contrast.name]
                for leads in one.locked
            ]
            assert sum(parts) == pytest.approx(test.effect)
    # A curve that stands for one run of leads has the sign and the size of the effect beside it.
    assert found.contrasts["mixed"][0].formula.startswith("− Δ(m; trend) + 3 Δ(n;")
    (profile,) = found.contrasts["late-less-early"]
    base, shift = np.mean([one["oracle_distance"][Cell("trend", 16)] for one in scores["b"].values()], axis=0)
    assert profile.batches["b"].values == pytest.approx((shift - base).mean(axis=(0, 1)))
    assert_round_trips(found)

    del scores["a"]["n"]
    (part,) = build_plan_profiles(plan, evaluate_plan(plan, layouts, scores), layouts, scores).contrasts[
        "late-less-early"
    ]
    assert (list(part.batches), part.pool) == (["b"], None)


@pytest.mark.parametrize(("count", "worst"), [(1, 1), (100, 1), (540, 6)])
def test_a_robust_summary_matches_scipy(count, worst):
    errors = np.random.default_rng(count).lognormal(sigma=3, size=count)
    found = summarise_robustly(errors)
    assert (found.mean, found.median, found.trimmed_mean, found.maximum, found.top_share) == pytest.approx(
        (
            errors.mean(),
            np.median(errors),
            stats.trim_mean(errors, 0.05),
            errors.max(),
            sum(sorted(errors)[-worst:]) / errors.sum(),
        )
    )


def test_the_random_arm_is_summarised_over_the_selected_forecasts():
    selection = Selection(arms=("shift",), origins=(200,), horizons=(16,), leads=(2, 5))
    variants = AdaptationScores(MODELS["m0"], MODELS["m1"], MODELS["m2"])
    (row,) = adaptation_report({"m": variants}, LAYOUT, selection).rows
    errors = [
        MODELS["m2"]["mse"][Cell(one.name, 16)][1, seed, 1, 1:5].mean()
        for one in LAYOUT.mechanisms
        for seed in range(10)
    ]
    found = row.errors["random"]
    assert (found.count, found.median, found.mean) == pytest.approx((30, np.median(errors), row.random.mse))
    assert f"a median of {np.median(errors):.3g}" in row.sentence


def test_a_metric_read_from_its_means_keeps_its_values_and_loses_only_its_intervals():
    scores = random_scores(LAYOUT, extra=("coverage",))
    selection, means = Selection(leads=(3, 9), origins=(100,)), lead_means({"coverage": scores["coverage"]})
    whole, brief = (build_report(scores, LAYOUT, selection, means=given).overall.shift for given in ({}, means))
    assert brief.coverage == pytest.approx(whole.coverage)
    assert brief.intervals == {name: span for name, span in whole.intervals.items() if name != "coverage"}
