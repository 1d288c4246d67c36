"""iTransformer (Liu et al., 2024): each channel's whole context is one token, and so is each calendar mark's."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stresscast_forecasters.trained.attention import EncoderBlock
from stresscast_forecasters.trained.configs import ITransformerConfig, Shape
from stresscast_forecasters.trained.layers import MARKS, Dropout, LayerNorm, Linear, TimeMarks, restore, standardise
from stresscast_forecasters.trained.network import Features, Network


class ITransformer(Network):
    takes_marks = True
    # [target, source], True where the last block lets a channel read another. None allows all. Marks stay readable.
    channel_mask: Tensor | None

    def __init__(self, shape: Shape, config: ITransformerConfig) -> None:
        super().__init__(shape)
        self.calendar = TimeMarks(shape.lookback)
        self.embedding = Linear(shape.lookback, config.width)
        self.dropout = Dropout(config.dropout)
        self.blocks = nn.ModuleList(EncoderBlock(config, fused=False) for _ in range(config.layers))
        self.norm = LayerNorm(config.width)
        self.head = Linear(config.width, shape.horizon)
        self.register_buffer("channel_mask", None, persistent=False)

    def prepare(self, contexts: Tensor) -> Features:
        return standardise(contexts)

    def before_last_block(self, features: Features) -> Tensor:
        """The channels' tokens and then the marks', `[batch, token, width]`, as the last block gets them."""
        standard, _, _, *marks = features
        calendar = self.calendar(*marks)[:, : self.shape.lookback].mT
        mark_tokens = self.embedding(calendar).expand(len(standard), -1, -1)
        tokens = self.dropout(torch.cat([self.embedding(standard), mark_tokens], 1))
        for block in list(self.blocks)[:-1]:
            tokens = block(tokens, tokens)
        return tokens

    def encode(self, features: Features) -> Tensor:
        """The channels' final tokens `[batch, channel, width]`."""
        tokens, last = self.before_last_block(features), self.blocks[-1]
        bias = None
        if self.channel_mask is not None:
            bias = functional.pad(self.channel_mask.to(tokens.dtype).log(), (0, MARKS))
        # Nothing reads the marks' tokens after the last block, so it updates only the channels'.
        return self.norm(last(tokens[:, : self.shape.channels], tokens, bias))

    def forecast(self, features: Features) -> Tensor:
        return restore(self.head(self.encode(features)), features[1], features[2])
