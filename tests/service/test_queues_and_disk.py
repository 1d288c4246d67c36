"""No caller holds up another by filling a queue or the disk."""

import io
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import text

import stresscast_formats as formats
from stresscast_domain.arrays import Forecasts
from stresscast_store import ledger
from stresscast_store.batches import get_batch, request_close
from stresscast_store.submissions import request_scoring
from stresscast_store.tables import jobs
from tests.servers.backends import Postgres
from tests.servers.processes import eventually
from tests.servers.services import Embedded, Production
from tests.service.forecasting import constant, report, small_sealed, submit, tasks_of, upload_suite
from tests.service.models import endless_model, naive_model
from tests.service.test_guards import series_file
from tests.service.test_worker_features import run_model

MEBIBYTE = 2**20


def queue_endless_studies(client, count):
    """Each waits on a model that never answers. Returns their jobs."""
    client.put("/v1/models/onnx?model=endless", content=endless_model(96, 4, channels=3)).raise_for_status()
    dataset = client.post("/v1/datasets", content=series_file(600, 3)).json()["id"]
    request = {"dataset": dataset, "model": "endless", "settings": {"horizons": [4]}}
    return [client.post("/v1/studies", json=request).raise_for_status().json()["job"] for _ in range(count)]


def short_study(client):
    started = client.post("/v1/studies", json={"system": "hub", "rows": 1500, "settings": {"horizons": [2]}}).json()
    return client.get(f"/v1/studies/{started['id']}?wait=60").json()


def job_state(client, job):
    return client.get(f"/v1/jobs/{job}").json()["state"]


def test_studies_delay_no_build_close_or_other_account_and_can_be_cancelled(service):
    hog, entrant = service.account(), service.account()
    running, *queued = queue_endless_studies(hog, 5)
    try:
        eventually(lambda: job_state(hog, running) == "running", "the first study")
        service.admin.post(
            "/v1/batches", json={"name": hog.name, "suite": "discovery", "pairs": 2, "forecasters": []}
        ).raise_for_status()
        assert service.settle(hog.name)["state"] == "accepting"
        entry = run_model(entrant, hog.name, naive_model(512, 192))
        service.close_batch(hog.name)
        assert report(entrant, entry["id"])["state"] == "scored"
        assert short_study(entrant)["state"] == "done"
        assert [job_state(hog, job) for job in (running, *queued)] == ["running"] + ["queued"] * 4
    finally:
        for job in (*queued, running):
            assert hog.post(f"/v1/jobs/{job}/cancel").json()["state"] == "cancelled"
    assert {study["state"] for study in hog.get("/v1/studies").json()["items"]} == {"cancelled"}
    assert short_study(hog)["state"] == "done"


def test_a_waiting_close_says_what_it_waits_for(service, entrant):
    batch, _ = small_sealed(service)
    run_model(entrant, batch, endless_model(32, 16))
    try:
        service.admin.post(f"/v1/batches/{batch}/close").raise_for_status()
        eventually(lambda: entrant.get(f"/v1/batches/{batch}").json()["closing"], "the cutoff")
        assert service.anonymous.get(f"/v1/batches/{batch}").json()["waiting_for"] == "1 × run of an uploaded model"
    finally:
        service.admin.post(f"/v1/jobs/{entrant.get('/v1/jobs').json()['items'][0]['id']}/cancel").raise_for_status()
    assert service.settle(batch)["state"] == "closed"


def test_a_close_does_not_wait_behind_its_entrants_own_backlog(service, entrant, small):
    batch, tasks = small_sealed(service)
    submit(entrant, batch, tasks, constant(tasks, 0))
    scored = submit(entrant, small[0], small[1], constant(small[1], 0))["id"]
    with service.database.write() as connection:
        for _ in range(300):
            request_scoring(connection, small[0], scored, entrant.name)
        request_close(connection, get_batch(connection, batch))
    closed_at = service.settle(batch)["closed_at"]
    with service.database.write() as connection:
        ledger.cancel_all(connection, jobs.c.account == entrant.name, "The rest of the backlog shows nothing more.")
    (last,) = entrant.get(f"/v1/jobs?batch={small[0]}&limit=1").json()["items"]
    assert closed_at < last["finished_at"]


def test_a_tiny_file_that_would_expand_enormously_is_refused(service, entrant):
    tasks, file = tasks_of(entrant, "discovery"), io.BytesIO()
    zeros = np.zeros((len(tasks.ids), 192, 199), np.int8)
    np.savez_compressed(file, ids=tasks.ids, point=zeros[..., 0], levels=np.arange(1, 200) / 200, quantiles=zeros)
    answer = entrant.post("/v1/batches/discovery/submissions?model=m", content=file.getvalue())
    assert answer.status_code == 413, answer.text


def test_the_quota_counts_what_is_really_held(service, entrant):
    tasks, levels = tasks_of(entrant, "discovery"), tuple(step / 10 for step in range(1, 10))
    values = np.sort(np.random.default_rng(0).normal(size=(9, len(tasks.ids), 192)), axis=0)
    file = formats.write_forecasts(Forecasts({192: values[4]}, levels, {192: values}), tasks, "npz")
    submission = entrant.post("/v1/batches/discovery/submissions?model=m", content=file).json()["id"]
    assert report(entrant, submission)["state"] == "scored"
    with service.database.read() as connection:
        sizes = (f"SELECT sum(length(data)) FROM {table} WHERE key LIKE :key" for table in ("uploads", "published"))
        held = sum(connection.scalar(text(size), {"key": f"%/{submission}%"}) for size in sizes)
    assert entrant.get("/v1/me").json()["stored_bytes"] == held


@pytest.fixture
def small_disk():
    with tempfile.TemporaryDirectory(prefix="stresscast-disk-") as folder:
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", folder], capture_output=True).returncode:
            pytest.skip("mounting a small disk needs root")
        yield Path(folder)
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def own_postgres():
    """A server that may lose a disk without harm to other tests."""
    server = Postgres()
    yield server
    server.remove()


@pytest.mark.parametrize("mode", ["embedded", "production"])
def test_a_full_disk_is_named_and_the_close_ends_once_there_is_room(small_disk, mode, tmp_path, request):
    if mode == "embedded":
        service = Embedded(tmp_path, data_dir=small_disk / "data", empty=True)
    else:
        postgres = request.getfixturevalue("own_postgres")
        service = Production(
            tmp_path, postgres, database_name=postgres.new_database_on(small_disk), disk_path=small_disk
        )
    request.addfinalizer(service.stop)
    batch = service.create_batch(suite=upload_suite(service.account()), pairs=4000, forecasters=["naive"])
    entrant = service.account()
    if mode == "embedded":
        with service.database.read() as connection:
            # A log that has once been large leaves room for a small close. SQLite answers 1, for busy, while
            # the worker is still in a checkpoint of its own.
            eventually(lambda: not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar(), "no log")
    room = os.statvfs(small_disk)
    with (small_disk / "filler").open("wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, room.f_bavail * room.f_frsize - MEBIBYTE)

    service.admin.post(f"/v1/batches/{batch}/close").raise_for_status()
    eventually(lambda: "disk is full" in (entrant.get(f"/v1/batches/{batch}").json()["error"] or ""), "the cause", 60)
    assert "disk full" in service.log.read_text()
    assert "disk space" in service.anonymous.get("/health").json()["down"]
    assert "disk" in entrant.post("/v1/datasets", content=series_file(50, 2)).json()["detail"]
    (small_disk / "filler").unlink()
    assert service.settle(batch)["state"] == "closed"
    assert service.anonymous.get("/health").is_success
