"""Entering reference rows. They are submissions like any other, and are scored by the same job."""

from contextlib import suppress

from sqlalchemy import ColumnElement, Connection, select

import stresscast_generators as generators
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.references import REFERENCE_ACCOUNT
from stresscast_forecasters import shipped
from stresscast_store import ledger
from stresscast_store.batches import Batch, hold_batch
from stresscast_store.catalogue import read_catalogue
from stresscast_store.submissions import add_submission, request_scoring
from stresscast_store.tables import submissions
from stresscast_worker.context import JobContext, Outcome
from stresscast_worker.loaders import tasks_of
from stresscast_worker.reference_rows import ReferenceRow, baseline_rows, forecaster_row, shipped_rows


def add_forecasters(context: JobContext) -> Outcome:
    """Enter more reference forecasters on a built batch."""
    job = context.job
    return Outcome(lambda connection: enter_forecasters(connection, str(job.batch), job.payload["forecasters"]))


def enter_forecasters(connection: Connection, batch: str, names: list[str]) -> None:
    """Enter and enqueue forecasters. One that cannot run gets a failed row that says why, and the batch goes on."""
    hold_batch(connection, batch, exclusive=True)
    catalogue = read_catalogue(connection)
    # One that is asked for by name runs here, perhaps with other weights, and replaces its shipped forecasts.
    entered = _entered(connection, batch, submissions.c.source != "shipped")
    for name in names:
        listed = catalogue.named(name)
        row = ReferenceRow(name, "forecaster", listed["protocol"], listed["point"])
        # Bad settings are reported by the forecaster's own job, which parses them again.
        with suppress(InvalidInputError):
            row = forecaster_row(name)
        if row.model not in entered:
            entered.add(row.model)
            ledger.enqueue(
                connection,
                "forecast",
                listed["queue"],
                REFERENCE_ACCOUNT,
                batch=batch,
                submission=_enter(connection, batch, row),
                # Where a worker will take the job, loading may yet fetch what is missing, or else says what is.
                error=None if listed["queue"] in catalogue.served else listed["unavailable"],
            )


def enter_baselines(connection: Connection, batch: Batch, suite: generators.Suite) -> None:
    """Enter the unranked rows."""
    for row in baseline_rows(suite):
        submission = _enter(connection, batch.name, row)
        if row.source == "informed":
            ledger.enqueue(
                connection, "run_informed", "cpu", REFERENCE_ACCOUNT, batch=batch.name, submission=submission
            )
        elif batch.kind == "open":
            request_scoring(connection, batch.name, submission, REFERENCE_ACCOUNT)


def request_shipped(connection: Connection, batch: Batch) -> None:
    """Enqueue `add_shipped` for an open batch that may have their tasks: once, so a row that is deleted stays so."""
    if (batch.suite, batch.kind) == (shipped.SUITE, "open"):
        key = f"shipped {batch.name}"
        ledger.enqueue(connection, "add_shipped", "score", REFERENCE_ACCOUNT, key=key, batch=batch.name)


def add_shipped(context: JobContext) -> Outcome:
    """Enter the references whose shipped forecasts cover a batch, unless it has them or has begun to close."""
    batch = context.batch()
    rows = shipped_rows(tasks_of(context.database, batch))

    def enter(connection: Connection) -> None:
        if hold_batch(connection, batch.name, exclusive=True).cutoff is not None:
            return
        entered = _entered(connection, batch.name)
        for row in (row for row in rows if row.model not in entered):
            submission = _enter(connection, batch.name, row)
            ledger.enqueue(
                connection, "load_shipped", "score", REFERENCE_ACCOUNT, batch=batch.name, submission=submission
            )

    return Outcome(enter)


def _entered(connection: Connection, batch: str, *conditions: ColumnElement[bool]) -> set[str]:
    here = (submissions.c.batch == batch, submissions.c.account == REFERENCE_ACCOUNT)
    return set(connection.scalars(select(submissions.c.model).where(*here, *conditions)))


def _enter(connection: Connection, batch: str, row: ReferenceRow) -> str:
    return add_submission(connection, batch=batch, account=REFERENCE_ACCOUNT, **vars(row))
