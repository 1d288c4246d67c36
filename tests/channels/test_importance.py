import numpy as np
import pytest

from stresscast_channels import run_study, study_system
from stresscast_channels.measures import predictors
from stresscast_channels.measures.importance import Importance, Interventions, donor_shifts
from stresscast_channels.measures.needed import SystemOracle
from stresscast_channels.measures.predictors import RidgePredictor, reading_file
from stresscast_channels.measures.used import reliability
from stresscast_domain.errors import ForecastFailedError, InvalidInputError
from stresscast_forecasters import registry
from stresscast_generators import VectorAutoregression
from tests.channels.samples import QUICK, coupled, last_value, matrix, next_neighbour, prepared, whole_panel
from tests.channels.test_useful import ridge, summaries

ORIGINS, SHIFTS = np.arange(720, 760), np.array([9, 22, 30])
UNEVEN = VectorAutoregression(matrix=((0.5, 0.6, 0.0), (0.0, 0.8, 0.0), (0.3, -0.4, 0.2)), sigma=0.3)


def by_loop(model, values, replaced):
    """`[(MSE, MAE, squared error at offset 2), target]` when these channels come from donors."""
    contexts = np.array([values[origin - 16 : origin] for origin in ORIGINS])
    futures = np.array([values[origin : origin + 6] for origin in ORIGINS])

    def losses(inputs):
        errors = model(inputs, 6) - futures
        return np.array([(errors**2).mean((0, 1)), np.abs(errors).mean((0, 1)), (errors[:, 1] ** 2).mean(0)])

    swapped = [contexts.copy() for _ in SHIFTS]
    for inputs, shift in zip(swapped, SHIFTS, strict=True):
        inputs[..., replaced] = contexts[(np.arange(len(ORIGINS)) - shift) % len(ORIGINS)][..., replaced]
    return 100 * (np.mean([losses(inputs) for inputs in swapped], axis=0) / losses(contexts) - 1)


def ridge_function(series, origins):
    labels = np.array([series.values[origin : origin + 6].ravel() for origin in origins])
    fitted = ridge(summaries(series.values, origins, range(5)), labels, 0.01 * len(origins))

    def forecast(contexts, horizon):
        scaled = (contexts - series.centre) / series.scale
        inputs = np.vstack([summaries(context, [16], range(5)) for context in scaled])
        return fitted(inputs).reshape(-1, 6, 5) * series.scale + series.centre

    return forecast


def overwriting(contexts, horizon):
    level = contexts.mean(axis=1, keepdims=True)
    contexts -= level
    return level + np.repeat(0.01 * np.roll(contexts[:, -1:], 1, axis=2), horizon, axis=1)


@pytest.mark.parametrize("kind", ["function", "overwriting", "ridge"])
def test_importance_matches_a_loop_over_sources_and_donors(kind, monkeypatch):
    monkeypatch.setattr(predictors, "_VALUES_PER_CALL", 16 * 5 * 13)
    monkeypatch.setattr(predictors, "_CACHED_VALUES", 100)
    values, panel = coupled(), whole_panel(5)
    series, _ = prepared(values)
    if kind == "ridge":
        training = np.arange(16, 300)
        model, predictor = ridge_function(series, training), RidgePredictor(series, panel, training, 6)
    else:
        model = next_neighbour if kind == "function" else lambda contexts, horizon: overwriting(contexts.copy(), 6)
        given = next_neighbour if kind == "function" else overwriting
        predictor = reading_file(given, series, panel, 16, 6, scaled=False)
    interventions = Interventions(series, panel, ORIGINS, SHIFTS, (1, 2, 6))
    tolerance = 1e-3 if kind == "ridge" else 1e-9

    importance = interventions.single_sources(predictor)
    measured = [importance.matrix("mse"), importance.matrix("mae"), importance.at_offset(2)]
    expected = np.stack([by_loop(model, values, [source]) for source in range(5)], axis=-1)
    np.testing.assert_allclose(measured, expected, atol=tolerance)
    np.testing.assert_allclose(importance.by_window.mean(axis=1), importance.by_donor[:3].mean(axis=1), atol=1e-9)

    pairs = (np.arange(5)[:, None] + [2, 4]) % 5
    groups = interventions.groups(predictor, {"pair": pairs}, len(SHIFTS))
    for target in range(5):
        for name, replaced in (("pair", pairs[target]), ("all-others", np.delete(np.arange(5), target))):
            expected = by_loop(model, values, replaced)[:2, target]
            np.testing.assert_allclose(groups[name][:2, target], expected, atol=tolerance)
    np.testing.assert_array_equal(series.raw, coupled())


def test_donors_are_the_papers():
    shifts = donor_shifts(512, 16, 2026)
    assert shifts[:4].tolist() == [225, 133, 126, 257]
    assert len(set(shifts)) == 16 and np.minimum(shifts, 512 - shifts).min() >= 64


@pytest.mark.parametrize("model", [last_value, lambda contexts, horizon: contexts[:, -horizon:], registry.load("ar")])
def test_a_channel_independent_model_gets_exactly_zero(model):
    for result in run_study(coupled(), None, QUICK | {"models": [], "lookback": 64}, model=model).horizons:
        for key in ("used:model", "used:model:mae", "used:model:endpoint"):
            assert np.nanmax(np.abs(matrix(result, key))) == 0
        (used,) = result.used
        rises = {group.group: group.mse for group in used.groups}
        assert rises.pop("own") != 0 and set(rises.values()) == {0}
        assert not used.uses_other_channels
        assert any("exactly zero" in finding.text for finding in result.findings)


def test_the_closed_form_by_hand():
    # y2 is noise, and y1 = y2 a step earlier + noise, so var(y2) = σ² and the risk at lead 1 is σ².
    rises, risks = SystemOracle(np.array([[0.0, 1], [0, 0]])).rises_and_risks(2)
    np.testing.assert_allclose(rises, [[[0, 2], [0, 0]], [[0, 0], [0, 0]]])
    np.testing.assert_allclose(risks[..., 0], [[1, 1], [2, 1]])


@pytest.mark.parametrize("system", [UNEVEN, "ring_42_shift"])
def test_the_oracles_measured_importance_matches_its_closed_form(system):
    settings = {"horizons": [4], "lookback": 16, "group_donors": 0, "gates": False, "split": [4000, 0, 40000]}
    study = study_system(system, settings, rows=44000, model=last_value)
    (result,) = study.horizons
    independent, ridge, oracle = result.used
    needed = matrix(result, "needed")
    assert np.nanmax(needed) > 10
    np.testing.assert_allclose(matrix(result, "used:oracle"), needed, rtol=0.1, atol=1)
    for one in oracle.offsets:
        measured, exact = np.array([one.values, study.needed_by_lead[one.offset - 1]], dtype=float)
        np.testing.assert_allclose(measured, exact, rtol=0.15, atol=2)
        assert ((measured == 0) == (exact == 0)).all()
    assert oracle.need.match > 0.9 and ridge.need.match > 0.8
    assert (independent.need.match, independent.need.missed) == (0, 1)


def test_reliance_on_the_wrong_channels_is_excess():
    wrong = SystemOracle(UNEVEN.matrix_at(0).T).forecast
    study = study_system(UNEVEN, {"horizons": [1], "models": [], "windows": 512}, rows=4000, model=wrong)
    assert study.horizons[0].used[0].need.match < 0.4 < study.horizons[0].used[0].need.excess


def test_nothing_is_needed_in_a_diagonal_system():
    result = study_system("diagonal", {"horizons": [2], "windows": 64}, rows=1000).horizons[0]
    assert result.used[0].need.match is None
    assert any("No other channel is truly needed" in finding.text for finding in result.findings)


def test_reliability_tells_signal_from_noise_and_from_change_over_time():
    rng = np.random.default_rng(0)
    own, strength = np.arange(4), np.arange(20.0)

    def check(rises):
        """From `rises[donor, window, target, source]`."""
        by_donor, by_window = (np.stack([rises.mean(axis=axis)] * 3) for axis in (1, 0))
        one = reliability(Importance((1,), np.ones((3, 64, 4)), by_donor, by_window), own, 0)[0]
        return [one.donor_halves, one.window_halves, one.time_blocks]

    noise = rng.standard_normal((8, 64, 4, 20))
    assert min(check(noise + strength)) > 0.95
    assert np.abs(check(noise)).max() < 0.3
    donors, windows, blocks = check(noise + strength * np.repeat([3, 3, 3, -1], 16)[:, None, None])
    assert min(donors, windows) > 0.95 and abs(blocks) < 0.1


def test_a_model_cannot_read_a_future_from_a_later_context():
    def peeking(contexts, horizon):
        return last_value(np.roll(contexts, -1, axis=0), horizon)

    settings = QUICK | {"horizons": [1], "models": [], "split": [800, 0, 32], "donors": 2, "group_donors": 0}
    honest, study = (run_study(coupled(channels=2), None, settings, model=model) for model in (last_value, peeking))
    assert study.horizons[0].used[0].mse == honest.horizons[0].used[0].mse > 0
    assert any("one at a time" in note for note in study.notes)


def test_a_random_model_is_called_so():
    rng = np.random.default_rng(0)
    study = run_study(coupled(), None, QUICK, model=lambda c, horizon: rng.normal(last_value(c, horizon)))
    assert any("random" in note for note in study.notes)


@pytest.mark.parametrize("scaled", [False, True])
def test_a_model_reads_every_column_in_the_units_asked_for(scaled):
    values = np.insert(coupled(), 1, 7.0, axis=1)
    seen = []

    def model(contexts, horizon):
        seen.append(contexts[0, -1].copy())
        return last_value(contexts, horizon)

    study = run_study(values, list("abcdef"), QUICK | {"scaled_inputs": scaled}, model=model)
    centre, scale = values[:630].mean(axis=0), np.maximum(values[:630].std(axis=0), [0, 1, 0, 0, 0, 0])
    np.testing.assert_allclose(seen[0], (values[719] - centre) / scale if scaled else values[719])
    assert study.channels == tuple("acdef")
    assert "Left out as constant over the training rows: b." in study.notes
    without = run_study(coupled(), None, QUICK, model=last_value)
    assert study.horizons[0].used[0].mse == pytest.approx(without.horizons[0].used[0].mse)


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (lambda contexts, horizon: contexts[:, -horizon:, 0], ForecastFailedError, r"got shape \(8, 2\)"),
        (lambda contexts, horizon: None, ForecastFailedError, "must return numbers"),
        (lambda contexts, horizon: [[1], [1, 2]], ForecastFailedError, "no such array"),
        (lambda c, horizon: last_value(c, horizon) * [[1], [np.nan]], ForecastFailedError, "lead 2 is not finite"),
        (42, InvalidInputError, "must be a function"),
    ],
)
def test_a_faulty_model_is_refused_with_the_cause(model, error, message):
    with pytest.raises(error, match=message):
        run_study(coupled(), None, QUICK, model=model)
