"""Multi-head attention and the post-norm Transformer block."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from stresscast_domain.errors import InvalidInputError
from stresscast_forecasters.trained.configs import TransformerConfig
from stresscast_forecasters.trained.layers import Dropout, Layer, LayerNorm, Linear, Perceptron


class Projections(Layer):
    """The four linear maps around any kind of attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = Linear(width, width)
        self.key = Linear(width, width)
        self.value = Linear(width, width)
        self.output = Linear(width, width)


class Attention(Projections):
    """softmax(sharpness · QKᵀ / √d + bias) V, for each head."""

    def __init__(self, config: TransformerConfig, *, fused: bool = True) -> None:
        """The fused kernel draws its own dropout, so a network that is trained in stacks must do without it."""
        super().__init__(config.width)
        if config.width % config.heads:
            raise InvalidInputError(f"width must be a multiple of heads; got {config.width} and {config.heads}.")
        self.heads = config.heads
        self.fused = fused
        self.dropout = Dropout(config.dropout)

    def forward(
        self, tokens: Tensor, sources: Tensor, bias: Tensor | None = None, sharpness: Tensor | None = None
    ) -> Tensor:
        """`tokens[batch, token, width]` read from `sources`. `bias` broadcasts to `[batch, head, token, source]`."""
        queries = self.query(tokens)
        if sharpness is not None:
            queries = queries * sharpness.to(queries.dtype)
        queries, keys, values = (
            torch.unflatten(part, -1, (self.heads, -1)).transpose(1, 2)
            for part in (queries, self.key(sources), self.value(sources))
        )
        rate = self.dropout.rate if self.training else 0.0
        if self.fused and (tokens.is_cuda or rate == 0):
            read = functional.scaled_dot_product_attention(queries, keys, values, bias, rate)
        else:
            scores = (queries / math.sqrt(queries.shape[-1])) @ keys.mT
            read = self.dropout((scores if bias is None else scores.add_(bias)).softmax(-1)) @ values
        return self.output(read.transpose(1, 2).flatten(2))


class EncoderBlock(Layer):
    """Attention, then a feed-forward network, each added to its input and normalised."""

    def __init__(self, config: TransformerConfig, *, fused: bool = True) -> None:
        super().__init__()
        self.attention = Attention(config, fused=fused)
        self.attention_norm = LayerNorm(config.width)
        self.feedforward = Perceptron(config.width, config.feedforward, config.width, dropout=config.dropout)
        self.feedforward_norm = LayerNorm(config.width)
        self.dropout = Dropout(config.dropout)

    def forward(
        self, tokens: Tensor, sources: Tensor, bias: Tensor | None = None, sharpness: Tensor | None = None
    ) -> Tensor:
        tokens = self.attention_norm(tokens + self.dropout(self.attention(tokens, sources, bias, sharpness)))
        return self.feedforward_norm(tokens + self.dropout(self.feedforward(tokens)))
