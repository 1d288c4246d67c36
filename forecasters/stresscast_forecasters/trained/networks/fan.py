"""FAN (Ye et al., 2024) around DLinear: a small network forecasts each window's strongest frequencies."""

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from stresscast_forecasters.trained.configs import FanConfig, Shape
from stresscast_forecasters.trained.layers import Linear, Perceptron
from stresscast_forecasters.trained.network import Features, Network
from stresscast_forecasters.trained.networks.dlinear import DLinear

SUMMARY_WIDTH = 64
HIDDEN_WIDTH = 128


def strongest_frequencies(series: Tensor, count: int) -> Tensor:
    """The part of `series[..., step]` in its `count` largest Fourier terms: all of it, if it has no more."""
    spectrum = torch.fft.rfft(series)
    power = spectrum.real.square() + spectrum.imag.square()
    chosen = power.topk(min(count, power.shape[-1])).indices
    kept = torch.zeros_like(spectrum).scatter_(-1, chosen, spectrum.gather(-1, chosen))
    part: Tensor = torch.fft.irfft(kept, series.shape[-1])
    return part


class FanDLinear(Network):
    def __init__(self, shape: Shape, config: FanConfig) -> None:
        super().__init__(shape)
        self.config = config
        self.summary = Linear(shape.lookback, SUMMARY_WIDTH)
        self.head = Perceptron(SUMMARY_WIDTH + shape.lookback, HIDDEN_WIDTH, shape.horizon, torch.relu)
        self.backbone = DLinear(shape, config)

    def prepare(self, contexts: Tensor) -> Features:
        strongest = strongest_frequencies(contexts, self.config.frequencies)
        return contexts, strongest, *self.backbone.prepare(contexts - strongest)

    def _parts(self, features: Features) -> tuple[Tensor, Tensor]:
        """Forecasts of the strongest frequencies and of the rest."""
        contexts, strongest = features[:2]
        periodic = self.head(torch.cat([self.summary(strongest).relu(), contexts], -1)).mT
        return periodic, self.backbone.forecast(features[2:])

    def forecast(self, features: Features) -> Tensor:
        periodic, rest = self._parts(features)
        return periodic + rest

    def prepare_targets(self, windows: Tensor) -> Features:
        (future,) = super().prepare_targets(windows)
        strongest = strongest_frequencies(future.mT, self.config.frequencies).mT
        return future, strongest, future - strongest

    def loss(self, features: Features, targets: Features) -> Tensor:
        if not self.training:
            return super().loss(features, targets)
        future, true_periodic, true_rest = targets
        periodic, rest = self._parts(features)
        auxiliary = mse_loss(periodic, true_periodic) + mse_loss(rest, true_rest)
        return mse_loss(periodic + rest, future) + self.config.auxiliary_weight * auxiliary
