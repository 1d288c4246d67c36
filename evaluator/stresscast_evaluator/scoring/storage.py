"""Which of a submission's scores need storing: not those that others give, nor the risks that it can share.

A sealed batch shows scores only once it has published its truth. So those that need no law are not stored there, and
are computed from the forecasts when they are read. Every metric's means are always stored.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stresscast_domain.arrays import Floats, Forecasts, MetricScores, Scores
from stresscast_domain.forecast import DECILES
from stresscast_domain.law import MIN_VARIANCE
from stresscast_domain.layout import ARMS, Layout
from stresscast_evaluator.scoring.losses import LOSSES, scored_levels, shared_deciles
from stresscast_evaluator.scoring.metrics import BY_LEVEL, Metric, stored_metrics
from stresscast_evaluator.scoring.scorer import SINGLE_PRECISION
from stresscast_evaluator.scoring.shocks import responding

# At most what a cell takes in a stored document beside its values.
_CELL_BYTES = 192

# These hold to the last bit unless scores were averaged over channels or runs.
DERIVED: Mapping[str, tuple[tuple[str, ...], Callable[..., Floats]]] = {
    "mae": (("mse",), np.sqrt),
    "smse": (("mse", "environmental_risk"), lambda error, variance: error / np.maximum(variance, MIN_VARIANCE)),
}


def derive(name: str, read: Callable[[str], MetricScores]) -> MetricScores:
    """A metric in `DERIVED`, from the stored ones that `read` gives."""
    sources, formula = DERIVED[name]
    terms = [read(source) for source in sources]
    return {cell: formula(*(term[cell] for term in terms)) for cell in terms[0]}


def scores_to_store(scores: Scores, layout: Layout, runs: Sequence[Forecasts]) -> Scores:
    """The scores by replicate that are read, and that neither `derive` nor the stored `runs` give back exactly."""
    left_out = {metric.name for metric in BY_LEVEL}
    if len(runs) == 1:
        levels = runs[0].levels
        left_out |= {each.stored[0] for each in stored_metrics(layout, levels) if _from_forecasts(each, layout, levels)}
    if len(runs) <= 1 and _has_one_channel(layout):
        # Without a run it is the oracle, whose forecast under absolute loss is not the one that `mse` scores.
        left_out |= DERIVED.keys() if runs else {"smse"}
    return {name: scores[name] for name in scores if name not in left_out}


def _from_forecasts(metric: Metric, layout: Layout, levels: tuple[float, ...]) -> bool:
    """Forecasts with many channels or levels are far larger than their scores, and too slow to read in their place."""
    is_small = len(levels) <= len(DECILES) and _has_one_channel(layout)
    return layout.kind == "sealed" and is_small and metric.score is not None and not metric.needs_law


def _has_one_channel(layout: Layout) -> bool:
    return all(mechanism.channels == 1 for mechanism in layout.mechanisms)


def shares_risks(levels: tuple[float, ...], version: int) -> bool:
    """Whether a result uses its batch's copy of the risks. Since version 2, one with unusual levels has its own."""
    return version == 1 or scored_levels(levels) in ((), DECILES)


def has_laws(stored: Collection[str]) -> bool:
    """Whether a result with these stored metrics was scored against the oracle's whole distribution."""
    return any(loss.needs_law and loss.stored[1] in stored for loss in LOSSES.values())


def metric_bytes(layout: Layout, horizons: Collection[int]) -> int:
    """The bytes of one metric, with its means, for forecasts that were made at these horizons."""
    return 8 * (_count(layout, horizons, by_replicate=True) + _count(layout, horizons, by_replicate=False))


def score_bytes(layout: Layout, horizons: Collection[int], levels: tuple[float, ...]) -> int:
    """At most how many bytes the stored scores of one run's forecasts at these horizons and levels take."""
    overhead = _CELL_BYTES * sum(len(mechanism.horizons) for mechanism in layout.mechanisms)
    shared = scored_levels(levels) in ((), DECILES)
    # The noise has two forms, each the size of a metric's means.
    total = 2 * (8 * _count(layout, horizons, by_replicate=False) + overhead)
    # Responses, and the marks of failed tasks, are stored at every horizon.
    whole = metric_bytes(layout, layout.horizons) + 2 * overhead
    gaps = replace(layout, mechanisms=tuple(one for one in layout.mechanisms if one.shock == "gap"))
    total += whole * bool(responding(layout)) + (metric_bytes(gaps, layout.horizons) + 2 * overhead) * bool(
        gaps.mechanisms
    )
    for metric in stored_metrics(layout, levels):
        if metric.score or not shared:
            own = layout.horizons if metric.whole_path else horizons
            depth = len(shared_deciles(levels)) if metric.by_level else 1
            total += 8 * depth * _count(layout, own, by_replicate=False) + 2 * overhead
            total += _value_bytes(metric, layout, levels) * _count(layout, own, by_replicate=True)
    return total


def _value_bytes(metric: Metric, layout: Layout, levels: tuple[float, ...]) -> int:
    name = metric.stored[0]
    if metric.by_level or _from_forecasts(metric, layout, levels) or (name in DERIVED and _has_one_channel(layout)):
        return 0
    if layout.kind == "sealed" and _has_one_channel(layout):
        return 4 if name in SINGLE_PRECISION else 2 if name == "expected_coverage" else 8
    return 8


def _count(layout: Layout, horizons: Collection[int], by_replicate: bool) -> int:
    """The values of one metric, or of its means."""
    return sum(
        len(ARMS)
        * (len(one.replicates) if by_replicate else 1)
        * len(one.origins)
        * sum({*horizons} & {*one.horizons} | {max(one.horizons)})
        for one in layout.mechanisms
    )
