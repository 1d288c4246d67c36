"""The running service, over HTTP on loopback, in both modes."""

import io
import itertools
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from random import Random

import httpx
import numpy as np
import polars as pl
from sqlalchemy import func, select

import stresscast_formats as formats
from benchmarks.harness import Result, cpu_seconds, format_seconds, time_side_by_side
from stresscast_domain.arrays import Forecasts
from stresscast_domain.forecast import DECILES
from stresscast_store.submissions import request_scoring
from stresscast_store.tables import jobs, uploads, worker_blobs
from tests.servers.backends import Postgres
from tests.servers.processes import Process, eventually, free_port
from tests.servers.services import Embedded, Production, RunningService
from tests.service.forecasting import last_value, post, submit, tasks_of

MECHANISMS = ("trend", "heavy_tails", "garch", "switching", "outlier_feedback")
UNLIMITED = {"max_queued_jobs": 10**6}


def run() -> Iterator[Result]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        empty = _start_empty_route(folder, stack)
        with ExitStack() as running:
            embedded = Embedded(Path(tempfile.mkdtemp(dir=folder)), **UNLIMITED)
            running.callback(embedded.stop)
            yield _upload_to_report("embedded", embedded, empty)
            yield from _every_format(embedded)
            yield _ten_times_the_tasks(embedded)
            yield from _stored_sizes(embedded)
            yield from _leaderboards("embedded", embedded, empty)
        postgres = Postgres()
        stack.callback(postgres.remove)
        production = Production(folder, postgres, **UNLIMITED)
        stack.callback(production.stop)
        production.create_batch(name="discovery", kind="open")
        yield _upload_to_report("Postgres", production, empty)
        yield from _leaderboards("Postgres", production, empty)
        yield _two_workers(production)


def _start_empty_route(folder: Path, stack: ExitStack) -> httpx.Client:
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.empty_route:app", "--port", port, "--no-access-log"]
    stack.callback(Process(command, folder / "empty.log").stop)
    client = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False))

    def answers() -> bool:
        with suppress(httpx.TransportError):
            return client.get("/").is_success
        return False

    eventually(answers, "the empty route")
    return client


def _file(service: RunningService, batch: str, file_format: str) -> bytes:
    tasks = tasks_of(service.anonymous, batch)
    points = last_value(tasks) + np.random.default_rng(0).normal(size=(len(tasks.ids), 192))
    if file_format != "xlsx":
        return formats.write_forecasts(Forecasts({192: points}), tasks, file_format)
    workbook = io.BytesIO()
    pl.read_csv(formats.write_forecasts(Forecasts({192: points}), tasks, "csv")).write_excel(workbook)
    return workbook.getvalue()


def _round_trip(client: httpx.Client, batch: str, file: bytes):
    """Each call is a new model's submission, so that nothing is answered from an earlier one."""
    numbers = itertools.count()

    def upload_and_read() -> None:
        accepted = client.post(f"/v1/batches/{batch}/submissions?model=m{next(numbers)}", content=file)
        report = client.get(f"/v1/submissions/{accepted.raise_for_status().json()['id']}?wait=60").json()
        if "summary" not in report:
            raise RuntimeError(f"The submission is {report['state']}.")

    return upload_and_read


def _upload_to_report(mode: str, service: RunningService, empty: httpx.Client) -> Result:
    file = _file(service, "discovery", "json")
    ours = _round_trip(service.account(), "discovery", file)
    seconds, floor = time_side_by_side(ours, lambda: empty.post("/", content=file), repeats=60)
    detail = f"{format_seconds(seconds)} against {format_seconds(floor)}, {len(file) / 1e3:.0f} kB of JSON"
    return Result(
        f"Upload to `discovery` report over an empty route, {mode}", seconds / floor, at_most=25, detail=detail
    )


def _every_format(service: RunningService) -> Iterator[Result]:
    for file_format in formats.MEDIA_TYPES:
        file = _file(service, "discovery", file_format)
        (seconds,) = time_side_by_side(_round_trip(service.account(), "discovery", file), repeats=15)
        yield Result(
            f"Upload to `discovery` report, {file_format}", seconds * 1e3, "ms", detail=f"{len(file) / 1e3:.0f} kB"
        )


def _ten_times_the_tasks(service: RunningService) -> Result:
    """In the service's CPU time. The wait also holds the disk's, which hides a small write and not a large one."""
    batches = [service.create_batch(kind="open", seeds=list(range(count)), forecasters=[]) for count in (100, 1000)]
    calls = [_round_trip(service.account(), batch, _file(service, batch, "npz")) for batch in batches]
    small, large = time_side_by_side(*calls, repeats=7, clock=partial(cpu_seconds, service.api.popen.pid))
    waits = " against ".join(map(format_seconds, reversed(time_side_by_side(*calls, repeats=3, warm_up=False))))
    detail = f"{format_seconds(large)} against {format_seconds(small)} of CPU time, and {waits} of waiting"
    return Result("Upload to report per task, 20,000 tasks over 2,000", large / small / 10, at_most=1.25, detail=detail)


def _stored_sizes(service: RunningService) -> Iterator[Result]:
    """What a submission adds to the database. Its forecasts are random, so no two values are alike."""
    batch, entrant, random = service.create_batch(forecasters=[]), service.account(), np.random.default_rng(0)
    tasks, sent = tasks_of(entrant, batch), {}
    points = last_value(tasks) + random.normal(size=(len(tasks.ids), 192))
    quantiles = points + np.sort(random.normal(size=(len(DECILES), *points.shape)), axis=0)
    for name, most, forecasts in (
        ("points", 8, Forecasts({192: points})),
        ("nine levels", 45, Forecasts({192: points}, DECILES, {192: quantiles})),
    ):
        file = formats.write_forecasts(forecasts, tasks, "npz")
        accepted = entrant.post(f"/v1/batches/{batch}/submissions?model=m{most}", content=file).raise_for_status()
        sent[accepted.json()["id"]] = name, most
    service.close_batch(batch)
    for submission, (name, most) in sent.items():
        with service.database.read() as connection:
            own = [
                select(func.sum(func.length(table.c.data))).where(table.c.key.contains(submission))
                for table in (uploads, worker_blobs)
            ]
            size = sum(connection.scalar(query) for query in own)
        start = time.perf_counter()
        entrant.get(f"/v1/submissions/{submission}").raise_for_status()
        detail = f"its first report takes {format_seconds(time.perf_counter() - start)}"
        yield Result(
            f"Stored submission of {len(tasks.ids):,} tasks, {name}", size / 1e6, "MB", at_most=most, detail=detail
        )


def _leaderboards(mode: str, service: RunningService, empty: httpx.Client) -> Iterator[Result]:
    tasks, random = tasks_of(service.anonymous, "discovery"), Random(0)
    reference_rows = service.anonymous.get("/v1/batches/discovery/leaderboard").json()["total"]
    entrants = {count: service.account() for count in (25, 1000)}
    for count, entrant in entrants.items():
        for number in range(count - reference_rows):
            post(entrant, "discovery", tasks, last_value(tasks, random.random()), f"m{number}").raise_for_status()
    service.settle("discovery")

    def query_as(entrant: httpx.Client):
        def query() -> None:
            first, last = sorted(random.sample(range(1, 193), 2))
            selection = {"mechanism": random.choice(MECHANISMS), "leads": f"{first}-{last}"}
            entrant.get("/v1/batches/discovery/leaderboard", params=selection).raise_for_status()

        return query

    few, many, floor = time_side_by_side(*map(query_as, entrants.values()), lambda: empty.get("/"), repeats=400)
    for name, seconds, base, bound in (
        ("25 models over an empty route", few, floor, 5),
        ("1,000 models over 25", many, few, 3),
    ):
        detail = f"{format_seconds(seconds)} against {format_seconds(base)}"
        yield Result(f"Leaderboard query, {name}, {mode}", seconds / base, at_most=bound, detail=detail)


def _two_workers(service: Production) -> Result:
    """Submissions scored per second from a full queue. Postgres needs a core too, so the target needs three."""
    entrant, tasks = service.account(), tasks_of(service.anonymous, "discovery")
    submissions = [
        submit(entrant, "discovery", tasks, last_value(tasks, step), f"m{step}")["id"] for step in range(300)
    ]

    def rate() -> float:
        with service.database.write() as connection:
            for submission in submissions:
                request_scoring(connection, "discovery", submission, entrant.name)
        while service.admin.get("/v1/batches/discovery").json()["jobs_pending"]:
            time.sleep(1)
        latest = select(jobs.c.finished_at).order_by(jobs.c.id.desc()).limit(len(submissions)).subquery()
        with service.database.read() as connection:
            end, start = connection.execute(
                select(func.max(latest.c.finished_at), func.min(latest.c.finished_at))
            ).one()
        return (len(submissions) - 1) / (end - start).total_seconds()

    one = rate()
    service.workers.append(service.start_worker("--queues", "score"))
    # The first round lets the new worker start and load the batch.
    rate()
    two, cores = rate(), os.cpu_count() or 1
    detail = f"{two:.0f} against {one:.0f} submissions a second, on {cores} cores"
    return Result("Two workers over one", two / one, at_least=1.7 if cores > 2 else None, detail=detail)
