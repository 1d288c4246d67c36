"""The whole service on one machine, on SQLite: what `stresscast serve` runs."""

import os
import secrets
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from sqlalchemy import exists, select

from stresscast.data_folder import TOKEN_FILE, URL_FILE, holding
from stresscast_domain.errors import UnavailableError
from stresscast_store import ledger
from stresscast_store.batches import (
    ADMIN_ACCOUNT,
    held_in_words,
    request_batch,
    usual_open_batch,
)
from stresscast_store.database import Database, embedded_url, schema_revision
from stresscast_store.logs import log
from stresscast_store.settings import Settings
from stresscast_store.tables import SCHEMA_REVISION, audit_log, batches, jobs
from stresscast_worker.runtime.embedded import EmbeddedWorkers, migrate_in_child

_FIRST_BATCH = usual_open_batch("discovery")
_FIRST_START_SECONDS = 300


def serve_embedded(folder: Path, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Run the API and its workers from a data folder until SIGINT or SIGTERM."""
    # The folder holds the vault and the admin's token, so nothing in it is for other users of the machine.
    os.umask(0o077)
    folder.mkdir(parents=True, exist_ok=True)
    with holding(folder):
        (folder / URL_FILE).unlink(missing_ok=True)
        _serve(folder, host, port, on_ready)


def _serve(folder: Path, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    settings = replace(Settings.from_environment(), database_url=embedded_url(folder))
    database = Database(settings.database_url)
    with database.read() as connection:
        revision = schema_revision(connection)
    if (revision or "") < SCHEMA_REVISION:
        migrate_in_child(settings.database_url)
    workers = EmbeddedWorkers(settings.database_url)
    address = folder / URL_FILE
    try:
        # Imported while the workers start, since both take a while.
        from stresscast_api import server
        from stresscast_api.app import create_app

        listener = server.listen(host, port)
        app = create_app(replace(settings, admin_token=settings.admin_token or _saved_token(folder)), workers)
        _offer_discovery(database)
        with database.read() as connection:
            if held := held_in_words(connection):
                log("batches held", advice=held)

        def announce(url: str) -> None:
            address.with_suffix(".new").write_text(url)
            address.with_suffix(".new").replace(address)
            on_ready(url)

        try:
            server.serve(app, listener, announce)
        finally:
            address.unlink(missing_ok=True)
    finally:
        workers.stop()


def _saved_token(folder: Path) -> str:
    file = folder / TOKEN_FILE
    if not file.exists():
        file.write_text(f"sc_{secrets.token_urlsafe(32)}")
    return file.read_text().strip()


def _offer_discovery(database: Database) -> None:
    """On the first start, build `discovery` and wait for its reference rows."""
    with database.write() as connection:
        # An admin may have deleted every batch, which the audit log then shows.
        if connection.scalar(select(exists(batches.select()) | exists(audit_log.select()))):
            return
        request_batch(connection, _FIRST_BATCH, ADMIN_ACCOUNT)
    deadline = time.monotonic() + _FIRST_START_SECONDS
    with database.read() as connection:
        while connection.scalar(select(exists(jobs.select().where(ledger.PENDING)))):
            if time.monotonic() > deadline:
                raise UnavailableError("The workers did not build the first batch. The log above says why.")
            time.sleep(0.02)
