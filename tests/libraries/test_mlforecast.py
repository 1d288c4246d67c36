import pickle

import numpy as np
import pytest
from mlforecast import MLForecast
from mlforecast.target_transforms import LocalStandardScaler
from mlforecast.utils import PredictionIntervals
from sklearn.linear_model import Ridge

import stresscast
from stresscast import Forecast, InvalidInputError
from tests.libraries.arrays import (
    CALENDARS,
    CONTEXT_DAYS,
    DAILY,
    DAYS,
    GAPS,
    base_histories,
    dated,
    failed_stresses,
    long_frame,
    scores_as,
)


def build(freq="D", date_features=("dayofweek",)):
    return MLForecast(
        Ridge(), freq, lags=[1, 7], date_features=date_features, target_transforms=[LocalStandardScaler()]
    )


def from_contexts(fitted, names=("unique_id", "ds", "y"), level=None):
    def forecast(contexts, horizon):
        frame = fitted.predict(horizon, new_df=long_frame(contexts, CONTEXT_DAYS, names), level=level)
        point, *ends = (frame[name].to_numpy().reshape(len(contexts), -1) for name in frame.columns[2:])
        return Forecast(point, level and dict(zip(np.arange(1, 10) / 10, [*ends[:4], point, *ends[4:]], strict=True)))

    return forecast


def test_it_is_fitted_once_on_bases_histories_with_the_suites_calendar():
    model = build(freq="h")
    before = pickle.dumps(model)
    report = scores_as(model, from_contexts(build().fit(long_frame(base_histories()[..., 0], DAYS))))
    assert report.about["fitting"] == "The model was fitted once, on 2 histories of Base."
    assert report.about["protocol"] == "trained" and pickle.dumps(model) == before


def test_a_fitted_model_is_used_as_it_is_with_its_own_columns_and_intervals():
    names, own = ("shop", "day", "sales"), np.random.default_rng(0).normal(size=(3, 90))
    model = build().fit(long_frame(own, DAYS, names), *names, prediction_intervals=PredictionIntervals(h=8))
    before = model.predict(3)
    report = stresscast.evaluate(model, DAILY)
    assert model.predict(3).equals(before) and report.about["protocol"] == "frozen"
    scores_as(model, from_contexts(model, names, [20, 40, 60, 80]))


def test_a_direct_model_must_reach_the_horizon():
    model = build().fit(long_frame(base_histories()[..., 0], DAYS), max_horizon=4)
    with pytest.raises(InvalidInputError, match=r"built to forecast 4 steps, and is asked for 8\. Pass horizon=4"):
        stresscast.evaluate(model, DAILY)
    scores_as(model, from_contexts(model), horizon=4)


def test_every_time_step_gives_the_figures_of_counted_steps():
    counted = stresscast.evaluate(build(1, ()), DAILY).summary.mse
    for step, start in CALENDARS:
        assert stresscast.evaluate(build("D", ()), dated(step, start)).summary.mse == pytest.approx(counted), step


def test_a_gap_fails_that_stress_alone():
    assert failed_stresses(stresscast.evaluate(build(), GAPS)) == ["gap"]


def test_the_example(run_example):
    assert run_example("mlforecast")["trend"].base.oracle_distance < 0.02
