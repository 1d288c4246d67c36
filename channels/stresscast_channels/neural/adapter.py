"""Bounded support: a correction from other channels, added to a frozen channel-independent PatchTST.

Δ = gate · 0.5 tanh(W (mixed - z)) · the window's deviation, where `mixed` is the patch tokens z after attention
across channels. W starts at zero, so training starts from the frozen forecast.
"""

from typing import Self

import torch
from torch import Tensor, nn

from stresscast_forecasters.trained.attention import EncoderBlock
from stresscast_forecasters.trained.layers import Dropout, Linear
from stresscast_forecasters.trained.network import Features, Network
from stresscast_forecasters.trained.networks.patchtst import PatchTST

BOUND = 0.5
CHUNK = 24
_GATE_SWING = 0.35
_STATISTICS = 7


def _zeroed(inputs: int, outputs: int) -> Linear:
    layer = Linear(inputs, outputs)
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer


def _window_statistics(contexts: Tensor) -> Tensor:
    """`[batch, channel, statistic]`: the level, spread and trend of each history, and of its steps."""
    steps = contexts.diff()
    spreads, levels = zip(*(torch.std_mean(part, -1, correction=0) for part in (contexts, steps)), strict=True)
    last = contexts[..., -1]
    return torch.stack([*levels, *spreads, last, last - contexts[..., 0], steps.abs().mean(-1)], -1)


class _Gates(nn.Module):
    """clip(σ(m) + 0.35 ρ tanh(d), 0, 1) for each channel and chunk. m is learned; d and ρ follow the window."""

    def __init__(self, channels: int, chunks: int) -> None:
        super().__init__()
        self.levels = nn.Parameter(torch.full((channels, chunks), -2.0))
        self.swing, self.trust = (
            nn.Sequential(Linear(_STATISTICS, width), nn.GELU(), _zeroed(width, chunks)) for width in (32, 16)
        )

    def forward(self, statistics: Tensor) -> Tensor:
        trust = torch.sigmoid(self.trust(statistics) - 1)
        return (self.levels.sigmoid() + _GATE_SWING * trust * torch.tanh(self.swing(statistics))).clamp(0, 1)


class SupportedNetwork(Network):
    """A frozen PatchTST with the adapter that corrects it."""

    def __init__(self, base: PatchTST) -> None:
        super().__init__(base.shape)
        self.base = base.requires_grad_(False).eval()
        self.mixing = EncoderBlock(base.config, fused=False)
        self.dropout = Dropout(base.config.dropout)
        self.head = _zeroed(base.patches * base.config.width, self.shape.horizon)
        self.gates = _Gates(self.shape.channels, -(-self.shape.horizon // CHUNK))

    def train(self, mode: bool = True) -> Self:
        """The base keeps its dropout off and its batch statistics fixed."""
        super().train(mode)
        self.base.eval()
        return self

    def prepare(self, contexts: Tensor) -> Features:
        return (*self.base.prepare(contexts), _window_statistics(contexts))

    def parts(self, features: Features) -> tuple[Tensor, Tensor]:
        """The frozen forecast and the correction Δ, each `[batch, horizon, channel]`."""
        _, _, deviation, statistics = features
        tokens = self.base.encode(features)
        by_patch = tokens.transpose(1, 2).flatten(0, 1)
        change = (self.mixing(by_patch, by_patch) - by_patch).view(len(tokens), -1, *by_patch.shape[1:]).transpose(1, 2)
        bounded = BOUND * torch.tanh(self.head(self.dropout(change.flatten(2))))
        gates = self.gates(statistics)[..., None].expand(-1, -1, -1, CHUNK).flatten(2)[..., : self.shape.horizon]
        return self.base.decode(tokens, features), (gates * bounded * deviation).mT

    def forecast(self, features: Features) -> Tensor:
        frozen, correction = self.parts(features)
        return frozen + correction
