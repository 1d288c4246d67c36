"""Nothing acknowledged is lost or scored twice, whatever dies, and nobody steps in."""

import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest
from sqlalchemy import func, select

from stresscast_store import ledger
from stresscast_store.batches import get_batch
from stresscast_store.database import embedded_url
from stresscast_store.notifier import CeleryNotifier
from stresscast_store.tables import submissions
from tests.servers.backends import Postgres
from tests.servers.processes import eventually
from tests.servers.services import Embedded, Production, environment
from tests.service.forecasting import as_npz, constant, post, report, submit, tasks_of, upload_suite

CLIENTS, EACH = 20, 12
UNRULY = str(Path(__file__).with_name("unruly_jobs"))


@pytest.fixture(scope="module", params=["embedded", "production"])
def fragile(request, tmp_path_factory):
    """A service of its own to break, with short leases and the unruly jobs."""
    folder, postgres = tmp_path_factory.mktemp("fragile"), None
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", UNRULY)
        if request.param == "embedded":
            service = Embedded(folder, empty=True, lease_seconds=3, max_job_losses=3)
        else:
            service = Production(folder, postgres := Postgres(), lease_seconds=3, max_job_losses=3)
    yield service
    service.stop()
    if postgres:
        postgres.remove()


@pytest.fixture
def batch(fragile):
    return fragile.create_batch(suite=upload_suite(fragile.account()), kind="open", forecasters=[])


def revision(service, batch):
    """It rises by one whenever a job's effects on the batch are committed."""
    with service.database.read() as connection:
        return get_batch(connection, batch).revision


def file_job(service, kind, queue="cpu", **payload):
    with service.database.write() as connection:
        return ledger.enqueue(connection, kind, queue, "admin", payload=payload)


def ended(service, job):
    return service.admin.get(f"/v1/jobs/{job}?wait=60").json()


def process_running(folder, attempt):
    marker = eventually(lambda: next(folder.glob(f"attempt-{attempt}-*"), None), f"attempt {attempt} to start")
    return int(marker.name.rpartition("-")[2])


def start_spare_scorer(service):
    """Start another worker of the score queue, and return the function that ends it."""
    if isinstance(service, Production):
        return service.start_worker("--queues", "score").kill
    settings = environment(database_url=embedded_url(service.data_dir), **service.settings) | {"PYTHONPATH": UNRULY}
    command = [sys.executable, "-P", "-m", "stresscast_worker.runtime.polling", "score"]
    with service.log.open("a") as log:
        return subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log, env=settings).communicate


def test_a_job_whose_worker_is_killed_runs_again_and_takes_effect_once(fragile, batch, tmp_path):
    before = revision(fragile, batch)
    job = file_job(fragile, "gated", folder=str(tmp_path), counter=batch)
    os.kill(process_running(tmp_path, 1), signal.SIGKILL)
    (tmp_path / "gate").touch()
    assert ended(fragile, job)["state"] == "done"
    assert revision(fragile, batch) == before + 1


def test_a_job_delivered_twice_takes_effect_once(fragile, batch, tmp_path):
    """The first worker freezes, a second does the job, and then the first wakes up and finishes it too."""
    stop_spare = start_spare_scorer(fragile)
    before = revision(fragile, batch)
    job = file_job(fragile, "gated", "score", folder=str(tmp_path), counter=batch)
    frozen = process_running(tmp_path, 1)
    # While this holds the write lock, the worker cannot be caught holding it.
    with fragile.database.write() as connection:
        connection.execute(select(ledger.jobs).where(ledger.jobs.c.id == job).with_for_update())
        os.kill(frozen, signal.SIGSTOP)
    (tmp_path / "gate").touch()
    try:
        assert (ended(fragile, job)["state"], ended(fragile, job)["attempt"]) == ("done", 2)
    finally:
        os.kill(frozen, signal.SIGCONT)
        stop_spare()
    given_up = (
        f'"job": {job}, "kind": "gated", "attempt": 1, "state": "superseded"',
        f'"job": {job}, "kind": "gated"}}',
    )
    eventually(lambda: any(words in fragile.log.read_text() for words in given_up), "the first worker to give up")
    assert revision(fragile, batch) == before + 1


def test_jobs_that_kill_their_worker_or_raise_fail_in_fixed_words_and_work_goes_on(fragile, batch):
    jobs = [file_job(fragile, "deadly"), file_job(fragile, "indiscreet", "score")]
    for job in (ended(fragile, job) for job in jobs):
        assert (job["state"], job["attempt"]) == ("failed", 3)
        assert job["error"].startswith("The job broke off 3 times")
    assert "0.123456789" not in fragile.log.read_text()
    assert fragile.create_batch(suite=upload_suite(fragile.account()), pairs=2, forecasters=["naive"])


def test_scoring_goes_on_beside_long_jobs_which_can_be_cancelled_and_retried(fragile, batch, tmp_path):
    jobs = [file_job(fragile, "gated", folder=str(tmp_path), counter=batch) for _ in range(3)]
    stuck = process_running(tmp_path, 1)
    entrant = fragile.account()
    tasks = tasks_of(entrant, batch)
    assert submit(entrant, batch, tasks, constant(tasks, 1))["state"] == "scored"
    assert fragile.admin.post(f"/v1/jobs/{jobs[0]}/cancel").json()["state"] == "cancelled"
    eventually(lambda: not psutil.pid_exists(stuck), "the cancelled job's process to end")
    (tmp_path / "gate").touch()
    fragile.admin.post(f"/v1/jobs/{jobs[0]}/retry").raise_for_status()
    assert [ended(fragile, job)["state"] for job in jobs] == ["done"] * 3


def kill_the_api_mid_upload(service, entrant, batch, tasks):
    body = as_npz(tasks, constant(tasks, 0))
    head = (
        f"POST /v1/batches/{batch}/submissions?model=cut-off HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {entrant.token}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", service.port)) as upload:
        upload.sendall(head.encode() + body[: len(body) // 2])
        service.api.kill()
    service.api.start()
    service.await_ready()


def kill_the_workers(service):
    for process in service.worker_processes():
        with suppress(psutil.NoSuchProcess):
            process.kill()


def health_until(service, part):
    eventually(lambda: part in service.anonymous.get("/health").json().get("down", ()), f"{part} to be named as down")


def flush_redis_and_notify_again(service):
    service.redis.command("FLUSHALL")
    notifier = CeleryNotifier(service.redis.url)
    for _ in range(50):
        notifier.notify("score")


def stop_redis(service):
    service.redis.process.kill()
    health_until(service, "redis")
    service.redis.start()


def freeze_redis(service):
    service.redis.process.popen.send_signal(signal.SIGSTOP)
    health_until(service, "redis")
    time.sleep(2)
    service.redis.process.popen.send_signal(signal.SIGCONT)


def crash_postgres(service):
    service.postgres.crash()
    health_until(service, "database")
    service.postgres.start()
    service.database.close()


def test_submissions_from_20_clients_under_faults_are_each_scored_once(fragile, batch):
    entrants = [fragile.account() for _ in range(CLIENTS)]
    tasks = tasks_of(fragile.anonymous, batch)
    before = revision(fragile, batch)
    faults = [kill_the_workers, lambda service: kill_the_api_mid_upload(service, entrants[0], batch, tasks)]
    if isinstance(fragile, Production):
        faults += [flush_redis_and_notify_again, stop_redis, freeze_redis, crash_postgres]
    acknowledged, allowed = {}, [0]

    def enter(number):
        for turn in range(EACH):
            # Clients hold back a share of their work for each fault, so that every fault meets traffic.
            eventually(lambda turn=turn: turn < allowed[0], "the next fault", 600)
            value = (number * EACH + turn) / 100

            def accepted(value=value):
                with suppress(httpx.TransportError):
                    key = {"Idempotency-Key": str(value)}
                    answer = post(entrants[number], batch, tasks, constant(tasks, value), headers=key)
                    assert answer.status_code in (202, 503), answer.text
                    if answer.is_success:
                        return answer.json()["id"]
                time.sleep(0.2)
                return None

            acknowledged[eventually(accepted, "an acknowledgement")] = number, value

    with ThreadPoolExecutor(CLIENTS) as pool:
        entering = [pool.submit(enter, number) for number in range(CLIENTS)]
        try:
            for done, fault in enumerate(faults, 1):
                allowed[0] = EACH * done // len(faults)
                enough = CLIENTS * EACH * (done - 0.8) / len(faults)
                eventually(lambda enough=enough: len(acknowledged) >= enough, "traffic")
                fault(fragile)
        finally:
            allowed[0] = EACH
        for client in entering:
            client.result()

    fragile.await_ready()
    assert fragile.settle(batch)["jobs_failed"] == 0
    with fragile.database.read() as connection:
        uploaded = (submissions.c.batch == batch, submissions.c.source == "forecasts")
        stored = connection.scalar(select(func.count()).where(*uploaded))
    assert len(acknowledged) == stored == revision(fragile, batch) - before == CLIENTS * EACH
    for submission, (number, value) in acknowledged.items():
        assert report(entrants[number], submission)["summary"]["oracle_distance"] == pytest.approx(value**2)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_clean_shutdown_leaves_no_process_and_loses_no_job(fragile, batch, tmp_path):
    job = file_job(fragile, "gated", folder=str(tmp_path), counter=batch)
    process_running(tmp_path, 1)
    processes = [fragile.api, *getattr(fragile, "workers", ())]
    family = fragile.worker_processes()
    assert [process.stop() for process in processes] == [0] * len(processes)
    eventually(lambda: not any(map(is_alive, family)), "the workers' processes to end", 30)
    (tmp_path / "gate").touch()
    for process in processes:
        process.start()
    fragile.await_ready()
    assert ended(fragile, job)["state"] == "done"
