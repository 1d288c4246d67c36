"""Values that only stand in for missing ones are never fitted or scored, and no finding rests on them."""

from dataclasses import replace

import numpy as np
import pytest

from stresscast_channels import run_study
from stresscast_channels.data.features import fit_ridge
from stresscast_channels.measures.predictors import EVERY_TARGET, NO_CHANNELS
from stresscast_channels.measures.useful import SourceSelection
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.study_fit import stopping_rows
from tests.channels.samples import QUICK, TINY_NETWORKS, coupled, last_value, matrix, prepared, whole_panel
from tests.channels.test_useful import ridge

VALUES = coupled()


def test_a_models_error_is_its_mean_over_the_values_that_were_measured():
    filled = np.random.default_rng(0).random(VALUES.shape) < [0, 0.1, 0.2, 0.3, 0.4]
    study = run_study(VALUES, None, QUICK | {"windows": 512, "models": []}, filled=filled, model=last_value)
    measured = np.where(filled, np.nan, VALUES)
    errors = np.array([measured[origin : origin + 6] - VALUES[origin - 1] for origin in range(720, 895)])
    errors /= np.nanstd(measured[:630], axis=0)
    (used,) = study.horizons[-1].used
    assert used.mse == pytest.approx(np.nanmean(errors**2, axis=(0, 1)).mean(), rel=1e-5)
    assert any(f"leaves out the {filled.sum():,} filled values" in note for note in study.notes)


@pytest.mark.parametrize("networks", [False, True])
def test_no_figure_depends_on_filled_values_that_are_never_history(networks):
    settings = QUICK | {"donors": 2}
    if networks:
        pytest.importorskip("torch")
        settings |= {"horizons": [6], "gates": False, "mlp": True, "transfer": True, "support": True}
        settings |= {"mlp_seeds": 1, "support_seeds": 1, "support_lookback": 16, "recipes": TINY_NETWORKS}
    filled = np.zeros(VALUES.shape, dtype=bool)
    filled[-6:, 1:4] = True
    first, second = (run_study(VALUES + shift * filled, None, settings, filled=filled) for shift in (0, 500))
    assert first.to_dict() == second.to_dict()


def test_a_ridge_is_the_least_squares_fit_on_each_outputs_observed_rows():
    rng = np.random.default_rng(0)
    inputs, labels = rng.normal(3, 1, (200, 6)), rng.normal(5, 1, (200, 5))
    inputs[:, 5] = inputs[:, 0]
    filled = rng.permutation(200)[:, None] < [0, 3, 20, 180, 200]
    weights, intercept = fit_ridge(inputs.T, np.where(filled, 1e6, labels), filled, 0.5)
    expected = [ridge(inputs[rows], labels[rows, output], 0.5)(inputs) for output, rows in enumerate(~filled.T[:4])]
    np.testing.assert_allclose(
        (inputs @ weights + intercept).T, np.array([*expected, np.zeros(200)]), rtol=0, atol=1e-9
    )


def test_interpolated_outages_teach_no_persistence_and_hide_no_driver():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((8000, 4))
    values[2:, 3] += values[:-2, 2]
    rows = np.arange(len(values))
    out = np.repeat(rng.random(200) < 0.25, 40)
    values = np.column_stack([np.interp(rows, rows[~out], column[~out]) for column in values.T])
    settings = QUICK | {"horizons": [2], "windows": 1024, "gates": False, "models": ["ridge"]}
    (result,) = run_study(values, None, settings, filled=np.tile(out[:, None], 4)).horizons
    own = next(group for group in result.used[0].groups if group.group == "own")
    assert np.mean(own.by_target[:3]) < 1
    assert np.mean([target.own_mse for target in result.useful.ridge.by_target[:3]]) < 1.03
    # The driver explains half of its target's variance.
    assert matrix(result, "useful:endpoint")[3, 2] == pytest.approx(50, abs=5)
    assert matrix(result, "used:ridge:endpoint")[3, 2] == pytest.approx(200, abs=30)


@pytest.mark.parametrize("marked", [True, False])
def test_a_network_learns_from_a_label_unless_it_is_filled(marked):
    pytest.importorskip("torch")
    from stresscast_channels.neural.experiments import Experiments

    recipes = {"all": {"epochs": 1, "batch": 1024, "width": 16, "layers": 1}}
    series, settings = prepared(VALUES[:, :2], horizons=[6], gates=False, mlp_seeds=1, recipes=recipes)
    filled = np.zeros(series.values.shape, dtype=bool)
    end = series.training_end - stopping_rows(6, series.training_end)
    filled[end - 6 : end, 0] = True  # the last rows that a reference network learns from, so never its history
    series = replace(series, filled=filled & marked)
    outcomes = []
    for shift in (0, 500):
        selection = SourceSelection(series, settings)
        selection.training.labels[:, 0, :50] += shift
        selection.training.filled[:, 0, :50] = marked
        shifted = replace(series, values=series.values + shift * filled)
        experiments = Experiments(shifted, settings, selection, whole_panel(2), lambda: None)
        origins = np.arange(720, 730)
        forecasts = experiments.predictor("dlinear", 6).at(origins)(NO_CHANNELS, origins, EVERY_TARGET)
        outcomes.append((forecasts.tolist(), experiments.confirm(0)))
    assert [first == second for first, second in zip(*outcomes, strict=True)] == [marked, marked]


def test_a_dead_sensor_is_left_out_with_the_reason():
    filled = np.zeros(VALUES.shape, dtype=bool)
    filled[700:, 0] = True
    study = run_study(VALUES, ["dead", *"bcde"], QUICK, filled=filled)
    assert "Left out as missing in over half of the training or the test rows: dead." in study.notes
    assert "dead" not in str(study.to_dict() | {"notes": None})


@pytest.mark.parametrize(("rows", "advice"), [(79, "No horizon fits so few rows"), (83, "horizons of at most 3\\.")])
def test_a_short_series_is_told_what_would_fit_and_how_it_was_read(rows, advice):
    with pytest.raises(InvalidInputError, match=f"{advice}.* How the file was read: Sorted."):
        run_study(VALUES[:rows], None, QUICK, notes=["Sorted."])
