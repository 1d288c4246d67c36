"""Periodic upkeep of the ledger. Every step is safe to repeat, so any number of processes may run it."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from sqlalchemy import Connection, delete, select

import stresscast_evaluator
from stresscast_store import ledger
from stresscast_store.batches import find_batches, hold_batch, request_close
from stresscast_store.clock import now
from stresscast_store.database import OUTAGES, Database, is_disk_full
from stresscast_store.logs import log
from stresscast_store.notifier import CeleryNotifier
from stresscast_store.settings import Settings
from stresscast_store.tables import answers, batch_states, batches, results, submissions
from stresscast_worker.jobs.references import request_shipped

_ROUND_SECONDS = 0.5
_RESCORE_EVERY_SECONDS = 600
_MOST_NOTICES_PER_ROUND = 200
_ANSWERS_KEPT_FOR = timedelta(days=1)
_ACCEPTED = (batch_states.c.commitment.is_not(None), batch_states.c.cutoff.is_(None))


def run_schedule(settings: Settings, stop: threading.Event, *extra_steps: Callable[[Database], None]) -> None:
    """Until `stop` is set, requeue lost jobs, close batches on time, and run `extra_steps`, twice a second."""
    database = Database(settings.database_url)
    next_rescore = 0.0
    while not stop.is_set():
        try:
            with database.write() as connection:
                if recovered := ledger.recover_expired(connection, settings.max_job_losses):
                    log("leases expired", jobs=recovered)
                close_overdue(connection)
            if time.monotonic() >= next_rescore:
                with database.write() as connection:
                    rescore_outdated(connection)
                    offer_shipped(connection)
                    # They can quote what has since been deleted.
                    connection.execute(delete(answers).where(answers.c.created_at < now() - _ANSWERS_KEPT_FOR))
                next_rescore = time.monotonic() + _RESCORE_EVERY_SECONDS
            for step in extra_steps:
                step(database)
            if settings.heartbeat_file:
                Path(settings.heartbeat_file).touch()
        except Exception as error:
            log("disk full" if is_disk_full(error) else "round failed", failed=True)
        stop.wait(_ROUND_SECONDS)


def close_overdue(connection: Connection) -> None:
    """Enqueue the closing of the batches whose deadline has passed. A copy's deadlines close nothing."""
    for batch in find_batches(connection, batches.c.closes_at <= now(), *_ACCEPTED):
        # Under the lock, a deadline that an admin is moving right now has either moved or not.
        if not batch.held and hold_batch(connection, batch.name).overdue:
            request_close(connection, batch)


def rescore_outdated(connection: Connection) -> None:
    """Score again whatever an older evaluator scored. The old figures stay readable meanwhile."""
    version = stresscast_evaluator.VERSION
    outdated = select(submissions.c.id, submissions.c.batch, submissions.c.account).join(results)
    for submission, batch, account in connection.execute(outdated.where(results.c.evaluator_version < version)).all():
        ledger.enqueue(
            connection,
            "score",
            "score",
            account,
            key=f"rescore {submission} {version}",
            batch=batch,
            submission=submission,
            payload={"evaluator_version": version},
        )


def offer_shipped(connection: Connection) -> None:
    """Give the shipped references to the batches that an earlier release built. A closed ranking is final."""
    for batch in find_batches(connection, batches.c.kind == "open", *_ACCEPTED):
        request_shipped(connection, batch)


def notify_waiting_jobs(settings: Settings, notifier: CeleryNotifier, database: Database) -> None:
    """Keep a notice in Redis for each job that could start, which makes good any that were lost."""
    with suppress(*OUTAGES):
        with database.read() as connection:
            waiting = ledger.startable_counts(connection, settings.max_running_studies)
        for queue, count in waiting.items():
            if (unanswered := notifier.unanswered(queue)) is not None:
                for _ in range(min(count, _MOST_NOTICES_PER_ROUND) - unanswered):
                    notifier.notify(queue)
