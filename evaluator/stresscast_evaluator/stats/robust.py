"""Summaries of errors that show whether a few large ones make the mean (Appendix G)."""

import math
from dataclasses import dataclass

import numpy as np

from stresscast_domain.arrays import Floats


@dataclass(frozen=True)
class RobustSummary:
    """`trimmed_mean` leaves out 5% at each end, rounded down.

    `top_share` is the share of their sum that the largest 1% make, rounded up.
    """

    count: int
    mean: float
    median: float
    trimmed_mean: float
    maximum: float
    top_share: float | None


def summarise_robustly(errors: Floats) -> RobustSummary:
    """Summarise at least one error, none of which is negative."""
    ordered, count = np.sort(errors), len(errors)
    cut, total = count // 20, float(ordered.sum())
    return RobustSummary(
        count=count,
        mean=total / count,
        median=float(np.median(ordered)),
        trimmed_mean=float(ordered[cut : count - cut].mean()),
        maximum=float(ordered[-1]),
        top_share=float(ordered[-math.ceil(count / 100) :].sum()) / total if total else None,
    )
