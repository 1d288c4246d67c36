"""The paper's percentile bootstrap over replicates. It is seeded, so a figure never changes between requests."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_evaluator.stats.replicates import CONFIDENCE, Interval

PAPER_DRAWS = 50_000
# The paper never resamples fewer. At five a 95% interval covers about 80%, so Fieller's takes its place.
MIN_REPLICATES = 10
TWO_SIDED = ((1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2)

_SEED = 20_260_910
_BLOCK_COUNTS = 65_536


def bootstrap_means(values: Floats, draws: int) -> Floats:
    """Means `[figure, draw]` of `values[figure, replicate]`. All figures get the same resamples, so they stay paired.

    A resample is a vector of counts, which makes all the means one matrix product.
    """
    count = values.shape[1]
    means = np.empty((len(values), draws))
    shares, start = values / count, 0
    for block in _counts(count, draws):
        np.matmul(shares, block.T, out=means[:, start : start + len(block)])
        start += len(block)
    return means


def ratio_percentiles(numerators: Floats, denominators: Floats, probabilities: Sequence[float]) -> list[float | None]:
    """Percentiles of a ratio's draws, rounded outwards to a draw.

    A draw whose denominator is not positive has no ratio. It counts as lying beyond both tails, and a
    percentile that falls among such draws is None.
    """
    defined = denominators > 0
    ratios = np.sort(numerators / denominators if defined.all() else numerators[defined] / denominators[defined])
    draws, undefined = len(numerators), len(numerators) - len(ratios)
    positions = [
        math.ceil(probability * (draws - 1)) if probability > 0.5 else math.floor(probability * (draws - 1)) - undefined
        for probability in probabilities
    ]
    return [float(ratios[position]) if 0 <= position < len(ratios) else None for position in positions]


def percentile_interval(low: float | None, high: float | None) -> Interval | None:
    """The interval between two percentiles, if both exist."""
    return None if low is None or high is None else Interval(low, high)


def _counts(count: int, draws: int) -> Iterator[Floats]:
    """Blocks `[draw, replicate]` of how often each replicate is drawn."""
    generator = np.random.default_rng([_SEED, 0])
    step = max(1, _BLOCK_COUNTS // count)
    for start in range(0, draws, step):
        size = min(step, draws - start)
        picks = generator.integers(count, size=(size, count))
        picks += np.arange(0, size * count, count)[:, None]
        yield np.bincount(picks.ravel(), minlength=size * count).reshape(size, count).astype(np.float64)
