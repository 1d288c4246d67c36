"""Connections, transactions and locks, the same on SQLite and Postgres."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, func, inspect, make_url, select, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from stresscast_domain.errors import InvalidInputError, UnavailableError
from stresscast_store.tables import SCHEMA_REVISION

# The database is down, restarting or too busy: the same work can succeed later.
OUTAGES = (OperationalError, InterfaceError, PoolTimeoutError)

_POOL: dict[str, Any] = {"pool_size": 8, "max_overflow": 12, "pool_timeout": 15, "hide_parameters": True}


def embedded_url(folder: Path) -> str:
    return URL.create("sqlite", database=str(folder.resolve() / "stresscast.sqlite")).render_as_string()


class Database:
    """On SQLite the vault is a second file, attached only with `vault=True`. On Postgres the URL's role decides."""

    def __init__(self, url: str, *, vault: bool = False) -> None:
        try:
            address = make_url(url)
        except ArgumentError:
            raise InvalidInputError("The database URL must look like postgresql://user:password@host/name.") from None
        self.embedded = address.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(address, vault) if self.embedded else _postgres_engine(address)

    def read(self) -> AbstractContextManager[Connection]:
        """A connection on which each statement stands alone, which saves two round trips."""
        return self.engine.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction. SQLite takes its write lock at the start, so that it waits instead of failing midway."""
        with self._transaction("BEGIN IMMEDIATE" if self.embedded else "BEGIN") as connection:
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """One unchanging view of the whole database, which holds up no writer."""
        begin = "BEGIN" if self.embedded else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        with self._transaction(begin) as connection:
            yield connection

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection

    def close(self) -> None:
        self.engine.dispose()


def schema_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return str(connection.scalar(text("SELECT version_num FROM alembic_version")))


def require_current_schema(database: Database) -> None:
    with database.read() as connection:
        found = schema_revision(connection)
    if found != SCHEMA_REVISION:
        cure = "Run `stresscast migrate`." if (found or "") < SCHEMA_REVISION else "Install the newer Stresscast."
        raise UnavailableError(f"The database's schema is {found or 'missing'}, not {SCHEMA_REVISION}. {cure}")


def lock(connection: Connection, name: str, *, shared: bool = False) -> None:
    """Hold a named lock until the transaction ends. It needs no right on any table.

    SQLite needs none, because its write transactions already run one at a time.
    """
    if connection.dialect.name == "postgresql":
        number = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
        take = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        connection.execute(select(take(number)))


def insert_if_absent(connection: Connection, table: Table, **values: object) -> bool:
    """Insert a row unless it would repeat a unique key, and say whether it went in."""
    insert = postgresql.insert if connection.dialect.name == "postgresql" else sqlite.insert
    statement = insert(table).on_conflict_do_nothing().returning(*table.primary_key)
    return connection.execute(statement, values).first() is not None


def _postgres_engine(address: URL) -> Engine:
    # The timeout frees the locks of a process that froze inside a transaction.
    options = "-c idle_in_transaction_session_timeout=120s"
    engine = create_engine(
        address.set(drivername="postgresql+psycopg"),
        isolation_level="AUTOCOMMIT",
        connect_args={"connect_timeout": 3, "options": options, "keepalives_idle": 15},
        **_POOL,
    )

    @event.listens_for(engine, "do_execute")
    def choose_wire_format(cursor: Any, statement: str, parameters: Any, context: Any) -> bool:
        """As text, bytes come in hexadecimal: twice the size, and several times slower."""
        cursor.execute(statement, parameters, binary=context.execution_options.get("binary", False))
        return True

    return engine


def _sqlite_engine(address: URL, vault: bool) -> Engine:
    engine = create_engine(address, isolation_level="AUTOCOMMIT", connect_args={"timeout": 60}, **_POOL)

    @event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _record: object) -> None:
        if vault:
            connection.execute("ATTACH ? AS vault", (str(Path(str(address.database)).with_name("vault.sqlite")),))
        else:
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        # Large pages take effect only in a new file, and suit rows that are mostly arrays.
        connection.executescript("PRAGMA page_size=16384; PRAGMA journal_mode=WAL; PRAGMA foreign_keys=ON")
        connection.execute("PRAGMA synchronous=FULL")

    return engine
