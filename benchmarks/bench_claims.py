"""How often a report gives a verdict where nothing changes, and how often it finds what does."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
from scipy.special import ndtri

from benchmarks.harness import Result
from stresscast.local import LocalBatch
from stresscast_domain.arrays import Floats, Forecasts, Scores
from stresscast_domain.forecast import DECILES
from stresscast_domain.layout import Cell
from stresscast_domain.selection import Selection
from stresscast_evaluator.reports.report import Attribution, build_report
from stresscast_evaluator.scoring.losses import LOSSES
from stresscast_forecasters.statistical import forecast_autoregression

DRAWS, SEEDS, FIRST_SEED, HORIZON = 200, 10, 30_000, 192
VERDICTS = {"environment", "distance", "mixed", "opposed", "improved"}


def _mean(steps: int) -> Callable[[Floats], Floats]:
    return lambda contexts: contexts[:, -steps:].mean(axis=1, keepdims=True).repeat(HORIZON, axis=1)


def _line(steps: int) -> Callable[[Floats], Floats]:
    time = np.arange(steps + HORIZON) - (steps - 1) / 2
    weights = 1 / steps + np.outer(time[:steps], time[steps:]) / (time[:steps] @ time[:steps])
    return lambda contexts: contexts[:, -steps:] @ weights


# These are linear, so `heavy_tails` and `garch` leave their true squared error exactly as it is.
LINEAR = {
    "naive": _mean(1),
    "seasonal naive": lambda contexts: contexts[:, np.arange(HORIZON) % 24 - 24],
    "mean of 24": _mean(24),
    "line of 96": _line(96),
    "line of 512": _line(512),
}
FORECASTERS = LINEAR | {"ar": lambda contexts: forecast_autoregression(contexts, HORIZON).mean}


def scores_of(batch: LocalBatch, forecaster: Callable[[Floats], Floats]) -> Scores:
    """Its scores, with normal deciles as wide as the contexts' last steps suggest."""
    contexts = batch.draw.tasks.values
    point, deviation = forecaster(contexts), np.diff(contexts[:, -96:]).std(axis=1, keepdims=True) / np.sqrt(2)
    return batch.score(
        [Forecasts({HORIZON: point}, DECILES, {HORIZON: point + ndtri(DECILES)[:, None, None] * deviation})]
    )


def by_t_intervals(found: Attribution) -> bool:
    """Whether the plain t intervals would give a verdict."""
    risk, distance, total = (
        found.intervals[f"delta_{name}"].sign(1e-10)
        for name in ("environmental_risk", "oracle_distance", "expected_risk")
    )
    return bool(total) or risk * distance < 0


def run() -> Iterator[Result]:
    starts = range(FIRST_SEED, FIRST_SEED + DRAWS * SEEDS, SEEDS)
    counts: Counter[tuple[str, str, str, str]] = Counter()
    kept: dict[str, list[Scores]] = {name: [] for name in FORECASTERS}
    for start in starts:
        batch = LocalBatch.of("discovery", range(start, start + SEEDS))
        for name, forecaster in FORECASTERS.items():
            kept[name].append(_condensed(scores_of(batch, forecaster)))
    layout = batch.draw.layout
    for name, draws in kept.items():
        for kind, samples in (("real", draws), ("null", _without_change(draws, name in LINEAR))):
            for scores in samples:
                for loss in LOSSES:
                    for found in build_report(scores, layout, Selection(loss=loss), levels=DECILES).mechanisms:
                        counts[kind, found.name, loss, name] += found.diagnosis in VERDICTS
                        counts[f"{kind} t", found.name, loss, name] += by_t_intervals(found)

    def rates(kind: str, mechanism: str, loss: str) -> Floats:
        return 100 * np.array([counts[kind, mechanism, loss, name] for name in FORECASTERS]) / DRAWS

    for mechanism in (each.name for each in layout.mechanisms):
        for loss in LOSSES:
            ours, plain = rates("null", mechanism, loss), rates("null t", mechanism, loss)
            detail = f"worst forecaster {ours.max():.1f}%; t intervals {plain.mean():.1f}%, worst {plain.max():.1f}%"
            yield Result(f"False verdicts on `{mechanism}`, {loss}", ours.mean(), "%", at_most=7, detail=detail)
    for mechanism in ("switching", "outlier_feedback"):
        for loss in LOSSES:
            ours, plain = (rates(kind, mechanism, loss).mean() for kind in ("real", "real t"))
            name = f"Verdicts on `{mechanism}` over those of t intervals, {loss}"
            yield Result(name, ours / plain, at_least=0.99, detail=f"{ours:.1f}% against {plain:.1f}% of reports")


def _condensed(scores: Scores) -> Scores:
    """What verdicts read. Risks and distances keep only their mean over leads, to spare memory."""

    def flat(values: Floats) -> Floats:
        return np.broadcast_to(values.mean(axis=-1, keepdims=True), values.shape)

    names = {name for loss in LOSSES.values() for name in loss.stored} - {"mse"}
    errors = {"mse": scores["mse"], "smse": {cell: flat(values) for cell, values in scores["smse"].items()}}
    return errors | {name: {cell: flat(values) for cell, values in scores[name].items()} for name in names}


def _without_change(draws: Iterable[Scores], is_linear: bool) -> Iterator[Scores]:
    """The draws with the true change, which is the mean over all of them, taken out of Shift's risk and distance."""
    draws = list(draws)

    def change(name: str, cell: Cell) -> float:
        is_known = name == "environmental_risk" or (is_linear and name == "oracle_distance")
        if is_known and cell.mechanism in ("heavy_tails", "garch"):
            return 0.0
        return float(np.mean([np.diff(scores[name][cell][..., 0], axis=0) for scores in draws]))

    names = [name for loss in LOSSES.values() for name in loss.stored[1:]]
    changes: Mapping[str, Mapping[Cell, Floats]] = {
        name: {cell: np.reshape([0, change(name, cell)], (2, 1, 1, 1)) for cell in draws[0][name]} for name in names
    }
    for scores in draws:
        moved = {name: {cell: scores[name][cell] - by for cell, by in changes[name].items()} for name in names}
        yield {**scores, **moved}
