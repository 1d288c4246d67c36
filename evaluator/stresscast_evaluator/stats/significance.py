"""Tests over replicates, and Holm's correction."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.plan import Direction
from stresscast_evaluator.stats.replicates import Sample

# Two sorted halves of 2^18 sums stand for all 2^36 sign patterns.
MAX_EXACT_REPLICATES = 36
SIGN_FLIP_DRAWS = 49_999
# Flipped statistics within this share of their range count as equal to the observed one.
TIE = 1e-12

_SEED = 20_260_911
_BLOCK_SIGNS = 262_144


def t_test(estimate: Floats, sample: Sample, direction: Direction = "two-sided", rounding: float = 0.0) -> float | None:
    """Student's p-value against a mean of zero, or None with one replicate. A mean within `rounding` is no effect."""
    from scipy.special import stdtr

    if not sample.has_spread:
        return None
    mean = float(estimate[0])
    error, freedom = sample.spread(estimate)
    if max(abs(mean), float(error)) <= rounding:
        return 1.0
    statistic = mean / float(error) if error > 0 else math.copysign(math.inf, mean)
    if direction == "two-sided":
        return float(2 * stdtr(freedom, -abs(statistic)))
    return float(stdtr(freedom, -statistic if direction == "positive" else statistic))


def sign_flip_test(values: Floats, direction: Direction = "two-sided", rounding: float = 0.0) -> float:
    """The share of sign patterns of `values[replicate]` whose sum is at least as extreme as the observed one.

    Exact up to `MAX_EXACT_REPLICATES`, and from seeded draws beyond. Values within `rounding` count as zero.
    """
    values = np.where(np.abs(values) > rounding, values, 0.0)
    total = float(values.sum())
    observed = {"positive": total, "negative": -total, "two-sided": abs(total)}[direction]
    threshold = observed - TIE * float(np.abs(values).sum())
    # Flipped sums are symmetric about zero, so one tail serves every direction.
    tails = 2 if direction == "two-sided" else 1
    if len(values) <= MAX_EXACT_REPLICATES:
        left, right = (np.sort(_signed_sums(half)) for half in np.array_split(values, 2))
        reached = int((len(right) - np.searchsorted(right, threshold - left)).sum())
        return min(1.0, tails * reached / (len(left) * len(right)))
    sums = np.concatenate([signs @ values for signs in random_signs(len(values), SIGN_FLIP_DRAWS)])
    reached = int(((np.abs(sums) if tails == 2 else sums) >= threshold).sum())
    # The observed pattern counts as a draw, without which the test would exceed its level.
    return (reached + 1) / (SIGN_FLIP_DRAWS + 1)


def random_signs(count: int, draws: int) -> Iterator[Floats]:
    """Seeded blocks `[draw, replicate]` of ±1."""
    generator = np.random.default_rng(_SEED)
    step = max(1, _BLOCK_SIGNS // count)
    for start in range(0, draws, step):
        packed = generator.integers(256, size=(min(step, draws - start), -(-count // 8)), dtype=np.uint8)
        yield (2 * np.unpackbits(packed, axis=1, count=count).view(np.int8) - 1).astype(np.float64)


def holm(p_values: Sequence[float | None]) -> list[float]:
    """Holm's step-down correction. A test that was not run counts as p = 1."""
    values = np.array([1.0 if value is None else value for value in p_values])
    order = np.argsort(values)
    adjusted = np.empty_like(values)
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return [min(1.0, value) for value in adjusted.tolist()]


def spearman(first: Floats, second: Floats) -> float | None:
    """Rank correlation, with tied values sharing their mean rank. None if either side is constant."""
    if len(np.unique(first)) < 2 or len(np.unique(second)) < 2:
        return None
    return float(np.corrcoef(_mean_ranks(first), _mean_ranks(second))[0, 1])


def _mean_ranks(values: Floats) -> Floats:
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right") + 1) / 2


def _signed_sums(values: Floats) -> Floats:
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums - value, sums + value])
    return sums
