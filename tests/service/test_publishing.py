"""Only an admin's close, or the deadline, on the original service publishes a key."""

import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

from stresscast_migrations import migrate
from stresscast_store.batches import BatchRequest, get_batch, request_batch
from stresscast_store.database import Database, embedded_url
from tests.servers.backends import Postgres
from tests.servers.processes import eventually
from tests.servers.services import STRESSCAST, environment


def state_of(service, batch):
    return service.anonymous.get(f"/v1/batches/{batch}").json()["state"]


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
    # On a busy machine the moment can pass before the request is read.
    eventually(lambda: move(datetime.now(UTC) + timedelta(seconds=0.5)) == 200, "a deadline to be taken")
    eventually(lambda: state_of(service, name) == "closed", "the close")
    assert move(datetime.now(UTC) + timedelta(hours=1)) == 409
