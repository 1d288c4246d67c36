"""Sweeps: one stress at several strengths, over one Base."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import stresscast
from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scoring.scorer import Scorer
from stresscast_generators import commitment, draw_open, draw_sealed, parse_suite, stored_suite, verify_sealed
from stresscast_generators.processes.composed import Composed
from stresscast_generators.processes.scales import Constant

FILE = """
name = "graded"
length = 200
context = 32
horizons = [4, 8]
seeds = [1, 2, 3]

[[mechanisms]]
name = "alone"
shift.scale.sigma = 0.4

[[sweeps]]
name = "noise"
parameter = "scale.sigma"
strengths = [0.4, 1]

[[sweeps]]
name = "tilt"
parameter = "centre.slope"
strengths = [-0.01, 0.01]
"""
SUITE = parse_suite(FILE)
KEY = bytes(32)


def test_a_file_and_python_declare_the_same_sweep():
    assert [(one.name, one.sweep, one.strength, one.base_from) for one in draw_open(SUITE).layout.mechanisms] == [
        ("alone", None, None, None),
        ("noise_0p4", "noise", 0.4, None),
        ("noise_1", "noise", 1, "noise_0p4"),
        ("tilt_-0p01", "tilt", -0.01, "noise_0p4"),
        ("tilt_0p01", "tilt", 0.01, "noise_0p4"),
    ]
    own = stresscast.sweep(
        "noise", Composed(), lambda sigma: Composed(scale=Constant(sigma)), [0.4, 1], seeds=[1, 2, 3], horizons=[4, 8]
    )
    assert own == SUITE.mechanisms[1:3] == stored_suite(SUITE.definition()).mechanisms[1:3]


def test_base_is_forecast_once_and_scores_as_if_each_had_its_own():
    fits, contexts_seen = [], []

    class Mean:
        def fit(self, history):
            fits.append(history.tobytes())

        def predict(self, contexts):
            contexts_seen.extend(contexts)
            return contexts.mean(axis=1, keepdims=True).repeat(8, axis=1)

    swept = replace(SUITE, mechanisms=SUITE.mechanisms[1:])
    report = stresscast.evaluate(Mean(), swept)
    # One Base and four strengths, with three seeds and two origins.
    assert (len(fits), len(set(fits)), len(contexts_seen)) == (15, 15, 30)
    apart = replace(swept, mechanisms=tuple(replace(one, sweep=None, strength=None) for one in swept.mechanisms))
    for loss in ("squared", "absolute"):
        figures = report.select(loss=loss).figures
        unswept = tuple(replace(one, sweep=None, strength=None) for one in figures.mechanisms)
        assert replace(figures, mechanisms=unswept) == stresscast.evaluate(Mean(), apart, loss=loss).figures
    assert {"noise_1-example-base", "noise_1-example-shift"} <= set(report.charts())


def test_a_sealed_batch_shares_base_and_verifies():
    draw = draw_sealed(SUITE, KEY, 4, histories=True)
    assert len(draw.tasks.ids) == len(np.unique(draw.truth.level)) == 4 * (2 + 1 + 4)
    assert verify_sealed(KEY, stored_suite(SUITE.definition()), draw, commitment(KEY, SUITE, draw)).ok
    found = build_report(Scorer(draw.truth, draw.layout).score_oracle(), draw.layout).mechanisms
    assert [one.delta_environmental_risk for one in found] == pytest.approx([0.12, 0.12, 0.96, 0, 0])
    assert found[1].base == found[4].base != found[0].base


@dataclass(frozen=True)
class Gap(stresscast.Mechanism):
    def observed(self, contexts):
        return np.where(np.arange(32) < 32 - self.strength, contexts, np.nan)


def test_a_context_may_hold_nan_that_the_oracle_ignores():
    def mean(contexts, horizon):
        return np.nanmean(contexts, axis=1, keepdims=True).repeat(horizon, axis=1)

    gaps = [Gap(f"gap_{steps}", Composed(), Composed(), horizons=[4], sweep="gap", strength=steps) for steps in (0, 30)]
    report = stresscast.evaluate(mean, stresscast.Suite("gaps", gaps, length=64, context=32), seeds=range(400))
    assert report["gap_0"].diagnosis == "unchanged"
    assert report["gap_30"].delta_environmental_risk == 0
    assert report["gap_30"].delta_oracle_distance == pytest.approx(0.04 * (1 / 2 - 1 / 32), rel=0.15)
    assert "<img" in report.select(mechanism="gap_30").to_html()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0.4, 1]", "[]", r"sweeps\['noise'\].strengths must be a list of 1 to 256"),
        ("[0.4, 1]", "[0.4, -1]", r"\['noise_-1'\].shift.scale.sigma must be a number"),
        ("[0.4, 1]", "[1, 1]", "'noise_1' is given 2 times"),
        ('"scale.sigma"', '"scale.sigm"', "no key 'sigm'. Did you mean 'sigma'"),
        ('parameter = "scale.sigma"', "", r"sweeps\['noise'\].parameter is missing"),
        ("strengths = [0.4, 1]", "strength = 1", "Did you mean 'strengths'"),
        ('name = "alone"', 'name = "alone"\nsweep = "noise"', "both sweep and strength"),
        (
            'name = "alone"',
            'name = "alone"\nsweep = "noise"\nstrength = 2\nseeds = [9]',
            "one base and one list of seeds",
        ),
    ],
)
def test_a_sweep_that_cannot_be_built_is_refused_by_its_key(old, new, message):
    with pytest.raises(stresscast.InvalidInputError, match=message):
        parse_suite(FILE.replace(old, new))
