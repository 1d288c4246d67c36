"""Time-MoE (Shi et al., 2025): a decoder over single steps, with a mixture of experts and a head for each stride."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stresscast_forecasters.foundation.layers import (
    EVERY_TOKEN,
    LAST_TOKEN,
    Attention,
    GatedPerceptron,
    Norm,
    Past,
    Rotation,
    moments,
)
from stresscast_forecasters.foundation.network import Configuration, FoundationNetwork


class Experts(nn.Module):
    """Every token passes through a shared expert, and through the few that its router finds likeliest."""

    def __init__(self, configuration: Configuration) -> None:
        super().__init__()
        width, hidden = configuration["hidden_size"], configuration["intermediate_size"]
        self.chosen: int = configuration["num_experts_per_tok"]
        self.router = nn.Linear(width, configuration["num_experts"], bias=False)
        self.routed = nn.ModuleList(
            GatedPerceptron(width, hidden // self.chosen) for _ in range(configuration["num_experts"])
        )
        self.shared = GatedPerceptron(width, hidden)
        self.shared_share = nn.Linear(width, 1, bias=False)

    def forward(self, states: Tensor) -> Tensor:
        tokens = states.flatten(0, 1)
        shares, choices = self.router(tokens).softmax(-1).topk(self.chosen)
        total: Tensor = self.shared_share(tokens).sigmoid() * self.shared(tokens)
        for number, expert in enumerate(self.routed):
            rows, ranks = (choices == number).nonzero(as_tuple=True)
            total.index_add_(0, rows, shares[rows, ranks, None] * expert(tokens[rows]))
        return total.view(states.shape)


class TimeMoEBlock(nn.Module):
    def __init__(self, configuration: Configuration) -> None:
        super().__init__()
        width, heads = configuration["hidden_size"], configuration["num_attention_heads"]
        self.attention_norm, self.experts_norm = (Norm(width, configuration["rms_norm_eps"]) for _ in range(2))
        self.attention = Attention(width, heads, width // heads, bias=True)
        self.experts = Experts(configuration)

    def forward(self, states: Tensor, rotation: Rotation, past: Past, wanted: slice) -> Tensor:
        queries, keys, values = self.attention.project(self.attention_norm(states), wanted)
        keys, values = past.extend(rotation(keys), values)
        positions = rotation.positions[wanted]
        attended = self.attention.attend(rotation(queries, wanted), keys, values, scale=None, positions=positions)
        states = states[:, wanted] + attended
        result: Tensor = states + self.experts(self.experts_norm(states))
        return result


class TimeMoE(FoundationNetwork):
    # Each step takes the longest head that does not overshoot, so 24 steps are 3 × 8 and 96 are 64 + 32.
    horizons_are_prefixes = False
    batch_series = 8
    training_series = 2
    renames = (
        (r"^model\.embed_layer\.emb_layer", "embedding"),
        (r"^model\.embed_layer\.gate_layer", "embedding_gate"),
        (r"^model\.layers", "blocks"),
        (r"^model\.norm", "norm"),
        (r"^lm_heads\.(\d+)\.out_layer", r"heads.\1"),
        (r"input_layernorm", "attention_norm"),
        (r"post_attention_layernorm", "experts_norm"),
        (r"self_attn\.q_proj", "attention.query"),
        (r"self_attn\.k_proj", "attention.key"),
        (r"self_attn\.v_proj", "attention.value"),
        (r"self_attn\.o_proj", "attention.output"),
        (r"ffn_layer\.gate\.", "experts.router."),
        (r"ffn_layer\.experts", "experts.routed"),
        (r"ffn_layer\.shared_expert_gate", "experts.shared_share"),
        (r"ffn_layer\.shared_expert", "experts.shared"),
        (r"_proj\.", "."),
    )
    assumes = (("hidden_act", "silu"),)
    adapter_targets = r".*\.(query|key|value|output|gate|up|down)"

    def __init__(self, configuration: Configuration) -> None:
        super().__init__(configuration)
        width = configuration["hidden_size"]
        self.strides: list[int] = configuration["horizon_lengths"]
        self.head_width: int = width // configuration["num_attention_heads"]
        self.rotation_base: float = configuration["rope_theta"]
        self.embedding, self.embedding_gate = nn.Linear(1, width, bias=False), nn.Linear(1, width, bias=False)
        self.blocks = nn.ModuleList(TimeMoEBlock(configuration) for _ in range(configuration["num_hidden_layers"]))
        self.norm = Norm(width, configuration["rms_norm_eps"])
        self.heads = nn.ModuleList(nn.Linear(width, stride, bias=False) for stride in self.strides)
        self._frozen = False
        self._last_opening: tuple[Tensor, Tensor, list[Past]] | None = None

    def freeze(self) -> None:
        self._frozen = True

    def forecast(self, contexts: Tensor, horizon: int) -> Tensor:
        centre, spread = moments(contexts)
        state, pasts = self._open(((contexts - centre) / spread).flatten(0, 1).float())
        steps: list[Tensor] = []
        while remaining := horizon - sum(step.shape[-1] for step in steps):
            if steps:
                state = self._read(steps[-1], pasts, LAST_TOKEN)
            stride = max((stride for stride in self.strides if stride <= remaining), default=self.strides[0])
            steps.append(self.heads[self.strides.index(stride)](state[:, 0])[:, :remaining])
        return (centre + spread * torch.cat(steps, dim=-1).view(*contexts.shape[:2], horizon))[:, :, None]

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Huber loss of every head, from the context's end and each later step, on the leads within the horizon."""
        centre, spread = moments(inputs)
        horizon = targets.shape[-1]
        series = ((torch.cat([inputs, targets], dim=-1) - centre) / spread).flatten(0, 1).float()
        states = self._read(series[:, :-1], [Past() for _ in self.blocks], slice(-horizon, None))
        losses = []
        for head, stride in zip(self.heads, self.strides, strict=True):
            ahead = functional.pad(series[:, -horizon:], (0, stride - 1), value=torch.nan).unfold(-1, stride, 1)
            within = ~ahead.isnan()
            losses.append(functional.huber_loss(head(states)[within], ahead[within], delta=2.0))
        return torch.stack(losses).mean()

    def _open(self, series: Tensor) -> tuple[Tensor, list[Past]]:
        """Read the contexts. That is most of the work, and the next call is usually for their next horizon."""
        opening = self._last_opening
        if opening is None or not torch.equal(opening[0], series):
            pasts = [Past() for _ in self.blocks]
            opening = series, self._read(series, pasts, LAST_TOKEN), pasts
            self._last_opening = opening if self._frozen else None
        return opening[1], [Past(past.read) for past in opening[2]]

    def _read(self, steps: Tensor, pasts: list[Past], wanted: slice) -> Tensor:
        values = steps[..., None]
        states = functional.silu(self.embedding_gate(values)) * self.embedding(values)
        positions = pasts[0].length + torch.arange(steps.shape[1], device=steps.device)
        rotation = Rotation(positions, self.head_width, self.rotation_base)
        for block, past in zip(self.blocks, pasts, strict=True):
            states = block(states, rotation, past, wanted if past is pasts[-1] else EVERY_TOKEN)
        result: Tensor = self.norm(states)
        return result
