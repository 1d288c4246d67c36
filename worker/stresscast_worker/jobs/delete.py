"""Deleting a submission, a model, a batch, a plan or an account's contents, which the API has no right to do."""

from collections.abc import Callable

from sqlalchemy import ColumnElement, Connection

from stresscast_store import deletion, vault
from stresscast_store.batches import find_batches
from stresscast_store.tables import batches
from stresscast_worker.context import JobContext, Outcome


def with_payload(delete: Callable[..., None]) -> Callable[[JobContext], Outcome]:
    """The job that calls one of `deletion`'s functions, whose arguments are its payload."""
    return lambda context: Outcome(lambda connection: delete(connection, **context.job.payload))


def delete_unused_files(context: JobContext) -> Outcome:
    """Delete the ONNX files that the job's account no longer uses."""
    return Outcome(lambda connection: deletion.delete_unused_files(connection, context.job.account))


def delete_batches(context: JobContext) -> Outcome:
    """Delete a batch, or a plan with its batches, and their part of the vault."""
    job = context.job
    plan = job.payload.get("plan")
    named = batches.c.plan == plan if plan else batches.c.name == job.payload["batch"]
    # If the request was made twice, the name may since have passed to a new batch.
    which = named & (batches.c.created_at <= job.created_at)
    names, remove_batches = _removal(context, which)

    def remove(connection: Connection) -> None:
        remove_batches(connection)
        if plan and names:
            deletion.delete_plan(connection, plan)

    return Outcome(remove)


def delete_account(context: JobContext) -> Outcome:
    """Delete an account's twins with their batches, and then the rest of what it holds."""
    payload = context.job.payload
    _, remove_twins = _removal(context, batches.c.private & (batches.c.account == payload["account"]))

    def remove(connection: Connection) -> None:
        remove_twins(connection)
        deletion.empty_account(connection, **payload)

    return Outcome(remove)


def _removal(context: JobContext, which: ColumnElement[bool]) -> tuple[list[str], Callable[[Connection], None]]:
    """Clear these batches from the vault. Returns their names, and the function that deletes the rest."""
    # SQLite cannot commit its two files as one, and a key left behind would be used again under the same name.
    with context.database.write() as connection:
        names = [batch.name for batch in find_batches(connection, which)]
        for name in names:
            vault.remove(connection, name)

    def remove(connection: Connection) -> None:
        deletion.delete_batches(connection, which)
        for name in names:
            # A build that was under way may have written there meanwhile.
            vault.remove(connection, name)

    return names, remove
