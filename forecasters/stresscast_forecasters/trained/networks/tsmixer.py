"""TSMixer (Chen et al., 2023): residual perceptrons along time and across channels, in turn."""

import torch
from torch import Tensor, nn

from stresscast_forecasters.trained.configs import Shape, TSMixerConfig
from stresscast_forecasters.trained.layers import Dropout, Layer, Linear, Perceptron
from stresscast_forecasters.trained.network import Features, Network


def piecewise_linear(perceptron: Perceptron, values: Tensor) -> Tensor:
    """A ReLU perceptron of one input and one output, applied to each of `values` without forming its hidden layer.

    Σⱼ vⱼ relu(wⱼx + bⱼ) + c is linear between the knots -bⱼ/wⱼ, so each value looks up its piece's line.
    """
    w, b, v = perceptron.first.weight[:, 0], perceptron.first.bias, perceptron.second.weight[0]
    knots, order = (-b / w).detach().nan_to_num(torch.inf).sort()
    lines = torch.stack([v * w, v * b])
    # Left of all knots the units of negative weight are on. Passing a knot turns its unit off, and any other on.
    falling = w.detach().signbit()
    changes = torch.where(falling, -lines, lines).index_select(1, order)
    slopes, intercepts = torch.cat([(lines * falling).sum(1, keepdim=True), changes], 1).cumsum(1).unbind()
    pieces = torch.searchsorted(knots, values.detach().flatten())
    intercepts = intercepts + perceptron.second.bias
    return torch.addcmul(intercepts.gather(0, pieces), slopes.gather(0, pieces), values.flatten()).view_as(values)


class MixerBlock(Layer):
    def __init__(self, shape: Shape, config: TSMixerConfig) -> None:
        super().__init__()
        self.time = Perceptron(shape.lookback, config.width, shape.lookback, torch.relu)
        self.channels = Perceptron(shape.channels, config.width, shape.channels, torch.relu)
        self.dropout = Dropout(config.dropout)

    def forward(self, series: Tensor) -> Tensor:
        series = series + self.dropout(self.time(series))
        mixed = piecewise_linear(self.channels, series) if series.shape[1] == 1 else self.channels(series.mT).mT
        return series + self.dropout(mixed)


class TSMixer(Network):
    def __init__(self, shape: Shape, config: TSMixerConfig) -> None:
        super().__init__(shape)
        self.blocks = nn.Sequential(*(MixerBlock(shape, config) for _ in range(config.layers)))
        self.head = Linear(shape.lookback, shape.horizon)

    def forecast(self, features: Features) -> Tensor:
        return self.head(self.blocks(features[0])).mT
