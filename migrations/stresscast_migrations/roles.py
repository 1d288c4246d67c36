"""The Postgres roles. The owner runs migrations; the API and the workers get only what each migration grants."""

from alembic import op
from psycopg import sql
from sqlalchemy import text

from stresscast_store.database import Database

API_ROLE = "stresscast_api"
WORKER_ROLE = "stresscast_worker"


def ensure_roles(database: Database, passwords: dict[str, str | None]) -> None:
    """Create the roles, set the passwords that are given, and let no other role connect."""
    with database.write() as connection:
        name = sql.Identifier(connection.execute(text("SELECT current_database()")).scalar_one())
        statements = [sql.SQL("REVOKE ALL ON DATABASE {} FROM PUBLIC").format(name)]
        for role, password in passwords.items():
            if not connection.scalar(text("SELECT 1 FROM pg_roles WHERE rolname = :role"), {"role": role}):
                statements.append(sql.SQL("CREATE ROLE {} LOGIN").format(sql.Identifier(role)))
            if password:
                statements.append(sql.SQL("ALTER ROLE {} PASSWORD {}").format(sql.Identifier(role), password))
            statements.append(sql.SQL("GRANT CONNECT ON DATABASE {} TO {}").format(name, sql.Identifier(role)))
        for statement in statements:
            connection.connection.cursor().execute(statement)


def grant(table: str, *, api: str = "", worker: str = "") -> None:
    """Grant rights on a table from inside a migration, with its sequence where rows may be added."""
    if op.get_bind().dialect.name != "postgresql":
        return
    sequences = text(
        "SELECT pg_get_serial_sequence(:table, attname) FROM pg_attribute"
        " WHERE attrelid = CAST(:table AS regclass) AND attnum > 0 AND NOT attisdropped"
    )
    for role, rights in ((API_ROLE, api), (WORKER_ROLE, worker)):
        if rights:
            op.execute(f"GRANT {rights} ON {table} TO {role}")
        if "INSERT" in rights:
            for sequence in filter(None, op.get_bind().scalars(sequences, {"table": table}).all()):
                op.execute(f"GRANT USAGE ON SEQUENCE {sequence} TO {role}")
