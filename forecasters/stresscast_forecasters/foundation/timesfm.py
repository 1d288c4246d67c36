"""TimesFM 2.5 (Das et al., 2024): a decoder whose every patch of 32 steps predicts the next 128."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import DECILES
from stresscast_forecasters.foundation.layers import (
    EVERY_TOKEN,
    LAST_TOKEN,
    Attention,
    Norm,
    Past,
    Projection,
    Rotation,
    SkipPerceptron,
    cut_into_patches,
    moments,
    pinball,
)
from stresscast_forecasters.foundation.network import MEAN_ROW, MEDIAN_ROW, Configuration, FoundationNetwork

ROWS = 1 + len(DECILES)
# The deciles of -y are those of y, negated and in reverse order.
MIRRORED_ROWS = [MEAN_ROW, *range(ROWS - 1, 0, -1)]


class TimesFMBlock(nn.Module):
    """Attention and a perceptron, each with a norm before it and another after."""

    def __init__(self, configuration: Configuration) -> None:
        super().__init__()
        width, head_width = configuration["hidden_size"], configuration["head_dim"]
        epsilon = configuration["rms_norm_eps"]
        self.before_attention, self.after_attention = Norm(width, epsilon), Norm(width, epsilon)
        self.before_perceptron, self.after_perceptron = Norm(width, epsilon), Norm(width, epsilon)
        self.attention = Attention(width, configuration["num_attention_heads"], head_width)
        self.query_norm, self.key_norm = Norm(head_width, epsilon), Norm(head_width, epsilon)
        self.query_gain = nn.Parameter(torch.zeros(head_width))
        self.up = Projection(width, configuration["intermediate_size"])
        self.down = Projection(configuration["intermediate_size"], width)

    def forward(self, states: Tensor, rotation: Rotation, past: Past, wanted: slice) -> Tensor:
        queries, keys, values = self.attention.project(self.before_attention(states), wanted)
        queries = self.query_norm(rotation(queries, wanted)) * (functional.softplus(self.query_gain) / math.log(2))
        keys, values = past.extend(self.key_norm(rotation(keys)), values)
        attended = self.attention.attend(queries, keys, values, scale=None, positions=rotation.positions[wanted])
        states = states[:, wanted] + self.after_attention(attended)
        hidden = functional.silu(self.up(self.before_perceptron(states)))
        result: Tensor = states + self.after_perceptron(self.down(hidden))
        return result


class TimesFM(FoundationNetwork):
    """Forecasts as the model card asks, f(y) = (g(y) - g(-y)) / 2, except that crossed quantiles stay crossed."""

    levels = DECILES
    horizons_are_prefixes = True
    batch_series = 16
    renames = (
        (r"^stacked_xf", "blocks"),
        (r"\.scale$", ".weight"),
        (r"pre_attn_ln", "before_attention"),
        (r"post_attn_ln", "after_attention"),
        (r"pre_ff_ln", "before_perceptron"),
        (r"post_ff_ln", "after_perceptron"),
        (r"attn\.(query|key)_ln", r"\1_norm"),
        (r"attn\.per_dim_scale\.per_dim_scale", "query_gain"),
        (r"attn\.out", "attention.output"),
        (r"ff0", "up"),
        (r"ff1", "down"),
        (r"^tokenizer", "embedding"),
        (r"^output_projection_point", "step_head"),
        (r"^output_projection_quantiles", "spread_head"),
    )
    adapter_targets = r".*\.(query|key|value|output|up|down|\w+_layer)"

    def __init__(self, configuration: Configuration) -> None:
        super().__init__(configuration)
        width = configuration["hidden_size"]
        self.patch: int = configuration["patch_length"]
        self.stride: int = configuration["horizon_length"]
        self.longest_horizon: int = configuration["quantile_horizon_length"]
        self.head_width: int = configuration["head_dim"]
        self.embedding = SkipPerceptron(2 * self.patch, width, width, functional.silu)
        self.blocks = nn.ModuleList(TimesFMBlock(configuration) for _ in range(configuration["num_hidden_layers"]))
        self.step_head = SkipPerceptron(width, width, self.stride * ROWS, functional.silu, bias=False)
        self.spread_head = SkipPerceptron(width, width, self.longest_horizon * ROWS, functional.silu, bias=False)

    def translate(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        state = super().translate(tensors)
        for name in [name for name in state if "attn.qkv_proj" in name]:
            for part, weight in zip(("query", "key", "value"), state.pop(name).chunk(3), strict=True):
                state[name.replace("attn.qkv_proj", f"attention.{part}")] = weight
        return state

    def forecast(self, contexts: Tensor, horizon: int) -> Tensor:
        series = _without_gaps(contexts.flatten(0, 1))
        centre, spread = moments(series)
        rows = centre[..., None] + spread[..., None] * self._rows((series - centre) / spread, horizon)
        never_negative = (series >= 0).all(-1)[:, None, None]
        return torch.where(never_negative, rows.clamp(min=0), rows).reshape(*contexts.shape[:2], ROWS, horizon)

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Squared error of the median plus the deciles' pinball loss, with the true future fed back."""
        centre, spread = moments(inputs.flatten(0, 1))
        series, futures = ((values.flatten(0, 1) - centre) / spread for values in (inputs, targets))
        rows = self._rows(series, futures.shape[-1], futures)
        return functional.mse_loss(rows[:, MEDIAN_ROW], futures) + pinball(rows[:, 1:], futures, DECILES)

    def _rows(self, series: Tensor, horizon: int, futures: Tensor | None = None) -> Tensor:
        """`[series, row, lead]`. Each stride after the first follows the median so far, or `futures` if given."""
        if horizon > self.longest_horizon:
            raise InvalidInputError(f"TimesFM forecasts at most {self.longest_horizon} steps; got {horizon}.")
        strides = math.ceil(horizon / self.stride)
        last_known = math.ceil(series.shape[-1] / self.patch) - 1
        if futures is not None:
            series = torch.cat([series, futures[:, : (strides - 1) * self.stride]], dim=-1)
        series = torch.cat([series, -series])
        pasts = [Past() for _ in self.blocks]

        states, centres, spreads = self._read(series, pasts, slice(last_known, None, self.stride // self.patch))
        widths = _emit(self.spread_head, states[:, :1], centres[:, :1], spreads[:, :1])[..., :horizon]
        steps = _emit(self.step_head, states, centres, spreads)
        while steps.shape[-1] < horizon:
            series = torch.cat([series, steps[:, MEDIAN_ROW, -self.stride :]], dim=-1)
            steps = torch.cat([steps, _emit(self.step_head, *self._read(series, pasts, LAST_TOKEN))], dim=-1)

        # The mean and the median come stride by stride; the other deciles keep the spread head's distance from it.
        steps = steps[..., :horizon]
        deciles = widths[:, 1:] + (steps - widths)[:, MEDIAN_ROW, None]
        upright, mirrored = torch.cat([steps[:, :1], deciles], dim=1).chunk(2)
        return (upright - mirrored[:, MIRRORED_ROWS]) / 2

    def _read(self, series: Tensor, pasts: list[Past], wanted: slice) -> tuple[Tensor, Tensor, Tensor]:
        """Read the patches that `pasts` lack. Gives the wanted ones' last states, and the moments that scaled them."""
        values, real = cut_into_patches(series, self.patch)
        # A patch is standardised by the moments of everything up to its end, so it never depends on a later one.
        count, total, power = (part.sum(-1, keepdim=True).cumsum(1) for part in (real, values, values.square()))
        centres = total / count
        spreads = (power / count - centres.square()).clamp(min=0).sqrt()
        standard = real * (values - centres) / spreads.masked_fill(spreads < 1e-6, 1)

        new = slice(pasts[0].length, None)
        states = self.embedding(torch.cat([standard, 1 - real], dim=-1)[:, new].float())
        rotation = Rotation(torch.arange(values.shape[1], device=values.device)[new], self.head_width)
        for block, past in zip(self.blocks, pasts, strict=True):
            states = block(states, rotation, past, wanted if past is pasts[-1] else EVERY_TOKEN)
        return states, centres[:, new][:, wanted], spreads[:, new][:, wanted]


def _emit(head: nn.Module, states: Tensor, centres: Tensor, spreads: Tensor) -> Tensor:
    """What `states[series, token, feature]` predict, one token's leads after another's: `[series, row, lead]`."""
    values: Tensor = centres + spreads * head(states)
    return values.view(len(values), -1, ROWS).transpose(1, 2)


def _without_gaps(series: Tensor) -> Tensor:
    """As in the authors' package, a gap is bridged by a straight line, and one at the end repeats the last value."""
    if not series.isnan().any():
        return series
    rows, steps = series.cpu().numpy(), np.arange(series.shape[-1])
    filled = [np.interp(steps, steps[known], row[known]) for row, known in zip(rows, ~np.isnan(rows), strict=True)]
    return series.new_tensor(np.array(filled))
