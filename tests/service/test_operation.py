"""Released databases, migrations, scoring again, metrics and the Compose file."""

import json
import re
import subprocess
import tarfile
from pathlib import Path

import pytest
from alembic import command
from alembic.script import ScriptDirectory
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import update

import stresscast_evaluator
from stresscast_migrations import alembic_config
from stresscast_store.tables import SCHEMA_REVISION, results, worker_blobs
from stresscast_worker.runtime.scheduler import rescore_outdated
from tests.servers.install import program
from tests.servers.services import Embedded, restore
from tests.service.forecasting import constant, leaderboard, report, submit, tasks_of
from tests.service.releases.record import answers_to

ROOT = Path(__file__).parents[2]


def test_the_migrations_give_the_tables_that_the_code_describes(service):
    with service.database.read() as connection:
        config = alembic_config(connection)
        command.check(config)
        assert ScriptDirectory.from_config(config).get_current_head() == SCHEMA_REVISION


@pytest.mark.parametrize("mode", ["embedded", "production"])
@pytest.mark.parametrize("release", sorted(Path(__file__).with_name("releases").glob("*.tar.xz")), ids=lambda p: p.name)
def test_a_released_database_opens_whole(release, mode, tmp_path, postgres):
    with tarfile.open(release) as archive:
        archive.extractall(tmp_path, filter="data")
    recorded = json.loads((tmp_path / "recorded.json").read_text())
    # `serve` upgrades its folder in place.
    service = Embedded(tmp_path) if mode == "embedded" else restore(tmp_path / "data", mode, tmp_path / "new", postgres)
    try:
        owner = service.client(recorded["token"])
        with service.database.write() as connection:
            rescore_outdated(connection)
        service.await_idle()
        found = answers_to(owner, recorded["addresses"], only=recorded["answers"])
        assert found == {
            path: pytest.approx(value, rel=1e-9, abs=1e-12) if isinstance(value, float) else value
            for path, value in recorded["answers"].items()
        }
        tasks = tasks_of(owner, "open")
        assert submit(owner, "open", tasks, constant(tasks, 3), "new")["summary"]["oracle_distance"] == pytest.approx(9)
        assert service.settle("accepting")["state"] == "held"
        service.close_batch("accepting")
        assert leaderboard(owner, "accepting")["kept"]["rank"] == 1
    finally:
        service.stop()


def test_results_of_an_older_evaluator_are_scored_again(service, entrant, small):
    batch, tasks = small
    wrong, right = (submit(entrant, batch, tasks, constant(tasks, value), f"m{value}") for value in (5, 2))
    version = stresscast_evaluator.VERSION
    # Make the second look as if an older evaluator had given it the first one's figures.
    with service.database.write() as connection:
        connection.execute(worker_blobs.delete().where(worker_blobs.c.key.contains(f"/{right['id']}/")))
        for key in connection.scalars(
            worker_blobs.select().where(worker_blobs.c.key.contains(f"/{wrong['id']}/"))
        ).all():
            older = key.replace(f"{wrong['id']}/{version}", f"{right['id']}/{version - 1}")
            connection.execute(update(worker_blobs).where(worker_blobs.c.key == key).values(key=older))
        shared = worker_blobs.select().where(worker_blobs.c.key.contains(f"/batch/{batch}/{version}/"))
        for key, part, data in connection.execute(shared).all():
            older = key.replace(f"/{batch}/{version}/", f"/{batch}/{version - 1}/")
            connection.execute(worker_blobs.insert().values(key=older, part=part, data=data))
        connection.execute(results.delete().where(results.c.submission == wrong["id"]))
        connection.execute(
            update(results).where(results.c.submission == right["id"]).values(evaluator_version=version - 1)
        )
    assert report(entrant, right["id"])["summary"] == wrong["summary"]

    with service.database.write() as connection:
        rescore_outdated(connection)
    service.settle(batch)
    assert report(entrant, right["id"]) == right
    assert leaderboard(entrant, batch)["m2"]["value"] == pytest.approx(4)


def test_metrics_count_requests_and_jobs(service):
    def samples():
        families = text_string_to_metric_families(service.anonymous.get("/metrics").text)
        return {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}

    refusals = ("stresscast_request_seconds_count", "/v1/batches/{name}", "404", "GET")
    before = samples().get(refusals, 0)
    service.anonymous.get("/v1/batches/absent")
    after = samples()
    assert after[refusals] == before + 1
    assert after["stresscast_jobs", "done", "score"] > 0
    assert after["stresscast_queue_served", "cpu"] == after[("stresscast_database_up",)] == 1


def compose_config(*options):
    command = [program("docker-compose"), "-f", ROOT / "docker-compose.yml", "--profile", "gpu", *options, "config"]
    return subprocess.run([*command, "--format", "json"], capture_output=True, text=True, env={}, check=False)


def test_compose_has_no_default_password_and_gives_the_api_no_worker_secret(tmp_path):
    (tmp_path / "empty").touch()
    assert "make .env" in compose_config("--env-file", tmp_path / "empty").stderr
    subprocess.run(["make", "-f", ROOT / "Makefile", ".env"], cwd=tmp_path, check=True, capture_output=True)
    secrets = dict(line.split("=") for line in (tmp_path / ".env").read_text().split())
    services = json.loads(compose_config("--env-file", tmp_path / ".env").stdout)["services"]

    holders = {name: {s for s in services if secret in json.dumps(services[s])} for name, secret in secrets.items()}
    workers = {"worker", "gpu-worker", "scheduler"}
    assert holders == {
        "OWNER_PASSWORD": {"postgres", "migrate"},
        "API_PASSWORD": {"api", "migrate"},
        "WORKER_PASSWORD": {"migrate", *workers},
        "REDIS_PASSWORD": {"redis", "api", *workers},
        "STRESSCAST_ADMIN_TOKEN": {"api"},
    }
    assert {name for name, one in services.items() if "healthcheck" not in one} == {"migrate"}
    assert {name: one["ports"][0]["host_ip"] for name, one in services.items() if "ports" in one} == {
        "api": "127.0.0.1"
    }
    assert all("user" in one or "build" in one for one in services.values())
    assert re.findall(r"^USER (\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE) == ["10001"]
