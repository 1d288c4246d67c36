"""The database schema's history, with its roles and grants."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

from stresscast_store.database import Database, lock


def migrate(database: Database) -> None:
    """Bring the schema up to date in one transaction. On Postgres the roles must already exist."""
    with database.write() as connection:
        upgrade(connection, "head")


def upgrade(connection: Connection, revision: str) -> None:
    lock(connection, "migrate")
    command.upgrade(alembic_config(connection), revision)


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config
