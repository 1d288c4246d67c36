"""The oracle's distribution. Its mean and variance are arrays of the truth, and a `Law` gives the rest."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

# The square of Eq. 19's floor on the oracle's standard deviation.
MIN_VARIANCE = 1e-16
# A quantile is bracketed to this many standard deviations, and then interpolated.
_BRACKET = 2e-4


class Law(ABC):
    """The distribution of some paths' standardised futures, Z = (Y − mean) / √variance, at each lead.

    `z` is `[..., path, channel, lead]` and may stop short of the last lead. A law may have atoms.
    """

    # Whether a reading first builds something large, so that all levels are best read at once.
    is_slow_to_open: ClassVar[bool] = False

    @abstractmethod
    def cdf(self, z: NDArray[np.float64]) -> NDArray[np.float64]:
        """P(Z ≤ z)."""

    def below(self, z: NDArray[np.float64]) -> NDArray[np.float64]:
        """P(Z < z), which differs from the cdf only at an atom."""
        return self.cdf(z)

    @abstractmethod
    def shortfall(self, z: NDArray[np.float64]) -> NDArray[np.float64]:
        """E max(z − Z, 0), which is the integral of the cdf up to z."""

    def quantile(self, level: NDArray[np.float64]) -> NDArray[np.float64]:
        """The z at which the cdf reaches `level`, which is shaped like a `z`. Found by bisection unless overridden."""
        # Cantelli's inequality bounds the quantiles of any law with mean 0 and variance 1.
        low, high = -np.sqrt((1 - level) / level), np.sqrt(level / (1 - level))
        return self._bisect(level, low, high, math.ceil(math.log2((high - low).max() / _BRACKET)))

    def _bisect(
        self, level: NDArray[np.float64], low: NDArray[np.float64], high: NDArray[np.float64], halvings: int
    ) -> NDArray[np.float64]:
        width = high - low
        for _ in range(halvings):
            width /= 2
            low = low + width * (self.cdf(low + width) < level)
        below, above = self.cdf(low), self.cdf(low + width)
        return np.asarray(low + width * np.clip((level - below) / np.maximum(above - below, 1e-300), 0, 1))


class TaskLaw(NamedTuple):
    """The law of some tasks of a batch."""

    rows: NDArray[np.int64]  # [task, channel], into the truth's arrays
    law: Law
