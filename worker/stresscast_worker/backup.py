"""Backup and restore: a consistent copy between any two databases. A backup is an embedded data folder."""

from sqlalchemy import Connection, MetaData, Table, delete, func, insert, select, update

from stresscast_domain.errors import ConflictError, InvalidInputError
from stresscast_migrations import upgrade
from stresscast_store import vault
from stresscast_store.batches import SELECT_BATCHES, Batch, request_close
from stresscast_store.database import Database, schema_revision
from stresscast_store.tables import batches, jobs, workers
from stresscast_worker.jobs.close import stop_accepting

_ROWS_AT_ONCE = 500


def copy_database(source: Database, target: Database) -> None:
    """Fill an empty database from another, in one transaction, and migrate it if the source is older."""
    with source.snapshot() as reading, target.write() as writing:
        if (revision := schema_revision(reading)) is None:
            raise InvalidInputError("The source holds no Stresscast database.")
        if schema_revision(writing) is not None:
            raise ConflictError("The target already holds a Stresscast database, and is never overwritten.")
        upgrade(writing, revision)
        source_tables = {table.key: table for table in _reflect(reading)}
        for table in _reflect(writing):
            _copy_rows(reading, source_tables[table.key], writing, table)
        upgrade(writing, "head")
        _leave_the_past_behind(writing)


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
    if writing.dialect.name == "postgresql" and (counter := target.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(target.fullname, counter.name)
        writing.execute(select(func.setval(sequence, func.coalesce(func.max(counter), 0) + 1, False)))


def _leave_the_past_behind(connection: Connection) -> None:
    """The original may go on to reveal its keys, so no sealed batch of the copy may accept under one of them."""
    connection.execute(delete(workers))
    connection.execute(update(jobs).where(jobs.c.state == "running").values(state="queued", due_at=None))
    for row in connection.execute(SELECT_BATCHES.where(batches.c.kind == "sealed")).all():
        batch = Batch(*row)
        if not batch.built:
            connection.execute(delete(vault.keys).where(vault.keys.c.batch == batch.name))
        elif not batch.closed:
            stop_accepting(connection, batch.name)
            request_close(connection, batch)
