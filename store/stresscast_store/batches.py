"""A batch's record and the rules of its states."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal

from sqlalchemy import Connection, bindparam, select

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
        return self.suite_author is not None and not self.shows_scores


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
        ledger.file(connection, "build", "cpu", account, key=f"build {request.name}", batch=request.name)
    return fresh


def build_error(connection: Connection, batch: Batch) -> str | None:
    """Why the batch could not be built, if its build has stopped."""
    error: str | None = connection.scalar(
        select(jobs.c.error).where(jobs.c.key == f"build {batch.name}", ledger.STOPPED)
    )
    return error


def closing_together(connection: Connection, batch: Batch) -> list[str]:
    """A plan's sealed batches close as one, so that none can be read while another still accepts."""
    if batch.plan is None or batch.kind == "open":
        return [batch.name]
    sealed_in_plan = select(batches.c.name).where(batches.c.plan == batch.plan, batches.c.kind == "sealed")
    return sorted(connection.scalars(sealed_in_plan))


def close_key(batch: Batch) -> str:
    """The key of the one job that closes this batch and those that close with it."""
    return f"close plan {batch.plan}" if batch.plan and batch.kind == "sealed" else f"close {batch.name}"


def request_close(connection: Connection, batch: Batch) -> int:
    return ledger.file(connection, "close", "score", batch.account, key=close_key(batch), batch=batch.name)
