"""No caller holds up another, by time, memory, queue or disk, and /health tells the truth."""

import io
import os
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from sqlalchemy import text

import stresscast_formats as formats
from stresscast_domain.arrays import Forecasts
from tests.servers.backends import Postgres
from tests.servers.processes import eventually
from tests.servers.services import Embedded, Production
from tests.service.forecasting import SMALL_SUITE, constant, post, report, small_sealed, submit, tasks_of, upload_suite
from tests.service.models import endless_model, naive_model
from tests.service.test_guards import series_file
from tests.service.test_worker_features import run_model

MEBIBYTE = 2**20


@contextmanager
def stalled(service, head):
    """A connection that sends this much of a request, and then neither reads nor writes."""
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.settimeout(60)
        connection.connect(("127.0.0.1", service.port))
        connection.sendall(head.replace("\n", "\r\n").encode())
        yield connection


def paused_download(service, batch):
    return stalled(service, f"GET /v1/batches/{batch}/tasks?format=json HTTP/1.1\nHost: x\n\n")


def stalled_upload(service, client, batch):
    head = f"POST /v1/batches/{batch}/submissions?model=m HTTP/1.1\nHost: x\nAuthorization: Bearer {client.token}\n"
    return stalled(service, f"{head}Content-Length: 100000\n\n{{")


def queue_endless_studies(client, count):
    """Each waits on a model that never answers. Returns their jobs."""
    client.put("/v1/models/onnx?model=endless", content=endless_model(96, 4, channels=3)).raise_for_status()
    dataset = client.post("/v1/datasets", content=series_file(600, 3)).json()["id"]
    request = {"dataset": dataset, "model": "endless", "settings": {"horizons": [4]}}
    return [client.post("/v1/studies", json=request).raise_for_status().json()["job"] for _ in range(count)]


def job_state(client, job):
    return client.get(f"/v1/jobs/{job}").json()["state"]


@contextmanager
def peak_memory(service):
    """A list that holds the most that the API's process has had in memory."""
    process, done, peak = psutil.Process(service.api.popen.pid), threading.Event(), [0]

    def watch():
        while not done.wait(0.005):
            peak[0] = max(peak[0], process.memory_info().rss)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(watch)
        try:
            yield peak
        finally:
            done.set()


@pytest.fixture(scope="module", params=["embedded", "production"])
def tight(request, tmp_path_factory):
    """A service with little memory and patience, whose closed batch `large` has as many series as 2,560 pairs do."""
    folder, settings = tmp_path_factory.mktemp("tight"), {"stall_seconds": 2, "api_memory_mib": 1024}
    if request.param == "embedded":
        service = Embedded(folder, **settings)
    else:
        service = Production(folder, request.getfixturevalue("postgres"), **settings)
    request.addfinalizer(service.stop)
    suite = upload_suite(service.account(), SMALL_SUITE.replace("[4, 16]", "[192]").replace("[240]", "[64]"))
    service.close_batch(service.create_batch(name="large", suite=suite, pairs=12_800, forecasters=["naive"]))
    return service


def test_stalled_transfers_hold_nobody_up_and_are_cut_off(tight):
    batch, tasks = small_sealed(tight)
    entrant = tight.account()
    entrant.timeout = tight.anonymous.timeout = 30
    with ExitStack() as stack:
        downloads = [stack.enter_context(paused_download(tight, "large")) for _ in range(10)]
        uploads = [stack.enter_context(stalled_upload(tight, entrant, batch)) for _ in range(3)]
        for download in downloads:
            assert download.recv(12) == b"HTTP/1.1 200"
        assert tasks_of(tight.anonymous, batch).ids == tasks.ids
        assert submit(entrant, batch, tasks, constant(tasks, 0))["state"] == "withheld"
        assert [upload.recv(12) for upload in uploads] == [b"HTTP/1.1 408"] * 3

        def all_cut_off():
            peers = {one.raddr.port for one in psutil.Process(tight.api.popen.pid).net_connections() if one.raddr}
            return peers.isdisjoint(download.getsockname()[1] for download in downloads)

        eventually(all_cut_off, "the paused downloads to be dropped", 60)


def test_studies_delay_neither_a_build_nor_a_close_and_can_be_cancelled(service):
    hog, entrant = service.account(), service.account()
    running, *queued = queue_endless_studies(hog, 5)
    try:
        eventually(lambda: job_state(hog, running) == "running", "the first study")
        service.admin.post("/v1/batches", json={"name": hog.name, "pairs": 2, "forecasters": []}).raise_for_status()
        assert service.settle(hog.name, seconds=30)["state"] == "accepting"
        entry = run_model(entrant, hog.name, naive_model(512, 192))
        service.close_batch(hog.name)
        assert report(entrant, entry["id"])["state"] == "scored"
        assert job_state(hog, running) == "running"
    finally:
        for job in (*queued, running):
            assert hog.post(f"/v1/jobs/{job}/cancel").json()["state"] == "cancelled"
    assert {study["state"] for study in hog.get("/v1/studies").json()["items"]} == {"cancelled"}
    next_study = entrant.post("/v1/studies", json={"system": "hub", "rows": 1500, "settings": {"horizons": [2]}}).json()
    assert entrant.get(f"/v1/studies/{next_study['id']}?wait=60").json()["state"] == "done"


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


def test_many_large_requests_at_once_stay_within_the_memory_bound(tight):
    batch = "large"
    submission = tight.settle(batch)["forecasters"][0]["submission"]
    callers = [tight.anonymous, *(tight.account() for _ in range(7))]
    addresses = [
        f"/v1/batches/{batch}/leaderboard",
        f"/v1/submissions/{submission}",
        f"/v1/submissions/{submission}/examples",
    ]

    def ask(number):
        return callers[number % 8].get(addresses[number % 3], params={"leads": f"1-{number + 1}"}).status_code

    with peak_memory(tight) as peak, ThreadPoolExecutor(40) as pool:
        assert set(pool.map(ask, range(40))) == {200}
    assert peak[0] < 1024 * MEBIBYTE


def test_a_tiny_file_that_would_expand_enormously_is_refused(service, entrant):
    tasks, file = tasks_of(entrant, "discovery"), io.BytesIO()
    zeros = np.zeros((199, len(tasks.ids), 192), np.int8)
    np.savez_compressed(file, ids=tasks.ids, point=zeros[0], levels=np.arange(1, 200) / 200, quantiles=zeros)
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


def test_a_wide_suite_is_reported_from_views_and_not_from_copies(tight):
    mechanism = '[[mechanisms]]\nname = "m{}"\nbase.scale.sigma = 0.2\nshift.scale.sigma = 0.4\n'
    head = 'name = "wide"\nlength = 2304\ncontext = 32\norigins = [256]\nseeds = [1, 2]\n'
    head += f"horizons = {list(range(2033, 2049))}\n"
    suite = upload_suite(tight.account(), head + "".join(map(mechanism.format, range(128))))
    batch = tight.create_batch(suite=suite, kind="open", forecasters=["naive"])
    submission = tight.settle(batch)["forecasters"][0]["submission"]
    assert report(tight.anonymous, submission)["state"] == "scored"
    # With its scores gone from the database, only a cache that has kept them can answer again.
    with tight.database.write() as connection:
        connection.execute(text("DELETE FROM published WHERE key LIKE :own"), {"own": f"scores/{submission}/%"})
    assert len(report(tight.anonymous, submission, leads="1-5")["mechanisms"]) == 128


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


def test_a_full_disk_is_named_and_the_close_ends_once_there_is_room(small_disk, mode, start, request):
    if mode == "embedded":
        service = start(data_dir=small_disk / "data")
    else:
        postgres = request.getfixturevalue("own_postgres")
        service = start(postgres=postgres, database_name=postgres.new_database_on(small_disk), disk_path=small_disk)
    batch = service.create_batch(suite=upload_suite(service.account()), pairs=4000, forecasters=["naive"])
    entrant = service.account()
    tasks = tasks_of(entrant, batch)
    room = os.statvfs(small_disk)
    with (small_disk / "filler").open("wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, room.f_bavail * room.f_frsize - MEBIBYTE)

    assert "disk space" in service.anonymous.get("/health").json()["down"]
    assert "disk" in post(entrant, batch, tasks, constant(tasks, 0)).json()["detail"]
    service.admin.post(f"/v1/batches/{batch}/close").raise_for_status()
    eventually(lambda: "disk is full" in (entrant.get(f"/v1/batches/{batch}").json()["error"] or ""), "the cause", 60)
    assert "disk full" in service.log.read_text()
    (small_disk / "filler").unlink()
    assert service.settle(batch)["state"] == "closed"
    assert service.anonymous.get("/health").is_success


def test_health_names_a_worker_that_beats_but_does_nothing(tight):
    batch = tight.create_batch(suite=upload_suite(tight.account()), kind="open", forecasters=[])
    tight.await_idle()
    scorers = [one for one in tight.worker_processes() if "score" in one.cmdline()]
    try:
        for process in scorers:
            process.suspend()
        with tight.database.write() as connection:
            scoring = f"kind = 'score' AND batch = '{batch}'"
            long_ago = "created_at = '2020-01-01 00:00:00.000000', finished_at = '2020-01-01 00:00:00.000000'"
            connection.execute(text(f"UPDATE jobs SET {long_ago}"))
            connection.execute(text(f"UPDATE jobs SET state = 'queued', due_at = NULL WHERE {scoring}"))
        assert tight.anonymous.get("/health").json().get("down") == ["worker for the score queue"]
    finally:
        for process in scorers:
            process.resume()
    eventually(lambda: tight.anonymous.get("/health").is_success, "the worker to catch up")
