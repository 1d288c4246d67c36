"""The paper's tables, from its own seeds. SMSE is about 0.6% below the paper's, which simulates the variances."""

import numpy as np
import pytest

from stresscast_domain.arrays import Forecasts
from stresscast_domain.selection import Selection
from stresscast_evaluator.inference.comparison import check_changes
from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scoring.scorer import score
from tests.evaluator.batches import oracle_forecasts
from tests.evaluator.real import drawn, scored


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("oracle", (0.2558, 0, 0.9893)),
        ("naive", (0.4464, 0.2186, 1.8790)),
        ("seasonal-naive", (0.5994, 0.3510, 2.3986)),
        ("ar", (0.2700, 0.0159, 1.0081)),
    ],
)
def test_table_14(model, expected):
    draw = drawn("discovery")
    scores = (
        score(draw.truth, draw.layout, [oracle_forecasts(draw.truth)]) if model == "oracle" else scored(draw, model)
    )
    summary = build_report(scores, draw.layout).summary
    assert (summary.mse, summary.oracle_distance, summary.smse) == pytest.approx(expected, abs=5e-5)


def test_attribution_on_the_discovery_grid():
    draw = drawn("discovery")
    ar, naive = (build_report(scored(draw, model), draw.layout).mechanisms for model in ("ar", "naive"))
    found = {
        own.name: (own.delta_environmental_risk, own.delta_oracle_distance, other.delta_oracle_distance)
        for own, other in zip(ar, naive, strict=True)
    }
    assert found == {
        "trend": pytest.approx((0, 0, 0.023421), abs=5e-7),
        "heavy_tails": pytest.approx((0, 0.000027, -0.024627), abs=5e-7),
        "garch": pytest.approx((0.014678, 0.001267, 0.007335), abs=5e-7),
        "switching": pytest.approx((0.258295, -0.071129, 0.253796), abs=5e-7),
        "outlier_feedback": pytest.approx((0.146383, 0.003362, 0.103968), abs=5e-7),
    }
    assert (ar[0].diagnosis, ar[0].fraction) == ("unchanged", None)
    assert ar[4].sentence.startswith("98% of the added error")


def test_a_gain_that_t3_noise_only_mimics_is_not_claimed():
    """Both arms have one variance, so seasonal naive's true ΔD is zero. The ten seeds hold none of the rare draws."""
    draw = drawn("discovery")
    found = build_report(scored(draw, "seasonal-naive"), draw.layout).mechanisms[1]
    interval = found.intervals["delta_oracle_distance"]
    assert (found.name, interval.sign(), interval.reliable) == ("heavy_tails", -1, False)
    assert (found.diagnosis, "try absolute loss" in found.sentence) == ("inconclusive", True)


def test_table_6():
    draw = drawn("univariate", tuple(range(3301, 3321)))
    selection = Selection(mechanisms=("heavy_tails_t5",), horizons=(192,))
    [row] = check_changes({"ar": scored(draw, "ar")}, draw.layout, selection).rows
    assert (row.value, row.interval.low, row.interval.high) == pytest.approx((-0.0002, -0.0004, 0.0001), abs=5e-5)


def test_table_11_as_the_distance_of_a_forecast_of_zero():
    draw = drawn("discovery", tuple(seed for first in (2101, 2201, 2301) for seed in range(first, first + 10)))
    scores = score(draw.truth, draw.layout, [Forecasts({192: np.zeros_like(draw.truth.mean)})])
    early = build_report(scores, draw.layout, Selection(mechanisms=("switching",), leads=(1, 24))).overall
    for figures, name, expected in [
        (early.base, "oracle_distance", (0.550, 0.410, 0.690)),
        (early.shift, "oracle_distance", (0.261, 0.248, 0.274)),
        (early, "delta_oracle_distance", (-0.289, -0.425, -0.153)),
    ]:
        interval = figures.intervals[name]
        assert (getattr(figures, name), interval.low, interval.high) == pytest.approx(expected, abs=5e-4)


def test_environmental_risk_of_the_relation_shifts():
    draw = drawn("relations", (1, 2))
    scores = score(draw.truth, draw.layout, [oracle_forecasts(draw.truth)])
    report = build_report(scores, draw.layout, Selection(horizons=(192,)))
    found = {each.name: each.delta_environmental_risk for each in report.mechanisms}
    expected = {"ring_34": 0.0123485220, "block": 0.0123485904, "hub": 0.0123484937}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=5e-11)
    assert found["communities"] == pytest.approx(0.003110, abs=5e-7)
