"""Data sets: series that an account uploads to study. They are private to it, even from an admin."""

import secrets
from dataclasses import asdict

import msgspec
from fastapi import Response
from sqlalchemy import Connection, insert

import stresscast_formats as formats
from stresscast_api.http.auth import Account
from stresscast_api.http.changes import AccountChange
from stresscast_api.http.parameters import Name, Paged, SeriesOptions, Text
from stresscast_api.http.responses import answer
from stresscast_api.http.routing import FILE_BODY, api_router
from stresscast_api.queries import studies as queries
from stresscast_domain.reading import Reading
from stresscast_domain.recording import Recording
from stresscast_domain.views import DatasetView, Page
from stresscast_store import blobs, documents
from stresscast_store.tables import datasets, user_blobs

router = api_router("channel studies")


@router.post(
    "/datasets",
    status_code=201,
    response_model=DatasetView,
    responses={200: {"model": Reading}},
    openapi_extra=FILE_BODY,
)
async def upload_dataset(
    change: AccountChange, options: SeriesOptions, name: Text = "series", dry_run: bool = False
) -> Response:
    """The body is a multivariate series: wide or long CSV, headerless text, gzip, Parquet, xlsx, npz or .tsf.

    With `dry_run`, nothing is stored, and the answer says how the file is read.
    """

    def read(file: bytes) -> Response:
        recording = formats.read_series(file, options, reserve=change.reserve_more)
        if dry_run:
            return answer(recording.reading())
        return change.commit(lambda connection: store(connection, recording), 201)

    def store(connection: Connection, recording: Recording) -> DatasetView:
        identity, reading = f"d{secrets.token_hex(10)}", recording.reading()
        size = recording.values.nbytes + recording.filled.nbytes + len(msgspec.json.encode(reading))
        size += reading.rows * len(recording.categories)
        change.check_quota(connection, size)
        described = {"names": recording.names, "step_seconds": recording.step_seconds}
        description = {"rows": reading.rows, "notes": reading.notes, "reading": asdict(reading), **described}
        description["categories"] = tuple(recording.categories)
        row = {"id": identity, "account": change.caller.name, "name": name, "size": size, "description": description}
        connection.execute(insert(datasets), row)
        notes = (reading.summary, *reading.notes)
        document: dict[str, object] = {
            "values": recording.values,
            "filled": recording.filled,
            "notes": notes,
            **described,
        }
        document["categories"] = recording.categories
        blobs.write(connection, user_blobs, {documents.dataset_key(identity): document})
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
