"""Verdicts where the truth is known. `benchmarks/bench_claims.py` is the whole study."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.bench_claims import HORIZON, LINEAR, VERDICTS, by_t_intervals
from stresscast_domain.arrays import Forecasts
from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scoring.scorer import Scorer
from stresscast_generators import builtin_suite, draw_open
from tests.evaluator.real import drawn

DISCOVERY = builtin_suite("discovery")


def ten_seed_reports(draw, forecasters):
    """Each mechanism's attribution for every forecaster and every ten seeds."""
    scorer, layout = Scorer(draw.truth, draw.layout), draw.layout
    ten = replace(
        layout, mechanisms=tuple(replace(each, replicates=each.replicates[:10]) for each in layout.mechanisms)
    )
    for forecaster in forecasters:
        scores = scorer.score([Forecasts({HORIZON: forecaster(draw.tasks.values)})])
        for start in range(0, len(layout.mechanisms[0].replicates), 10):
            names = ("mse", "smse", "environmental_risk", "oracle_distance")
            part = {name: {cell: each[:, start : start + 10] for cell, each in scores[name].items()} for name in names}
            yield from build_report(part, ten).mechanisms


def test_no_linear_forecaster_gets_a_verdict_on_tails_or_garch_with_the_papers_seeds():
    means = [
        lambda contexts, k=k: contexts[:, -k:].mean(axis=1, keepdims=True).repeat(HORIZON, 1)
        for k in 2 ** np.arange(10)
    ]
    found = [
        each
        for each in ten_seed_reports(drawn("discovery"), [*LINEAR.values(), *means])
        if each.name in ("heavy_tails", "garch")
    ]
    assert {each.diagnosis for each in found} == {"inconclusive"}
    assert any(map(by_t_intervals, found))


@pytest.mark.parametrize("reverse", [False, True], ids=["rough Shift", "rough Base"])
def test_few_fresh_draws_get_a_false_verdict_and_true_ones_are_kept(reverse):
    mechanisms = [
        replace(each, base=each.shift, shift=each.base) if reverse else each for each in DISCOVERY.mechanisms[1:]
    ]
    suite = replace(DISCOVERY, mechanisms=tuple(mechanisms), length=1088, origins=(704, 896))
    found = list(ten_seed_reports(draw_open(suite, tuple(range(200))), list(LINEAR.values())[1:4]))
    unchanged = [each for each in found if each.name in ("heavy_tails", "garch")]
    assert (
        np.mean([each.diagnosis in VERDICTS for each in unchanged])
        <= 0.07
        < np.mean(list(map(by_t_intervals, unchanged)))
    )
    if not reverse:
        changed = [each for each in found if each.name in ("switching", "outlier_feedback")]
        assert sum(each.diagnosis in VERDICTS for each in changed) >= 0.97 * sum(map(by_t_intervals, changed))
