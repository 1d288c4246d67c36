"""Deleting what was stored, by its owner or an admin. Every deletion is audited, and none can be undone.

What a ranking could rest on is removed by a worker, since the API has no right to. Those routes answer with the job.
"""

from typing import Annotated

from anyio import from_thread
from fastapi import Query, Response
from sqlalchemy import Column, Connection, delete, select, update

from stresscast_api.http.changes import AccountChange, AdminChange, Change
from stresscast_api.http.parameters import Name, Text
from stresscast_api.http.routing import api_router
from stresscast_api.queries.accounts import find_model, require_manager
from stresscast_api.queries.jobs import view_job
from stresscast_api.queries.submissions import SubmissionReader
from stresscast_domain.errors import ConflictError, ForbiddenError, InvalidInputError, NotFoundError
from stresscast_domain.views import JobView
from stresscast_store import deletion, ledger
from stresscast_store.batches import ADMIN_ACCOUNT
from stresscast_store.clock import now
from stresscast_store.tables import accounts, answers, datasets, plans, studies, suites, tokens, twins

router = api_router("deleting")

Confirm = Annotated[Text | None, Query(description="The name or id of what is deleted, once more.")]


@router.delete("/submissions/{submission_id}", status_code=202, response_model=JobView)
def delete_submission(change: AccountChange, submission_id: Name, confirm: Confirm = None) -> Response:
    """Delete a submission with its forecasts and scores. One in a closed ranking goes only with its batch."""

    def ask(connection: Connection) -> JobView:
        submission, batch = SubmissionReader(change.viewer, submission_id).find(connection)
        if not change.viewer.manages(submission.account):
            raise ForbiddenError("Only a submission's account or an admin may delete it.")
        _refuse_if(deletion.why_submission_stays(submission, batch, change.caller.is_admin))
        # Admins read the audit log, and what runs on a twin is private.
        detail = {} if batch.private else {"batch": batch.name, "model": submission.model}
        _record(connection, change, "submission", submission_id, confirm, **detail)
        return _enqueue_for(
            connection,
            change,
            "delete_submission",
            submission.account,
            model=submission.model,
            submission=submission_id,
        )

    return change.commit(ask, 202, wake="score")


@router.delete("/models", status_code=202, response_model=JobView)
def delete_model(change: AccountChange, model: Text, account: Name | None = None, confirm: Confirm = None) -> Response:
    """Delete a model with its ONNX files and submissions, except those in a closed ranking. `account` is for admins."""
    owner = account or change.caller.name

    def ask(connection: Connection) -> JobView:
        require_manager(connection, change.viewer, owner)
        if not find_model(connection, owner, model):
            raise NotFoundError(f"Account {owner!r} has no model named {model!r}.")
        _record(connection, change, "model", model, confirm, account=owner)
        return _enqueue_for(connection, change, "delete_model", owner, model=model)

    return change.commit(ask, 202, wake="score")


@router.delete("/accounts/{name}", status_code=202, response_model=JobView)
def delete_account(change: AccountChange, name: Name, confirm: Confirm = None) -> Response:
    """Shut an account at once, and delete all that it holds except what batches need. Its name stays taken."""

    def shut(connection: Connection) -> JobView:
        require_manager(connection, change.viewer, name)
        _refuse_if(name == ADMIN_ACCOUNT and "The first admin's account stays, since its token is a setting.")
        _record(connection, change, "account", name, confirm)
        connection.execute(update(accounts).where(accounts.c.name == name).values(deleted_at=now()))
        live = update(tokens).where(tokens.c.account == name, tokens.c.revoked_at.is_(None))
        connection.execute(live.values(revoked_at=now()))
        connection.execute(delete(answers).where(answers.c.account == name))
        return _enqueue_for(connection, change, "delete_account", name)

    response = change.commit(shut, 202, wake="score")
    from_thread.run_sync(change.service.recent_tokens.clear)
    return response


@router.delete("/batches/{name}", status_code=202, response_model=JobView)
def delete_batch(change: AdminChange, name: Name, confirm: Confirm = None) -> Response:
    """Delete a batch with its key, its ranking and every submission to it. A plan's batch goes only with its plan."""

    def ask(connection: Connection) -> JobView:
        _refuse_if(deletion.why_batch_stays(batch := change.viewer.batch_in(connection, name)))
        _record(connection, change, "batch", name, confirm, commitment=batch.commitment)
        return _enqueue(connection, change, "delete_batches", batch=name)

    return change.commit(ask, 202, wake="score")


@router.delete("/twins/{twin_id}", status_code=202, response_model=JobView)
def delete_twin(change: AccountChange, twin_id: Name, confirm: Confirm = None) -> Response:
    """Delete a twin with its batch, your submissions to that, and any offer of it that no batch was drawn from."""

    def ask(connection: Connection) -> JobView:
        owner = _owner_of(connection, change, "twin", twins.c.id, twin_id)
        _record(connection, change, "twin", twin_id, confirm, account=owner)
        return _enqueue(connection, change, "delete_batches", batch=twin_id)

    return change.commit(ask, 202, wake="score")


@router.delete("/plans/{name}", status_code=202, response_model=JobView)
def delete_plan(change: AdminChange, name: Name, confirm: Confirm = None) -> Response:
    """Delete a plan with all its batches."""

    def ask(connection: Connection) -> JobView:
        if not (sha256 := connection.scalar(select(plans.c.sha256).where(plans.c.name == name))):
            raise NotFoundError(f"No plan is named {name!r}.")
        _record(connection, change, "plan", name, confirm, sha256=sha256)
        return _enqueue(connection, change, "delete_batches", plan=name)

    return change.commit(ask, 202, wake="score")


@router.delete("/suites/{name}", status_code=204)
def delete_suite(change: AccountChange, name: Name, confirm: Confirm = None) -> Response:
    """Delete an uploaded suite from which no batch is drawn. `confirm` may be left out."""

    def remove(connection: Connection) -> None:
        _record_own(connection, change, "suite", suites.c.name, name, confirm)
        _refuse_if(deletion.why_suite_stays(connection, name))
        deletion.delete_suite(connection, name)

    return change.commit(remove, 204)


@router.delete("/datasets/{dataset_id}", status_code=204)
def delete_dataset(change: AccountChange, dataset_id: Name, confirm: Confirm = None) -> Response:
    """Delete a data set. Finished studies of it stay. `confirm` may be left out."""

    def remove(connection: Connection) -> None:
        _record_own(connection, change, "data set", datasets.c.id, dataset_id, confirm)
        deletion.delete_dataset(connection, dataset_id)

    return change.commit(remove, 204)


@router.delete("/studies/{study_id}", status_code=204)
def delete_study(change: AccountChange, study_id: Name, confirm: Confirm = None) -> Response:
    """Delete a study, and stop it if it has not ended. `confirm` may be left out."""

    def remove(connection: Connection) -> None:
        _record_own(connection, change, "study", studies.c.id, study_id, confirm)
        deletion.delete_study(connection, study_id)

    return change.commit(remove, 204)


def _refuse_if(reason: str | bool | None) -> None:
    if reason:
        raise ConflictError(str(reason))


def _record(
    connection: Connection, change: Change, kind: str, name: str, confirm: str | None, **detail: object
) -> None:
    """Refuse a deletion that is not confirmed, and audit one that is."""
    if confirm != name:
        raise InvalidInputError(
            f"Deleting cannot be undone. To delete this {kind}, add the option `confirm` with {name!r}."
        )
    change.audit(connection, f"delete {kind}", name, **detail)


def _record_own(
    connection: Connection, change: Change, kind: str, key: Column[str], name: str, confirm: str | None
) -> None:
    """`_record`, for a thing that only its account and admins know to exist."""
    _record(connection, change, kind, name, confirm or name, account=_owner_of(connection, change, kind, key, name))


def _owner_of(connection: Connection, change: Change, kind: str, key: Column[str], name: str) -> str:
    owner: str | None = connection.scalar(select(key.table.c.account).where(key == name))
    if owner is None or not change.viewer.manages(owner):
        raise NotFoundError(f"You have no {kind} {name!r}.")
    return owner


def _enqueue_for(connection: Connection, change: Change, kind: str, account: str, **payload: str) -> JobView:
    return _enqueue(connection, change, kind, account=account, by_admin=change.caller.is_admin, **payload)


def _enqueue(connection: Connection, change: Change, kind: str, **payload: object) -> JobView:
    # It passes no quota, since deleting is how a full account makes room.
    job = ledger.enqueue(connection, kind, "score", change.caller.name, payload=payload)
    return view_job(connection, change.viewer, job)
