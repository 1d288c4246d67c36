"""Stored scores: for each metric, its values by replicate and its per-lead means, with nothing kept twice."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from sqlalchemy import Connection, bindparam, delete, insert

from stresscast_domain.arrays import MetricScores, Scores
from stresscast_domain.layout import Cell
from stresscast_store import blobs
from stresscast_store.batches import change_state
from stresscast_store.tables import results, worker_blobs

Form = Literal["scores", "means"]
_FORMS: tuple[Form, Form] = ("scores", "means")
# No forecast changes it, so a batch's submissions share one copy.
_SHARED_METRIC = "environmental_risk"
_DROP_RESULT = (
    delete(results)
    .where(results.c.submission == bindparam("submission"))
    .returning(results.c.evaluator_version, results.c.metrics)
)


class Scoring(NamedTuple):
    """One submission as one version of the evaluator scored it."""

    batch: str
    submission: str
    version: int

    def key(self, form: Form, metric: str) -> str:
        """Where one metric is stored, in `worker_blobs`."""
        owner = f"batch/{self.batch}" if metric == _SHARED_METRIC else self.submission
        return f"{form}/{owner}/{self.version}/{metric}"


def write_result(
    connection: Connection, scoring: Scoring, scores: Scores, means: Scores, levels: Sequence[float]
) -> int:
    """Store a submission's scores in place of any earlier ones, and return the bytes that are its own."""
    remove_result(connection, scoring.batch, scoring.submission)
    size = _write(connection, scoring, scores, means, [metric for metric in scores if metric != _SHARED_METRIC])
    result = {"evaluator_version": scoring.version, "metrics": list(scores), "levels": levels}
    connection.execute(insert(results), {"submission": scoring.submission, **result})
    # This locks the batch's row, so that only its first submission writes what they all share.
    change_state(connection, scoring.batch)
    if _SHARED_METRIC in scores and not blobs.exists(connection, worker_blobs, scoring.key("scores", _SHARED_METRIC)):
        _write(connection, scoring, scores, means, [_SHARED_METRIC])
    return size


def remove_result(connection: Connection, batch: str, submission: str) -> None:
    """Delete a submission's result and its own scores, if it has any."""
    for version, metrics in connection.execute(_DROP_RESULT, {"submission": submission}).all():
        scoring = Scoring(batch, submission, version)
        keys = (scoring.key(form, metric) for form in _FORMS for metric in metrics if metric != _SHARED_METRIC)
        blobs.remove(connection, worker_blobs, keys)


def remove_shared(connection: Connection, batch: str) -> None:
    """Delete the scores that a batch's submissions share."""
    for form in _FORMS:
        blobs.remove_under(connection, worker_blobs, f"{form}/batch/{batch}")


def read_scores(connection: Connection, keys: Iterable[str]) -> Iterator[tuple[str, MetricScores]]:
    """The metrics that exist under `keys`. A shorter horizon's scores are views of the longest's where they can be."""
    for key, cells in blobs.read_many(connection, worker_blobs, list(keys)):
        whole = {Cell(*cell): values for cell, values in cells}
        longest = _longest(whole)
        yield (
            key,
            {
                cell: longest[cell.mechanism][..., : cell.horizon] if values is None else values
                for cell, values in whole.items()
            },
        )


def _write(connection: Connection, scoring: Scoring, scores: Scores, means: Scores, metrics: list[str]) -> int:
    forms = zip(_FORMS, (scores, means), strict=True)
    documents = {scoring.key(form, name): _without_prefixes(values[name]) for form, values in forms for name in metrics}
    return blobs.write(connection, worker_blobs, documents)


def _without_prefixes(cells: MetricScores) -> list[tuple[Cell, Any]]:
    """A shorter horizon's scores are stored as None where they are the start of the longest's, as most are."""
    longest = _longest(cells)

    def is_prefix(cell: Cell) -> bool:
        whole = longest[cell.mechanism]
        return cell.horizon < whole.shape[-1] and np.array_equal(cells[cell], whole[..., : cell.horizon])

    return [(cell, None if is_prefix(cell) else values) for cell, values in cells.items()]


def _longest(cells: MetricScores) -> dict[str, Any]:
    return {cell.mechanism: cells[cell] for cell in sorted(cells)}
