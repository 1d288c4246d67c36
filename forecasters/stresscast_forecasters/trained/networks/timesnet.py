"""TimesNet (Wu et al., 2023): fold the series at its strongest periods, and convolve the resulting grids."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stresscast_domain.errors import InvalidInputError
from stresscast_forecasters.trained.configs import Shape, TimesNetConfig
from stresscast_forecasters.trained.layers import (
    Layer,
    LayerNorm,
    Linear,
    StepEmbedding,
    TimeMarks,
    restore,
    standardise,
)
from stresscast_forecasters.trained.network import Features, Network

Kernel = tuple[Tensor, Tensor]  # weight and bias


class Inception(nn.Module):
    """The mean of square convolutions of sizes 1, 3, 5 and so on, which is one convolution by their mean kernel."""

    def __init__(self, inputs: int, outputs: int, kernels: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            nn.init.kaiming_normal_(torch.empty(outputs, inputs, size, size), mode="fan_out")
            for size in range(1, 2 * kernels, 2)
        )
        self.biases = nn.Parameter(torch.zeros(kernels, outputs))

    def forward(self) -> Kernel:
        total, *larger = self.weights
        for weight in larger:
            total = functional.pad(total, (1, 1, 1, 1)) + weight
        return (total / len(self.weights)).contiguous(memory_format=torch.channels_last), self.biases.mean(0)


def convolve(grid: Tensor, kernel: Kernel) -> Tensor:
    """Convolve `grid[batch, feature, row, column]` with zero padding, leaving out taps that only meet padding."""
    weight, bias = kernel
    centre = weight.shape[-1] // 2
    rows, columns = (min(centre, size - 1) for size in grid.shape[2:])
    weight = weight[..., centre - rows : centre + rows + 1, centre - columns : centre + columns + 1]
    return functional.conv2d(grid, weight, bias, padding=(rows, columns))


def convolve_folded(tokens: Tensor, period: int, first: Kernel, second: Kernel) -> Tensor:
    """Fold `tokens[batch, step, feature]` into rows of one period, convolve twice and unfold."""
    length = tokens.shape[1]
    padded = functional.pad(tokens, (0, 0, 0, -length % period))
    grid = torch.unflatten(padded, 1, (-1, period)).permute(0, 3, 1, 2)
    return convolve(functional.gelu(convolve(grid, first)), second).permute(0, 2, 3, 1).flatten(1, 2)[:, :length]


class TimesBlock(Layer):
    """A training batch shares its periods, as published. A forecast uses those of its own context."""

    def __init__(self, config: TimesNetConfig) -> None:
        super().__init__()
        self.periods = config.periods
        self.first = Inception(config.width, config.feedforward, config.kernels)
        self.second = Inception(config.feedforward, config.width, config.kernels)

    def forward(self, tokens: Tensor) -> Tensor:
        amplitudes = torch.fft.rfft(tokens, dim=1).abs().mean(-1)[:, 1:]
        ranked = amplitudes.mean(0, keepdim=True) if self.training else amplitudes
        chosen = ranked.topk(self.periods).indices
        shares = amplitudes.gather(1, chosen.expand(len(tokens), -1)).softmax(1)
        periods = tokens.shape[1] // (chosen + 1)
        kernels = self.first(), self.second()

        result, listed = tokens, periods.tolist()
        for period in sorted({period for own in listed for period in own}):
            share = (shares * (periods == period)).sum(1)[:, None, None]
            rows = [row for row, own in enumerate(listed) if period in own]
            if len(rows) == len(listed):
                result = torch.addcmul(result, share, convolve_folded(tokens, period, *kernels))
            else:
                index = torch.tensor(rows, device=tokens.device)
                result = result.index_add(0, index, share[index] * convolve_folded(tokens[index], period, *kernels))
        return result


class TimesNet(Network):
    takes_marks = True
    is_static = False

    def __init__(self, shape: Shape, config: TimesNetConfig) -> None:
        super().__init__(shape)
        length = shape.lookback + shape.horizon
        if config.periods > length // 2:
            raise InvalidInputError(f"periods must be at most {length // 2}; got {config.periods}.")
        self.calendar = TimeMarks(shape.lookback)
        self.embedding = StepEmbedding(shape.channels, config.width, config.dropout, positions=shape.lookback)
        self.extension = Linear(shape.lookback, length)
        self.blocks = nn.ModuleList(TimesBlock(config) for _ in range(config.layers))
        self.norm = LayerNorm(config.width)
        self.projection = Linear(config.width, shape.channels)

    def prepare(self, contexts: Tensor) -> Features:
        return standardise(contexts)

    def forecast(self, features: Features) -> Tensor:
        standard, mean, deviation, *marks = features
        tokens = self.embedding(standard.mT, self.calendar(*marks)[:, : self.shape.lookback])
        tokens = self.extension(tokens.mT).mT.contiguous()
        for block in self.blocks:
            tokens = self.norm(block(tokens))
        return restore(self.projection(tokens[:, self.shape.lookback :]).mT, mean, deviation)
