"""Closing: refuse further submissions, score the entries, and only then publish. Each step is safe to repeat."""

from sqlalchemy import Connection, insert, select

from stresscast_domain.errors import ConflictError
from stresscast_store import documents, ledger, vault
from stresscast_store.batches import HELD, Batch, change_state, hold_together, publish_suite
from stresscast_store.clock import now
from stresscast_store.closing import entries_of, stop_accepting, waiting_for
from stresscast_store.submissions import Submission, request_scoring
from stresscast_store.tables import counted, jobs
from stresscast_worker.context import JobContext, NotYet, Outcome
from stresscast_worker.loaders import truth_of


def close(context: JobContext) -> Outcome:
    """Take a batch, and those that close with it, one step nearer to closed. Nothing else publishes a key."""
    database, asked_for = context.database, context.batch()
    with database.write() as connection:
        for batch in _hold_unclosed(connection, asked_for):
            stop_accepting(connection, batch.name)
    with database.write() as connection:
        ready = _scored_entries(connection, asked_for)
    if ready is None:
        raise NotYet

    def publish(connection: Connection) -> None:
        # An admin may have retried a run or deleted an entry since.
        if (final := _scored_entries(connection, asked_for)) is None:
            raise NotYet
        for batch, entries in final:
            connection.execute(insert(counted), [{"submission": entry.id} for entry in entries])
            documents.reveal_truth(connection, batch.name, truth_of(database, batch))
            key = vault.read_key(connection, batch.name).hex() if batch.kind == "sealed" else None
            change_state(connection, batch.name, closed_at=now(), revealed_key=key)
            publish_suite(connection, batch.suite)

    return Outcome(publish)


def _hold_unclosed(connection: Connection, asked_for: Batch) -> list[Batch]:
    together = hold_together(connection, asked_for)
    if any(batch.held for batch in together):
        raise ConflictError(HELD)
    # A batch of the plan whose build has failed has nothing to publish.
    return [batch for batch in together if batch.built and not batch.closed]


def _scored_entries(connection: Connection, asked_for: Batch) -> list[tuple[Batch, list[Submission]]] | None:
    """Each batch with its entries once all are scored. Until then None, with any missing scoring enqueued."""
    together = _hold_unclosed(connection, asked_for)
    if together and (any(batch.cutoff is None for batch in together) or waiting_for(connection, together[0])):
        return None
    entries = [(batch, entries_of(connection, batch)) for batch in together]
    unscored = [entry for _, own in entries for entry in own if entry.evaluator_version is None]
    stopped = select(jobs.c.submission).where(jobs.c.batch.in_([batch.name for batch in together]), ledger.STOPPED)
    if failures := len({entry.id for entry in unscored}.intersection(connection.scalars(stopped))):
        raise ConflictError(
            f"Nothing is published, because scoring failed for {failures:,} of the entries."
            " `stresscast jobs list --state failed` says why. Close the batch again to retry."
        )
    for entry in unscored:
        # As the admin's jobs, so that they wait behind no entrant's backlog.
        request_scoring(connection, entry.batch, entry.id, asked_for.account)
    return None if unscored else entries
