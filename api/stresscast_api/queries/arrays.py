"""A batch's stored arrays, read through the cache, with the memory that they take reserved first."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import lru_cache, partial
from typing import TypeVar, cast

from sqlalchemy import Connection, Table

from stresscast_api.cache import Cache
from stresscast_api.queries.viewer import Viewer
from stresscast_domain.arrays import Floats, Forecasts, MetricScores, Scores, SeriesTable, Tasks, Truth
from stresscast_domain.errors import ConflictError, NotFoundError, UnavailableError
from stresscast_domain.layout import Layout, PairingKey
from stresscast_domain.selection import Selection
from stresscast_domain.views import Source
from stresscast_evaluator.reports.sweeps import Sweep, build_sweeps
from stresscast_evaluator.scope import resolve
from stresscast_evaluator.scoring.metrics import WITHOUT_LAWS
from stresscast_evaluator.scoring.scorer import LazyScores, Scorer
from stresscast_evaluator.scoring.storage import DERIVED, derive, metric_bytes, shares_risks
from stresscast_store import blobs, documents
from stresscast_store.batches import Batch
from stresscast_store.database import Database
from stresscast_store.scores import Form, Scoring, read_scores
from stresscast_store.settings import MEBIBYTE
from stresscast_store.submissions import Submission
from stresscast_store.tables import worker_blobs

Value = TypeVar("Value")

# The evaluator reads one metric of one submission at a time, and works within a few times its size.
_METRICS_KEPT = 4
_METRICS_AT_WORK = 8
# On a sealed batch it may also hold the truth, and a point with nine quantiles.
_METRICS_AT_WORK_IF_SEALED = 19
_LEAST_WORKING_BYTES = 128 * MEBIBYTE
# As a Python float in a tuple, and then as JSON.
_BYTES_PER_ANSWERED_NUMBER = 64


def require_built(batch: Batch) -> Batch:
    """The batch, or a refusal if it has not been drawn."""
    if not batch.built:
        raise ConflictError(f"Batch {batch.name!r} is not built. Its state is at /v1/batches/{batch.name}.")
    return batch


def require_closed(batch: Batch) -> Batch:
    """The batch, or a refusal if it has not closed."""
    if not batch.closed:
        raise ConflictError(f"Batch {batch.name!r} keeps its key and its oracle until it closes.")
    return batch


def require_scores(batch: Batch) -> Batch:
    """The batch, or a refusal if it shows no figures yet."""
    if not require_built(batch).shows_scores:
        raise ConflictError(f"Batch {batch.name!r} is sealed, and shows no figure until it closes.")
    return batch


def result_id(submission: Submission) -> str:
    """Names one submission's scores. It changes when the submission is scored again."""
    version = submission.evaluator_version or 0
    return f"{submission.id}/{version}/{shares_risks(tuple(submission.levels or ()), version):d}/{submission.source}"


def reserve_for_curves(viewer: Viewer, layout: Layout, selection: Selection, curves: int) -> None:
    """Reserve the memory of an answer that has so many curves over each selected mechanism's leads."""
    leads = sum(len(part.leads) for part in resolve(layout, selection, longest=True).parts)
    reserve_for_numbers(viewer, curves * leads)


def reserve_for_numbers(viewer: Viewer, count: int) -> None:
    """Reserve the memory of an answer that has so many numbers."""
    viewer.reserve("the answer", _BYTES_PER_ANSWERED_NUMBER * count)


class BatchArrays:
    """One request's way to one built batch's arrays."""

    def __init__(self, viewer: Viewer, batch: Batch) -> None:
        self._viewer, self.batch = viewer, require_built(batch)
        # Even where the cache is too small or too busy to keep them, a request reads a metric once.
        source = StoredScores(viewer.database, viewer.cache, batch.identity, forecasts_kept=1)
        self._source = source
        self._metric = lru_cache(_METRICS_KEPT)(source.scores)

    def layout(self) -> Layout:
        """The batch's layout."""
        return self._remember("layout", documents.read_layout)

    def tasks(self) -> Tasks:
        """The batch's tasks."""
        return self._document("tasks", documents.read_tasks)

    def histories(self) -> SeriesTable:
        """The batch's training histories, if it serves them."""
        if not self.batch.histories:
            raise NotFoundError(f"Batch {self.batch.name!r} serves no training histories.")
        return self._document("histories", documents.read_histories)

    def open_pairing(self) -> tuple[PairingKey, ...]:
        """An open batch's pairing keys."""
        return self._document("pairing", documents.read_open_pairing)

    def revealed_truth(self) -> Truth:
        """The truth, if the batch has closed."""
        require_closed(self.batch)
        return self._document("truth", documents.read_revealed_truth)

    def forecasts(self, submission: Submission, quantiles: bool = True) -> list[Forecasts]:
        """A submission's stored forecasts, one run for each training seed. Without `quantiles` they may lack those."""
        table, keys = documents.forecasts_place(submission.id, submission.source)
        for key in keys if quantiles else keys[:1]:
            self._reserve(table, key)
        with self._viewer.database.read() as connection:
            return documents.read_forecasts(connection, submission.id, submission.source, quantiles)

    def scores(self, submission: Submission) -> Scores:
        """A scored submission's scores, each metric loaded when it is first read."""
        self.reserve_for_scores()
        return LazyScores(submission.metrics or [], partial(self._metric, result_id(submission)))

    def read_together(self, submission: Submission, metrics: Iterable[str]) -> None:
        """Have one query load these stored metrics once any is read, if they are small."""
        if metric_bytes(self.layout(), self.layout().horizons[-1:]) <= MEBIBYTE:
            self._source.read_together(result_id(submission), metrics)

    def means(self, submission: Submission, metrics: Collection[str]) -> Scores:
        """The means over replicates of those stored metrics that a scored submission has."""
        held = (name for name in submission.metrics or () if name in metrics)
        return {name: means for name in held for means in self._source.means([result_id(submission)], name)}

    def sweeps(self, submission: Submission, selection: Selection) -> dict[str, Sweep]:
        """A scored submission's sweeps."""
        key = "sweeps", result_id(submission), selection
        make = partial(build_sweeps, self.scores(submission), self.layout(), selection)
        return self._viewer.cache.remember((self.batch.identity, key), make)

    def reserve_for_scores(self) -> None:
        """Reserve what the evaluator needs to work on the batch's scores."""
        layout = self.layout()
        metrics = _METRICS_AT_WORK_IF_SEALED if layout.kind == "sealed" else _METRICS_AT_WORK
        size = max(_LEAST_WORKING_BYTES, metrics * metric_bytes(layout, layout.horizons))
        self._viewer.reserve("scores", size, or_all=True)

    def _document(self, name: documents.BatchDocument, read: Callable[[Connection, str], Value]) -> Value:
        # Even a cached one is reserved, since the request keeps it alive after the cache has dropped it.
        self._reserve(worker_blobs, documents.batch_key(name, self.batch.name))
        return self._remember(name, read)

    def _reserve(self, table: Table, key: str) -> None:
        size = self._remember(("size", key), lambda connection, _: blobs.size(connection, table, key))
        self._viewer.reserve(key, size + 3 * min(size, blobs.PART_BYTES), or_all=True)

    def _remember(self, key: Hashable, read: Callable[[Connection, str], Value]) -> Value:
        def load() -> Value:
            with self._viewer.database.read() as connection:
                return read(connection, self.batch.name)

        return self._viewer.cache.remember((self.batch.identity, key), load)


class StoredScores:
    """One batch's scores by `result_id`, as the evaluator's `ScoreSource`."""

    def __init__(self, database: Database, cache: Cache, batch: tuple[str, object], forecasts_kept: int = 0) -> None:
        self._database, self._cache, self._batch = database, cache, batch
        self._forecasts = lru_cache(forecasts_kept)(partial(_read_forecasts, database))
        self._together = frozenset[str]()
        self._read_once = lru_cache(1)(partial(_read_scores, database))

    def read_together(self, id: str, metrics: Iterable[str]) -> None:
        """Load all these metrics of a result as soon as one of them is needed."""
        self._together = frozenset(self._key("scores", id, metric) for metric in metrics)

    def means(self, ids: Sequence[str], metric: str) -> Iterable[MetricScores]:
        """Each result's means over replicates."""
        return self._load("means", ids, metric)

    def scores(self, id: str, metric: str) -> MetricScores:
        """One result's scores by replicate, derived from its others or its forecasts where they were not stored."""

        def load() -> MetricScores:
            try:
                return self._load("scores", [id], metric)[0]
            except UnavailableError:
                if metric in DERIVED:
                    return derive(metric, partial(self.scores, id))
                if (scores := self._from_forecasts(id, metric)) is None:
                    raise
                return scores

        return self._cache.remember((self._batch, self._key("scores", id, metric)), load, one_of_many=True)

    def remember(self, key: Hashable, make: Callable[[], Floats]) -> Floats:
        """An array that the evaluator derived from these scores."""
        return self._cache.remember((self._batch, "derived", key), make)

    def _from_forecasts(self, id: str, name: str) -> MetricScores | None:
        """Scores against the truth that a closed batch has published. None if they need more, or it has not."""

        def read_truth() -> Truth:
            with self._database.read() as connection:
                return documents.read_revealed_truth(connection, self._batch[0])

        def load() -> tuple[Truth, Scorer]:
            truth = self._cache.remember((self._batch, "truth"), read_truth)
            with self._database.read() as connection:
                # The cache cannot see that the scorer holds the truth.
                return truth, Scorer(truth, documents.read_layout(connection, self._batch[0]))

        submission, _, _, source = id.split("/")
        if (metric := WITHOUT_LAWS.get(name)) is None:
            return None
        try:
            _, scorer = self._cache.remember((self._batch, "scorer"), load)
            return scorer.score_metric(self._forecasts(submission, source, metric.loss.of_quantiles), metric)
        except NotFoundError:
            return None

    def _load(self, form: Form, ids: Sequence[str], metric: str) -> list[MetricScores]:
        keys = [self._key(form, one, metric) for one in ids]
        found = (
            self._read_once(self._together) if self._together.intersection(keys) else _read_scores(self._database, keys)
        )
        if not found.keys() >= set(keys):
            raise UnavailableError("These results were scored again or deleted just now. Ask once more.")
        return [found[key] for key in keys]

    def _key(self, form: Form, result: str, metric: str) -> str:
        submission, version, shares, _ = result.split("/")
        return Scoring(self._batch[0], submission, int(version), shares == "1").key(form, metric)


def _read_scores(database: Database, keys: Iterable[str]) -> dict[str, MetricScores]:
    with database.read() as connection:
        return dict(read_scores(connection, set(keys)))


def _read_forecasts(database: Database, submission: str, source: str, quantiles: bool) -> list[Forecasts]:
    with database.read() as connection:
        return documents.read_forecasts(connection, submission, cast(Source, source), quantiles)
