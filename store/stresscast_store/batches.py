"""A batch's record and the rules of its states."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, select

from stresscast_domain.errors import NotFoundError
from stresscast_domain.layout import BatchKind
from stresscast_store import ledger
from stresscast_store.clock import now
from stresscast_store.database import insert_if_absent, location, lock
from stresscast_store.tables import batch_states, batches, jobs, suites

ADMIN_ACCOUNT = "admin"

DEFAULT_FORECASTERS = ("naive", "seasonal-naive", "ar", "ets")

HELD = (
    "This service may be a copy of the one that drew the batch, which may still be running. So the batch takes no"
    " submission and publishes nothing here until an admin resumes or closes it."
)


@dataclass(frozen=True)
class BatchRequest:
    """What an admin asked for, or an account for its twin."""

    name: str
    suite: str
    kind: BatchKind
    seeds: list[int] | None
    pairs: int | None
    histories: bool
    forecasters: list[str]
    closes_at: datetime | None
    plan: str | None
    suite_author: str | None
    # The suite was uploaded, and no earlier batch has published it.
    keeps_secret: bool
    # It is a twin's, and only its account may know of it.
    private: bool = field(default=False, kw_only=True)


def usual_open_batch(name: str, owner: str | None = None) -> BatchRequest:
    """An open batch of the suite of this name, with the default references. One with an `owner` is a twin's."""
    return BatchRequest(
        name=name,
        suite=name,
        kind="open",
        seeds=None,
        pairs=None,
        histories=True,
        forecasters=list(DEFAULT_FORECASTERS),
        closes_at=None,
        plan=None,
        suite_author=owner,
        keeps_secret=False,
        private=owner is not None,
    )


@dataclass(frozen=True)
class Batch(BatchRequest):
    """The fields from `commitment` on are None until the batch is built."""

    account: str
    created_at: datetime
    # This database is not the one in which the batch was made or last resumed.
    copied: bool
    commitment: str | None
    generators_version: str | None
    task_count: int | None
    horizons: list[int] | None
    revision: int | None
    cutoff: int | None
    closed_at: datetime | None
    revealed_key: str | None

    @property
    def identity(self) -> tuple[str, datetime]:
        """For caches. The name alone can pass to a new batch once this one is deleted."""
        return self.name, self.created_at

    @property
    def built(self) -> bool:
        """Whether it has been drawn."""
        return self.commitment is not None

    @property
    def closed(self) -> bool:
        """Whether its key and results are published."""
        return self.closed_at is not None

    @property
    def held(self) -> bool:
        """Whether another service has the same unpublished key, so that either could give away the other's oracle."""
        return self.copied and self.kind == "sealed" and not self.closed

    @property
    def overdue(self) -> bool:
        """Whether its deadline has passed."""
        return self.closes_at is not None and now() >= self.closes_at

    @property
    def accepting(self) -> bool:
        """Whether a submission made now counts. The deadline holds even if no worker is there to close on time."""
        return self.built and self.cutoff is None and not self.overdue and not self.held

    @property
    def may_score(self) -> bool:
        """Whether workers may open its truth."""
        return self.kind == "open" or self.cutoff is not None

    @property
    def shows_scores(self) -> bool:
        """Whether users may see any figure of it."""
        return self.built and (self.kind == "open" or self.closed)

    @property
    def secret_suite(self) -> bool:
        """Whether its suite's mechanisms are still hidden."""
        return self.keeps_secret and not self.shows_scores


_COLUMNS = {column.name: column for column in (*batches.c, *batch_states.c)}
_STORED = [one.name for one in fields(Batch) if one.name != "copied"]
SELECT_BATCHES = select(*(_COLUMNS[name] for name in _STORED), batches.c.home).select_from(
    batches.outerjoin(batch_states)
)
_BY_NAME = SELECT_BATCHES.where(batches.c.name == bindparam("name"))
_REVISE = (
    batch_states.update().where(batch_states.c.batch == bindparam("name")).values(revision=batch_states.c.revision + 1)
)


def batch_from_row(connection: Connection, row: Sequence[Any]) -> Batch:
    """The batch in a row of `SELECT_BATCHES`."""
    return Batch(**dict(zip(_STORED, row, strict=False)), copied=row[-1] != location(connection))


def find_batches(connection: Connection, *conditions: ColumnElement[bool]) -> list[Batch]:
    """The batches that meet the conditions, by name."""
    rows = connection.execute(SELECT_BATCHES.where(*conditions).order_by(batches.c.name)).all()
    return [batch_from_row(connection, row) for row in rows]


def held_in_words(connection: Connection) -> str:
    """A sentence for the operator that names the held batches, or nothing if there are none."""
    held = ", ".join(batch.name for batch in find_batches(connection) if batch.held)
    return held and f"These sealed batches are held until an admin runs `stresscast batch resume` or `close`: {held}."


def get_batch(connection: Connection, name: str) -> Batch:
    """The batch of this name, or a NotFoundError."""
    if row := connection.execute(_BY_NAME, {"name": name}).first():
        return batch_from_row(connection, row)
    raise no_such_batch(name)


def no_such_batch(name: str) -> NotFoundError:
    """The refusal for a batch that does not exist, and for one that must seem not to."""
    return NotFoundError(f"No batch is named {name!r}.")


def hold_batch(connection: Connection, name: str, *, exclusive: bool = False) -> Batch:
    """The batch, which cannot start closing, finish closing or be deleted until this transaction ends."""
    lock(connection, f"batch {name}", shared=not exclusive)
    return get_batch(connection, name)


def hold_together(connection: Connection, batch: Batch) -> list[Batch]:
    """Hold the batches that close with this one, itself included, exclusively."""
    return [hold_batch(connection, one.name, exclusive=True) for one in closing_together(connection, batch)]


def closing_together(connection: Connection, batch: Batch) -> list[Batch]:
    """A plan's sealed batches close as one, so that none can be read while another still accepts."""
    if batch.plan is None or batch.kind == "open":
        return [batch]
    return find_batches(connection, batches.c.plan == batch.plan, batches.c.kind == "sealed")


def request_batch(connection: Connection, request: BatchRequest, account: str) -> bool:
    """Record a batch and enqueue its build, unless the name is taken."""
    if fresh := insert_if_absent(connection, batches, account=account, home=location(connection), **vars(request)):
        key = f"build {request.name}"
        if request.private:
            ledger.enqueue(connection, "fit_twin", "cpu-study", account, key=key, batch=request.name)
        else:
            ledger.enqueue(connection, "build", "cpu", account, key=key, batch=request.name, turn=ledger.BUILD_TURN)
    return fresh


def request_close(connection: Connection, batch: Batch) -> list[int]:
    """Enqueue the closing. Each batch gets a job, so that each shows it as pending; the first to finish does it all."""
    return [
        ledger.enqueue(connection, "close", "score", one.account, key=f"close {one.name}", batch=one.name)
        for one in closing_together(connection, batch)
        if one.built
    ]


def batch_error(connection: Connection, batch: Batch) -> str | None:
    """Why the batch could not be built or closed, if the job for that has stopped."""
    key = f"{'close' if batch.built else 'build'} {batch.name}"
    error: str | None = connection.scalar(select(jobs.c.error).where(jobs.c.key == key, ledger.STOPPED))
    return None if batch.closed else error


def change_state(connection: Connection, name: str, **values: object) -> None:
    """Set a built batch's state, and tell readers that what they cached of its results is stale."""
    connection.execute(_REVISE, {"name": name, **values})


def publish_suite(connection: Connection, name: str) -> None:
    """Record that a batch of an uploaded suite shows scores, and with them the suite itself."""
    connection.execute(
        suites.update().where(suites.c.name == name, suites.c.published_at.is_(None)), {"published_at": now()}
    )
