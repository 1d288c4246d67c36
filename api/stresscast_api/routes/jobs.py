"""The job ledger. An admin sees every job, and an account its own."""

from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy import Connection, select

from stresscast_api.http.auth import Account, Admin, Caller
from stresscast_api.http.parameters import Count, Name, Paged, Wait
from stresscast_api.http.responses import AnyRow, AnySelect, Page, answer, answer_when, page_of_rows
from stresscast_api.queries.visibility import is_late
from stresscast_api.service import TheService
from stresscast_domain.errors import ConflictError, NotFoundError
from stresscast_store import ledger
from stresscast_store.batches import hold_batch
from stresscast_store.ledger import JobState, Queue
from stresscast_store.submissions import get_submission
from stresscast_store.tables import jobs, submissions

router = APIRouter(prefix="/v1", tags=["jobs"])


@dataclass(frozen=True)
class JobView:
    id: int
    kind: str
    queue: Queue
    account: str
    batch: str | None
    submission: str | None
    model: str | None
    state: JobState
    attempt: int
    progress: float
    result: Any
    error: str | None
    created_at: datetime
    finished_at: datetime | None

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running")


_JOBS = select(*(jobs.c.get(field.name, submissions.c.model) for field in fields(JobView))).outerjoin_from(
    jobs, submissions
)


def read_job(connection: Connection, caller: Caller, job_id: int) -> JobView:
    if row := connection.execute(_visible(caller).where(jobs.c.id == job_id)).first():
        return _view(caller, row)
    raise NotFoundError(f"No job that you may see has the id {job_id}.")


@router.get("/jobs", response_model=Page[JobView])
def list_jobs(
    caller: Account, paging: Paged, service: TheService, batch: Name | None = None, state: JobState | None = None
) -> Response:
    wanted = [column == value for column, value in ((jobs.c.batch, batch), (jobs.c.state, state)) if value]
    query = _visible(caller).where(*wanted).order_by(jobs.c.id.desc())
    with service.database.read() as connection:
        return page_of_rows(connection, query, paging, lambda row: _view(caller, row))


@router.get("/jobs/{job_id}", response_model=JobView)
async def show_job(caller: Account, job_id: Count, service: TheService, wait: Wait = 0) -> Response:
    def look() -> JobView:
        with service.database.read() as connection:
            return read_job(connection, caller, job_id)

    return await answer_when(lambda job: job.ended, look, wait)


@router.post("/jobs/{job_id}/cancel", response_model=JobView)
def cancel_job(caller: Account, job_id: Count, service: TheService) -> Response:
    """Cancel a job, with the other pieces of its submission."""
    with service.database.write() as connection:
        job = read_job(connection, caller, job_id)
        if job.kind in ("close", "score"):
            raise ConflictError("Closing and scoring cannot be cancelled.")
        if job.submission and not caller.is_admin and _is_counted(connection, job.submission):
            raise ConflictError("The batch is closing with this submission counted, so it cannot be withdrawn.")
        if job.ended or not ledger.cancel(connection, job_id):
            raise ConflictError(f"Job {job_id} has already ended.")
        caller.audit(connection, "cancel job", job_id)
        job = read_job(connection, caller, job_id)
    return answer(job)


@router.post("/jobs/{job_id}/retry", status_code=202, response_model=JobView)
def retry_job(admin: Admin, job_id: Count, service: TheService) -> Response:
    """Run a failed or cancelled job again, with the other stopped pieces of its submission."""
    with service.database.write() as connection:
        job = read_job(connection, admin, job_id)
        if job.state not in ("failed", "cancelled") or not ledger.retry(connection, job_id):
            raise ConflictError(f"Only a failed or cancelled job can be retried; job {job_id} is {job.state}.")
        admin.audit(connection, "retry job", job_id)
        job = read_job(connection, admin, job_id)
    service.notifier.notify(job.queue)
    return answer(job, 202)


def _is_counted(connection: Connection, submission_id: str) -> bool:
    submission = get_submission(connection, submission_id)
    batch = hold_batch(connection, submission.batch)
    return batch.kind == "sealed" and batch.cutoff is not None and not is_late(submission, batch)


def _view(caller: Caller, row: AnyRow) -> JobView:
    job = JobView(*row)
    # These failures can quote a secret suite or a private data set.
    if job.error and job.kind in ("check_suite", "study") and job.account != caller.name:
        return replace(job, error="It failed, and only its account is told why.")
    return job


def _visible(caller: Caller) -> AnySelect:
    return _JOBS if caller.is_admin else _JOBS.where(jobs.c.account == caller.name)
