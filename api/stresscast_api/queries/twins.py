"""Twins, and their likeness to the real series. Only their account sees them, and no admin."""

from dataclasses import replace

import msgspec
from sqlalchemy import Connection, select

from stresscast_api.queries.viewer import AnyRow, AnySelect, Paging, Viewer
from stresscast_domain.errors import NotFoundError
from stresscast_domain.likeness import Likeness, Portrait
from stresscast_domain.views import Page, TwinView
from stresscast_store import blobs, documents, ledger
from stresscast_store.batches import Batch, batch_error, get_batch
from stresscast_store.tables import batches, jobs, suites, twins, user_blobs

_DELETIONS = select(jobs.c.payload).where(ledger.PENDING, jobs.c.kind == "delete_batches")


def list_twins(viewer: Viewer, paging: Paging) -> Page[TwinView]:
    """The caller's twins, newest first, without their portraits."""
    with viewer.database.snapshot() as connection:
        newest_first = _own(viewer).join(batches).order_by(batches.c.created_at.desc())
        return paging.of_rows(connection, newest_first, lambda row: _view(connection, row))


def show_twin(viewer: Viewer, twin_id: str) -> TwinView:
    """One of the caller's twins."""
    with viewer.database.snapshot() as connection:
        return view_twin(connection, viewer, twin_id)


def view_twin(connection: Connection, viewer: Viewer, twin_id: str) -> TwinView:
    """`show_twin`, within a transaction."""
    if (row := connection.execute(_own(viewer).where(twins.c.id == twin_id)).first()) is None:
        raise NotFoundError(f"You have no twin {twin_id!r}.")
    if (twin := _view(connection, row)).likeness is None:
        return twin
    portrait = msgspec.convert(blobs.read(connection, user_blobs, documents.portrait_key(twin_id)), Portrait)
    return replace(twin, likeness=replace(twin.likeness, portrait=portrait))


def likeness_of(viewer: Viewer, batch: Batch) -> Likeness | None:
    """The likeness of the twin that a batch was drawn from, if that is the caller's own."""
    if viewer.name is None or batch.suite_author != viewer.name:
        return None
    offered = select(twins.c.id).join(suites, suites.c.twin == twins.c.id).where(suites.c.name == batch.suite)
    with viewer.database.snapshot() as connection:
        twin_id = batch.name if batch.private else connection.scalar(offered)
        return view_twin(connection, viewer, twin_id).likeness if twin_id else None


def _own(viewer: Viewer) -> AnySelect:
    return select(twins).where(twins.c.account == viewer.require_account().name)


def _view(connection: Connection, row: AnyRow) -> TwinView:
    batch = get_batch(connection, row.id)
    error = None if batch.built else batch_error(connection, batch)
    doomed = {"batch": row.id} in connection.scalars(_DELETIONS).all()
    offers = select(suites.c.name).where(suites.c.twin == row.id).order_by(suites.c.name)
    known = {
        "id": row.id,
        "name": row.name,
        "state": "deleting" if doomed else "ready" if batch.built else "refused" if error else "fitting",
        "error": error,
        "size": row.size,
        "created_at": batch.created_at,
        "offered_as": connection.scalars(offers).all(),
    }
    return msgspec.convert(known | (row.description or {}), TwinView)
