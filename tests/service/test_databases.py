"""Databases and data folders beside others: on one server, from a dump, and under two processes."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psycopg
import pytest
from sqlalchemy import text

from stresscast_store import clock
from stresscast_store.database import Database
from tests.servers.backends import PASSWORDS
from tests.servers.install import program
from tests.servers.processes import Process, eventually, free_port
from tests.servers.services import STRESSCAST, Embedded, environment


def migrate(postgres, database, **passwords):
    settings = environment(database_url=postgres.url(database), **passwords)
    return subprocess.run([*STRESSCAST, "migrate"], env=settings, capture_output=True, text=True, check=True).stderr


def test_two_databases_on_one_server_are_independent(production):
    postgres, first = production.postgres, production.database_name
    second = postgres.new_database()
    said = migrate(postgres, second, api_password="second-api", worker_password="second-worker")
    psycopg.connect(postgres.url(first, "worker")).close()
    assert f"{second}_worker" in said
    psycopg.connect(postgres.url(second), user=f"{second}_worker", password="second-worker").close()
    with pytest.raises(psycopg.OperationalError, match="permission denied"):
        psycopg.connect(postgres.url(first), user=f"{second}_worker", password="second-worker")


def test_migrating_a_restored_dump_grants_the_rights_again(production):
    postgres = production.postgres
    restored = postgres.new_database()
    dump = [
        program("pg_dump"),
        "--no-privileges",
        "--exclude-table-data=*.(published|uploads|truths)",
        postgres.url(production.database_name),
    ]
    script = subprocess.run(dump, capture_output=True, check=True).stdout
    subprocess.run([program("psql"), "--quiet", postgres.url(restored)], input=script, capture_output=True, check=True)
    migrate(postgres, restored, api_password=PASSWORDS["api"])
    with psycopg.connect(postgres.url(restored, "api")) as connection:
        assert ("discovery",) in connection.execute("SELECT name FROM batches").fetchall()
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            connection.execute("SELECT * FROM vault.keys")


def test_the_options_in_a_database_url_are_kept(production):
    database = Database(f"{production.postgres.url(production.database_name)}?options=-c%20statement_timeout%3D7s")
    with database.read() as connection:
        assert connection.scalar(text("SHOW statement_timeout")) == "7s"
        assert connection.scalar(text("SHOW idle_in_transaction_session_timeout")) == "2min"
    database.close()


def test_a_machine_whose_clock_is_wrong_goes_by_the_database(production, monkeypatch):
    true_time = time.time
    monkeypatch.setattr(clock, "_ahead_seconds", 0.0)
    monkeypatch.setattr(time, "time", lambda: true_time() + 3600)
    database = Database(production.postgres.url(production.database_name))
    with database.read():
        assert clock.now().timestamp() == pytest.approx(true_time(), abs=60)
    database.close()


def test_a_backup_takes_its_own_size_on_disk_and_may_wait_on_its_source(service, tmp_path):
    backup, peak = tmp_path / "backup", 0
    with ThreadPoolExecutor(1) as pool:
        copying = pool.submit(service.operate, "backup", backup)
        while not copying.done():
            with suppress(FileNotFoundError):
                peak = max(peak, sum(file.stat().st_size for file in backup.iterdir()))
            time.sleep(0.005)
        copying.result()
    assert 0 < peak <= 1.1 * sum(file.stat().st_size for file in backup.iterdir())
    if not service.database.embedded:
        source = Database(service.postgres.url(service.database_name), copying=True)
        with source.snapshot() as connection:
            assert connection.scalar(text("SHOW idle_in_transaction_session_timeout")) == "0"
        source.close()


def test_a_token_revoked_through_one_api_process_stops_working_in_another(production):
    port, entrant = free_port(), production.account()
    settings = production.environment_of("api", admin_token=production.admin_token)
    second = Process([*STRESSCAST, "api", "--port", port], production.log, env=settings)

    def status():
        with suppress(httpx.TransportError):
            return entrant.get(f"http://127.0.0.1:{port}/v1/me").status_code
        return None

    try:
        assert eventually(status, "the second API") == 200
        (token,) = entrant.get(f"/v1/accounts/{entrant.name}/tokens").json()["items"]
        production.admin.delete(f"/v1/accounts/{entrant.name}/tokens/{token['id']}").raise_for_status()
        assert entrant.get("/v1/me").status_code == 401
        eventually(lambda: status() == 401, "the second API to refuse the token", seconds=10)
    finally:
        second.stop()


def test_a_folder_serves_once_and_a_killed_service_leaves_no_address_to_trust(tmp_path):
    service = Embedded(tmp_path, empty=True)

    def stresscast(*words):
        settings = environment(data_dir=service.data_dir)
        return subprocess.run([*STRESSCAST, *words], env=settings, capture_output=True, text=True, timeout=60)

    try:
        second = stresscast("serve", "--port", "0")
        assert (second.returncode, f"already running from {service.data_dir}, at {service.url}" in second.stderr) == (
            1,
            True,
        )
        assert "admin" in stresscast("accounts", "list", "--token", service.admin_token).stdout
        service.api.kill()
        assert "none is running" in stresscast("batch", "list").stderr
    finally:
        service.stop()
