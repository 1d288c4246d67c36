import warnings

import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.ar_model import AutoReg
from statsmodels.tsa.exponential_smoothing.ets import ETSModel
from statsmodels.tsa.holtwinters import ExponentialSmoothing
from statsmodels.tsa.statespace.sarimax import SARIMAX

from stresscast_forecasters import registry
from stresscast_forecasters.interface import Background
from stresscast_forecasters.statistical import forecast_autoregression, forecast_damped_holt, forecast_seasonal_naive

TIME = np.arange(512 + 48.0)


def varied_series():
    noise = np.random.default_rng(0).normal(size=(6, 512))
    time = TIME[:512]
    switching = np.where(np.cumsum(noise[5] > 1.8) % 2, 1.5, -0.5)
    centres = [0 * time, 7 + 0.002 * time, np.sin(time / 7), noise[5].cumsum(), 1e4 + time, switching]
    return np.array(centres) + 0.2 * noise


def predict(name, contexts, horizon=48):
    return registry.load(name).predict(contexts, horizon, Background())[0].point


def test_autoregression_equals_statsmodels():
    series = varied_series()
    expected = [AutoReg(values, 12, trend="ct").fit().get_prediction(512, 512 + 191) for values in series]
    mean, deviation = forecast_autoregression(series, 192)
    np.testing.assert_allclose(mean, [each.predicted_mean for each in expected], rtol=1e-9, atol=1e-7)
    np.testing.assert_allclose(deviation, [each.se_mean for each in expected], rtol=1e-6)


@pytest.mark.parametrize(
    "path",
    [3 - 0.25 * TIME, 1e6 + 0.001 * TIME, np.sin(TIME / 5) + 0.01 * TIME, TIME % 2, TIME % 7, (TIME / 100) ** 2],
    ids=["line", "high line", "sinusoid", "alternation", "sawtooth", "parabola"],
)
def test_autoregression_continues_a_path_whose_lags_are_collinear(path):
    np.testing.assert_allclose(forecast_autoregression(path[None, :512], 48).mean[0], path[512:], atol=1e-4)


def test_an_explosive_autoregression_stays_within_what_can_be_scored():
    series = np.concatenate([np.zeros(510), [1e-3, 1]])
    assert 1e5 < np.abs(forecast_autoregression(series[None], 2048)).max() < 2e6


@pytest.mark.parametrize("row", [1, 2, 3, 5])
def test_holt_agrees_with_statsmodels(row):
    series = varied_series()[row]
    with warnings.catch_warnings(action="ignore"):
        fit = ExponentialSmoothing(series, trend="add", damped_trend=True).fit()
        alpha, beta, phi = (fit.params[name] for name in ("smoothing_level", "smoothing_trend", "damping_trend"))
        start = [fit.params["initial_level"], fit.params["initial_trend"]]
        model = ETSModel(pd.Series(series), trend="add", damped_trend=True)
        variance = model.smooth([alpha, alpha * beta, phi, *start]).get_prediction(512, 559).var_pred_mean
    mean, deviation = forecast_damped_holt(series[None], 48)
    np.testing.assert_allclose(mean[0], fit.forecast(48), atol=0.02)
    np.testing.assert_allclose(deviation[0], np.sqrt(variance), rtol=0.03)


@pytest.mark.parametrize(
    ("name", "order", "seasonal"), [("naive", 1, (0, 0, 0, 0)), ("seasonal-naive", 0, (0, 1, 0, 24))]
)
def test_the_naive_deciles_are_those_of_statsmodels_random_walks(name, order, seasonal):
    series = varied_series()[2]
    variance = np.mean(np.square(series[(lag := seasonal[3] or 1) :] - series[:-lag]))
    walk = SARIMAX(series, order=(0, order, 0), seasonal_order=seasonal).filter([variance])
    [forecast] = registry.load(name).predict(series[None, :, None], 60, Background())
    outer = [forecast.quantiles[level][0, :, 0] for level in (0.1, 0.9)]
    np.testing.assert_allclose(np.transpose(outer), walk.get_forecast(60).conf_int(alpha=0.2), atol=1e-6)


def test_holt_continues_a_noiseless_damped_trend():
    path = 2 + 5 * (1 - 0.99**TIME)
    np.testing.assert_allclose(forecast_damped_holt(path[None, :512], 48).mean[0], path[512:], atol=1e-6)


def test_seasonal_naive_repeats_the_last_day():
    assert forecast_seasonal_naive(np.arange(100.0)[None], 26).mean[0].tolist() == [*range(76, 100), 76, 77]


@pytest.mark.parametrize("name", registry.STATISTICAL_NAMES)
class TestEveryMethod:
    @pytest.mark.parametrize("value", [0.0, 0.1, -7e9])
    def test_a_constant_stays_constant(self, name, value):
        np.testing.assert_allclose(predict(name, np.full((2, 512, 1), value)), value, rtol=1e-12)

    @pytest.mark.parametrize("steps", [1, 2, 3, 4, 5, 8, 13, 30, 60])
    def test_a_short_context_gives_a_finite_forecast(self, name, steps):
        point = predict(name, np.random.default_rng(steps).normal(size=(50, steps, 1)), 192)
        assert point.shape == (50, 192, 1)
        assert np.abs(point).max() < 1e12

    def test_units_do_not_matter(self, name):
        contexts = varied_series()[:4, :, None]
        np.testing.assert_allclose((predict(name, 1e-4 * contexts + 9) - 9) / 1e-4, predict(name, contexts), atol=1e-3)

    def test_contexts_and_channels_are_forecast_on_their_own(self, name):
        series = varied_series()
        together = predict(name, series.reshape(2, 3, 512).swapaxes(1, 2))
        alone = np.array([predict(name, values[None, :, None])[0, :, 0] for values in series])
        np.testing.assert_allclose(together.swapaxes(1, 2).reshape(6, 48), alone, atol=1e-7)

    def test_a_short_horizon_is_the_start_of_a_long_one(self, name):
        contexts = varied_series()[:2, :, None]
        np.testing.assert_allclose(predict(name, contexts, 1), predict(name, contexts)[:, :1])
