import numpy as np
import pytest
from gluonts.dataset.common import ListDataset
from gluonts.model.npts import NPTSPredictor
from gluonts.model.seasonal_naive import SeasonalNaivePredictor
from gluonts.model.trivial.mean import MeanEstimator

import stresscast
from stresscast import Forecast, InvalidInputError
from tests.libraries.arrays import (
    CALENDARS,
    CONTEXT_DAYS,
    DAILY,
    DECILES,
    GAPS,
    base_histories,
    dated,
    failed_stresses,
    scores_as,
)


def from_contexts(predictor):
    def forecast(contexts, horizon):
        np.random.seed(0)  # noqa: NPY002
        dataset = ListDataset([{"start": CONTEXT_DAYS[0], "target": context} for context in contexts], "D")
        forecasts = list(predictor.predict(dataset))
        quantiles = {level: np.stack([one.quantile(level)[:horizon] for one in forecasts]) for level in DECILES}
        return Forecast(np.stack([one.mean[:horizon] for one in forecasts]), quantiles)

    return forecast


def test_a_sampling_predictor_is_seeded_and_gives_the_same_figures_with_two_jobs():
    model = NPTSPredictor(prediction_length=10)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    two = stresscast.evaluate(model, DAILY, jobs=2)
    assert stresscast.evaluate(model, DAILY).figures == two.figures
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
    assert scores_as(model, from_contexts(model)).about["protocol"] == "statistical"


def test_an_estimator_is_trained_once_on_bases_histories():
    dataset = ListDataset([{"start": "2021-03-01", "target": history} for history in base_histories()[..., 0]], "D")
    report = scores_as(MeanEstimator(8, num_samples=2), from_contexts(MeanEstimator(8, num_samples=2).train(dataset)))
    assert report.about["protocol"] == "trained"


def test_one_sample_is_a_point_at_every_time_step():
    model = SeasonalNaivePredictor(prediction_length=8, season_length=1)
    for step, start in CALENDARS:
        report = scores_as(model, lambda x, h: x[:, -1:].astype(np.float32).repeat(h, axis=1), dated(step, start))
        assert report.summary.pinball is None


def test_a_predictor_that_fills_gaps_is_scored_on_them():
    assert failed_stresses(stresscast.evaluate(SeasonalNaivePredictor(8, season_length=7), GAPS)) == []


def test_a_short_prediction_length_is_refused():
    with pytest.raises(InvalidInputError, match="built to forecast 4 steps"):
        stresscast.evaluate(MeanEstimator(4, num_samples=2), DAILY)


def test_the_example(run_example):
    # Yesterday's noise is the only error on a flat centre.
    assert run_example("GluonTS")["trend"].base.oracle_distance == pytest.approx(0.2**2, rel=0.5)
