"""PaiFilter, of FilterNet (Yi et al., 2024): a learned circular filter, then a perceptron."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stresscast_forecasters.trained.configs import PaiFilterConfig, Shape
from stresscast_forecasters.trained.layers import ChannelAffine, Perceptron, restore, standardise
from stresscast_forecasters.trained.network import Features, Network


class PaiFilter(Network):
    def __init__(self, shape: Shape, config: PaiFilterConfig) -> None:
        super().__init__(shape)
        self.affine = ChannelAffine(shape.channels)
        self.kernel = nn.Parameter(0.02 * torch.randn(shape.lookback))
        self.head = Perceptron(shape.lookback, config.width, shape.horizon, functional.leaky_relu)

    def prepare(self, contexts: Tensor) -> Features:
        standard, mean, deviation = standardise(contexts)
        return torch.fft.rfft(standard), mean, deviation

    def forecast(self, features: Features) -> Tensor:
        spectrum, mean, deviation = features
        kernel = self.kernel / self.shape.lookback**0.5
        filtered = torch.fft.irfft(spectrum * torch.fft.rfft(kernel), self.shape.lookback)
        # The filter is linear, so the affine map can follow it and the context's spectrum never changes.
        filtered = torch.addcmul(self.affine.offset * kernel.sum(), filtered, self.affine.gain)
        return restore(self.affine.invert(self.head(filtered)), mean, deviation)
