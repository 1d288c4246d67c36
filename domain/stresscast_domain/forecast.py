"""What a model says about some contexts at one horizon. Users, forecasters and file readers all give this."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from stresscast_domain.errors import ForecastFailedError

DECILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
MAX_LEVELS = 199


def as_level(number: float) -> float:
    """Round a quantile's level to seven digits, which undoes the error of one that was once a float32."""
    return float(f"{number:.7g}")


@dataclass(frozen=True, eq=False)
class Quantiles(Mapping[float, NDArray[np.float64]]):
    """Quantiles by level, held as one array `[level, ...]`. `np.asarray` gives that array without a copy."""

    levels: tuple[float, ...]  # ascending
    stacked: NDArray[np.float64]

    def __getitem__(self, level: float) -> NDArray[np.float64]:
        return dict(zip(self.levels, self.stacked, strict=True))[level]  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[float]:
        return iter(self.levels)

    def __len__(self) -> int:
        return len(self.levels)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.stacked.astype(dtype or self.stacked.dtype, copy=bool(copy))


@dataclass(frozen=True, eq=False)
class Forecast:
    """A model's forecast for `n` contexts. Arrays have a further, last axis of channels if the contexts do.

        Forecast(point, quantiles={0.1: low, 0.9: high})
        Forecast(samples=paths)

    Args:
        point: `[n, lead]`. Without it, the samples' mean stands in, or else the 0.5 quantile.
        quantiles: An array `[n, lead]` for each level. Without them, the samples' nine deciles stand in.
        samples: `[n, sample, lead]`.
    """

    point: Any = None
    quantiles: Mapping[float, Any] | None = None
    samples: Any = None

    @property
    def levels(self) -> tuple[float, ...]:
        """The quantiles' levels, ascending."""
        return tuple(sorted(self.quantiles or ()))

    def reduced(self) -> "Forecast":
        """This forecast as it is scored: a point, any quantiles in one array, and no samples. It needs NumPy arrays."""
        point, quantiles = self.point, self.quantiles or None
        if self.samples is not None:
            # Samples that are not finite give a forecast that is not, which is then reported by task and lead.
            with np.errstate(invalid="ignore"):
                point = self.samples.mean(axis=1) if point is None else point
                quantiles = quantiles or Quantiles(DECILES, np.quantile(self.samples, DECILES, axis=1))
        if point is None and (point := (quantiles or {}).get(0.5)) is None:
            raise ForecastFailedError("The model returned no forecast. Return a point, samples or the 0.5 quantile.")
        if quantiles and not isinstance(quantiles, Quantiles):
            quantiles = Quantiles(self.levels, np.stack([quantiles[level] for level in self.levels]))
        return Forecast(point, quantiles)

    def map(self, change: Callable[[NDArray[np.float64]], NDArray[np.float64]]) -> "Forecast":
        """The reduced forecast, with `change` applied to its point and to each quantile."""
        return Forecast.combine([self], lambda arrays: change(arrays[0]))

    @staticmethod
    def combine(forecasts: Sequence["Forecast"], join: Callable[[list[Any]], NDArray[np.float64]]) -> "Forecast":
        """One reduced forecast of several, whose points, and quantiles at each level, are passed to `join`."""
        parts = [forecast.reduced() for forecast in forecasts]
        if len(levels := {part.levels for part in parts}) > 1:
            raise ForecastFailedError(f"Every call must give the same quantile levels; got {sorted(levels)}.")
        by_level = [part.quantiles or {} for part in parts]
        quantiles = {level: join([one[level] for one in by_level]) for level in parts[0].levels}
        return Forecast(join([part.point for part in parts]), quantiles).reduced()
