"""Ranking a batch's submissions by any metric on any selection."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import Layout
from stresscast_domain.selection import Selection
from stresscast_evaluator.ranking.index import MeansLoader, ScoreIndex, ScoresLoader
from stresscast_evaluator.ranking.lead_sums import Lookup
from stresscast_evaluator.scope import EVERYTHING, Scope
from stresscast_evaluator.scoring.losses import DECILES, scored_levels
from stresscast_evaluator.scoring.metrics import DEFAULT_METRIC, Measure, Metric, find_measure
from stresscast_evaluator.stats.replicates import rounding_error
from stresscast_evaluator.weights import Weights, weighted_scope


@dataclass(frozen=True)
class Entry:
    """A scored submission. Its `id` must always stand for the same scores."""

    id: str
    model: str
    protocol: str
    ranked: bool = True
    levels: tuple[float, ...] = ()


@dataclass(frozen=True)
class Row:
    rank: int | None  # None for an unranked entry
    place: int  # one more than the number of ranked entries that are better
    id: str
    model: str
    protocol: str
    value: float
    low: float | None
    high: float | None
    # Whether the 95% interval of its paired difference from the leader includes zero. Not corrected for multiplicity.
    tied_with_leader: bool | None


@dataclass(frozen=True)
class Leaderboard:
    metric: str
    label: str
    formula: str
    reliable: bool  # whether the intervals are
    total: int
    offset: int
    leader: str | None  # the best ranked model
    rows: tuple[Row, ...]


@dataclass(frozen=True, eq=False)
class Standing:
    """Some entries' figures on one selection. Arrays are `[entry]`."""

    values: Floats
    keys: Floats  # lower is better
    rounding: Floats
    lookups: list[Lookup]

    def places(self, positions: Integers, rivals: Integers) -> Integers:
        """For each position, one more than the number of rivals that are better by more than rounding error."""
        return 1 + np.searchsorted(np.sort(self.keys[rivals]), self.keys[positions] - self.rounding[positions])

    def best(self, count: int) -> Integers:
        """The best `count` entries in order, without sorting the rest. Equal ones keep the roster's order."""
        if count >= len(self.keys):
            return np.argsort(self.keys, kind="stable")
        candidates = np.flatnonzero(self.keys <= np.partition(self.keys, count)[count])
        return candidates[np.argsort(self.keys[candidates], kind="stable")[:count]]


class Roster:
    """The entries that one viewer may see. It is immutable, and no query loops over it in Python."""

    def __init__(self, layout: Layout, index: ScoreIndex, entries: Iterable[Entry]) -> None:
        self.layout = layout
        self.index = index
        self.entries = tuple(entries)
        self.columns = index.columns([entry.id for entry in self.entries])
        self._is_ranked = np.array([entry.ranked for entry in self.entries], dtype=np.bool_)
        self._protocols = frozenset(entry.protocol for entry in self.entries)
        self._narrowed: dict[tuple[frozenset[str], bool], Roster] = {}

    def narrow(self, protocols: Collection[str], metric: Metric | None = None) -> "Roster":
        """The entries of these protocols that the metric can rank. Quantile scores compare only at equal levels."""
        needs_deciles = metric is not None and metric.min_levels > 0
        if not protocols and not needs_deciles:
            return self
        wanted = self._protocols.intersection(protocols or self._protocols)
        if (wanted, needs_deciles) not in self._narrowed:
            entries = (
                entry
                for entry in self.entries
                if entry.protocol in wanted and (not needs_deciles or scored_levels(entry.levels) == DECILES)
            )
            self._narrowed[wanted, needs_deciles] = Roster(self.layout, self.index, entries)
        return self._narrowed[wanted, needs_deciles]

    def standing(self, scope: Scope, measure: Measure) -> Standing:
        lookups = self.index.sums.lookups(scope)
        levels = self.index.means(self.columns, measure.metric, lookups)
        values = scope.arm_weights(measure.is_change) @ levels
        keys = values if measure.ideal is None else np.abs(values - measure.ideal)
        return Standing(values, keys, rounding_error(levels.max(axis=0)), lookups)

    def leaderboard(
        self,
        selection: Selection = EVERYTHING,
        metric: str = DEFAULT_METRIC,
        *,
        weights: Weights | None = None,
        protocols: Collection[str] = (),
        offset: int = 0,
        limit: int = 25,
    ) -> Leaderboard:
        """One page of the ranking, best first, with unranked entries in their places."""
        if offset < 0 or limit < 0:
            raise InvalidInputError(f"A page's offset and limit cannot be negative; got {offset} and {limit}.")
        measure = find_measure(metric, self.layout)
        scope = weighted_scope(self.layout, selection, weights)
        formula = f"{scope.formula(measure)} {_order_words(measure)}"
        roster = self.narrow(protocols, measure.metric)
        leader, rows = roster._page(scope, measure, offset, limit)
        label, reliable = measure.label(scope.has_oracle), scope.is_reliable(measure.metric)
        return Leaderboard(metric, label, formula, reliable, len(roster.entries), offset, leader, rows)

    def _page(self, scope: Scope, measure: Measure, offset: int, limit: int) -> tuple[str | None, tuple[Row, ...]]:
        standing = self.standing(scope, measure)
        head = standing.best(offset + limit)
        shown = head[offset:]
        leader = int(np.where(self._is_ranked, standing.keys, np.inf).argmin()) if self._is_ranked.any() else None
        columns = (
            map(self.entries.__getitem__, shown.tolist()),
            standing.places(shown, head[self._is_ranked[head]]).tolist(),
            standing.values[shown].tolist(),
            *self._uncertainty(scope, measure, standing, shown, leader),
        )
        rows = tuple(
            Row(place if entry.ranked else None, place, entry.id, entry.model, entry.protocol, value, low, high, tied)
            for entry, place, value, low, high, tied in zip(*columns, strict=True)
        )
        return None if leader is None else self.entries[leader].model, rows

    def _uncertainty(
        self, scope: Scope, measure: Measure, standing: Standing, shown: Integers, leader: int | None
    ) -> tuple[list[float] | list[None], list[float] | list[None], list[bool] | list[None]]:
        """The shown rows' lower ends, upper ends and ties with the leader."""
        unknown = [None] * len(shown)
        sample = self.index.replicates.sample(scope.names)
        if not sample.has_spread or not len(shown):
            return unknown, unknown, unknown
        read = shown if leader is None else np.append(shown, leader)
        ids = [self.entries[position].id for position in read.tolist()]
        estimates = self.index.estimates(ids, measure.metric, standing.lookups, scope.arm_weights(measure.is_change))
        values, half_widths = standing.values[shown], sample.half_widths(estimates[: len(shown)])
        lows, highs = (values - half_widths).tolist(), (values + half_widths).tolist()
        if leader is None:
            return lows, highs, unknown
        if measure.ideal is not None:
            estimates *= np.where(standing.values[read] < measure.ideal, -1.0, 1.0)[:, None]
        margins = sample.half_widths(estimates[:-1] - estimates[-1]) + standing.rounding[shown]
        return lows, highs, (np.abs(standing.keys[shown] - standing.keys[leader]) <= margins).tolist()


class Ranker:
    """One batch's leaderboards. Thread-safe.

    Ranking reads only lead means, through `load_means`. `load_scores` is called only for the rows shown.
    """

    def __init__(
        self, layout: Layout, load_means: MeansLoader, load_scores: ScoresLoader, cache_bytes: int = 512 * 2**20
    ) -> None:
        self._layout = layout
        self._index = ScoreIndex(layout, load_means, load_scores, cache_bytes)

    def roster(self, entries: Iterable[Entry]) -> Roster:
        """Keep the result until the entries change: making it is the one step that loops over them."""
        return Roster(self._layout, self._index, entries)


def _order_words(measure: Measure) -> str:
    words = "Lowest ranks first." if measure.ideal is None else f"Closest to {measure.ideal:g} ranks first."
    if measure.is_change:
        words += " A change can be lowered by doing worse on Base, so read it as a diagnosis."
    if measure.metric.min_levels:
        words += " Only entries with all nine deciles are shown."
    return words
