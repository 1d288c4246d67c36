"""Migrate in a process of its own, for `stresscast serve`."""

from stresscast_migrations import migrate
from stresscast_store.database import Database
from stresscast_store.settings import Settings

if __name__ == "__main__":
    with Database(Settings.from_environment().database_url, vault=True).alter() as connection:
        migrate(connection)
