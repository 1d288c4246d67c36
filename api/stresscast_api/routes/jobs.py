"""The job ledger. An admin sees every job, and an account its own."""

from fastapi import Response
from sqlalchemy import Connection

from stresscast_api.http.auth import Account
from stresscast_api.http.changes import AccountChange, AdminChange
from stresscast_api.http.parameters import Count, Name, Paged, Wait
from stresscast_api.http.responses import answer, wait_for
from stresscast_api.http.routing import api_router
from stresscast_api.queries import jobs as queries
from stresscast_api.queries.jobs import view_job
from stresscast_domain.errors import ConflictError
from stresscast_domain.views import JobState, JobView, Page
from stresscast_store import blobs, ledger
from stresscast_store.batches import hold_batch
from stresscast_store.documents import suite_upload_key
from stresscast_store.submissions import get_submission
from stresscast_store.tables import user_blobs

router = api_router("jobs")


@router.get("/jobs")
def list_jobs(
    viewer: Account, paging: Paged, batch: Name | None = None, state: JobState | None = None
) -> Page[JobView]:
    """Jobs, newest first."""
    return queries.list_jobs(viewer, paging, batch, state)


@router.get("/jobs/{job_id}", response_model=JobView)
async def show_job(viewer: Account, job_id: Count, wait: Wait = 0) -> Response:
    """One job."""
    return answer(await wait_for(lambda: queries.show_job(viewer, job_id), wait))


@router.post("/jobs/{job_id}/cancel", response_model=JobView)
def cancel_job(change: AccountChange, job_id: Count) -> Response:
    """Cancel a job, with the other pieces of its submission."""

    def cancel(connection: Connection) -> JobView:
        job = view_job(connection, change.viewer, job_id)
        if not job.may_be_cancelled:
            raise ConflictError("Closing, scoring and deleting cannot be cancelled. To stop a fit, delete its twin.")
        if job.submission and not change.caller.is_admin:
            submission = get_submission(connection, job.submission)
            if submission.is_bound(hold_batch(connection, submission.batch)):
                raise ConflictError("The batch is closing with this submission entered, so it cannot be withdrawn.")
        if not job.pending or not ledger.cancel(connection, job_id):
            raise ConflictError(f"Job {job_id} has already ended.")
        change.audit(connection, "cancel job", job_id)
        return view_job(connection, change.viewer, job_id)

    return change.commit(cancel)


@router.post("/jobs/{job_id}/retry", status_code=202, response_model=JobView)
def retry_job(change: AdminChange, job_id: Count) -> Response:
    """Run a failed or cancelled job again, with the other stopped pieces of its submission.

    A run that ends after its batch has closed is late, and gets no rank.
    """

    def retry(connection: Connection) -> JobView:
        job = view_job(connection, change.viewer, job_id)
        if job.kind.startswith("delete_"):
            raise ConflictError("Ask for the deletion again instead, so that it is checked and confirmed afresh.")
        if job.kind == "fit_twin" and not blobs.exists(connection, user_blobs, suite_upload_key(str(job.batch))):
            raise ConflictError("The twin's series is no longer stored, so its account must upload it again.")
        if not job.may_be_retried or not ledger.retry(connection, job_id):
            raise ConflictError(f"Only a failed or cancelled job can be retried; job {job_id} is {job.state}.")
        change.audit(connection, "retry job", job_id)
        return view_job(connection, change.viewer, job_id)

    return change.commit(retry, 202)
