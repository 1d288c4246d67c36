"""What every benchmark shares: interleaved timing and one kind of result."""

import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Result:
    """One figure, with the bound it should meet if it has one."""

    name: str
    value: float
    unit: str = "x"
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    @property
    def holds(self) -> bool:
        above = self.at_least is None or self.value >= self.at_least
        return above and (self.at_most is None or self.value <= self.at_most)


def time_side_by_side(
    *calls: Callable[[], object], repeats: int = 5, warm_up: bool = True, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Median seconds of each call. They take turns, so a change in the machine's load hits all alike."""
    if warm_up:
        for call in calls:
            call()
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(repeats):
        for call, seconds in zip(calls, samples, strict=True):
            start = clock()
            call()
            seconds.append(clock() - start)
    return [statistics.median(seconds) for seconds in samples]


def cpu_seconds(pid: int | None = None) -> float:
    """The CPU time so far of a process, by default this one, and of all that it has started."""
    root, total = psutil.Process(pid), 0.0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def speedup(
    name: str,
    ours: Callable[[], object],
    alternative: Callable[[], object],
    *,
    at_least: float,
    repeats: int = 5,
    warm_up: bool = True,
    clock: Callable[[], float] = time.perf_counter,
) -> Result:
    our_seconds, their_seconds = time_side_by_side(ours, alternative, repeats=repeats, warm_up=warm_up, clock=clock)
    detail = f"{format_seconds(our_seconds)} against {format_seconds(their_seconds)}"
    return Result(name, their_seconds / our_seconds, at_least=at_least, detail=detail)


def format_seconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
