"""Autoformer (Wu et al., 2021): attention over time lags, with the trend taken out after every sublayer."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from stresscast_forecasters.trained.attention import Projections
from stresscast_forecasters.trained.configs import AutoformerConfig, Shape
from stresscast_forecasters.trained.layers import (
    CACHED_VALUES,
    CircularConvolution,
    Dropout,
    Layer,
    LayerNorm,
    Linear,
    MovingAverage,
    Perceptron,
    StepEmbedding,
    TimeMarks,
    decoder_start,
    moving_average,
)
from stresscast_forecasters.trained.network import Features, Network


class AutoCorrelation(Projections):
    """Averages the values, rolled by the lags at which queries and keys correlate most.

    Only the correlation's mean over features is used. That is a sum along the wrapped diagonals of QKᵀ, and the
    average of rolled values is a circulant matrix times V, so two matrix products replace the Fourier transforms.
    Each product acts along time alone, so the linear maps on its two sides fold into one.
    A training batch shares its lags, as published; a forecast uses its own.
    """

    lagged: Tensor  # [step, lag], the step that lies so far back

    def __init__(self, length: int, config: AutoformerConfig) -> None:
        super().__init__(config.width)
        self.lags = min(max(1, int(config.lag_factor * math.log(length))), length - length % 2)
        steps = torch.arange(length)
        self.register_buffer("lagged", (steps[:, None] - steps) % length, persistent=False)

    def forward(self, tokens: Tensor, sources: Tensor) -> Tensor:
        batch, length, width = tokens.shape
        # The queries' bias adds the same to every lag's correlation, which changes no share.
        keys = self._project(sources, self.key, self.query.weight.mT, length)
        values = self._project(sources, self.value, self.output.weight, length)
        products = (tokens @ keys.mT).gather(2, self.lagged.expand(batch, -1, -1))
        correlation = products.sum(1, dtype=self.query.weight.dtype) / width
        if length % 2:  # The original's inverse transform resamples an odd length to the even one below.
            correlation = torch.fft.irfft(torch.fft.rfft(correlation))

        ranked = correlation.mean(0, keepdim=True) if self.training else correlation
        lags = ranked.topk(self.lags).indices.expand(batch, -1)
        shares = correlation.new_zeros(batch, length).scatter(1, lags, correlation.gather(1, lags).softmax(1))
        circulant = shares.repeat(1, 2)[:, 1:].unfold(1, length, 1).flip(1)  # [t, s] = shares[(s - t) mod length]
        return torch.baddbmm(self.output.bias, circulant, values)

    @staticmethod
    def _project(sources: Tensor, first: Linear, second: Tensor, length: int) -> Tensor:
        """`first(sources) @ second.mT`, cut or filled with zeros to `length` steps."""
        tokens = functional.linear(sources[:, :length], second @ first.weight, second @ first.bias)
        return tokens if tokens.shape[1] == length else functional.pad(tokens, (0, 0, 0, length - tokens.shape[1]))


class SeasonalNorm(LayerNorm):
    """Layer normalisation, less its mean over time."""

    def forward(self, input: Tensor) -> Tensor:
        normalised = super().forward(input)
        return normalised - normalised.mean(1, keepdim=True)


class EncoderBlock(Layer):
    def __init__(self, length: int, config: AutoformerConfig) -> None:
        super().__init__()
        self.correlation = AutoCorrelation(length, config)
        self.feedforward = Perceptron(
            config.width, config.feedforward, config.width, dropout=config.dropout, bias=False
        )
        self.average = MovingAverage(length, config.moving_average)
        self.dropout = Dropout(config.dropout)
        self.windows_at_once = max(1, CACHED_VALUES // (length * config.feedforward))

    def add(self, tokens: Tensor, update: Tensor) -> tuple[Tensor, Tensor]:
        """The season and the trend of the updated tokens."""
        tokens = tokens + self.dropout(update)
        trend = self.average.down_rows(tokens)
        return tokens - trend, trend

    def forward(self, tokens: Tensor) -> Tensor:
        return self.in_parts(self.finish, tokens, self.correlation(tokens, tokens))

    def in_parts(self, function: Callable[..., Tensor], *batches: Tensor) -> Tensor:
        """Call a function in which windows do not meet. A CPU gives it a few at a time."""
        if batches[0].is_cuda:
            return function(*batches)
        return torch.cat(list(map(function, *(torch.split(batch, self.windows_at_once) for batch in batches))))

    def finish(self, tokens: Tensor, update: Tensor) -> Tensor:
        """The rest of the block after the correlation."""
        tokens, _ = self.add(tokens, update)
        return self.add(tokens, self.feedforward(tokens))[0]


class DecoderBlock(nn.Module):
    def __init__(self, length: int, channels: int, config: AutoformerConfig) -> None:
        super().__init__()
        self.own = EncoderBlock(length, config)
        self.reader = AutoCorrelation(length, config)
        self.trend = CircularConvolution(config.width, channels)

    def forward(self, tokens: Tensor, encoded: Tensor) -> tuple[Tensor, Tensor]:
        """The new tokens, and this block's part of the trend `[batch, step, channel]`."""
        tokens, first = self.own.add(tokens, self.own.correlation(tokens, tokens))
        tokens, second = self.own.add(tokens, self.reader(tokens, encoded))
        tokens, third = self.own.add(tokens, self.own.in_parts(self.own.feedforward, tokens))
        return tokens, self.trend(first + second + third)


class Autoformer(Network):
    takes_marks = True

    def __init__(self, shape: Shape, config: AutoformerConfig) -> None:
        super().__init__(shape)
        lookback, horizon, channels = shape
        self.start = decoder_start(lookback, config.overlap)
        self.calendar = TimeMarks(lookback + horizon)
        self.window = config.moving_average
        self.encoder_embedding = StepEmbedding(channels, config.width, config.dropout)
        self.encoder = nn.Sequential(*(EncoderBlock(lookback, config) for _ in range(config.layers)))
        self.encoder_norm = SeasonalNorm(config.width)
        self.decoder_embedding = StepEmbedding(channels, config.width, config.dropout)
        self.decoder = nn.ModuleList(
            DecoderBlock(config.overlap + horizon, channels, config) for _ in range(config.decoder_layers)
        )
        self.decoder_norm = SeasonalNorm(config.width)
        self.projection = Linear(config.width, channels)

    def prepare(self, contexts: Tensor) -> Features:
        season = (contexts - moving_average(contexts, self.window))[..., self.start :]
        return contexts.mT, functional.pad(season, (0, self.shape.horizon)).mT, contexts.mean(-1)[:, None]

    def forecast(self, features: Features) -> Tensor:
        contexts, season, forecast, *given = features
        lookback, horizon, _ = self.shape
        marks = self.calendar(*given)
        encoded = self.encoder_norm(self.encoder(self.encoder_embedding(contexts, marks[:, :lookback])))
        tokens = self.decoder_embedding(season, marks[:, self.start :])
        for block in self.decoder:
            tokens, trend = block(tokens, encoded)
            forecast = forecast + trend[:, -horizon:]
        return forecast + self.projection(self.decoder_norm(tokens)[:, -horizon:])
