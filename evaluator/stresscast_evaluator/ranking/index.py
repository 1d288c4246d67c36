"""A batch's scores in memory, arranged for ranking. It loads what a query needs and keeps what fits."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from threading import Lock
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stresscast_domain.arrays import Floats, Integers, MetricScores
from stresscast_domain.layout import ARMS, Cell, Layout
from stresscast_evaluator.ranking.cache import BoundedCache
from stresscast_evaluator.ranking.lead_sums import LeadSums, Lookup
from stresscast_evaluator.scope import Part, read_cell
from stresscast_evaluator.scoring.metrics import Metric
from stresscast_evaluator.scoring.scorer import LeadMeans
from stresscast_evaluator.stats.replicates import Replicates

# (submission ids, stored metric) -> their lead means, in that order.
MeansLoader = Callable[[Sequence[str], str], Iterable[LeadMeans]]
# (submission id, stored metric) -> its scores.
ScoresLoader = Callable[[str, str], MetricScores]

_SUBMISSIONS_PER_LOAD = 128
# About what a cache entry takes beside its values.
_KEY_BYTES = 500


class _MeansTable(NamedTuple):
    sums: Floats  # [arm, row, submission]
    filled: NDArray[np.bool_]  # [submission]


class ScoreIndex:
    """Each submission has a column in tables of means, and tables of replicates of its own once it is shown."""

    def __init__(self, layout: Layout, load_means: MeansLoader, load_scores: ScoresLoader, cache_bytes: int) -> None:
        self.sums = LeadSums(layout)
        self.replicates = Replicates(layout.mechanisms)
        self._load_means, self._load_scores = load_means, load_scores
        # Separate caches, so that paging through many rows cannot push out the means that every query reads.
        self._means: BoundedCache[_MeansTable] = BoundedCache(cache_bytes // 4)
        self._estimates: BoundedCache[Floats] = BoundedCache(cache_bytes * 23 // 32)
        # Results of the queries that had to load. A page whose tables do not fit is then read only once.
        self._shares_read: BoundedCache[Floats] = BoundedCache(cache_bytes // 32)
        self._columns: dict[str, int] = {}
        self._ids: list[str] = []
        self._lock = Lock()

    def columns(self, ids: Sequence[str]) -> Integers:
        with self._lock:
            for submission in ids:
                if submission not in self._columns:
                    self._columns[submission] = len(self._ids)
                    self._ids.append(submission)
            return np.array([self._columns[submission] for submission in ids], dtype=np.int64)

    def means(self, columns: Integers, metric: Metric, lookups: Sequence[Lookup]) -> Floats:
        """A figure's level `[arm, submission]`."""
        means = np.zeros((len(ARMS), len(columns)))
        for table, rows, weights in lookups:
            means += (weights @ self._means_table(columns, metric, table).take(rows, axis=1)).take(columns, axis=1)
        return means

    def means_by_lead(self, columns: Integers, metric: Metric, part: Part) -> Floats:
        """A part's level `[arm, lead, submission]`."""
        table = self._means_table(columns, metric, part.horizon)
        means: Floats = table[:, self.sums.lead_rows(part)[..., None], columns].mean(axis=1)
        return means

    def estimates(self, ids: Sequence[str], metric: Metric, lookups: Sequence[Lookup], arm_weights: Floats) -> Floats:
        """A figure's estimates `[submission]`."""
        estimates = np.zeros((len(ids), self.replicates.width))
        arms = np.flatnonzero(arm_weights)
        for table, rows, weights in lookups:
            flat_rows = np.add.outer(arms * self.sums.heights[table], rows).ravel()
            flat_weights = np.outer(arm_weights[arms], weights).ravel()
            estimates += self._shares(ids, metric, Lookup(table, flat_rows, flat_weights))
        return estimates

    def _shares(self, ids: Sequence[str], metric: Metric, lookup: Lookup) -> list[Floats]:
        """Each submission's estimate of one table's share in a figure. The lookup's rows run over both arms."""
        table, rows, weights = lookup
        # Every held table is used before any is loaded, since a load may push another out.
        shares = {
            submission: weights.dot(held.take(rows, axis=0))
            for submission in ids
            if (held := self._estimates.get((submission, metric.name, table))) is not None
        }
        if missing := [submission for submission in dict.fromkeys(ids) if submission not in shares]:
            query = metric.name, table, hashlib.sha256(rows.tobytes() + weights.tobytes()).digest()
            for submission, share in shares.items():
                self._keep_share((submission, *query), share)
            for submission in missing:
                if (known := self._shares_read.get((submission, *query))) is None:
                    known = weights.dot(self._load_estimates(submission, metric, table).take(rows, axis=0))
                    self._keep_share((submission, *query), known)
                shares[submission] = known
        return [shares[submission] for submission in ids]

    def _keep_share(self, key: Hashable, share: Floats) -> None:
        self._shares_read.put(key, share, share.nbytes + _KEY_BYTES)

    def _load_estimates(self, submission: str, metric: Metric, table: int) -> Floats:
        scores = {name: self._load_scores(submission, name) for name in metric.stored}
        estimates = self.sums.build(
            table,
            lambda cell: np.moveaxis(read_cell(scores, metric, cell), 1, -1),
            lambda cell, sums: self.replicates.estimate(cell.mechanism, sums),
        ).reshape(-1, self.replicates.width)
        self._estimates.put((submission, metric.name, table), estimates, estimates.nbytes)
        return estimates

    def _means_table(self, columns: Integers, metric: Metric, table: int) -> Floats:
        """A table in which at least `columns` are filled."""
        key = metric.name, table
        held = self._means.get(key)
        if held is not None and len(held.filled) > columns.max(initial=-1) and held.filled[columns].all():
            return held.sums
        with self._lock:
            held = self._with_room(self._means.get(key), table)
            self._means.put(key, held, held.sums.nbytes)
            missing = columns[~held.filled[columns]]
        # Loading waits on the database, so it holds no lock. Two threads may load a column; they write the same values.
        for start in range(0, len(missing), _SUBMISSIONS_PER_LOAD):
            chunk = missing[start : start + _SUBMISSIONS_PER_LOAD]
            sums = self._load_sums([self._ids[column] for column in chunk], metric, table)
            with self._lock:
                held.sums[:, :, chunk] = sums
                held.filled[chunk] = True
        return held.sums

    def _with_room(self, held: _MeansTable | None, table: int) -> _MeansTable:
        if held is not None and len(held.filled) >= len(self._ids):
            return held
        width = len(self._ids) + len(self._ids) // 16 + 8
        grown = _MeansTable(np.zeros((len(ARMS), self.sums.heights[table], width)), np.zeros(width, dtype=np.bool_))
        if held is not None:
            grown.sums[:, :, : len(held.filled)] = held.sums
            grown.filled[: len(held.filled)] = held.filled
        return grown

    def _load_sums(self, ids: Sequence[str], metric: Metric, table: int) -> Floats:
        loaded = zip(ids, *(self._load_means(ids, name) for name in metric.stored), strict=True)
        submissions = [dict(zip(metric.stored, means, strict=True)) for _, *means in loaded]

        def read(cell: Cell) -> Floats:
            return np.stack([read_cell(means, metric, cell) for means in submissions], axis=-1)

        return self.sums.build(table, read, lambda cell, sums: sums)
