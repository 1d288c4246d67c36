"""Backup and restore: a consistent copy between any two databases. A backup is an embedded data folder."""

from collections.abc import Mapping

from sqlalchemy import Connection, MetaData, Table, delete, func, insert, select, text, update

from stresscast_domain.errors import ConflictError, InvalidInputError
from stresscast_migrations import migrate, upgrade
from stresscast_store.database import Database, schema_revision
from stresscast_store.tables import SCHEMA_REVISION, audit_log, batch_states, batches, jobs, submissions, workers

_ROWS_AT_ONCE = 500


def copy_database(source: Database, target: Database, passwords: Mapping[str, str | None] | None = None) -> None:
    """Fill an empty database from another, in one transaction, and migrate it if the source is older."""
    with source.snapshot() as reading, target.alter() as writing:
        if (revision := schema_revision(reading)) is None:
            raise InvalidInputError("The source holds no Stresscast database.")
        if revision > SCHEMA_REVISION:
            raise InvalidInputError(f"The source's schema is {revision}. Install the newer Stresscast that made it.")
        if schema_revision(writing) is not None:
            raise ConflictError("The target already holds a Stresscast database, and is never overwritten.")
        upgrade(writing, revision)
        source_tables = {table.key: table for table in _reflect(reading)}
        for table in _reflect(writing):
            _copy_rows(reading, source_tables[table.key], writing, table)
        migrate(writing, passwords)
        writing.execute(delete(workers))
        writing.execute(update(jobs).where(jobs.c.state == "running").values(state="queued", due_at=None))
        # Even a copy that comes to stand exactly where its original stood is a copy.
        writing.execute(update(batches).values(home=None))
        _continue_numbers(writing)


def _reflect(connection: Connection) -> list[Table]:
    """The tables at the database's own revision. The vault comes last: it is always written first, so it is whole."""
    found: list[Table] = []
    for schema in (None, "vault"):
        metadata = MetaData(schema=schema)
        metadata.reflect(connection)
        found += [table for table in metadata.sorted_tables if table.name != "alembic_version"]
    return found


def _copy_rows(reading: Connection, source: Table, writing: Connection, target: Table) -> None:
    writing.execute(delete(target))
    for column in target.columns:
        if hasattr(column.type, "none_as_null"):
            column.type.none_as_null = True
    if "part" in source.c:
        # A part can be 16 MiB, so they go one by one.
        for key, part in reading.execute(select(source.c.key, source.c.part)).all():
            row = reading.execute(select(source).where(source.c.key == key, source.c.part == part)).mappings().one()
            writing.execute(insert(target), dict(row))
        return
    for rows in reading.execute(select(source)).mappings().partitions(_ROWS_AT_ONCE):
        writing.execute(insert(target), [dict(row) for row in rows])


def _continue_numbers(connection: Connection) -> None:
    """Let new rows' numbers go on from the copied ones, and from any cutoff whose own submission was deleted."""
    for table, used in (
        (audit_log, [audit_log.c.id]),
        (jobs, [jobs.c.id]),
        (submissions, [submissions.c.number, batch_states.c.cutoff]),
    ):
        last = max(connection.scalar(select(func.max(column))) or 0 for column in used)
        if connection.dialect.name == "postgresql":
            connection.execute(
                select(func.setval(func.pg_get_serial_sequence(table.name, used[0].name), last + 1, False))
            )
        else:
            connection.execute(
                text("UPDATE sqlite_sequence SET seq = :last WHERE name = :name"), {"last": last, "name": table.name}
            )
