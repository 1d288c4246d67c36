import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sktime.forecasting.compose import make_reduction
from sktime.forecasting.dummy_global import DummyGlobalForecaster
from sktime.forecasting.naive import NaiveForecaster
from sktime.forecasting.var import VAR

import stresscast
from stresscast import Forecast
from tests.libraries.arrays import (
    CALENDARS,
    DAILY,
    DECILES,
    GAPS,
    PAIR,
    base_histories,
    dated,
    failed_stresses,
    scores_as,
)


def on_each(build, has_quantiles):
    def forecast(contexts, horizon):
        leads = list(range(1, horizon + 1))
        models = [build().fit(pd.DataFrame(context).add_prefix("c"), fh=leads) for context in contexts]
        frames = [model.predict_quantiles(alpha=DECILES) for model in models if has_quantiles]
        quantiles = {level: np.stack([one.xs(level, axis=1, level=1) for one in frames]) for level in DECILES if frames}
        return Forecast(np.stack([model.predict() for model in models]), quantiles)

    return forecast


@pytest.mark.parametrize(
    ("build", "suite", "has_quantiles"),
    [
        (lambda: NaiveForecaster("drift"), DAILY, True),
        (lambda: make_reduction(Ridge(), strategy="multioutput", window_length=7), DAILY, False),
        (lambda: VAR(maxlags=1), PAIR, True),
    ],
)
def test_a_forecaster_is_fitted_on_every_context(build, suite, has_quantiles):
    model = build()
    assert scores_as(model, on_each(build, has_quantiles), suite).about["protocol"] == "statistical"
    assert not model.is_fitted


def test_a_global_forecaster_is_pretrained_once_unless_it_has_been():
    model, mean = DummyGlobalForecaster("mean"), base_histories().mean()
    report = scores_as(model, lambda contexts, horizon: np.full((len(contexts), horizon), mean))
    assert (report.about["protocol"], model.state) == ("trained", "new")

    model.pretrain(pd.DataFrame({"y": 3.0}, pd.MultiIndex.from_product([range(2), range(9)])))
    report = scores_as(model, lambda contexts, horizon: np.full((len(contexts), horizon), 3.0))
    assert report.about["protocol"] == "frozen"


def test_every_time_step_is_taken():
    model = make_reduction(Ridge(), strategy="multioutput", window_length=7)
    daily = stresscast.evaluate(model, DAILY, seeds=[1]).summary.mse
    for step, start in CALENDARS:
        assert stresscast.evaluate(model, dated(step, start), seeds=[1]).summary.mse == pytest.approx(daily), step


def test_a_gap_fails_that_stress_alone():
    assert failed_stresses(stresscast.evaluate(make_reduction(Ridge(), strategy="multioutput"), GAPS)) == ["gap"]


def test_the_example(run_example):
    assert run_example("sktime")["trend"].shift.oracle_distance < 0.005
