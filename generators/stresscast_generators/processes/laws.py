"""Laws in closed form. Each has mean 0 and variance 1."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.law import Law


@dataclass(frozen=True)
class NormalLaw(Law):
    """The standard normal."""

    def cdf(self, z: Floats) -> Floats:
        return np.asarray(_special().ndtr(z))

    def shortfall(self, z: Floats) -> Floats:
        return z * self.cdf(z) + _normal_density(z)

    def quantile(self, level: Floats) -> Floats:
        return np.asarray(_special().ndtri(level))


@dataclass(frozen=True)
class StudentLaw(Law):
    """Student's t with `df` degrees of freedom, above 2, scaled to variance 1."""

    df: float

    def cdf(self, z: Floats) -> Floats:
        if self.df == 3:  # the usual choice, whose closed form is ten times faster
            return np.asarray(0.5 + (np.arctan(z) + z / (1 + z**2)) / math.pi)
        return np.asarray(_special().stdtr(self.df, z * math.sqrt(self.df / (self.df - 2))))

    def shortfall(self, z: Floats) -> Floats:
        peak = math.sqrt(self.df - 2) / (self.df - 1) / _special().beta(self.df / 2, 0.5)
        return np.asarray(z * self.cdf(z) + peak * (1 + z**2 / (self.df - 2)) ** ((1 - self.df) / 2))

    def quantile(self, level: Floats) -> Floats:
        distinct, places = np.unique(level, return_inverse=True)
        quantiles: Floats = _special().stdtrit(self.df, distinct) * math.sqrt(1 - 2 / self.df)
        return quantiles[places].reshape(level.shape)


@dataclass(frozen=True)
class SkewNormalLaw(Law):
    """The skew-normal with this `shape`, standardised."""

    shape: float

    @property
    def raw_mean(self) -> float:
        """The mean before standardising. The variance is then 1 minus its square."""
        return self.shape / math.hypot(1, self.shape) * math.sqrt(2 / math.pi)

    def cdf(self, z: Floats) -> Floats:
        raw = self.raw_mean + math.sqrt(1 - self.raw_mean**2) * z
        return np.asarray(_NORMAL.cdf(raw) - 2 * _special().owens_t(raw, self.shape))

    def shortfall(self, z: Floats) -> Floats:
        deviation = math.sqrt(1 - self.raw_mean**2)
        raw = self.raw_mean + deviation * z
        density = 2 * _normal_density(raw) * _NORMAL.cdf(self.shape * raw)
        return (raw * self.cdf(z) + density - self.raw_mean * _NORMAL.cdf(math.hypot(1, self.shape) * raw)) / deviation


@dataclass(frozen=True, eq=False)
class NormalMixtureLaw(Law):
    """A mixture of normals, standardised. `weights[..., component]` may vary by `[path, channel, lead]`."""

    weights: Floats
    means: Floats  # [component]
    sigmas: Floats  # [component]

    @cached_property
    def mean(self) -> Floats:
        """The mean before standardising."""
        return self.weights @ self.means

    @cached_property
    def variance(self) -> Floats:
        """The variance before standardising."""
        return np.asarray((self.weights * (self.sigmas**2 + (self.means - self.mean[..., None]) ** 2)).sum(axis=-1))

    def cdf(self, z: Floats) -> Floats:
        return np.asarray(sum(weight * _NORMAL.cdf(own) for weight, own, _ in self._components(z)))

    def shortfall(self, z: Floats) -> Floats:
        return np.asarray(sum(weight * unit * _NORMAL.shortfall(own) for weight, own, unit in self._components(z)))

    def _components(self, z: Floats) -> list[tuple[Floats, Floats, Floats]]:
        """Each component's weight, z in its own units, and the size of that unit."""
        leads = np.s_[..., : z.shape[-1]]
        deviation = np.sqrt(np.atleast_1d(self.variance)[leads])
        raw = np.atleast_1d(self.mean)[leads] + deviation * z
        weights = np.moveaxis(np.atleast_2d(self.weights), -1, 0)[leads]
        parts = zip(weights, self.means, self.sigmas, strict=True)
        return [(weight, (raw - mean) / sigma, sigma / deviation) for weight, mean, sigma in parts]


@dataclass(frozen=True, eq=False)
class SampleLaw(Law):
    """One of `values` at random, less their mean. Their variance should be 1."""

    values: tuple[float, ...]

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(np.subtract(self.values, np.mean(self.values)))

    def cdf(self, z: Floats) -> Floats:
        return np.searchsorted(self._sorted, z, side="right") / len(self.values)

    def shortfall(self, z: Floats) -> Floats:
        below = np.searchsorted(self._sorted, z)
        return np.asarray((below * z - np.append(0, self._sorted.cumsum())[below]) / len(self.values))

    def quantile(self, level: Floats) -> Floats:
        return self._sorted[np.ceil(level * len(self.values)).astype(np.int64) - 1]


_NORMAL = NormalLaw()


def _normal_density(z: Floats) -> Floats:
    return np.exp(-0.5 * z**2) / math.sqrt(2 * math.pi)


def _special() -> Any:
    """SciPy's special functions, which drawing a batch has no need to import."""
    from scipy import special

    return special
