"""Whether a figure clearly rises or falls from Base to Shift, allowing for the rare draws that a sample misses.

Errors have a long right tail. Most samples hold too little of it, and their spread is then too small as well, so a t
interval often shows a rough arm as better than it is. Each side of the test has its own critical value: the side
that would flatter a rough arm has a higher one. An arm is rough if its volatility varies or its tails are heavy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stresscast_domain.arrays import Floats, MetricScores
from stresscast_domain.layout import Cell, MechanismLayout
from stresscast_evaluator.stats.replicates import Interval, Sample, rounding_error

# The skewness that a rough arm is allowed. `benchmarks/bench_claims.py` measures what it gives.
SKEWNESS = 6.0
# Without a fourth moment no critical value is enough, and more replicates do not help. At 2.1 degrees of freedom
# a sample's mean square is usually still above a tenth of the truth.
_MOST_UNSEEN = 9.0
# Errors are uneven if their mean square is this many times their squared mean size, and as many times the other
# arm's. It is 1.57 for normal noise and 2.47 for t3. Unlike kurtosis, it exists for both.
UNEVEN, _MORE_UNEVEN = 1.7, 1.1
# A calm Base has uneven errors too where a model is right until a rare change of regime. Outliers give more.
_UNEVEN_BASE = 2.5
# Risk is steady if its deviation among replicates is below this share of it.
_STEADY = 1e-3


@dataclass(frozen=True, eq=False)
class Roughness:
    """What a sample may have missed of each arm."""

    skewness: tuple[float, float]  # of Base and Shift
    # Each arm's distance `[arm]` where its noise has no fourth moment, and elsewhere 0.
    heavy_distance: Floats

    def interval(self, change: Floats, sample: Sample, *, of_distance: bool) -> Interval | None:
        """The range of an estimated change that a verdict may rely on. It is not `reliable` if heavy tails widen it."""
        if not sample.has_spread:
            return None
        below, above = (float(sample.half_widths(change, skewness)) for skewness in self.skewness)
        unseen = _MOST_UNSEEN * self.heavy_distance * of_distance
        if below <= rounding_error(unseen.max()):  # no replicate differs from another, so the noise plays no part
            unseen = np.zeros(2)
        return Interval(float(change[0] - below - unseen[0]), float(change[0] + above + unseen[1]), not unseen.any())


def measure_roughness(
    mechanism: MechanismLayout, uneven: Floats, risks: Floats, distances: Floats, squares: bool
) -> Roughness:
    """From a mechanism's `unevenness`, and its estimates `[arm]` of risk and distance under a loss that `squares`."""
    heavy = (uneven > UNEVEN) & (uneven > _MORE_UNEVEN * uneven[::-1])
    heavy[0] &= uneven[0] > _UNEVEN_BASE or not mechanism.finite_fourth_moment
    # The layout does not say which arm lacks the moment.
    heavy[1] |= not (mechanism.finite_fourth_moment or heavy[0])
    # Risk differs among replicates where volatility does.
    base, shift = np.linalg.norm(risks[:, 1:], axis=-1) * np.sqrt(len(mechanism.replicates))
    steady = _STEADY * risks[:, 0].max()
    base_is_rough = base > shift + steady or (heavy[0] and shift <= steady)
    skewness = SKEWNESS * bool(base_is_rough), SKEWNESS * bool(heavy[1] or shift > steady)
    return Roughness(skewness, heavy * distances[:, 0] * (squares and not mechanism.finite_fourth_moment))


def together(parts: Sequence[Roughness]) -> Roughness:
    """The roughness of a sum of mechanisms."""
    skewness = max(part.skewness[0] for part in parts), max(part.skewness[1] for part in parts)
    return Roughness(skewness, np.sum([part.heavy_distance for part in parts], axis=0))


def unevenness(errors: MetricScores, mechanism: MechanismLayout) -> Floats:
    """For each arm, its mean squared error over its squared mean absolute error."""
    squares, axes = errors[Cell(mechanism.name, max(mechanism.horizons))], (1, 2, 3)
    return np.asarray(squares.mean(axes) / np.maximum(np.sqrt(squares).mean(axes) ** 2, np.finfo(np.float64).tiny))
