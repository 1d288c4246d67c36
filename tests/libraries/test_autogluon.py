import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from autogluon.timeseries import TimeSeriesPredictor

import stresscast
from stresscast import Forecast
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

NAMES = ("item_id", "timestamp", "sales")
SETTINGS = {"prediction_length": 10, "target": "sales", "quantile_levels": [0.25, 0.5, 0.75]}


class Quick(TimeSeriesPredictor):
    """The default models take many minutes."""

    def fit(self, train_data):
        return super().fit(train_data, hyperparameters={"RecursiveTabular": {"model_name": "LR"}, "SeasonalNaive": {}})


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    predictor = Quick(**SETTINGS, path=tmp_path_factory.mktemp("predictor"))
    return predictor.fit(long_frame(base_histories()[..., 0], DAYS, NAMES))


def from_contexts(predictor):
    def forecast(contexts, horizon):
        frame = predictor.predict(long_frame(contexts, CONTEXT_DAYS, NAMES))
        mean, *quantiles = (frame[name].to_numpy().reshape(len(contexts), -1)[:, :horizon] for name in frame.columns)
        return Forecast(mean, dict(zip(SETTINGS["quantile_levels"], quantiles, strict=True)))

    return forecast


def test_a_fitted_predictor_is_used_as_it_is(fitted):
    assert scores_as(fitted, from_contexts(fitted)).about["protocol"] == "frozen"
    assert failed_stresses(stresscast.evaluate(fitted, GAPS)) == []


def test_an_unfitted_predictor_is_fitted_once_in_a_folder_that_is_then_removed(fitted, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    model = Quick(**SETTINGS, freq="h", path="own", log_to_file=False)
    assert scores_as(model, from_contexts(fitted)).about["protocol"] == "trained"
    assert not model.is_fit and not list(Path("own").glob("*")) and not list(temporary.glob("stresscast*"))


def test_contexts_at_another_time_step_are_not_resampled():
    predictor = TimeSeriesPredictor(**SETTINGS, path="naive")
    predictor.fit(long_frame(base_histories()[..., 0], DAYS, NAMES), hyperparameters={"Naive": {}})
    naive = stresscast.evaluate("naive", DAILY).summary.mse
    for step, start in CALENDARS:
        assert stresscast.evaluate(predictor, dated(step, start)).summary.mse == pytest.approx(naive), step


def test_the_example(run_example):
    own = long_frame(
        np.random.default_rng(0).normal(size=(2, 600)), pd.date_range("2020", periods=600, freq="h"), NAMES
    )
    TimeSeriesPredictor("sales", prediction_length=192, path="my-predictor").fit(own, hyperparameters={"Average": {}})
    assert run_example("AutoGluon")["trend"].base.oracle_distance < 0.001
