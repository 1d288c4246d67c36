"""Appendix G's four soft ways to let a frozen iTransformer read other sources at other leads.

Each is built `by_lead`, or as its matched control, which is the same but for sharing that one part over all leads.
"""

import copy
import math
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from stresscast_forecasters.trained.layers import MARKS, Layer, Linear, restore
from stresscast_forecasters.trained.network import Features, Network
from stresscast_forecasters.trained.networks.itransformer import ITransformer

_HEAD_RANK, _QUERY_RANK, _KEY_WIDTH, _CANDIDATES, _LEAD_GROUPS = 16, 8, 32, 40, 4
# Adam's steps do not depend on scale, so a weight that is multiplied by these learns so many times faster.
_GATE_PACE, _OFFSET_PACE = 10, 2.5


class UsefulSources(NamedTuple):
    """Each channel's most useful sources at each lead, as `[lead, channel, place]`."""

    sources: Tensor
    weights: Tensor  # they sum to 1 over the places


class SoftNetwork(Network):
    """A frozen copy of iTransformer, and the few weights that a mechanism adds to it."""

    is_static = False
    recipe: ClassVar[str]

    def __init__(self, pretrained: ITransformer, useful: UsefulSources, *, by_lead: bool) -> None:
        super().__init__(pretrained.shape)
        self.frozen = copy.deepcopy(pretrained).requires_grad_(False).eval()
        self.useful, self.by_lead, self.width = useful, by_lead, pretrained.head.in_features

    def train(self, mode: bool = True) -> Self:
        """The frozen part never uses dropout."""
        super().train(mode)
        self.frozen.eval()
        return self

    def prepare(self, contexts: Tensor) -> Features:
        return self.frozen.prepare(contexts)


class _Correcting(SoftNetwork):
    """Adds aₕ · B(mixture - token) at lead h, where the mixture is a weighted mean of other channels' tokens."""

    recipe = "soft-head"

    def __init__(self, pretrained: ITransformer, useful: UsefulSources, *, by_lead: bool) -> None:
        super().__init__(pretrained, useful, by_lead=by_lead)
        self.basis = nn.Parameter(torch.randn(self.width, _HEAD_RANK) / math.sqrt(self.width))
        self.coefficients = nn.Parameter(1e-3 * torch.randn(_HEAD_RANK, self.shape.horizon))

    def forecast(self, features: Features) -> Tensor:
        tokens = self.frozen.encode(features)
        # The correction is linear in the tokens, so each is first reduced to its one number for each lead.
        values = tokens @ self.basis @ self.coefficients
        return restore(self.frozen.head(tokens) + self.mix(tokens, values) - values, features[1], features[2])

    def mix(self, tokens: Tensor, values: Tensor) -> Tensor:
        """Each channel's mixture of the others' `values[batch, channel, lead]`."""
        raise NotImplementedError


class HorizonGate(_Correcting):
    """A softmax gate weighs three mixtures: all other channels, the most similar, and the most useful at the lead."""

    def __init__(self, pretrained: ITransformer, useful: UsefulSources, *, by_lead: bool) -> None:
        super().__init__(pretrained, useful, by_lead=by_lead)
        self.gate = nn.Parameter(torch.zeros(self.shape.horizon if by_lead else 1, 3))

    def mix(self, tokens: Tensor, values: Tensor) -> Tensor:
        sources, weights = self.useful
        others = (values.sum(1, keepdim=True) - values) / (self.shape.channels - 1)
        cosines, nearest = _most_similar(tokens, sources.shape[-1])
        similar = (cosines.softmax(-1)[..., None] * _of_sources(values, nearest)).sum(2)
        leads = torch.arange(self.shape.horizon, device=values.device)[:, None, None]
        useful = (values[:, sources, leads] * weights).sum(-1).mT
        gates = (_GATE_PACE * self.gate).softmax(-1)
        return others * gates[:, 0] + similar * gates[:, 1] + useful * gates[:, 2]


class HorizonQuery(_Correcting):
    """A channel attends to its most similar channels, and each lead adds a learned offset to the query."""

    def __init__(self, pretrained: ITransformer, useful: UsefulSources, *, by_lead: bool) -> None:
        super().__init__(pretrained, useful, by_lead=by_lead)
        self.query, self.key = (Linear(self.width, _KEY_WIDTH, bias=False) for _ in range(2))
        self.offsets = nn.Parameter(torch.zeros(_KEY_WIDTH, self.shape.horizon)) if by_lead else None

    def mix(self, tokens: Tensor, values: Tensor) -> Tensor:
        _, nearest = _most_similar(tokens, min(_CANDIDATES, self.shape.channels - 1))
        keys = self.key(tokens) / math.sqrt(_KEY_WIDTH)
        scores = _of_sources(keys, nearest) @ self.query(tokens)[..., None]
        if self.offsets is not None:
            scores = scores + _of_sources(keys @ (_OFFSET_PACE * self.offsets), nearest)
        return (scores.softmax(2) * _of_sources(values, nearest)).sum(2)


class _Grouped(SoftNetwork):
    """Runs the last block once for each group of consecutive leads, and forecasts those leads from that run."""

    recipe = "soft-attention"

    def __init__(self, pretrained: ITransformer, useful: UsefulSources, *, by_lead: bool) -> None:
        super().__init__(pretrained, useful, by_lead=by_lead)
        horizon = self.shape.horizon
        count = min(_LEAD_GROUPS, horizon) if by_lead else 1
        self.groups = [slice(group * horizon // count, (group + 1) * horizon // count) for group in range(count)]

    def forecast(self, features: Features) -> Tensor:
        tokens, head = self.frozen.before_last_block(features), self.frozen.head
        parts = []
        for group, leads in enumerate(self.groups):
            final = self.frozen.norm(self.last_block(tokens, group))
            parts.append(functional.linear(final, head.weight[leads], head.bias[leads]))
        return restore(torch.cat(parts, -1), features[1], features[2])

    def last_block(self, tokens: Tensor, group: int) -> Tensor:
        """The channels' tokens after the last block, for one group of leads."""
        raise NotImplementedError


class _AdaptedQuery(Layer):
    """q + U(s · Dq) for the frozen query q, with the scales s of the present `group`."""

    def __init__(self, query: Linear, groups: int) -> None:
        super().__init__()
        self.query, self.group = query, 0
        self.down = Linear(query.out_features, _QUERY_RANK, bias=False)
        self.up = nn.Parameter(torch.zeros(_QUERY_RANK, query.out_features))
        self.scales = nn.Parameter(torch.ones(groups, _QUERY_RANK))

    def forward(self, tokens: Tensor) -> Tensor:
        queries = self.query(tokens)
        return queries + (self.down(queries) * self.scales[self.group]) @ self.up


class GroupedQuery(_Grouped):
    """A low-rank adapter changes the last block's queries, with scales of its own for each group of leads."""

    def __init__(self, pretrained: ITransformer, useful: UsefulSources, *, by_lead: bool) -> None:
        super().__init__(pretrained, useful, by_lead=by_lead)
        attention = self.frozen.blocks[-1].get_submodule("attention")
        attention.query = _AdaptedQuery(attention.get_submodule("query"), len(self.groups))  # type: ignore[arg-type]

    def last_block(self, tokens: Tensor, group: int) -> Tensor:
        block = self.frozen.blocks[-1]
        block.get_submodule("attention.query").group = group  # type: ignore[assignment]
        final: Tensor = block(tokens[:, : self.shape.channels], tokens)
        return final


class PredictiveBias(_Grouped):
    """Adds α times a source's mean weight among the group's useful sources to the last block's attention scores."""

    def __init__(self, pretrained: ITransformer, useful: UsefulSources, *, by_lead: bool) -> None:
        super().__init__(pretrained, useful, by_lead=by_lead)
        self.strengths = nn.Parameter(torch.zeros(len(self.groups)))
        self.biases = []
        for leads in self.groups:
            sources, weights = (part[leads].transpose(0, 1).flatten(1) for part in useful)
            empty = weights.new_zeros(self.shape.channels, self.shape.channels + MARKS)
            self.biases.append(empty.scatter_add(1, sources, weights) / (leads.stop - leads.start))

    def last_block(self, tokens: Tensor, group: int) -> Tensor:
        bias = _GATE_PACE * self.strengths[group] * self.biases[group]
        final: Tensor = self.frozen.blocks[-1](tokens[:, : self.shape.channels], tokens, bias)
        return final


def _most_similar(tokens: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The cosines and positions `[batch, channel, place]` of each channel's nearest other tokens."""
    unit = functional.normalize(tokens, dim=-1)
    own = torch.eye(tokens.shape[1], dtype=torch.bool, device=tokens.device)
    cosines, positions = (unit @ unit.mT).masked_fill(own, -math.inf).topk(count)
    return cosines, positions


def _of_sources(values: Tensor, sources: Tensor) -> Tensor:
    """`values[batch, channel, :]` at `sources[batch, channel, place]`."""
    return values[torch.arange(len(values), device=values.device)[:, None, None], sources]
