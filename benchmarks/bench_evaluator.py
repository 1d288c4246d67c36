"""Scoring against utilsforecast, the bootstrap against SciPy, and the cost of reports and leaderboard queries."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, islice

import numpy as np
import polars as pl
from scipy import stats
from utilsforecast.losses import mse

from benchmarks.harness import Result, format_seconds, speedup, time_side_by_side
from stresscast_domain.arrays import Draw, Floats, Forecasts, MetricScores
from stresscast_domain.forecast import DECILES
from stresscast_domain.layout import ARMS, Cell, Layout, MechanismLayout
from stresscast_domain.selection import Selection
from stresscast_evaluator.inference.bounds import fraction_bounds
from stresscast_evaluator.ranking.entries import Entry
from stresscast_evaluator.ranking.leaderboard import Ranking
from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scoring.scorer import LeadMeans, Scorer, lead_means, score
from stresscast_evaluator.stats.bootstrap import PAPER_DRAWS
from stresscast_generators import builtin_suite, draw_open, draw_sealed

KEY = bytes(range(32))
FUTURES = 2_048
QUERIES = 60
REPEATS = 5


def run() -> Iterator[Result]:
    suite = builtin_suite("discovery")
    opened = draw_open(suite)
    yield from scoring(opened)
    for pairs in (260, 2_600):
        yield from scoring(draw_sealed(suite, KEY, pairs))
    yield pinball_split(draw_sealed(suite, KEY))
    yield bootstrap()
    for draw in (opened, draw_sealed(suite, KEY)):
        yield report(draw)
        yield from leaderboard(draw)


def noisy_forecasts(draw: Draw, seed: int = 0) -> Forecasts:
    truth = draw.truth
    point = np.random.default_rng(seed).normal(truth.mean, 0.1)
    return Forecasts({point.shape[1]: truth.level[:, None] + truth.scale[:, None] * point})


def pinball_split(draw: Draw) -> Result:
    """Ours gives pinball distance and every other score that needs the laws, as a worker does between submissions.

    The alternative has each task's simulated futures in memory already, and one set serves all tasks. It gives only
    the expected loss. It is timed on a twentieth of the tasks and scaled up.
    """
    scorer, point = Scorer(draw.truth, draw.layout, draw.laws), noisy_forecasts(draw).points
    quantiles = {horizon: np.add.outer(stats.norm.ppf(DECILES) / 5, values) for horizon, values in point.items()}
    [own] = quantiles.values()
    futures = np.random.default_rng(0).standard_normal((FUTURES, own.shape[-1]))
    excess, part = np.empty_like(futures), own[:, ::20]

    def simulated() -> None:
        mean = futures.mean(axis=0)
        for level, by_task in zip(DECILES, part, strict=True):
            for values in by_task:
                np.maximum(np.subtract(values, futures, out=excess), 0, out=excess).mean(axis=0) + level * (
                    mean - values
                )

    def exact() -> object:
        return scorer.score([Forecasts(point, DECILES, quantiles)])["pinball_distance"]

    ours, theirs = time_side_by_side(exact, simulated, repeats=3)
    theirs *= own.shape[1] / part.shape[1]
    name = f"Pinball split of {own.shape[1]:,} tasks at nine levels, against {FUTURES:,} simulated futures each"
    return Result(name, theirs / ours, at_least=20, detail=f"{format_seconds(ours)} against {format_seconds(theirs)}")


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
    return speedup(name, partial(fraction_bounds, models, layout, method="bootstrap"), with_scipy, at_least=2)


def report(draw: Draw) -> Result:
    scores = score(draw.truth, draw.layout, [noisy_forecasts(draw)])
    [seconds] = time_side_by_side(partial(build_report, scores, draw.layout), repeats=15)
    return Result(f"A report from scores, {draw.layout.kind} discovery", seconds * 1e3, "ms")


def leaderboard(draw: Draw) -> Iterator[Result]:
    """Queries for random mechanisms and lead ranges, 25 rows shown. Scores are in memory, and no query is a repeat."""
    rng = np.random.default_rng(0)
    names = [(), *((mechanism.name,) for mechanism in draw.layout.mechanisms)]
    ranges = rng.permutation(list(combinations(range(1, 193), 2)))[: QUERIES * (1 + REPEATS)].tolist()
    selections = [
        Selection(mechanisms=names[number % len(names)], leads=(first, last))
        for number, (first, last) in enumerate(ranges)
    ]

    def ask(count: int) -> Callable[[], object]:
        entries = [Entry(id=str(number), model=str(number)) for number in range(count)]
        ranking, unasked = Ranking(draw.layout, entries, Multiples(draw, count)), iter(selections)
        return lambda: [ranking.leaderboard(selection) for selection in islice(unasked, QUERIES)]

    few, many = (seconds / QUERIES for seconds in time_side_by_side(ask(25), ask(1_000), repeats=REPEATS))
    kind = draw.layout.kind
    # A new selection reads every replicate of the rows shown, and a sealed batch has 25 times as many.
    most = 1.5 if kind == "open" else None
    yield Result(f"A new leaderboard query with 25 models, {kind} discovery", few * 1e3, "ms", at_most=most)
    detail = f"{format_seconds(many)} against {format_seconds(few)}"
    yield Result(f"The same query with 1,000 models against 25, {kind}", many / few, at_most=3, detail=detail)


class Multiples:
    """A score source whose models' distances are multiples of one forecast's. It keeps whatever it has made."""

    def __init__(self, draw: Draw, count: int) -> None:
        self._distance = score(draw.truth, draw.layout, [noisy_forecasts(draw)])["oracle_distance"]
        self._means = lead_means({"oracle_distance": self._distance})["oracle_distance"]
        self._factors = np.random.default_rng(0).uniform(1, 2, count)
        self._scores: dict[str, MetricScores] = {}
        self._kept: dict[Hashable, Floats] = {}

    def means(self, ids: Sequence[str], metric: str) -> list[LeadMeans]:
        return [self._scaled(self._means, id) for id in ids]

    def scores(self, id: str, metric: str) -> MetricScores:
        if id not in self._scores:
            self._scores[id] = self._scaled(self._distance, id)
        return self._scores[id]

    def remember(self, key: Hashable, make: Callable[[], Floats]) -> Floats:
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def _scaled(self, cells: MetricScores, id: str) -> MetricScores:
        return {cell: self._factors[int(id)] * values for cell, values in cells.items()}
