"""SAN (Liu et al., 2023) around DLinear: normalise slice by slice, and forecast each future slice's statistics."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from stresscast_domain.errors import InvalidInputError
from stresscast_forecasters.trained.configs import SanConfig, Shape
from stresscast_forecasters.trained.layers import Layer, Linear
from stresscast_forecasters.trained.network import Features, Network
from stresscast_forecasters.trained.networks.dlinear import DLinear
from stresscast_forecasters.trained.recipe import Recipe

EPSILON = 1e-5


def _moments(slices: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and sample deviation along the last axis."""
    mean = slices.mean(-1)
    return mean, torch.linalg.vector_norm(slices - mean[..., None], dim=-1) / (slices.shape[-1] - 1) ** 0.5


class StatisticHead(Layer):
    """Forecasts one statistic of the future slices from its past values and the context."""

    def __init__(self, shape: Shape, config: SanConfig, activation: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.past = Linear(shape.lookback // config.period, config.width)
        self.context = Linear(shape.lookback, config.width)
        self.activation = activation
        self.output = Linear(2 * config.width, -(-shape.horizon // config.period))

    def forward(self, past: Tensor, contexts: Tensor) -> Tensor:
        return self.output(self.activation(torch.cat([self.past(past), self.context(contexts)], -1)))


class SliceStatistics(Network):
    """Forecasts `[batch, 2 * slice, channel]`: the future slices' means, then their deviations."""

    def __init__(self, shape: Shape, config: SanConfig) -> None:
        super().__init__(shape)
        self.period = config.period
        self.means = StatisticHead(shape, config, torch.tanh)
        self.deviations = StatisticHead(shape, config, torch.relu)
        self.blend = nn.Parameter(torch.ones(2, shape.channels, 1))

    def prepare(self, contexts: Tensor) -> Features:
        return contexts, *_moments(torch.unflatten(contexts, -1, (-1, self.period)))

    def forecast(self, features: Features) -> Tensor:
        contexts, means, deviations = features
        level = contexts.mean(-1, keepdim=True)
        future_means = self.means(means - level, contexts - level) * self.blend[0] + level * self.blend[1]
        return torch.cat([future_means, self.deviations(deviations, contexts).relu()], -1).mT

    def prepare_targets(self, windows: Tensor) -> Features:
        """A last slice that is short, as at horizon 1, is filled up with the steps before it."""
        lookback, horizon, _ = self.shape
        ends = [min(end, horizon) + lookback for end in range(self.period, horizon + self.period, self.period)]
        slices = torch.stack([windows[:, end - self.period : end].mT for end in ends], -2)
        return (torch.cat(_moments(slices), -1).mT,)


class SanDLinear(Network):
    def __init__(self, shape: Shape, config: SanConfig) -> None:
        super().__init__(shape)
        if config.period < 2 or shape.lookback % config.period:
            raise InvalidInputError(f"period must be 2 or more and divide {shape.lookback}; got {config.period}.")
        self.config = config
        self.statistics = SliceStatistics(shape, config)
        self.backbone = DLinear(shape, config)

    def pretraining(self, recipe: Recipe) -> tuple[Network, Recipe]:
        config = self.config
        return self.statistics, replace(recipe, epochs=config.pretraining_epochs, learning_rate=config.pretraining_rate)

    def prepare(self, contexts: Tensor) -> Features:
        period = self.config.period
        _, means, deviations = past = self.statistics.prepare(contexts)
        normal = (torch.unflatten(contexts, -1, (-1, period)) - means[..., None]) / (deviations[..., None] + EPSILON)
        future = self.statistics.forecast(past).repeat_interleave(period, 1)
        mean, deviation = (part[:, : self.shape.horizon] for part in future.chunk(2, 1))
        return mean, deviation + EPSILON, *self.backbone.prepare(normal.flatten(-2))

    def forecast(self, features: Features) -> Tensor:
        mean, deviation = features[:2]
        return torch.addcmul(mean, self.backbone.forecast(features[2:]), deviation)

    def gradients(self, features: Features, targets: Features) -> tuple[Tensor, ...]:
        mean, deviation, parts = features
        return self.backbone.regression_gradients(parts, (targets[0] - mean) / deviation, deviation.square())
