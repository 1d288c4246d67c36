"""TimeKAN (Huang et al., 2025): split into frequency bands, and learn each with Chebyshev polynomials."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stresscast_domain.errors import InvalidInputError
from stresscast_forecasters.trained.configs import Shape, TimeKANConfig
from stresscast_forecasters.trained.layers import (
    ChannelAffine,
    Layer,
    Linear,
    StepEmbedding,
    project_then_extend,
    restore,
    scale_lengths,
    standardise_scales,
)
from stresscast_forecasters.trained.network import Features, Network


class Upsampling(Layer):
    """Doubles the length of the last axis by padding its spectrum with zeros, and halves it as published."""

    matrix: Tensor

    def __init__(self, length: int) -> None:
        super().__init__()
        matrix = torch.fft.irfft(torch.fft.rfft(torch.eye(length, dtype=torch.float64)), 2 * length) / 2
        self.register_buffer("matrix", matrix.to(torch.get_default_dtype()), persistent=False)

    def forward(self, series: Tensor) -> Tensor:
        return series @ self.matrix


class BandLearner(Layer):
    """Σₖ Wₖ Tₖ(tanh tanh x) across features, plus a depthwise convolution along time, on `[batch, feature, step]`."""

    def __init__(self, width: int, order: int) -> None:
        super().__init__()
        self.coefficients = nn.Parameter(torch.randn(order + 1, width, width) / (width * (order + 1)))  # [k, out, in]
        self.taps = nn.Parameter(torch.empty(width, 1, 3).uniform_(-(3**-0.5), 3**-0.5))

    def forward(self, band: Tensor) -> Tensor:
        constant, *weights = self.coefficients.unbind()
        result = functional.conv1d(band, self.taps, constant.sum(1), padding=1, groups=len(self.taps))
        if not weights:
            return result
        argument = band.tanh().tanh()
        before, polynomial = band.new_ones(()), argument
        for order, weight in enumerate(weights, 1):
            if order > 1:  # Tₖ = 2x Tₖ₋₁ - Tₖ₋₂, which is far cheaper than cos(k acos x)
                before, polynomial = polynomial, torch.addcmul(-before, argument, polynomial, value=2)
            result = torch.baddbmm(result, weight.expand(len(band), -1, -1), polynomial)
        return result


class TimeKAN(Network):
    def __init__(self, shape: Shape, config: TimeKANConfig) -> None:
        super().__init__(shape)
        lengths = scale_lengths(shape.lookback, config.halvings)
        if shape.lookback % 2**config.halvings:
            raise InvalidInputError(f"A context of {shape.lookback} steps does not halve {config.halvings} times.")
        self.halvings = config.halvings
        self.affines = nn.ModuleList(ChannelAffine(shape.channels) for _ in lengths)
        self.embedding = StepEmbedding(1, config.width, config.dropout, marks=False)
        # From the coarsest band to the finest, whose polynomials are of the highest order.
        self.upsamplings = nn.ModuleList(Upsampling(length) for length in lengths[:0:-1])
        self.blocks = nn.ModuleList(
            nn.ModuleList(BandLearner(config.width, order) for order in range(len(lengths)))
            for _ in range(config.layers)
        )
        self.extension = Linear(shape.lookback, shape.horizon)
        self.projection = Linear(config.width, 1)

    def prepare(self, contexts: Tensor) -> Features:
        return standardise_scales(contexts, self.halvings)

    def forecast(self, features: Features) -> Tensor:
        mean, deviation, *scales = features
        levels = [
            self.embedding(affine(scale).flatten(0, 1)[..., None]).mT.contiguous()
            for affine, scale in zip(self.affines, scales, strict=True)
        ][::-1]
        for block in self.blocks:
            coarsest, *learners = block.children()
            mixed = [coarsest(levels[0])]
            for learner, upsample, coarse, fine in zip(learners, self.upsamplings, levels, levels[1:], strict=False):
                mixed.append(learner(fine - upsample(coarse)) + upsample(mixed[-1]))
            levels = mixed
        forecast = project_then_extend(self.projection, self.extension, levels[-1]).reshape(*mean.shape[:2], -1)
        finest, *_ = self.affines
        assert isinstance(finest, ChannelAffine)
        return restore(finest.invert(forecast), mean, deviation)
