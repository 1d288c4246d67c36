"""A batch's files: tasks, histories, a sample submission and, once it has closed, everything else."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Response

import stresscast_formats as formats
from stresscast_api.http.auth import DOWNLOAD_TURN
from stresscast_api.http.parameters import Name
from stresscast_api.http.responses import answer, download
from stresscast_api.queries.visibility import require_built
from stresscast_api.service import Service, TheService
from stresscast_domain.errors import ConflictError, NotFoundError
from stresscast_domain.layout import BatchKind, Layout
from stresscast_store import documents
from stresscast_store.batches import Batch

router = APIRouter(prefix="/v1", tags=["downloads"], dependencies=[DOWNLOAD_TURN])

FILE_ANSWER: dict[int | str, dict[str, Any]] = {200: {"content": {kind: {} for kind in formats.MEDIA_TYPES.values()}}}


@dataclass(frozen=True)
class Revelation:
    """All that is needed to draw the batch again. `key` is hexadecimal, and null for an open batch."""

    name: str
    kind: BatchKind
    commitment: str | None
    key: str | None
    generators_version: str | None
    definition: dict[str, Any]
    seeds: list[int] | None
    pairs: int | None
    histories: bool
    layout: Layout


@router.get("/batches/{name}/tasks", responses=FILE_ANSWER)
def download_tasks(
    name: Name, service: TheService, format: formats.DownloadFormat = "json", style: formats.Style = "nixtla"
) -> Response:
    """As JSON: `{"horizons", "tasks": [{"id", "context", "horizon"}]}`. `style` sets a table's columns."""
    require_built(service.batch(name))
    return _file(name, "tasks", format, formats.stream_tasks(service.stored.tasks(name), format, style=style))


@router.get("/batches/{name}/histories", responses=FILE_ANSWER)
def download_histories(
    name: Name, service: TheService, format: formats.DownloadFormat = "json", style: formats.Style = "nixtla"
) -> Response:
    """The training histories that the tasks' `history` ids name."""
    if not require_built(service.batch(name)).histories:
        raise NotFoundError(f"Batch {name!r} serves no training histories.")
    histories = service.stored.histories(name)
    return _file(name, "histories", format, formats.stream_histories(histories, format, style=style))


@router.get("/batches/{name}/sample", responses=FILE_ANSWER)
def download_sample_submission(name: Name, service: TheService, format: formats.DownloadFormat = "json") -> Response:
    """A complete submission that repeats each context's last value."""
    require_built(service.batch(name))
    return _file(name, "sample", format, formats.stream_sample(service.stored.tasks(name), format))


@router.get("/batches/{name}/revelation", response_model=Revelation)
def show_revelation(name: Name, service: TheService) -> Response:
    batch = _closed(service, name)
    with service.database.read() as connection:
        definition = documents.read_definition(connection, name)
    return answer(
        Revelation(
            name=name,
            kind=batch.kind,
            commitment=batch.commitment,
            key=batch.revealed_key,
            generators_version=batch.generators_version,
            definition=definition,
            seeds=batch.seeds,
            pairs=batch.pairs,
            histories=batch.histories,
            layout=service.stored.layout(name),
        )
    )


@router.get("/batches/{name}/truth", responses=FILE_ANSWER)
def download_truth(name: Name, service: TheService) -> Response:
    """A closed batch's pairing keys, futures and oracle moments, as npz."""
    _closed(service, name)
    return _file(name, "truth", "npz", iter([formats.write_truth(service.stored.revealed_truth(name))]))


def _closed(service: Service, name: str) -> Batch:
    if not (batch := service.batch(name)).closed:
        raise ConflictError(f"Batch {name!r} keeps its key and its oracle until it closes.")
    return batch


def _file(batch: str, what: str, format: formats.Format, parts: Iterator[bytes]) -> Response:
    return download(parts, f"{batch}-{what}.{format}", formats.MEDIA_TYPES[format])
