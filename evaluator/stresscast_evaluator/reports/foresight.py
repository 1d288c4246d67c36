"""Telling forecasts that have seen their future from good ones."""

from collections.abc import Sequence

from stresscast_domain.arrays import Floats, MetricScores
from stresscast_domain.layout import Cell, MechanismLayout

# An honest forecast's error is expected to be B + D. One that is a quarter of D alone is far nearer to the future
# than the oracle is. With few replicates or leads luck can do that, so it must then be nearer still.
_SHARE, _REPLICATES, _LEADS = 0.25, 10, 10


def origin_means(cells: MetricScores, mechanisms: Sequence[MechanismLayout]) -> list[Floats]:
    """Each mechanism's mean score `[origin]` at its longest horizon."""
    return [cells[Cell(each.name, max(each.horizons))].mean(axis=(0, 1, 3)) for each in mechanisms]


def describe_foresight(
    mechanisms: Sequence[MechanismLayout], errors: list[Floats], risks: list[Floats], distances: list[Floats]
) -> str | None:
    """A sentence that names where the forecasts follow the drawn future instead of the oracle, or None.

    The three lists are the `origin_means` of squared loss's split.
    """
    for mechanism, *by_origin in zip(mechanisms, errors, risks, distances, strict=True):
        evidence = len(mechanism.replicates) / _REPLICATES * min(1, max(mechanism.horizons) / _LEADS)
        share = _SHARE ** max(1, 1 / evidence)
        for origin, error, risk, distance in zip(mechanism.origins, *by_origin, strict=True):
            if error < share * distance and distance > _SHARE * risk:
                return (
                    f"These forecasts have seen the future: on {mechanism.name} at origin {origin} their MSE is "
                    f"{error:.3g}, where the oracle expects {risk:.3g}. Nothing is attributed. Forecast each task "
                    "from its own context alone, since a later context holds an earlier task's future."
                )
    return None
