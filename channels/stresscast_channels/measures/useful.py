"""Useful: whether sources chosen for each horizon (Adaptive) beat one set for all (Shared), or no sources at all."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stresscast_channels.data.features import design, fit_ridge, history_features
from stresscast_channels.data.series import SplitSeries, evenly_spaced
from stresscast_channels.measures.estimates import gain_with_interval, percent, pooled_gain, score_weights, time_blocks
from stresscast_channels.measures.rankings import as_sets, set_overlap, top_sources
from stresscast_channels.measures.utility import endpoint_utility
from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.study import CapGain, Gates, PolicyComparison, Sensitivity, TargetGain, Useful
from stresscast_domain.study_fit import source_budget
from stresscast_domain.study_settings import StudySettings

SUBSET_TARGETS = 32
_SUBSETS = 5
_CAPS = (64, 128, 192)
_GATE_BLOCKS = 5


@dataclass(frozen=True, eq=False)
class Endpoints:
    """Histories and the endpoints that followed them."""

    features: Floats  # [channel, feature, origin]
    labels: Floats  # [horizon, channel, origin]
    filled: NDArray[np.bool_]  # [horizon, channel, origin]

    @classmethod
    def at(cls, series: SplitSeries, origins: Integers, horizons: Sequence[int]) -> Self:
        """The features of the series before each origin, and the value at the end of each horizon."""
        rows = origins + np.array(horizons)[:, None] - 1
        labels, filled = (np.ascontiguousarray(cells[rows].swapaxes(1, 2)) for cells in (series.values, series.filled))
        return cls(history_features(series.values, origins), labels, filled)

    def between(self, start: int, stop: int) -> "Endpoints":
        """Those from the origin at position `start` up to that at `stop`."""
        return Endpoints(self.features[..., start:stop], self.labels[..., start:stop], self.filled[..., start:stop])

    def utility(self, targets: Integers) -> Floats:
        """Each source's endpoint utility, `[horizon, target, source]`."""
        return endpoint_utility(self.features, self.labels[:, targets], targets, self.filled[:, targets])

    def cap(self, utility: Floats, targets: Integers, candidates: int | None) -> Floats:
        """`utility` with NaN for all but the sources whose last values correlate most with the target's."""
        if candidates is None or candidates >= len(self.features) - 1:
            return utility
        last = self.features[:, 0] - self.features[:, 0].mean(axis=1, keepdims=True)
        closeness = np.abs(last[targets] @ last.T) / np.maximum(np.linalg.norm(last, axis=1), 1e-9)
        closeness[np.arange(len(targets)), targets] = np.nan
        allowed = np.zeros(closeness.shape, dtype=bool)
        np.put_along_axis(allowed, top_sources(closeness, candidates), True, axis=1)
        return np.where(allowed, utility, np.nan)


@dataclass(frozen=True, eq=False)
class SourceSets:
    """Each target's Shared and Adaptive sources, best first."""

    targets: Integers  # [target]
    shared: Integers  # [target, place]
    adaptive: Integers  # [horizon, target, place]

    @classmethod
    def best(cls, utility: Floats, targets: Integers, budget: int) -> Self:
        """Choose `budget` sources for each target by `utility[horizon, target, source]`."""
        return cls(targets, top_sources(utility.mean(axis=0), budget), top_sources(utility, budget))

    def inputs(self, horizon_index: int) -> tuple[Integers, Integers, Integers]:
        """The channels `[target, channel]` read by the own-history, Shared and Adaptive predictors.

        Sources are sorted, so that equal sets give equal predictors and a gain of exactly zero.
        """
        own = self.targets[:, None]
        return own, np.hstack([own, np.sort(self.shared)]), np.hstack([own, np.sort(self.adaptive[horizon_index])])


def choose_targets(names: tuple[str, ...], asked: tuple[str, ...] | int | None) -> Integers:
    """The positions of the named channels, of so many evenly spaced ones, or of all."""
    if not isinstance(asked, tuple):
        return evenly_spaced(len(names), asked or len(names))
    return np.array([names.index(name) for name in asked])


def ridge_losses(fitting: Endpoints, judging: Endpoints, sets: SourceSets) -> Floats:
    """Endpoint MSE by blocks of time, `[horizon, (own, Shared, Adaptive), target, block]`."""
    horizons = len(fitting.labels)
    inputs = [sets.inputs(index) for index in range(horizons)]
    by_target = []
    for position, target in enumerate(sets.targets):
        losses: dict[bytes, Floats] = {}  # one fit serves every horizon and policy that reads the same channels
        labels, filled = fitting.labels[:, target].T, fitting.filled[:, target].T
        scored = score_weights(judging.filled[:, target])
        for channels in (policy[position] for policies in inputs for policy in policies):
            if channels.tobytes() not in losses:
                weights, intercept = fit_ridge(design(fitting.features, channels), labels, filled)
                errors = weights.T @ design(judging.features, channels) + intercept[:, None] - judging.labels[:, target]
                losses[channels.tobytes()] = time_blocks(np.square(errors) * scored)
        by_target.append([[losses[policy[position].tobytes()][h] for policy in inputs[h]] for h in range(horizons)])
    return np.array(by_target).transpose(1, 2, 0, 3)


def compare_policies(losses: Floats, names: Sequence[str], seed: int) -> PolicyComparison:
    """Summarise `losses[(own, Shared, Adaptive), target, block]` as means and gains with intervals."""
    own, shared, adaptive = losses.sum(axis=-1)
    gains = percent(shared - adaptive, shared), percent(own - adaptive, own)
    rows = np.stack([own, shared, adaptive, *gains], axis=1).tolist()
    return PolicyComparison(
        float(own.mean()),
        float(shared.mean()),
        float(adaptive.mean()),
        adaptive_gain=gain_with_interval(losses[1], losses[2], seed),
        shared_over_own=gain_with_interval(losses[0], losses[1], seed),
        adaptive_over_own=gain_with_interval(losses[0], losses[2], seed),
        win_share=float((adaptive < shared).mean()),
        by_target=tuple(TargetGain(name, *row) for name, row in zip(names, rows, strict=True)),
    )


class SourceSelection:
    """Selects each target's sources on training rows, and judges the choice on test rows."""

    def __init__(self, series: SplitSeries, settings: StudySettings) -> None:
        self._names, self._settings = series.names, settings
        self.targets = choose_targets(series.names, settings.targets)
        self.budget = source_budget(len(series.names), settings)
        longest = settings.horizons[-1]
        self.origins = series.training_origins(settings.lookback, longest, settings.training_origins)
        self.training = Endpoints.at(series, self.origins, settings.horizons)
        self.test = Endpoints.at(series, series.test_origins(longest, settings.test_origins), settings.horizons)
        self._uncapped = self.training.utility(self.targets)
        self.utility = self.training.cap(self._uncapped, self.targets, settings.candidates)
        self.sets = SourceSets.best(self.utility, self.targets, self.budget)
        self._losses = ridge_losses(self.training, self.test, self.sets)
        self._history = self._historical_gains() if settings.gates else None
        self._cap_rows = evenly_spaced(len(self.targets), SUBSET_TARGETS)
        self._cap_losses = {cap: self._losses_under_cap(cap) for cap in self._caps()}

    def report(self, index: int, mlp: PolicyComparison | None) -> Useful:
        """The test losses, gates and sensitivity at the horizon with this index."""
        names = [self._names[target] for target in self.targets]
        _, shared, adaptive = self._losses[index].sum(axis=-1)
        return Useful(
            self.budget,
            compare_policies(self._losses[index], names, self._settings.seed),
            mlp,
            as_sets(self.sets.shared),
            as_sets(self.sets.adaptive[index]),
            float(set_overlap(self.sets.shared, self.sets.adaptive[index]).mean()),
            None if self._history is None else _gates(self._history[:, index], shared, adaptive),
            self._sensitivity(index, names, shared, adaptive),
        )

    def utility_of_every_channel(self) -> Floats:
        """Utility `[horizon, channel, source]` with every channel as a target, as a network's mask needs."""
        channels = np.arange(len(self._names))
        if np.array_equal(self.targets, channels):
            return self.utility
        return self.training.cap(self.training.utility(channels), channels, self._settings.candidates)

    def _historical_gains(self) -> Floats:
        """`[fold, horizon, target]`: select and fit on the first k blocks of origins, then judge on the next."""
        ends = np.cumsum([len(block) for block in np.array_split(self.origins, _GATE_BLOCKS)])
        gains = []
        for start, stop in pairwise(ends):
            past = self.training.between(0, start)
            utility = past.cap(past.utility(self.targets), self.targets, self._settings.candidates)
            sets = SourceSets.best(utility, self.targets, self.budget)
            losses = ridge_losses(past, self.training.between(start, stop), sets).sum(axis=-1)
            gains.append(percent(losses[:, 1] - losses[:, 2], losses[:, 1]))
        return np.array(gains)

    def _caps(self) -> list[int]:
        """The paper's caps where they bind, else one halfway to the budget; and no cap."""
        others = len(self._names) - 1
        caps = [cap for cap in _CAPS if self.budget <= cap < others] or [(self.budget + others + 1) // 2]
        return sorted({*caps, others})

    def _losses_under_cap(self, cap: int) -> Floats:
        targets = self.targets[self._cap_rows]
        utility = self.training.cap(self._uncapped[:, self._cap_rows], targets, cap)
        return ridge_losses(self.training, self.test, SourceSets.best(utility, targets, self.budget))

    def _sensitivity(self, index: int, names: list[str], shared: Floats, adaptive: Floats) -> Sensitivity:
        count = len(names)
        best = int(np.argmax(shared - adaptive))
        size = SUBSET_TARGETS if count > SUBSET_TARGETS else (count + 1) // 2
        seeds = range(self._settings.seed, self._settings.seed + _SUBSETS) if count > 1 else ()
        subsets = [np.random.default_rng(seed).choice(count, size, replace=False) for seed in seeds]
        return Sensitivity(
            names[best],
            pooled_gain(np.delete(shared, best), np.delete(adaptive, best)) if count > 1 else None,
            size,
            tuple(pooled_gain(shared[subset], adaptive[subset]) for subset in subsets),
            len(self._cap_rows),
            tuple(CapGain(cap, pooled_gain(*losses[index, 1:])) for cap, losses in self._cap_losses.items()),
        )


def _gates(history: Floats, shared: Floats, adaptive: Floats) -> Gates:
    """`history[fold, target]` holds past Adaptive gains. Three positive of four imply a positive median."""
    rolling, last = (history > 0).sum(axis=0) >= 3, history[-1] > 0
    return Gates(
        pooled_gain(shared, np.where(rolling, adaptive, shared)),
        float(rolling.mean()),
        pooled_gain(shared, np.where(last, adaptive, shared)),
        float(last.mean()),
        pooled_gain(shared, np.minimum(shared, adaptive)),
    )
