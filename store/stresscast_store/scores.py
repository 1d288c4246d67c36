"""Stored scores: for each metric, its values by replicate and its per-lead means, with nothing kept twice."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from sqlalchemy import Connection, bindparam, delete, insert

from stresscast_domain.arrays import SHARE_STEPS, Floats, MetricScores, Scores, is_view_of_start
from stresscast_domain.layout import Cell
from stresscast_store import blobs
from stresscast_store.batches import change_state
from stresscast_store.tables import results, worker_blobs

Form = Literal["scores", "means"]
_FORMS: tuple[Form, Form] = ("scores", "means")
_MOST_SINGLE = float(np.finfo(np.float32).max)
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
    shared = {scoring.key("means", metric): metric for metric in means if scoring.shares(metric)}
    written = blobs.existing(connection, worker_blobs, list(shared))
    _write(connection, scoring, scores, means, [metric for key, metric in shared.items() if key not in written])
    return size


def read_result(connection: Connection, scoring: Scoring, metrics: Sequence[str]) -> tuple[Scores, Scores]:
    """The scores and the means that are stored of these metrics."""

    def read(form: Form) -> Scores:
        names = {scoring.key(form, metric): metric for metric in metrics}
        return {names[key]: cells for key, cells in read_scores(connection, names)}

    return read("scores"), read("means")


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
        whole = {Cell(*cell): None if values is None else _widened(values) for cell, values in cells}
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
        values, whole = cells[cell], longest[cell.mechanism]
        return cell.horizon < whole.shape[-1] and (
            is_view_of_start(values, whole) or np.array_equal(values, whole[..., : cell.horizon])
        )

    return [(cell, None if is_prefix(cell) else _narrowed(values)) for cell, values in cells.items()]


def _narrowed(values: Floats) -> Any:
    """The smallest form that gives scores back exactly: flags, shares in two bytes, or single precision."""
    forms: tuple[Callable[[Floats], Any], ...] = (
        lambda some: some.astype(np.bool_),
        lambda some: np.rint(some.clip(0, 1) * SHARE_STEPS).astype(np.uint16),
        lambda some: some.clip(-_MOST_SINGLE, _MOST_SINGLE).astype(np.float32),
    )
    # In any of them a value has at most 24 binary or 5 decimal digits, so one value rules out most scores.
    last = values.item(-1)
    if math.frexp(last)[0] * 2**24 % 1 and round(last, 5) != last:
        return values
    return next((narrow for form in forms if np.array_equal(_widened(narrow := form(values)), values)), values)


def _widened(values: Any) -> Floats:
    return np.asarray(values / SHARE_STEPS if values.dtype == np.uint16 else values, np.float64)


def _longest(cells: Mapping[Cell, Any]) -> dict[str, Any]:
    return {cell.mechanism: cells[cell] for cell in sorted(cells)}
