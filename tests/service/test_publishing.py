"""Only an admin's close, or the deadline, on the original service publishes a key."""

import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

from sqlalchemy import text

from stresscast_migrations import migrate
from stresscast_store.batches import BatchRequest, get_batch, request_batch
from stresscast_store.database import Database, embedded_url
from tests.servers.backends import Postgres
from tests.servers.processes import eventually
from tests.servers.services import STRESSCAST, environment
from tests.service.forecasting import constant, leaderboard, post, small_sealed, submit


def state_of(service, batch):
    return service.anonymous.get(f"/v1/batches/{batch}").json()["state"]


def let_deadline_pass(service, batch):
    with service.database.write() as connection:
        connection.execute(text("UPDATE batches SET closes_at = created_at WHERE name = :name"), {"name": batch})


def let_the_scheduler_run(service):
    """Wait until it has closed a batch whose deadline passed after every other's."""
    witness, _ = small_sealed(service)
    let_deadline_pass(service, witness)
    eventually(lambda: state_of(service, witness) == "closed", "the witness to close")


def assert_publishes_nothing(copy, batch):
    let_deadline_pass(copy, batch)
    let_the_scheduler_run(copy)
    assert state_of(copy, batch) == "held"
    assert {copy.admin.get(f"/v1/batches/{batch}/{part}").status_code for part in ("revelation", "truth")} == {409}


def test_a_restored_copy_holds_its_sealed_batches_until_an_admin_acts(start, tmp_path):
    original = start()
    entrant = original.account()
    (resumed, tasks), (closed, other_tasks) = small_sealed(original), small_sealed(original)
    entry = submit(entrant, closed, other_tasks, constant(other_tasks, 1))
    original.operate("backup", tmp_path / "backup")
    copy = start(backup=tmp_path / "backup")
    entrant = copy.client(entrant.token)

    for batch in (resumed, closed):
        assert_publishes_nothing(copy, batch)
        assert state_of(original, batch) == "accepting"
    refusal = post(entrant, resumed, tasks, constant(tasks, 0))
    assert (refusal.status_code, "copy" in refusal.json()["detail"]) == (409, True)

    assert "deadline" in copy.admin.post(f"/v1/batches/{resumed}/resume").json()["detail"]
    copy.admin.put(f"/v1/batches/{resumed}/deadline", json={"closes_at": None}).raise_for_status()
    assert copy.admin.post(f"/v1/batches/{resumed}/resume").json()["state"] == "accepting"
    assert submit(entrant, resumed, tasks, constant(tasks, 0))["state"] == "withheld"
    copy.close_batch(closed)
    assert leaderboard(entrant, closed)["mine"]["submission"] == entry["id"]


def is_held(url, *, draw=False):
    """Whether the sealed batch of this database is held. With `draw`, the database and the batch are made first."""
    database = Database(url, vault=True)
    if draw:
        with database.alter() as connection:
            migrate(connection)
            request_batch(
                connection, BatchRequest("b", "wild", "sealed", None, 2, False, [], None, None, None, False), "admin"
            )
    with database.read() as connection:
        held = get_batch(connection, "b").held
    database.close()
    return held


def test_a_copied_folder_is_held_and_a_renamed_one_is_not(tmp_path):
    (original := tmp_path / "original").mkdir()
    assert not is_held(embedded_url(original), draw=True)
    assert is_held(embedded_url(shutil.copytree(original, tmp_path / "copy")))
    assert not is_held(embedded_url(original.rename(tmp_path / "renamed")))


def test_a_template_or_a_base_backup_is_held_and_a_crash_holds_nothing(request):
    request.addfinalizer((original := Postgres()).remove)
    name = original.new_database()
    assert not is_held(original.url(name), draw=True)
    assert is_held(original.url(original.new_database(f"TEMPLATE {name}")))
    original.crash()
    original.start()
    assert not is_held(original.url(name))
    request.addfinalizer((copy := Postgres(copy_of=original)).remove)
    assert is_held(copy.url(name))


def test_a_time_without_a_zone_is_utc_everywhere_and_a_moved_deadline_is_audited(service):
    def stresscast(*words):
        settings = environment(url=service.url, token=service.admin_token) | {"TZ": "Asia/Tokyo"}
        return json.loads(
            subprocess.run([*STRESSCAST, *words, "--json"], env=settings, capture_output=True, check=True).stdout
        )

    name = f"timed-{service.account().name}"
    options = ["--suite", "discovery", "--pairs", "2", "--forecasters", "naive", "--closes-at", "2099-05-31T18:00"]
    assert stresscast("batch", "create", name, *options)["closes_at"] == "2099-05-31T18:00:00Z"
    assert stresscast("batch", "deadline", name, "2099-06-01T18:00+02:00")["closes_at"] == "2099-06-01T16:00:00Z"
    moved = next(one for one in service.admin.get("/v1/audit").json()["items"] if one["action"] == "move deadline")
    assert (moved["subject"], moved["detail"]["before"][:16]) == (name, "2099-05-31T18:00")

    def move(moment):
        return service.admin.put(f"/v1/batches/{name}/deadline", json={"closes_at": moment.isoformat()}).status_code

    assert move(datetime.now(UTC) - timedelta(hours=1)) == 422
    assert move(datetime.now(UTC) + timedelta(seconds=2)) == 200
    eventually(lambda: state_of(service, name) == "closed", "the close")
    assert move(datetime.now(UTC) + timedelta(hours=1)) == 409
