"""The forecasters on the built-in suites, through the runner."""

from dataclasses import replace

import numpy as np
import pytest

from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scoring.scorer import score
from stresscast_forecasters.registry import load
from stresscast_forecasters.runner import run_forecaster
from stresscast_generators import builtin_suite, draw_open


def test_arms_of_a_relation_shift_agree_bitwise_only_at_the_change_point():
    suite = builtin_suite("relations")
    draw = draw_open(replace(suite, mechanisms=suite.mechanisms[:1]), [4401])
    (run,) = run_forecaster(load("dlinear@epochs=1,seeds=1"), draw.tasks, draw.histories)
    rows = {(key.arm, key.origin): draw.tasks.rows(np.array([task]))[0] for task, key in enumerate(draw.truth.keys)}
    for point in run.points.values():
        assert np.array_equal(point[rows["base", 3712]], point[rows["shift", 3712]])
        assert not np.allclose(point[rows["base", 3904]], point[rows["shift", 3904]])


@pytest.mark.reproduction
def test_dlinear_on_the_discovery_grid():
    """1,080 fits: eleven minutes on one CPU thread. The figure is that of Time-Series-Library's recipe."""
    draw = draw_open(builtin_suite("discovery"))
    runs = run_forecaster(load("dlinear"), draw.tasks, draw.histories)
    report = build_report(score(draw.truth, draw.layout, runs), draw.layout)
    assert report.summary.oracle_distance == pytest.approx(0.0693, rel=0.05)
