"""Pinball loss on leaderboards and in plans, where models send different levels."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from stresscast_domain.arrays import Forecasts
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import DECILES
from stresscast_domain.plan import parse_plan
from stresscast_domain.selection import Selection
from stresscast_evaluator.inference.plans import check_plan, evaluate_plan
from stresscast_evaluator.ranking.entries import Entry, ScoresInMemory
from stresscast_evaluator.ranking.leaderboard import Ranking
from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scoring.scorer import Scorer
from tests.evaluator.real import drawn

DRAW = drawn("discovery", (1, 2, 3))
SCORER = Scorer(DRAW.truth, DRAW.layout, DRAW.laws)
PINBALL = Selection(mechanisms=("trend", "heavy_tails"), leads=(1, 24), loss="pinball")
PLAN = """
name = "p"
batches = [{ name = "b", suite = "discovery" }]
[[contrasts]]
name = "c"
direction = "positive"
terms = [{ models = ["m"], mechanism = "heavy_tails" }]
"""


def scores_of(levels, bias=0.0, spread=1.0):
    point = DRAW.truth.mean + bias
    quantiles = point + spread * np.multiply.outer(stats.norm.ppf(levels), np.sqrt(DRAW.truth.variance))
    return SCORER.score([Forecasts({192: point}, levels, {192: quantiles})])


@pytest.fixture(scope="module")
def ranking():
    # On all deciles `wide` is the worst, and on the median alone the best.
    models = {
        "wide": (DECILES, 0, 4),
        "near": (DECILES, 0.05),
        "far": (DECILES, 0.15),
        "median": ((0.05, 0.5, 0.95), 0.1),
        "outer": ((0.1, 0.9), 0),
        "none": ((0.05, 0.95), 0),
    }
    entries = [Entry(id=name, model=name, levels=model[0]) for name, model in models.items()]
    return Ranking(DRAW.layout, entries, ScoresInMemory({name: scores_of(*model) for name, model in models.items()}))


@pytest.mark.parametrize("metric", ["oracle_distance", "expected_risk", "pinball"])
def test_a_model_is_placed_on_the_levels_that_it_shares(ranking, metric):
    board = ranking.leaderboard(PINBALL, metric)
    rows = [(row.model, row.rank, row.levels) for row in board.rows]
    assert rows == [
        ("outer", 1, (0.1, 0.9)),
        ("near", 1, None),
        ("far", 2, None),
        ("median", 3, (0.5,)),
        ("wide", 3, None),
    ]
    alone = build_report(scores_of((0.5,), 0.1), DRAW.layout, PINBALL).summary
    assert (board.rows[3].value, board.total, board.leader) == (pytest.approx(getattr(alone, metric)), 5, "near")
    assert board.rows[3].levels_note == "ranked on level 0.5 only"
    pages = [ranking.leaderboard(PINBALL, metric, offset=offset, limit=2).rows for offset in range(7)]
    assert pages == [board.rows[offset : offset + 2] for offset in range(7)]


def test_of_two_models_with_the_same_levels_and_place_the_better_comes_first():
    levels = (0.1, 0.5, 0.9)
    scores = {"biased": scores_of(levels, 5), "exact": scores_of(levels)}
    entries = [Entry(id=name, model=name, levels=levels) for name in scores]
    board = Ranking(DRAW.layout, entries, ScoresInMemory(scores)).leaderboard(PINBALL)
    assert [row.model for row in board.rows] == ["exact", "biased"]


def test_a_report_ranks_against_distances_at_its_own_levels(ranking):
    outer = build_report(scores_of((0.1, 0.9), 0.05), DRAW.layout, PINBALL).summary.oracle_distance
    assert ranking.distances(PINBALL, (0.1, 0.9))["near"] == pytest.approx(outer)
    assert ranking.distances(PINBALL, (0.05, 0.5)) == {}


def test_a_plan_takes_a_loss_and_runs_pinball_on_deciles_alone():
    plan, layouts, scores = parse_plan(PLAN + 'loss = "pinball"'), {"b": DRAW.layout}, {"b": {"m": scores_of(DECILES)}}
    assert plan.sha256 != parse_plan(PLAN).sha256 == parse_plan(PLAN + 'loss = "squared"').sha256
    assert parse_plan(plan.definition) == plan
    [result] = evaluate_plan(plan, layouts, scores, {("b", "m")}).contrasts
    report = build_report(scores["b"]["m"], DRAW.layout, replace(PINBALL, leads=(1, 192)))
    assert (result.verdict, result.pool.effect) == (
        "supported",
        pytest.approx(report.mechanisms[1].delta_oracle_distance),
    )
    [result] = evaluate_plan(plan, layouts, scores).contrasts
    assert (result.verdict, result.missing) == ("not run", ("m",))
    for keys, cause in (('loss = "huber"', "no loss 'huber'"), ('loss = "absolute"\nmetric = "mse"', "always squared")):
        with pytest.raises(InvalidInputError, match=cause):
            check_plan(parse_plan(PLAN + keys), layouts)
