"""Checks that need a CUDA device."""

import numpy as np
import pytest
import torch

from stresscast_forecasters.trained import training
from stresscast_forecasters.trained.devices import best_device
from tests.trained.tiny import NAMES, forecaster, task

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("name", NAMES)
def test_replayed_stacks_equal_plain_lone_fits(name, monkeypatch, double_precision):
    contexts, histories = task(3)
    settings = {"device": best_device(), "epochs": 6, "patience": 1, "batch_size": 16, "precision": "float32"}
    (fast,) = forecaster(name, **settings).predict(contexts, 8, histories)
    monkeypatch.setattr(training, "_stepper", lambda learner: learner.step)
    (plain,) = forecaster(name, stack=1, **settings).predict(contexts, 8, histories)
    np.testing.assert_allclose(fast.point, plain.point, atol=1e-6)


def test_a_full_device_halves_the_stack():
    contexts, histories = task(32, lookback=512, rows=3277)
    model = forecaster("dlinear", device=best_device(), epochs=1)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 400e6
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties(0).total_memory)
    try:
        (prediction,) = model.predict(contexts, 192, histories)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert model.stack < 32
    assert np.isfinite(prediction.point).all()
