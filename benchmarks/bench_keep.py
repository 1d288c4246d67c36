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
from scipy.signal import detrend
from scipy.stats import f as f_distribution
from scipy.stats import gmean
from statsmodels.tsa.stattools import adfuller

import stresscast
from benchmarks.harness import Result, speedup
from benchmarks.planted import DRIVEN, LONGEST_LAG, UNRELATED, System, kept_sources, tally, weak_and_strong
from stresscast_channels.keep.seasons import without_seasons
from stresscast_domain.arrays import Floats

ROWS, CHANNELS, TRAINING_ROWS = 2000, 10, 1400
# The method was settled on seeds 0 to 29.
SEEDS, FEW_SEEDS = range(2000, 2100), range(1000, 1010)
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
    """PCMCI takes seconds for each draw, so it gets fewer, and the study is run on those too."""
    methods: list[tuple[str, Method, str, range]] = [
        ("Granger, pair by pair", _pairwise_granger, "statsmodels", SEEDS),
        ("Granger, jointly with backward elimination", _joint_granger, "statsmodels", SEEDS),
        ("lasso, by the one-standard-error rule", _lasso, "sklearn", SEEDS),
        ("kept at horizon 1", _keeping(1), "stresscast", FEW_SEEDS),
        ("PCMCI", _pcmci, "tigramite", FEW_SEEDS),
    ]
    for name, method, package, seeds in methods:
        if find_spec(package):
            yield from _accuracy(f"{name}, on {len(seeds)} seeds", method, seeds)
        else:
            yield Result(name, np.nan, "", detail=f"skipped: {package} is not installed")


def speed() -> Iterator[Result]:
    name = "every target of 20 channels, against PCMCI in CPU time"
    if not find_spec("tigramite"):
        yield Result(name, np.nan, "", detail="skipped: tigramite is not installed")
        return
    values = weak_and_strong(np.random.default_rng(FEW_SEEDS[0]), ROWS, 20).values
    yield speedup(
        name,
        lambda: kept_sources(values, (1,), targets=20),
        lambda: _pcmci_on(values[:TRAINING_ROWS]).run_pcmci(tau_min=1, tau_max=LONGEST_LAG, pc_alpha=LEVEL),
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


def _stationary(values: Floats) -> Floats:
    """The training rows as the other methods assume them: scaled, without seasons or trends, and walks as steps."""
    training = values[:TRAINING_ROWS]
    training = detrend(without_seasons(training, np.zeros(training.shape, dtype=bool), TRAINING_ROWS), axis=0)
    tests = (adfuller(one, LONGEST_LAG, regression="ct", autolag=None, result_object=False) for one in training.T)
    walks = [p_value > LEVEL / CHANNELS for _, p_value, *_ in tests]
    training = np.where(walks, np.diff(training, axis=0), training[1:])
    return np.asarray((training - training.mean(axis=0)) / training.std(axis=0))


def _lagged(values: Floats) -> tuple[Floats, Floats]:
    """Inputs `[row, channel, lag]`, and the target's value that follows each."""
    training = _stationary(values)
    lags = [training[LONGEST_LAG - lag : -lag] for lag in range(1, LONGEST_LAG + 1)]
    return np.stack(lags, axis=-1), training[LONGEST_LAG:, 0]


def _granger_p_values(inputs: Floats, labels: Floats, sources: list[int]) -> Floats:
    """For each source, the F test of all its lags, given those of the target and of the other sources."""
    design = np.column_stack([inputs[:, [0, *sources]].reshape(len(labels), -1), np.ones(len(labels))])
    inverse, freedom = np.linalg.inv(design.T @ design), len(labels) - design.shape[1]
    weights = inverse @ (design.T @ labels)
    variance = np.square(labels - design @ weights).sum() / freedom
    lags = [slice(place * LONGEST_LAG, (place + 1) * LONGEST_LAG) for place in range(1, 1 + len(sources))]
    explained = np.array([weights[one] @ np.linalg.solve(inverse[one, one], weights[one]) for one in lags])
    return np.asarray(f_distribution.sf(explained / LONGEST_LAG / variance, LONGEST_LAG, freedom))


def _pairwise_granger(values: Floats) -> set[int]:
    rows = _lagged(values)
    return {source for source in range(1, CHANNELS) if _granger_p_values(*rows, [source])[0] < LEVEL / (CHANNELS - 1)}


def _joint_granger(values: Floats) -> set[int]:
    """The weakest source leaves first, so that near-copies do not hide each other."""
    rows, kept = _lagged(values), list(range(1, CHANNELS))
    while kept and (p_values := _granger_p_values(*rows, kept)).max() >= LEVEL / (CHANNELS - 1):
        del kept[p_values.argmax()]
    return set(kept)


def _lasso(values: Floats) -> set[int]:
    from sklearn.linear_model import Lasso, LassoCV

    inputs, labels = _lagged(values)
    design, folds = inputs.reshape(len(labels), -1), 8
    path = LassoCV(alphas=30, eps=0.01, cv=folds, max_iter=20_000).fit(design, labels)
    errors = path.mse_path_.mean(axis=1)
    bound = errors.min() + path.mse_path_[errors.argmin()].std(ddof=1) / np.sqrt(folds)
    weights = Lasso(path.alphas_[errors <= bound].max()).fit(design, labels).coef_.reshape(CHANNELS, LONGEST_LAG)
    # At the largest penalty a weight can be left that is mere rounding.
    return set(np.flatnonzero(np.abs(weights).max(axis=1) > 1e-9).tolist()) - {0}


def _pcmci_on(values: Floats) -> Any:
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    return PCMCI(DataFrame(values), ParCorr())


def _pcmci(values: Floats) -> set[int]:
    """Every channel's parents are sought, and then only the links into the target are tested."""
    pcmci, lags = _pcmci_on(_stationary(values)), {"tau_min": 1, "tau_max": LONGEST_LAG}
    links: dict[int, dict[tuple[int, int], str]] = {channel: {} for channel in range(CHANNELS)}
    links[0] = {(source, -lag): "-?>" for source in range(CHANNELS) for lag in range(1, LONGEST_LAG + 1)}
    parents = pcmci.run_pc_stable(pc_alpha=LEVEL, **lags)
    p_values = pcmci.run_mci(link_assumptions=links, parents=parents, **lags)["p_matrix"][:, 0, 1:]
    return set(np.flatnonzero(p_values.min(axis=1) < LEVEL / ((CHANNELS - 1) * LONGEST_LAG)).tolist()) - {0}
