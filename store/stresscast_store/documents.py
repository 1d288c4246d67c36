"""Where each stored document lives, and how it becomes a domain type again."""

from typing import Any

import msgspec
from sqlalchemy import Connection

from stresscast_domain.arrays import Draw, Forecasts, SeriesTable, Tasks, Truth
from stresscast_domain.layout import Layout, PairingKey
from stresscast_store import blobs
from stresscast_store.tables import uploads, worker_blobs


def write_draw(connection: Connection, batch: str, draw: Draw, definition: object) -> None:
    """Publish everything about a batch except its truth."""
    documents = {f"layout/{batch}": draw.layout, f"tasks/{batch}": draw.tasks, f"definition/{batch}": definition}
    if draw.histories:
        documents[f"histories/{batch}"] = draw.histories
    if draw.layout.kind == "open":
        documents[f"pairing/{batch}"] = draw.truth.keys
    blobs.write(connection, worker_blobs, documents)


def read_layout(connection: Connection, batch: str) -> Layout:
    return msgspec.convert(blobs.read(connection, worker_blobs, f"layout/{batch}"), Layout)


def read_definition(connection: Connection, batch: str) -> Any:
    return blobs.read(connection, worker_blobs, f"definition/{batch}")


def read_tasks(connection: Connection, batch: str) -> Tasks:
    return Tasks(**_with_tuples(blobs.read(connection, worker_blobs, f"tasks/{batch}")))


def read_histories(connection: Connection, batch: str) -> SeriesTable:
    return SeriesTable(**_with_tuples(blobs.read(connection, worker_blobs, f"histories/{batch}")))


def read_open_pairing(connection: Connection, batch: str) -> tuple[PairingKey, ...]:
    return _pairing_keys(blobs.read(connection, worker_blobs, f"pairing/{batch}"))


def reveal_truth(connection: Connection, batch: str, truth: Truth) -> None:
    blobs.write(connection, worker_blobs, {f"truth/{batch}": truth})


def read_revealed_truth(connection: Connection, batch: str) -> Truth:
    return truth_from(blobs.read(connection, worker_blobs, f"truth/{batch}"))


def truth_from(document: dict[str, Any]) -> Truth:
    return Truth(**{**document, "keys": _pairing_keys(document["keys"])})


def write_forecasts(connection: Connection, submission: str, runs: list[Forecasts], *, uploaded: bool) -> None:
    blobs.write(connection, uploads if uploaded else worker_blobs, {f"forecasts/{submission}": runs})


def read_forecasts(connection: Connection, submission: str, *, uploaded: bool) -> list[Forecasts]:
    runs = blobs.read(connection, uploads if uploaded else worker_blobs, f"forecasts/{submission}")
    return [Forecasts(**_with_tuples(run)) for run in runs]


def write_onnx(connection: Connection, account: str, sha256: str, model: bytes) -> None:
    blobs.write(connection, uploads, {f"onnx/{account}/{sha256}": model})


def read_onnx(connection: Connection, account: str, sha256: str) -> bytes:
    model: bytes = blobs.read(connection, uploads, f"onnx/{account}/{sha256}")
    return model


def suite_key(name: str) -> str:
    """A checked suite's definition, in `user_blobs`."""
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


def _pairing_keys(rows: list[Any]) -> tuple[PairingKey, ...]:
    return tuple(map(PairingKey._make, rows))


def _with_tuples(document: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in document.items()}
