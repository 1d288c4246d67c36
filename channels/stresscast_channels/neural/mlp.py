"""The nonlinear controlled predictor: an MLP on the ridge's features."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from stresscast_channels.data.features import FEATURE_ROWS, FEATURES, design, feature_weights
from stresscast_channels.data.series import evenly_spaced
from stresscast_channels.measures.estimates import score_weights, time_blocks
from stresscast_channels.measures.useful import SUBSET_TARGETS, Endpoints, SourceSelection, compare_policies
from stresscast_channels.neural.masked import MaskedNetwork, with_mask
from stresscast_channels.neural.recipes import MlpConfig, config_for, recipe_for
from stresscast_channels.neural.trainer import Trainer, initialising
from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.study import PolicyComparison
from stresscast_forecasters.trained.configs import Shape
from stresscast_forecasters.trained.network import Features, Network
from stresscast_forecasters.trained.recipe import Split
from stresscast_forecasters.trained.training import fit_together


def _layers(inputs: int, outputs: int, config: MlpConfig) -> nn.Sequential:
    sizes = [inputs, *[config.width] * config.layers]
    hidden = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.GELU())]
    return nn.Sequential(*hidden, nn.Linear(config.width, outputs))


class HorizonMlp(Network):
    """Forecasts every lead of every channel from all their features."""

    summary: Tensor

    def __init__(self, shape: Shape, config: MlpConfig) -> None:
        super().__init__(shape)
        self.register_buffer("summary", torch.from_numpy(feature_weights().T).float(), persistent=False)
        self.layers = _layers(FEATURES * shape.channels, shape.horizon * shape.channels, config)

    def prepare(self, contexts: Tensor) -> Features:
        return ((contexts[..., -FEATURE_ROWS:] @ self.summary).flatten(1),)

    def forecast(self, features: Features) -> Tensor:
        forecast: Tensor = self.layers(features[0])
        return forecast.view(-1, self.shape.horizon, self.shape.channels)


class _EndpointMlp(Network):
    """Learns a table's last column from its others. To the trainer each row is a window with no horizon."""

    def __init__(self, inputs: int, config: MlpConfig) -> None:
        super().__init__(Shape(1, 0, inputs + 1))
        self.layers = _layers(inputs, 1, config)

    def prepare(self, contexts: Tensor) -> Features:
        return (contexts[:, :-1, 0],)

    def prepare_targets(self, windows: Tensor) -> Features:
        return (windows[:, 0, -1:],)

    def forecast(self, features: Features) -> Tensor:
        forecast: Tensor = self.layers(features[0])
        return forecast


def confirm_with_mlp(trainer: Trainer, selection: SourceSelection, index: int) -> PolicyComparison:
    """The ridge's source sets at the horizon `index`, under another predictor. Losses are means over seeds."""
    settings = trainer.settings
    rows = evenly_spaced(len(selection.targets), SUBSET_TARGETS)
    own, shared, adaptive = (channels[rows] for channels in selection.sets.inputs(index))
    # Equal sets share one fit, so that their gain is exactly zero on any device.
    distinct, positions = np.unique(np.vstack([shared, adaptive]), axis=0, return_inverse=True)
    by_seed = [
        np.vstack(
            [
                _losses(trainer, selection, own, index, seed),
                _losses(trainer, selection, distinct, index, seed)[positions],
            ]
        )
        for seed in range(settings.seed, settings.seed + settings.mlp_seeds)
    ]
    names = [trainer.series.names[target] for target in selection.targets[rows]]
    return compare_policies(np.mean(by_seed, axis=0).reshape(3, len(rows), -1), names, settings.seed)


def _losses(trainer: Trainer, selection: SourceSelection, channels: Integers, index: int, seed: int) -> Floats:
    """Test losses `[fit, block]`. Each row of `channels` starts with its target. All fits start and shuffle alike."""

    def table(sample: Endpoints) -> Tensor:
        columns = np.concatenate([design(sample.features, channels), sample.labels[index, channels[:, :1]]], axis=1)
        return torch.from_numpy(np.ascontiguousarray(columns.swapaxes(-1, -2), dtype=np.float32)).to(trainer.device)

    config = config_for("mlp", trainer.settings)
    assert isinstance(config, MlpConfig)
    networks = []
    for _ in channels:
        with initialising(seed):
            networks.append(_EndpointMlp(FEATURES * channels.shape[1], config).to(trainer.device))
    origins = len(selection.origins)
    split = Split(range(origins * 4 // 5), range(origins * 4 // 5, origins))
    recipe = recipe_for("mlp", trainer.settings, 1)
    training, filled = table(selection.training), selection.training.filled[index, channels[:, 0]]
    learners: list[Network] = [MaskedNetwork(network) if filled.any() else network for network in networks]
    if filled.any():
        training = with_mask(training, torch.from_numpy(~filled[..., None]))
    fit_together(learners, training, split, recipe, seed=seed, on_epoch=lambda _: trainer.tick())
    with torch.no_grad():
        tests = zip(networks, table(selection.test), strict=True)
        errors = torch.stack([network.forecast((rows[:, :-1],))[:, 0] - rows[:, -1] for network, rows in tests])
    scored = score_weights(selection.test.filled[index, channels[:, 0]])
    return time_blocks(errors.double().square().cpu().numpy() * scored)
