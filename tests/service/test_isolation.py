"""The API cannot reach the vault, change a batch's state, or alter what was submitted."""

import sqlite3
import subprocess
import sys

import psutil
import psycopg
import pytest
from sqlalchemy.exc import OperationalError

from stresscast_store.database import Database, embedded_url
from tests.servers.processes import eventually, free_port
from tests.servers.services import STRESSCAST
from tests.service.forecasting import constant, submit, tasks_of


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT * FROM vault.keys",
        "SELECT * FROM vault.truths",
        "INSERT INTO vault.keys VALUES ('next', 'known')",
        "SET ROLE {database}_worker",
        "SELECT pg_read_binary_file('PG_VERSION')",
        "CREATE TABLE mine (number int)",
        "UPDATE batch_states SET cutoff = NULL",
        "INSERT INTO batch_states (batch) VALUES ('next')",
        "UPDATE batches SET kind = 'open'",
        "UPDATE plans SET definition = ''",
        "UPDATE submissions SET number = 0",
        "DELETE FROM uploads",
        "UPDATE published SET data = ''",
        "DELETE FROM results",
        "DELETE FROM submissions",
        "DELETE FROM counted",
        "INSERT INTO counted SELECT id FROM submissions",
        "DELETE FROM audit_log",
    ],
)
def test_postgres_denies_the_api_role(production, statement):
    with psycopg.connect(production.postgres.url(production.database_name, "api")) as connection:
        assert connection.execute("SELECT count(*) FROM batches").fetchone()[0] > 0
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            connection.execute(statement.format(database=production.database_name))


def test_the_worker_role_reads_the_vault_but_no_token(production):
    with psycopg.connect(production.postgres.url(production.database_name, "worker")) as connection:
        assert connection.execute("SELECT count(*) FROM vault.truths").fetchone()[0] > 0
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            connection.execute("SELECT * FROM tokens")


@pytest.mark.parametrize("role", ["worker", "owner"])
def test_the_api_refuses_to_start_with_a_role_that_reads_the_vault(production, role):
    command = [*STRESSCAST, "api", "--port", str(free_port())]
    settings = production.environment_of(role, admin_token="token")
    ended = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=120, check=False)
    assert ended.returncode != 0
    assert "can read the vault" in ended.stderr


def test_the_embedded_api_neither_opens_nor_can_attach_the_vault(embedded):
    open_files = {file.path for file in psutil.Process(embedded.api.popen.pid).open_files()}
    assert str(embedded.data_dir / "stresscast.sqlite") in open_files
    assert not any("vault" in path for path in open_files)
    database = Database(embedded_url(embedded.data_dir))
    with database.read() as connection, pytest.raises(OperationalError) as refusal:
        connection.exec_driver_sql("ATTACH ? AS vault", (str(embedded.data_dir / "vault.sqlite"),))
    database.close()
    assert isinstance(refusal.value.orig, sqlite3.OperationalError)
    assert all(file.stat().st_mode & 0o077 == 0 for file in [embedded.data_dir, *embedded.data_dir.iterdir()])


def test_the_api_process_loads_no_generator():
    check = "import sys, stresscast.cli.operate, stresscast.serve.embedded, stresscast_api.app; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-P", "-c", check], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "stresscast_api.app" in loaded
    assert not {"stresscast_generators", "stresscast_store.vault", "torch"} & set(loaded)


def test_no_token_key_or_oracle_value_is_logged(service):
    batch = service.create_batch(suite="discovery", pairs=2, forecasters=["naive", "ar@nonsense=1"])
    entrant = service.account()
    tasks = tasks_of(entrant, batch)
    submission = submit(entrant, batch, tasks, constant(tasks, 0))["id"]
    share = entrant.post(f"/v1/submissions/{submission}/share").json()["share"]
    service.close_batch(batch)
    answer = service.anonymous.get(f"/v1/submissions/{submission}/examples", params={"share": share})
    key = entrant.get(f"/v1/batches/{batch}/revelation").json()["key"]
    values = [f"{example[name][0]:.9f}"[:10] for example in answer.json()["items"] for name in ("oracle", "future")]
    # A request is logged after it is answered.
    eventually(lambda: answer.headers["x-request-id"] in service.log.read_text(), "the request's line")
    log = service.log.read_text()
    assert not [secret for secret in (service.admin_token, entrant.token, share, key, "-pw", *values) if secret in log]
