"""Suites and forecasters: the built-in ones that workers announce, and the suites that accounts upload."""

from dataclasses import replace
from typing import Annotated

from fastapi import Query, Response
from sqlalchemy import Connection, select

import stresscast_formats as formats
from stresscast_api.http.auth import Anyone
from stresscast_api.http.changes import AccountChange, Change
from stresscast_api.http.parameters import Name, Paged, SeriesOptions, SuiteName, Text, Wait, refuse_twin_id
from stresscast_api.http.responses import answer, wait_for
from stresscast_api.http.routing import FILE_BODY, api_router
from stresscast_api.queries import catalogue as queries
from stresscast_domain.errors import ConflictError, InvalidInputError
from stresscast_domain.views import ForecasterView, Page, SuiteView
from stresscast_store import blobs, deletion, documents, ledger
from stresscast_store.catalogue import read_catalogue
from stresscast_store.database import insert_if_absent
from stresscast_store.tables import jobs, suites, user_blobs

router = api_router("catalogue")

_MAX_SUITE_BYTES = 16 * 2**20


@router.get("/forecasters")
def list_forecasters(viewer: Anyone, paging: Paged) -> Page[ForecasterView]:
    """The reference forecasters."""
    return queries.list_forecasters(viewer, paging)


@router.get("/suites")
def list_suites(viewer: Anyone, paging: Paged) -> Page[SuiteView]:
    """The built-in suites, then the uploaded ones that you may see."""
    return queries.list_suites(viewer, paging)


@router.get("/suites/{name}", response_model=SuiteView)
async def show_suite(viewer: Anyone, name: Name, wait: Wait = 0) -> Response:
    """One suite."""
    return answer(await wait_for(lambda: queries.show_suite(viewer, name), wait))


@router.post("/suites", status_code=202, response_model=SuiteView, openapi_extra=FILE_BODY)
async def upload_suite(change: AccountChange, name: SuiteName) -> Response:
    """The body is a suite file in TOML or JSON. A worker checks it, and an admin can then draw batches of it."""
    return await change.with_file(lambda file: store_suite(change, name, file, len(file)), max_bytes=_MAX_SUITE_BYTES)


@router.post("/donors", status_code=202, response_model=SuiteView, openapi_extra=FILE_BODY)
async def upload_donor(
    change: AccountChange,
    name: SuiteName,
    options: SeriesOptions,
    column: Text | None = None,
    period: Annotated[int | None, Query(ge=2, le=100_000, description="Rows per season.")] = None,
) -> Response:
    """The body is a real series, whose residuals become a suite's noise. Batches of it publish those residuals."""

    def store(file: bytes) -> Response:
        chosen = replace(options, columns=[column]) if column else options
        series = formats.read_donor(file, chosen, reserve=change.reserve_more)
        if not (season := period or series.period):
            raise InvalidInputError("The file has no timestamps that show its season. Give `period`, in rows.")
        upload = {"values": series.values[:, 0], "filled": series.filled[:, 0], "period": season, "description": ""}
        return store_suite(change, name, upload, series.values.nbytes, [series.reading().summary, *series.notes])

    return await change.with_file(store)


def store_suite(
    change: Change, name: str, upload: object, size: int, notes: list[str] | None = None, twin: str | None = None
) -> Response:
    """Record a suite, which a worker makes from the upload or else from one of the caller's twins."""
    refuse_twin_id(name)

    def store(connection: Connection) -> SuiteView:
        account = change.caller.name
        change.check_quota(connection, size)
        own = select(suites.c.name).join(jobs, jobs.c.id == suites.c.job).where(suites.c.account == account)
        if connection.scalar(own.where(suites.c.name == name, ledger.STOPPED)):
            deletion.delete_suite(connection, name)
        job = ledger.enqueue(connection, "check_suite", "cpu", account, payload={"name": name})
        row = {"name": name, "account": account, "size": size, "job": job, "twin": twin}
        if name in read_catalogue(connection).suites or not insert_if_absent(connection, suites, **row):
            raise ConflictError(f"A suite is already named {name!r}.")
        blobs.write(connection, user_blobs, {documents.suite_upload_key(name): upload})
        change.audit(connection, "upload suite", name)
        return replace(queries.view_suite(connection, change.viewer, name), notes=notes)

    return change.commit(store, 202, wake="cpu")
