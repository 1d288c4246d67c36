"""A model on a twin of the user's own data."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stresscast
from stresscast.twins import CheckedTwin, Like

DAYS = pd.date_range("2021-01-04", periods=700)
WEEK = np.array([3.0, 1, 0, 0, 2, 9, -6])
SALES = pd.Series(500 + np.resize(WEEK, 700) + np.random.default_rng(0).normal(size=700), DAYS, name="sales")
SMALL = {"context": 28, "horizon": 7, "progress": False}


def four_weeks(contexts, horizon):
    return contexts.reshape(len(contexts), -1, 7).mean(axis=1)[:, np.arange(horizon) % 7]


@pytest.fixture(scope="module")
def report():
    return stresscast.evaluate(four_weeks, like=SALES, stresses=["level_shift", "spike"], **SMALL)


def test_the_report_has_the_figures_that_theory_gives(report):
    # The mean of four weeks errs by a quarter of the noise's variance. Its last week holds 6 of 7 shifted days.
    assert report.findings.excess == pytest.approx(0.25, abs=0.06)
    assert report.findings.headline.startswith("Without stress, expected squared error is 2")
    assert "above the best possible on the twin. It ranks 1st of 5" in report.findings.headline
    assert report.sweeps["level_shift"].points[0].response == pytest.approx(6 / 28)
    assert report.sweeps["spike"].points[0].response == pytest.approx(1 / 28)
    assert report.sweeps["level_shift"].unit == pytest.approx(1, abs=0.1)
    assert "unstressed" not in report.findings.closing
    assert report.leaderboard().rows == report.select(mechanism="unstressed").leaderboard().rows


def test_the_backtest_is_of_the_rows_that_the_fit_did_not_see(report):
    windows = np.lib.stride_tricks.sliding_window_view(SALES.to_numpy()[560 - 28 :], 35)
    by_hand = np.sqrt(np.mean((four_weeks(windows[:, :28], 7) - windows[:, 28:]) ** 2))
    own, *references = report.likeness.errors
    assert (own.real, report.likeness.rows, report.likeness.forecasts) == (pytest.approx(by_hand), 140, 134)
    assert own.twin**2 == pytest.approx(report["unstressed"].base.expected_risk)
    # A reference that did not know the week would err by 6.
    assert {one.model: one.twin for one in references}["seasonal-naive"] == pytest.approx(2**0.5, rel=0.1)
    assert f"a fair likeness: four_weeks erred by {by_hand:.3g} on your last 140 values" in " ".join(
        repr(report).split()
    )
    assert repr(report).count("\n") < 23


def test_a_poor_likeness_is_said_first_and_the_last_rows_never_move_the_fit(report):
    changed = SALES + 30 * np.random.default_rng(1).normal(size=700) * (np.arange(700) >= 560)
    poor = stresscast.evaluate(four_weeks, like=changed, stresses=["level_shift", "spike"], **SMALL)
    assert poor.about["suite_sha256"] == report.about["suite_sha256"]
    assert repr(poor).split("\n")[1].startswith("The twin is a poor likeness of your series.")
    assert poor.likeness.sentence.endswith("Its figures say nothing of your data.")
    again = stresscast.compare(poor.save("poor.json"), "naive", suite=poor.comparable().batch)
    for shown in (
        poor.to_latex(),
        repr(poor.leaderboard()),
        poor.save("poor.csv").read_text(),
        repr(again),
        again.to_latex(),
    ):
        assert "poor likeness" in " ".join(shown.split())


def test_the_likeness_is_the_same_with_any_seeds(report):
    few = stresscast.evaluate(four_weeks, like=SALES, stresses=["level_shift", "spike"], seeds=[1, 2], **SMALL)
    assert few.likeness.sentence == report.likeness.sentence
    assert few.likeness.errors[0].twin == pytest.approx(report.likeness.errors[0].twin)
    assert few.about["seeds"]["unstressed"] == [1, 2]


def test_gaps_do_not_make_a_good_twin_look_poor():
    holes = SALES.where(np.random.default_rng(2).random(700) > 0.3)
    assert not stresscast.evaluate("seasonal-naive", like=holes, stresses=[], **SMALL).likeness.is_poor


def test_no_stores_history_reaches_a_date_on_which_another_is_scored():
    spans = {"old": SALES[:560], "whole": SALES, "also": SALES + 1, "new": SALES[450:], "newest": SALES[600:]}
    table = pd.concat(spans, names=["store", "day"]).reset_index()
    backtest = CheckedTwin.like(Like(table, stresses=[]), [1], 28, 7).backtest
    histories = backtest.histories
    assert histories.values.shape[1] > 400
    assert (histories.starts + histories.values.shape[1]).max() <= backtest.tasks.starts.min() + 28


def test_the_page_draws_the_data_and_the_document_holds_none(report, tmp_path):
    charts = report.charts()
    assert {"likeness-values", "likeness-season-7", "likeness-autocorrelation"} <= set(charts)
    portrait = report.likeness.portrait
    assert portrait.values.real == pytest.approx(SALES.to_numpy()[-120:])
    for shape in (portrait.seasons[0][1].real, portrait.seasons[0][1].twin):
        assert shape == pytest.approx(WEEK - WEEK.mean(), abs=0.5)
    saved = json.loads(report.save(tmp_path / "report.json").read_text())
    assert (saved["likeness"]["portrait"], saved["suite_definition"]) == (None, None)


def test_a_frame_model_gets_true_dates_and_no_call_holds_a_real_future():
    calls = []

    def by_weekday(df, horizon):
        ends = df.groupby("unique_id").ds.max()
        calls.append((df.y.isin(SALES).all(), set(ends)))
        days = [(name, end + pd.Timedelta(days=lead + 1)) for name, end in ends.items() for lead in range(horizon)]
        future = pd.DataFrame(days, columns=["unique_id", "ds"])
        return future.assign(forecast=500 + WEEK[future.ds.dt.dayofweek])

    short = stresscast.evaluate(by_weekday, like=SALES[:140], stresses=[], seeds=range(10), **SMALL)
    assert short.findings.excess < 0.2
    real = [ends for is_real, ends in calls if is_real]
    assert real == [{day} for day in DAYS[111:133]]


def test_sizes_are_in_the_datas_units_however_large(report):
    large = stresscast.evaluate(four_weeks, like=1e9 * SALES, stresses=["level_shift"], **SMALL)
    assert large.sweeps["level_shift"].unit == pytest.approx(1e9 * report.sweeps["level_shift"].unit, rel=1e-3)
    assert large.likeness.errors[0].real == pytest.approx(1e9 * report.likeness.errors[0].real)


def test_missing_rows_are_not_scored():
    holes = SALES.copy()
    holes.iloc[600:620] = np.nan
    found = stresscast.evaluate(lambda x, h: np.full((len(x), h), 500.0), like=holes, stresses=[], **SMALL).likeness
    assert found.rows == 680 // 5
    assert found.errors[0].real == pytest.approx(np.sqrt(1 + np.mean(WEEK**2)), rel=0.05)


def test_models_are_chosen_without_stress_and_the_stresses_say_where_that_changes():
    models = {"four": four_weeks, "one": lambda x, h: x[:, -7:]}
    comparison = stresscast.compare(models, like=SALES, stresses=["level_shift"], **SMALL)
    assert comparison.pair().overall.difference == pytest.approx(1.25 / 2 - 1, abs=0.05)
    assert comparison.figures.headline.startswith("Choose four: its expected squared error on the twin")
    assert comparison.figures.remarks == ("The answer changes under level_shift.",)
    assert [one.model for one in comparison.likeness.errors[:2]] == ["four", "one"]


def test_a_note_on_some_of_the_series_names_them(capsys):
    stores = pd.DataFrame({"north": SALES, "south": SALES.drop(DAYS[50:53]), "west": SALES.drop(DAYS[90:93])})
    stresscast.twin(stores, stresses=[], context=28, horizon=7)
    assert "\n'south' and 'west': Filled 3 missing values" in capsys.readouterr().err


def test_the_command_line(cli):
    SALES.to_frame().assign(other=1.0).rename_axis("day").to_csv("sales.csv", sep=";", date_format="%d.%m.%Y")
    options = ["--column", "sales", "--horizon", 7, "--stresses", "spike,stuck"]
    assert "Context 112, horizon 7: unstressed, spike, stuck." in cli(
        "twin", "sales.csv", *options, "--output", "t.json"
    )
    assert cli.json("evaluate", "naive", "--suite", "t.json")["sweeps"]["spike"]["points"][0][
        "response"
    ] == pytest.approx(1)
    text = " ".join(cli("evaluate", "seasonal-naive", "--like", "sales.csv", *options).split())
    assert re.search(r"seasonal-naive erred by 1\.\d+ on your last 140 values, and by 1\.\d+ on the twin", text)
    assert "a .json file of its own" in cli.run("twin", "sales.csv", "--output", "sales.csv").output
    assert Path("sales.csv").read_text().startswith("day;sales")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"like": SALES, "suite": "shocks"}, "not both"),
        ({"like": SALES, "batch": "discovery"}, "Give one or the other"),
        ({"column": "sales"}, "column describes your own data"),
        ({"like": SALES, "horizon": 200}, "need 1,000 rows; got 700"),
        ({"like": SALES, "reading": {"dateorder": "dmy"}}, "Did you mean 'date_order'"),
        ({"like": SALES[:30]}, "at least 80.* How the file was read: Read 30 rows"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(stresscast.InvalidInputError, match=message):
        stresscast.evaluate(four_weeks, **options)
