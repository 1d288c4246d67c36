"""Connections, transactions and locks, the same on SQLite and Postgres."""

import errno
import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Executable, Table, create_engine, event, inspect, make_url, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from stresscast_domain.errors import InvalidInputError, UnavailableError
from stresscast_store.clock import set_clock
from stresscast_store.tables import SCHEMA_REVISION

# The database is down, restarting, too busy or out of disk: the same work can succeed later.
OUTAGES = (OperationalError, InterfaceError, PoolTimeoutError)

_POOL: dict[str, Any] = {"pool_size": 8, "max_overflow": 32, "pool_timeout": 15, "hide_parameters": True}
# Each new connection sets the clock, so none is kept for longer than this.
_CLOCK_SECONDS = 300
# The cluster, its timeline and files, the database and a table. Every way of copying changes one of them.
_POSTGRES_LOCATION = text(
    "SELECT concat_ws('/', system_identifier, left(pg_walfile_name(pg_current_wal_lsn()), 8), pg_database.oid,"
    " 'batches'::regclass::oid, files_changed_at())"
    " FROM pg_control_system(), pg_database WHERE datname = current_database()"
)


def embedded_url(folder: Path) -> str:
    """The URL of the SQLite database in a data folder."""
    return URL.create("sqlite", database=str(folder.resolve() / "stresscast.sqlite")).render_as_string()


class Database:
    """A pool of connections.

    On SQLite the vault is a second file, attached only with `vault=True`. On Postgres the URL's role decides.
    `copying` suits a backup: SQLite starts no write-ahead log, which would hold the whole copy a second time,
    and Postgres lets a transaction wait while the other side works.
    """

    def __init__(self, url: str, *, vault: bool = False, copying: bool = False) -> None:
        try:
            address = make_url(url)
        except ArgumentError:
            raise InvalidInputError("The database URL must look like postgresql://user:password@host/name.") from None
        self.embedded = address.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(address, vault, copying) if self.embedded else _postgres_engine(address, copying)

    def read(self) -> AbstractContextManager[Connection]:
        """A connection on which each statement stands alone, which saves two round trips."""
        return self.engine.connect()

    def write(self) -> AbstractContextManager[Connection]:
        """One transaction. SQLite takes its write lock at the start, so that it waits instead of failing midway."""
        return self._transaction("BEGIN IMMEDIATE" if self.embedded else "BEGIN")

    def snapshot(self) -> AbstractContextManager[Connection]:
        """One unchanging view of the whole database, which holds up no writer."""
        return self._transaction("BEGIN" if self.embedded else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    @contextmanager
    def alter(self) -> Iterator[Connection]:
        """One transaction that may change the schema. SQLite can rebuild a table only with foreign keys off."""
        statements = ("PRAGMA foreign_keys=OFF", "BEGIN IMMEDIATE") if self.embedded else ("BEGIN",)
        try:
            with self._transaction(*statements) as connection:
                yield connection
        finally:
            self.close()

    @contextmanager
    def _transaction(self, *statements: str) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)
            yield connection

    def close(self) -> None:
        """Drop the pooled connections. Later work opens new ones."""
        self.engine.dispose()


def schema_revision(connection: Connection) -> str | None:
    """The last migration that ran, or None in an empty database."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    return str(connection.scalar(text("SELECT version_num FROM alembic_version")))


def require_current_schema(database: Database) -> None:
    """Refuse a database that is older or newer than this code."""
    with database.read() as connection:
        found = schema_revision(connection)
    if found != SCHEMA_REVISION:
        cure = "Run `stresscast migrate`." if (found or "") < SCHEMA_REVISION else "Install the newer Stresscast."
        raise UnavailableError(f"The database's schema is {found or 'missing'}, not {SCHEMA_REVISION}. {cure}")


def location(connection: Connection) -> str:
    """Identify this very database by something that copying its contents does not carry along."""
    if "location" not in connection.info:
        if connection.dialect.name == "postgresql":
            connection.info["location"] = connection.scalar(_POSTGRES_LOCATION)
        else:
            file = Path(str(connection.engine.url.database))
            connection.info["location"] = f"{file.parent.stat().st_ino}/{file.stat().st_ino}"
    return str(connection.info["location"])


def is_disk_full(error: BaseException) -> bool:
    """Whether a write to the database or to a file failed for lack of room."""
    cause = getattr(error, "orig", error)
    return (
        getattr(cause, "sqlite_errorcode", None) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
        or getattr(cause, "sqlstate", None) == "53100"
        or getattr(cause, "errno", None) == errno.ENOSPC
    )


def lock(connection: Connection, name: str, *, shared: bool = False) -> None:
    """Hold a named lock until the transaction ends. It needs no right on any table.

    SQLite needs none, because its write transactions already run one at a time.
    """
    if connection.dialect.name == "postgresql":
        number = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock{'_shared' * shared}(%s::bigint)", (number,))


def commit_without_waiting(connection: Connection) -> None:
    """Let Postgres commit this transaction before it is on disk. Only for work that a crash would have done again.

    Its log reaches the disk in order, so nothing that is committed later can outlive it.
    """
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL synchronous_commit = off")


def insert_if_absent(connection: Connection, table: Table, **values: object) -> bool:
    """Insert a row unless it would repeat a unique key, and say whether it went in."""
    return connection.execute(_insert_if_absent(connection.dialect.name, table), values).first() is not None


@cache
def _insert_if_absent(dialect: str, table: Table) -> Executable:
    insert = postgresql.insert if dialect == "postgresql" else sqlite.insert
    return insert(table).on_conflict_do_nothing().returning(*table.primary_key)


def _postgres_engine(address: URL, copying: bool) -> Engine:
    # The timeout frees the locks of a process that froze inside a transaction. The operator's options win.
    options = [f"-c idle_in_transaction_session_timeout={0 if copying else 120}s"]
    options += address.normalized_query.get("options", [os.environ.get("PGOPTIONS", "")])
    query = {"connect_timeout": "3", "keepalives_idle": "15", **address.query, "options": " ".join(options)}
    engine = create_engine(
        address.set(drivername="postgresql+psycopg", query=query),
        isolation_level="AUTOCOMMIT",
        pool_recycle=_CLOCK_SECONDS,
        **_POOL,
    )

    @event.listens_for(engine, "connect")
    def follow_its_clock(connection: Any, _record: object) -> None:
        set_clock(connection.execute("SELECT clock_timestamp()").fetchone()[0])

    @event.listens_for(engine, "do_execute")
    def choose_wire_format(cursor: Any, statement: str, parameters: Any, context: Any) -> bool:
        """As text, bytes come in hexadecimal: twice the size, and several times slower."""
        cursor.execute(statement, parameters, binary=context.execution_options.get("binary", False))
        return True

    return engine


def _sqlite_engine(address: URL, vault: bool, copying: bool) -> Engine:
    engine = create_engine(address, isolation_level="AUTOCOMMIT", connect_args={"timeout": 60}, **_POOL)

    @event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _record: object) -> None:
        if vault:
            connection.execute("ATTACH ? AS vault", (str(Path(str(address.database)).with_name("vault.sqlite")),))
        else:
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        # Large pages take effect only in a new file, and suit rows that are mostly arrays.
        connection.executescript("PRAGMA page_size=16384; PRAGMA foreign_keys=ON; PRAGMA synchronous=FULL")
        # Overwriting what is deleted would pass through the log, and so need room on a disk that may be full.
        connection.execute("PRAGMA main.secure_delete=FAST")
        if not copying:
            connection.execute("PRAGMA journal_mode=WAL")
        # Otherwise a log stays as large as the largest transaction that it ever held.
        for schema in ("main", "vault") if vault else ("main",):
            connection.execute(f"PRAGMA {schema}.journal_size_limit={64 << 20}")

    return engine
