"""The database schema's history, with its roles and grants."""

from collections.abc import Mapping
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

from stresscast_store.database import lock


def migrate(connection: Connection, passwords: Mapping[str, str | None] | None = None) -> None:
    """Bring the schema up to date within a `Database.alter` transaction, and on Postgres the roles' rights too."""
    upgrade(connection, "head")
    if connection.dialect.name == "postgresql":
        from stresscast_migrations.roles import grant_rights

        grant_rights(connection, passwords or {})


def upgrade(connection: Connection, revision: str) -> None:
    """Run the migrations up to a revision."""
    lock(connection, "migrate")
    command.upgrade(alembic_config(connection), revision)


def alembic_config(connection: Connection) -> Config:
    """Alembic's settings for running on this connection."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config
