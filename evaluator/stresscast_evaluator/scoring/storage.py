"""Which of a submission's scores need storing: not those that others give, nor the risks that it can share."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from stresscast_domain.arrays import Floats, MetricScores, Scores
from stresscast_domain.forecast import DECILES
from stresscast_domain.layout import ARMS, Layout
from stresscast_evaluator.scoring.losses import LOSSES, scored_levels
from stresscast_evaluator.scoring.metrics import stored_metrics
from stresscast_evaluator.scoring.oracle import MIN_VARIANCE
from stresscast_evaluator.scoring.shocks import responding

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


def without_derivable(scores: Scores) -> Scores:
    """The scores that `derive` cannot give back exactly."""

    def is_derivable(name: str) -> bool:
        return all(np.array_equal(own, scores[name][cell]) for cell, own in derive(name, scores.__getitem__).items())

    return {name: scores[name] for name in scores if not (name in DERIVED and is_derivable(name))}


def shares_risks(levels: tuple[float, ...], version: int) -> bool:
    """Whether a result uses its batch's copy of the risks. Since version 2, one with unusual levels has its own."""
    return version == 1 or scored_levels(levels) in ((), DECILES)


def has_laws(stored: Collection[str]) -> bool:
    """Whether a result with these stored metrics was scored against the oracle's whole distribution."""
    return any(loss.needs_law and loss.stored[1] in stored for loss in LOSSES.values())


def metric_bytes(layout: Layout, horizons: Collection[int]) -> int:
    """The bytes of one metric, with its means, for forecasts that were made at these horizons."""
    return 8 * sum(
        len(ARMS)
        * (len(one.replicates) + 1)
        * len(one.origins)
        * sum({*horizons} & {*one.horizons} | {max(one.horizons)})
        for one in layout.mechanisms
    )


def score_bytes(layout: Layout, horizons: Collection[int], levels: tuple[float, ...]) -> int:
    """At most how many bytes the stored scores of one run's forecasts at these horizons and levels take."""
    shared = scored_levels(levels) in ((), DECILES)
    derived = DERIVED if all(one.channels == 1 for one in layout.mechanisms) else ()
    metrics = stored_metrics(layout, scored_levels(levels))
    own = [metric for metric in metrics if (metric.score or not shared) and metric.stored[0] not in derived]
    return metric_bytes(layout, horizons) * (len(own) + bool(responding(layout)))
