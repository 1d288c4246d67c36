"""The oracle's distribution for some series, in the suite's own units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.law import MIN_VARIANCE, Law

# Beyond this many values a law is read one level at a time, so that its working arrays stay in the cache.
_CACHED_VALUES = 32_768


@dataclass(frozen=True, eq=False)
class Distribution:
    """Y = mean + √variance × Z, where Z has the law. Arrays end in the axis of leads."""

    mean: Floats
    variance: Floats
    law: Law | None = None

    @cached_property
    def floored_variance(self) -> Floats:
        """The variance, as something to divide by."""
        return np.maximum(self.variance, MIN_VARIANCE)

    def quantiles(self, levels: Floats) -> Floats:
        """The quantiles `[level, ...]` at `levels[level, 1, ...]`."""
        return self.mean + self._deviation * self._law.quantile(levels + np.zeros(self.mean.shape[-1]))

    def below(self, values: Floats) -> Floats:
        """P(Y < value)."""
        return self._law.below((values - self.mean) / self._deviation)

    def cdf(self, values: Floats) -> Floats:
        """P(Y ≤ value)."""
        return self._law.cdf((values - self.mean) / self._deviation)

    def shortfall(self, values: Floats) -> Floats:
        """E max(value − Y, 0)."""
        if values.ndim > self.mean.ndim and values.size > _CACHED_VALUES and not self._law.is_slow_to_open:
            return np.array([self.shortfall(level) for level in values])
        return self._deviation * self._law.shortfall((values - self.mean) / self._deviation)

    @cached_property
    def _deviation(self) -> Floats:
        return np.sqrt(self.floored_variance)

    @property
    def _law(self) -> Law:
        if self.law is None:
            raise InvalidInputError("This oracle states only its mean and variance.")
        return self.law
