"""A submission's record, its standing in its batch, and the state that follows from its result and its jobs."""

import secrets
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, FromClause, bindparam, exists, func, insert, select, update

from stresscast_domain.errors import NotFoundError
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_domain.references import REFERENCE_ACCOUNT
from stresscast_domain.views import Source, SubmissionState
from stresscast_store import documents, ledger
from stresscast_store.batches import SELECT_BATCHES, Batch, batch_from_row
from stresscast_store.tables import batch_states, batches, counted, jobs, results, runs, submissions

NOT_FOUND = "No submission that you may see has this id."


@dataclass(frozen=True)
class Submission:
    """One model's entry on one batch."""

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
    size: int
    reading: dict[str, Any] | None
    created_at: datetime
    provenance: dict[str, str] | None
    has_forecasts: bool
    # It is in the ranking that its batch published at closing.
    counted: bool
    # It is not counted, and its model has later forecasts that came in time.
    replaced: bool
    # None until scored.
    evaluator_version: int | None
    metrics: list[str] | None
    levels: list[float] | None

    def competes(self, batch: Batch) -> bool:
        """Whether it came in time for the public ranking. An open batch can be gamed, so it ranks only references."""
        in_time = batch.cutoff is None or self.number <= batch.cutoff
        return in_time and (batch.kind == "sealed" or self.account == REFERENCE_ACCOUNT)

    def is_bound(self, batch: Batch) -> bool:
        """Whether its batch has stopped accepting with it entered, so that its account can no longer withdraw it."""
        return not (batch.accepting or batch.closed or self.replaced) and self.competes(batch)

    def is_late(self, batch: Batch) -> bool:
        """Whether it came after the cutoff, or was run again and got its forecasts only after the close."""
        if batch.closed and self.competes(batch):
            return self.has_forecasts and not (self.counted or self.replaced)
        return batch.cutoff is not None and self.number > batch.cutoff


@dataclass(frozen=True)
class Status:
    """How far a submission has got."""

    state: SubmissionState
    progress: float = 1.0
    error: str | None = None


def _has_forecasts(table: FromClause) -> ColumnElement[bool]:
    made = runs.alias()
    return (
        (table.c.source == "forecasts") | (table.c.source == "oracle") | exists().where(made.c.submission == table.c.id)
    )


_LATER = submissions.alias("later")
_HAS_SUCCESSOR = exists().where(
    *(_LATER.c[name] == submissions.c[name] for name in ("batch", "account", "model")),
    _LATER.c.number > submissions.c.number,
    _LATER.c.number <= func.coalesce(batch_states.c.cutoff, _LATER.c.number),
    _has_forecasts(_LATER),
)
IS_COUNTED = counted.c.submission.is_not(None)
_COLUMNS: dict[str, ColumnElement[Any]] = {column.name: column for column in (*runs.c, *results.c, *submissions.c)}
_COLUMNS |= {
    "has_forecasts": _has_forecasts(submissions),
    "counted": IS_COUNTED,
    "replaced": ~IS_COUNTED & _HAS_SUCCESSOR,
}
SELECT_SUBMISSIONS = select(*(_COLUMNS[field.name].label(field.name) for field in fields(Submission))).select_from(
    submissions.join(batch_states, batch_states.c.batch == submissions.c.batch)
    .outerjoin(runs)
    .outerjoin(results)
    .outerjoin(counted)
)
_BY_ID = SELECT_SUBMISSIONS.where(submissions.c.id == bindparam("id"))
_WITH_BATCH = _BY_ID.add_columns(*SELECT_BATCHES.selected_columns).join(batches, batches.c.name == submissions.c.batch)
_FIELD_COUNT = len(fields(Submission))
_JOBS = select(jobs.c.kind, jobs.c.state, jobs.c.progress, jobs.c.error).where(jobs.c.submission == bindparam("id"))
_ADD = insert(submissions)
_SET_SIZE = update(submissions).where(submissions.c.id == bindparam("sized"))


def get_submission(connection: Connection, submission_id: str) -> Submission:
    """The submission with this id, or a NotFoundError."""
    if row := connection.execute(_BY_ID, {"id": submission_id}).first():
        return Submission(*row)
    raise NotFoundError(NOT_FOUND)


def get_with_batch(connection: Connection, submission_id: str) -> tuple[Submission, Batch]:
    """The submission with this id and its batch, as they stood at one moment, or a NotFoundError."""
    if row := connection.execute(_WITH_BATCH, {"id": submission_id}).first():
        return Submission(*row[:_FIELD_COUNT]), batch_from_row(connection, row[_FIELD_COUNT:])
    raise NotFoundError(NOT_FOUND)


def find_submissions(connection: Connection, *conditions: ColumnElement[bool]) -> list[Submission]:
    """The submissions that meet the conditions, oldest first."""
    rows = connection.execute(SELECT_SUBMISSIONS.where(*conditions).order_by(submissions.c.number))
    return [Submission(*row) for row in rows]


def add_submission(connection: Connection, **values: object) -> str:
    """Record a submission, and return its new id."""
    submission_id = f"s{secrets.token_hex(10)}"
    connection.execute(_ADD, {"id": submission_id, **values})
    return submission_id


def request_scoring(connection: Connection, batch: str, submission: str, account: str) -> None:
    """Enqueue the scoring of a submission whose forecasts are stored."""
    ledger.enqueue(connection, "score", "score", account, batch=batch, submission=submission)


def record_size(connection: Connection, submission: Submission, score_bytes: int) -> int:
    """Charge the account for the submission's stored forecasts and `score_bytes`, and return that sum."""
    size = score_bytes + documents.forecasts_size(connection, submission.id, submission.source)
    connection.execute(_SET_SIZE, {"sized": submission.id, "size": size})
    return size


def status_of(connection: Connection, submission: Submission, batch: Batch) -> Status:
    """Until a sealed batch closes, nothing about scoring shows, since even a failure is a signal."""
    if submission.evaluator_version is not None and batch.shows_scores:
        return Status("scored")
    work = connection.execute(_JOBS, {"id": submission.id}).all()
    work = [job for job in work if batch.shows_scores or job.kind != "score"]
    states = {job.state for job in work}
    measured = [job for job in work if job.kind == "piece"] or work
    progress = sum(job.progress for job in measured) / len(measured) if measured else 1.0
    if stopped := [job.error for job in work if job.state in ("failed", "cancelled")]:
        return Status("failed", progress, stopped[0])
    if states - {"done"}:
        held_up_by = next((job.error for job in work if job.error), None)
        return Status("queued" if states == {"queued"} else "scoring", progress, held_up_by)
    if submission.replaced and batch.kind == "sealed":
        return Status("replaced")
    # With its jobs all done, a submission that shows scores was scored just after it was read.
    return Status("scoring" if batch.shows_scores else "withheld", progress)
