"""Where each stored document lives, and how it becomes a domain type again."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from sqlalchemy import Connection

from stresscast_domain.arrays import Draw, Forecasts, MetricScores, Scores, SeriesTable, Tasks, Truth
from stresscast_domain.layout import Cell, Layout, PairingKey
from stresscast_store import blobs
from stresscast_store.tables import published, uploads


def write_draw(connection: Connection, batch: str, draw: Draw, definition: object) -> None:
    """Publish everything about a batch except its truth."""
    documents = {f"layout/{batch}": draw.layout, f"tasks/{batch}": draw.tasks, f"definition/{batch}": definition}
    if draw.histories:
        documents[f"histories/{batch}"] = draw.histories
    if draw.layout.kind == "open":
        documents[f"pairing/{batch}"] = draw.truth.keys
    blobs.write(connection, published, documents)


def read_layout(connection: Connection, batch: str) -> Layout:
    return msgspec.convert(blobs.read(connection, published, f"layout/{batch}"), Layout)


def read_definition(connection: Connection, batch: str) -> Any:
    return blobs.read(connection, published, f"definition/{batch}")


def read_tasks(connection: Connection, batch: str) -> Tasks:
    return Tasks(**_with_tuples(blobs.read(connection, published, f"tasks/{batch}")))


def read_histories(connection: Connection, batch: str) -> SeriesTable:
    return SeriesTable(**_with_tuples(blobs.read(connection, published, f"histories/{batch}")))


def read_open_pairing(connection: Connection, batch: str) -> tuple[PairingKey, ...]:
    return _pairing_keys(blobs.read(connection, published, f"pairing/{batch}"))


def reveal_truth(connection: Connection, batch: str, truth: Truth) -> None:
    blobs.write(connection, published, {f"truth/{batch}": truth})


def read_revealed_truth(connection: Connection, batch: str) -> Truth:
    return truth_from(blobs.read(connection, published, f"truth/{batch}"))


def truth_from(document: dict[str, Any]) -> Truth:
    return Truth(**{**document, "keys": _pairing_keys(document["keys"])})


def write_forecasts(connection: Connection, submission: str, runs: list[Forecasts], *, uploaded: bool) -> None:
    blobs.write(connection, uploads if uploaded else published, {f"forecasts/{submission}": runs})


def read_forecasts(connection: Connection, submission: str, *, uploaded: bool) -> list[Forecasts]:
    runs = blobs.read(connection, uploads if uploaded else published, f"forecasts/{submission}")
    return [Forecasts(**_with_tuples(run)) for run in runs]


def write_onnx(connection: Connection, account: str, sha256: str, model: bytes) -> None:
    blobs.write(connection, uploads, {f"onnx/{account}/{sha256}": model})


def read_onnx(connection: Connection, account: str, sha256: str) -> bytes:
    model: bytes = blobs.read(connection, uploads, f"onnx/{account}/{sha256}")
    return model


def write_scores(connection: Connection, submission: str, version: int, scores: Scores, means: Scores) -> None:
    documents = {
        _score_key(form, submission, version, metric): list(cells.items())
        for form, metrics in (("scores", scores), ("means", means))
        for metric, cells in metrics.items()
    }
    blobs.write(connection, published, documents)


def remove_scores(connection: Connection, submission: str, version: int, metrics: list[str]) -> None:
    keys = (_score_key(form, submission, version, metric) for form in ("scores", "means") for metric in metrics)
    blobs.remove(connection, published, keys)


def read_metric(
    connection: Connection, form: str, versions: Mapping[str, int], metric: str
) -> Iterator[tuple[str, MetricScores]]:
    """One metric's `scores` or per-lead `means`, for those of the submissions in `versions` that have it."""
    owners = {_score_key(form, submission, version, metric): submission for submission, version in versions.items()}
    for key, cells in blobs.read_many(connection, published, list(owners)):
        yield owners[key], {Cell(*cell): values for cell, values in cells}


def suite_key(name: str) -> str:
    """A checked suite's definition, in `belongings`."""
    return f"suite/{name}"


def suite_upload_key(name: str) -> str:
    """A suite file, or a donor's series, until a worker has checked it."""
    return f"suite-upload/{name}"


def dataset_key(dataset: str) -> str:
    return f"dataset/{dataset}"


def study_key(study: str) -> str:
    return f"study/{study}"


def supported_key(study: str, horizon: int) -> str:
    return f"{study_key(study)}/supported/{horizon}"


def _score_key(form: str, submission: str, version: int, metric: str) -> str:
    return f"{form}/{submission}/{version}/{metric}"


def _pairing_keys(rows: list[Any]) -> tuple[PairingKey, ...]:
    return tuple(map(PairingKey._make, rows))


def _with_tuples(document: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in document.items()}
