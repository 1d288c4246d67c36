"""The GPU path: what can be checked anywhere, then what needs a CUDA device."""

import numpy as np
import pytest
import torch

from stresscast_forecasters.interface import Background
from stresscast_forecasters.trained import training
from stresscast_forecasters.trained.devices import best_device
from stresscast_forecasters.trained.layers import Dropout
from stresscast_forecasters.trained.recipe import Recipe, Split
from stresscast_forecasters.trained.roster import ARCHITECTURES
from tests.trained.tiny import NAMES, forecaster, network, task, waves

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def learner(name, device, fits=1, precision="float32"):
    series = torch.from_numpy(waves(fits, 120)).float().to(device)
    networks = [network(name).float().to(device) for _ in range(fits)]
    return training._learner(networks, series, Split.at(100, 20, 32), Recipe(precision=precision), None)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "timesnet"])
def test_a_step_to_be_replayed_never_reads_its_data(name):
    """A CUDA graph cannot hold a step that looks at values. On the meta device, where there are none, that fails."""
    stack = learner(name, "meta", min(2, ARCHITECTURES[name].stack))
    gradients = stack.gradients(*stack.training.take(torch.arange(4, device="meta")))
    assert stack.network.is_static
    assert [gradient.shape for gradient in gradients] == [weight.shape for weight in stack.adam.weights]


@pytest.mark.parametrize("name", [name for name in NAMES if ARCHITECTURES[name].allows_bfloat16])
def test_bfloat16_gradients_stay_close(name):
    fit = learner(name, "cpu", precision="bfloat16")
    for module in fit.network.modules():
        if isinstance(module, Dropout):
            module.rate = 0
    batch = fit.training.take(torch.arange(32))
    short = torch.cat([gradient.flatten() for gradient in fit.gradients(*batch)])
    fit.recipe = Recipe(precision="float32")
    full = torch.cat([gradient.flatten() for gradient in fit.gradients(*batch)])
    assert 0 < (short - full).norm() / full.norm() < 0.1


@needs_cuda
@pytest.mark.parametrize("name", NAMES)
def test_replayed_stacks_equal_plain_lone_fits(name, double_precision):
    contexts, histories = task(3)
    settings = {"device": best_device(), "epochs": 6, "patience": 1, "batch_size": 16, "precision": "float32"}
    (fast,) = forecaster(name, replay=True, **settings).predict(contexts, 8, Background(histories))
    (plain,) = forecaster(name, stack=1, **settings).predict(contexts, 8, Background(histories))
    np.testing.assert_allclose(fast.point, plain.point, atol=1e-6)


@needs_cuda
def test_a_full_device_halves_the_stack():
    contexts, histories = task(32, lookback=512, rows=3277)
    model = forecaster("dlinear", device=best_device(), epochs=1)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 400e6
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties(0).total_memory)
    try:
        (prediction,) = model.predict(contexts, 192, Background(histories))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert model.stack < 32
    assert np.isfinite(prediction.point).all()
