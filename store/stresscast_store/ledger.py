"""The job ledger: the one record of what work exists and who holds it.

A job is filed in the transaction that needs it. A worker claims it by raising its `attempt`, renews a lease
while it works, and commits its effects together with `done`, conditional on that attempt. So a job may run
twice but takes effect once, and losing the message broker loses nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, bindparam, func, insert, or_, select, update

from stresscast_store import logs
from stresscast_store.database import insert_if_absent
from stresscast_store.tables import jobs, now

JobState = Literal["queued", "running", "done", "failed", "cancelled"]
Queue = Literal["score", "cpu", "gpu"]
# In order of urgency. `score` holds only short jobs and has workers of its own, so long jobs cannot starve it.
QUEUES: tuple[Queue, ...] = ("score", "cpu", "gpu")

PENDING = jobs.c.state.in_(("queued", "running"))
STOPPED = jobs.c.state.in_(("failed", "cancelled"))
_STARTABLE = (jobs.c.state == "queued") & or_(jobs.c.due_at.is_(None), jobs.c.due_at <= bindparam("now"))

_QUEUED_HERE = (_STARTABLE, jobs.c.queue == bindparam("queue"))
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


_CLAIM = (
    update(jobs)
    .where(
        jobs.c.id
        == select(jobs.c.id)
        .where(_STARTABLE, jobs.c.queue == bindparam("wanted"))
        .order_by(jobs.c.turn, jobs.c.id)
        .limit(1)
        .with_for_update(skip_locked=True)
        .scalar_subquery()
    )
    .values(state="running", attempt=jobs.c.attempt + 1, due_at=bindparam("lease_end"))
    .returning(*(jobs.c[name] for name in Job.__annotations__))
)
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
) -> int:
    """File a job and return its id, which is an earlier job's if that has the same `key`.

    Accounts take turns: a job goes after its own account's queued jobs, not after everyone's.
    With an `error` the job starts out failed, to be retried once the cause is mended.
    """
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
        "turn": (own_last_turn or first_turn or 0) + 1,
    }
    if key is None:
        return int(connection.execute(insert(jobs).returning(jobs.c.id), row).scalar_one())
    insert_if_absent(connection, jobs, key=key, **row)
    return int(connection.execute(select(jobs.c.id).where(jobs.c.key == key)).scalar_one())


def claim(connection: Connection, queues: Sequence[Queue], lease_seconds: float) -> Job | None:
    for queue in queues:
        times = {"now": now(), "lease_end": now() + timedelta(seconds=lease_seconds)}
        if row := connection.execute(_CLAIM, {"wanted": queue, **times}).first():
            return Job(*row)
    return None


def renew(connection: Connection, job: Job, lease_seconds: float, progress: float) -> bool:
    return _change_if_held(connection, job, due_at=now() + timedelta(seconds=lease_seconds), progress=progress)


def finish(connection: Connection, job: Job, result: object = None) -> bool:
    """Mark the job done. If this is False the claim was lost, and the job's effects must not be committed."""
    return _change_if_held(connection, job, state="done", progress=1, result=result, finished_at=now())


def postpone(connection: Connection, job: Job, seconds: float = 0, queue: Queue | None = None) -> bool:
    """Hand the job back without blame, perhaps to another queue."""
    due_at = now() + timedelta(seconds=seconds)
    return _change_if_held(connection, job, state="queued", due_at=due_at, queue=queue or job.queue)


def fail(connection: Connection, job: Job, message: str) -> None:
    """`message` is shown to users. It can quote their files, which may hold what a database cannot."""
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
        connection.execute(update(jobs).where(chosen).values(state="queued", due_at=None, losses=jobs.c.losses + 1))
        message = f"The job broke off {max_losses} times, through an internal error or for lack of memory or time."
        _stop(connection, chosen & (jobs.c.losses >= max_losses), "failed", f"{message} An admin can retry it.")
    return len(expired)


def cancel(connection: Connection, job_id: int) -> bool:
    """Cancel a job, and the other pieces of its submission with it."""
    return _stop(connection, _with_siblings(connection, job_id) & PENDING, "cancelled", "The job was cancelled.")


def retry(connection: Connection, job_id: int) -> bool:
    """Requeue a failed or cancelled job, and the other stopped pieces of its submission with it."""
    fresh = {"state": "queued", "losses": 0, "due_at": None, "error": None, "finished_at": None, "progress": 0}
    return connection.execute(update(jobs).where(_with_siblings(connection, job_id), STOPPED), fresh).rowcount > 0


def startable_counts(connection: Connection) -> dict[Queue, int]:
    counts = select(jobs.c.queue, func.count()).where(_STARTABLE).group_by(jobs.c.queue)
    return dict(connection.execute(counts, {"now": now()}).all())


def _with_siblings(connection: Connection, job_id: int) -> ColumnElement[bool]:
    submission = connection.scalar(select(jobs.c.submission).where(jobs.c.id == job_id))
    return jobs.c.submission == submission if submission else jobs.c.id == job_id


def _stop(connection: Connection, which: ColumnElement[bool], state: JobState, message: str) -> bool:
    stop = update(jobs).where(which).values(state=state, error=message, finished_at=now())
    return connection.execute(stop).rowcount > 0


def _change_if_held(connection: Connection, job: Job, **values: object) -> bool:
    return connection.execute(_IF_HELD, {"held": job.id, "held_attempt": job.attempt, **values}).rowcount == 1
