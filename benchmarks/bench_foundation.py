"""Chronos-2 and TimesFM against their own packages, on the discovery grid.

By default it times a part of the grid. Chronos-2 forecasts all 200 contexts, since its package's speed depends on their
number, but only at horizon 24. TimesFM forecasts the first seed's 20 contexts at every horizon.
STRESSCAST_BENCH_WHOLE_GRID=1 times the whole grid, in about seven minutes on one core.
"""

import os
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.harness import Result, format_seconds, time_side_by_side
from stresscast_domain.arrays import Draw, Floats, Forecasts
from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scoring.scorer import score
from stresscast_forecasters import registry
from stresscast_forecasters.interface import Background
from stresscast_forecasters.runner import run_forecaster
from stresscast_generators import builtin_suite, draw_open, suite_from_definition

# Median forecasts `[context, lead]` by horizon, from `contexts[context, step]` and the horizons.
PackageCall = Callable[[Floats, tuple[int, ...]], dict[int, Floats]]


def chronos_calls(folder: Path) -> Iterator[tuple[str, PackageCall, float | None]]:
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained(folder)

    def call(contexts: Floats, horizons: tuple[int, ...]) -> dict[int, Floats]:
        medians = {horizon: pipeline.predict_quantiles(contexts[:, None], horizon)[1] for horizon in horizons}
        return {horizon: np.concatenate(rows, dtype=np.float64) for horizon, rows in medians.items()}

    yield "its package's default call", call, 2.0


def timesfm_calls(folder: Path) -> Iterator[tuple[str, PackageCall, float | None]]:
    """Both calls are spared the model card's padding to 1,024 steps, and forecast the longest horizon only."""
    import timesfm

    model = timesfm.TimesFM_2p5_200M_torch.from_pretrained(str(folder), torch_compile=False)

    def with_options(**options: int) -> PackageCall:
        def call(contexts: Floats, horizons: tuple[int, ...]) -> dict[int, Floats]:
            model.compile(timesfm.ForecastConfig(max_context=contexts.shape[1], max_horizon=256, **options))
            return {horizons[-1]: model.forecast(horizons[-1], list(contexts))[0].astype(np.float64)}

        return call

    yield "its package's default call", with_options(), 2.0
    yield "its package tuned to batches of 20", with_options(per_core_batch_size=20), None


def compare(name: str, draw: Draw, calls: list[tuple[str, PackageCall, float | None]]) -> Iterator[Result]:
    forecaster, tasks = registry.load(name), draw.tasks
    runs: dict[str, list[Forecasts]] = {}

    def ours() -> None:
        forecaster.loaded.remembered.clear()
        runs["ours"] = run_forecaster(forecaster, tasks, None)

    def theirs(label: str, call: PackageCall) -> Callable[[], None]:
        return lambda: runs.update({label: [Forecasts(call(tasks.values, tasks.horizons))]})

    # One context each brings the weights into memory.
    forecaster.predict(tasks.values[:1, :, None], 1, Background())
    calls[0][1](tasks.values[:1], (1,))
    alternatives = [theirs(label, call) for label, call, _ in calls]
    our_seconds, *their_seconds = time_side_by_side(ours, *alternatives, repeats=1, warm_up=False)

    horizons = ", ".join(map(str, tasks.horizons))
    setting = f"{len(tasks.ids)} contexts, H = {horizons}, ours in {forecaster.provenance()['precision']}"
    for (label, _, target), seconds in zip(calls, their_seconds, strict=True):
        detail = f"{format_seconds(our_seconds)} against {format_seconds(seconds)}; {setting}"
        yield Result(f"{name} against {label}", seconds / our_seconds, at_least=target, detail=detail)

    first, second = (
        build_report(score(draw.truth, draw.layout, runs[key]), draw.layout).summary for key in ("ours", calls[0][0])
    )
    gap = max(abs(first.mse - second.mse), abs(first.oracle_distance - second.oracle_distance))
    yield Result(f"{name}: gap to its package in MSE or distance", gap, unit="", at_most=0.001)


def grid(seeds: list[int] | None = None, horizon: int | None = None) -> Draw:
    suite = builtin_suite("discovery")
    if os.environ.get("STRESSCAST_BENCH_WHOLE_GRID"):
        return draw_open(suite)
    definition = suite.definition()
    for mechanism in definition["mechanisms"] if horizon else ():
        mechanism["horizons"] = [horizon]
    return draw_open(suite_from_definition(definition), seeds)


def run() -> Iterator[Result]:
    for name, package, calls, draw in (
        ("chronos-2", "chronos", chronos_calls, grid(horizon=24)),
        ("timesfm", "timesfm", timesfm_calls, grid(seeds=[1101])),
    ):
        cause = registry.REFERENCES[name].unavailable()
        if cause or find_spec(package) is None:
            yield Result(f"{name}: skipped", float("nan"), unit="", detail=cause or f"{package} is not installed")
        else:
            yield from compare(name, draw, list(calls(registry.load(name).loaded.source.copy.folder)))
