"""Layers that several networks share.

Operators along time are matrices, and short convolutions are products with shifted copies. A stack of fits
then runs each as one batched matrix product, where a convolution would become a slow grouped one.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from stresscast_domain.errors import InvalidInputError

MARKS = 4
# A CPU keeps tensors of about this many values in its cache. Much larger ones also get fresh pages at every step.
CACHED_VALUES = 2**21


class Layer(nn.Module):
    """A module whose call is known to give a tensor."""

    if TYPE_CHECKING:

        def __call__(self, *args: Any, **kwargs: Any) -> Tensor: ...


class Linear(Layer, nn.Linear):
    def across_rows(self, values: Tensor) -> Tensor:
        """Apply the map to the middle axis of `values[batch, feature, step]`, without transposing them."""
        return torch.baddbmm(self.bias[:, None], self.weight.expand(len(values), -1, -1), values)


class LayerNorm(Layer, nn.LayerNorm):
    """torch's layer norm, typed as giving a tensor."""


class Dropout(Layer):
    """Dropout whose mask is drawn apart from its input, so that the fits of a stack draw what each would alone."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return values
        if values.dtype == torch.bfloat16:  # never stacked, and a mask of this type would round its scale
            return functional.dropout(values, self.rate)
        # A 64-bit draw serves four values, which takes a third of the time of a Bernoulli draw for each.
        count, dropped = values.numel(), int(self.rate * 2**16)
        draws = torch.empty(-(-count // 4), dtype=torch.int64, device=values.device).random_(-(2**63), None)
        kept = draws.view(torch.int16)[:count].ge_(dropped - 2**15).view(values.shape)
        return values * kept.to(values.dtype).mul_(2**16 / (2**16 - dropped))


class Perceptron(Layer):
    """Two linear maps with an activation, and dropout after it, between them."""

    def __init__(
        self,
        inputs: int,
        hidden: int,
        outputs: int,
        activation: Callable[[Tensor], Tensor] = functional.gelu,
        dropout: float = 0.0,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.first = Linear(inputs, hidden, bias)
        self.activation = activation
        self.dropout = Dropout(dropout)
        self.second = Linear(hidden, outputs, bias)

    def hidden(self, values: Tensor) -> Tensor:
        """The hidden layer's output."""
        return self.dropout(self.activation(self.first(values)))

    def forward(self, values: Tensor) -> Tensor:
        return self.second(self.hidden(values))

    def across_rows(self, values: Tensor) -> Tensor:
        """Apply the perceptron along the second-last axis in place of the last."""
        return self.second.across_rows(self.dropout(self.activation(self.first.across_rows(values))))


def standardise(series: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each of `series[..., step]` at mean 0 and variance 1, then its mean and deviation as `[..., 1]`."""
    mean = series.mean(-1, keepdim=True)
    centred = series - mean
    deviation = (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt()
    return centred / deviation, mean, deviation


def restore(forecast: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    """Undo `standardise` on `forecast[batch, channel, lead]`, giving `[batch, lead, channel]`."""
    return torch.addcmul(mean, forecast, deviation).mT


class ChannelAffine(Layer):
    """The learned half of reversible instance normalisation, on `[batch, channel, step]`."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(channels, 1))
        self.offset = nn.Parameter(torch.zeros(channels, 1))

    def forward(self, values: Tensor) -> Tensor:
        return torch.addcmul(self.offset, values, self.gain)

    def invert(self, values: Tensor) -> Tensor:
        """Undo the map."""
        return (values - self.offset) / (self.gain + 1e-10)


def moving_average(series: Tensor, window: int) -> Tensor:
    """A centred moving average along the last axis. The first and last values stand in beyond the ends."""
    if window % 2 == 0:
        raise InvalidInputError(f"moving_average must be odd; got {window}.")
    padded = functional.pad(series, (window // 2, window // 2), "replicate")
    return padded.unfold(-1, window, 1).mean(-1)


class BandProduct(torch.autograd.Function):
    """`matrix @ tokens[batch, step, feature]`, for a constant matrix that is zero beyond `reach` of its diagonal."""

    ROWS = 64  # taken together, with only the columns that they reach

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, tokens: Tensor, reach: int) -> Tensor:
        ctx.matrix, ctx.reach = matrix, reach
        return BandProduct.multiply(matrix, tokens, reach)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor, None]:
        return None, BandProduct.multiply(ctx.matrix.mT.to(gradients[0].dtype), gradients[0], ctx.reach), None

    @staticmethod
    def multiply(matrix: Tensor, tokens: Tensor, reach: int) -> Tensor:
        """The product, without a gradient of its own."""
        blocks = []
        for start in range(0, len(matrix), BandProduct.ROWS):
            stop = start + BandProduct.ROWS
            reached = slice(max(0, start - reach), stop + reach)
            blocks.append(matrix[start:stop, reached] @ tokens[:, reached])
        return torch.cat(blocks, 1)


class MovingAverage(Layer):
    """`moving_average` as a matrix, which is the quicker form inside a training step."""

    counts: Tensor  # [source step, averaged step]; whole numbers, which every precision holds exactly

    def __init__(self, length: int, window: int) -> None:
        super().__init__()
        self.window = window
        self.register_buffer("counts", (moving_average(torch.eye(length), window) * window).round(), persistent=False)

    def forward(self, series: Tensor) -> Tensor:
        return series @ (self.counts / self.window)

    def map_remainder(self, linear: Linear, series: Tensor) -> Tensor:
        """`linear(series - self(series))`, with the average folded into the weights: fewer rows than a batch has."""
        return functional.linear(series, linear.weight - linear.weight @ self.counts.mT / self.window, linear.bias)

    def down_rows(self, tokens: Tensor) -> Tensor:
        """The average along the middle axis of `tokens[batch, step, feature]`."""
        totals: Tensor = BandProduct.apply(self.counts.mT, tokens, self.window // 2)  # type: ignore[no-untyped-call]
        return totals / self.window


def scale_lengths(lookback: int, halvings: int) -> list[int]:
    """The context's length, and its length after each halving."""
    if lookback >> halvings < 1:
        raise InvalidInputError(f"A context of {lookback} steps cannot be halved {halvings} times.")
    return [lookback >> level for level in range(halvings + 1)]


def standardise_scales(contexts: Tensor, halvings: int) -> tuple[Tensor, ...]:
    """The context's mean and deviation, then the context and its successive halvings, each standardised."""
    standard, mean, deviation = standardise(contexts)
    scales = [standard]
    for _ in range(halvings):
        contexts = functional.avg_pool1d(contexts, 2)
        scales.append(standardise(contexts)[0])
    return mean, deviation, *scales


def project_then_extend(projection: Linear, extension: Linear, hidden: Tensor) -> Tensor:
    """Extend `hidden[batch, feature, step]` in time, then project its features: `[batch, output, lead]`.

    The maps commute, and projecting first leaves few rows to extend.
    """
    projected = torch.bmm(projection.weight.expand(len(hidden), -1, -1), hidden)
    bias = projection.weight.sum(1, keepdim=True) * extension.bias + projection.bias[:, None]
    return functional.linear(projected, extension.weight) + bias


class CircularConvolution(Layer):
    """A convolution of three taps, wrapped at the ends, along the middle axis of `[batch, step, feature]`."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(3 * inputs)
        self.weight = nn.Parameter(torch.empty(outputs, inputs, 3).uniform_(-bound, bound))

    def forward(self, values: Tensor) -> Tensor:
        outputs, inputs, _ = self.weight.shape
        if inputs <= outputs:
            taps = torch.stack([values.roll(1, 1), values, values.roll(-1, 1)], -1)
            return functional.linear(taps.flatten(2), self.weight.flatten(1))
        # Shifting the narrower side moves less memory.
        before, here, after = functional.linear(values, self.weight.permute(2, 0, 1).flatten(0, 1)).chunk(3, -1)
        return before.roll(1, 1) + here + after.roll(-1, 1)


def sinusoids(length: int, width: int) -> Tensor:
    """The Transformer's position code `[length, width]`: sines and cosines, interleaved."""
    angles = torch.arange(length)[:, None] * torch.exp(torch.arange(0, width, 2) * (-math.log(10_000) / width))
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :width]


class TimeMarks(Layer):
    """The marks `[batch or 1, lookback + horizon, 4]` of a window: those given, or else a fixed calendar's.

    The paper's tasks have no dates. So without marks every window starts at midnight on Monday 1 January,
    and runs hourly. Marks are the hour and the day of the week, month and year, in ±0.5.
    """

    fixed: Tensor

    def __init__(self, length: int) -> None:
        super().__init__()
        hours = torch.arange(length)
        days = hours // 24
        marks = torch.stack([hours % 24 / 23, days % 7 / 6, days % 31 / 30, days % 365 / 365], -1) - 0.5
        self.register_buffer("fixed", marks[None], persistent=False)

    def forward(self, marks: Tensor | None = None) -> Tensor:
        return self.fixed if marks is None else marks


class StepEmbedding(Layer):
    """A token for each step of `[batch, step, channel]`, from its neighbours, its marks and its position."""

    positions: Tensor | None

    def __init__(self, channels: int, width: int, dropout: float, *, marks: bool = True, positions: int = 0) -> None:
        super().__init__()
        self.values = CircularConvolution(channels, width)
        nn.init.kaiming_normal_(self.values.weight)
        self.marks = Linear(MARKS, width, bias=False) if marks else None
        self.register_buffer("positions", sinusoids(positions, width) if positions else None, persistent=False)
        self.dropout = Dropout(dropout)

    def forward(self, series: Tensor, marks: Tensor | None = None) -> Tensor:
        tokens = self.values(series)
        if self.marks is not None:
            tokens = tokens + self.marks(marks)
        if self.positions is not None:
            tokens = tokens + self.positions
        return self.dropout(tokens)


def decoder_start(lookback: int, overlap: int) -> int:
    """The step of the context at which a decoder's input begins."""
    if overlap > lookback:
        raise InvalidInputError(f"overlap must be at most the context's {lookback} steps; got {overlap}.")
    return lookback - overlap
