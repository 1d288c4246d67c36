"""The server's time for each page of results, over HTTP on loopback. Drawing in the browser is not included."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import httpx

from benchmarks.harness import Result, format_seconds, time_side_by_side
from stresscast_forecasters.registry import STATISTICAL_NAMES
from stresscast_forecasters.shipped import read_shipped
from tests.servers.services import Embedded
from tests.service.forecasting import last_value, leaderboard, post, tasks_of

REFERENCE_FORECASTERS = len(STATISTICAL_NAMES) + len(read_shipped())
FEW, MANY = REFERENCE_FORECASTERS, 100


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
            }.items():
                few, many = time_side_by_side(*(partial(_load, viewer, address) for viewer in viewers), repeats=9)
                detail = f"{format_seconds(few)} with {FEW} models"
                yield Result(f"{name} page, {MANY} models", many * 1e3, "ms", detail=detail)
        finally:
            service.stop()


def _viewer_of(service: Embedded, models: int) -> httpx.Client:
    """An account that sees this many models on `discovery`, the reference forecasters among them."""
    viewer, tasks = service.account(), tasks_of(service.anonymous, "discovery")
    for number in range(models - REFERENCE_FORECASTERS):
        post(viewer, "discovery", tasks, last_value(tasks, number / 100), f"m{number}").raise_for_status()
    service.settle("discovery")
    return viewer


def _load(viewer: httpx.Client, address: str) -> None:
    viewer.get(address).raise_for_status()
