"""Simultaneous one-sided upper bounds on the fraction f (Tables 4 to 10)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from stresscast_domain.arrays import Floats, MetricScores, Scores
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import Layout, MechanismLayout
from stresscast_domain.selection import Selection
from stresscast_evaluator.reports.report import is_degraded
from stresscast_evaluator.scope import EVERYTHING, Scope, resolve
from stresscast_evaluator.stats.bootstrap import (
    MIN_REPLICATES,
    PAPER_DRAWS,
    TWO_SIDED,
    bootstrap_means,
    percentile_interval,
    ratio_percentiles,
)
from stresscast_evaluator.stats.replicates import CONFIDENCE, Interval, estimate_mean, simple_sample

PAPER_MARGIN = 0.1
# The paper's percentile bootstrap covers less often than it says.
BoundMethod = Literal["fieller", "bootstrap"]
# A change in distance is a difference of squares, so most samples miss its long right tail and bound it too low.
# Fieller's upper bounds allow for this much skewness, which is about the most that the built-in suites show.
_SKEWNESS = 4.0

# Each row's draws take 800 kB, so many rows go through in turns. All turns get the same resamples.
_ROWS_PER_TURN = 64


@dataclass(frozen=True)
class FractionBound:
    """`fraction` and all after it are None unless expected risk clearly rises."""

    model: str
    mechanism: str
    origin: int | None
    delta_environmental_risk: float
    delta_oracle_distance: float
    fraction: float | None = None
    interval: Interval | None = None  # two-sided, for this cell alone
    upper_bound: float | None = None
    within_margin: bool | None = None


@dataclass(frozen=True)
class FractionBounds:
    """With probability about `confidence`, every row's f lies below its bound."""

    margin: float
    confidence: float
    draws: int  # of the bootstrap, and 0 if every bound is Fieller's
    rows: tuple[FractionBound, ...]


def fraction_bounds(
    models: Mapping[str, Scores],
    layout: Layout,
    selection: Selection = EVERYTHING,
    *,
    margin: float = PAPER_MARGIN,
    by_origin: bool = False,
    method: BoundMethod = "fieller",
    draws: int = PAPER_DRAWS,
) -> FractionBounds:
    """Bound f for each model and mechanism, and each origin if asked, with Bonferroni's correction over all rows.

    `method` picks Fieller's bounds with an allowance for skew, or the paper's bootstrap with so many `draws`.
    """
    draws = draws if method == "bootstrap" else 0
    if not 0 < margin <= 1:
        raise InvalidInputError(f"The margin is a share above 0 and at most 1, such as 0.1; got {margin}.")
    whole = resolve(layout, selection)
    whole.check_both_arms()
    cells = list(_cells(whole, by_origin))
    if not cells:
        raise InvalidInputError("Real noise has no oracle, so none of the selected mechanisms has a fraction.")
    probabilities = (*TWO_SIDED, 1 - (1 - CONFIDENCE) / max(1, len(models) * len(cells)))
    rows: list[FractionBound] = []
    # Replicate count -> row -> ΔD and ΔR `[2, replicate]`. Rows with equal counts share their resamples.
    waiting: dict[int, dict[int, Floats]] = {}

    def by_replicate(scores: MetricScores) -> list[Floats]:
        return [scope.shares(scores)[mechanism.name] for mechanism, _, scope in cells]

    def bound_waiting(count: int) -> None:
        changes = waiting.pop(count)
        percentiles = fraction_percentiles(np.array(list(changes.values())), probabilities, draws)
        for (position, (added_distance, total)), (low, high, bound) in zip(changes.items(), percentiles, strict=True):
            rows[position] = replace(
                rows[position],
                fraction=float(added_distance.mean() / total.mean()),
                interval=percentile_interval(low, high),
                upper_bound=bound,
                within_margin=bound is not None and bound < margin,
            )

    for model, scores in models.items():
        risks, distances = (
            by_replicate(whole.read(scores, name, f"Model {model!r}"))
            for name in ("environmental_risk", "oracle_distance")
        )
        for (mechanism, origin, _), risk, distance in zip(cells, risks, distances, strict=True):
            added_risk, added_distance = risk[1] - risk[0], distance[1] - distance[0]
            total, count = added_risk + added_distance, len(mechanism.replicates)
            rows.append(
                FractionBound(model, mechanism.name, origin, float(added_risk.mean()), float(added_distance.mean()))
            )
            if is_degraded(simple_sample(count).interval(estimate_mean(total)), np.mean(risk[1] + distance[1])):
                waiting.setdefault(count, {})[len(rows) - 1] = np.stack([added_distance, total])
                if len(waiting[count]) == _ROWS_PER_TURN:
                    bound_waiting(count)
    for count in list(waiting):
        bound_waiting(count)
    resamples = any(len(mechanism.replicates) >= MIN_REPLICATES for mechanism, _, _ in cells)
    return FractionBounds(margin, CONFIDENCE, draws if resamples else 0, tuple(rows))


def fraction_percentiles(changes: Floats, probabilities: tuple[float, ...], draws: int) -> Iterator[list[float | None]]:
    """Each cell's bootstrap percentiles of f, from `changes[cell, (ΔD, ΔR), replicate]`.

    Without draws, or with too few replicates to resample, Fieller's bounds at the same probabilities stand in.
    """
    if (count := changes.shape[-1]) < MIN_REPLICATES or not draws:
        for added_distance, total in estimate_mean(changes):
            yield [_fieller_bound(added_distance, total, count, probability) for probability in probabilities]
        return
    for numerators, denominators in bootstrap_means(changes.reshape(-1, count), draws).reshape(-1, 2, draws):
        yield ratio_percentiles(numerators, denominators, probabilities)


def _fieller_bound(added_distance: Floats, total: Floats, count: int, probability: float) -> float | None:
    confidence, skewness = abs(2 * probability - 1), _SKEWNESS * (probability > 0.5)
    interval = simple_sample(count).ratio_interval(added_distance, total, confidence=confidence, skewness=skewness)
    return None if interval is None else interval.high if probability > 0.5 else interval.low


def _cells(scope: Scope, by_origin: bool) -> Iterator[tuple[MechanismLayout, int | None, Scope]]:
    for mechanism in scope.mechanisms:
        if not mechanism.has_oracle:
            continue
        own = scope.only(mechanism.name)
        if not by_origin:
            yield mechanism, None, own
            continue
        for origin in own.parts[0].origins:
            parts = tuple(replace(part, origins=(origin,)) for part in own.parts)
            yield mechanism, mechanism.origins[origin], replace(own, parts=parts)
