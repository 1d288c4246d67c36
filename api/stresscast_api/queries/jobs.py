"""The job ledger. An admin sees every job, and an account its own."""

from dataclasses import fields, replace

from sqlalchemy import Connection, bindparam, exists, select

from stresscast_api.queries.viewer import AnyRow, AnySelect, Paging, Viewer
from stresscast_domain.errors import NotFoundError
from stresscast_domain.views import JobState, JobView, Page
from stresscast_store.ledger import PENDING
from stresscast_store.tables import batches, jobs, submissions

_COLUMNS = (jobs.c.get(field.name, submissions.c.model) for field in fields(JobView))
_JOBS = select(*_COLUMNS, batches.c.private).select_from(
    jobs.outerjoin(submissions).outerjoin(batches, batches.c.name == jobs.c.batch)
)
_ANY_PENDING = select(
    exists().where(jobs.c.batch == bindparam("batch"), PENDING)
    | exists().where(jobs.c.submission == bindparam("submission"), PENDING)
)


def list_jobs(viewer: Viewer, paging: Paging, batch: str | None = None, state: JobState | None = None) -> Page[JobView]:
    """The jobs that the caller may see, newest first."""
    wanted = [column == value for column, value in ((jobs.c.batch, batch), (jobs.c.state, state)) if value]
    query = _visible(viewer).where(*wanted).order_by(jobs.c.id.desc())
    with viewer.database.read() as connection:
        return paging.of_rows(connection, query, lambda row: _view(viewer, row))


def show_job(viewer: Viewer, job_id: int) -> JobView:
    """One job that the caller may see."""
    with viewer.database.read() as connection:
        return view_job(connection, viewer, job_id)


def view_job(connection: Connection, viewer: Viewer, job_id: int) -> JobView:
    """`show_job`, within a transaction."""
    if row := connection.execute(_visible(viewer).where(jobs.c.id == job_id)).first():
        return _view(viewer, row)
    raise NotFoundError(f"No job that you may see has the id {job_id}.")


def has_pending_jobs(viewer: Viewer, batch: str | None = None, submission: str | None = None) -> bool:
    """Whether any job of a batch, or of a submission, has yet to end. Ask once the caller has been shown it."""
    with viewer.database.read() as connection:
        return bool(connection.scalar(_ANY_PENDING, {"batch": batch, "submission": submission}))


def _view(viewer: Viewer, row: AnyRow) -> JobView:
    job, withheld = JobView(*row[:-1]), "It failed, and only its account is told why."
    if row.private and job.account != viewer.name:
        return replace(job, model=None, error=job.error if job.pending else job.error and withheld)
    # These failures can quote a secret suite or a private data set.
    if job.state == "failed" and job.kind in ("check_suite", "study") and job.account != viewer.name:
        return replace(job, error=withheld)
    return job


def _visible(viewer: Viewer) -> AnySelect:
    return _JOBS if viewer.is_admin else _JOBS.where(jobs.c.account == viewer.require_account().name)
