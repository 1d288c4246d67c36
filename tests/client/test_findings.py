"""What a report says first, for models whose faults are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import stresscast
from stresscast_domain.forecast import DECILES
from stresscast_evaluator.reports.findings import build_findings
from stresscast_generators import parse_suite

FLAT = parse_suite("""
name = "flat"
length = 64
context = 32
horizons = [4]
seeds = { first = 1, last = 120 }
base = { centre = { intercept = 0, slope = 0 }, scale = { sigma = 1 } }

[[mechanisms]]
name = "same"
shift = {}

[[mechanisms]]
name = "lifted"
shift.centre.intercept = 0.1

[[sweeps]]
name = "louder"
parameter = "scale.sigma"
strengths = [1.5, 3]
""")


def constant(point=0.0, deviation=None):
    def model(contexts, horizon):
        flat = np.full((len(contexts), horizon), point)
        return stresscast.Forecast(flat, deviation and {q: flat + stats.norm.ppf(q) * deviation for q in DECILES})

    return model


def last_value(bias):
    return lambda contexts, horizon: contexts[:, -1:].repeat(horizon, axis=1) + bias


def text_of(report):
    return " ".join(str(report).split())


def test_the_headline_gives_the_excess_and_the_leaderboards_rank():
    report = stresscast.evaluate(constant(0.5), FLAT).select(mechanism="same")
    [row] = (row for row in report.leaderboard().rows if row.account == "local")
    assert (report.findings.excess, report.findings.rank, report.findings.ranked) == (0.25, row.rank, 5)
    assert text_of(report).startswith("model on flat Expected squared error is 25% above the best possible. It ranks")


def test_a_bad_model_reads_as_bad_even_where_its_error_falls():
    findings = stresscast.evaluate(constant(5), FLAT).findings
    assert (findings.rank, findings.ranked, findings.unchanged) == (5, 5, ("same",))
    lifted = next(each.sentence for each in findings.stresses if each.stress == "lifted")
    assert lifted == "Error falls 3.8%. It ends 2,401% above the best possible (2,500% without the stress)."


def test_a_bad_model_is_not_called_first_because_the_references_fail_a_gap():
    figures = stresscast.evaluate(constant(5), FLAT).figures
    first, last = (build_findings(figures, {"ar": distance}).headline for distance in (np.inf, -np.inf))
    assert "1st" not in first and "its rank says nothing of its error" in first
    assert "2nd of 2" in last


def test_the_future_is_not_blamed_for_a_rise_that_is_mostly_distance():
    def extrapolate(contexts, horizon):
        return (2 * contexts[:, -1:] - contexts[:, -2:-1]).repeat(horizon, axis=1)

    report = stresscast.evaluate(extrapolate, "discovery").select(mechanism="outlier_feedback")
    [finding], figures = report.findings.stresses, report["outlier_feedback"]
    assert (figures.fraction > 0.75, finding.is_weakness) == (True, False)
    assert f"the model may cause {figures.fraction:.0%} of that" in finding.sentence


def test_a_sweep_is_one_stress_and_weaknesses_come_first():
    findings = stresscast.evaluate(last_value(0), FLAT).findings
    [louder] = findings.stresses
    assert (louder.stress, louder.is_weakness, findings.closing) == ("louder", True, "No clear change: same, lifted.")
    assert "at strength 3" in louder.sentence
    stresses = stresscast.evaluate(constant(-1), FLAT).findings.stresses
    assert [(each.stress, each.is_weakness) for each in stresses] == [("lifted", True), ("louder", False)]


@pytest.mark.parametrize(
    ("bias", "words"), [(0, "mostly noise"), (1, "% systematic bias and"), (3, "mostly systematic")]
)
def test_noise_is_the_variance_that_the_last_value_passes_on(bias, words):
    report = stresscast.evaluate(last_value(bias), FLAT).select(mechanism="same")
    assert report.figures.noise_share == pytest.approx(1 / (1 + bias**2), abs=0.1)
    assert words in report.findings.remarks[0]


def test_ignoring_a_signal_that_differs_among_replicates_is_not_noise():
    report = stresscast.evaluate(constant(0.5), "discovery").select(mechanism="switching", leads=1)
    assert report.figures.noise_share == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("point", "deviation", "words"),
    [
        (0, 1, "interval covers 80%, with 100% of the oracle's width"),
        (0, 0.5, "too narrow throughout"),
        (0, 2, "too wide throughout"),
        (1, 1, "off centre throughout"),
    ],
)
def test_intervals_are_judged_by_the_normal_law(point, deviation, words):
    report = stresscast.evaluate(constant(point, deviation), FLAT).select(mechanism="same")
    low, high = stats.norm(point, deviation).ppf([0.1, 0.9])
    summary = report.summary
    assert summary.expected_coverage == pytest.approx(stats.norm.cdf(high) - stats.norm.cdf(low))
    assert (summary.interval_width, summary.oracle_width) == pytest.approx((high - low, 2 * stats.norm.ppf(0.9)))
    assert words in text_of(report)


def test_a_fault_names_its_stress_and_a_median_is_told_its_loss():
    report = stresscast.evaluate(constant(0, 1), FLAT, point="median")
    assert "too narrow under louder. At worst it covers 33%, with 33% of the oracle's width" in text_of(report)
    assert ["absolute loss is fairer" in text_of(report.select(loss=loss)) for loss in ("squared", "absolute")] == [
        1,
        0,
    ]


def test_many_stresses_fit_one_screen():
    many = [replace(FLAT.mechanisms[1], name=f"lifted_{number}", seeds=tuple(range(5))) for number in range(10)]
    report = stresscast.evaluate(constant(-1, 0.1), replace(FLAT, mechanisms=tuple(many)), point="median")
    lines = str(report).splitlines()
    assert (len(lines) < 24, max(map(len, lines)) <= 80) == (True, True)
    assert "Milder changes" in str(report) and "Milder changes" not in report.details()
    assert all(each.stress in str(report) for each in report.findings.stresses)
