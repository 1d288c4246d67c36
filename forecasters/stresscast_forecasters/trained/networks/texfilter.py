"""TexFilter, of FilterNet (Yi et al., 2024): a filter computed from the input, over the spectrum across channels."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stresscast_forecasters.trained.configs import Shape, TexFilterConfig
from stresscast_forecasters.trained.layers import (
    ChannelAffine,
    Dropout,
    LayerNorm,
    Linear,
    Perceptron,
    restore,
    standardise,
)
from stresscast_forecasters.trained.network import Features, Network

SHRINKAGE = 0.01


class ComplexAffine(nn.Module):
    """z ↦ gain · z + offset for each feature, on real and imaginary parts."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(0.02 * torch.randn(2, width))
        self.offset = nn.Parameter(0.02 * torch.randn(2, width))

    def forward(self, real: Tensor, imaginary: Tensor) -> tuple[Tensor, Tensor]:
        (a, b), (c, d) = self.gain.unbind(), self.offset.unbind()
        return torch.addcmul(c, real, a) - imaginary * b, torch.addcmul(d, imaginary, a) + real * b


class TexFilter(Network):
    def __init__(self, shape: Shape, config: TexFilterConfig) -> None:
        super().__init__(shape)
        self.affine = ChannelAffine(shape.channels)
        self.embedding = Linear(shape.lookback, config.width)
        self.embedding_norm = LayerNorm(config.width)
        self.first = ComplexAffine(config.width)
        self.second = ComplexAffine(config.width)
        self.filter_norm = LayerNorm(config.width)
        self.dropout = Dropout(config.dropout)
        self.feedforward = Perceptron(config.width, config.feedforward, config.width, functional.leaky_relu)
        self.head = Linear(config.width, shape.horizon)

    def prepare(self, contexts: Tensor) -> Features:
        return standardise(contexts)

    def _response(self, real: Tensor, imaginary: Tensor) -> tuple[Tensor, Tensor]:
        real, imaginary = self.first(real, imaginary)
        real, imaginary = self.second(real.relu(), imaginary.relu())
        return functional.softshrink(real, SHRINKAGE), functional.softshrink(imaginary, SHRINKAGE)

    def filter_channels(self, tokens: Tensor) -> Tensor:
        """Filter the tokens in the frequency domain, along the axis of channels."""
        spectrum = torch.fft.rfft(tokens, dim=1, norm="ortho")
        response = torch.complex(*self._response(spectrum.real, spectrum.imag))
        filtered: Tensor = torch.fft.irfft(spectrum * response, self.shape.channels, dim=1, norm="ortho")
        return filtered

    def filter_one_channel(self, tokens: Tensor) -> Tensor:
        """The transform of a single value is that value."""
        return tokens * self._response(tokens, tokens.new_zeros(()))[0]

    def forecast(self, features: Features) -> Tensor:
        standard, mean, deviation = features
        tokens = self.embedding_norm(self.embedding(self.affine(standard)))
        tokens = self.filter_one_channel(tokens) if self.shape.channels == 1 else self.filter_channels(tokens)
        forecast = self.head(self.feedforward(self.dropout(self.filter_norm(tokens))))
        return restore(self.affine.invert(forecast), mean, deviation)
