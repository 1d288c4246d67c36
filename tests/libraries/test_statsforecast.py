from pathlib import Path

import numpy as np
import pytest
from statsforecast import StatsForecast
from statsforecast.models import AutoETS, Naive, SeasonalNaive, WindowAverage
from statsforecast.utils import ConformalIntervals

import stresscast
from stresscast import Forecast, InvalidInputError
from tests.libraries.arrays import DAILY, DAYS, GAPS, PAIR, failed_stresses, long_frame, scores_as


def through_frames(model, level=None, fallback_model=None):
    def forecast(contexts, horizon):
        holder = StatsForecast([model], freq="D", fallback_model=fallback_model)
        frame = holder.forecast(df=long_frame(contexts, DAYS), h=horizon, level=level)

        def column(suffix):
            return frame[f"{model}{suffix}"].to_numpy().reshape(len(contexts), -1)

        ends = {(50 - width / 2) / 100: column(f"-lo-{width}") for width in level or ()}
        ends |= {(50 + width / 2) / 100: column(f"-hi-{width}") for width in level or ()}
        return Forecast(column(""), level and ends | {0.5: column("")})

    return forecast


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: StatsForecast([model], freq="h")])
def test_a_model_is_fitted_on_every_context_and_gives_deciles(wrap):
    model = AutoETS(season_length=7, model="ANA")
    report = scores_as(wrap(model), through_frames(model, [20, 40, 60, 80]))
    assert (report.about["model"], report.about["protocol"]) == ("AutoETS", "statistical")
    assert "fitted afresh on every context" in repr(report) and report.about["fitting"] in report.to_html()


def test_intervals_come_only_from_a_model_that_has_them():
    assert scores_as(WindowAverage(5), through_frames(WindowAverage(5))).summary.pinball is None
    conformal = WindowAverage(5, prediction_intervals=ConformalIntervals(h=8))
    scores_as(conformal, through_frames(conformal, [20, 40, 60, 80]))


def test_channels_are_series_of_their_own():
    scores_as(Naive(), through_frames(Naive(), [20, 40, 60, 80]), PAIR, inputs="univariate")
    assert stresscast.evaluate(Naive(), PAIR).summary.mse == stresscast.evaluate("naive", PAIR).summary.mse


def test_the_fallback_model_stands_in():
    holder = StatsForecast([AutoETS(model="MMM")], freq="D", fallback_model=SeasonalNaive(7))
    scores_as(holder, through_frames(SeasonalNaive(7), [20, 40, 60, 80]))


def test_a_gap_fails_that_stress_alone():
    report = stresscast.evaluate(Naive(), GAPS)
    assert failed_stresses(report) == ["gap"] and np.isfinite(report["louder"].delta_mse)


def test_several_models_and_other_inputs_are_refused():
    with pytest.raises(InvalidInputError, match=r"holds 2 models \(Naive, SeasonalNaive\)"):
        stresscast.evaluate(StatsForecast([Naive(), SeasonalNaive(7)], freq="D"), DAILY)
    with pytest.raises(InvalidInputError, match="inputs can only be 'univariate'"):
        stresscast.evaluate(Naive(), DAILY, inputs="nixtla")


def test_the_command_line_takes_an_object(cli):
    Path("seasonal.py").write_text("from statsforecast.models import SeasonalNaive\nmodel = SeasonalNaive(24)")
    ours, theirs = (cli.json("evaluate", name, "--seeds", "1") for name in ("seasonal-naive", "seasonal:model"))
    assert theirs["summary"]["mse"] == ours["summary"]["mse"]


def test_the_example(run_example):
    assert run_example("statsforecast")["trend"].base.oracle_distance < 0.02
