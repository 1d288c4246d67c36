"""Scoring against utilsforecast, the bootstrap against SciPy, and the cost of reports and leaderboard queries."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from scipy import stats
from utilsforecast.losses import mse

from benchmarks.harness import Result, format_seconds, speedup, time_side_by_side
from stresscast_domain.arrays import Draw, Floats, Forecasts
from stresscast_domain.layout import ARMS, Cell, Layout, MechanismLayout
from stresscast_domain.selection import Selection
from stresscast_evaluator.inference.bounds import fraction_bounds
from stresscast_evaluator.ranking.leaderboard import Entry, Ranker, Roster
from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scoring.scorer import Scorer, lead_means, score
from stresscast_evaluator.stats.bootstrap import PAPER_DRAWS
from stresscast_generators import builtin_suite, draw_open, draw_sealed

KEY = bytes(range(32))
QUERIES = 100


def run() -> Iterator[Result]:
    suite = builtin_suite("discovery")
    opened = draw_open(suite)
    yield from scoring(opened)
    for pairs in (260, 2_600):
        yield from scoring(draw_sealed(suite, KEY, pairs))
    yield bootstrap()
    for draw in (opened, draw_sealed(suite, KEY)):
        yield report(draw)
        yield from leaderboard(draw)


def noisy_forecasts(draw: Draw, seed: int = 0) -> Forecasts:
    truth = draw.truth
    point = np.random.default_rng(seed).normal(truth.mean, 0.1)
    return Forecasts({point.shape[1]: truth.level[:, None] + truth.scale[:, None] * point})


def scoring(draw: Draw) -> Iterator[Result]:
    """Each side starts with its input in memory.

    Ours knows each task's place, as a worker does between submissions. It puts forecasts and truth in order,
    undoes level and scale, and gives MSE, oracle distance, environmental risk and SMSE at every lead.
    utilsforecast gives one MSE per series from a frame that is already joined and sorted, with integer ids
    (its fastest), on the faster of pandas and Polars.
    """
    truth, forecasts = draw.truth, noisy_forecasts(draw)
    count, horizon = truth.future.shape
    frame = pl.DataFrame(
        {
            "unique_id": np.repeat(np.arange(count), horizon),
            "y": (truth.level[:, None] + truth.scale[:, None] * truth.future).ravel(),
            "model": forecasts.point(horizon).ravel(),
        }
    )
    calls = {"pandas": partial(mse, frame.to_pandas(), ["model"]), "Polars": partial(mse, frame, ["model"])}
    _, library = min(zip(time_side_by_side(*calls.values(), repeats=3), calls, strict=True))
    name = f"All per-lead scores against utilsforecast's MSE on {library}, {count:,} forecasts"
    yield speedup(name, partial(Scorer(truth, draw.layout).score, [forecasts]), calls[library], at_least=2, repeats=15)
    first = speedup(
        f"The same for a batch's first submission, which also pairs the tasks, {count:,} forecasts",
        partial(score, truth, draw.layout, [forecasts]),
        calls[library],
        at_least=0,
    )
    yield replace(first, at_least=None)


def bootstrap() -> Result:
    """Table 7's size. Ours starts from scores; SciPy from each seed's ΔD and ΔR, all cells in one call."""
    cells, seeds = 18, 20
    added_distance = np.random.default_rng(0).exponential(0.02, (cells, seeds))
    layout = Layout("made-up", "open", (MechanismLayout("ring", "", (1,), (0,), tuple(range(seeds))),))

    def rising_by(change: Floats) -> dict[Cell, Floats]:
        return {Cell("ring", 1): np.stack([np.zeros(seeds), change]).reshape(len(ARMS), seeds, 1, 1)}

    models = {
        str(number): {"oracle_distance": rising_by(change), "environmental_risk": rising_by(np.ones(seeds))}
        for number, change in enumerate(added_distance)
    }
    with_scipy = partial(
        stats.bootstrap,
        (added_distance, 1 + added_distance),
        lambda part, total, axis: part.mean(axis) / total.mean(axis),
        n_resamples=PAPER_DRAWS,
        paired=True,
        axis=-1,
        confidence_level=1 - 0.05 / cells,
        alternative="less",
        method="percentile",
        batch=500,  # faster than the default of all draws at once
    )
    name = "Bounds on f against scipy.stats.bootstrap, 18 cells, 50,000 draws"
    return speedup(name, partial(fraction_bounds, models, layout), with_scipy, at_least=2)


def report(draw: Draw) -> Result:
    scores = score(draw.truth, draw.layout, [noisy_forecasts(draw)])
    [seconds] = time_side_by_side(partial(build_report, scores, draw.layout), repeats=15)
    return Result(f"A report from scores, {draw.layout.kind} discovery", seconds * 1e3, "ms")


def leaderboard(draw: Draw) -> Iterator[Result]:
    """Warm queries for random mechanisms and lead ranges, 25 rows shown. Only scores are cached, never answers."""
    rng = np.random.default_rng(0)
    names = [(), *((mechanism.name,) for mechanism in draw.layout.mechanisms)]
    selections = [
        Selection(mechanisms=names[number % len(names)], leads=(int(first), int(last)))
        for number, (first, last) in enumerate(np.sort(rng.integers(1, 193, (QUERIES, 2))))
    ]

    def ask(roster: Roster) -> Callable[[], object]:
        return lambda: [roster.leaderboard(selection) for selection in selections]

    few, many = (
        seconds / QUERIES for seconds in time_side_by_side(ask(roster_of(draw, 25)), ask(roster_of(draw, 1_000)))
    )
    kind = draw.layout.kind
    yield Result(f"A leaderboard query with 25 models, {kind} discovery", few * 1e3, "ms", at_most=1)
    detail = f"{format_seconds(many)} against {format_seconds(few)}"
    yield Result(f"The same query with 1,000 models against 25, {kind}", many / few, at_most=2, detail=detail)


def roster_of(draw: Draw, count: int) -> Roster:
    """Models whose distances are multiples of one forecast's, made when they are asked for."""
    distance = score(draw.truth, draw.layout, [noisy_forecasts(draw)])["oracle_distance"]
    means = lead_means({"oracle_distance": distance})["oracle_distance"]
    factors = dict(zip(map(str, range(count)), np.random.default_rng(0).uniform(1, 2, count), strict=True))
    ranker = Ranker(
        draw.layout,
        lambda ids, metric: [{cell: factors[name] * values for cell, values in means.items()} for name in ids],
        lambda name, metric: {cell: factors[name] * values for cell, values in distance.items()},
    )
    return ranker.roster(Entry(name, name, "frozen") for name in factors)
