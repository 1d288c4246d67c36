"""The server's time for each page of results, over HTTP on loopback, and the time to save a report.

Drawing in the browser is not included.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import psutil

import stresscast_formats as formats
from benchmarks.harness import Result, format_seconds, time_side_by_side
from stresscast_domain.arrays import Forecasts
from stresscast_domain.forecast import DECILES
from stresscast_forecasters.registry import STATISTICAL_NAMES
from stresscast_forecasters.shipped import read_shipped
from tests.servers.services import STRESSCAST, Embedded, environment
from tests.service.forecasting import last_value, leaderboard, post, tasks_of
from tests.service.test_time_and_memory import peak_memory

REFERENCE_FORECASTERS = len(STATISTICAL_NAMES) + len(read_shipped())
FEW, MANY = REFERENCE_FORECASTERS, 100
PAIRS = 2560


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        service = Embedded(Path(folder), max_queued_jobs=MANY)
        try:
            viewers = [_viewer_of(service, models) for models in (FEW, MANY)]
            naive = leaderboard(service.anonymous, "discovery")["naive"]["submission"]
            for name, address in {
                "Leaderboard": "/leaderboard?batch=discovery",
                "Report": f"/reports/{naive}",
                "Atlas by lead": "/atlas?batch=discovery",
                "Atlas of disagreement": "/atlas?batch=discovery&view=disagreement",
                "Atlas of weightings": "/atlas?batch=discovery&view=weightings",
            }.items():
                few, many = time_side_by_side(*(partial(_load, viewer, address) for viewer in viewers), repeats=9)
                detail = f"{format_seconds(few)} with {FEW} models"
                yield Result(f"{name} page, {MANY} models", many * 1e3, "ms", detail=detail)
            yield _saving(service, naive)
            yield from _large_reports(service)
        finally:
            service.stop()


def _saving(service: Embedded, submission: str) -> Result:
    """Its bound, like those of the large reports, is half of what release 0.1.0 took."""
    command = [*STRESSCAST, "report", submission, "--html", str(service.folder / "report.html")]
    save = partial(subprocess.run, command, env=environment(url=service.url), check=True, capture_output=True)
    (seconds,) = time_side_by_side(save, clock=lambda: sum(os.times()[2:4]) + _cpu_seconds(service))
    return Result("Command: `report --html`", seconds, "s", at_most=1, detail="CPU time of the command and the API")


def _large_reports(service: Embedded) -> Iterator[Result]:
    """The first page of each report, from an API that has just started."""
    batch, entrant = service.create_batch(pairs=PAIRS, forecasters=["naive"]), service.account()
    tasks = tasks_of(entrant, batch)
    points, horizon = last_value(tasks), tasks.horizons[-1]
    deciles = Forecasts({horizon: points}, DECILES, {horizon: points + np.reshape(DECILES, (-1, 1, 1)) - 0.5})
    address, file = f"/v1/batches/{batch}/submissions?model=deciles", formats.write_forecasts(deciles, tasks, "npz")
    answers = {"points": post(entrant, batch, tasks, points), "nine quantiles": entrant.post(address, content=file)}
    service.close_batch(batch)
    for sent, answer in answers.items():
        service.api.stop()
        service.api.start()
        service.await_ready()
        load = partial(_load, entrant, f"/reports/{answer.raise_for_status().json()['id']}")
        with peak_memory(service.api.popen.pid) as peak:
            (seconds,) = time_side_by_side(load, repeats=1, warm_up=False, clock=partial(_cpu_seconds, service))
        name = f"Report page, {PAIRS:,} sealed pairs, {sent}"
        yield Result(name, seconds, "s", at_most=2, detail="the API's CPU time")
        yield Result(f"{name}: the API's peak memory", peak[0] / 1e9, "GB", at_most=0.6)


def _cpu_seconds(service: Embedded) -> float:
    return sum(psutil.Process(service.api.popen.pid).cpu_times()[:2])


def _viewer_of(service: Embedded, models: int) -> httpx.Client:
    """An account that sees this many models on `discovery`, the reference forecasters among them."""
    viewer, tasks = service.account(), tasks_of(service.anonymous, "discovery")
    for number in range(models - REFERENCE_FORECASTERS):
        post(viewer, "discovery", tasks, last_value(tasks, number / 100), f"m{number}").raise_for_status()
    service.settle("discovery")
    return viewer


def _load(viewer: httpx.Client, address: str) -> None:
    viewer.get(address).raise_for_status()
