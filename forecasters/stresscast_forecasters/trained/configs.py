"""Each architecture's settings. Defaults are those of the stress-test paper's Table 19.

They live apart from the networks so that settings can be checked and labelled without importing torch.
"""

from dataclasses import dataclass
from typing import NamedTuple


class Shape(NamedTuple):
    """What a network maps: `[batch, lookback, channels]` to `[batch, horizon, channels]`."""

    lookback: int
    horizon: int
    channels: int


@dataclass(frozen=True)
class Config:
    """Base of all configurations."""


@dataclass(frozen=True)
class DLinearConfig(Config):
    moving_average: int = 25


@dataclass(frozen=True)
class SanConfig(DLinearConfig):
    period: int = 8
    width: int = 512
    pretraining_epochs: int = 5
    pretraining_rate: float = 1e-4


@dataclass(frozen=True)
class FanConfig(DLinearConfig):
    frequencies: int = 4
    auxiliary_weight: float = 1.0


@dataclass(frozen=True)
class PaiFilterConfig(Config):
    width: int = 256


@dataclass(frozen=True)
class TexFilterConfig(Config):
    width: int = 512
    feedforward: int = 512
    dropout: float = 0.0


@dataclass(frozen=True)
class TSMixerConfig(Config):
    width: int = 512
    layers: int = 2
    dropout: float = 0.1


@dataclass(frozen=True)
class SegRNNConfig(Config):
    width: int = 512
    segment: int = 2  # shortened to the greatest length that divides both lookback and horizon
    dropout: float = 0.5


@dataclass(frozen=True)
class KoopaConfig(Config):
    """The original ignores the width and depth that Table 19 passes it. These are the sizes that it uses."""

    width: int = 128
    feedforward: int = 64
    layers: int = 3
    dropout: float = 0.05


@dataclass(frozen=True)
class TimeKANConfig(Config):
    width: int = 16
    layers: int = 2
    halvings: int = 2
    dropout: float = 0.1


@dataclass(frozen=True)
class TimeMixerConfig(Config):
    width: int = 16
    feedforward: int = 32
    layers: int = 2
    halvings: int = 2
    moving_average: int = 25
    dropout: float = 0.1
    cross_channel: bool = False


@dataclass(frozen=True)
class TimesNetConfig(Config):
    """Table 19's widths, 512 and 2048, give 1.2 billion parameters. These defaults are a labelled reduction."""

    width: int = 32
    feedforward: int = 64
    layers: int = 2
    periods: int = 5
    kernels: int = 6
    dropout: float = 0.1


@dataclass(frozen=True)
class TransformerConfig(Config):
    width: int = 512
    feedforward: int = 2048
    heads: int = 8
    layers: int = 2
    dropout: float = 0.1


@dataclass(frozen=True)
class ITransformerConfig(TransformerConfig):
    feedforward: int = 512
    layers: int = 3


@dataclass(frozen=True)
class PatchTSTConfig(TransformerConfig):
    heads: int = 4
    layers: int = 3
    patch: int = 16
    stride: int = 8
    head_dropout: float = 0.1


@dataclass(frozen=True)
class NonstationaryConfig(TransformerConfig):
    decoder_layers: int = 1
    overlap: int = 48  # steps of the context that start the decoder's input
    projector: int = 128


@dataclass(frozen=True)
class AutoformerConfig(Config):
    """It has no head count: the original averages its correlations over all heads."""

    width: int = 512
    feedforward: int = 2048
    layers: int = 2
    decoder_layers: int = 1
    overlap: int = 48
    moving_average: int = 25
    lag_factor: int = 1
    dropout: float = 0.1
