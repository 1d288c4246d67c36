import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from stresscast_domain.errors import ForecastFailedError, InvalidInputError
from stresscast_forecasters.interface import Background, TrainingHistories, Workload
from stresscast_forecasters.trained import REFERENCES
from stresscast_forecasters.trained import forecaster as module
from stresscast_forecasters.trained.procedure import Procedure
from stresscast_forecasters.trained.roster import ARCHITECTURES
from tests.trained.tiny import CPU, NAMES, forecaster, procedure, task, waves

BY_NAME = {entry.name: entry for entry in REFERENCES}


@pytest.mark.parametrize("horizon", [1, 24, 96, 192])
@pytest.mark.parametrize("name", NAMES)
def test_all_train_and_forecast_at_the_papers_horizons(name, horizon):
    # Just long enough for a validation window, with one short batch of training taken from it.
    contexts, histories = task(1, lookback=512, rows=max(600 + 2 * horizon, 8 * horizon))
    brief = procedure(name, epochs=1, batch_size=4)
    model = module.TrainedForecaster(replace(brief, recipe=replace(brief.recipe, max_batches=1)), CPU)
    (prediction,) = model.predict(contexts, horizon, Background(histories))
    assert prediction.point.shape == (1, horizon, 1)
    assert np.isfinite(prediction.point).all()


@pytest.mark.parametrize("name", NAMES)
def test_all_learn_a_wave(name):
    path = 100 + 10 * waves(1, 460)[0]
    spans = np.stack([path[start : start + 40] for start in range(400, 420)])
    extra = {"san-dlinear": {"pretraining_rate": 0.01}, "segrnn": {"width": 32, "dropout": 0.1}}.get(name, {})
    model = forecaster(name, epochs=4, batch_size=16, learning_rate=0.02, **extra)
    (prediction,) = model.predict(spans[:, :32], 8, Background(TrainingHistories(path[None, :400], np.zeros(20, int))))
    # The mean would score 59, and the true wave 9.
    assert np.mean((prediction.point - spans[:, 32:]) ** 2) < 40


@pytest.mark.parametrize("name", NAMES)
def test_a_forecast_is_bitwise_the_same_without_the_other_contexts(name):
    contexts, histories = task(3, channels=2, rows=80)
    model = forecaster(name, epochs=1)
    (among,) = model.predict(contexts, 8, Background(TrainingHistories(histories.values, np.array([0, 1, 1]))))
    (alone,) = model.predict(contexts[2:], 8, Background(TrainingHistories(histories.values[1:2], np.array([0]))))
    assert np.array_equal(among.point[2:], alone.point)


def test_equal_histories_are_fitted_once_for_each_seed(monkeypatch):
    monkeypatch.setattr(module, "fit_together", Mock(wraps=module.fit_together))
    contexts, histories = task(2)
    model = forecaster("tsmixer", seeds=3)
    runs = model.predict(
        contexts[[0, 1, 0]], 8, Background(TrainingHistories(histories.values[[0, 1, 0]], np.arange(3)))
    )
    assert module.fit_together.call_count == 6
    assert all(np.array_equal(run.point[0], run.point[2]) for run in runs)
    assert len({run.point.tobytes() for run in runs}) == 3


def test_forecasts_follow_the_series_units_and_survive_a_constant_channel():
    contexts, histories = task(2, channels=2)
    contexts[..., 1] = histories.values[..., 1] = 0.1
    (plain,) = forecaster("dlinear").predict(contexts, 8, Background(histories))
    moved = TrainingHistories(1e6 + 50 * histories.values, histories.of_context)
    (scaled,) = forecaster("dlinear").predict(1e6 + 50 * contexts, 8, Background(moved))
    np.testing.assert_allclose((scaled.point[..., 0] - 1e6) / 50, plain.point[..., 0], atol=1e-4)
    assert np.abs(plain.point[..., 1] - 0.1).max() < 1


def limit_memory(monkeypatch, most):
    """Make stacks of more than `most` fits run out of memory, and give the list of sizes tried."""
    sizes, fit_together = [], module.fit_together

    def limited(networks, *arguments, **options):
        sizes.append(len(networks))
        progress = fit_together(networks, *arguments, **options)
        if len(networks) > most:
            raise torch.OutOfMemoryError
        return progress

    monkeypatch.setattr(module, "fit_together", limited)
    return sizes


def test_running_out_of_memory_retries_with_fewer_fits(monkeypatch, double_precision):
    contexts, histories = task(8)
    (expected,) = forecaster("tsmixer", stack=8).predict(contexts, 8, Background(histories))
    sizes = limit_memory(monkeypatch, 3)
    (retried,) = forecaster("tsmixer", stack=8).predict(contexts, 8, Background(histories))
    assert sizes == [8, 4, 2, 2, 2, 2]
    np.testing.assert_allclose(retried.point, expected.point, atol=1e-9)


def test_a_fit_too_large_alone_says_what_to_lower(monkeypatch):
    limit_memory(monkeypatch, 0)
    contexts, histories = task(2)
    with pytest.raises(ForecastFailedError, match="Lower its width"):
        forecaster("dlinear", stack=2).predict(contexts, 8, Background(histories))


def test_histories_are_required():
    with pytest.raises(InvalidInputError, match="serves none"):
        forecaster("dlinear").predict(task()[0], 8, Background())


def test_only_timesnet_is_reduced_by_default():
    reduced = {entry.name: label for entry in REFERENCES if (label := entry.reduction({}))}
    assert reduced == {"timesnet": "width 32 (paper: 512), feedforward 64 (paper: 2048)"}
    assert BY_NAME["timesnet"].reduction({"width": "512", "feedforward": "2048"}) is None


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_piece_on_a_cpu_takes_two_minutes_or_holds_one_history(name):
    published = Procedure.of(ARCHITECTURES[name], {})
    size = module.TrainedForecaster(published, CPU).piece_size
    seconds = published.estimate_seconds(Workload(size, size, 1, (192,)), on_gpu=False)
    assert seconds > 60 and (seconds <= 120 or size == 1)
    assert published.piece_size(on_gpu=True) >= ARCHITECTURES[name].stack


def test_settings_are_applied_labelled_and_recorded():
    settings = {"epochs": "5", "seeds": "2", "piece": "7", "patience": "10"}
    assert BY_NAME["dlinear"].reduction(settings) == "epochs 5 (paper: 30), seeds 2 (paper: 3)"
    model = BY_NAME["dlinear"].load(settings)
    assert model.piece_size == 7
    assert model.provenance().items() >= {"epochs": "5", "seeds": "3101,3102", "learning_rate": "0.01"}.items()


def test_the_first_seed_picks_up_the_same_runs_further_on():
    contexts, histories = task(1)
    _, *later = forecaster("tsmixer", seeds=3).predict(contexts, 8, Background(histories))
    moved = forecaster("tsmixer", seeds=2, first_seed=3102)
    runs = moved.predict(contexts, 8, Background(histories))
    np.testing.assert_array_equal([run.point for run in runs], [run.point for run in later])
    assert moved.provenance() == forecaster("tsmixer").provenance() | {"seeds": "3102,3103"}
    assert BY_NAME["dlinear"].reduction({"first_seed": "6101"}) == "first_seed 6101 (paper: 3101)"
    assert BY_NAME["dlinear"].reduction({"first_seed": "3101"}) is None


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("depth", "3", "no setting 'depth'.* Choose from: batch_size, "),
        *(("epochs", text, "whole number from 1") for text in ("0", "-1", "2.5", "many", "", "nan", "inf", "1e9")),
        *(("learning_rate", text, "above 0") for text in ("0", "nan", "inf")),
        *(("first_seed", text, "whole number from 0") for text in ("-1", "1.5", str(2**32))),
        ("dropout", "1", "below 1"),
        ("cross_channel", "maybe", "true or false"),
        ("precision", "bfloat16", "tf32 or float32"),
    ],
)
def test_bad_settings_are_refused(key, text, message):
    with pytest.raises(InvalidInputError, match=message):
        BY_NAME["timemixer"].load({key: text})


def test_estimates_follow_the_work():
    def seconds(histories=100, on_gpu=False, **settings):
        return procedure("tsmixer", **settings).estimate_seconds(Workload(200, histories, 1, (24, 192)), on_gpu=on_gpu)

    assert seconds(seeds=3) == pytest.approx(3 * seconds())
    assert seconds(histories=50) == pytest.approx(seconds() / 2)
    assert seconds(on_gpu=True) < seconds() < seconds(epochs=30) < seconds(epochs=30, width=512)


def test_entries_are_listed_and_labelled_without_torch():
    code = (
        "import sys; from stresscast_forecasters.trained import REFERENCES;"
        "[(entry.reduction({'epochs': '3'}), entry.unavailable()) for entry in REFERENCES];"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
