"""An honest entrant on a service that others are loading as hard as its limits allow."""

import itertools
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from benchmarks.harness import Result, format_seconds, time_side_by_side
from tests.servers.backends import Postgres
from tests.servers.processes import eventually, peak_memory
from tests.servers.services import Embedded, Production, RunningService
from tests.service.forecasting import as_npz, last_value, tasks_of
from tests.service.test_queues_and_disk import queue_endless_studies
from tests.service.test_time_and_memory import paused_download

PAIRS = 2560
PAUSED_DOWNLOADS = 8
STUDIES = 990
READERS = 100
MODES = {"embedded": "embedded", "postgres": "Postgres"}


def run(*modes: str) -> Iterator[Result]:
    """Both modes, unless one is named, as in `load:postgres`."""
    # The service's own defaults, in place of the tests' higher rate.
    defaults = {"requests_per_second": 200}
    for mode in [MODES[mode] for mode in modes or MODES]:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            if mode == "embedded":
                service = Embedded(Path(folder), empty=True, **defaults)
            else:
                stack.callback((postgres := Postgres()).remove)
                service = Production(Path(folder), postgres, **defaults)
            stack.callback(service.stop)
            yield from _under_load(mode, service)


def _under_load(mode: str, service: RunningService) -> Iterator[Result]:
    closed = service.create_batch(pairs=PAIRS, forecasters=["naive", "seasonal-naive", "ar"])
    reported = [run["submission"] for run in service.close_batch(closed)["forecasters"]]
    accepting = {pairs: service.create_batch(pairs=pairs, forecasters=["naive"]) for pairs in (256, PAIRS)}
    entrant, calls = service.account(), {}
    for pairs, batch in accepting.items():
        calls[f"Download, {pairs:,} pairs"], calls[f"Submission, {pairs:,} pairs"] = _honest_calls(entrant, batch)

    with peak_memory(service.api.popen.pid) as peak:
        idle = time_side_by_side(*calls.values(), repeats=9)
        queue_endless_studies(service.account(), STUDIES)
        with _reading_reports(service, reported) as answered, _pausing_downloads(service, closed):
            eventually(lambda: len(answered) >= len(reported), "the load to be under way")
            loaded = time_side_by_side(*calls.values(), repeats=9)
            start = time.perf_counter()
            service.close_batch(accepting[PAIRS])
            closing = time.perf_counter() - start
            healthy = service.anonymous.get("/health")

    for name, before, during in zip(calls, idle, loaded, strict=True):
        detail = f"{format_seconds(during)} against {format_seconds(before)}"
        yield Result(f"{name}, loaded over idle, {mode}", during / before, at_most=3, detail=detail)
    health = f"/health then said {healthy.status_code} in {format_seconds(healthy.elapsed.total_seconds())}"
    yield Result(f"Closing {PAIRS:,} pairs under the load, {mode}", closing, "s", detail=health)
    yield Result(
        f"The API's peak memory, {mode}", peak[0] / 1e9, "GB", at_most=2, detail=f"{len(answered):,} reports served"
    )


def _honest_calls(entrant: httpx.Client, batch: str):
    tasks = tasks_of(entrant, batch)
    # Two files take turns, since the same one sent again would not be stored again.
    files = itertools.cycle([as_npz(tasks, last_value(tasks, offset)) for offset in (0, 1)])
    return (
        lambda: entrant.get(f"/v1/batches/{batch}/tasks?format=npz").raise_for_status(),
        lambda: entrant.post(f"/v1/batches/{batch}/submissions?model=honest", content=next(files)).raise_for_status(),
    )


@contextmanager
def _reading_reports(service: RunningService, submissions: list[str]) -> Iterator[list[int]]:
    """Anonymous readers, each from its own address, who ask for one report after another on different leads.

    The API is killed at the end, since it would take minutes to answer those who still wait.
    """
    done, answered = threading.Event(), []

    def read(number: int) -> None:
        transport = httpx.HTTPTransport(local_address=f"127.0.0.{number + 2}", verify=False)
        with httpx.Client(base_url=service.url, transport=transport, timeout=300, trust_env=False) as reader:
            for turn in itertools.takewhile(lambda _: not done.is_set(), itertools.count(number)):
                leads = f"{turn % 96 + 1}-{192 - number % 96}"
                try:
                    answer = reader.get(f"/v1/submissions/{submissions[turn % len(submissions)]}?leads={leads}")
                except httpx.TransportError:
                    if done.is_set():
                        return
                    raise
                answer.raise_for_status()
                answered.append(number)

    with ThreadPoolExecutor(READERS) as pool:
        readers = [pool.submit(read, number) for number in range(READERS)]
        try:
            yield answered
        finally:
            done.set()
            service.api.kill()
    for reader in readers:
        reader.result()


@contextmanager
def _pausing_downloads(service: RunningService, batch: str) -> Iterator[None]:
    """Downloads that are never read. Each is begun again before the service would cut it off."""
    done = threading.Event()

    def pause() -> None:
        while not done.is_set():
            with paused_download(service, batch):
                done.wait(25)

    with ThreadPoolExecutor(PAUSED_DOWNLOADS) as pool:
        pausing = [pool.submit(pause) for _ in range(PAUSED_DOWNLOADS)]
        try:
            yield
        finally:
            done.set()
    for download in pausing:
        download.result()
