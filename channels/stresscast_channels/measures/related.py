"""Related: each target's most correlated sources, and how they drift from one offset to another.

Adjusted drift is 1 - J(N(a), N(b)) - (noise(a) + noise(b)) / 2. N(h) is the neighbourhood at offset h, J is Jaccard
similarity, and noise(h) is 1 - J between the two halves' neighbourhoods at h. Rank drift puts Spearman's ρ for J.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from stresscast_channels.measures.correlation import CrossLag
from stresscast_channels.measures.estimates import as_grid, mean_over_targets
from stresscast_channels.measures.rankings import as_sets, rank_scores, set_overlap, top_sources, without_own
from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.study import Drift, Related

BUDGET_PERCENTS = (10, 5)
_BOOTSTRAP_SEED = 2027
_ROUNDING = 1e-12


def anchor_offsets(horizon: int) -> tuple[int, ...]:
    """The offsets at which a horizon is studied: 1, a quarter of it, half of it and itself."""
    return tuple(sorted({1, max(1, round(horizon / 4)), max(1, round(horizon / 2)), horizon}))


def neighbourhood_size(channels: int, budget_percent: int) -> int:
    """That percentage of the other channels, rounded up, and from 2 to 20 where there are so many."""
    others = channels - 1
    return min(20, others, max(2, -(-others * budget_percent // 100)))


class Dependency:
    """Every channel's ranking of sources at the anchor offsets of each horizon."""

    def __init__(self, cross_lag: CrossLag, horizons: Sequence[int]) -> None:
        self._neighbours: dict[int, Integers] = {}  # offset -> [subset, target, place]
        self.matrices: dict[int, Floats] = {}  # [target, source]
        # These two are kept only for offset 1 and the horizons.
        self._ranks: dict[int, Floats] = {}  # [target, other source]
        self._rank_noise: dict[int, Floats] = {}  # [target]
        for offset in {offset for horizon in horizons for offset in anchor_offsets(horizon)}:
            dependency = cross_lag.dependency(offset)
            channels = np.arange(dependency.shape[1])
            self._neighbours[offset] = top_sources(dependency, neighbourhood_size(len(channels), max(BUDGET_PERCENTS)))
            self.matrices[offset] = dependency[0].copy()
            if offset in (1, *horizons):
                whole, first, second = (rank_scores(without_own(subset, channels)) for subset in dependency)
                self._ranks[offset] = whole
                self._rank_noise[offset] = 1 - (first * second).sum(axis=-1)

    def report(self, horizon: int, shown_targets: Integers) -> Related:
        """Drift and the neighbourhoods at one horizon, without the test of drift."""
        offsets = anchor_offsets(horizon)
        drifts = tuple(self._drift(horizon, budget) for budget in BUDGET_PERCENTS)
        neighbours = [self._neighbours[offset][0] for offset in offsets]
        overlap = np.array([[set_overlap(first, second).mean() for second in neighbours] for first in neighbours])
        ranks = self._rank_drift(horizon)
        return Related(
            offsets,
            drifts,
            mean_over_targets(ranks, _BOOTSTRAP_SEED + horizon) if ranks.size else None,
            as_grid(overlap),
            tuple(as_sets(sources[shown_targets]) for sources in neighbours),
        )

    def _drift(self, horizon: int, budget_percent: int) -> Drift:
        size = neighbourhood_size(self._neighbours[1].shape[1], budget_percent)
        raw, noise = self._change(1, horizon, size)
        adjusted = np.where(np.abs(raw - noise) > _ROUNDING, raw - noise, 0.0)
        pairs = list(combinations(anchor_offsets(horizon), 2)) or [(1, 1)]
        return Drift(
            budget_percent,
            size,
            mean_over_targets(adjusted, _BOOTSTRAP_SEED + horizon),
            raw=float(raw.mean()),
            noise=float(noise.mean()),
            positive_share=float((adjusted > 0).mean()),
            over_offset_pairs=float(np.mean([np.subtract(*self._change(*pair, size)) for pair in pairs])),
            by_channel=tuple(adjusted.round(6).tolist()),
        )

    def _change(self, early: int, late: int, size: int) -> tuple[Floats, Floats]:
        """Each target's raw drift, and the noise in it. An offset compared with itself has neither."""
        first, second = (self._neighbours[offset][..., :size] for offset in (early, late))
        noise = 1 - (set_overlap(first[1], first[2]) + set_overlap(second[1], second[2])) / 2
        return 1 - set_overlap(first[0], second[0]), noise * (early != late)

    def _rank_drift(self, horizon: int) -> Floats:
        """For the targets that have a ranking at all."""
        noise = (self._rank_noise[1] + self._rank_noise[horizon]) / 2
        drift: Floats = 1 - (self._ranks[1] * self._ranks[horizon]).sum(axis=-1) - noise
        return drift[~np.isnan(drift)] if horizon > 1 else np.empty(0)
