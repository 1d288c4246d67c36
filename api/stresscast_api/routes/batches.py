"""Asking for batches, following them, and closing them."""

from dataclasses import dataclass
from datetime import datetime

from fastapi import APIRouter, Response
from sqlalchemy import Connection, func, select

from stresscast_api.batch_requests import (
    BatchOutline,
    Forecasters,
    NewBatch,
    check_forecasters,
    check_outline,
    record_batch,
)
from stresscast_api.http.auth import Admin
from stresscast_api.http.parameters import Body, Name, Paged, Wait
from stresscast_api.http.responses import Page, answer, answer_when, page_of_rows
from stresscast_api.queries.visibility import require_built
from stresscast_api.routes.jobs import JobView, read_job
from stresscast_api.service import Service, TheService
from stresscast_domain.layout import BatchKind, Layout
from stresscast_evaluator.scoring.metrics import metric_choices
from stresscast_evaluator.weights import preset_choices
from stresscast_store import ledger
from stresscast_store.batches import (
    REFERENCE_ACCOUNT,
    SELECT_BATCHES,
    Batch,
    BatchState,
    batch_error,
    closing_together,
    get_batch,
    request_close,
    stopped_scoring,
)
from stresscast_store.catalogue import read_catalogue
from stresscast_store.submissions import SELECT_SUBMISSIONS, Submission, SubmissionState, status_of
from stresscast_store.tables import batches, jobs, submissions

router = APIRouter(prefix="/v1", tags=["batches"])


class MoreForecasters(Body):
    forecasters: Forecasters


@dataclass(frozen=True)
class BatchSummary:
    """`closing` is true from the moment submissions are refused until the results are published."""

    name: str
    suite: str
    kind: BatchKind
    state: BatchState
    closing: bool
    error: str | None
    commitment: str | None
    jobs_pending: int
    jobs_failed: int
    jobs_done: int
    task_count: int | None
    horizons: list[int] | None
    seeds: list[int] | None
    pairs: int | None
    histories: bool
    secret_suite: bool
    plan: str | None
    created_at: datetime
    closes_at: datetime | None
    closed_at: datetime | None


@dataclass(frozen=True)
class ReferenceRun:
    name: str
    submission: str
    state: SubmissionState
    progress: float
    error: str | None


@dataclass(frozen=True)
class BatchView(BatchSummary):
    """`layout`, `metrics` and `weights` are absent until the batch is built, and while its suite is secret."""

    forecasters: list[ReferenceRun]
    layout: Layout | None
    metrics: dict[str, str]
    weights: dict[str, str]


def summarise(connection: Connection, batch: Batch) -> BatchSummary:
    """The jobs are counted before the batch is read again, so that "nothing pending" never shows an earlier state."""
    by_state = select(jobs.c.state, func.count()).where(jobs.c.batch == batch.name).group_by(jobs.c.state)
    counts = dict(connection.execute(by_state).all())
    batch = get_batch(connection, batch.name)
    error = batch_error(connection, batch)
    unbuilt: BatchState = "failed" if error else "building"
    return BatchSummary(
        name=batch.name,
        suite=batch.suite,
        kind=batch.kind,
        state="closed" if batch.closed else "accepting" if batch.built else unbuilt,
        closing=batch.built and not batch.accepting and not batch.closed,
        # A fault in a secret suite is described to the admin alone, by its job.
        error="The batch could not be built; its job says why."
        if error and batch.secret_suite and not batch.built
        else error,
        commitment=batch.commitment,
        jobs_pending=counts.get("queued", 0) + counts.get("running", 0),
        jobs_failed=counts.get("failed", 0) + counts.get("cancelled", 0),
        jobs_done=counts.get("done", 0),
        task_count=batch.task_count,
        horizons=batch.horizons,
        seeds=batch.seeds,
        pairs=batch.pairs,
        histories=batch.histories,
        secret_suite=batch.secret_suite,
        plan=batch.plan,
        created_at=batch.created_at,
        closes_at=batch.closes_at,
        closed_at=batch.closed_at,
    )


@router.post("/batches", status_code=202, response_model=BatchView)
def create_batch(admin: Admin, body: NewBatch, service: TheService) -> Response:
    with service.filing("cpu") as connection:
        record_batch(connection, admin, check_outline(connection, body))
    return answer(_view(service, body.name), 202)


@router.post("/estimates", status_code=202, response_model=JobView)
def estimate_batch(admin: Admin, body: BatchOutline, service: TheService) -> Response:
    """Ask a worker how long a batch's forecasters would take. The job's `result` holds the seconds."""
    with service.database.write() as connection:
        request = check_outline(connection, body)
        catalogue = read_catalogue(connection)
        payload = {name: getattr(request, name) for name in ("suite", "seeds", "pairs", "forecasters")}
        # Only a worker of the `gpu` queue knows the hardware that the neural forecasters would get.
        neural = any(catalogue.named(name)["queue"] == "gpu" for name in request.forecasters)
        queue: ledger.Queue = "gpu" if neural and "gpu" in catalogue.served else "cpu"
        job = read_job(connection, admin, ledger.enqueue(connection, "estimate", queue, admin.name, payload=payload))
    service.notifier.notify(queue)
    return answer(job, 202)


@router.get("/batches", response_model=Page[BatchSummary])
def list_batches(paging: Paged, service: TheService) -> Response:
    query = SELECT_BATCHES.order_by(batches.c.created_at.desc(), batches.c.name)
    with service.database.read() as connection:
        return page_of_rows(connection, query, paging, lambda row: summarise(connection, Batch(*row)))


@router.get("/batches/{name}", response_model=BatchView)
async def show_batch(name: Name, service: TheService, wait: Wait = 0) -> Response:
    return await answer_when(lambda batch: not batch.jobs_pending, lambda: _view(service, name), wait)


@router.post("/batches/{name}/close", status_code=202, response_model=BatchView)
def close_batch(admin: Admin, name: Name, service: TheService) -> Response:
    """Refuse further submissions, score everything, then publish. It cannot be undone."""
    with service.filing("score") as connection:
        batch = require_built(get_batch(connection, name))
        for job in (
            *stopped_scoring(connection, closing_together(connection, batch)),
            *request_close(connection, batch),
        ):
            ledger.retry(connection, job)
        admin.audit(connection, "close batch", name)
    return answer(_view(service, name), 202)


@router.post("/batches/{name}/forecasters", status_code=202, response_model=BatchView)
def add_forecasters(admin: Admin, name: Name, body: MoreForecasters, service: TheService) -> Response:
    """Run more reference forecasters. Those already there are left alone; on a closed batch they are unranked."""
    with service.filing("score") as connection:
        batch = require_built(get_batch(connection, name))
        check_forecasters(read_catalogue(connection), body.forecasters, histories=batch.histories)
        ledger.enqueue(connection, "add_forecasters", "score", admin.name, batch=name, payload=body.model_dump())
        admin.audit(connection, "add forecasters", name, forecasters=body.forecasters)
    return answer(_view(service, name), 202)


def _view(service: Service, name: str) -> BatchView:
    references = SELECT_SUBMISSIONS.where(submissions.c.batch == name, submissions.c.account == REFERENCE_ACCOUNT)
    with service.database.read() as connection:
        summary = summarise(connection, get_batch(connection, name))
        batch = get_batch(connection, name)
        runs = []
        for run in (Submission(*row) for row in connection.execute(references.order_by(submissions.c.number)).all()):
            status = status_of(connection, run, batch)
            runs.append(ReferenceRun(run.model, run.id, status.state, status.progress, status.error))
    layout = service.stored.layout(name) if batch.built and not batch.secret_suite else None
    return BatchView(
        **vars(summary),
        forecasters=runs,
        layout=layout,
        metrics=metric_choices(layout) if layout else {},
        weights=preset_choices(layout) if layout else {},
    )
