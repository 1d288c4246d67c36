"""Data sets and the channel studies run on them. Both are private to their account, even from an admin."""

import json
import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field
from sqlalchemy import Connection, Table, delete, insert, select

import stresscast_formats as formats
from stresscast_api.http.auth import Account, Caller
from stresscast_api.http.limits import FILE_BODY, check_quota, hold_account
from stresscast_api.http.parameters import Body, Count, Name, Paged, SeriesOptions, Text, Wait, check_model_name
from stresscast_api.http.responses import AnyRow, AnySelect, Page, answer, answer_when, download, page_of_rows
from stresscast_api.routes.downloads import FILE_ANSWER
from stresscast_api.routes.models import onnx_sha256_of
from stresscast_api.service import TheService
from stresscast_domain.errors import InvalidInputError, NotFoundError
from stresscast_store import blobs, documents, ledger
from stresscast_store.ledger import JobState
from stresscast_store.tables import datasets, jobs, studies, user_blobs

router = APIRouter(prefix="/v1", tags=["channel studies"])

_MAX_SETTINGS_DEPTH = 8


class NewStudy(Body):
    """Name a `dataset`, or one of the built-in VAR systems, whose truly needed channels are known."""

    dataset: Name | None = None
    system: Name | None = None
    rows: Annotated[int, Field(ge=1, le=10_000_000)] | None = None
    settings: dict[str, Any] = Field(default_factory=dict, examples=[{"horizons": [96], "split": [8640, 2880, 2880]}])
    model: str | None = Field(None, description="One of your ONNX models, to measure which channels it uses.")


@dataclass(frozen=True)
class DatasetView:
    """`notes` state every rule that was applied in reading the file."""

    id: str
    name: str
    created_at: datetime
    rows: int
    names: list[str]
    step_seconds: float | None
    notes: list[str]


@dataclass(frozen=True)
class StudyView:
    id: str
    dataset: str | None
    system: str | None
    settings: dict[str, Any]
    job: int
    created_at: datetime
    state: JobState
    progress: float
    error: str | None
    study: dict[str, Any] | None = None


_STUDIES = select(
    *studies.c["id", "dataset", "system", "settings", "job", "created_at"], *jobs.c["state", "progress", "error"]
).join(jobs, jobs.c.id == studies.c.job)


@router.post("/datasets", status_code=201, response_model=DatasetView, openapi_extra=FILE_BODY)
async def upload_dataset(
    caller: Account,
    request: Request,
    service: TheService,
    options: Annotated[SeriesOptions, Depends()],
    name: Text = "series",
    columns: Annotated[list[Text] | None, Query(max_length=2000)] = None,
    as_is: bool = False,
) -> Response:
    """The body is a multivariate series: wide or long CSV, headerless text, gzip, Parquet, xlsx or npz."""

    def store(file: bytes) -> DatasetView:
        series = formats.read_series(file, columns=columns, as_is=as_is, **vars(options))
        identity, size = f"d{secrets.token_hex(10)}", series.values.nbytes
        described = {part: getattr(series, part) for part in ("names", "step_seconds", "notes")}
        row = {"id": identity, "name": name, "size": size, "description": {"rows": len(series.values), **described}}
        with service.database.write() as connection:
            hold_account(connection, caller.name)
            check_quota(connection, service.settings, caller.name, size)
            connection.execute(insert(datasets), {"account": caller.name, **row})
            blobs.write(
                connection, user_blobs, {documents.dataset_key(identity): {"values": series.values, **described}}
            )
            caller.audit(connection, "upload data set", identity)
            return _dataset_view(_own(connection, caller, select(datasets), datasets, identity))

    return answer(await service.uploads.take(request, caller.name, store), 201)


@router.get("/datasets", response_model=Page[DatasetView])
def list_datasets(caller: Account, paging: Paged, service: TheService) -> Response:
    own = select(datasets).where(datasets.c.account == caller.name).order_by(datasets.c.created_at.desc())
    with service.database.read() as connection:
        return page_of_rows(connection, own, paging, _dataset_view)


@router.get("/datasets/{dataset_id}", response_model=DatasetView)
def show_dataset(caller: Account, dataset_id: Name, service: TheService) -> Response:
    with service.database.read() as connection:
        return answer(_dataset_view(_own(connection, caller, select(datasets), datasets, dataset_id)))


@router.delete("/datasets/{dataset_id}", status_code=204)
def delete_dataset(caller: Account, dataset_id: Name, service: TheService) -> None:
    """Finished studies of it stay."""
    with service.database.write() as connection:
        _own(connection, caller, select(datasets), datasets, dataset_id)
        connection.execute(delete(datasets).where(datasets.c.id == dataset_id))
        blobs.remove(connection, user_blobs, [documents.dataset_key(dataset_id)])
        caller.audit(connection, "delete data set", dataset_id)


@router.post("/studies", status_code=202, response_model=StudyView)
def start_study(caller: Account, body: NewStudy, service: TheService) -> Response:
    """A worker checks the settings, and a study with bad ones fails at once with the cause."""
    if (body.dataset is None) == (body.system is None) or (body.dataset and body.rows):
        raise InvalidInputError("Name either a `dataset`, or a `system` with its optional `rows`.")
    size = _stored_size(body.settings)
    identity = f"c{secrets.token_hex(10)}"
    with service.filing("cpu") as connection:
        hold_account(connection, caller.name)
        check_quota(connection, service.settings, caller.name, size)
        if body.dataset:
            _own(connection, caller, select(datasets), datasets, body.dataset)
        sha256 = body.model and onnx_sha256_of(connection, caller.name, check_model_name(body.model))
        job = ledger.enqueue(connection, "study", "cpu", caller.name, payload={"study": identity})
        row = {"id": identity, "account": caller.name, "size": size, "job": job, "onnx_sha256": sha256}
        connection.execute(insert(studies), {**row, **body.model_dump(exclude={"model"})})
        caller.audit(connection, "start study", identity)
        view = StudyView(*_own(connection, caller, _STUDIES, studies, identity))
    return answer(view, 202)


@router.get("/studies", response_model=Page[StudyView])
def list_studies(caller: Account, paging: Paged, service: TheService) -> Response:
    own = _STUDIES.where(studies.c.account == caller.name).order_by(studies.c.created_at.desc())
    with service.database.read() as connection:
        return page_of_rows(connection, own, paging, lambda row: StudyView(*row))


@router.get("/studies/{study_id}", response_model=StudyView)
async def show_study(caller: Account, study_id: Name, service: TheService, wait: Wait = 0) -> Response:
    def look() -> StudyView:
        with service.database.snapshot() as connection:
            row = _own(connection, caller, _STUDIES, studies, study_id)
            study = blobs.read(connection, user_blobs, documents.study_key(study_id)) if row.state == "done" else None
        return StudyView(**row._asdict(), study=study)

    return await answer_when(lambda view: view.state not in ("queued", "running"), look, wait)


@router.get("/studies/{study_id}/supported", responses=FILE_ANSWER)
def download_supported_model(caller: Account, study_id: Name, horizon: Count, service: TheService) -> Response:
    """The frozen forecaster with its bounded support, from a study run with `"support": true`."""
    with service.database.snapshot() as connection:
        _own(connection, caller, _STUDIES, studies, study_id)
        if not blobs.exists(connection, user_blobs, key := documents.supported_key(study_id, horizon)):
            raise NotFoundError(f"This study has no supported model for horizon {horizon}.")
        model = blobs.read(connection, user_blobs, key)
    return download(model, f"supported-{horizon}.npz", formats.MEDIA_TYPES["npz"])


@router.delete("/studies/{study_id}", status_code=204)
def delete_study(caller: Account, study_id: Name, service: TheService) -> None:
    with service.database.write() as connection:
        ledger.cancel(connection, _own(connection, caller, _STUDIES, studies, study_id).job)
        connection.execute(delete(studies).where(studies.c.id == study_id))
        connection.execute(delete(user_blobs).where(user_blobs.c.key.startswith(documents.study_key(study_id))))
        caller.audit(connection, "delete study", study_id)


def _own(connection: Connection, caller: Caller, query: AnySelect, table: Table, identity: str) -> AnyRow:
    if row := connection.execute(query.where(table.c.id == identity, table.c.account == caller.name)).first():
        return row
    raise NotFoundError(f"None of your {table.name} has the id {identity!r}.")


def _dataset_view(row: AnyRow) -> DatasetView:
    return DatasetView(row.id, row.name, row.created_at, **row.description)


def _stored_size(settings: dict[str, Any]) -> int:
    level: list[Any] = [settings]
    for _ in range(_MAX_SETTINGS_DEPTH):
        containers = [value.values() if isinstance(value, dict) else value for value in level]
        level = [value for container in containers for value in container if isinstance(value, dict | list)]
    if level:
        raise InvalidInputError(f"`settings` may nest {_MAX_SETTINGS_DEPTH} levels deep.")
    try:
        return len(json.dumps(settings, allow_nan=False, ensure_ascii=False).encode())
    except ValueError as error:
        raise InvalidInputError(f"`settings` must be plain JSON: {error}") from None
