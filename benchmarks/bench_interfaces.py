"""Each feature as users call it, at the usual size and at ten times that. Every call is timed once, cold."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import stresscast
from benchmarks.harness import Result, format_seconds
from tests.servers.services import STRESSCAST, Embedded, environment
from tests.service.forecasting import leaderboard
from tests.service.models import naive_model

SEEDS, PAIRS, ROWS, CHANNELS = 10, 256, 17_420, 7


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        service = Embedded(Path(folder))
        try:
            stresscast.evaluate("naive", progress=False)
            usual, large = ({name: _seconds(call) for name, call in _calls(service, size)} for size in (1, 10))
        finally:
            service.stop()
    for name, seconds in usual.items():
        detail = f"{format_seconds(large[name])} against {format_seconds(seconds)}"
        yield Result(f"{name}, at ten times the size", large[name] / seconds, at_most=12, detail=detail)


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _calls(service: Embedded, size: int) -> Iterator[tuple[str, Callable[[], object]]]:
    folder = service.folder / f"size-{size}"
    folder.mkdir()
    opened, sealed, seeds = f"open-{size}", f"sealed-{size}", f"1-{SEEDS * size}"

    def command(line: str, *, remote: bool = True) -> Callable[[], object]:
        settings = environment(url=service.url, token=service.admin_token) if remote else environment()
        return partial(
            subprocess.run, [*STRESSCAST, *line.split()], cwd=folder, env=settings, check=True, capture_output=True
        )

    def get(address: str) -> Callable[[], object]:
        return lambda: service.admin.get(address).raise_for_status()

    def last_value(contexts: np.ndarray, horizon: int) -> np.ndarray:
        return np.repeat(contexts[:, -1:], horizon, axis=1)

    yield (
        "Python: `evaluate` a function",
        partial(stresscast.evaluate, last_value, seeds=range(SEEDS * size), progress=False),
    )
    yield "Command: `evaluate ets`", command(f"evaluate ets --seeds {seeds}", remote=False)
    yield "Command: `batch create`, open", command(f"batch create {opened} --kind open --seeds {seeds}")
    yield "Command: `download`", command(f"download {opened}")
    (folder / "sample.csv").write_bytes(service.admin.get(f"/v1/batches/{opened}/sample?format=csv").content)
    yield "Command: `submit` a CSV", command(f"submit sample.csv --batch {opened}")
    (folder / "net.onnx").write_bytes(naive_model(512, 192))
    yield "Command: `submit` an ONNX model", command(f"submit net.onnx --batch {opened}")
    yield "Command: `report --html`", command("report --html report.html")
    yield "Command: `leaderboard`", command(f"leaderboard {opened}")

    yield (
        "Command: `batch create`, sealed",
        command(f"batch create {sealed} --suite discovery --pairs {PAIRS * size} --forecasters naive,ar"),
    )
    yield "HTTP: sealed tasks as Parquet", get(f"/v1/batches/{sealed}/tasks?format=parquet")
    yield "Command: `batch close`", command(f"batch close {sealed}")
    yield "Command: `batch verify`", command(f"batch verify {sealed}")
    yield "HTTP: a sealed batch's first leaderboard", get(f"/v1/batches/{sealed}/leaderboard")
    for part in ("compare?first=ar&second=naive", "bounds", "omnibus"):
        yield f"HTTP: `{part.partition('?')[0]}`", get(f"/v1/batches/{sealed}/{part}")
    yield "Page: a sealed report", get(f"/reports/{leaderboard(service.admin, sealed)['ar']['submission']}")

    series = np.random.default_rng(0).normal(size=(ROWS * size, CHANNELS)).cumsum(axis=0)
    np.savetxt(folder / "series.csv", series, "%.4f", ",")
    yield "Command: `channels`", command("channels series.csv", remote=False)
