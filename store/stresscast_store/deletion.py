"""Deleting what was stored, and the rules for what must stay.

The API checks a request by these rules. It has no right to remove a submission or a batch, so a worker does that,
and checks again.
"""

from sqlalchemy import ColumnElement, Connection, delete, select

from stresscast_domain.errors import ConflictError
from stresscast_store import blobs, documents, ledger, scores
from stresscast_store.batches import Batch, change_state, find_batches, hold_batch
from stresscast_store.database import lock
from stresscast_store.quota import hold_account
from stresscast_store.submissions import Submission, find_submissions
from stresscast_store.tables import (
    batch_states,
    batches,
    counted,
    datasets,
    jobs,
    models,
    onnx_files,
    plans,
    runs,
    shares,
    studies,
    submissions,
    suites,
    twins,
    uploads,
    user_blobs,
    worker_blobs,
)

_PENDING_DELETIONS = select(jobs.c.payload).where(
    ledger.PENDING, jobs.c.queue == "score", jobs.c.kind.in_(("delete_model", "delete_submission"))
)


def why_submission_stays(submission: Submission, batch: Batch, by_admin: bool) -> str | None:
    """The reason why a submission cannot be deleted on its own, if there is one."""
    if submission.counted:
        return f"It is in the final ranking of batch {batch.name!r}, and goes only with that batch."
    if submission.source in ("oracle", "informed"):
        return f"Other figures are measured against it, so it goes only with batch {batch.name!r}."
    if submission.is_bound(batch) and not by_admin:
        return f"Batch {batch.name!r} has stopped accepting with this submission entered, so it cannot be withdrawn."
    return None


def why_batch_stays(batch: Batch) -> str | None:
    """Deleting one batch of a plan would pick its evidence after the fact."""
    return batch.plan and f"It belongs to the locked plan {batch.plan!r}, and goes only with that plan."


def why_suite_stays(connection: Connection, name: str) -> str | None:
    """The reason why a suite cannot be deleted. No batch can be drawn from it until the transaction ends."""
    lock(connection, f"suite {name}")
    batch = connection.scalar(select(batches.c.name).where(batches.c.suite == name).limit(1))
    return batch and f"Batch {batch!r} was drawn from this suite, so it stays until that batch is deleted."


def is_under_way(connection: Connection, account: str, model: str) -> bool:
    """Whether a worker has yet to delete this model, or one of its submissions."""
    return any((one["account"], one["model"]) == (account, model) for one in connection.scalars(_PENDING_DELETIONS))


def request_tidying(connection: Connection, account: str) -> None:
    """Have a worker delete those of the account's ONNX files that nothing uses any more."""
    ledger.enqueue(connection, "delete_unused_files", "score", account)


def delete_submission(connection: Connection, account: str, model: str, submission: str, by_admin: bool) -> None:
    """Delete one of the account's submissions, or raise the reason why it stays."""
    if reasons := _delete_submissions(
        connection, account, by_admin, submissions.c.model == model, submissions.c.id == submission
    ):
        raise ConflictError(reasons[0])


def delete_model(connection: Connection, account: str, model: str, by_admin: bool) -> None:
    """Delete a model with its ONNX files, and those of its submissions that need not stay."""
    hold_account(connection, account)
    connection.execute(delete(models).where(models.c.account == account, models.c.name == model))
    _delete_submissions(connection, account, by_admin, submissions.c.model == model)


def empty_account(connection: Connection, account: str, by_admin: bool) -> None:
    """Delete all that an account holds, except the entries and suites that batches need."""
    hold_account(connection, account)
    for study in connection.scalars(select(studies.c.id).where(studies.c.account == account)).all():
        delete_study(connection, study)
    for dataset in connection.scalars(select(datasets.c.id).where(datasets.c.account == account)).all():
        delete_dataset(connection, dataset)
    for suite in connection.scalars(select(suites.c.name).where(suites.c.account == account)).all():
        if not why_suite_stays(connection, suite):
            delete_suite(connection, suite)
    connection.execute(delete(models).where(models.c.account == account))
    _delete_submissions(connection, account, by_admin)


def delete_batches(connection: Connection, which: ColumnElement[bool]) -> None:
    """Delete batches with every submission to them. The caller removes their keys and truths from the vault."""
    for batch in find_batches(connection, which):
        # Jobs go first, as a job that is committing holds its own row and then wants the batch.
        connection.execute(delete(jobs).where(jobs.c.batch == batch.name))
        hold_batch(connection, batch.name, exclusive=True)
        for submission in (entered := find_submissions(connection, submissions.c.batch == batch.name)):
            _remove_submission(connection, submission)
        for account in {one.account for one in entered if one.source == "onnx"}:
            request_tidying(connection, account)
        blobs.remove(connection, worker_blobs, documents.batch_keys(batch.name))
        scores.remove_shared(connection, batch.name)
        if batch.private:
            _delete_twin(connection, batch.name)
        connection.execute(delete(batch_states).where(batch_states.c.batch == batch.name))
        connection.execute(delete(batches).where(batches.c.name == batch.name))


def delete_plan(connection: Connection, name: str) -> None:
    """Delete a plan whose batches are gone."""
    connection.execute(delete(plans).where(plans.c.name == name))


def delete_suite(connection: Connection, name: str) -> None:
    """Delete an uploaded suite, and stop its check if that is still to come."""
    for job in connection.scalars(delete(suites).where(suites.c.name == name).returning(suites.c.job)).all():
        ledger.cancel(connection, job)
    blobs.remove(connection, user_blobs, [documents.suite_key(name), documents.suite_upload_key(name)])


def delete_dataset(connection: Connection, dataset: str) -> None:
    """Delete a data set. Finished studies of it stay."""
    connection.execute(delete(datasets).where(datasets.c.id == dataset))
    blobs.remove(connection, user_blobs, [documents.dataset_key(dataset)])


def delete_study(connection: Connection, study: str) -> None:
    """Delete a study with its results, and stop it if it has not ended."""
    for row in connection.execute(select(studies).where(studies.c.id == study)).all():
        ledger.cancel(connection, row.job)
        if row.onnx_sha256:
            request_tidying(connection, row.account)
    connection.execute(delete(studies).where(studies.c.id == study))
    blobs.remove_under(connection, user_blobs, documents.study_key(study))


def delete_unused_files(connection: Connection, account: str) -> None:
    """Delete those of the account's ONNX files that no model, submission or study has."""
    hold_account(connection, account)
    pins = (models.c.onnx_sha256, studies.c.onnx_sha256, submissions.c.sha256)
    used = {sha256 for pin in pins for sha256 in connection.scalars(select(pin).where(pin.table.c.account == account))}
    own = onnx_files.c.account == account
    for sha256 in set(connection.scalars(select(onnx_files.c.sha256).where(own))) - used:
        connection.execute(delete(onnx_files).where(own, onnx_files.c.sha256 == sha256))
        blobs.remove(connection, uploads, [documents.onnx_key(account, sha256)])


def _delete_twin(connection: Connection, twin: str) -> None:
    """Delete what a twin has besides its batch, and withdraw those of its offers that no admin has taken up."""
    for suite in connection.scalars(select(suites.c.name).where(suites.c.twin == twin)).all():
        if not why_suite_stays(connection, suite):
            delete_suite(connection, suite)
    connection.execute(delete(twins).where(twins.c.id == twin))
    keys = [documents.suite_key(twin), documents.suite_upload_key(twin), documents.portrait_key(twin)]
    blobs.remove(connection, user_blobs, keys)


def _delete_submissions(connection: Connection, account: str, by_admin: bool, *which: ColumnElement[bool]) -> list[str]:
    """Delete those that need not stay, and return the reason for each of the others."""
    hold_account(connection, account)
    own, reasons = (submissions.c.account == account, *which), []
    for name in sorted(connection.scalars(select(submissions.c.batch).where(*own).distinct())):
        batch = hold_batch(connection, name)
        for submission in find_submissions(connection, submissions.c.batch == name, *own):
            if reason := why_submission_stays(submission, batch, by_admin):
                reasons.append(reason)
            else:
                _remove_submission(connection, submission)
        change_state(connection, name)
    delete_unused_files(connection, account)
    return reasons


def _remove_submission(connection: Connection, submission: Submission) -> None:
    for table in (jobs, counted, shares, runs):
        connection.execute(delete(table).where(table.c.submission == submission.id))
    scores.remove_result(connection, submission.batch, submission.id)
    blobs.remove(connection, *documents.forecasts_place(submission.id, submission.source))
    if submission.source == "forecaster":
        blobs.remove_under(connection, worker_blobs, documents.pieces_key(submission.id))
    connection.execute(delete(submissions).where(submissions.c.id == submission.id))
