"""Data sets: series that an account uploads to study. They are private to it, even from an admin."""

import secrets
from typing import Annotated

from fastapi import Depends, Query, Response
from sqlalchemy import Connection, insert

import stresscast_formats as formats
from stresscast_api.http.auth import Account
from stresscast_api.http.changes import AccountChange
from stresscast_api.http.parameters import Name, Paged, SeriesOptions, Text
from stresscast_api.http.routing import FILE_BODY, api_router
from stresscast_api.queries import studies as queries
from stresscast_domain.views import DatasetView, Page
from stresscast_store import blobs, documents
from stresscast_store.tables import datasets, user_blobs

router = api_router("channel studies")


@router.post("/datasets", status_code=201, response_model=DatasetView, openapi_extra=FILE_BODY)
async def upload_dataset(
    change: AccountChange,
    options: Annotated[SeriesOptions, Depends()],
    name: Text = "series",
    columns: Annotated[list[Text] | None, Query(max_length=2000)] = None,
    as_is: bool = False,
) -> Response:
    """The body is a multivariate series: wide or long CSV, headerless text, gzip, Parquet, xlsx or npz."""

    def read(file: bytes) -> Response:
        series = formats.read_series(file, columns=columns, as_is=as_is, reserve=change.reserve_more, **vars(options))
        return change.commit(lambda connection: store(connection, series), 201)

    def store(connection: Connection, series: formats.Series) -> DatasetView:
        identity, size = f"d{secrets.token_hex(10)}", series.values.nbytes
        change.check_quota(connection, size)
        described = {part: getattr(series, part) for part in ("names", "step_seconds", "notes")}
        row = {"id": identity, "name": name, "size": size, "description": {"rows": len(series.values), **described}}
        connection.execute(insert(datasets), {"account": change.caller.name, **row})
        blobs.write(connection, user_blobs, {documents.dataset_key(identity): {"values": series.values, **described}})
        change.audit(connection, "upload data set", identity)
        return queries.view_dataset(connection, change.viewer, identity)

    return await change.with_file(read)


@router.get("/datasets")
def list_datasets(viewer: Account, paging: Paged) -> Page[DatasetView]:
    """Your data sets, newest first."""
    return queries.list_datasets(viewer, paging)


@router.get("/datasets/{dataset_id}")
def show_dataset(viewer: Account, dataset_id: Name) -> DatasetView:
    """One of your data sets."""
    return queries.show_dataset(viewer, dataset_id)
