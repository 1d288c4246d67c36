"""Record each closed ranking, tie batches to their database, remember answers, and allow deleting and twins."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

# What a closed batch's public leaderboard showed: each model's last scored submission up to the cutoff.
_COUNT_ENTRIES = """
    INSERT INTO counted SELECT id FROM submissions WHERE number IN (
        SELECT max(number) FROM submissions
        JOIN results ON results.submission = submissions.id
        JOIN batches ON batches.name = submissions.batch
        JOIN batch_states ON batch_states.batch = submissions.batch
        WHERE closed_at IS NOT NULL AND number <= cutoff AND (kind = 'sealed' OR submissions.account = 'reference')
        GROUP BY submissions.batch, submissions.account, model
    )
"""
_MARK_PUBLISHED_SUITES = """
    UPDATE suites SET published_at = (
        SELECT min(CASE kind WHEN 'open' THEN batches.created_at ELSE closed_at END)
        FROM batches JOIN batch_states ON batch_states.batch = batches.name WHERE batches.suite = suites.name
    )
"""
# Any copy of the server's files changes this time, and neither a restart nor a crash does. Only a superuser may read
# it. Where the owner is none, as on a managed server, a copy is made by recovery, which `location` sees as well.
_FILES_CHANGED_AT = """
    CREATE FUNCTION files_changed_at() RETURNS numeric LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog
    AS $$ BEGIN
        RETURN extract(epoch FROM (pg_stat_file('PG_VERSION')).change);
    EXCEPTION WHEN insufficient_privilege THEN RETURN NULL;
    END $$
"""
_MOVE_STUDIES = "UPDATE jobs SET queue = queue || '-study' WHERE kind = 'study' AND state <> 'done'"
_STORED_SIZES = "SELECT key, sum(length(data)) FROM {} GROUP BY key"


def upgrade() -> None:
    """Change the tables, and fill in what their earlier rows imply."""
    op.add_column("accounts", sa.Column("deleted_at", sa.DateTime))
    op.add_column("suites", sa.Column("published_at", sa.DateTime))
    # It stays empty, so unclosed sealed batches are held: nothing in schema 0001 tells an original from its copy.
    op.add_column("batches", sa.Column("home", sa.Text))
    # SQLite changes a table by copying it, which is also how one stops reusing deleted ids.
    recreate = "always" if op.get_bind().dialect.name == "sqlite" else "never"
    copying = {"recreate": recreate, "table_kwargs": {"sqlite_autoincrement": True}}
    with op.batch_alter_table("submissions", **copying) as table:  # type: ignore[arg-type]
        table.drop_column("idempotency_key")
        table.create_index("submissions_by_account", ["account"])
    with op.batch_alter_table("jobs", **copying):  # type: ignore[arg-type]
        pass
    op.create_table("counted", sa.Column("submission", sa.Text, sa.ForeignKey("submissions.id"), primary_key=True))
    op.create_table(
        "answers",
        sa.Column("account", sa.Text, sa.ForeignKey("accounts.name"), primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("key_digest", sa.Text, nullable=False, unique=True),
        sa.Column("request_digest", sa.Text, nullable=False),
        sa.Column("status", sa.Integer, nullable=False),
        sa.Column("headers", sa.JSON, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("salt", sa.Text),
        sa.Column("created_at", sa.DateTime, nullable=False),
    )
    op.add_column("shares", sa.Column("against", sa.Text))
    op.create_index("ix_shares_against", "shares", ["against"])
    op.add_column("suites", sa.Column("twin", sa.Text))
    op.add_column("batches", sa.Column("private", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "twins",
        sa.Column("id", sa.Text, sa.ForeignKey("batches.name"), primary_key=True),
        sa.Column("account", sa.Text, sa.ForeignKey("accounts.name"), nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("description", sa.JSON),
    )
    for statement in (_COUNT_ENTRIES, _MARK_PUBLISHED_SUITES, _MOVE_STUDIES):
        op.execute(statement)
    if op.get_bind().dialect.name == "postgresql":
        op.execute(_FILES_CHANGED_AT)
    _measure_scored_submissions()


def _measure_scored_submissions() -> None:
    """Their sizes were estimates that left out the scores of quantiles."""
    connection = op.get_bind()
    sizes = dict.fromkeys(connection.scalars(sa.text("SELECT submission FROM results")), 0)
    for table in ("uploads", "published"):
        for key, size in connection.execute(sa.text(_STORED_SIZES.format(table))):
            kind, owner = key.split("/")[:2]
            if kind in ("forecasts", "scores", "means") and owner in sizes:
                sizes[owner] += int(size)
    if rows := [{"id": submission, "size": size} for submission, size in sizes.items()]:
        connection.execute(sa.text("UPDATE submissions SET size = :size WHERE id = :id"), rows)
