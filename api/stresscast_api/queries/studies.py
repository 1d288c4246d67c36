"""Data sets and the channel studies run on them. Both are private to their account, even from an admin."""

import msgspec
from sqlalchemy import Connection, Table, select

from stresscast_api.queries.viewer import AnyRow, AnySelect, Paging, Viewer
from stresscast_domain.errors import NotFoundError
from stresscast_domain.reading import Reading
from stresscast_domain.study import Study
from stresscast_domain.views import DatasetView, Page, StudyView
from stresscast_store import blobs, documents
from stresscast_store.tables import datasets, jobs, studies, user_blobs

_STUDIES = select(
    *studies.c["id", "dataset", "system", "settings", "job", "created_at"], *jobs.c["state", "progress", "error"]
).join(jobs, jobs.c.id == studies.c.job)
# A stored number has nine bytes, and takes about this many times that as an object and then as JSON.
_GROWTH = 10


def list_datasets(viewer: Viewer, paging: Paging) -> Page[DatasetView]:
    """The caller's data sets, newest first."""
    own = select(datasets).where(datasets.c.account == viewer.require_account().name)
    own = own.order_by(datasets.c.created_at.desc())
    with viewer.database.read() as connection:
        viewer.reserve_for_json(connection, paging.of_query(own.with_only_columns(datasets.c.description)))
        return paging.of_rows(connection, own, _dataset_view)


def show_dataset(viewer: Viewer, dataset: str) -> DatasetView:
    """One of the caller's data sets."""
    with viewer.database.read() as connection:
        return view_dataset(connection, viewer, dataset)


def view_dataset(connection: Connection, viewer: Viewer, dataset: str) -> DatasetView:
    """`show_dataset`, within a transaction."""
    return _dataset_view(_own(connection, viewer, select(datasets), datasets, dataset))


def list_studies(viewer: Viewer, paging: Paging) -> Page[StudyView]:
    """The caller's studies, newest first, without their results."""
    own = _STUDIES.where(studies.c.account == viewer.require_account().name).order_by(studies.c.created_at.desc())
    with viewer.database.read() as connection:
        viewer.reserve_for_json(connection, paging.of_query(own.with_only_columns(studies.c.settings)))
        return paging.of_rows(connection, own, lambda row: StudyView(*row))


def show_study(viewer: Viewer, study: str) -> StudyView:
    """One of the caller's studies, with its results once it is done."""
    with viewer.database.snapshot() as connection:
        return view_study(connection, viewer, study)


def view_study(connection: Connection, viewer: Viewer, study: str) -> StudyView:
    """`show_study`, within a transaction."""
    row = _own(connection, viewer, _STUDIES, studies, study)
    if row.state != "done":
        return StudyView(*row)
    viewer.reserve("the study", _GROWTH * blobs.size(connection, user_blobs, documents.study_key(study)), or_all=True)
    results = msgspec.convert(blobs.read(connection, user_blobs, documents.study_key(study)), Study)
    return StudyView(**row._asdict(), study=results)


def read_supported_model(viewer: Viewer, study: str, horizon: int) -> bytes:
    """The file of a model that one of the caller's studies trained."""
    with viewer.database.snapshot() as connection:
        _own(connection, viewer, _STUDIES, studies, study)
        if not (size := blobs.size(connection, user_blobs, key := documents.supported_key(study, horizon))):
            raise NotFoundError(f"This study has no supported model for horizon {horizon}.")
        viewer.reserve("the model", 3 * size, or_all=True)
        model: bytes = blobs.read(connection, user_blobs, key)
    return model


def _own(connection: Connection, viewer: Viewer, query: AnySelect, table: Table, identity: str) -> AnyRow:
    own = (table.c.id == identity, table.c.account == viewer.require_account().name)
    if row := connection.execute(query.where(*own)).first():
        return row
    raise NotFoundError(f"None of your {table.name} has the id {identity!r}.")


def _dataset_view(row: AnyRow) -> DatasetView:
    reading = msgspec.convert(row.description.get("reading"), Reading | None)
    return DatasetView(row.id, row.name, row.created_at, **row.description | {"reading": reading})
