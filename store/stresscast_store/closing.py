"""The steps of closing a batch, and what it waits for between them."""

from collections import Counter

from sqlalchemy import ColumnElement, Connection, exists, func, or_, select

from stresscast_domain.references import REFERENCE_ACCOUNT
from stresscast_store import ledger
from stresscast_store.batches import Batch, change_state, closing_together, get_batch, hold_batch
from stresscast_store.catalogue import read_catalogue
from stresscast_store.submissions import Submission, find_submissions, record_size
from stresscast_store.tables import jobs, submissions

_WORK = {"build": "build", "score": "scoring job", "run_model": "run of an uploaded model"}


def stop_accepting(connection: Connection, name: str) -> None:
    """Fix the last submission that came in time. The lock waits out those being stored right now."""
    batch = hold_batch(connection, name, exclusive=True)
    if not batch.built or batch.cutoff is not None:
        return
    last = connection.scalar(select(func.max(submissions.c.number)).where(submissions.c.batch == name))
    change_state(connection, name, cutoff=last or 0)
    if batch.kind == "sealed":
        for submission in find_submissions(connection, submissions.c.batch == name):
            if submission.replaced:
                its_jobs = ledger.not_committing(connection, jobs.c.submission == submission.id)
                ledger.cancel_all(connection, its_jobs, "A later submission replaced it.")
                record_size(connection, submission, score_bytes=0)
    # Otherwise a run could wait behind all its own account's other jobs. Scoring is short, and keeps its turn.
    ledger.expedite(connection, _awaited(get_batch(connection, name)) & (jobs.c.queue != "score"))


def entries_of(connection: Connection, batch: Batch) -> list[Submission]:
    """What would be ranked if the batch closed now: each model's last forecasts that came in time."""
    found = find_submissions(connection, submissions.c.batch == batch.name)
    return [one for one in found if one.competes(batch) and one.has_forecasts and not one.replaced]


def waiting_for(connection: Connection, batch: Batch) -> str | None:
    """The work that must end before the batch can close, in words that name no entrant."""
    awaited = or_(*map(_awaited, closing_together(connection, batch)))
    work = connection.execute(select(jobs.c.kind, jobs.c.queue).where(awaited, ledger.PENDING)).all()
    if not work:
        return None
    counts = Counter(_WORK.get(job.kind, "job of a reference forecaster") for job in work)
    words = ", ".join(f"{count:,} × {name}" for name, count in sorted(counts.items()))
    unserved = sorted({job.queue for job in work} - read_catalogue(connection).served)
    return words + "".join(f"; no worker serves the {queue} queue" for queue in unserved)


def _awaited(batch: Batch) -> ColumnElement[bool]:
    """The jobs that can change the batch's public ranking."""
    competes = [submissions.c.id == jobs.c.submission]
    if batch.cutoff is not None:
        competes.append(submissions.c.number <= batch.cutoff)
    if batch.kind == "open":
        competes.append(submissions.c.account == REFERENCE_ACCOUNT)
    return (jobs.c.batch == batch.name) & ((jobs.c.kind == "build") | exists().where(*competes))
