"""The first schema, with the vault."""

from datetime import datetime

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    """Create the tables and the vault."""
    on_postgres = op.get_bind().dialect.name == "postgresql"
    if on_postgres:
        op.execute("CREATE SCHEMA vault")
    _create_records()
    for schema, name in ((None, "uploads"), (None, "belongings"), (None, "published"), ("vault", "truths")):
        op.create_table(
            name,
            sa.Column("key", sa.Text, primary_key=True),
            sa.Column("part", sa.Integer, primary_key=True),
            sa.Column("data", sa.LargeBinary, nullable=False),
            schema=schema,
        )
        if on_postgres:
            # Floats barely compress, and trying makes every write several times slower.
            op.execute(f"ALTER TABLE {schema or 'public'}.{name} ALTER data SET STORAGE EXTERNAL")
    op.execute(
        "INSERT INTO accounts VALUES ('admin', true, CURRENT_TIMESTAMP), ('reference', false, CURRENT_TIMESTAMP)"
    )


def _created_at() -> sa.Column[datetime]:
    return sa.Column("created_at", sa.DateTime, nullable=False)


def _create_records() -> None:
    op.create_table(
        "accounts",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("is_admin", sa.Boolean, nullable=False),
        _created_at(),
    )
    op.create_table(
        "workers",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("queues", sa.JSON, nullable=False),
        sa.Column("catalogue", sa.JSON, nullable=False),
        sa.Column("seen_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "audit_log",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("account", sa.Text, sa.ForeignKey("accounts.name"), nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("detail", sa.JSON, nullable=False),
        sa.Column("request_id", sa.Text),
        _created_at(),
    )
    op.create_table(
        "datasets",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("account", sa.Text, sa.ForeignKey("accounts.name"), nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("description", sa.JSON, nullable=False),
        _created_at(),
    )
    op.create_table(
        "models",
        sa.Column("account", sa.Text, sa.ForeignKey("accounts.name"), primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("protocol", sa.Text),
        sa.Column("point", sa.Text, nullable=False),
        sa.Column("onnx_sha256", sa.Text),
        _created_at(),
    )
    op.create_table(
        "onnx_files",
        sa.Column("account", sa.Text, sa.ForeignKey("accounts.name"), primary_key=True),
        sa.Column("sha256", sa.Text, primary_key=True),
        sa.Column("size", sa.BigInteger, nullable=False),
        _created_at(),
    )
    op.create_table(
        "plans",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("account", sa.Text, sa.ForeignKey("accounts.name"), nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("definition", sa.Text, nullable=False),
        _created_at(),
    )
    op.create_table(
        "studies",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("account", sa.Text, sa.ForeignKey("accounts.name"), nullable=False),
        sa.Column("dataset", sa.Text),
        sa.Column("system", sa.Text),
        sa.Column("rows", sa.Integer),
        sa.Column("settings", sa.JSON, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("onnx_sha256", sa.Text),
        sa.Column("job", sa.Integer, nullable=False),
        _created_at(),
    )
    op.create_table(
        "suites",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("account", sa.Text, sa.ForeignKey("accounts.name"), nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("description", sa.JSON),
        sa.Column("job", sa.Integer, nullable=False),
        _created_at(),
    )
    op.create_table(
        "tokens",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("account", sa.Text, sa.ForeignKey("accounts.name"), nullable=False),
        sa.Column("digest", sa.Text, nullable=False, unique=True),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("revoked_at", sa.DateTime),
        _created_at(),
    )
    op.create_table(
        "batches",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("account", sa.Text, sa.ForeignKey("accounts.name"), nullable=False),
        sa.Column("suite", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("seeds", sa.JSON),
        sa.Column("pairs", sa.Integer),
        sa.Column("histories", sa.Boolean, nullable=False),
        sa.Column("forecasters", sa.JSON, nullable=False),
        sa.Column("closes_at", sa.DateTime),
        sa.Column("plan", sa.Text, sa.ForeignKey("plans.name")),
        sa.Column("suite_author", sa.Text, sa.ForeignKey("accounts.name")),
        sa.Column("keeps_secret", sa.Boolean, nullable=False),
        _created_at(),
    )
    op.create_table(
        "batch_states",
        sa.Column("batch", sa.Text, sa.ForeignKey("batches.name"), primary_key=True),
        sa.Column("commitment", sa.Text, nullable=False),
        sa.Column("generators_version", sa.Text, nullable=False),
        sa.Column("task_count", sa.Integer, nullable=False),
        sa.Column("horizons", sa.JSON, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("cutoff", sa.Integer),
        sa.Column("closed_at", sa.DateTime),
        sa.Column("revealed_key", sa.Text),
    )
    op.create_table(
        "submissions",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("batch", sa.Text, sa.ForeignKey("batches.name"), nullable=False),
        sa.Column("account", sa.Text, sa.ForeignKey("accounts.name"), nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("protocol", sa.Text),
        sa.Column("point", sa.Text, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("reduction", sa.Text),
        sa.Column("sha256", sa.Text),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("reading", sa.JSON),
        sa.Column("idempotency_key", sa.Text),
        _created_at(),
        sa.UniqueConstraint("account", "idempotency_key"),
        sa.Index("submissions_by_model", "batch", "account", "model"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("key", sa.Text, unique=True),
        sa.Column("queue", sa.Text, nullable=False),
        sa.Column("account", sa.Text, sa.ForeignKey("accounts.name"), nullable=False),
        sa.Column("batch", sa.Text, sa.ForeignKey("batches.name")),
        sa.Column("submission", sa.Text, sa.ForeignKey("submissions.id")),
        sa.Column("payload", sa.JSON, nullable=False),
        sa.Column("request_id", sa.Text),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("turn", sa.Integer, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("losses", sa.Integer, nullable=False),
        sa.Column("due_at", sa.DateTime),
        sa.Column("progress", sa.Float, nullable=False),
        sa.Column("result", sa.JSON),
        sa.Column("error", sa.Text),
        sa.Column("finished_at", sa.DateTime),
        _created_at(),
        sa.Index("ix_jobs_submission", "submission"),
        sa.Index("jobs_by_batch", "batch", "state"),
        sa.Index("jobs_in_turn", "state", "queue", "turn"),
    )
    op.create_table(
        "results",
        sa.Column("submission", sa.Text, sa.ForeignKey("submissions.id"), primary_key=True),
        sa.Column("evaluator_version", sa.Integer, nullable=False),
        sa.Column("metrics", sa.JSON, nullable=False),
        sa.Column("levels", sa.JSON, nullable=False),
        _created_at(),
    )
    op.create_table(
        "runs",
        sa.Column("submission", sa.Text, sa.ForeignKey("submissions.id"), primary_key=True),
        sa.Column("provenance", sa.JSON, nullable=False),
        _created_at(),
    )
    op.create_table(
        "shares",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("submission", sa.Text, sa.ForeignKey("submissions.id"), nullable=False),
        _created_at(),
        sa.Index("ix_shares_submission", "submission"),
    )
    op.create_table(
        "keys",
        sa.Column("batch", sa.Text, primary_key=True),
        sa.Column("key", sa.LargeBinary, nullable=False),
        schema="vault",
    )
