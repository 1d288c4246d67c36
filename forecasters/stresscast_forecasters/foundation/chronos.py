"""Chronos-2 (Ansari et al., 2025): an encoder over context patches, a separator and blank future patches."""

import math
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import DECILES
from stresscast_forecasters.foundation.layers import (
    EVERY_TOKEN,
    Attention,
    Norm,
    Projection,
    Rotation,
    SkipPerceptron,
    cut_into_patches,
    moments,
    pinball,
)
from stresscast_forecasters.foundation.network import Configuration, FoundationNetwork, with_average

# Training left about a fifth of the perceptrons' units with weights near zero. A unit is dropped if the most that
# it could add to a token, whatever the input, is below this share of what the median unit could add.
NEGLIGIBLE_UNIT = 1e-4


class SparseProjection(Projection):
    """A projection of ReLU outputs, some 94% of which are zero. In float32 on a CPU it reads only the rest."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.weight.is_cpu or self.weight.dtype != torch.float32:
            return super().forward(input)
        values = input.flatten()
        active = torch.from_numpy(np.flatnonzero(values.detach().numpy() != 0))
        token_starts = torch.searchsorted(active, torch.arange(0, len(values), self.in_features))
        sums = functional.embedding_bag(
            active % self.in_features, self.weight.T, token_starts, mode="sum", per_sample_weights=values[active]
        )
        return sums.view(*input.shape[:-1], -1)


class ChronosBlock(nn.Module):
    """Attention over time, attention over one context's channels, and a ReLU perceptron."""

    def __init__(self, configuration: Configuration) -> None:
        super().__init__()
        width, epsilon = configuration["d_model"], configuration["layer_norm_epsilon"]
        self.time_norm, self.channel_norm, self.perceptron_norm = (Norm(width, epsilon) for _ in range(3))
        self.time = Attention(width, configuration["num_heads"], configuration["d_kv"])
        self.channel = Attention(width, configuration["num_heads"], configuration["d_kv"])
        self.up = Projection(width, configuration["d_ff"])
        self.down = Projection(configuration["d_ff"], width)
        self.lone_channel: Projection | None = None

    def freeze(self) -> None:
        self.lone_channel = Projection.of(self.channel.output.weight @ self.channel.value.weight)

    def simplify(self) -> None:
        reach = (self.up.weight * self.perceptron_norm.weight).norm(dim=1) * self.down.weight.norm(dim=0)
        kept = reach >= NEGLIGIBLE_UNIT * reach.median()
        self.up = Projection.of(self.up.weight[kept])
        # Stored unit by unit, which is how the sparse product reads it.
        self.down = SparseProjection.of(self.down.weight.T[kept].contiguous().T)

    def forward(self, states: Tensor, channels: int, rotation: Rotation, wanted: slice, seen: Tensor | None) -> Tensor:
        queries, keys, values = self.time.project(self.time_norm(states), wanted)
        states = states[:, wanted] + self.time.attend(
            rotation(queries, wanted), rotation(keys), values, scale=1.0, seen=seen
        )
        states = states + self._across_channels(self.channel_norm(states), channels)
        result: Tensor = states + self.down(self.up(self.perceptron_norm(states)).relu_())
        return result

    def _across_channels(self, states: Tensor, channels: int) -> Tensor:
        if channels == 1:
            # A lone channel can attend only to itself, so its queries and keys change nothing.
            lone = self.lone_channel
            result: Tensor = self.channel.output(self.channel.value(states)) if lone is None else lone(states)
            return result
        by_token = torch.unflatten(states, 0, (-1, channels)).transpose(1, 2)
        mixed = self.channel.attend(*self.channel.project(by_token.flatten(0, 1), EVERY_TOKEN), scale=1.0)
        return mixed.view(by_token.shape).transpose(1, 2).flatten(0, 1)


class Chronos(FoundationNetwork):
    levels = DECILES
    # Future patches attend to one another, so their number changes every one of them.
    horizons_are_prefixes = False
    batch_series = 16
    renames = (
        (r"^encoder\.block", "blocks"),
        (r"layer\.0\.layer_norm", "time_norm"),
        (r"layer\.1\.layer_norm", "channel_norm"),
        (r"layer\.2\.layer_norm", "perceptron_norm"),
        (r"layer\.0\.self_attention", "time"),
        (r"layer\.1\.self_attention", "channel"),
        (r"\.q\.", ".query."),
        (r"\.k\.", ".key."),
        (r"\.v\.", ".value."),
        (r"\.o\.", ".output."),
        (r"layer\.2\.mlp\.wi", "up"),
        (r"layer\.2\.mlp\.wo", "down"),
        (r"^encoder\.final_layer_norm", "norm"),
        (r"^input_patch_embedding", "embedding"),
        (r"^output_patch_embedding", "head"),
        (r"^shared\.weight", "special_tokens"),
    )
    assumes = (("dense_act_fn", "relu"), ("use_arcsinh", True), ("use_reg_token", True))
    adapter_targets = r".*\.(query|key|value|output)|head\.output_layer"

    def __init__(self, configuration: Configuration) -> None:
        super().__init__({**configuration, **configuration["chronos_config"]})
        width, hidden, forecasting = configuration["d_model"], configuration["d_ff"], configuration["chronos_config"]
        self.patch: int = forecasting["input_patch_size"]
        self.longest_context: int = forecasting["context_length"]
        self.longest_horizon: int = forecasting["max_output_patches"] * self.patch
        self.time_scale: int = forecasting.get("time_encoding_scale", self.longest_context)
        self.trained_levels = tuple(forecasting["quantiles"])
        self.decile_rows = [self.trained_levels.index(level) for level in DECILES]
        self.head_width, self.rotation_base = configuration["d_kv"], configuration["rope_theta"]

        self.embedding = SkipPerceptron(3 * self.patch, hidden, width, functional.relu)
        self.special_tokens = nn.Parameter(torch.randn(2, width))
        self.blocks = nn.ModuleList(ChronosBlock(configuration) for _ in range(configuration["num_layers"]))
        self.norm = Norm(width, configuration["layer_norm_epsilon"])
        self.head = SkipPerceptron(width, hidden, len(self.trained_levels) * self.patch, functional.relu)

    def simplify(self) -> None:
        for block in self.blocks:
            cast(ChronosBlock, block).simplify()

    def freeze(self) -> None:
        for block in self.blocks:
            cast(ChronosBlock, block).freeze()

    def forecast(self, contexts: Tensor, horizon: int) -> Tensor:
        quantiles, centre, spread = self._quantiles(contexts, horizon)
        deciles = quantiles[:, :, self.decile_rows].double().sinh()
        return with_average(centre[..., None] + spread[..., None] * deciles)

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        quantiles, centre, spread = self._quantiles(inputs, targets.shape[-1])
        return pinball(quantiles, ((targets - centre) / spread).asinh().float(), self.trained_levels)

    def _quantiles(self, contexts: Tensor, horizon: int) -> tuple[Tensor, Tensor, Tensor]:
        """Every trained quantile of asinh((y - centre) / spread), `[context, channel, level, lead]`, and those two."""
        if horizon > self.longest_horizon:
            raise InvalidInputError(f"Chronos-2 forecasts at most {self.longest_horizon} steps; got {horizon}.")
        contexts = contexts[..., -self.longest_context :]
        centre, spread = _known_moments(contexts) if contexts.isnan().any() else moments(contexts, correction=0)
        future_patches = math.ceil(horizon / self.patch)

        states, seen = self._tokens(((contexts - centre) / spread).asinh().flatten(0, 1).float(), future_patches)
        rotation = Rotation(torch.arange(states.shape[1], device=states.device), self.head_width, self.rotation_base)
        for block in self.blocks:
            wanted = slice(-future_patches, None) if block is self.blocks[-1] else EVERY_TOKEN
            states = block(states, contexts.shape[1], rotation, wanted, seen)

        patches = self.head(self.norm(states)).view(*contexts.shape[:2], future_patches, -1, self.patch)
        return patches.transpose(2, 3).flatten(3)[..., :horizon], centre, spread

    def _tokens(self, series: Tensor, future_patches: int) -> tuple[Tensor, Tensor | None]:
        """The tokens, and which of them hold anything if some patch is all NaN.

        A patch is embedded from its times, its values and which of them are real. Future patches have times only.
        """
        values, real = cut_into_patches(series, self.patch)
        values, real = values.nan_to_num(), real * ~values.isnan()
        seen = functional.pad(real.any(-1), (0, 1 + future_patches), value=True)
        known = values.shape[1]
        steps = torch.arange(-known * self.patch, future_patches * self.patch, device=series.device)
        times = (steps / self.time_scale).view(-1, self.patch)
        past = self.embedding(torch.cat([times[:known].expand_as(values), values, real], dim=-1))
        future = self.embedding(functional.pad(times[known:], (0, 2 * self.patch)))
        shared = torch.cat([self.special_tokens[1:], future])
        return torch.cat([past, shared.expand(len(series), -1, -1)], dim=1), None if seen.all() else seen


def _known_moments(series: Tensor) -> tuple[Tensor, Tensor]:
    """`moments` of the values that are not NaN."""
    centre = series.nanmean(-1, keepdim=True)
    return centre, (series - centre).square().nanmean(-1, keepdim=True).sqrt().clamp(min=1e-12)
