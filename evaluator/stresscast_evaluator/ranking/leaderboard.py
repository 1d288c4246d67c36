"""Ranking a batch's submissions by any metric on any selection."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from heapq import merge
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import DECILES
from stresscast_domain.layout import ARMS, Layout, PointKind
from stresscast_domain.references import REFERENCE_ACCOUNT, stem_of
from stresscast_domain.selection import DEFAULT_LOSS, Selection
from stresscast_domain.views import Record
from stresscast_domain.wording import listed
from stresscast_evaluator.ranking.entries import Entry, ScoreSource
from stresscast_evaluator.ranking.levels import splits_by_level, values_by_level
from stresscast_evaluator.ranking.means import Chunk, split_into_chunks
from stresscast_evaluator.ranking.published import AS_PUBLISHED, published_values
from stresscast_evaluator.scope import EVERYTHING, Scope, resolve, without_stress
from stresscast_evaluator.scoring.losses import scored_levels, shared_deciles
from stresscast_evaluator.scoring.metrics import DEFAULT_METRIC, Measure, find_measure, missing_laws
from stresscast_evaluator.scoring.shocks import FAILED, FAILURE_DEVIATIONS
from stresscast_evaluator.scoring.storage import metric_bytes
from stresscast_evaluator.stats.replicates import Replicates, rounding_error
from stresscast_evaluator.weights import Weights, weighted_scope

# The length of the page that a report gives as its leaderboard, in this process or from a server.
REPORT_ROWS = 100
TIED = "tied with the leader"

# Rows' estimates are stacked up to this many values, so that a long page needs no more memory than a short one.
_BLOCK_VALUES = 65_536
# Entries with so few scores in all are estimated and remembered together, which is quicker than one by one.
_GROUP_BYTES = 8 * 2**20
FAILURE_WORDS = (
    " An entry that failed a gap ranks below all that answered, and its figure counts each failed task as a miss by"
    f" {FAILURE_DEVIATIONS} standard deviations."
)


@dataclass(frozen=True)
class Row:
    """`rank` is null where `unranked` gives a reason; `place` is where any row stands among the ranked."""

    rank: int | None
    place: int  # one more than the number of ranked entries that are better
    model: str
    value: float
    low: float | None
    high: float | None
    # Whether the 95% interval of its paired difference from the leader includes zero. Not corrected for multiplicity.
    tied_with_leader: bool | None
    submission: str
    account: str
    models_entered: int
    protocol: str
    point: PointKind
    reduction: str | None
    unranked: str | None
    # Whether it gave no answer to some selected task with a gap. It then stands below every entry that answered all.
    failed: bool = False
    # The deciles that it is compared on, if it lacks some. It then has no interval, and moves no other row's rank.
    levels: tuple[float, ...] | None = None

    @property
    def levels_note(self) -> str | None:
        """What a table says of `levels`."""
        return f"ranked on level{'s' * (len(self.levels) > 1)} {listed(self.levels)} only" if self.levels else None


@dataclass(frozen=True)
class Leaderboard(Record):
    """One page of a ranking. While a sealed batch accepts, `withheld` is true and there are no rows."""

    batch: str
    metric: str
    rows: list[Row] = field(default_factory=list)
    label: str = ""
    formula: str = ""
    reliable: bool = True  # whether the intervals are
    leader: str | None = None  # the best ranked model
    total: int = 0
    offset: int = 0
    withheld: bool = False
    caveat: str | None = None  # what a reader should know before trusting the order
    loss: str = DEFAULT_LOSS
    # The paper's own figures for reference forecasters without a row, where they mean the same and fall on this page.
    # They have no submission, rank or interval, and `total` does not count them.
    published: list[Row] = field(default_factory=list)

    @property
    def lines(self) -> list[Row]:
        """What a table shows: `rows`, with the `published` ones in their places."""
        return list(merge(self.rows, self.published, key=lambda row: row.value))

    def marks(self, row: Row) -> list[str]:
        """What every table says of a row beside its figure."""
        is_leader = row.rank == 1 and row.model == self.leader
        marks = [
            TIED if row.tied_with_leader and not is_leader else None,
            "failed a gap" if row.failed else None,
            "median" if row.point == "median" else None,
        ]
        return list(filter(None, [*marks, row.reduction, row.levels_note, row.unranked]))

    @property
    def published_note(self) -> str | None:
        """What a table says of its `published` rows."""
        words = f'A figure "{AS_PUBLISHED}" is from Table 14 of the stress-test paper, and was not computed here.'
        return words if self.published else None


class Order(NamedTuple):
    """Some entries' values of a measure, and what orders them. Arrays are `[entry]`."""

    values: Floats
    keys: Floats  # lower is better
    rounding: Floats  # of the keys
    failed: NDArray[np.bool_]  # these come after all others

    def places(self, rivals: NDArray[np.bool_] | slice = slice(None)) -> Integers:
        """For each entry, one more than the number of rivals that are better by more than rounding error."""
        keys, failed = self.keys[rivals], self.failed[rivals]
        better = [np.searchsorted(np.sort(keys[side]), self.keys - self.rounding) for side in (~failed, failed)]
        return 1 + np.where(self.failed, np.count_nonzero(~failed) + better[1], better[0])


class Ranking:
    """The entries that one viewer may see on a batch, whose name defaults to its suite's.

    It is immutable and holds no scores. Keep it until the entries change, since only making it loops over them.
    Ordering reads lead means alone; scores by replicate are read only for the rows shown and the leader.
    On the paper's own suite, its leaderboards also hold the figures that the paper published.
    """

    def __init__(
        self,
        layout: Layout,
        entries: Iterable[Entry],
        source: ScoreSource,
        *,
        batch: str | None = None,
        is_papers_suite: bool = False,
    ) -> None:
        self.layout = layout
        self.entries = tuple(entries)
        self.batch = batch or layout.suite
        self._source = source
        self._is_papers_suite = is_papers_suite
        self._is_ranked = np.array([entry.unranked is None for entry in self.entries], dtype=np.bool_)
        self._protocols = np.array([entry.protocol for entry in self.entries], dtype=np.str_)

    @cached_property
    def chunks(self) -> list[Chunk]:
        """The entries, in chunks that read their lead means."""
        return split_into_chunks([entry.id for entry in self.entries], self.layout, self._source)

    def comparable(self, measure: Measure) -> "Ranking":
        """The entries that a measure can rank. Quantile scores compare only at equal levels."""
        ranking = self._with_laws if measure.metric.needs_law else self
        if self.entries and not ranking.entries:
            raise missing_laws(measure.metric.loss)
        return ranking._with_deciles if measure.metric.min_levels else ranking

    def positions(self, protocols: Collection[str]) -> Integers:
        """Where the entries of these protocols stand in `entries`. Naming none selects them all."""
        return np.flatnonzero(np.isin(self._protocols, list(protocols))) if protocols else np.arange(len(self.entries))

    def order(self, scope: Scope, measure: Measure, positions: Integers) -> Order:
        """Measure and order the entries at `positions`."""
        values, rounding = self._values(scope, measure, positions)
        failed = self.failed(scope)[positions]
        if measure.ranked_by is measure:
            return Order(values, values, rounding, failed)
        return Order(values, *self._values(scope, measure.ranked_by, positions), failed)

    def signs(self, scopes: Sequence[Scope], measure: Measure, positions: Integers) -> Integers:
        """`[scope, entry]`: 1 or -1 where the measure's 95% interval lies above or below zero, and else 0.

        An entry has no sign where it failed, since its scores there only stand in for forecasts.
        """
        samples = [self._replicates.sample(scope.names) for scope in scopes]
        signs = np.zeros((len(scopes), len(positions)), np.int64)
        # An entry's scores are read once for all the scopes.
        for column, position in enumerate(positions.tolist()):
            scores = {name: self._source.scores(self.entries[position].id, name) for name in measure.metric.stored}
            for row, (scope, sample) in enumerate(zip(scopes, samples, strict=True)):
                by_arm = self._replicates.estimate(scope.read_shares(scores, measure.metric))
                if interval := sample.interval(scope.arm_weights(measure.is_change) @ by_arm):
                    signs[row, column] = interval.sign(rounding_error(float(by_arm[:, 0].max())))
        return np.where([self.failed(scope)[positions] for scope in scopes], 0, signs)

    def names_of_failed(self, order: Order, positions: Integers) -> tuple[str, ...]:
        """The models that come last in an order of the entries at `positions`, because they failed."""
        return tuple(self.entries[position].model for position in positions[order.failed])

    def failed(self, scope: Scope) -> NDArray[np.bool_]:
        """`[entry]`: whether it gave no answer to some task of the scope's mechanisms."""
        failed = np.zeros(len(self.entries), np.bool_)
        for position, mechanisms in self._failures.items():
            failed[position] = not mechanisms.isdisjoint(scope.parts_by_mechanism)
        return failed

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
        """One page of the ranking, best first, with unranked entries in their places.

        An open twin is ranked without stress unless mechanisms, sweeps or weights are named.
        """
        if self.layout.kind == "open" and not (selection.mechanisms or weights):
            selection = without_stress(self.layout, selection) or selection
        if offset < 0 or limit < 0:
            raise InvalidInputError(f"A page's offset and limit cannot be negative; got {offset} and {limit}.")
        measure = find_measure(metric, self.layout, selection.loss)
        scope = weighted_scope(self.layout, selection, weights)
        formula = f"{scope.formula(measure)} {_order_words(measure)}" + protocol_words(protocols)
        ranking = self.comparable(measure)
        positions = ranking.positions(protocols)
        guests = self._guests(ranking, positions, scope, measure, protocols)
        page = range(offset, offset + limit)
        leader, rows = ranking._page(scope, measure, positions, page, guests)
        published = self._published(scope, measure, protocols, page) if self._is_papers_suite and rows else []
        formula += FAILURE_WORDS * any(row.failed for row in rows)
        label, reliable = measure.label(scope.has_oracle), scope.is_reliable(measure.metric)
        total = len(positions) + len(guests)
        return Leaderboard(
            self.batch,
            metric,
            rows,
            label,
            formula,
            reliable,
            leader,
            total,
            offset,
            loss=selection.loss,
            published=published,
        )

    def distances(
        self, selection: Selection, levels: tuple[float, ...], failed: Collection[str] = ()
    ) -> dict[str, float]:
        """By model, the oracle distances that compare with that of a model which sent these quantile levels.

        They leave out the mechanisms that it `failed`. They are infinite where just one of the two failed any.
        """
        measure, whole = find_measure(DEFAULT_METRIC, self.layout, selection.loss), resolve(self.layout, selection)
        has_failed = not set(failed).isdisjoint(whole.names)
        scope = resolve(self.layout, selection, failed=failed) if has_failed else whole
        ranking = self._with_laws if measure.metric.needs_law else self
        ranking = ranking._with_deciles if measure.metric.min_levels else ranking
        if not measure.metric.min_levels or scored_levels(levels) == DECILES:
            values = ranking._values(scope, measure, ranking.positions(()))[0]
        elif ranking.entries and len(deciles := shared_deciles(levels)) == len(levels):
            values = ranking._by_decile(scope, measure)[:, np.isin(DECILES, deciles)].mean(axis=1)
        else:
            return {}
        values[ranking.failed(whole) != has_failed] = -np.inf if has_failed else np.inf
        return dict(zip((entry.model for entry in ranking.entries), values.tolist(), strict=True))

    def _guests(
        self, hosts: "Ranking", positions: Integers, scope: Scope, measure: Measure, protocols: Collection[str]
    ) -> list[Row]:
        """The rows of entries that lack some deciles, each placed among the ranked `hosts` on those that it has."""
        if not splits_by_level(measure) or not all(entry.by_level for entry in hosts.entries):
            return []
        guests = [
            entry
            for entry in self._with_some_deciles
            if (entry.with_laws or not measure.metric.needs_law) and (not protocols or entry.protocol in protocols)
        ]
        if not guests:
            return []
        ranked = positions[hosts._is_ranked[positions]]
        rivals, rivals_failed, rows = hosts._by_decile(scope, measure)[ranked], hosts.failed(scope)[ranked], []
        for entry, failed in zip(
            guests, Ranking(self.layout, guests, self._source).failed(scope).tolist(), strict=True
        ):
            deciles = shared_deciles(entry.levels)
            value = float(values_by_level([Chunk([entry.id], self._source)], scope, measure).mean())
            is_better = rivals[:, np.isin(DECILES, deciles)].mean(axis=1) < value - rounding_error(abs(value))
            place = 1 + int(np.where(rivals_failed == failed, is_better, failed).sum())
            rows.append(replace(_row(entry, place, value, None, None, None, failed), levels=deciles))
        # Values compare only at equal levels.
        return sorted(rows, key=lambda row: (row.place, row.failed, row.levels, row.value))

    def _published(self, scope: Scope, measure: Measure, protocols: Collection[str], page: range) -> list[Row]:
        """The paper's rows that belong on a page: each goes with the last entry that is no worse, or with the first."""
        if not (values := published_values(self.layout, scope, measure)):
            return []
        positions, rows = self.positions(protocols), []
        own, is_ranked = self._values(scope, measure, positions)[0], self._is_ranked[positions]
        for one, value in sorted(values.items(), key=lambda pair: pair[1]):
            is_wanted = one.model not in self._reference_stems and (not protocols or one.protocol in protocols)
            if is_wanted and max(0, int((own <= value).sum()) - 1) in page:
                entry = Entry(
                    id="",
                    model=one.model,
                    protocol=one.protocol,
                    point=one.point,
                    account=REFERENCE_ACCOUNT,
                    unranked=one.remark,
                )
                rows.append(_row(entry, 1 + int((own[is_ranked] < value).sum()), value, None, None, None, False))
        return rows

    @cached_property
    def _failures(self) -> dict[int, set[str]]:
        """The mechanisms that each entry failed, by its position."""
        return {
            position: {cell.mechanism for cell in self._source.scores(entry.id, FAILED)}
            for position, entry in enumerate(self.entries)
            if entry.has_failures
        }

    @cached_property
    def _reference_stems(self) -> set[str]:
        return {stem_of(entry.model) for entry in self.entries if entry.account == REFERENCE_ACCOUNT}

    def _by_decile(self, scope: Scope, measure: Measure) -> Floats:
        chunks = split_into_chunks([entry.id for entry in self.entries], self.layout, self._source, len(DECILES))
        return values_by_level(chunks, scope, measure) if chunks else np.empty((0, len(DECILES)))

    @cached_property
    def _with_some_deciles(self) -> list[Entry]:
        return [one for one in self.entries if one.by_level and 0 < len(shared_deciles(one.levels)) < len(DECILES)]

    @cached_property
    def _with_laws(self) -> "Ranking":
        return Ranking(
            self.layout, (entry for entry in self.entries if entry.with_laws), self._source, batch=self.batch
        )

    @cached_property
    def _with_deciles(self) -> "Ranking":
        entries = (entry for entry in self.entries if scored_levels(entry.levels) == DECILES)
        return Ranking(self.layout, entries, self._source, batch=self.batch)

    @cached_property
    def _replicates(self) -> Replicates:
        return Replicates(self.layout.mechanisms)

    @cached_property
    def _estimated_together(self) -> int:
        return max(1, _GROUP_BYTES // metric_bytes(self.layout, self.layout.horizons))

    def _values(self, scope: Scope, measure: Measure, positions: Integers) -> tuple[Floats, Floats]:
        """A measure's values, and their rounding errors."""
        levels = np.zeros((len(self.entries), len(ARMS)))
        for name in measure.metric.stored if self.entries else ():
            levels += np.concatenate([chunk.levels(scope, name) for chunk in self.chunks])
        values = levels @ scope.arm_weights(measure.is_change)
        return values[positions], rounding_error(np.maximum(*levels.T)[positions])

    def _page(
        self, scope: Scope, measure: Measure, positions: Integers, page: range, guests: Sequence[Row]
    ) -> tuple[str | None, list[Row]]:
        """The leader's name, and the page's rows. Equal entries keep their order."""
        order, is_ranked = self.order(scope, measure, positions), self._is_ranked[positions]
        best_first = np.lexsort((order.keys, order.failed))
        ranked = np.flatnonzero(is_ranked[best_first])
        # A guest's line comes just before that of the ranked entry in its place.
        lines = [
            number + int(ranked[row.place - 1] if row.place <= len(ranked) else len(best_first))
            for number, row in enumerate(guests)
        ]
        start, stop = (end - sum(line < end for line in lines) for end in (page.start, page.stop))
        shown, leaders = best_first[start:stop], best_first[ranked[:1]]
        lows = highs = ties = [None] * len(shown)
        if len(shown) and (half_widths := self._half_widths(scope, measure, positions[shown], positions[leaders])):
            of_values, of_gaps = half_widths
            lows, highs = (order.values[shown] - of_values).tolist(), (order.values[shown] + of_values).tolist()
            if len(leaders):
                is_near = np.abs(order.keys[shown] - order.keys[leaders]) <= of_gaps + order.rounding[shown]
                ties = (is_near & (order.failed[shown] == order.failed[leaders])).tolist()
        entries = (self.entries[position] for position in positions[shown].tolist())
        places, values = order.places(is_ranked)[shown].tolist(), order.values[shown].tolist()
        leader = self.entries[positions[leaders[0]]].model if len(leaders) else None
        rows = list(map(_row, entries, places, values, lows, highs, ties, order.failed[shown].tolist()))
        for line, guest in zip(lines, guests, strict=True):
            if line in page:
                rows.insert(line - page.start, guest)
        return leader, rows

    def _half_widths(
        self, scope: Scope, measure: Measure, shown: Integers, leaders: Integers
    ) -> tuple[Floats, Floats] | None:
        """Half the intervals of the shown entries' values, and of their keys' gaps from the leader, if there is one."""
        sample = self._replicates.sample(scope.names)
        if not sample.has_spread:
            return None
        leader = self._estimates(scope, measure.ranked_by, leaders) if len(leaders) else 0.0
        of_values, of_gaps = np.empty((2, len(shown)))
        step = max(1, _BLOCK_VALUES // self._replicates.width)
        for block in (slice(start, start + step) for start in range(0, len(shown), step)):
            values = self._estimates(scope, measure, shown[block])
            keys = values if measure.ranked_by is measure else self._estimates(scope, measure.ranked_by, shown[block])
            of_values[block], of_gaps[block] = sample.half_widths(np.stack([values, keys - leader]))
        return of_values, of_gaps

    def _estimates(self, scope: Scope, measure: Measure, positions: Integers) -> Floats:
        """A measure's estimates `[entry]`. Each entry's scores are dropped before the next are read."""

        def reduce_scores(ids: tuple[str, ...], name: str) -> Floats:
            shares = [scope.shares(self._source.scores(id, name)) for id in ids]
            return self._replicates.estimate({own: np.array([one[own] for one in shares]) for own in scope.names})

        def estimate(ids: tuple[str, ...], name: str) -> Floats:
            return self._source.remember(("estimate", ids, name, scope.key), partial(reduce_scores, ids, name))

        ids, step = tuple(self.entries[position].id for position in positions.tolist()), self._estimated_together
        groups = [ids[start : start + step] for start in range(0, len(ids), step)]
        by_arm = sum(np.concatenate([estimate(group, name) for group in groups]) for name in measure.metric.stored)
        return np.asarray(scope.arm_weights(measure.is_change) @ by_arm)


def _row(
    entry: Entry, place: int, value: float, low: float | None, high: float | None, tied: bool | None, failed: bool
) -> Row:
    return Row(
        rank=place if entry.unranked is None else None,
        place=place,
        model=entry.model,
        value=value,
        low=low,
        high=high,
        tied_with_leader=tied,
        submission=entry.submission,
        account=entry.account,
        models_entered=entry.models_entered,
        protocol=entry.protocol,
        point=entry.point,
        reduction=entry.reduction,
        unranked=entry.unranked,
        failed=failed,
    )


def protocol_words(protocols: Collection[str]) -> str:
    """A sentence to append to a formula, if only some protocols are selected."""
    return f" Only models whose protocol is {' or '.join(protocols)} are shown." if protocols else ""


def _order_words(measure: Measure) -> str:
    words = measure.ranked_by_words or "Lowest ranks first."
    if measure.ranked_by.is_change:
        words += " A change can be lowered by doing worse on Base, so read it as a diagnosis."
    if splits_by_level(measure):
        words += " An entry that lacks some of the nine deciles is placed by comparing all on those that it has."
    elif measure.metric.min_levels:
        words += " Only entries with all nine deciles are shown."
    return words
