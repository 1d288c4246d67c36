"""Closing: refuse further submissions, score everything, and only then publish. Each step is safe to repeat."""

from sqlalchemy import Connection, exists, func, select, update

from stresscast_domain.errors import ConflictError
from stresscast_store import documents, ledger, vault
from stresscast_store.batches import closing_together, get_batch, hold_batch, stopped_scoring
from stresscast_store.submissions import SELECT_SUBMISSIONS, Submission, request_scoring
from stresscast_store.tables import batch_states, jobs, now, submissions
from stresscast_worker.context import JobContext, NotYet, Outcome
from stresscast_worker.loaders import scorer_of


def close(context: JobContext) -> Outcome:
    database, asked_for = context.database, context.batch()
    with database.write() as connection:
        names = closing_together(connection, asked_for)
        for name in names:
            stop_accepting(connection, name)
    with database.read() as connection:
        others = (jobs.c.batch.in_(names), jobs.c.kind != "close")
        if connection.scalar(select(exists().where(*others, ledger.PENDING))):
            raise NotYet
        if unscored := len(stopped_scoring(connection, names)):
            raise ConflictError(
                f"Nothing is published, because scoring failed {unscored} times. Close it again to retry."
            )
        # A batch of the plan whose build has failed has nothing to publish, and one just built has yet to stop.
        built = [batch for batch in (get_batch(connection, name) for name in names) if batch.built]
    if any(batch.cutoff is None for batch in built):
        raise NotYet
    truths = {batch.name: scorer_of(database, batch.name).truth for batch in built if not batch.closed}

    def publish(connection: Connection) -> None:
        for name, truth in truths.items():
            if not (batch := hold_batch(connection, name, exclusive=True)).closed:
                documents.reveal_truth(connection, name, truth)
                key = vault.read_key(connection, name).hex() if batch.kind == "sealed" else None
                _change(connection, name, closed_at=now(), revealed_key=key)

    return Outcome(publish)


def stop_accepting(connection: Connection, name: str) -> None:
    """Fix which submissions count, and file their scoring. The lock waits out those being stored right now."""
    batch = hold_batch(connection, name, exclusive=True)
    if not batch.built or batch.cutoff is not None:
        return
    last = connection.scalar(select(func.max(submissions.c.number)).where(submissions.c.batch == name))
    _change(connection, name, cutoff=last or 0)
    if batch.kind == "sealed":
        for row in connection.execute(SELECT_SUBMISSIONS.where(submissions.c.batch == name)).all():
            # Forecasts that are still being made file their own scoring when they arrive.
            if (submission := Submission(*row)).has_forecasts:
                request_scoring(connection, name, submission.id, submission.account)


def _change(connection: Connection, name: str, **values: object) -> None:
    state = update(batch_states).where(batch_states.c.batch == name)
    connection.execute(state.values(revision=batch_states.c.revision + 1, **values))
