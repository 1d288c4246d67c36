"""Where each stored document lives, and how it becomes a domain type again."""

from dataclasses import replace
from typing import Any, Literal, get_args

import msgspec
from sqlalchemy import Connection, Table

from stresscast_domain.arrays import Draw, Forecasts, SeriesTable, Tasks, Truth
from stresscast_domain.calendar import Calendar
from stresscast_domain.layout import Layout, PairingKey
from stresscast_domain.views import Source
from stresscast_store import blobs
from stresscast_store.tables import uploads, worker_blobs

BatchDocument = Literal["layout", "definition", "tasks", "histories", "pairing", "truth"]


def batch_key(document: BatchDocument, batch: str) -> str:
    """The key of one of a batch's public documents, in `worker_blobs`."""
    return f"{document}/{batch}"


def batch_keys(batch: str) -> list[str]:
    """The keys of all that a batch can have."""
    return [batch_key(document, batch) for document in get_args(BatchDocument)]


def write_draw(connection: Connection, batch: str, draw: Draw, definition: object) -> None:
    """Publish everything about a batch except its truth."""
    parts: dict[BatchDocument, object] = {"layout": draw.layout, "tasks": draw.tasks, "definition": definition}
    if draw.histories:
        parts["histories"] = draw.histories
    if draw.layout.kind == "open":
        parts["pairing"] = draw.truth.keys
    blobs.write(connection, worker_blobs, {batch_key(name, batch): part for name, part in parts.items()})


def read_layout(connection: Connection, batch: str) -> Layout:
    """A built batch's layout."""
    return msgspec.convert(_read(connection, "layout", batch), Layout)


def read_definition(connection: Connection, batch: str) -> Any:
    """The definition of the suite that a batch was drawn from."""
    return _read(connection, "definition", batch)


def read_tasks(connection: Connection, batch: str) -> Tasks:
    """A built batch's tasks."""
    return Tasks(**_table_fields(_read(connection, "tasks", batch)))


def read_histories(connection: Connection, batch: str) -> SeriesTable:
    """The training histories of a batch that serves them."""
    return SeriesTable(**_table_fields(_read(connection, "histories", batch)))


def read_open_pairing(connection: Connection, batch: str) -> tuple[PairingKey, ...]:
    """The pairing keys of an open batch, which are public from the start."""
    return _pairing_keys(_read(connection, "pairing", batch))


def reveal_truth(connection: Connection, batch: str, truth: Truth) -> None:
    """Copy a closing batch's truth to where the API can read it."""
    blobs.write(connection, worker_blobs, {batch_key("truth", batch): truth})


def read_revealed_truth(connection: Connection, batch: str) -> Truth:
    """A closed batch's truth."""
    return truth_from(_read(connection, "truth", batch))


def truth_from(document: dict[str, Any]) -> Truth:
    """The truth in a stored document."""
    return Truth(**{**document, "keys": _pairing_keys(document["keys"])})


def forecasts_place(submission: str, source: Source) -> tuple[Table, tuple[str, str]]:
    """The table of a submission's forecasts, which an account sent or a worker made, and the keys of their two parts.

    The quantiles are the second, so that points can be read alone. Release 0.1.0 kept everything in the first.
    """
    key = f"forecasts/{submission}"
    return uploads if source == "forecasts" else worker_blobs, (key, f"{key}/quantiles")


def forecasts_size(connection: Connection, submission: str, source: Source) -> int:
    """The bytes of a submission's stored forecasts."""
    table, keys = forecasts_place(submission, source)
    return blobs.size(connection, table, *keys)


def write_forecasts(connection: Connection, submission: str, source: Source, runs: list[Forecasts]) -> None:
    """Store a submission's forecasts, one run for each training seed."""
    table, (points, quantiles) = forecasts_place(submission, source)
    parts: dict[str, object] = {points: [replace(run, quantiles={}) for run in runs]}
    if runs[0].levels:
        parts[quantiles] = [run.quantiles for run in runs]
    blobs.write(connection, table, parts)


def read_forecasts(connection: Connection, submission: str, source: Source, quantiles: bool = True) -> list[Forecasts]:
    """What `write_forecasts` stored. Without `quantiles`, the runs may lack theirs."""
    table, keys = forecasts_place(submission, source)
    runs = [Forecasts(**_with_tuples(run)) for run in blobs.read(connection, table, keys[0])]
    if not quantiles or not runs[0].levels or runs[0].quantiles:
        return runs
    return [replace(run, quantiles=own) for run, own in zip(runs, blobs.read(connection, table, keys[1]), strict=True)]


def pieces_key(submission: str) -> str:
    """The folder, in `worker_blobs`, of a reference forecaster's pieces until they are put together."""
    return f"piece/{submission}"


def onnx_key(account: str, sha256: str) -> str:
    """An uploaded model's bytes, in `uploads`."""
    return f"onnx/{account}/{sha256}"


def suite_key(name: str) -> str:
    """A checked suite's definition, in `user_blobs`."""
    return f"suite/{name}"


def suite_upload_key(name: str) -> str:
    """A suite file, or the series of a donor or a twin, until a worker has checked it."""
    return f"suite-upload/{name}"


def portrait_key(twin: str) -> str:
    """The rows that are shown beside a twin, in `user_blobs`. Its other documents have the keys of a suite."""
    return f"portrait/{twin}"


def dataset_key(dataset: str) -> str:
    """A data set's values, in `user_blobs`."""
    return f"dataset/{dataset}"


def study_key(study: str) -> str:
    """A study's results, in `user_blobs`."""
    return f"study/{study}"


def supported_key(study: str, horizon: int) -> str:
    """A model that a study trained, in `user_blobs`."""
    return f"{study_key(study)}/supported/{horizon}"


def _read(connection: Connection, document: BatchDocument, batch: str) -> Any:
    return blobs.read(connection, worker_blobs, batch_key(document, batch))


def _pairing_keys(rows: list[Any]) -> tuple[PairingKey, ...]:
    return tuple(map(PairingKey._make, rows))


def _table_fields(document: dict[str, Any]) -> dict[str, Any]:
    return _with_tuples(document) | {"calendar": msgspec.convert(document.get("calendar", {}), Calendar)}


def _with_tuples(document: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in document.items()}
