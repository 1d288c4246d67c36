"""The one shape of a forecast, and a forecaster written in Python."""

import inspect
import textwrap

import numpy as np
import pytest

import stresscast
from stresscast_domain.arrays import Forecasts
from stresscast_domain.errors import ForecastFailedError, InvalidInputError
from stresscast_domain.forecast import DECILES, Forecast, Quantiles
from stresscast_forecasters.interface import Forecaster

ONES = np.ones((2, 3))
# For each of two contexts and three leads, the samples 0, 1, 4, ..., 100.
SAMPLES = (np.arange(11.0) ** 2)[:, None] * ONES[:, None]


def test_samples_stand_in_only_for_what_is_missing():
    alone = Forecast(samples=SAMPLES).reduced()
    assert (alone.levels, alone.samples) == (DECILES, None)
    np.testing.assert_allclose(alone.point, 35 * ONES)
    np.testing.assert_allclose(np.asarray(alone.quantiles)[:, 0, 0], np.arange(1, 10) ** 2)

    beside = Forecast(ONES, {0.9: 3 * ONES, 0.1: -ONES}, SAMPLES).reduced()
    assert beside.point is ONES
    np.testing.assert_array_equal(beside.quantiles, [-ONES, 3 * ONES])
    np.testing.assert_allclose(Forecast(None, {0.5: ONES}, SAMPLES).reduced().point, 35 * ONES)
    assert Forecast(quantiles={0.5: ONES}).reduced().point is ONES


def test_a_batchs_forecasts_are_one_for_each_horizon_and_copy_nothing():
    stacked = np.arange(12.0).reshape(2, 2, 3)
    forecasts = Forecasts.of({3: Forecast(ONES, Quantiles((0.1, 0.9), stacked))})
    assert forecasts.quantiles[3] is stacked
    np.testing.assert_array_equal(forecasts.at(2).quantiles[0.9], [[6, 7], [9, 10]])
    assert Forecasts.of({3: Forecast(ONES)}).at(3).quantiles is None


def test_forecasts_with_different_levels_are_not_combined():
    with pytest.raises(ForecastFailedError, match="same quantile levels"):
        Forecast.combine([Forecast(ONES), Forecast(ONES, {0.5: ONES})], np.concatenate)


def test_the_docstrings_forecaster_scores_as_the_same_function_does():
    example = textwrap.dedent("\n\n".join(inspect.getdoc(Forecaster).split("\n\n")[1:3]))
    names = {"Forecaster": Forecaster}
    exec(example.replace("stresscast.Forecaster", "Forecaster"), names)
    report = stresscast.evaluate(names["RecentMean"](), seeds=[1, 2])
    function = stresscast.evaluate(lambda x, h: np.tile(x[:, -24:].mean(axis=1)[:, None], h), seeds=[1, 2])
    assert report.summary.oracle_distance == pytest.approx(function.summary.oracle_distance)


def test_a_forecaster_may_ask_for_histories_and_give_samples():
    class Resampled(Forecaster):
        needs_histories = True

        def predict(self, contexts, horizon, background):
            recent = background.histories.values[background.histories.of_context, -50:]
            return Forecast(samples=recent.repeat(horizon, axis=2))

    assert 0 < stresscast.evaluate(Resampled, seeds=[1, 2]).summary.coverage < 1


def test_a_predict_with_other_arguments_and_an_option_for_functions_are_explained():
    class Short(Forecaster):
        def predict(self, contexts, horizon):
            return contexts[:, -horizon:]

    with pytest.raises(InvalidInputError, match=r"predict\(self, contexts, horizon, background\)"):
        stresscast.evaluate(Short(), seeds=[1])
    with pytest.raises(InvalidInputError, match="may set horizons_are_prefixes"):
        stresscast.evaluate(Short(), seeds=[1], longest_only=True)
