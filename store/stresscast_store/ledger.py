"""The job ledger: the one record of what work exists and who holds it.

A job is enqueued in the transaction that needs it. A worker claims it by raising its `attempt`, renews a lease
while it works, and commits its effects together with `done`, conditional on that attempt. So a job may run
twice but takes effect once, and losing the message broker loses nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, func, insert, or_, select, update

from stresscast_domain.references import REFERENCE_ACCOUNT
from stresscast_domain.views import JobState, Queue
from stresscast_store import logs
from stresscast_store.clock import now
from stresscast_store.database import insert_if_absent, lock
from stresscast_store.tables import batches, jobs

# What a worker can be asked to serve, in order of urgency. One that serves `cpu` or `gpu` serves its studies too.
QUEUES: tuple[Queue, ...] = ("score", "cpu", "gpu")
# Each group of queues has processes of its own. So a long job never holds up scoring, and a study, which any
# account may start and which can run for hours, never holds up a build or a close. A twin is built as a study is run.
LANES: tuple[tuple[Queue, ...], ...] = (("score",), ("cpu", "gpu"), ("cpu-study", "gpu-study"))

# Jobs run in the order of their turns. Accounts' turns count from 1.
BUILD_TURN = -1
_CLOSING_TURN = 0

PENDING = jobs.c.state.in_(("queued", "running"))
STOPPED = jobs.c.state.in_(("failed", "cancelled"))
_STARTABLE = (jobs.c.state == "queued") & or_(jobs.c.due_at.is_(None), jobs.c.due_at <= bindparam("now"))

_QUEUED_HERE = (_STARTABLE, jobs.c.queue == bindparam("queue"), jobs.c.turn > _CLOSING_TURN)
_STUDIES = jobs.alias("studies_under_way")
_WITHIN_SHARE = jobs.c.queue.not_in(LANES[2]) | jobs.c.account.not_in(
    select(_STUDIES.c.account)
    .where(_STUDIES.c.state == "running", _STUDIES.c.queue.in_(LANES[2]))
    .group_by(_STUDIES.c.account)
    .having(func.count() >= bindparam("max_studies"))
)
_PRIVATE_OWNER = select(batches.c.account).where(batches.c.name == bindparam("batch"), batches.c.private)
_TURNS = select(
    select(func.min(jobs.c.turn)).where(*_QUEUED_HERE).scalar_subquery(),
    select(func.max(jobs.c.turn)).where(*_QUEUED_HERE, jobs.c.account == bindparam("account")).scalar_subquery(),
)


@dataclass(frozen=True)
class Job:
    """A claim on a job."""

    id: int
    attempt: int
    kind: str
    queue: Queue
    account: str
    batch: str | None
    submission: str | None
    payload: dict[str, Any]
    request_id: str | None
    created_at: datetime


_CLAIM = (
    update(jobs)
    .where(
        jobs.c.id
        == select(jobs.c.id)
        .where(_STARTABLE, _WITHIN_SHARE, jobs.c.queue == bindparam("wanted"))
        .order_by(jobs.c.turn, jobs.c.id)
        .limit(1)
        .with_for_update(skip_locked=True)
        .scalar_subquery()
    )
    .values(state="running", attempt=jobs.c.attempt + 1, due_at=bindparam("lease_end"))
    .returning(*(jobs.c[name] for name in Job.__annotations__))
)
_ADD = insert(jobs).returning(jobs.c.id)
_IF_HELD = update(jobs).where(
    jobs.c.id == bindparam("held"), jobs.c.attempt == bindparam("held_attempt"), jobs.c.state == "running"
)


def enqueue(
    connection: Connection,
    kind: str,
    queue: Queue,
    account: str,
    *,
    key: str | None = None,
    batch: str | None = None,
    submission: str | None = None,
    payload: Mapping[str, object] | None = None,
    error: str | None = None,
    turn: int | None = None,
) -> int:
    """Record a job and return its id, which is an earlier job's if that has the same `key`.

    Unless a `turn` is given, accounts take turns: a job goes after its own account's queued jobs, not after everyone's.
    With an `error` the job starts out failed, to be retried once the cause is mended.
    """
    # The references of a private batch work for its owner, and so in that account's turn and share.
    if account == REFERENCE_ACCOUNT and (owner := connection.scalar(_PRIVATE_OWNER, {"batch": batch})):
        account, queue = owner, "gpu-study" if queue.startswith("gpu") else "cpu-study"
    first_turn, own_last_turn = connection.execute(_TURNS, {"queue": queue, "account": account, "now": now()}).one()
    row = {
        "kind": kind,
        "queue": queue,
        "account": account,
        "batch": batch,
        "submission": submission,
        "payload": payload or {},
        "request_id": logs.request_id.get(),
        "state": "failed" if error else "queued",
        "error": error,
        # Always after the job at the front, or a stream of newcomers could keep it there for ever.
        "turn": (own_last_turn or first_turn or 0) + 1 if turn is None else turn,
    }
    if key is None:
        return int(connection.execute(_ADD, row).scalar_one())
    insert_if_absent(connection, jobs, key=key, **row)
    return int(connection.execute(select(jobs.c.id).where(jobs.c.key == key)).scalar_one())


def claim(connection: Connection, queues: Sequence[Queue], lease_seconds: float, max_studies: int = 1) -> Job | None:
    """Take the next job of the first of these queues that has one. An account runs at most `max_studies` at once.

    Claim studies within a transaction, so that two workers cannot both take an account's last place.
    """
    if are_studies(queues):
        lock(connection, "claim a study")
    for queue in queues:
        times = {"now": now(), "lease_end": now() + timedelta(seconds=lease_seconds)}
        if row := connection.execute(_CLAIM, {"wanted": queue, "max_studies": max_studies, **times}).first():
            return Job(*row)
    return None


def renew(connection: Connection, job: Job, lease_seconds: float, progress: float) -> bool:
    """Extend the lease, and say whether the claim still holds."""
    return _change_if_held(connection, job, due_at=now() + timedelta(seconds=lease_seconds), progress=progress)


def finish(connection: Connection, job: Job, result: object = None) -> bool:
    """Mark the job done. If this is False the claim was lost, and the job's effects must not be committed."""
    return _change_if_held(connection, job, state="done", progress=1, result=result, error=None, finished_at=now())


def postpone(
    connection: Connection, job: Job, seconds: float = 0, queue: Queue | None = None, reason: str | None = None
) -> bool:
    """Hand the job back without blame, perhaps to another queue. The `reason` is shown to users."""
    due_at = now() + timedelta(seconds=seconds)
    return _change_if_held(connection, job, state="queued", due_at=due_at, queue=queue or job.queue, error=reason)


def fail(connection: Connection, job: Job, message: str) -> None:
    """End the job as failed. `message` is shown to users."""
    # It can quote their files, which may hold what a database cannot.
    message = message[:2000].replace("\0", "").encode(errors="replace").decode()
    if _change_if_held(connection, job, state="failed", error=message, finished_at=now()) and job.submission:
        _stop(connection, (jobs.c.submission == job.submission) & (jobs.c.state == "queued"), "cancelled", message)


def abandon(connection: Connection, job: Job, pause_seconds: float) -> None:
    """Let the lease run out early, so that the attempt counts as a loss."""
    _change_if_held(connection, job, due_at=now() + timedelta(seconds=pause_seconds))


def recover_expired(connection: Connection, max_losses: int) -> int:
    """Requeue the jobs whose lease ran out, and fail those that have been lost too often."""
    lapsed = select(jobs.c.id).where(jobs.c.state == "running", jobs.c.due_at < now())
    expired = connection.scalars(lapsed.with_for_update(skip_locked=True)).all()
    if expired:
        chosen = jobs.c.id.in_(expired)
        connection.execute(update(jobs).where(chosen).values(state="queued", due_at=now(), losses=jobs.c.losses + 1))
        message = f"The job broke off {max_losses} times, through an internal error or for lack of memory or time."
        _stop(connection, chosen & (jobs.c.losses >= max_losses), "failed", f"{message} An admin can retry it.")
    return len(expired)


def cancel(connection: Connection, job_id: int) -> bool:
    """Cancel a job, and the other pieces of its submission with it."""
    return cancel_all(connection, _with_siblings(connection, job_id), "The job was cancelled.")


def cancel_all(connection: Connection, which: ColumnElement[bool], message: str) -> bool:
    """Cancel these jobs if they have not ended, and say whether any had not."""
    return _stop(connection, which & PENDING, "cancelled", message)


def expedite(connection: Connection, which: ColumnElement[bool]) -> None:
    """Put these jobs, for which a close waits, ahead of every account's turn."""
    behind = not_committing(connection, which & (jobs.c.turn > _CLOSING_TURN))
    connection.execute(update(jobs).where(behind).values(turn=_CLOSING_TURN))


def not_committing(connection: Connection, which: ColumnElement[bool]) -> ColumnElement[bool]:
    """Lock those of these pending jobs that no worker is committing. Such a worker may be waiting for our own locks."""
    free = select(jobs.c.id).where(which, PENDING).with_for_update(skip_locked=True)
    return jobs.c.id.in_(connection.scalars(free).all())


def retry(connection: Connection, job_id: int) -> bool:
    """Requeue a failed or cancelled job, and the other stopped pieces of its submission with it."""
    fresh = {"state": "queued", "losses": 0, "due_at": now(), "error": None, "finished_at": None, "progress": 0}
    return connection.execute(update(jobs).where(_with_siblings(connection, job_id), STOPPED), fresh).rowcount > 0


def startable_counts(connection: Connection, max_studies: int) -> dict[Queue, int]:
    """How many jobs could start now, in each queue that has any."""
    counts = select(jobs.c.queue, func.count()).where(_STARTABLE, _WITHIN_SHARE).group_by(jobs.c.queue)
    return dict(connection.execute(counts, {"now": now(), "max_studies": max_studies}).all())


def neglected_queues(connection: Connection, seconds: float) -> list[Queue]:
    """The queues with a job that could have started for so long, while no job of their lane ran."""
    since = now() - timedelta(seconds=seconds)
    old = (jobs.c.state == "queued", func.coalesce(jobs.c.due_at, jobs.c.created_at) < since)
    if not (waiting := set(connection.scalars(select(jobs.c.queue).where(*old).distinct()))):
        return []
    at_work = (jobs.c.state == "running") | ((jobs.c.state == "done") & (jobs.c.finished_at > since))
    active = set(connection.scalars(select(jobs.c.queue).where(at_work).distinct()))
    return [queue for lane in LANES if active.isdisjoint(lane) for queue in lane if queue in waiting]


def lanes_of(queues: Sequence[Queue]) -> list[list[Queue]]:
    """The lanes that a worker of these `QUEUES` runs, each with the queues that it serves."""
    lanes = ([queue for queue in lane if queue.removesuffix("-study") in queues] for lane in LANES)
    return [lane for lane in lanes if lane]


def are_studies(queues: Sequence[Queue]) -> bool:
    """Whether these are queues of studies."""
    return all(queue.endswith("-study") for queue in queues)


def processes_for(lane: Sequence[Queue], concurrency: int) -> int:
    """How many processes a worker gives a lane. Studies get one more, for those who wait behind a long one."""
    return concurrency + are_studies(lane)


def _with_siblings(connection: Connection, job_id: int) -> ColumnElement[bool]:
    submission = connection.scalar(select(jobs.c.submission).where(jobs.c.id == job_id))
    return jobs.c.submission == submission if submission else jobs.c.id == job_id


def _stop(connection: Connection, which: ColumnElement[bool], state: JobState, message: str) -> bool:
    stop = update(jobs).where(which).values(state=state, error=message, finished_at=now())
    return connection.execute(stop).rowcount > 0


def _change_if_held(connection: Connection, job: Job, **values: object) -> bool:
    return connection.execute(_IF_HELD, {"held": job.id, "held_attempt": job.attempt, **values}).rowcount == 1
