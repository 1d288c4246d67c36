"""The Non-stationary Transformer (Liu et al., 2022): attention gets back what standardising the context removed.

Its scores are (τ QKᵀ + Δ) / √d, where τ and Δ are learned from the raw context, its deviation and its mean.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from stresscast_forecasters.trained.attention import Attention, EncoderBlock
from stresscast_forecasters.trained.configs import NonstationaryConfig, Shape
from stresscast_forecasters.trained.layers import (
    CACHED_VALUES,
    CircularConvolution,
    Layer,
    LayerNorm,
    Linear,
    Perceptron,
    StepEmbedding,
    TimeMarks,
    decoder_start,
    restore,
    standardise,
)
from stresscast_forecasters.trained.network import Features, Network

MAX_LOG_SHARPNESS = 80.0


class Projector(Layer):
    """Maps `contexts[batch, channel, step]` and one statistic `[batch, channel, 1]` to `[batch, outputs]`."""

    def __init__(self, shape: Shape, hidden: int, outputs: int) -> None:
        super().__init__()
        self.summary = CircularConvolution(shape.lookback, 1)
        self.hidden = Perceptron(2 * shape.channels, hidden, hidden, torch.relu)
        self.output = Linear(hidden, outputs, bias=False)

    def forward(self, contexts: Tensor, statistic: Tensor) -> Tensor:
        return self.output(self.hidden(torch.cat([self.summary(contexts), statistic], 1)[..., 0]).relu())


class DecoderBlock(Layer):
    """Causal self-attention, then a block that reads the encoder's tokens."""

    def __init__(self, config: NonstationaryConfig) -> None:
        super().__init__()
        self.attention = Attention(config)
        self.norm = LayerNorm(config.width)
        self.reader = EncoderBlock(config)

    def forward(self, tokens: Tensor, encoded: Tensor, causal: Tensor, bias: Tensor, sharpness: Tensor) -> Tensor:
        """The new values of the last tokens, one for each row of `causal`."""
        last = tokens[:, -len(causal) :]
        last = self.norm(last + self.reader.dropout(self.attention(last, tokens, causal, sharpness)))
        return self.reader(last, encoded, bias, sharpness)


class NonstationaryTransformer(Network):
    takes_marks = True
    causal: Tensor

    def __init__(self, shape: Shape, config: NonstationaryConfig) -> None:
        super().__init__(shape)
        lookback, horizon, channels = shape
        self.start = decoder_start(lookback, config.overlap)
        decoded = config.overlap + horizon
        self.windows_at_once = max(1, CACHED_VALUES // (lookback * max(config.heads * lookback, config.feedforward)))
        self.head_width = config.width // config.heads
        self.calendar = TimeMarks(lookback + horizon)
        self.register_buffer("causal", torch.full((decoded, decoded), -math.inf).triu(1), persistent=False)
        self.log_sharpness = Projector(shape, config.projector, 1)
        self.shift = Projector(shape, config.projector, lookback)
        self.encoder_embedding = StepEmbedding(channels, config.width, config.dropout, positions=lookback)
        self.encoder = nn.ModuleList(EncoderBlock(config) for _ in range(config.layers))
        self.encoder_norm = LayerNorm(config.width)
        self.decoder_embedding = StepEmbedding(channels, config.width, config.dropout, positions=decoded)
        self.decoder = nn.ModuleList(DecoderBlock(config) for _ in range(config.decoder_layers))
        self.decoder_norm = LayerNorm(config.width)
        self.projection = Linear(config.width, channels)

    def prepare(self, contexts: Tensor) -> Features:
        return contexts, *standardise(contexts)

    def forecast(self, features: Features) -> Tensor:
        contexts, standard, mean, deviation, *given = features
        lookback, horizon, _ = self.shape
        marks = self.calendar(*given)
        sharpness = self.log_sharpness(contexts, deviation).clamp(max=MAX_LOG_SHARPNESS).exp()[..., None]
        bias = self.shift(contexts, mean)[:, None, None] / math.sqrt(self.head_width)

        encoded = self.encoder_embedding(standard.mT, marks[:, :lookback])
        for block in self.encoder:
            encoded = block(encoded, encoded, bias, sharpness)
        encoded = self.encoder_norm(encoded)

        known = functional.pad(standard[..., self.start :], (0, horizon))
        tokens = self.decoder_embedding(known.mT, marks[:, self.start :])
        *earlier, last = self.decoder
        for block in earlier:
            tokens = block(tokens, encoded, self.causal, bias, sharpness)
        # Nothing reads the overlap's tokens after the last block, so it updates only the horizon's.
        causal = self.causal[-horizon:].clone()  # a GPU's fused attention wants its mask aligned in memory
        tokens = last(tokens, encoded, causal, bias, sharpness)
        return restore(self.projection(self.decoder_norm(tokens)).mT, mean, deviation)
