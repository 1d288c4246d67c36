"""Stored arrays, kept in memory. None of them ever changes under its key, so nothing is invalidated."""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeVar

from cachetools import LRUCache, cached
from sqlalchemy import Connection

from stresscast_domain.arrays import MetricScores, Scores, SeriesTable, Tasks, Truth
from stresscast_domain.errors import UnavailableError
from stresscast_domain.layout import Layout, PairingKey
from stresscast_store import documents
from stresscast_store.database import Database
from stresscast_store.scores import Form, Scoring, read_scores
from stresscast_store.submissions import Submission

Value = TypeVar("Value")

_CACHE_BYTES = 512 * 2**20
_SMALL = 2**16


class Stored:
    def __init__(self, database: Database) -> None:
        self._database = database
        cache: LRUCache[Hashable, tuple[Any, int]] = LRUCache(_CACHE_BYTES, getsizeof=lambda kept: kept[1])

        # The condition makes callers that want one thing at one time wait for a single load.
        @cached(cache, key=lambda key, make, size: key, condition=threading.Condition())
        def keep(key: Hashable, make: Callable[[], Any], size: Callable[[Any], int]) -> tuple[Any, int]:
            value = make()
            return value, size(value)

        self._keep = keep

    def remember(
        self, key: Hashable, make: Callable[[], Value], size: Callable[[Value], int] = lambda value: _SMALL
    ) -> Value:
        value: Value = self._keep(key, make, size)[0]
        return value

    def layout(self, batch: str) -> Layout:
        return self._document(documents.read_layout, batch, lambda layout: _SMALL)

    def tasks(self, batch: str) -> Tasks:
        return self._document(documents.read_tasks, batch, lambda tasks: tasks.values.nbytes)

    def histories(self, batch: str) -> SeriesTable:
        return self._document(documents.read_histories, batch, lambda histories: histories.values.nbytes)

    def open_pairing(self, batch: str) -> tuple[PairingKey, ...]:
        return self._document(documents.read_open_pairing, batch, lambda keys: 200 * len(keys))

    def revealed_truth(self, batch: str) -> Truth:
        return self._document(documents.read_revealed_truth, batch, lambda truth: 3 * truth.future.nbytes)

    def scores(self, submission: Submission) -> Scores:
        return _LazyScores(self, submission)

    def metric(self, submission: Submission, metric: str) -> MetricScores:
        key = _key(submission, "scores", metric)
        return self.remember(key, lambda: self.load("scores", [submission], metric)[0], _bytes_in)

    def load(self, form: Form, submissions: list[Submission], metric: str) -> list[MetricScores]:
        """Uncached, since the ranker keeps these in a form of its own."""
        keys = [_key(submission, form, metric) for submission in submissions]
        with self._database.read() as connection:
            found = dict(read_scores(connection, set(keys)))
        if not found.keys() >= set(keys):
            raise UnavailableError("These results were scored again just now. Ask once more.")
        return [found[key] for key in keys]

    def _document(self, read: Callable[[Connection, str], Value], batch: str, size: Callable[[Value], int]) -> Value:
        def load() -> Value:
            with self._database.read() as connection:
                return read(connection, batch)

        return self.remember((read, batch), load, size)


def _key(submission: Submission, form: Form, metric: str) -> str:
    return Scoring(submission.batch, submission.id, submission.evaluator_version or 0).key(form, metric)


def _bytes_in(cells: MetricScores) -> int:
    return sum(values.nbytes for values in cells.values())


class _LazyScores(Mapping[str, MetricScores]):
    def __init__(self, stored: Stored, submission: Submission) -> None:
        self._stored = stored
        self._submission = submission
        self._metrics = submission.metrics or []

    def __getitem__(self, metric: str) -> MetricScores:
        if metric not in self._metrics:
            raise KeyError(metric)
        return self._stored.metric(self._submission, metric)

    def __contains__(self, metric: object) -> bool:
        return metric in self._metrics

    def __iter__(self) -> Iterator[str]:
        return iter(self._metrics)

    def __len__(self) -> int:
        return len(self._metrics)
