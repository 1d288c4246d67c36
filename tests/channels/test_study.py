import json
import re
import subprocess
import sys
from dataclasses import fields

import msgspec
import numpy as np
import pytest

from stresscast_channels import Study, StudySettings, compare_rankings, run_study, study_system
from stresscast_domain.errors import InvalidInputError, TooLargeError
from tests.channels.samples import QUICK, coupled, matrix


def as_json(study):
    """Refuses NaN, and checks that the text gives the same study back."""
    text = json.dumps(study.to_dict(), allow_nan=False)
    assert msgspec.json.decode(text, type=Study) == study
    msgspec.json.encode(study)  # unlike `json`, it refuses NumPy's floats
    return text


def learned(study):
    """All that may depend only on training rows."""
    return study.shown_sources, [
        (
            result.related,
            result.useful.shared_sources,
            result.useful.adaptive_sources,
            result.useful.gates.rolling_share,
            result.useful.gates.last_window_share,
            [one for one in result.matrices if one.measure != "used"],
        )
        for result in study.horizons
    ]


def test_selection_sees_only_training_rows():
    values = coupled(channels=12)
    settings = QUICK | {"candidates": 8, "shown_sources": 6, "shown_targets": 2}
    changed = values.copy()
    changed[630:] = 50 * coupled(channels=12, seed=1)[630:]
    assert learned(run_study(changed, None, settings)) == learned(run_study(values, None, settings))
    changed[629] += 100
    assert learned(run_study(changed, None, settings)) != learned(run_study(values, None, settings))


def test_no_figure_depends_on_validation_rows_that_are_not_context():
    values = coupled()
    changed = values.copy()
    changed[630 : 720 - 16] = 1e4
    assert run_study(changed, None, QUICK) == run_study(values, None, QUICK)


def test_units_do_not_matter():
    values = coupled()
    first, second = (run_study(one, None, QUICK).horizons[1] for one in (values, values * [1e-9, 1, 1e12, 1, -1]))
    assert (first.drift, first.adaptive_gain) == pytest.approx((second.drift, second.adaptive_gain))
    np.testing.assert_allclose(matrix(first, "used:ridge"), matrix(second, "used:ridge"), atol=1e-3)


def test_a_wide_study_shows_a_bounded_panel_and_reports_every_target():
    stages = []
    study = run_study(
        coupled(channels=80), None, QUICK | {"gates": False}, notes=["As read."], progress=lambda *at: stages.append(at)
    )
    result = study.horizons[0]
    assert matrix(result, "related").shape == (8, 64) and set(study.shown_targets) <= set(study.shown_sources)
    # Each shown target's true source is among the columns.
    assert all(str((int(target) - 1) % 80) in study.shown_sources for target in study.shown_targets)
    assert len(result.useful.ridge.by_target) == 80
    stability = {(pair.first, pair.second): pair.spearman for pair in study.across_horizons}
    first, second = (matrix(one, "useful") for one in study.horizons)
    assert stability["useful@2", "useful@6"] == compare_rankings(first, second).spearman
    assert study.notes[0] == "As read." and "8 of 80 targets and 64 of 80 sources" in study.notes[-1]
    assert [done for done, _, _ in stages] == list(range(stages[0][1] + 1))
    assert len(as_json(study)) < 400_000


def awkward_series():
    values = coupled()
    step = np.arange(900.0)[:, None]
    yield values[:, :2]
    yield np.repeat(values[:, :1], 3, axis=1)
    yield np.hstack([step, step**2, np.sin(step), step % 2])
    yield np.where(step < 3, values, 0)
    yield np.where(step > 600, 0, values)
    yield np.where(step > 627, values, 1)


@pytest.mark.parametrize("values", list(awkward_series()))
@pytest.mark.parametrize(
    "changes", [{"shown_sources": 2}, {"horizons": 1, "targets": "1", "candidates": 1, "shown_sources": 2}]
)
def test_awkward_series_give_a_finite_report(values, changes):
    as_json(run_study(values, None, QUICK | changes))


@pytest.mark.parametrize("changes", [{}, {"split": [0.2, 0.2, 0.6]}])
def test_a_short_series_is_told_the_length_that_suffices(changes):
    settings = QUICK | {"horizons": [50]} | changes
    with pytest.raises(InvalidInputError, match="this one has 100") as refusal:
        run_study(coupled(100), None, settings)
    needed = int(re.search(r"at least ([\d,]+) rows", str(refusal.value))[1].replace(",", ""))
    run_study(coupled(needed), None, settings)
    with pytest.raises(InvalidInputError, match=f"at least {needed:,} rows"):
        run_study(coupled(needed - 1), None, settings)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"horizon": 3}, "no setting 'horizon'. Did you mean 'horizons'. Choose from: horizons"),
        ({"horizons": []}, "1 to 8 whole numbers"),
        ({"horizons": [0]}, r"got \[0\]"),
        ({"horizons": "96"}, "got '96'"),
        ({"split": [0.5, 0.2, 0.2]}, "sum to 1"),
        ({"split": [float("nan"), 1, 1]}, "sum to 1"),
        ({"split": [800, 100, 100]}, "needs 1,000 rows, but the series has 900"),
        ({"split": [800, 90, 10]}, "61 training and 17 test rows; the split gives 800 training, 90 validation"),
        ({"donors": True}, "whole number from 2 to 64"),
        ({"gates": "no"}, "true or false"),
        ({"block": 400}, "at most 312"),
        ({"budget": 5}, "at most the 4 candidate"),
        ({"targets": ["OT"]}, "'OT' is not a channel that varies. Choose from: 0, 1"),
        ({"models": ["lstm"]}, "any of ridge, mlp"),
        ({"stop_on": "test"}, "training or validation"),
        ({"recipes": {"all": {"width": 20}}}, "recipes.all.width must be a multiple of 16"),
        ({"recipes": {"transfer": {"width": 32}}}, "transfer has no setting 'width'. Choose from: epochs"),
        ({"recipes": ["all"]}, "a mapping from"),
    ],
)
def test_bad_settings_are_refused_with_the_choices(changes, message):
    with pytest.raises(InvalidInputError, match=message):
        run_study(coupled(), None, QUICK | changes)


@pytest.mark.parametrize("junk", ["", -1, 1e400, 10**400, [[]], [None] * 3, {"a": {}}, {"all": 1}, [{}], 0.5])
def test_no_json_value_crashes_a_setting(junk):
    names = [setting.name for setting in fields(StudySettings)]
    refused = 0
    for name in names:
        try:
            StudySettings.from_mapping({name: junk})
        except InvalidInputError:
            refused += 1
    assert refused >= len(names) - 2  # any text could name a target, or a source known ahead


def with_cell(row, value):
    values = coupled()
    values[row, 2] = value
    return values


@pytest.mark.parametrize(
    ("values", "names", "error", "message"),
    [
        (with_cell(4, np.nan), list("abcde"), InvalidInputError, "'c' at row 5 has a value that is missing"),
        (with_cell(800, 1e30), None, InvalidInputError, "row 801 has more than 1e\\+09 training deviations"),
        (coupled()[:, 0], None, InvalidInputError, r"got \(900,\)"),
        (coupled()[:, :1], None, InvalidInputError, "at least 2 channels"),
        (np.full((900, 3), 0.1), None, InvalidInputError, "constant over the training rows: 0, 1, 2"),
        ([["a", "b"]], None, InvalidInputError, "table of numbers"),
        (coupled(), list("abc"), InvalidInputError, "5 channels but 3 names"),
        (coupled(), list("abcda"), InvalidInputError, "repeated: a"),
        (coupled(3, 2001), None, TooLargeError, "at most 2,000 channels"),
    ],
)
def test_bad_series_are_refused_with_the_cause(values, names, error, message):
    with pytest.raises(error, match=message):
        run_study(values, names, QUICK)


def test_origins_that_would_exhaust_memory_are_refused():
    with pytest.raises(
        TooLargeError, match="2,000 channels, training_origins and test_origins may sum to at most 8,000"
    ):
        run_study(np.zeros((10_500, 2000)), None, QUICK | {"training_origins": 20_000})


def test_an_unknown_system_is_refused_with_the_choices():
    with pytest.raises(InvalidInputError, match=r"no system 'rings'.*ring_34_shift"):
        study_system("rings")


def test_without_torch_the_ridge_runs_and_the_rest_names_the_extra():
    program = """
import sys
sys.modules["torch"] = None
from stresscast_channels import study_system
from stresscast_domain.errors import UnavailableError
settings = {"horizons": [2], "windows": 32}
print(study_system("ring", settings, rows=600).horizons[0].used[0].model)
try:
    study_system("ring", settings | {"support": True})
except UnavailableError as error:
    print(error)
"""
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert output.startswith("ridge\n") and "stresscast[torch]" in output
