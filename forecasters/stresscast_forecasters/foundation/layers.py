"""The parts that the five networks have in common."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

EVERY_TOKEN = slice(None)
LAST_TOKEN = slice(-1, None)


class Projection(nn.Linear):
    """A linear layer inside a transformer block. Only these hold bfloat16 weights; what passes between is float32."""

    def __init__(self, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__(inputs, outputs, bias=bias)

    @classmethod
    def of(cls, weight: Tensor) -> Self:
        """The fixed projection by `weight[output, input]`."""
        with torch.device("meta"):
            projection = cls(weight.shape[1], weight.shape[0])
        projection.weight = nn.Parameter(weight, requires_grad=False)
        return projection

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input.to(self.weight.dtype), self.weight, self.bias).float()


class Norm(nn.Module):
    """x / √(mean(x²) + ε) · weight, over the last axis."""

    def __init__(self, width: int, epsilon: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.epsilon = epsilon

    def forward(self, states: Tensor) -> Tensor:
        # One reduction and no squared copy: on a CPU this is quicker than torch's own rms_norm.
        power = torch.linalg.vector_norm(states, dim=-1, keepdim=True).square() / states.shape[-1]
        normed: Tensor = states * (power + self.epsilon).rsqrt() * self.weight
        return normed


class Dropout(nn.Module):
    """Dropout from uniform draws, which a CPU makes three times as fast as torch's own Bernoulli ones."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        return values * torch.rand_like(values).ge_(self.rate).div_(1 - self.rate) if self.training else values


class SkipPerceptron(nn.Module):
    """A hidden layer beside a linear shortcut. It turns patches into tokens, and tokens into forecasts."""

    def __init__(
        self, inputs: int, hidden: int, outputs: int, activation: Callable[[Tensor], Tensor], bias: bool = True
    ) -> None:
        super().__init__()
        self.hidden_layer = nn.Linear(inputs, hidden, bias)
        self.output_layer = nn.Linear(hidden, outputs, bias)
        self.residual_layer = nn.Linear(inputs, outputs, bias)
        self.activation = activation

    def forward(self, values: Tensor) -> Tensor:
        result: Tensor = self.residual_layer(values) + self.output_layer(self.activation(self.hidden_layer(values)))
        return result


class GatedPerceptron(nn.Module):
    """down(silu(gate(x)) · up(x))"""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gate = Projection(width, hidden)
        self.up = Projection(width, hidden)
        self.down = Projection(hidden, width)

    def forward(self, states: Tensor) -> Tensor:
        result: Tensor = self.down(functional.silu(self.gate(states)) * self.up(states))
        return result


class Attention(nn.Module):
    """The four projections of an attention layer. Each network places its own norms and rotations between them."""

    def __init__(self, width: int, heads: int, head_width: int, bias: bool = False) -> None:
        super().__init__()
        self.query = Projection(width, heads * head_width, bias)
        self.key = Projection(width, heads * head_width, bias)
        self.value = Projection(width, heads * head_width, bias)
        self.output = Projection(heads * head_width, width)
        self.heads = heads

    def project(self, states: Tensor, wanted: slice) -> tuple[Tensor, Tensor, Tensor]:
        """Queries of the wanted tokens, and keys and values of all, each `[series, head, token, feature]`."""
        parts = self.query(states[:, wanted].contiguous()), self.key(states), self.value(states)
        queries, keys, values = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        return queries, keys, values

    def attend(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        *,
        scale: float | None,
        positions: Tensor | None = None,
        seen: Tensor | None = None,
    ) -> Tensor:
        """`[series, query, width]`. Given the queries' positions, none sees a later key.

        Otherwise, given `seen[series, key]`, they see only those keys.
        """
        unordered = None if seen is None else seen[:, None, None]
        mask = unordered if positions is None else torch.arange(keys.shape[2], device=keys.device) <= positions[:, None]
        mixed = functional.scaled_dot_product_attention(queries, keys, values, attn_mask=mask, scale=scale)
        result: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return result


class Rotation:
    """Rotary positions: feature pair i of the token at position p turns by p / base^(2i / width)."""

    def __init__(self, positions: Tensor, width: int, base: float = 10_000.0) -> None:
        self.positions = positions
        angles = positions[:, None] * base ** -(torch.arange(0, width, 2, device=positions.device) / width)
        self.cos = angles.cos().repeat(1, 2)
        self.sin = torch.cat([-angles.sin(), angles.sin()], dim=1)

    def __call__(self, heads: Tensor, tokens: slice = EVERY_TOKEN) -> Tensor:
        """Turn `heads[..., token, feature]`, where feature i is paired with feature i + width / 2."""
        partners = heads.roll(heads.shape[-1] // 2, dims=-1)
        return torch.addcmul(heads * self.cos[tokens], partners, self.sin[tokens])


class Past:
    """One layer's keys and values of the tokens that a causal network has already read."""

    def __init__(self, read: tuple[Tensor, Tensor] | None = None) -> None:
        self.read = read

    @property
    def length(self) -> int:
        """How many tokens have been read."""
        return 0 if self.read is None else self.read[0].shape[2]

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Add new tokens' keys and values, and return all that have been read."""
        if self.read is not None:
            keys, values = torch.cat([self.read[0], keys], dim=2), torch.cat([self.read[1], values], dim=2)
        self.read = keys, values
        return self.read


def moments(series: Tensor, correction: int = 1) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation of the last axis. A flat series gets a tiny one, and so a flat forecast."""
    spread, centre = torch.std_mean(series, dim=-1, correction=correction, keepdim=True)
    return centre, spread.masked_fill(spread == 0, 1e-12)


def cut_into_patches(series: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Patches `[series, patch, step]`, with zeros filling the start of the first, and 1 where a step is real."""
    filling = (-series.shape[-1] % size, 0)
    values, real = functional.pad(series, filling), functional.pad(torch.ones_like(series), filling)
    return values.view(len(series), -1, size), real.view(len(series), -1, size)


def pinball(quantiles: Tensor, targets: Tensor, levels: tuple[float, ...]) -> Tensor:
    """Mean pinball loss of `quantiles[..., level, lead]` against `targets[..., lead]`."""
    errors = targets.unsqueeze(-2) - quantiles
    weights = quantiles.new_tensor(levels)[:, None]
    return torch.maximum(weights * errors, (weights - 1) * errors).mean()
