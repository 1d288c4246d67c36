"""Asking for batches, following them, and closing them."""

from datetime import datetime
from functools import partial

from fastapi import Response
from pydantic import Field
from sqlalchemy import Connection, select, update

from stresscast_api.batch_requests import (
    BatchOutline,
    Forecasters,
    NewBatch,
    check_deadline,
    check_forecasters,
    check_outline,
    record_batch,
)
from stresscast_api.http.auth import Anyone
from stresscast_api.http.changes import AdminChange
from stresscast_api.http.parameters import Body, Name, Paged, Wait
from stresscast_api.http.responses import answer, wait_for
from stresscast_api.http.routing import api_router
from stresscast_api.queries import batches as queries
from stresscast_api.queries.arrays import require_built
from stresscast_api.queries.batches import view_batch
from stresscast_api.queries.jobs import has_pending_jobs, view_job
from stresscast_domain.errors import ConflictError
from stresscast_domain.views import BatchSummary, BatchView, JobView, Page, Queue
from stresscast_store import ledger
from stresscast_store.batches import Batch, hold_together, request_close
from stresscast_store.catalogue import read_catalogue
from stresscast_store.database import location
from stresscast_store.tables import batches, jobs

router = api_router("batches")


class MoreForecasters(Body):
    """Reference forecasters to add."""

    forecasters: Forecasters


class Deadline(Body):
    """When a batch closes by itself."""

    closes_at: datetime | None = Field(description="A time without a zone is UTC. With null, only an admin closes it.")


@router.post("/batches", status_code=202, response_model=BatchView)
def create_batch(change: AdminChange, body: NewBatch, only_new: bool = False) -> Response:
    """Have a worker draw a batch and run its reference forecasters.

    If the very same batch exists, the answer is that batch in its present state, or with `only_new` a refusal.
    """

    def create(connection: Connection) -> BatchView:
        is_new = record_batch(connection, change, check_outline(connection, body))
        batch = view_batch(connection, change.viewer, body.name)
        if only_new and not is_new:
            raise ConflictError(
                f"Batch {batch.name!r} exists already, in the state {batch.state!r}. Choose another name, or delete it."
            )
        return batch

    return change.commit(create, 202, wake="cpu")


@router.post("/estimates", status_code=202, response_model=JobView)
def estimate_batch(change: AdminChange, body: BatchOutline) -> Response:
    """Ask a worker how long a batch's forecasters would take. The job's `result` holds the seconds."""

    def enqueue(connection: Connection) -> JobView:
        request, catalogue = check_outline(connection, body), read_catalogue(connection)
        payload = {name: getattr(request, name) for name in ("suite", "seeds", "pairs", "forecasters")}
        # Only a worker of the `gpu` queue knows the hardware that the neural forecasters would get.
        neural = any(catalogue.named(name)["queue"] == "gpu" for name in request.forecasters)
        queue: Queue = "gpu" if neural and "gpu" in catalogue.served else "cpu"
        job = ledger.enqueue(connection, "estimate", queue, change.caller.name, payload=payload)
        return view_job(connection, change.viewer, job)

    return change.commit(enqueue, 202, wake="cpu")


@router.get("/batches")
def list_batches(viewer: Anyone, paging: Paged) -> Page[BatchSummary]:
    """All public batches and those of your twins, newest first."""
    return queries.list_batches(viewer, paging)


@router.get("/batches/{name}", response_model=BatchView)
async def show_batch(viewer: Anyone, name: Name, wait: Wait = 0) -> Response:
    """A batch's state, commitment and reference forecasters."""
    is_busy = partial(has_pending_jobs, viewer, batch=name)
    return answer(await wait_for(lambda: queries.show_batch(viewer, name), wait, is_busy))


@router.post("/batches/{name}/close", status_code=202, response_model=BatchView)
def close_batch(change: AdminChange, name: Name) -> Response:
    """Refuse further submissions, score everything, then publish. It cannot be undone."""

    def close(connection: Connection) -> BatchView:
        batch = require_built(change.viewer.batch_in(connection, name))
        together = hold_together(connection, batch)
        _set(connection, together, home=location(connection))
        scoring = select(jobs.c.id).where(jobs.c.batch.in_([one.name for one in together]), jobs.c.kind == "score")
        for job in (*connection.scalars(scoring.where(ledger.STOPPED)), *request_close(connection, batch)):
            ledger.retry(connection, job)
        change.audit(connection, "close batch", name)
        return view_batch(connection, change.viewer, name)

    return change.commit(close, 202, wake="score")


@router.post("/batches/{name}/resume", response_model=BatchView)
def resume_batch(change: AdminChange, name: Name) -> Response:
    """Let a held batch go on in this copy of the service. Do so only if the original will never run again."""

    def resume(connection: Connection) -> BatchView:
        together = _hold_before_closing(connection, change.viewer.batch_in(connection, name))
        if any(one.overdue for one in together):
            raise ConflictError(f"The deadline of {name!r} has passed. Move it first, or close the batch.")
        _set(connection, together, home=location(connection))
        change.audit(connection, "resume batch", name)
        return view_batch(connection, change.viewer, name)

    return change.commit(resume)


@router.put("/batches/{name}/deadline", response_model=BatchView)
def move_deadline(change: AdminChange, name: Name, body: Deadline) -> Response:
    """Set, move or remove the deadline, for the batch and any that close with it."""

    def move(connection: Connection) -> BatchView:
        together = _hold_before_closing(connection, change.viewer.batch_in(connection, name))
        if any(one.overdue and not one.held for one in together):
            raise ConflictError(f"The deadline of {name!r} has passed, so it is closing.")
        closes_at = body.closes_at and check_deadline(body.closes_at)
        _set(connection, together, closes_at=closes_at)
        for one in together:
            times = {"before": one.closes_at, "after": closes_at}
            change.audit(
                connection, "move deadline", one.name, **{key: time and time.isoformat() for key, time in times.items()}
            )
        return view_batch(connection, change.viewer, name)

    return change.commit(move)


@router.post("/batches/{name}/forecasters", status_code=202, response_model=BatchView)
def add_forecasters(change: AdminChange, name: Name, body: MoreForecasters) -> Response:
    """Run more reference forecasters. Those already there are left alone; on a closed batch they are unranked."""

    def add(connection: Connection) -> BatchView:
        batch = require_built(change.viewer.batch_in(connection, name))
        check_forecasters(read_catalogue(connection), body.forecasters, histories=batch.histories)
        ledger.enqueue(
            connection, "add_forecasters", "score", change.caller.name, batch=name, payload=body.model_dump()
        )
        change.audit(connection, "add forecasters", name, forecasters=body.forecasters)
        return view_batch(connection, change.viewer, name)

    return change.commit(add, 202, wake="score")


def _hold_before_closing(connection: Connection, batch: Batch) -> list[Batch]:
    """Hold a batch and those that close with it, or refuse if their closing has been asked for."""
    together = hold_together(connection, batch)
    closing = select(jobs.c.id).where(jobs.c.batch.in_([one.name for one in together]), jobs.c.kind == "close")
    if connection.scalar(closing.limit(1)) or any(one.cutoff is not None for one in together):
        raise ConflictError(f"Batch {batch.name!r} has begun to close, which cannot be undone.")
    return together


def _set(connection: Connection, together: list[Batch], **values: object) -> None:
    connection.execute(update(batches).where(batches.c.name.in_([one.name for one in together])).values(values))
