"""The locked protocol for bounded support: fit on a prefix of training, calibrate on its tail, and test once."""

from collections.abc import Callable

import numpy as np
import torch

from stresscast_channels.measures.estimates import percent
from stresscast_channels.neural.adapter import SupportedNetwork
from stresscast_channels.neural.calibration import CALIBRATIONS, CorrectionSums, calibrate
from stresscast_channels.neural.recipes import config_for
from stresscast_channels.neural.supported_model import SupportedModel
from stresscast_channels.neural.trainer import Trainer, initialising
from stresscast_domain.arrays import Integers
from stresscast_domain.study import Support, SupportResult
from stresscast_domain.study_fit import MIN_CALIBRATION_WINDOWS
from stresscast_forecasters.trained.configs import PatchTSTConfig, Shape
from stresscast_forecasters.trained.networks.patchtst import PatchTST
from stresscast_forecasters.trained.recipe import Split

_CALIBRATION_SHARE = 0.12


def support_split(training_rows: int, shape: Shape) -> Split:
    """The fit prefix and the calibration tail. They share no row, so their windows never overlap."""
    window = shape.lookback + shape.horizon
    windows = training_rows - window + 1
    tail = windows - max(MIN_CALIBRATION_WINDOWS, round(_CALIBRATION_SHARE * windows))
    return Split(range(tail - 1), range(tail, training_rows))


def evaluate_support(trainer: Trainer, horizon: int, on_model: Callable[[SupportedModel], None] | None) -> Support:
    """Train a supported model for each seed, and compare its test error with the frozen network's."""
    series, settings = trainer.series, trainer.settings
    shape = Shape(settings.support_lookback, horizon, len(series.names))
    split = support_split(series.training_end, shape)
    tail = np.arange(split.validation.start + shape.lookback, series.training_end - horizon + 1)
    seeds = tuple(range(settings.seed, settings.seed + settings.support_seeds))
    frozen, supported, mean_alphas = [], [], []
    for seed in seeds:
        network = _train(trainer, shape, split, seed)
        alphas = calibrate(_sums(trainer, network, tail))
        test = _sums(trainer, network, series.test_origins(horizon, settings.test_origins))
        frozen.append(test.mse(0.0))
        supported.append([test.mse(alphas[name]) for name in CALIBRATIONS])
        mean_alphas.append([alphas[name].mean() for name in CALIBRATIONS])
        if on_model and seed == seeds[0]:
            on_model(SupportedModel(network, alphas, series.labels, series.columns, series.centre, series.scale))

    before = np.array(frozen)
    results = tuple(
        SupportResult(
            name,
            float(after.mean()),
            float(percent(before - after, before).mean()),
            tuple(percent(before - after, before).tolist()),
            tuple(alpha.tolist()),
        )
        for name, after, alpha in zip(CALIBRATIONS, np.transpose(supported), np.transpose(mean_alphas), strict=True)
    )
    return Support(float(before.mean()), seeds, results)


def _train(trainer: Trainer, shape: Shape, split: Split, seed: int) -> SupportedNetwork:
    config = config_for("support-base", trainer.settings)
    assert isinstance(config, PatchTSTConfig)
    with initialising(seed):
        base = PatchTST(shape, config)
    trainer.fit("support-base", base, split, seed)
    with initialising(seed):
        network = SupportedNetwork(base)
    trainer.fit("support-adapter", network, split, seed)
    return network


@torch.no_grad()
def _sums(trainer: Trainer, network: SupportedNetwork, origins: Integers) -> CorrectionSums:
    batches = []
    for contexts, futures, scored in trainer.windows(origins, network.shape):
        frozen, correction = (part.double() for part in network.parts(network.features(contexts, None)))
        errors = frozen - futures
        batches.append(torch.stack([errors.square(), errors * correction, correction.square()]).mul(scored).mean(2))
    share = trainer.series.scored_share(origins, network.shape.horizon).mean(axis=0)
    return CorrectionSums(*torch.cat(batches, 1).cpu().numpy() / share)
