"""TimeMixer (Wang et al., 2024): seasons are mixed from fine scales to coarse, and trends from coarse to fine."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from stresscast_forecasters.trained.configs import Shape, TimeMixerConfig
from stresscast_forecasters.trained.layers import (
    ChannelAffine,
    Layer,
    Linear,
    MovingAverage,
    Perceptron,
    StepEmbedding,
    TimeMarks,
    project_then_extend,
    restore,
    scale_lengths,
    standardise_scales,
)
from stresscast_forecasters.trained.network import Features, Network


class MixingBlock(nn.Module):
    """Maps the scales `[batch, feature, step]`, finest first, to new ones."""

    def __init__(self, lengths: list[int], config: TimeMixerConfig) -> None:
        super().__init__()
        self.cross_channel = config.cross_channel
        self.finest_average = MovingAverage(lengths[0], config.moving_average)
        self.averages = nn.ModuleList(MovingAverage(length, config.moving_average) for length in lengths[1:])
        self.downward = nn.ModuleList(Perceptron(fine, coarse, coarse) for fine, coarse in pairwise(lengths))
        self.upward = nn.ModuleList(Perceptron(coarse, fine, fine) for fine, coarse in pairwise(lengths))
        self.features = Perceptron(config.width, config.feedforward, config.width)

    def forward(self, scales: list[Tensor]) -> list[Tensor]:
        # Without `cross_channel` the finest scale need not be split. Its season and trend are added up again, and
        # otherwise only one linear map reads the season.
        trends = [self.finest_average(scales[0]) if self.cross_channel else scales[0].new_zeros(())]
        trends += [average(scale) for average, scale in zip(self.averages, scales[1:], strict=True)]
        seasons = [scale - trend for scale, trend in zip(scales, trends, strict=True)]
        if self.cross_channel:
            seasons, trends = ([self.features.across_rows(part) for part in parts] for parts in (seasons, trends))
        for level, downward in enumerate(part for part in self.downward if isinstance(part, Perceptron)):
            if level or self.cross_channel:
                update = downward(seasons[level])
            else:
                entered = self.finest_average.map_remainder(downward.first, scales[0])
                update = downward.second(downward.activation(entered))
            seasons[level + 1] = seasons[level + 1] + update
        for level in reversed(range(len(self.upward))):
            trends[level] = trends[level] + self.upward[level](trends[level + 1])
        mixed = [season + trend for season, trend in zip(seasons, trends, strict=True)]
        if self.cross_channel:
            return mixed
        return [scale + self.features.across_rows(update) for scale, update in zip(scales, mixed, strict=True)]


class Resolution(Layer):
    """The weights at the entry and exit of one scale."""

    def __init__(self, length: int, shape: Shape, config: TimeMixerConfig) -> None:
        super().__init__()
        self.affine = ChannelAffine(shape.channels)
        self.extension = Linear(length, shape.horizon)
        if config.cross_channel:
            self.average = MovingAverage(length, config.moving_average)
            self.trend = nn.Sequential(Linear(length, length), Linear(length, shape.horizon))


class TimeMixer(Network):
    """Channels pass through one by one or, with `cross_channel`, are embedded together."""

    takes_marks = True

    def __init__(self, shape: Shape, config: TimeMixerConfig) -> None:
        super().__init__(shape)
        self.config = config
        lengths = scale_lengths(shape.lookback, config.halvings)
        embedded = shape.channels if config.cross_channel else 1
        self.calendar = TimeMarks(shape.lookback)
        self.scales = nn.ModuleList(Resolution(length, shape, config) for length in lengths)
        self.embedding = StepEmbedding(embedded, config.width, config.dropout)
        self.blocks = nn.Sequential(*(MixingBlock(lengths, config) for _ in range(config.layers)))
        self.projection = Linear(config.width, embedded)

    def prepare(self, contexts: Tensor) -> Features:
        return standardise_scales(contexts, self.config.halvings)

    def forecast(self, features: Features) -> Tensor:
        scales = [scale for scale in self.scales if isinstance(scale, Resolution)]
        mean, deviation, *inputs = features[: 2 + len(scales)]
        marks = self.calendar(*features[2 + len(scales) :])
        if len(marks) > 1 and not self.config.cross_channel:
            marks = marks.repeat_interleave(self.shape.channels, 0)
        hidden, parts = [], []
        for level, (scale, standard) in enumerate(zip(scales, inputs, strict=True)):
            series = scale.affine(standard)
            if self.config.cross_channel:
                trend = scale.average(series)
                parts.append(scale.trend(trend))
                series = series - trend
            else:
                series = series.flatten(0, 1)[:, None]
            own_marks = marks[:, :: 2**level][:, : series.shape[-1]]
            hidden.append(self.embedding(series.mT, own_marks).mT.contiguous())
        for scale, mixed in zip(scales, self.blocks(hidden), strict=True):
            parts.append(project_then_extend(self.projection, scale.extension, mixed).reshape(*mean.shape[:2], -1))
        return restore(scales[0].affine.invert(torch.stack(parts).sum(0)), mean, deviation)
