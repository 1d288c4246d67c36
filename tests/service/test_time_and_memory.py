"""No caller holds up another by time or memory, and /health tells the truth."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from sqlalchemy import text

from tests.servers.processes import eventually, peak_memory
from tests.servers.services import Embedded, Production
from tests.service.forecasting import SMALL_SUITE, constant, report, small_sealed, submit, tasks_of, upload_suite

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


@pytest.fixture(scope="module", params=["embedded", "production"])
def tight(request, tmp_path_factory):
    """A service with little memory and patience, whose closed batch `large` has the one entry `large_entry`."""
    folder, settings = tmp_path_factory.mktemp("tight"), {"stall_seconds": 2, "api_memory_mib": 1024}
    if request.param == "embedded":
        service = Embedded(folder, empty=True, **settings)
    else:
        service = Production(folder, request.getfixturevalue("postgres"), **settings)
    request.addfinalizer(service.stop)
    suite = upload_suite(service.account(), SMALL_SUITE.replace("[4, 16]", "[192]").replace("[240]", "[64]"))
    tasks = tasks_of(service.admin, service.create_batch(name="large", suite=suite, pairs=6400, forecasters=[]))
    service.large_entry = submit(service.account(), "large", tasks, constant(tasks, 0))["id"]
    service.close_batch("large")
    return service


def test_stalled_transfers_hold_nobody_up_and_are_cut_off(tight):
    batch, tasks = small_sealed(tight)
    entrant = tight.account()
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


def test_many_large_requests_at_once_stay_within_the_memory_bound(tight):
    batch, submission = "large", tight.large_entry
    callers = [tight.anonymous, *(tight.account() for _ in range(7))]
    addresses = [
        f"/v1/batches/{batch}/leaderboard",
        f"/v1/submissions/{submission}",
        f"/v1/submissions/{submission}/examples",
    ]

    def ask(number):
        return callers[number % 8].get(addresses[number % 3], params={"leads": f"1-{number + 1}"}).status_code

    with peak_memory(tight.api.popen.pid) as peak, ThreadPoolExecutor(40) as pool:
        assert set(pool.map(ask, range(40))) == {200}
    assert peak[0] < 1024 * MEBIBYTE


def test_health_names_a_worker_that_beats_but_does_nothing(tight):
    batch = tight.create_batch(suite=upload_suite(tight.account()), kind="open", forecasters=[])
    tight.await_idle()
    scorers = [one for one in tight.worker_processes() if "score" in one.cmdline()]
    try:
        with tight.database.write() as connection:
            # While this holds the write lock, the worker cannot be caught holding it.
            for process in scorers:
                process.suspend()
            scoring = f"kind = 'score' AND batch = '{batch}'"
            long_ago = "created_at = '2020-01-01 00:00:00.000000', finished_at = '2020-01-01 00:00:00.000000'"
            connection.execute(text(f"UPDATE jobs SET {long_ago}"))
            connection.execute(text(f"UPDATE jobs SET state = 'queued', due_at = NULL WHERE {scoring}"))
        assert tight.anonymous.get("/health").json().get("down") == ["worker for the score queue"]
    finally:
        for process in scorers:
            process.resume()
    eventually(lambda: tight.anonymous.get("/health").is_success, "the worker to catch up")


@pytest.mark.parametrize("tight", ["embedded"], indirect=True)
def test_a_wide_suite_is_reported_from_views_and_not_from_copies(tight):
    """Copies of one metric would take an eighth of the service's cache, which would not keep them."""
    mechanism = '[[mechanisms]]\nname = "m{}"\nbase.scale.sigma = 0.2\nshift.scale.sigma = 0.4\n'
    head = 'name = "wide"\nlength = 2304\ncontext = 32\norigins = [256]\nseeds = [1, 2]\n'
    head += f"horizons = {list(range(2033, 2049))}\n"
    suite = upload_suite(tight.account(), head + "".join(map(mechanism.format, range(16))))
    batch = tight.create_batch(suite=suite, kind="open", forecasters=[])
    tasks = tasks_of(entrant := tight.account(), batch)
    submission = submit(entrant, batch, tasks, constant(tasks, 0))["id"]
    # With its scores gone from the database, only a cache that has kept them can answer again.
    with tight.database.write() as connection:
        connection.execute(text("DELETE FROM published WHERE key LIKE :own"), {"own": f"scores/{submission}/%"})
    assert len(report(entrant, submission, leads="1-5")["mechanisms"]) == 16
