"""Fitting and drawing a twin, how that grows, and how few forecasts tell two models apart on it."""

import os
import time
import tracemalloc
import warnings
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.datasets import co2
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.seasonal import MSTL

from benchmarks.harness import Result, format_seconds, speedup
from benchmarks.simple_forecasters import FORECASTERS
from stresscast_domain.arrays import Floats
from stresscast_formats import read_each_series
from stresscast_generators import builtin_suite, draw_open
from stresscast_generators.twins import fit_twin

_HOURS = 17_420
_GOOD_MODELS = 4


def hourly(count: int, series: int = 1, seed: int = 0) -> pd.DataFrame:
    """Two seasons, memory, and noise with heavy tails."""
    values = builtin_suite("shocks").mechanisms[0].base.sample(range(seed, seed + series), count)[..., 0].T
    values += np.random.default_rng(seed).standard_t(4, values.shape)
    return pd.DataFrame(values, pd.date_range("1900-01-01", periods=count, freq="h"))


def with_statsmodels(frame: pd.DataFrame) -> Floats:
    """As many paths as the unstressed twin has, each only one context and horizon long, with no stress or oracle."""
    with warnings.catch_warnings(action="ignore"):
        parts = MSTL(frame[0].to_numpy(), periods=(24, 168)).fit()
        noise = ARIMA(parts.resid, order=(2, 0, 1)).fit().simulate(536, repetitions=500)
    return np.asarray((parts.trend + parts.seasonal.sum(axis=1))[-536:, None] + noise[:, 0])


def fitting_cost(frame: pd.DataFrame) -> tuple[float, float]:
    """The CPU seconds of reading and fitting, and the peak bytes of that in a second run."""
    start = time.process_time()
    fit_twin(read_each_series(frame))
    seconds = time.process_time() - start
    tracemalloc.start()
    fit_twin(read_each_series(frame))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def fewer_forecasts(frame: pd.DataFrame) -> list[float]:
    """For each pair of the best models, the variance of their realized difference over that of their distances'.

    Both have the same mean, so the forecasts that tell a pair apart are in this ratio.
    """
    suite = fit_twin(read_each_series(frame), stresses=()).suite
    draw, seasons = draw_open(suite, range(1_000)), [round(season) for season in suite.calendar.seasons[:2]]
    base = [key.arm == "base" for key in draw.truth.keys]
    contexts, mean, future = draw.tasks.values[base], draw.truth.mean[base], draw.truth.future[base]
    forecasts = [model(contexts, suite.horizons[-1], season) for model in FORECASTERS.values() for season in seasons]
    distinct = {forecast.tobytes(): forecast for forecast in forecasts}.values()
    best = sorted(distinct, key=lambda forecast: ((forecast - mean) ** 2).mean())[:_GOOD_MODELS]

    def variance(first: Floats, second: Floats, target: Floats) -> float:
        return float(((first - target) ** 2 - (second - target) ** 2).mean(axis=1).var())

    return [variance(*pair, future) / variance(*pair, mean) for pair in combinations(best, 2)]


def run() -> Iterator[Result]:
    # Each run gets another series, so that no table is left over from the last.
    frames = [hourly(_HOURS, seed=seed) for seed in range(4)]
    ours, theirs = iter(frames), iter(frames)
    yield speedup(
        "Fitting and drawing a twin of 17,420 hours with every sweep, against statsmodels' MSTL, ARIMA and simulation",
        lambda: draw_open(fit_twin(read_each_series(next(ours))).suite),
        lambda: with_statsmodels(next(theirs)),
        at_least=10,
        repeats=3,
    )
    sizes = {
        "a million values": (hourly(10**5), hourly(10**6)),
        "1,000 series": (hourly(1_000, 100), hourly(1_000, 1_000)),
    }
    for name, (small, large) in sizes.items():
        (short, _), (long, peak) = fitting_cost(small), fitting_cost(large)
        detail = f"{format_seconds(long)} against {format_seconds(short)}"
        yield Result(f"Fitting {name}, against a tenth of that", long / short, at_most=13, detail=detail)
        yield Result(f"Peak memory of fitting {name}", peak / 1e9, "GB", at_most=2)
    data = {"the generated hours": [frames[0]], "weekly CO2": [co2.load_pandas().data]}
    if folder := os.environ.get("STRESSCAST_TEST_DATA"):
        channels = pd.read_csv(Path(folder, "ETTh1.csv"), index_col=0, parse_dates=True)
        data["ETTh1's channels"] = [channels[[name]] for name in channels]
    for name, several in data.items():
        ratios = [ratio for frame in several for ratio in fewer_forecasts(frame)]
        yield Result(
            f"Forecasts that tell two good models apart on {name}, by realized error over by distance",
            float(np.median(ratios)),
            at_least=4 if name.startswith("ETTh1") else None,
            detail=f"the median of {len(ratios)} pairs, from {min(ratios):.2g} to {max(ratios):.2g}",
        )
