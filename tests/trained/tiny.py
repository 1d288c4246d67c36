"""Small versions of the architectures, and series to train them on."""

from dataclasses import asdict

import numpy as np
import torch

from stresscast_forecasters.interface import TrainingHistories
from stresscast_forecasters.trained.configs import Shape
from stresscast_forecasters.trained.devices import seeded
from stresscast_forecasters.trained.forecaster import TrainedForecaster
from stresscast_forecasters.trained.procedure import Procedure
from stresscast_forecasters.trained.roster import ARCHITECTURES

CPU = torch.device("cpu")
NAMES = tuple(ARCHITECTURES)
STACKED = tuple(name for name in NAMES if ARCHITECTURES[name].stack > 1)
SIZES = {"width": 8, "feedforward": 6, "heads": 2, "overlap": 8, "kernels": 2, "projector": 4, "periods": 2}


def procedure(name, **settings):
    architecture = ARCHITECTURES[name]
    sizes = {key: size for key, size in SIZES.items() if key in asdict(architecture.config)}
    settings = sizes | {"epochs": 2, "seeds": 1} | settings
    return Procedure.of(architecture, {key: str(value) for key, value in settings.items()})


def forecaster(name, stack=None, device=CPU, **settings):
    return TrainedForecaster(procedure(name, **settings), device, stack)


def network(name, lookback=32, horizon=8, channels=1, **settings):
    """In double precision, so that equal formulas agree closely."""
    with seeded(0, CPU):
        shape = Shape(lookback, horizon, channels)
        return ARCHITECTURES[name].build(shape, procedure(name, **settings).config).double()


def waves(count, length, channels=1, seed=0):
    """Noisy sines `[count, length, channels]` of period 12, each with its own phase."""
    random = np.random.default_rng(seed)
    phases = random.uniform(0, 2 * np.pi, (count, 1, channels))
    return np.sin(np.arange(length)[:, None] * np.pi / 6 + phases) + 0.3 * random.normal(size=(count, length, channels))


def task(count=3, channels=1, lookback=32, rows=120):
    """Contexts, and a history for each."""
    paths = waves(count, rows + lookback, channels)
    return paths[:, rows:], TrainingHistories(paths[:, :rows], np.arange(count))


def noise(*shape, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
