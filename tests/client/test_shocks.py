"""Responses, breaking points and failures, against what arithmetic gives for a mean of the last steps."""

from dataclasses import replace

import numpy as np
import pytest

import stresscast
import stresscast_formats as formats
from stresscast_domain.arrays import Forecasts
from stresscast_domain.plan import parse_plan
from stresscast_evaluator.inference.plans import evaluate_plan
from stresscast_evaluator.scoring.scorer import Scorer
from stresscast_forecasters import registry
from stresscast_forecasters.runner import run_forecaster
from stresscast_generators import builtin_suite, draw_open
from stresscast_generators.processes.composed import Composed
from stresscast_generators.processes.shocks import Gap, LevelShift
from tests.formats import graphs

SEEDS = [1, 2, 3]


def only(*sweeps):
    suite = builtin_suite("shocks")
    return replace(suite, mechanisms=tuple(one for one in suite.mechanisms if one.sweep in sweeps))


def mean_of_last(steps, mean=np.mean, bias=0):
    def forecast(contexts, horizon):
        return mean(contexts[:, -steps:], axis=1, keepdims=True).repeat(horizon, axis=1) + bias

    return forecast


@pytest.mark.parametrize("steps", [4, 24])
def test_a_mean_has_the_responses_and_breaking_points_of_arithmetic(steps):
    # Both signs cancel the bias.
    report = stresscast.evaluate(mean_of_last(steps, bias=3), only("level_shift", "recovery", "spike"), seeds=SEEDS)
    shift, recovery, spike = report.sweeps.values()
    followed = min(6, steps) / steps
    assert [point.response for point in shift.points] == pytest.approx([followed] * 6)
    assert shift.breaking_point == (pytest.approx(1 / (1 - followed)) if followed < 1 else None)
    assert [point.response for point in spike.points] == pytest.approx([1 / steps] * 6)
    assert spike.breaking_point == pytest.approx(steps)
    assert spike.breaking_size == pytest.approx(steps * report.summary.environmental_risk**0.5)
    assert [point.response for point in recovery.points] == pytest.approx(np.minimum(recovery.strengths, steps) / steps)
    # 4 (1 - age / steps) falls to 1.
    assert recovery.breaking_point == pytest.approx(0.75 * steps)
    assert shift.sentence.startswith(f"Six steps after a level shift the forecast has followed {followed:.0%} of it.")
    point = report.select(sweep="level_shift", strength=2).overall
    assert point.delta_oracle_distance == pytest.approx((2 * (1 - followed)) ** 2 * point.base.environmental_risk)
    assert point.intervals.items() <= shift.points[2].intervals.items()


def test_units_are_undone_and_a_model_with_a_fixed_level_breaks():
    def shrunk(contexts, horizon):
        return 0.99 * mean_of_last(24)(contexts, horizon)

    steady, fixed = (stresscast.evaluate(one, only("units"), seeds=SEEDS).sweeps for one in (mean_of_last(24), shrunk))
    assert steady["units"].breaking_point is None
    assert 10 < fixed["units"].breaking_point < 1000


def raising(contexts, horizon):
    if np.isnan(contexts).any():
        raise ValueError("Input contains NaN")
    return mean_of_last(8)(contexts, horizon)


@pytest.mark.parametrize("model", [raising, mean_of_last(8)])
def test_a_model_that_fails_a_gap_keeps_the_rest_of_its_report(model):
    report = stresscast.evaluate(model, only("spike", "gap"), seeds=SEEDS)
    gap = report.sweeps["gap"]
    assert (gap.failed, gap.points, gap.breaking_point) == ((1, 6, 24, 96), (), 1)
    assert report.summary == stresscast.evaluate(model, only("spike"), seeds=SEEDS).summary
    assert "It fails every gap" in str(report)
    with pytest.raises(stresscast.InvalidInputError, match="The model failed gap_1"):
        report.select(sweep="gap").summary  # noqa: B018


def test_an_error_without_a_gap_still_ends_the_run():
    with pytest.raises(ZeroDivisionError):
        stresscast.evaluate(lambda contexts, horizon: 1 / 0, only("gap"), seeds=SEEDS)


def test_an_onnx_model_fails_a_gap_and_no_more(tmp_path):
    (path := tmp_path / "echo.onnx").write_bytes(graphs.model("(double[N, 8] x) => (double[N, 8] y)", "y = Neg (x)"))
    sweeps = stresscast.evaluate(path, only("gap", "stuck"), seeds=SEEDS, horizon=4).sweeps
    # Its first four leads read the context from eight steps back, which a gap of one does not reach.
    assert (sweeps["gap"].failed, len(sweeps["stuck"].points)) == ((6, 24, 96), 6)


def test_chance_breaks_no_model():
    report = stresscast.evaluate("naive", only("heavy_tails"), seeds=range(6))
    [first, *_] = (sweep := report.sweeps["heavy_tails"]).points
    assert first.delta_oracle_distance > first.base.environmental_risk
    assert sweep.breaking_point is None


def test_a_noisy_figure_is_not_given_as_a_break_or_as_holding():
    def verdicts(**scope):
        report = stresscast.evaluate(mean_of_last(5), only("stuck"), seeds=range(1, 7))
        return report.select(**scope).sweeps["stuck"].sentence, report.findings.unchanged

    assert verdicts() == (
        "It breaks at 2.6 steps. That may be chance, since the rise in its error is not clear.",
        ("stuck",),
    )
    assert verdicts(strength=24)[0] == "It does not clearly break up to 24 steps, the severest tried."


def test_the_command_takes_a_context_a_horizon_and_a_sweep(cli):
    words = "evaluate naive --suite shocks --seeds 1,2 --context 16 --horizon 3 --sweep spike --strength 2,4"
    [spike] = cli.json(*words.split())["sweeps"].values()
    assert (spike["strengths"], spike["breaking_point"]) == ([2, 4], pytest.approx(1))


def test_the_command_says_when_a_horizon_replaces_the_suites_own(cli):
    words = ["evaluate", "naive", "--seeds", "1", "--horizon"]
    assert "horizon 69 in place of the suite's own 1, 24, 96, 192" in cli.run(*words, "69").stderr
    assert "in place of" not in cli.run(*words, "96").stderr


def test_a_shock_that_is_moved_into_a_short_context_says_its_new_age():
    sweeps = stresscast.evaluate(mean_of_last(4), only("noise", "level_shift"), seeds=SEEDS, context=16).sweeps
    assert sweeps["noise"].description.endswith("it began 8 steps ago instead of 96.")
    assert sweeps["level_shift"].description == "The level moved for good, six steps ago."


def test_a_plan_gives_no_verdict_on_a_gap_that_its_model_failed():
    plan = f'name = "mine"\nbatches = [{{ name = "a", suite = "shocks", kind = "open", seeds = {SEEDS} }}]\n'
    for name in ("gap_6", "spike_32_up"):
        terms = f'[{{ models = ["naive"], mechanism = "{name}" }}]'
        plan += f'[[contrasts]]\nname = "{name}"\ndirection = "two-sided"\nterms = {terms}\n'
    draw = draw_open(only("spike", "gap"), SEEDS)
    scores = Scorer(draw.truth, draw.layout).score(run_forecaster(registry.load("naive"), draw.tasks, None))
    gap, spike = evaluate_plan(parse_plan(plan), {"a": draw.layout}, {"a": {"naive": scores}}).contrasts
    assert (gap.verdict, gap.pool.effect, gap.failed, gap.missing) == ("not run", None, ("naive",), ())
    assert (spike.verdict, spike.failed) == ("supported", ())


def test_a_failure_never_ranks_above_an_answer():
    report = stresscast.evaluate(mean_of_last(200, np.nanmean, bias=100), only("spike", "gap"), seeds=SEEDS, name="far")
    rows = report.leaderboard().rows
    assert [(row.rank, row.failed) for row in rows[1:]] == [(1, False), (2, True), (3, True), (4, True), (5, True)]
    assert (rows[1].model, report.findings.rank) == ("far", 1)
    assert report.select(sweep="spike").leaderboard().rows[-1].model == "far"


def test_a_trained_model_is_fitted_once_for_each_base_path():
    fits = []

    class Fitted:
        def fit(self, history):
            fits.append(history[0])

        def predict(self, contexts, horizon):
            return raising(contexts, horizon)

    report = stresscast.evaluate(Fitted(), only("gap", "noise", "units"), seeds=SEEDS)
    assert (len(fits), len(report.sweeps["gap"].failed), len(report.sweeps["noise"].points)) == (3, 4, 4)


@pytest.mark.parametrize("format", ["npz", "json", "csv", "parquet"])
def test_a_file_may_fail_a_gap_and_nothing_else(format):
    tasks = draw_open(only("stuck", "gap"), [1]).tasks
    [run] = run_forecaster(registry.load("naive"), tasks, None)
    read = formats.read_forecasts(formats.write_forecasts(run, tasks, format), tasks, trusted=True)
    np.testing.assert_array_equal(read.forecasts.point(48), run.point(48))
    assert np.isnan(run.point(48)).all(axis=1).tolist() == tasks.has_gap.tolist()
    assert "4 series with a gap" in read.reading["notes"][0]
    sample = formats.read_forecasts(b"".join(formats.stream_sample(tasks, format)), tasks, trusted=True)
    assert np.isfinite(sample.forecasts.point(48)).all()
    with pytest.raises(stresscast.InvalidInputError, match=r"Task .* lead 1"):
        formats.read_forecasts(
            formats.write_forecasts(Forecasts({48: run.point(48) * np.nan}), tasks, format), tasks, trusted=True
        )


def test_shocks_are_swept_in_python_and_charted():
    mechanisms = (
        *stresscast.sweep("step", Composed(), lambda size: LevelShift(size, 2), [1, 4], both_signs=True, horizons=[4]),
        *stresscast.sweep("holes", Composed(), Gap, [2, 8], horizons=[4]),
    )
    suite = stresscast.Suite("mine", mechanisms, length=64, context=16)
    reports = {str(steps): stresscast.evaluate(mean_of_last(steps), suite) for steps in (4, 8)}
    assert [report.sweeps["step"].breaking_point for report in reports.values()] == pytest.approx([2, 4 / 3])
    assert list(reports["4"].charts()) == [
        "breaking-points",
        "step-curve",
        "step-response",
        "step-example",
        "holes-example",
    ]
    assert reports["4"].to_frame(by="strength")["response"].tolist() == pytest.approx([0.5, 0.5])
    assert reports["4"].to_html(against=reports["8"]).count("<img") == 5
    assert "fails" in stresscast.breaking_points(reports).render().decode()


def test_the_rings_are_a_sweep_under_their_own_names():
    ring = stresscast.evaluate("naive", "relations", seeds=[1, 2], horizon=24).sweeps["ring"]
    assert [(one.strength, *one.mechanisms) for one in ring.points] == [(n / 100, f"ring_{n}") for n in (26, 34, 42)]


def test_a_suite_takes_a_context_and_a_horizon_and_a_reference_its_period():
    def weekly(contexts, horizon):
        assert (contexts.shape[1], horizon) == (104, 13)
        return np.tile(contexts[:, -7:], 2)[:, :13]

    own, reference = (stresscast.evaluate(one, context=104, horizon=13) for one in (weekly, "seasonal-naive@period=7"))
    assert own.summary.mse == reference.summary.mse
    with pytest.raises(stresscast.InvalidInputError, match="context must be a whole number from 16"):
        stresscast.evaluate("naive", context=15)
    with pytest.raises(stresscast.InvalidInputError, match="Did you mean 'period'"):
        stresscast.evaluate("seasonal-naive@perod=7")
