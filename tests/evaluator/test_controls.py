"""The controls pass on the real pipeline, and each fails when a fault of its kind is planted before scoring."""

from dataclasses import replace

import numpy as np
import pytest

from stresscast_domain.arrays import Forecasts
from stresscast_domain.errors import InvalidInputError
from stresscast_evaluator.inference.controls import OFFSETS, check_controls
from stresscast_evaluator.scoring.scorer import score
from stresscast_generators import builtin_suite, draw_open
from tests.evaluator.batches import LAYOUT, oracle_forecasts
from tests.evaluator.real import drawn, forecast, scored
from tests.evaluator.results import assert_round_trips


@pytest.fixture
def draw():
    return drawn("controls")


def run_controls(draw, truth=None, point=None):
    """Score AR, or `point` in its place, and the offset oracles against `truth`."""
    truth = truth or draw.truth
    runs = forecast(draw, "ar") if point is None else [Forecasts({192: point})]
    models = {"ar": score(truth, draw.layout, runs), "naive": score(truth, draw.layout, forecast(draw, "naive"))}
    offsets = {offset: score(truth, draw.layout, [oracle_forecasts(draw.truth, offset)]) for offset in OFFSETS}
    return check_controls(models, offsets, draw.layout)


def failures(result):
    assert result.passed == all(row.passed for row in result.rows)
    return {row.control for row in result.rows if not row.passed}


def rows_of(draw, mechanism, arm):
    """Rows in order of replicate and origin, so that the two arms line up."""
    keys = draw.truth.keys
    return sorted((row for row, key in enumerate(keys) if key[:2] == (mechanism, arm)), key=keys.__getitem__)


def ar_point(draw):
    return forecast(draw, "ar")[0].point(192).copy()


def test_every_control_passes(draw):
    result = run_controls(draw)
    assert failures(result) == set()
    assert [row.control for row in result.rows] == [
        *["identical"] * 2,
        "innovation_scale",
        "information_gap",
        *["offset"] * 4,
    ]
    assert result.rows[2].observed.startswith("ΔB = 0.120000, f = 1.")
    assert result.rows[3].observed.startswith("ΔB = 0.000000")
    assert result.rows[3].observed.endswith("f = 100.00%")
    assert_round_trips(result)


def test_a_gap_that_few_seeds_cannot_show_asks_for_more():
    gap = run_controls(draw_open(builtin_suite("controls"), seeds=range(1, 11))).rows[3]
    assert not gap.passed and gap.observed.endswith("more seeds may settle it")


def test_mispaired_replicates_fail_the_null_control_although_they_change_no_mean(draw):
    keys = list(draw.truth.keys)
    first, *_, last = rows_of(draw, "identical", "shift")
    keys[first], keys[last] = keys[last], keys[first]
    assert failures(run_controls(draw, replace(draw.truth, keys=tuple(keys)))) == {"identical"}


def test_a_forecaster_that_is_not_repeatable_fails_the_null_control(draw):
    point = ar_point(draw)
    assert failures(run_controls(draw, point=point + np.random.default_rng(0).normal(0, 1e-6, point.shape))) == {
        "identical"
    }


def test_an_oracle_that_misses_the_change_of_scale_fails_the_scale_control(draw):
    variance = draw.truth.variance.copy()
    variance[rows_of(draw, "innovation_scale", "shift")] = variance[rows_of(draw, "innovation_scale", "base")]
    assert failures(run_controls(draw, replace(draw.truth, variance=variance))) == {"innovation_scale"}


def test_noise_counted_as_distance_fails_the_scale_and_offset_controls(draw):
    assert failures(run_controls(draw, replace(draw.truth, mean=draw.truth.future))) >= {"innovation_scale", "offset"}


def test_a_forecaster_that_sees_the_withheld_value_fails_the_gap_control(draw):
    point = ar_point(draw)
    point[rows_of(draw, "information_gap", "shift")] = point[rows_of(draw, "information_gap", "base")]
    assert failures(run_controls(draw, point=point)) == {"information_gap"}


def test_an_oracle_that_loses_the_withheld_value_too_fails_the_gap_control(draw):
    variance, rows = draw.truth.variance.copy(), rows_of(draw, "information_gap", "shift")
    variance[rows, :-1] = variance[rows, 1:]
    assert failures(run_controls(draw, replace(draw.truth, variance=variance))) == {"information_gap"}


def test_an_oracle_one_lead_out_fails_the_offset_check(draw):
    assert "offset" in failures(run_controls(draw, replace(draw.truth, mean=np.roll(draw.truth.mean, 1, axis=1))))


def test_missing_parts_are_refused_and_never_pass_by_default(draw):
    scores = scored(draw, "ar")
    for models, offsets, layout, message in [
        ({"ar": scores}, dict.fromkeys(OFFSETS, scores), LAYOUT, "no mechanism 'identical'"),
        ({"naive": scores}, dict.fromkeys(OFFSETS, scores), draw.layout, "scores of 'ar'; got naive"),
        ({"ar": scores}, {0.0: scores}, draw.layout, r"offsets 0\.1, 0\.25, 0\.5"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            check_controls(models, offsets, layout)
