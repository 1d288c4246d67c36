"""Suites and forecasters: the built-in ones that workers announce, and the suites that accounts upload."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from sqlalchemy import Connection, delete, select

import stresscast_formats as formats
from stresscast_api.http.auth import Account, Anyone, Caller
from stresscast_api.http.limits import FILE_BODY, check_quota, hold_account
from stresscast_api.http.parameters import Name, Paged, SeriesOptions, SuiteName, Text, Wait
from stresscast_api.http.responses import AnyRow, Page, answer, answer_when, page_of
from stresscast_api.service import Service, TheService
from stresscast_domain.errors import ConflictError, InvalidInputError, NotFoundError
from stresscast_store import blobs, documents, ledger
from stresscast_store.batches import suite_is_published
from stresscast_store.catalogue import read_catalogue
from stresscast_store.database import insert_if_absent, lock
from stresscast_store.tables import batches, jobs, suites, user_blobs

router = APIRouter(prefix="/v1", tags=["catalogue"])

_MAX_SUITE_BYTES = 16 * 2**20

_UPLOADED = select(suites, jobs.c.error, suite_is_published(suites.c.name).label("published")).join(
    jobs, jobs.c.id == suites.c.job
)


@dataclass(frozen=True)
class SuiteView:
    """`state` is checking, ready or refused. An uploaded suite's details join these fields for its author,
    and for everyone once a batch of it shows scores."""

    name: str
    author: str | None = None
    state: str = "ready"
    error: str | None = None


@dataclass(frozen=True)
class ForecasterView:
    """`unavailable` is null, or says why it cannot run and which command mends that."""

    name: str
    protocol: str
    point: str
    description: str
    queue: str
    needs_histories: bool
    reduction: str | None
    unavailable: str | None


@router.get("/forecasters", response_model=Page[ForecasterView])
def list_forecasters(paging: Paged, service: TheService) -> Response:
    with service.database.read() as connection:
        return page_of(list(read_catalogue(connection).forecasters.values()), paging)


@router.get("/suites", response_model=Page[SuiteView])
def list_suites(caller: Anyone, paging: Paged, service: TheService) -> Response:
    with service.database.read() as connection:
        return page_of(list(_visible_suites(connection, caller).values()), paging)


@router.get("/suites/{name}", response_model=SuiteView)
async def show_suite(caller: Anyone, name: Name, service: TheService, wait: Wait = 0) -> Response:
    return await answer_when(lambda suite: suite["state"] != "checking", lambda: _suite(service, caller, name), wait)


@router.post("/suites", status_code=202, response_model=SuiteView, openapi_extra=FILE_BODY)
async def upload_suite(caller: Account, request: Request, service: TheService, name: SuiteName) -> Response:
    """The body is a suite file in TOML or JSON. A worker checks it, and an admin can then draw batches of it."""

    def store(file: bytes) -> Response:
        return answer(_store(service, caller, name, file, len(file)), 202)

    return await service.uploads.take(request, caller.name, store, max_bytes=_MAX_SUITE_BYTES)


@router.post("/donors", status_code=202, response_model=SuiteView, openapi_extra=FILE_BODY)
async def upload_donor(
    caller: Account,
    request: Request,
    service: TheService,
    name: SuiteName,
    options: Annotated[SeriesOptions, Depends()],
    column: Text | None = None,
    start: Text | None = None,
    period: Annotated[int | None, Query(ge=2, le=100_000, description="Rows per season.")] = None,
) -> Response:
    """The body is a real series, whose residuals become a suite's noise. Batches of it publish those residuals."""

    def store(file: bytes) -> Response:
        series = formats.read_donor(file, column=column, start=start, **vars(options))
        if not (season := period or series.period):
            raise InvalidInputError("The file has no timestamps that show its season. Give `period`, in rows.")
        upload = {"values": series.values[:, 0], "period": season, "description": ""}
        return answer({**_store(service, caller, name, upload, series.values.nbytes), "notes": series.notes}, 202)

    return await service.uploads.take(request, caller.name, store)


@router.delete("/suites/{name}", status_code=204)
def delete_suite(caller: Account, name: Name, service: TheService) -> None:
    with service.database.write() as connection:
        lock(connection, f"suite {name}")
        if connection.scalar(select(suites.c.account).where(suites.c.name == name)) != caller.name:
            raise NotFoundError(f"You have uploaded no suite named {name!r}.")
        if batch := connection.scalar(select(batches.c.name).where(batches.c.suite == name).limit(1)):
            raise ConflictError(f"Batch {batch!r} was drawn from this suite, so it stays.")
        _remove(connection, name)
        caller.audit(connection, "delete suite", name)


def _store(service: Service, caller: Caller, name: str, upload: object, size: int) -> dict[str, Any]:
    with service.filing("cpu") as connection:
        hold_account(connection, caller.name)
        check_quota(connection, service.settings, caller.name, size)
        earlier = connection.execute(_UPLOADED.where(suites.c.name == name)).first()
        if earlier and earlier.error and earlier.account == caller.name:
            _remove(connection, name)
        job = ledger.enqueue(connection, "check_suite", "cpu", caller.name, payload={"name": name})
        row = {"name": name, "account": caller.name, "size": size, "job": job}
        if name in read_catalogue(connection).suites or not insert_if_absent(connection, suites, **row):
            raise ConflictError(f"A suite is already named {name!r}.")
        blobs.write(connection, user_blobs, {documents.suite_upload_key(name): upload})
        caller.audit(connection, "upload suite", name)
    return _suite(service, caller, name)


def _remove(connection: Connection, name: str) -> None:
    connection.execute(delete(suites).where(suites.c.name == name))
    blobs.remove(connection, user_blobs, [documents.suite_key(name), documents.suite_upload_key(name)])


def _suite(service: Service, caller: Caller | None, name: str) -> dict[str, Any]:
    with service.database.read() as connection:
        if suite := _visible_suites(connection, caller).get(name):
            return suite
    raise NotFoundError(f"No suite that you may see is named {name!r}.")


def _visible_suites(connection: Connection, caller: Caller | None) -> dict[str, dict[str, Any]]:
    visible = {name: _view(SuiteView(name), suite) for name, suite in read_catalogue(connection).suites.items()}
    for row in connection.execute(_UPLOADED.order_by(suites.c.name)):
        if row.published or (caller and caller.name == row.account):
            visible[row.name] = _view(_outline(row, row.error), row.description or {})
        elif caller and caller.is_admin:
            visible[row.name] = _view(_outline(row, None), {})
    return visible


def _outline(row: AnyRow, error: str | None) -> SuiteView:
    return SuiteView(
        row.name, row.account, "ready" if row.description else "refused" if row.error else "checking", error
    )


def _view(outline: SuiteView, description: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in description.items() if name != "layouts"} | vars(outline)
