"""Which channels a study keeps: on planted systems beside other methods, on published series, and how fast.

The lasso needs scikit-learn and PCMCI needs tigramite. Neither is a dependency, and each is skipped if it is missing.
The published series are read from the folder that STRESSCAST_TEST_DATA names.
"""

import os
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gmean
from statsmodels.tsa.api import VAR

import stresscast
from benchmarks.harness import Result, speedup
from benchmarks.planted import DRIVEN, LONGEST_LAG, UNRELATED, System, kept_sources, tally, weak_and_strong
from stresscast_domain.arrays import Floats

ROWS, CHANNELS, TRAINING_ROWS = 2000, 10, 1400
# The method was settled on seeds 0 to 29.
SEEDS, COMPARED_SEEDS = range(2000, 2100), range(1000, 1010)
LEVEL = 0.05
ETT = (8640, 2880, 2880)
PUBLISHED = {
    "ETTh1.csv": ETT,
    "ETTh2.csv": ETT,
    "ETTm1.csv.gz": tuple(4 * rows for rows in ETT),
    "weather.csv.gz": None,
    "exchange_rate.txt.gz": None,
}

Method = Callable[[Floats], set[int]]


def run() -> Iterator[Result]:
    yield from published()
    yield from planted()
    yield from compared()
    yield from speed()


def planted() -> Iterator[Result]:
    for horizon in (1, 12):
        yield from _accuracy(f"kept at horizon {horizon}", _keeping(horizon), SEEDS, bound=0.9)
    yield from _accuracy("kept at horizon 1, from 200 rows", _keeping(1), SEEDS, rows=200)


def compared() -> Iterator[Result]:
    methods: list[tuple[str, Method, str]] = [
        ("kept at horizon 1", _keeping(1), "stresscast"),
        ("Granger, pair by pair", _pairwise_granger, "statsmodels"),
        ("Granger, given all channels", _joint_granger, "statsmodels"),
        ("cross-validated lasso", _lasso, "sklearn"),
        ("PCMCI", _pcmci, "tigramite"),
    ]
    for name, method, package in methods:
        if find_spec(package):
            yield from _accuracy(f"{name}, on {len(COMPARED_SEEDS)} seeds", method, COMPARED_SEEDS)
        else:
            yield Result(name, np.nan, "", detail=f"skipped: {package} is not installed")


def speed() -> Iterator[Result]:
    name = "every target of 20 channels, against PCMCI in CPU time"
    if not find_spec("tigramite"):
        yield Result(name, np.nan, "", detail="skipped: tigramite is not installed")
        return
    values = weak_and_strong(np.random.default_rng(COMPARED_SEEDS[0]), ROWS, 20).values
    yield speedup(
        name,
        lambda: kept_sources(values, (1,), targets=20),
        lambda: _pcmci_on(values).run_pcmci(tau_min=1, tau_max=LONGEST_LAG, pc_alpha=LEVEL),
        at_least=10,
        repeats=3,
        warm_up=False,
        clock=time.process_time,
    )


def published() -> Iterator[Result]:
    if not (folder := os.environ.get("STRESSCAST_TEST_DATA")):
        yield Result("published series", np.nan, "", detail="skipped: STRESSCAST_TEST_DATA is not set")
        return
    against: dict[str, list[float]] = {"Adaptive": [], "Shared": []}
    for file, split in PUBLISHED.items():
        # Only the selection is compared, so the rest of the study is kept small.
        study = stresscast.channels(
            Path(folder, file), split=split, models=[], gates=False, shown_targets=1, progress=False
        )
        for result in study.horizons:
            keeps, ridge = result.keep.values(), result.useful.ridge
            ratios = np.array([[one.mse, one.all_mse, one.endpoint_mse] for one in keeps])
            ratios /= [[one.own_mse, one.own_mse, one.own_endpoint_mse] for one in keeps]
            kept, every, endpoint = gmean(ratios)
            detail = (
                f"{endpoint:.3f} at the last lead; worst target {ratios[:, 0].max():.2f}; all channels {every:.2f}; "
                f"{sum(len(one.sources) for one in keeps)} kept"
            )
            name = f"{file} at {result.horizon}: test MSE over own history's"
            yield Result(name, kept, at_most=1.01, detail=f"{kept:.3f}; {detail}")
            for one, paper in zip(keeps, ridge.by_target, strict=True):
                against["Adaptive"].append(one.endpoint_mse / paper.adaptive_mse)
                against["Shared"].append(one.endpoint_mse / paper.shared_mse)
    for policy, each in against.items():
        yield Result(f"endpoint MSE over {policy}'s, for all targets and horizons", gmean(each), at_most=1)


def _accuracy(
    name: str, method: Method, seeds: range, *, rows: int = ROWS, bound: float | None = None
) -> Iterator[Result]:
    def tallies(system: System) -> Floats:
        draws = (system(np.random.default_rng(seed), rows, CHANNELS) for seed in seeds)
        return np.array([tally(draw, method(draw.values)) for draw in draws])

    driven = {system.__name__: tallies(system).sum(axis=0) for system in DRIVEN}
    for figure, column in (("precision", 1), ("recall", 2)):
        total = sum(driven.values())
        detail = ", ".join(f"{system} {one[0] / max(one[column], 1):.2f}" for system, one in driven.items())
        yield Result(f"{name}: {figure}", total[0] / total[column], "", at_least=bound, detail=detail)
    empty = {system.__name__: float((tallies(system)[:, 1] == 0).mean()) for system in UNRELATED}
    detail = ", ".join(f"{system} {share:.2f}" for system, share in empty.items())
    yield Result(f"{name}: empty if unrelated", sum(empty.values()) / len(empty), "", at_least=bound, detail=detail)


def _keeping(horizon: int) -> Method:
    return lambda values: set(map(int, kept_sources(values, (horizon,))[0]["0"].names))


def _pairwise_granger(values: Floats) -> set[int]:
    fits = {source: VAR(values[:TRAINING_ROWS, [0, source]]).fit(LONGEST_LAG) for source in range(1, CHANNELS)}
    return {source for source, fit in fits.items() if fit.test_causality(0, 1).pvalue < LEVEL / (CHANNELS - 1)}


def _joint_granger(values: Floats) -> set[int]:
    fit = VAR(values[:TRAINING_ROWS]).fit(LONGEST_LAG)
    return {source for source in range(1, CHANNELS) if fit.test_causality(0, source).pvalue < LEVEL / (CHANNELS - 1)}


def _lasso(values: Floats) -> set[int]:
    from sklearn.linear_model import LassoCV

    training = values[:TRAINING_ROWS] / values[:TRAINING_ROWS].std(axis=0)
    lagged = np.hstack([training[LONGEST_LAG - lag : -lag] for lag in range(1, LONGEST_LAG + 1)])
    weights = LassoCV(alphas=30, cv=8).fit(lagged, training[LONGEST_LAG:, 0]).coef_.reshape(LONGEST_LAG, CHANNELS)
    return set(np.flatnonzero(weights.any(axis=0)).tolist()) - {0}


def _pcmci_on(values: Floats) -> Any:
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    return PCMCI(DataFrame(values[:TRAINING_ROWS]), ParCorr())


def _pcmci(values: Floats) -> set[int]:
    """Every channel's parents are sought, and then only the links into the target are tested."""
    pcmci, lags = _pcmci_on(values), {"tau_min": 1, "tau_max": LONGEST_LAG}
    links: dict[int, dict[tuple[int, int], str]] = {channel: {} for channel in range(CHANNELS)}
    links[0] = {(source, -lag): "-?>" for source in range(CHANNELS) for lag in range(1, LONGEST_LAG + 1)}
    parents = pcmci.run_pc_stable(pc_alpha=LEVEL, **lags)
    p_values = pcmci.run_mci(link_assumptions=links, parents=parents, **lags)["p_matrix"][:, 0, 1:]
    return set(np.flatnonzero(p_values.min(axis=1) < LEVEL / ((CHANNELS - 1) * LONGEST_LAG)).tolist()) - {0}
