"""What `shocks` costs beside `discovery`, and how that grows with the replicates."""

import tracemalloc
from collections.abc import Callable, Iterator

import numpy as np

import stresscast
from benchmarks.harness import Result, format_seconds, time_side_by_side
from stresscast_domain.arrays import Floats
from stresscast_generators import builtin_suite, draw_sealed


class Counting:
    """A model that takes next to no time, and counts its forecasts."""

    def __init__(self) -> None:
        self.count = 0

    def forecast(self, contexts: Floats, horizon: int) -> Floats:
        self.count += len(contexts)
        return np.nan_to_num(contexts[:, -1:]).repeat(horizon, axis=1)


def run() -> Iterator[Result]:
    models = {suite: Counting() for suite in ("shocks", "discovery")}
    for suite, model in models.items():
        stresscast.evaluate(model.forecast, suite, progress=False)
    counts = [model.count for model in models.values()]
    yield Result("Forecasts in `shocks`", counts[0], "forecasts", at_most=2500)

    each = np.divide(time_side_by_side(_evaluation("shocks"), _evaluation("discovery")), counts)
    detail = f"{each[0] * 1e6:.0f} µs against {each[1] * 1e6:.0f} µs"
    yield Result("Our time for a forecast, `shocks` over `discovery`", each[0] / each[1], at_most=1, detail=detail)
    yield _fits_for_each_path()

    few, many = (_evaluation("shocks", range(seeds)) for seeds in (24, 240))
    seconds = time_side_by_side(few, many, repeats=3)
    detail = " and ".join(map(format_seconds, seconds))
    yield Result("Time of `shocks` at ten times the replicates", seconds[1] / seconds[0], at_most=12, detail=detail)
    peaks = [_peak_bytes(call) for call in (few, many)]
    detail = " and ".join(f"{peak / 1e6:.0f} MB" for peak in peaks)
    yield Result("Memory of `shocks` at ten times the replicates", peaks[1] / peaks[0], at_most=12, detail=detail)

    [seconds_to_draw] = time_side_by_side(
        lambda: draw_sealed(builtin_suite("wild"), bytes(32)), repeats=1, warm_up=False
    )
    yield Result("Drawing a sealed `wild` of 256 pairs", seconds_to_draw, "s")


def _evaluation(suite: str, seeds: range | None = None) -> Callable[[], object]:
    """Drawing, scoring and every figure of the report, sweeps included."""

    def evaluate() -> object:
        report = stresscast.evaluate(Counting().forecast, suite, seeds=seeds, progress=False)
        return report.figures, report.sweeps

    return evaluate


def _fits_for_each_path() -> Result:
    fitted: list[bytes] = []

    class Trained:
        def fit(self, history: Floats) -> None:
            fitted.append(history.tobytes())

        def predict(self, contexts: Floats, horizon: int) -> Floats:
            return np.zeros((len(contexts), horizon))

    stresscast.evaluate(Trained(), "shocks", progress=False)
    paths = len(builtin_suite("shocks").mechanisms[0].seeds)
    return Result(
        "Fits for each Base path of `shocks`", len(fitted) / paths, "fits", at_most=1, detail=f"{paths} paths"
    )


def _peak_bytes(call: Callable[[], object]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
