"""The tables outside the vault.

Rights go by table, so what the API records (a batch was asked for, a submission came) and what a worker
decides (the batch's state, the submission's result) are separate tables.
"""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    false,
)

from stresscast_store.clock import now

# The revision of the migrations that these tables describe.
SCHEMA_REVISION = "0002"

metadata = MetaData()


class Instant(TypeDecorator[datetime]):
    """A time, stored as UTC without a zone because SQLite keeps none."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def blob_table(name: str, owner: MetaData) -> Table:
    """A table of documents in parts, as `blobs` reads and writes them."""
    return Table(
        name,
        owner,
        Column("key", Text, primary_key=True),
        Column("part", Integer, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )


def _account(*, primary_key: bool = False) -> Column[Any]:
    return Column("account", ForeignKey("accounts.name"), nullable=False, primary_key=primary_key)


def _created_at() -> Column[datetime]:
    return Column("created_at", Instant, nullable=False, default=now)


accounts = Table(
    "accounts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("is_admin", Boolean, nullable=False),
    _created_at(),
    # The row stays, so that nobody takes over a name that rankings and the audit log show.
    Column("deleted_at", Instant),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    _account(),
    Column("digest", Text, nullable=False, unique=True),
    Column("label", Text, nullable=False),
    Column("revoked_at", Instant),
    _created_at(),
)

models = Table(
    "models",
    metadata,
    _account(primary_key=True),
    Column("name", Text, primary_key=True),
    Column("protocol", Text),
    Column("point", Text, nullable=False),
    Column("onnx_sha256", Text),
    _created_at(),
)

onnx_files = Table(
    "onnx_files",
    metadata,
    _account(primary_key=True),
    Column("sha256", Text, primary_key=True),
    Column("size", BigInteger, nullable=False),
    _created_at(),
)

suites = Table(
    "suites",
    metadata,
    Column("name", Text, primary_key=True),
    _account(),
    Column("size", BigInteger, nullable=False),
    # Null until a worker has checked the upload.
    Column("description", JSON(none_as_null=True)),
    Column("job", Integer, nullable=False),
    _created_at(),
    # Set when a batch of it first shows scores, and kept when that batch is deleted.
    Column("published_at", Instant),
    # The twin that its account offered under this name, which may since have been deleted.
    Column("twin", Text),
)

plans = Table(
    "plans",
    metadata,
    Column("name", Text, primary_key=True),
    _account(),
    Column("sha256", Text, nullable=False),
    Column("definition", Text, nullable=False),
    _created_at(),
)

batches = Table(
    "batches",
    metadata,
    Column("name", Text, primary_key=True),
    _account(),
    Column("suite", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("seeds", JSON(none_as_null=True)),
    Column("pairs", Integer),
    Column("histories", Boolean, nullable=False),
    Column("forecasters", JSON, nullable=False),
    Column("closes_at", Instant),
    Column("plan", ForeignKey("plans.name")),
    # The account that wrote the suite, if it is not built in.
    Column("suite_author", ForeignKey("accounts.name")),
    Column("keeps_secret", Boolean, nullable=False),
    _created_at(),
    # The `database.location` in which the batch may accept and close. Anywhere else it is a copy.
    Column("home", Text),
    # Only its account may know of it.
    Column("private", Boolean, nullable=False, server_default=false()),
)

# A twin has the name of its private batch, and goes with it.
twins = Table(
    "twins",
    metadata,
    Column("id", ForeignKey("batches.name"), primary_key=True),
    _account(),
    Column("name", Text, nullable=False),
    # The bytes of its series until it is fitted, and then those of its batch with the references' results.
    Column("size", BigInteger, nullable=False),
    # Null until it is fitted.
    Column("description", JSON(none_as_null=True)),
)

batch_states = Table(
    "batch_states",
    metadata,
    Column("batch", ForeignKey("batches.name"), primary_key=True),
    Column("commitment", Text, nullable=False),
    Column("generators_version", Text, nullable=False),
    Column("task_count", Integer, nullable=False),
    Column("horizons", JSON, nullable=False),
    # Rises with every change to the batch's results, so that readers know when their caches are stale.
    Column("revision", Integer, nullable=False, default=0),
    # Set when closing starts: the number of the last submission that counts.
    Column("cutoff", Integer),
    Column("closed_at", Instant),
    Column("revealed_key", Text),
)

submissions = Table(
    "submissions",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("batch", ForeignKey("batches.name"), nullable=False),
    _account(),
    Column("model", Text, nullable=False),
    Column("protocol", Text),
    Column("point", Text, nullable=False),
    # forecasts, onnx, forecaster, shipped, informed or oracle.
    Column("source", Text, nullable=False),
    Column("reduction", Text),
    Column("sha256", Text),
    # The bytes that it holds, with those that its scores will take.
    Column("size", BigInteger, nullable=False, default=0),
    Column("reading", JSON(none_as_null=True)),
    _created_at(),
    Index("submissions_by_model", "batch", "account", "model"),
    Index("submissions_by_account", "account"),
    # A number that was deleted and given out again could fall before a batch's cutoff.
    sqlite_autoincrement=True,
)

# A closed batch's public ranking. It is written in the transaction that closes the batch, and never again.
counted = Table("counted", metadata, Column("submission", ForeignKey("submissions.id"), primary_key=True))

# Present once a worker has made and stored a submission's forecasts.
runs = Table(
    "runs",
    metadata,
    Column("submission", ForeignKey("submissions.id"), primary_key=True),
    Column("provenance", JSON, nullable=False),
    _created_at(),
)

results = Table(
    "results",
    metadata,
    Column("submission", ForeignKey("submissions.id"), primary_key=True),
    Column("evaluator_version", Integer, nullable=False),
    Column("metrics", JSON, nullable=False),
    Column("levels", JSON, nullable=False),
    _created_at(),
)

shares = Table(
    "shares",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("submission", ForeignKey("submissions.id"), nullable=False, index=True),
    _created_at(),
    # A second submission that the link opens. Deleting it leaves the link to the first.
    Column("against", Text, index=True),
)

datasets = Table(
    "datasets",
    metadata,
    Column("id", Text, primary_key=True),
    _account(),
    Column("name", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("description", JSON, nullable=False),
    _created_at(),
)

studies = Table(
    "studies",
    metadata,
    Column("id", Text, primary_key=True),
    _account(),
    Column("dataset", Text),
    Column("system", Text),
    Column("rows", Integer),
    Column("settings", JSON, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("onnx_sha256", Text),
    Column("job", Integer, nullable=False),
    _created_at(),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    # Work with the same key is enqueued once, however many processes ask for it.
    Column("key", Text, unique=True),
    Column("queue", Text, nullable=False),
    _account(),
    Column("batch", ForeignKey("batches.name")),
    Column("submission", ForeignKey("submissions.id"), index=True),
    Column("payload", JSON, nullable=False),
    Column("request_id", Text),
    Column("state", Text, nullable=False),
    Column("turn", Integer, nullable=False),
    Column("attempt", Integer, nullable=False, default=0),
    Column("losses", Integer, nullable=False, default=0),
    # When a queued job may start, or when a running job's lease ends.
    Column("due_at", Instant),
    Column("progress", Float, nullable=False, default=0),
    Column("result", JSON(none_as_null=True)),
    Column("error", Text),
    Column("finished_at", Instant),
    _created_at(),
    Index("jobs_in_turn", "state", "queue", "turn"),
    Index("jobs_by_batch", "batch", "state"),
    # A worker that still runs a deleted job must not finish another under the same id.
    sqlite_autoincrement=True,
)

# The answers to each account's requests of the last day that had an Idempotency-Key.
answers = Table(
    "answers",
    metadata,
    _account(primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("key_digest", Text, nullable=False, unique=True),
    Column("request_digest", Text, nullable=False),
    Column("status", Integer, nullable=False),
    Column("headers", JSON, nullable=False),
    Column("body", LargeBinary, nullable=False),
    # Present if the body held a secret, which is not stored but can be derived again by the same caller.
    Column("salt", Text),
    _created_at(),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("queues", JSON, nullable=False),
    Column("catalogue", JSON, nullable=False),
    Column("seen_at", Instant, nullable=False),
)

audit_log = Table(
    "audit_log",
    metadata,
    Column("id", Integer, primary_key=True),
    _account(),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("detail", JSON, nullable=False),
    Column("request_id", Text),
    _created_at(),
)

# Forecasts and models that accounts sent. The API can add to it but never change it.
uploads = blob_table("uploads", metadata)
# Suites, twins, data sets and studies, which their owners may delete.
user_blobs = blob_table("belongings", metadata)
# What workers made: tasks, reference forecasts, scores and revealed arrays.
worker_blobs = blob_table("published", metadata)
