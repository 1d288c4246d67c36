"""Commands that run and look after the service. Settings come from the environment: see docs/operating.md."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stresscast.cli.output import note
from stresscast.data_folder import TOKEN_FILE, default_data_dir
from stresscast_domain.errors import InvalidInputError

if TYPE_CHECKING:
    from stresscast_store.database import Database
    from stresscast_store.settings import Settings

_FOLDER = click.Path(file_okay=False, path_type=Path)
_host_option = click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
_port_option = click.option(
    "--port", default=8000, show_default=True, type=click.IntRange(0, 65535), help="0 picks one."
)
_data_dir_option = click.option(
    "--data-dir", type=_FOLDER, help="An embedded service's folder. Default: STRESSCAST_DATABASE_URL, else `serve`'s."
)


@click.command()
@_host_option
@_port_option
@click.option("--data-dir", type=_FOLDER, default=default_data_dir, help="Where the database and admin token live.")
def serve(host: str, port: int, data_dir: Path) -> None:
    """Run the whole service on this machine, with nothing else to install."""
    from stresscast.serve.embedded import serve_embedded

    token = "STRESSCAST_ADMIN_TOKEN" if _logged_settings().admin_token else data_dir / TOKEN_FILE
    serve_embedded(data_dir, host, port, lambda url: note(f"Stresscast is at {url}. The admin token is in {token}."))


@click.command()
@_host_option
@_port_option
def api(host: str, port: int) -> None:
    """Run the API alone, on Postgres and Redis."""
    from stresscast_api import server
    from stresscast_api.app import create_app
    from stresscast_store.logs import log
    from stresscast_store.notifier import CeleryNotifier

    settings = _logged_settings().require("database_url", "redis_url", "admin_token")
    app = create_app(settings, CeleryNotifier(settings.redis_url))
    server.serve(app, server.listen(host, port), lambda url: log("listening", url=url))


@click.command()
@click.option("--queues", help="Some of score,cpu,gpu. Default: all, less gpu if torch is not installed.")
@click.option("--concurrency", default=1, show_default=True, type=click.IntRange(1), help="Jobs at once, of each sort.")
def worker(queues: str | None, concurrency: int) -> None:
    """Run Celery workers, on Postgres and Redis."""
    from stresscast_store.ledger import QUEUES
    from stresscast_worker.runtime.production import default_queues, run_workers

    named = {name.strip() for name in queues.split(",")} if queues else set(default_queues())
    if not named <= set(QUEUES):
        raise InvalidInputError(f"The queues are {', '.join(QUEUES)}; got {queues!r}.")
    settings = _logged_settings().require("database_url", "redis_url")
    run_workers(settings, [queue for queue in QUEUES if queue in named], concurrency)


@click.command()
def scheduler() -> None:
    """Requeue lost jobs and close batches on time. Every worker does this too."""
    from stresscast_worker.runtime.production import run_scheduler

    run_scheduler(_logged_settings().require("database_url", "redis_url"))


@click.command()
def migrate() -> None:
    """Create or upgrade the Postgres schema and roles, as the database's owner."""
    import stresscast_migrations

    _logged_settings().require("database_url")
    with (database := _database(None)).alter() as connection:
        stresscast_migrations.migrate(connection, _role_passwords())
    note(f"The database is up to date.{_next_steps(database)}")


@click.command()
@click.argument("folder", type=_FOLDER)
@_data_dir_option
def backup(folder: Path, data_dir: Path | None) -> None:
    """Copy the database, vault included, into a new FOLDER. The service may keep running."""
    from stresscast_worker.backup import copy_database

    source = _database(data_dir)
    copy_database(source, _database(folder, create=True))
    note(f"Backed up to {folder}. It holds the keys of sealed batches: keep it as secret as the vault.")


@click.command()
@click.argument("folder", type=_FOLDER)
@_data_dir_option
def restore(folder: Path, data_dir: Path | None) -> None:
    """Fill an empty database from a backup. Sealed batches that had not closed are held until an admin acts."""
    from stresscast_worker.backup import copy_database

    source, target = _database(folder), _database(data_dir, create=True)
    copy_database(source, target, _role_passwords())
    note(f"Restored.{_next_steps(target)}")


def _logged_settings() -> "Settings":
    from stresscast_store.logs import configure_logging
    from stresscast_store.settings import Settings

    configure_logging()
    return Settings.from_environment()


def _database(folder: Path | None, *, create: bool = False) -> "Database":
    from stresscast_store.database import Database, embedded_url

    if folder is None and (url := _logged_settings().database_url):
        return Database(url, vault=True, copying=True)
    folder = folder or default_data_dir()
    os.umask(0o077)
    if create:
        folder.mkdir(parents=True, exist_ok=True)
    elif not (folder / "vault.sqlite").exists():
        raise InvalidInputError(f"{folder} holds no Stresscast database.")
    return Database(embedded_url(folder), vault=True, copying=True)


def _role_passwords() -> dict[str, str | None]:
    return {"api": os.environ.get("STRESSCAST_API_PASSWORD"), "worker": os.environ.get("STRESSCAST_WORKER_PASSWORD")}


def _next_steps(database: "Database") -> str:
    from stresscast_migrations.roles import role_names
    from stresscast_store.batches import held_in_words

    with database.read() as connection:
        roles = (
            "" if database.embedded else " The API connects as {}, and workers as {}.".format(*role_names(connection))
        )
        return f"{roles} {held_in_words(connection)}".rstrip()
