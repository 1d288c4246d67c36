import logging

import numpy as np
import pytest
from darts import TimeSeries
from darts.models import ExponentialSmoothing, LinearRegressionModel, NaiveDrift

import stresscast
from stresscast import Forecast
from tests.libraries.arrays import (
    CALENDARS,
    CONTEXT_DAYS,
    DAILY,
    DAYS,
    GAPS,
    PAIR,
    base_histories,
    dated,
    failed_stresses,
    scores_as,
)


def as_series(values, days=CONTEXT_DAYS):
    return [TimeSeries.from_times_and_values(days[: len(one)], one) for one in values]


def regression(**options):
    weekday = {"lags_future_covariates": [0], "add_encoders": {"cyclic": {"future": ["dayofweek"]}}}
    return LinearRegressionModel(lags=3, output_chunk_length=2, **weekday, **options)


def test_a_local_model_is_fitted_on_every_context():
    def by_hand(contexts, horizon):
        return np.stack([NaiveDrift().fit(one).predict(horizon).values() for one in as_series(contexts)])

    assert scores_as(NaiveDrift(), by_hand, PAIR).about["protocol"] == "statistical"


def test_a_probabilistic_local_model_gives_its_exact_mean_and_the_deciles_of_seeded_samples():
    def by_hand(contexts, horizon):
        np.random.seed(0)  # noqa: NPY002
        models = [ExponentialSmoothing(trend=None, seasonal=None).fit(one) for one in as_series(contexts)]
        point = np.stack([model.predict(horizon).values() for model in models])
        samples = [model.predict(horizon, num_samples=200).all_values()[:, 0].T for model in models]
        return Forecast(point, samples=np.stack(samples))

    assert scores_as(ExponentialSmoothing(trend=None, seasonal=None), by_hand).summary.pinball > 0


@pytest.mark.parametrize("suite", [DAILY, PAIR])
def test_a_global_model_is_fitted_once_on_bases_histories(suite):
    model, fitted = regression(), regression().fit(as_series(base_histories(suite), DAYS))
    # A function may return Darts' own series.
    report = scores_as(model, lambda contexts, horizon: fitted.predict(horizon, as_series(contexts)), suite)
    assert report.about["protocol"] == "trained"
    with pytest.raises(ValueError, match="fit"):
        model.predict(1)


def test_a_model_fitted_on_one_channel_is_used_as_it_is_on_each():
    fitted = regression(likelihood="quantile", quantiles=[0.1, 0.5, 0.9]).fit(as_series(base_histories()[:1], DAYS))

    def by_hand(contexts, horizon):
        forecasts = fitted.predict(horizon, as_series(contexts), num_samples=200, random_state=0)
        return Forecast(samples=np.stack([one.all_values()[:, 0].T for one in forecasts]))

    report = stresscast.evaluate(fitted, PAIR)
    assert report.figures == stresscast.evaluate(by_hand, PAIR, inputs="univariate", longest_only=True).figures
    assert report.about["fitting"] == "The model was used as already fitted."


def test_a_channel_study_takes_a_fitted_model():
    values = np.random.default_rng(0).normal(size=(700, 2))
    model = LinearRegressionModel(lags=2).fit(TimeSeries.from_values(values))
    assert "2 channels" in repr(stresscast.channels(values, model=model, horizons=[2], lookback=16))


def test_every_time_step_is_taken():
    daily = stresscast.evaluate(NaiveDrift(), DAILY).summary.mse
    for step, start in CALENDARS:
        assert stresscast.evaluate(NaiveDrift(), dated(step, start)).summary.mse == pytest.approx(daily), step


def test_a_gap_fails_that_stress_alone_and_nothing_is_logged(caplog, capsys):
    caplog.set_level(logging.INFO)
    assert failed_stresses(stresscast.evaluate(regression(), GAPS)) == ["gap"]
    assert not caplog.records and capsys.readouterr() == ("", "")
    logging.getLogger("darts").info("heard")
    assert caplog.messages == ["heard"]


def test_the_example(run_example):
    assert run_example("Darts")["trend"].base.oracle_distance < 0.02
