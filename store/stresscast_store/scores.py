"""Stored scores: for each metric, its values by replicate and its per-lead means, with nothing kept twice."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from sqlalchemy import Connection

from stresscast_domain.arrays import MetricScores, Scores
from stresscast_domain.layout import Cell
from stresscast_store import blobs
from stresscast_store.tables import worker_blobs

Form = Literal["scores", "means"]
_FORMS: tuple[Form, Form] = ("scores", "means")
# No forecast changes it, so a batch's submissions share one copy.
_SHARED_METRIC = "environmental_risk"


class Scoring(NamedTuple):
    """One submission as one version of the evaluator scored it."""

    batch: str
    submission: str
    version: int

    def key(self, form: Form, metric: str) -> str:
        owner = f"batch/{self.batch}" if metric == _SHARED_METRIC else self.submission
        return f"{form}/{owner}/{self.version}/{metric}"


def write_own(connection: Connection, scoring: Scoring, scores: Scores, means: Scores) -> None:
    _write(connection, scoring, scores, means, [metric for metric in scores if metric != _SHARED_METRIC])


def write_shared(connection: Connection, scoring: Scoring, scores: Scores, means: Scores) -> None:
    """The caller holds a lock on the batch, so that only its first submission writes this."""
    if _SHARED_METRIC in scores and not blobs.exists(connection, worker_blobs, scoring.key("scores", _SHARED_METRIC)):
        _write(connection, scoring, scores, means, [_SHARED_METRIC])


def remove_own(connection: Connection, scoring: Scoring, metrics: list[str]) -> None:
    keys = (scoring.key(form, metric) for form in _FORMS for metric in metrics if metric != _SHARED_METRIC)
    blobs.remove(connection, worker_blobs, keys)


def read_scores(connection: Connection, keys: Iterable[str]) -> Iterator[tuple[str, MetricScores]]:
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


def _write(connection: Connection, scoring: Scoring, scores: Scores, means: Scores, metrics: list[str]) -> None:
    forms = zip(_FORMS, (scores, means), strict=True)
    documents = {scoring.key(form, name): _without_prefixes(values[name]) for form, values in forms for name in metrics}
    blobs.write(connection, worker_blobs, documents)


def _without_prefixes(cells: MetricScores) -> list[tuple[Cell, Any]]:
    """A shorter horizon's scores are stored as None where they are the start of the longest's, as most are."""
    longest = _longest(cells)

    def is_prefix(cell: Cell) -> bool:
        whole = longest[cell.mechanism]
        return cell.horizon < whole.shape[-1] and np.array_equal(cells[cell], whole[..., : cell.horizon])

    return [(cell, None if is_prefix(cell) else values) for cell, values in cells.items()]


def _longest(cells: MetricScores) -> dict[str, Any]:
    return {cell.mechanism: cells[cell] for cell in sorted(cells)}
