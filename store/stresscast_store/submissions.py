"""A submission's record, and the state that follows from its result and its jobs."""

import secrets
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Connection, bindparam, insert, select

from stresscast_domain.errors import NotFoundError
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_store import ledger
from stresscast_store.batches import Batch
from stresscast_store.tables import jobs, results, runs, submissions

SubmissionState = Literal["queued", "scoring", "withheld", "scored", "failed"]
Source = Literal["forecasts", "onnx", "forecaster", "informed", "oracle"]


@dataclass(frozen=True)
class Submission:
    number: int
    id: str
    batch: str
    account: str
    model: str
    protocol: ModelProtocol | None
    point: PointKind
    source: Source
    reduction: str | None
    sha256: str | None
    reading: dict[str, Any] | None
    created_at: datetime
    provenance: dict[str, str] | None
    # None until scored.
    evaluator_version: int | None
    metrics: list[str] | None
    levels: list[float] | None

    @property
    def has_forecasts(self) -> bool:
        return self.source in ("forecasts", "oracle") or self.provenance is not None


@dataclass(frozen=True)
class Status:
    state: SubmissionState
    progress: float = 1.0
    error: str | None = None


_COLUMNS = {column.name: column for column in (*runs.c, *results.c, *submissions.c)}
SELECT_SUBMISSIONS = select(*(_COLUMNS[field.name] for field in fields(Submission))).select_from(
    submissions.outerjoin(runs).outerjoin(results)
)
_BY_ID = SELECT_SUBMISSIONS.where(submissions.c.id == bindparam("id"))
_JOBS = select(jobs.c.kind, jobs.c.state, jobs.c.progress, jobs.c.error).where(jobs.c.submission == bindparam("id"))

NOT_FOUND = "No submission that you may see has this id."


def get_submission(connection: Connection, submission_id: str) -> Submission:
    if row := connection.execute(_BY_ID, {"id": submission_id}).first():
        return Submission(*row)
    raise NotFoundError(NOT_FOUND)


def add_submission(connection: Connection, **values: object) -> str:
    submission_id = f"s{secrets.token_hex(10)}"
    connection.execute(insert(submissions), {"id": submission_id, **values})
    return submission_id


def request_scoring(connection: Connection, batch: str, submission: str, account: str) -> None:
    ledger.enqueue(connection, "score", "score", account, batch=batch, submission=submission)


def status_of(connection: Connection, submission: Submission, batch: Batch) -> Status:
    """Until a sealed batch closes, nothing about scoring shows, since even a failure is a signal."""
    if submission.evaluator_version is not None and batch.shows_scores:
        return Status("scored")
    work = connection.execute(_JOBS, {"id": submission.id}).all()
    work = [job for job in work if batch.shows_scores or job.kind != "score"]
    states = {job.state for job in work}
    measured = [job for job in work if job.kind == "piece"] or work
    progress = sum(job.progress for job in measured) / len(measured) if measured else 1.0
    if states & {"failed", "cancelled"}:
        return Status("failed", progress, next(job.error for job in work if job.error))
    if states == {"queued"}:
        return Status("queued", progress)
    # With its jobs all done, a submission that shows scores was scored just after it was read.
    return Status("scoring" if states - {"done"} or batch.shows_scores else "withheld", progress)


def oracle_name(offset: float = 0.0) -> str:
    """The oracle's row. The controls add rows that stand a known offset from it."""
    return f"oracle+{offset:g}" if offset else "oracle"


def oracle_offset(name: str) -> float:
    return float(name.partition("+")[2] or 0)
