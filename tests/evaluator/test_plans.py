import json

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.plan import parse_plan, shipped_plan
from stresscast_domain.selection import Selection
from stresscast_evaluator.inference.plans import check_plan, evaluate_plan
from tests.evaluator.batches import LAYOUT, by_arm, layout_of, mechanism, random_scores, replicate_values, scores_from
from tests.evaluator.results import assert_round_trips, assert_t_interval

PLAN = """
name = "mine"

[[batches]]
name = "a"
suite = "discovery"

[[batches]]
name = "b"
suite = "discovery"
pairs = 10

[[contrasts]]
name = "late"
direction = "positive"
terms = [{ models = ["ar"], mechanism = "trend", leads = "9-16" }]
"""
LAYOUTS = {"a": LAYOUT, "b": LAYOUT}
WOBBLE = np.linspace(-1, 1, 10)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"trend"', '"garch"', "Contrast 'late' does not fit batch 'a'.* Choose from trend"),
        ("9-16", "9-17", "at most the horizon, 16"),
        ('name = "late"', 'name = "late"\nmetric = "pinball"', "one of oracle_distance, mse"),
    ],
)
def test_a_plan_that_does_not_fit_its_suite_is_refused_before_locking(old, new, message):
    with pytest.raises(InvalidInputError, match=message):
        check_plan(parse_plan(PLAN.replace(old, new)), LAYOUTS)


def test_the_shipped_plan_computes_eqs_9_to_12():
    plan = shipped_plan("paper")
    assert [(batch.seeds[0], len(batch.seeds)) for batch in plan.batches] == [(2101, 10), (2201, 10), (2301, 10)]
    layout = layout_of(mechanism("trend", (24, 192)), mechanism("switching", (24, 192)))
    scores = {
        batch.name: {model: random_scores(layout, 10 * number + seed) for seed, model in enumerate(batch.forecasters)}
        for number, batch in enumerate(plan.batches)
    }
    result = evaluate_plan(plan, dict.fromkeys(scores, layout), scores)

    def profile(model, name, leads=(169, 192)):
        selection = Selection(mechanisms=(name,), leads=leads)
        return np.array(
            [replicate_values(each[model], layout, selection, "delta_oracle_distance") for each in scores.values()]
        )

    def interaction(first, second):
        return (
            profile(first, "trend")
            - profile(first, "switching")
            - profile(second, "trend")
            + profile(second, "switching")
        )

    panel = ("ar", "chronos-2", "timesfm", "tsmixer")
    hypotheses = [
        (interaction("chronos-2", "timesfm"), "two-sided"),
        (profile("tsmixer", "trend") - profile("tsmixer", "trend", (1, 24)), "greater"),
        (np.mean([profile(model, "switching", (1, 24)) for model in panel], axis=0), "greater"),
        (np.mean([profile(model, "switching") for model in panel], axis=0), "less"),
        (interaction("segrnn", "nonstationary-transformer"), "two-sided"),
    ]
    for column in range(4):
        samples = [([*values, values.ravel()][column], alternative) for values, alternative in hypotheses]
        outcomes = [(*contrast.batches, contrast.pool)[column] for contrast in result.contrasts]
        for outcome, (values, _) in zip(outcomes, samples, strict=True):
            assert outcome.values == pytest.approx(values)
            assert_t_interval(outcome.effect, outcome.interval, values)
        p_values = [stats.ttest_1samp(values, 0, alternative=alternative).pvalue for values, alternative in samples]
        expected = [*multipletests(p_values[:4], method="holm")[1], p_values[4]]
        assert [outcome.p_t_holm for outcome in outcomes] == pytest.approx(expected)
    assert result.reproduction
    assert result.contrasts[1].formula.startswith(
        "Δ(tsmixer; trend; leads 169–192) − Δ(tsmixer; trend; leads 1–24) > 0"
    )
    assert_round_trips(result)


def with_effects(**effects):
    return {
        name: {"ar": scores_from(LAYOUT, oracle_distance=by_arm(9, 9 + effect))} for name, effect in effects.items()
    }


@pytest.mark.parametrize(
    ("direction", "first", "second", "verdict"),
    [
        ("positive", 1 + WOBBLE, 1 + WOBBLE, "supported"),
        ("two-sided", -1 + WOBBLE, -1 + WOBBLE, "supported"),
        ("negative", 1 + WOBBLE, 1 + WOBBLE, "opposite"),
        ("positive", 1 + WOBBLE, 0.2 + WOBBLE, "batch-limited"),
        ("positive", WOBBLE, WOBBLE, "not replicated"),
        ("two-sided", 1 + WOBBLE, -1 + WOBBLE, "not replicated"),
        ("positive", 1e-14, 1e-14, "not replicated"),
        ("negative", 1e-14, 1e-14, "not replicated"),
    ],
)
def test_verdicts(direction, first, second, verdict):
    result = evaluate_plan(parse_plan(PLAN.replace("positive", direction)), LAYOUTS, with_effects(a=first, b=second))
    assert (result.contrasts[0].verdict, result.reproduction) == (verdict, False)


def test_table_3s_intervals_give_its_corrected_p_values_and_verdicts():
    """Each batch's ten values are made up to have the mean and the interval that the paper prints."""
    table = {
        "H1": ("two-sided", "primary", [(-0.074, 0.321), (-0.322, 0.195), (-0.210, 0.235)]),
        "H2": ("positive", "primary", [(-0.021, 0.026), (-0.085, 0.010), (-0.075, 0.052)]),
        "H3": ("positive", "primary", [(-0.230, -0.026), (-0.215, -0.112), (-0.280, -0.110)]),
        "H4": ("negative", "primary", [(-0.509, -0.248), (-0.474, -0.227), (-0.491, -0.268)]),
        "H5": ("two-sided", "own", [(-0.133, 0.011), (-0.163, -0.000213), (-0.520, 0.058)]),
    }
    unit = WOBBLE / (stats.sem(WOBBLE) * stats.t.ppf(0.975, 9))
    contrasts, scores = [], {batch: {} for batch in "abc"}
    for name, (direction, family, intervals) in table.items():
        terms = [{"models": [name], "mechanism": "trend"}]
        contrasts.append({"name": name, "direction": direction, "family": family, "terms": terms})
        for batch, (low, high) in zip("abc", intervals, strict=True):
            effect = (high + low) / 2 + (high - low) / 2 * unit
            scores[batch][name] = scores_from(LAYOUT, oracle_distance=by_arm(9, 9 + effect))
    batches = [{"name": batch, "suite": "discovery"} for batch in scores]
    plan = parse_plan(json.dumps({"name": "table-3", "batches": batches, "contrasts": contrasts}))
    results = evaluate_plan(plan, dict.fromkeys(scores, LAYOUT), scores).contrasts

    assert [each.verdict for each in results] == [*["not replicated"] * 2, "opposite", "supported", "batch-limited"]
    in_batch_a = [each.batches[0].p_t_holm for each in results]
    assert in_batch_a == pytest.approx([0.574, 0.844, 0.990, 2.05e-4, 0.087], rel=0.04)
    assert (results[4].pool.interval.low, results[4].pool.interval.high) == pytest.approx((-0.219, -0.030), abs=1e-3)


def test_a_contrast_that_has_not_run_counts_as_p_of_one_in_its_family():
    waiting = (
        '[[contrasts]]\nname = "waiting"\ndirection = "negative"\nterms = [{ models = ["new"], mechanism = "trend" }]'
    )
    plan = parse_plan(PLAN + waiting)
    late, absent = evaluate_plan(plan, LAYOUTS, with_effects(a=2 + WOBBLE, b=2 + WOBBLE)).contrasts
    assert (absent.verdict, absent.missing, absent.pool.effect, absent.pool.p_t_holm) == ("not run", ("new",), None, 1)
    assert (late.pool.p_t_holm, late.batches[0].p_sign_flip_holm) == (2 * late.pool.p_t, 2 / 1024)

    late, _ = evaluate_plan(plan, {"a": LAYOUT}, with_effects(a=2 + WOBBLE)).contrasts
    assert (late.verdict, late.batches[0].effect, late.pool.effect) == ("not run", pytest.approx(2), None)
