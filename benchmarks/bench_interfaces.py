"""Each feature as users call it, at the usual size and at ten times that. Every call is timed once, cold.

A ratio is of the CPU time of every process that takes part, which other work on the machine barely moves.
`interfaces:local`, `interfaces:open` and `interfaces:sealed` run one part.
"""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import stresscast
import stresscast_formats as formats
from benchmarks.harness import Result, cpu_seconds, format_seconds
from benchmarks.user_models import context_mean, with_deciles
from stresscast_domain.arrays import Forecasts
from stresscast_domain.forecast import DECILES
from tests.servers.processes import peak_memory
from tests.servers.services import STRESSCAST, Embedded, environment
from tests.service.forecasting import last_value, leaderboard, tasks_of
from tests.service.models import naive_model

SEEDS, PAIRS, ROWS, CHANNELS = 10, 256, 17_420, 7
# Shorter times count as this, since a process's clock ticks only every 10 ms.
_LEAST_SECONDS = 0.2
# Half of what release 0.1.0 took at 2,560 pairs.
_MOST_GIGABYTES = {"The API, taking nine quantiles as npz": 0.8, "`batch verify` of those quantiles": 0.75}
_MODELS = Path(__file__).with_name("user_models.py")

Calls = Iterator[tuple[str, Callable[[], object]]]


class User:
    """Someone with a folder, a command line and perhaps a server, whose inputs are `size` times the usual."""

    def __init__(self, folder: Path, size: int, service: Embedded | None) -> None:
        self.folder, self.size, self.service = folder, size, service
        self.seeds = range(7001, 7001 + SEEDS * size)
        self.seed_option = f"--seeds {self.seeds[0]}-{self.seeds[-1]}"
        self.peak_of_command = 0
        self.peaks: list[int] = []

    def command(self, line: str) -> Callable[[], None]:
        server = {"url": self.service.url, "token": self.service.admin_token} if self.service else {}
        words = [word.replace("MODELS", str(_MODELS)) for word in line.split()]

        def call() -> None:
            options = {"cwd": self.folder, "env": environment(**server), "stdout": subprocess.DEVNULL}
            with (
                subprocess.Popen([*STRESSCAST, *words], stderr=subprocess.PIPE, text=True, **options) as process,
                peak_memory(process.pid) as peak,
            ):
                complaint = process.communicate()[1]
            if process.returncode:
                raise RuntimeError(f"`stresscast {line}` failed: {complaint}")
            self.peak_of_command = peak[0]

        return call

    def get(self, address: str) -> Callable[[], object]:
        return lambda: self.service.admin.get(address).raise_for_status()

    def write_series(self) -> Path:
        """Half-hourly counts at some sites, with two seasons, a wandering level and a few missing values."""
        random, steps = np.random.default_rng(7), np.arange(ROWS * self.size)
        turns = steps[:, None, None] / np.array([48, 336]) + random.random((CHANNELS, 2))
        level = np.sin(random.normal(size=(len(steps), CHANNELS)).cumsum(axis=0) / 60)
        counts = random.poisson(np.exp(3 + np.sin(2 * np.pi * turns) @ [0.6, 0.3] + 0.4 * level)).astype(float)
        counts[random.random(counts.shape) < 0.001] = np.nan
        times = np.datetime64("2011-03-07T00:00", "us") + steps * np.timedelta64(30, "m")
        sites = {f"site_{at}": pl.Series(column, nan_to_null=True).cast(pl.Int64) for at, column in enumerate(counts.T)}
        pl.DataFrame({"time": times, **sites}).write_csv(path := self.folder / "series.csv")
        return path

    def write_quantiles(self, batch: str) -> None:
        tasks, random = tasks_of(self.service.anonymous, batch), np.random.default_rng(7)
        points = last_value(tasks) + random.normal(size=(len(tasks.ids), 192))
        quantiles = points + np.multiply.outer(np.subtract(DECILES, 0.5), random.uniform(1, 4, points.shape))
        file = formats.write_forecasts(Forecasts({192: points}, DECILES, {192: quantiles}), tasks)
        (self.folder / "quantiles.npz").write_bytes(file)


def run(*parts: str) -> Iterator[Result]:
    stresscast.evaluate("naive", progress=False)
    for part in parts or PARTS:
        (usual, _), (large, peaks) = (_measure(PARTS[part], size, served=part != "local") for size in (1, 10))
        for name, (waited, worked) in usual.items():
            ratio = large[name][1] / max(worked, _LEAST_SECONDS)
            detail = f"{format_seconds(large[name][0])} against {format_seconds(waited)}"
            detail += f"; in CPU time {format_seconds(large[name][1])} against {format_seconds(worked)}"
            yield Result(f"{name}, at ten times the size", ratio, at_most=12, detail=detail)
        for (name, most), peak in zip(_MOST_GIGABYTES.items(), peaks, strict=False):
            yield Result(f"{name}, peak memory at {10 * PAIRS:,} pairs", peak / 1e9, "GB", at_most=most)


def _measure(
    calls: Callable[[User], Calls], size: int, served: bool
) -> tuple[dict[str, tuple[float, float]], list[int]]:
    """Each call's seconds on the clock and of CPU time, and the peaks of memory that were noted."""
    with tempfile.TemporaryDirectory() as folder:
        user, seconds = User(Path(folder), size, Embedded(Path(folder), empty=True) if served else None), {}
        try:
            for name, call in calls(user):
                start, worked = time.perf_counter(), cpu_seconds()
                call()
                seconds[name] = time.perf_counter() - start, cpu_seconds() - worked
        finally:
            if user.service:
                user.service.stop()
    return seconds, user.peaks


def _local(user: User) -> Calls:
    series, command, seeds = user.write_series(), user.command, user.seed_option
    evaluate, reports = partial(stresscast.evaluate, progress=False), []
    yield "Python: `evaluate` a function", partial(evaluate, context_mean, seeds=user.seeds)
    yield "Python: `evaluate` quantiles", lambda: reports.append(evaluate(with_deciles, seeds=user.seeds))
    yield "Python: their pinball report", lambda: str(reports[0].select(loss="pinball"))
    yield "Python: `evaluate` on `shocks`", lambda: str(evaluate(context_mean, "shocks", seeds=user.seeds))
    yield "Python: `evaluate` with `like=`", lambda: str(evaluate(context_mean, like=series, horizon=48))
    yield "Command: `evaluate ets`", command(f"evaluate ets {seeds}")
    yield "Command: `evaluate` on `wild`", command(f"evaluate MODELS:context_mean --suite wild {seeds}")
    gate = f"compare ar naive --suite discovery --fail-if-worse 90% {seeds}"
    yield "Command: `compare`, with the gate", command(gate)
    yield "Command: `inspect`", command("inspect series.csv")
    yield "Command: `twin`", command("twin series.csv --horizon 48")
    yield "Command: `channels`", command("channels series.csv")


def _open(user: User) -> Calls:
    command, get, admin = user.command, user.get, user.service.admin
    yield "Command: `batch create`, open", command(f"batch create open --kind open {user.seed_option}")
    yield "Command: `download`", command("download open")
    (user.folder / "sample.csv").write_bytes(admin.get("/v1/batches/open/sample?format=csv").content)
    yield "Command: `submit` a CSV", command("submit sample.csv --batch open")
    pl.read_csv(user.folder / "sample.csv").write_excel(user.folder / "book.xlsx")
    yield "Command: `submit` a workbook", command("submit book.xlsx --batch open")
    (user.folder / "net.onnx").write_bytes(naive_model(512, 192))
    yield "Command: `submit` an ONNX model", command("submit net.onnx --batch open")
    yield (
        "Command: `evaluate` quantiles on a server",
        command("evaluate MODELS:with_deciles --batch open --name deciles"),
    )
    yield "Command: `report --html`", command("report --html report.html")
    yield "Command: `leaderboard`", command("leaderboard open")
    submission = leaderboard(admin, "open")["deciles"]["submission"]
    yield "HTTP: a pinball report", get(f"/v1/submissions/{submission}?loss=pinball")
    for page in ("", "leaderboard", "atlas"):
        yield f"Page: /{page}", get(f"/{page}?batch=open")
    yield "Page: an open report", get(f"/reports/{submission}")
    user.write_series()
    yield "Command: `twin --upload`", command("twin series.csv --horizon 48 --column site_0 --upload")
    yield "Page: a twin", get(f"/twins/{admin.get('/v1/twins').json()['items'][0]['id']}")
    yield "Command: `channels --remote`", command("channels series.csv --remote")
    yield "Page: a study", get(f"/studies/{admin.get('/v1/studies').json()['items'][0]['id']}")
    yield "Command: `delete submission`", command(f"delete submission {submission} --yes")


def _sealed(user: User) -> Calls:
    command, get, service = user.command, user.get, user.service
    request = f"--suite discovery --pairs {PAIRS * user.size} --forecasters naive,ar"
    yield "Command: `batch create`, sealed", command(f"batch create sealed {request}")
    user.write_quantiles("sealed")
    with peak_memory(service.api.popen.pid) as peak:
        yield "Command: `submit` nine quantiles", command("submit quantiles.npz --batch sealed")
    yield "HTTP: sealed tasks as Parquet", get("/v1/batches/sealed/tasks?format=parquet")
    yield "Command: `batch close`", command("batch close sealed")
    yield "Command: `batch verify`", command("batch verify sealed")
    user.peaks = [peak[0], user.peak_of_command]
    yield "HTTP: a sealed batch's first leaderboard", get("/v1/batches/sealed/leaderboard")
    for part in ("compare?first=ar&second=naive", "bounds", "omnibus"):
        yield f"HTTP: `{part.partition('?')[0]}`", get(f"/v1/batches/sealed/{part}")
    yield "Page: a sealed report", get(f"/reports/{leaderboard(service.admin, 'sealed')['ar']['submission']}")
    yield "Page: a batch", get("/batches/sealed")
    yield "Command: `backup`", command(f"backup copy --data-dir {service.data_dir}")
    yield "Command: `delete batch`", command("delete batch sealed --yes")
    # A task of `wild` costs far more, so here the usual size is the large one.
    request = f"--suite wild --pairs {PAIRS * user.size // 10} --forecasters naive"
    yield "Command: `batch create`, sealed `wild`, up to the usual size", command(f"batch create wild {request}")
    yield "Command: `batch close` of that", command("batch close wild")


PARTS = {"local": _local, "open": _open, "sealed": _sealed}
