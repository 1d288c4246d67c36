"""Values that only stand in for missing ones are never scored, and no finding rests on them."""

import numpy as np
import pytest

from stresscast_channels import run_study
from stresscast_domain.errors import InvalidInputError
from tests.channels.samples import QUICK, TINY_NETWORKS, coupled, last_value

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


def test_a_dead_sensor_is_left_out_with_the_reason():
    filled = np.zeros(VALUES.shape, dtype=bool)
    filled[700:, 0] = True
    study = run_study(VALUES, ["dead", *"bcde"], QUICK, filled=filled)
    assert "Left out as missing in over half of the training or the test rows: dead." in study.notes
    assert "dead" not in str(study.to_dict() | {"notes": None})


@pytest.mark.parametrize(("rows", "advice"), [(120, "No horizon fits so few rows"), (312, "horizons of at most 3\\.")])
def test_a_short_series_is_told_what_would_fit_and_how_it_was_read(rows, advice):
    with pytest.raises(InvalidInputError, match=f"{advice}.* How the file was read: Sorted."):
        run_study(VALUES[:rows], None, QUICK, notes=["Sorted."])
