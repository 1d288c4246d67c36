"""A batch's record and the rules of its states."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal

from sqlalchemy import ColumnElement, Connection, Exists, bindparam, exists, select

from stresscast_domain.errors import NotFoundError
from stresscast_domain.layout import BatchKind
from stresscast_store import ledger
from stresscast_store.database import insert_if_absent, lock
from stresscast_store.tables import batch_states, batches, jobs, now

BatchState = Literal["building", "accepting", "closed", "failed"]

ADMIN_ACCOUNT = "admin"
# Owns the reference forecasters' submissions. It has no token.
REFERENCE_ACCOUNT = "reference"

DEFAULT_FORECASTERS = ("naive", "seasonal-naive", "ar", "ets")


@dataclass(frozen=True)
class BatchRequest:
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


@dataclass(frozen=True)
class Batch(BatchRequest):
    """The fields from `commitment` on are None until the batch is built."""

    account: str
    created_at: datetime
    commitment: str | None
    generators_version: str | None
    task_count: int | None
    horizons: list[int] | None
    revision: int | None
    cutoff: int | None
    closed_at: datetime | None
    revealed_key: str | None

    @property
    def built(self) -> bool:
        return self.commitment is not None

    @property
    def closed(self) -> bool:
        return self.closed_at is not None

    @property
    def accepting(self) -> bool:
        """Whether a submission made now counts. The deadline holds even if no worker is there to close on time."""
        return self.built and self.cutoff is None and (self.closes_at is None or now() < self.closes_at)

    @property
    def may_score(self) -> bool:
        return self.kind == "open" or self.cutoff is not None

    @property
    def shows_scores(self) -> bool:
        return self.built and (self.kind == "open" or self.closed)

    @property
    def secret_suite(self) -> bool:
        return self.keeps_secret and not self.shows_scores


_JOINED = batches.outerjoin(batch_states)
_COLUMNS = {column.name: column for column in (*batches.c, *batch_states.c)}
SELECT_BATCHES = select(*(_COLUMNS[field.name] for field in fields(Batch))).select_from(_JOINED)
_BY_NAME = SELECT_BATCHES.where(batches.c.name == bindparam("name"))


def get_batch(connection: Connection, name: str) -> Batch:
    if row := connection.execute(_BY_NAME, {"name": name}).first():
        return Batch(*row)
    raise NotFoundError(f"No batch is named {name!r}.")


def hold_batch(connection: Connection, name: str, *, exclusive: bool = False) -> Batch:
    """The batch, which cannot start or finish closing until this transaction ends."""
    lock(connection, f"batch {name}", shared=not exclusive)
    return get_batch(connection, name)


def request_batch(connection: Connection, request: BatchRequest, account: str) -> bool:
    """Record a batch and file its build, unless the name is taken."""
    if fresh := insert_if_absent(connection, batches, account=account, **vars(request)):
        ledger.enqueue(connection, "build", "cpu", account, key=f"build {request.name}", batch=request.name)
    return fresh


def batch_error(connection: Connection, batch: Batch) -> str | None:
    """Why the batch could not be built or closed, if the job for that has stopped."""
    key = f"{'close' if batch.built else 'build'} {batch.name}"
    error: str | None = connection.scalar(select(jobs.c.error).where(jobs.c.key == key, ledger.STOPPED))
    return None if batch.closed else error


def closing_together(connection: Connection, batch: Batch) -> list[str]:
    """A plan's sealed batches close as one, so that none can be read while another still accepts."""
    if batch.plan is None or batch.kind == "open":
        return [batch.name]
    sealed_in_plan = select(batches.c.name).where(batches.c.plan == batch.plan, batches.c.kind == "sealed")
    return sorted(connection.scalars(sealed_in_plan))


def request_close(connection: Connection, batch: Batch) -> list[int]:
    """File the closing. Each batch gets a job, so that each shows it as pending; the first to finish does it all."""
    together = [get_batch(connection, name) for name in closing_together(connection, batch)]
    return [
        ledger.enqueue(connection, "close", "score", one.account, key=f"close {one.name}", batch=one.name)
        for one in together
        if one.built
    ]


def stopped_scoring(connection: Connection, names: list[str]) -> list[int]:
    return list(
        connection.scalars(select(jobs.c.id).where(jobs.c.batch.in_(names), jobs.c.kind == "score", ledger.STOPPED))
    )


def suite_is_published(suite: str | ColumnElement[str]) -> Exists:
    """Whether a batch of the suite shows scores, and so the suite itself; an open one does as soon as it is built."""
    showing = (batches.c.kind == "open") | batch_states.c.closed_at.is_not(None)
    return exists(select(batches.join(batch_states)).where(batches.c.suite == suite, showing))
