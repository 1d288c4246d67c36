"""Moirai 2.0 (Liu et al., 2025): a decoder whose every patch predicts the deciles of the next few patches."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stresscast_domain.forecast import DECILES
from stresscast_forecasters.foundation.layers import (
    EVERY_TOKEN,
    LAST_TOKEN,
    Attention,
    GatedPerceptron,
    Norm,
    Rotation,
    SkipPerceptron,
    cut_into_patches,
    pinball,
)
from stresscast_forecasters.foundation.network import Configuration, FoundationNetwork, with_average

HEAD_WIDTH = 64
ROTATED = HEAD_WIDTH // 2
EPSILON = 1e-5


class MoiraiBlock(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.attention_norm, self.perceptron_norm = Norm(width, EPSILON), Norm(width, EPSILON)
        self.query_norm, self.key_norm = Norm(HEAD_WIDTH, EPSILON), Norm(HEAD_WIDTH, EPSILON)
        self.attention = Attention(width, width // HEAD_WIDTH, HEAD_WIDTH)
        self.perceptron = GatedPerceptron(width, hidden)

    def forward(self, states: Tensor, rotation: Rotation, wanted: slice) -> Tensor:
        queries, keys, values = self.attention.project(self.attention_norm(states), wanted)
        queries, keys = _turn(self.query_norm(queries), rotation, wanted), _turn(self.key_norm(keys), rotation)
        attended = self.attention.attend(queries, keys, values, scale=None, positions=rotation.positions[wanted])
        states = states[:, wanted] + attended
        result: Tensor = states + self.perceptron(self.perceptron_norm(states))
        return result


class Moirai(FoundationNetwork):
    """Forecasts each channel alone, as it was trained to."""

    levels = DECILES
    horizons_are_prefixes = True
    batch_series = 8
    renames = (
        (r"^encoder\.layers", "blocks"),
        (r"^encoder\.norm", "norm"),
        (r"^in_proj", "embedding"),
        (r"^out_proj", "head"),
        (r"norm1", "attention_norm"),
        (r"norm2", "perceptron_norm"),
        (r"self_attn\.q_norm", "query_norm"),
        (r"self_attn\.k_norm", "key_norm"),
        (r"self_attn\.q_proj", "attention.query"),
        (r"self_attn\.k_proj", "attention.key"),
        (r"self_attn\.v_proj", "attention.value"),
        (r"self_attn\.out_proj", "attention.output"),
        (r"ffn\.fc_gate", "perceptron.gate"),
        (r"ffn\.fc1", "perceptron.up"),
        (r"ffn\.fc2", "perceptron.down"),
    )
    assumes = (("scaling", True), ("quantile_levels", list(DECILES)))
    adapter_targets = r".*\.(query|key|value|output|gate|up|down)"

    def __init__(self, configuration: Configuration) -> None:
        super().__init__(configuration)
        width = configuration["d_model"]
        self.patch: int = configuration["patch_size"]
        self.stride: int = configuration["num_predict_token"] * self.patch
        self.embedding = SkipPerceptron(2 * self.patch, width, width, functional.silu)
        self.blocks = nn.ModuleList(
            MoiraiBlock(width, configuration["d_ff"]) for _ in range(configuration["num_layers"])
        )
        self.norm = Norm(width, EPSILON)
        self.head = SkipPerceptron(width, width, len(DECILES) * self.stride, functional.silu)

    def translate(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        # The bias that tells channels apart adds one constant to all of a lone channel's scores, which softmax ignores.
        return super().translate({name: tensor for name, tensor in tensors.items() if "var_attn_bias" not in name})

    def forecast(self, contexts: Tensor, horizon: int) -> Tensor:
        """Each decile continues as a path of its own, and the next deciles are those of all 81 continuations."""
        series = contexts.flatten(0, 1)
        standard, centre, spread = self._next(series)
        deciles = centre + spread * standard
        while deciles.shape[-1] < horizon:
            paths = torch.cat([series[:, None].expand(-1, len(DECILES), -1), deciles], dim=-1)
            standard, centre, spread = self._next(paths.flatten(0, 1))
            candidates = (centre + spread * standard).view(len(series), -1, self.stride)
            pooled = candidates.quantile(candidates.new_tensor(DECILES), dim=1)
            deciles = torch.cat([deciles, pooled.transpose(0, 1)], dim=-1)
        return with_average(deciles[..., :horizon]).reshape(*contexts.shape[:2], -1, horizon)

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Pinball loss, where each stride follows the true values before it."""
        series, horizon = inputs.flatten(0, 1), targets.shape[-1]
        losses = []
        for futures in torch.split(targets.flatten(0, 1), self.stride, dim=-1):
            standard, centre, spread = self._next(series)
            leads = futures.shape[-1]
            loss = pinball(standard[..., :leads], (futures - centre[:, 0]) / spread[:, 0], DECILES)
            losses.append(loss * leads / horizon)
            series = torch.cat([series, futures], dim=-1)
        return torch.stack(losses).sum()

    def _next(self, series: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Standardised deciles `[series, level, lead]` of the next stride, and the moments that undo that.

        The moments are of the whole series, so every token changes when it grows and nothing can be kept.
        """
        values, real = cut_into_patches(series, self.patch)
        variance, centre = torch.var_mean(series[:, None], dim=-1, keepdim=True)
        spread = (variance + EPSILON).sqrt()
        states = self.embedding(torch.cat([(values - centre) / spread, real], dim=-1).float())
        rotation = Rotation(torch.arange(states.shape[1], device=states.device), ROTATED)
        for block in self.blocks:
            states = block(states, rotation, LAST_TOKEN if block is self.blocks[-1] else EVERY_TOKEN)
        patches = self.head(self.norm(states)).view(len(series), -1, len(DECILES), self.patch)
        return patches.transpose(1, 2).flatten(2), centre, spread


def _turn(heads: Tensor, rotation: Rotation, tokens: slice = EVERY_TOKEN) -> Tensor:
    """Moirai turns neighbouring features of a head's first half. Reordering both sides leaves their product alone."""
    paired = torch.cat([heads[..., 0:ROTATED:2], heads[..., 1:ROTATED:2]], dim=-1)
    return torch.cat([rotation(paired, tokens), heads[..., ROTATED:]], dim=-1)
