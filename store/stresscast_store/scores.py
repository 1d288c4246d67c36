"""Stored scores: for each metric, its values by replicate and its per-lead means, with nothing kept twice."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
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
    # No forecast changes a risk or the oracle's width, so a batch's submissions can share one copy.
    shares_risks: bool

    def shares(self, metric: str) -> bool:
        """Whether the metric is stored with the batch."""
        return self.shares_risks and metric.endswith(("_risk", "oracle_width"))

    def key(self, form: Form, metric: str) -> str:
        """Where one metric is stored, in `worker_blobs`."""
        owner = f"batch/{self.batch}" if self.shares(metric) else self.submission
        return f"{form}/{owner}/{self.version}/{metric}"


def write_result(
    connection: Connection, scoring: Scoring, scores: Scores, means: Scores, levels: Sequence[float]
) -> int:
    """Store a submission's scores in place of any earlier ones, and return the bytes that are its own.

    `means` has every metric, and `scores` may lack those that others give.
    """
    remove_result(connection, scoring.batch, scoring.submission)
    size = _write(connection, scoring, scores, means, [metric for metric in means if not scoring.shares(metric)])
    result = {"evaluator_version": scoring.version, "metrics": list(means), "levels": levels}
    connection.execute(insert(results), {"submission": scoring.submission, **result})
    # This locks the batch's row, so that only its first submission writes what they all share.
    change_state(connection, scoring.batch)
    for metric in filter(scoring.shares, means):
        if not blobs.exists(connection, worker_blobs, scoring.key("scores", metric)):
            _write(connection, scoring, scores, means, [metric])
    return size


def remove_result(connection: Connection, batch: str, submission: str) -> None:
    """Delete a submission's result and its own scores, if it has any."""
    for version, metrics in connection.execute(_DROP_RESULT, {"submission": submission}).all():
        scoring = Scoring(batch, submission, version, shares_risks=False)
        keys = (scoring.key(form, metric) for form in _FORMS for metric in metrics)
        blobs.remove(connection, worker_blobs, keys)


def remove_shared(connection: Connection, batch: str) -> None:
    """Delete the scores that a batch's submissions share."""
    for form in _FORMS:
        blobs.remove_under(connection, worker_blobs, f"{form}/batch/{batch}")


def read_scores(connection: Connection, keys: Iterable[str]) -> Iterator[tuple[str, MetricScores]]:
    """The metrics that exist under `keys`. A shorter horizon's scores are views of the longest's where they can be."""
    for key, cells in blobs.read_many(connection, worker_blobs, list(keys)):
        whole = {Cell(*cell): None if values is None else np.asarray(values, np.float64) for cell, values in cells}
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
    documents = {
        scoring.key(form, name): _without_prefixes(values[name])
        for form, values in forms
        for name in metrics
        if name in values
    }
    return blobs.write(connection, worker_blobs, documents)


def _without_prefixes(cells: MetricScores) -> list[tuple[Cell, Any]]:
    """A shorter horizon's scores are stored as None where they are the start of the longest's, as most are."""
    longest = _longest(cells)

    def is_prefix(cell: Cell) -> bool:
        whole = longest[cell.mechanism]
        return cell.horizon < whole.shape[-1] and np.array_equal(cells[cell], whole[..., : cell.horizon])

    return [(cell, None if is_prefix(cell) else _narrowed(values)) for cell, values in cells.items()]


def _narrowed(values: Any) -> Any:
    """Scores that are all 0 or 1, as a coverage's are, take a byte each."""
    return flags if np.array_equal(flags := values.astype(np.bool_), values) else values


def _longest(cells: Mapping[Cell, Any]) -> dict[str, Any]:
    return {cell.mechanism: cells[cell] for cell in sorted(cells)}
