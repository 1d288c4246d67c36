"""What a model returns is read as an upload is: with the same notes, refusals and kind of point."""

import numpy as np
import pandas as pd
import pytest

import stresscast

SUITE = """
name = "level"
length = 256
context = 48
horizons = [6]
origins = [240]
seeds = { first = 1, last = 3 }
base = { centre.intercept = 50, cycle = { period = 24, amplitude = 2 }, scale.sigma = 0.3 }
mechanisms = [{ name = "noise", shift.scale.sigma = 0.6 }]
"""


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "level.toml").write_text(SUITE)
    return tmp_path / "level.toml"


def repeated(df, horizon):
    assert df.ds.dtype == "datetime64[ns]"
    last = df.groupby("unique_id").tail(1)
    return pd.concat([last.assign(ds=last.ds + pd.Timedelta(hours=lead + 1)) for lead in range(horizon)])


def test_a_lone_median_is_labelled_and_noted(suite, capsys):
    report = stresscast.evaluate(lambda df, h: repeated(df, h).rename(columns={"y": "M-median"}), suite)
    assert report.about["point"] == "median"
    (note,) = report.about["reading"]["notes"]
    assert "the 0.5 quantile stands for it" in note and note in capsys.readouterr().err


def test_a_feature_beside_the_forecast_is_never_scored(suite):
    with pytest.raises(stresscast.ForecastFailedError, match="'y', 'weekday'"):
        stresscast.evaluate(lambda df, h: repeated(df, h).assign(weekday=3), suite)


def test_a_model_that_forgets_to_undo_its_scaling_is_refused(suite):
    def forecast(contexts, horizon):
        return np.tile((contexts[:, -1] - contexts.mean(axis=1)) / contexts.std(axis=1), (horizon, 1)).T

    with pytest.raises(stresscast.InvalidInputError, match="look standardised"):
        stresscast.evaluate(forecast, suite)
