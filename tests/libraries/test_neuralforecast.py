from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from neuralforecast import NeuralForecast
from neuralforecast.auto import AutoMLP
from neuralforecast.losses.pytorch import DistributionLoss, MQLoss
from neuralforecast.models import MLP, TSMixer

import stresscast
from stresscast import Forecast, InvalidInputError
from tests.libraries.arrays import (
    CONTEXT_DAYS,
    DAILY,
    DAYS,
    DECILES,
    GAPS,
    PAIR,
    base_histories,
    failed_stresses,
    long_frame,
    scores_as,
)


def network(**options):
    return MLP(h=10, input_size=14, hidden_size=8, max_steps=3, **options)


def fitted(model, **options):
    holder = NeuralForecast([model], freq="D")
    holder.fit(long_frame(base_histories()[..., 0], DAYS), **options)
    return holder


def from_contexts(holder, point="MLP", columns=None, **options):
    def forecast(contexts, horizon):
        frame = holder.predict(long_frame(contexts, CONTEXT_DAYS), **options)

        def column(name):
            return frame[name].to_numpy().reshape(len(contexts), -1)[:, :horizon]

        return Forecast(column(point), {level: column(name) for level, name in (columns or {}).items()})

    return forecast


def test_a_bare_model_is_fitted_once_and_leaves_no_files(capfd):
    model = network(early_stop_patience_steps=2)
    weights = model.out.weight.clone()
    capfd.readouterr()
    report = stresscast.evaluate(model, DAILY)
    assert model.out.weight.equal(weights) and not list(Path().iterdir()) and capfd.readouterr() == ("", "")
    assert (report.about["model"], report.about["protocol"], report.about["point"]) == ("MLP", "trained", "median")
    scores_as(model, from_contexts(fitted(model, val_size=10)))


def test_a_fitted_holder_is_used_as_it_is_with_its_quantiles():
    holder = fitted(network(loss=MQLoss(level=[80])))
    columns = {0.1: "MLP-lo-80", 0.5: "MLP-median", 0.9: "MLP-hi-80"}
    for _ in range(2):  # The second time, it has forecast before.
        report = scores_as(holder, from_contexts(holder, "MLP-median", columns))
    assert (report.about["protocol"], report.about["point"], holder.freq) == ("frozen", "median", "D")


def test_a_distribution_gives_deciles():
    holder = fitted(network(loss=DistributionLoss("Normal")))
    scores_as(holder, from_contexts(holder, "MLP", {level: f"MLP_ql{level}" for level in DECILES}, quantiles=DECILES))


def test_a_multivariate_model_gets_one_tasks_channels_at_a_time():
    model = TSMixer(h=8, input_size=14, n_series=2, max_steps=3)
    first, second = base_histories(PAIR)
    values = np.concatenate([first, np.zeros((22, 2)), second]).T
    mask = np.tile(np.repeat([1.0, 0.0, 1.0], [len(first), 22, len(second)]), 2)
    holder = NeuralForecast([model], freq="D")
    holder.fit(long_frame(values, pd.date_range(DAYS[0], periods=values.shape[1])).assign(available_mask=mask))

    def by_hand(contexts, horizon):
        return np.stack([from_contexts(holder, "TSMixer")(context.T, horizon).point.T for context in contexts])

    scores_as(model, by_hand, PAIR)
    with pytest.raises(InvalidInputError, match="n_series=2, and these tasks need n_series=1"):
        stresscast.evaluate(model, DAILY)


def test_an_auto_model_searches_once():
    def search():
        settings = {"input_size": 14, "hidden_size": 8, "max_steps": 3, "logger": False}
        return AutoMLP(h=10, config=lambda trial: settings, num_samples=1, backend="optuna")

    scores_as(search(), from_contexts(fitted(search()), "AutoMLP"))


def test_a_gap_fails_that_stress_alone():
    assert failed_stresses(stresscast.evaluate(network(), GAPS)) == ["gap"]


def test_the_example(run_example):
    assert run_example("neuralforecast")["trend"].base.oracle_distance < 0.2
