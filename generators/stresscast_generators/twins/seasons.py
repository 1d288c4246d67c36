"""Finding a series' seasons and their shapes.

Series here have mean 0 and no trend, and are NaN where a value is missing. Each season is a sum of harmonics, fitted
by least squares. A harmonic is then shrunk by how far it stands above the noise at frequencies nearby.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import fft, linalg, ndimage, optimize, special

from stresscast_domain.arrays import Floats, Integers
from stresscast_generators.limits import MAX_HARMONICS
from stresscast_generators.processes.fitted import Season, places_in_period

# The chance of keeping a season that is not there.
_FALSE_SEASONS = 0.01
# The noise at a frequency is the mean of the periodogram over so many frequencies.
_NEARBY = 25
# Harmonics beyond these are fitted only where a season has been seen often.
_FEW_HARMONICS, _MANY_CYCLES = 26, 8
_FEWEST_FOUND_CYCLES, _MOST_FOUND = 4, 3
# A season that the calendar does not suggest must hold this share of what is left, or of its steps.
_LEAST_SHARE = 0.03

_Waves = NDArray[np.complex128]


def fit_seasons(values: Floats, steps: Integers, periods: Sequence[float], *, keep_all: bool = False) -> list[Season]:
    """The shape of each of `periods` that the values clearly have, or with `keep_all` of every one."""
    if not periods:
        return []
    periods, rest, shapes = sorted(periods), values, dict[float, Floats]()
    waves: dict[float, _Waves] = {}
    # Noise with memory would leak into the harmonics, so the second round takes that memory out.
    for is_second in (False, True):
        memory = lag_one(rest) if is_second else 0.0
        for period in periods:
            rest = rest + shapes.get(period, 0.0)
            waves[period] = _least_squares(_whitened(rest, memory), steps[1:], period)
            shapes[period] = _season(period, waves[period], memory).at(steps)
            rest = rest - shapes[period]
    spectrum, seasons = _Spectrum(_whitened(rest, memory)), []
    for period, fitted in waves.items():
        # Fitting has taken one frequency in every `cycles` out of the noise.
        left = 1 - min(period / spectrum.count, 0.75)
        noise = spectrum.nearby(np.arange(1, len(fitted) + 1) / period) / left
        strengths = spectrum.count * np.abs(fitted) ** 2 / noise
        freedom = 2 * left * min(_NEARBY, spectrum.count / 2)
        chance = special.fdtrc(2, freedom, strengths)
        together = special.chdtrc(2 * len(chance), -2 * np.log(np.maximum(chance, 1e-300)).sum())
        if keep_all or min(chance.min() * len(chance), together) < _FALSE_SEASONS / 2:
            seasons.append(_season(period, fitted * _kept_shares(strengths), memory))
    return seasons


def find_seasons(values: Floats, steps: Integers, expected: Sequence[float]) -> list[Season]:
    """The seasons among the `expected` periods, and any others that stand out in the values."""
    seasons, tried = fit_seasons(values, steps, expected), list(expected)
    for _ in range(_MOST_FOUND):
        rest = values - sum(season.at(steps) for season in seasons)
        periods = [season.period for season in seasons]
        if not (found := _strongest_period(rest, periods)) or found in tried:
            break
        tried.append(found)
        # A period that was found first may turn out to be a harmonic.
        kept = (one for one in periods if one in expected or not any(_near(one * times, found) for times in (2, 3, 4)))
        seasons = fit_seasons(values, steps, [*kept, found])
    return seasons


def lag_one(values: Floats) -> float:
    """The correlation of neighbouring values, about 0 and where both are given."""
    both = ~np.isnan(values[1:] + values[:-1])
    later, earlier = values[1:][both], values[:-1][both]
    return 2 * float(later @ earlier) / max(float(later @ later + earlier @ earlier), 1e-300)


def _whitened(values: Floats, memory: float) -> Floats:
    return values[1:] - memory * values[:-1] if memory else values[1:]


def _least_squares(values: Floats, steps: Integers, period: float) -> _Waves:
    """The c[j] for which 2 Re Σ c[j] exp(2πi (j + 1) t / period), with a constant, comes nearest to the values."""
    given = ~np.isnan(values)
    places, count = places_in_period(period, steps[given])
    most = MAX_HARMONICS if len(places) >= _MANY_CYCLES * period else _FEW_HARMONICS
    harmonics = min(int(period / 2 if count == period else period / 2 - 0.25), most) or 1
    sums, seen = (fft.fft(np.bincount(places, weights, count)) for weights in (values[given], None))
    products = seen[np.arange(2 * harmonics + 1) % count]
    # The ridge settles the shape at places that are never seen.
    products[0] += 1e-4 * len(places) + 1e-9
    solved = linalg.solve_toeplitz((products, products.conj()), sums[np.arange(-harmonics, harmonics + 1)])
    return np.asarray(solved[harmonics + 1 :])


def _season(period: float, whitened: _Waves, memory: float) -> Season:
    turns = np.arange(1, len(whitened) + 1) / period
    waves = 2 * whitened / (1 - memory * np.exp(-2j * np.pi * turns))
    waves = waves[: np.flatnonzero(np.append(1, waves[1:]))[-1] + 1]
    return Season(period, tuple(waves.real.tolist()), tuple((-waves.imag).tolist()))


def _kept_shares(strengths: Floats) -> Floats:
    """The share of each harmonic that leaves it its own power without the noise's. Weak ones need strong neighbours."""
    around = ndimage.uniform_filter1d(np.minimum(strengths, 12), 5, mode="reflect")
    return np.asarray(np.sqrt(1 - 1 / np.maximum(strengths, 1)) * ((strengths > 5) | (around > 2.5)))


@dataclass
class _Spectrum:
    values: Floats

    @cached_property
    def count(self) -> int:
        return max(int((~np.isnan(self.values)).sum()), 1)

    @cached_property
    def centred(self) -> Floats:
        return np.nan_to_num(self.values - np.nansum(self.values) / self.count)

    @cached_property
    def size(self) -> int:
        return int(fft.next_fast_len(len(self.values), real=True))

    @cached_property
    def power(self) -> Floats:
        return np.asarray(np.abs(fft.rfft(self.centred, self.size)) ** 2 / self.count + 1e-300)

    def nearby(self, frequencies: Floats) -> Floats:
        smooth = np.convolve(np.pad(self.power, _NEARBY // 2, "reflect"), np.ones(_NEARBY) / _NEARBY, "valid")
        return np.asarray(np.interp(frequencies * self.size, np.arange(len(smooth)), smooth))

    def at(self, frequency: float) -> float:
        return float(
            abs(self.centred @ np.exp(-2j * np.pi * frequency * np.arange(len(self.values)))) ** 2 / self.count
        )


def _strongest_period(values: Floats, known: Sequence[float]) -> float | None:
    """The period of the sharpest peak of the spectrum, if noise could hardly have made it and it is not tiny."""
    memory = lag_one(values)
    spectrum = _Spectrum(_whitened(values, memory))
    noise = ndimage.median_filter(spectrum.power, _NEARBY, mode="mirror") / math.log(2)
    strengths, cycles = spectrum.power / noise, np.arange(len(noise))
    strengths[:_FEWEST_FOUND_CYCLES] = 0
    for period in known:
        # A season that slowly changes its shape has peaks beside its harmonics.
        spacing = spectrum.size / period
        if spacing > 2 * _FEWEST_FOUND_CYCLES:
            strengths[np.abs(cycles - spacing * np.rint(cycles / spacing).clip(1)) < max(2, spacing / 50)] = 0
    clear = special.fdtrc(2, _NEARBY * 0.8, strengths) * len(strengths) < _FALSE_SEASONS
    gains = np.abs(1 - memory * np.exp(-2j * np.pi * cycles / spectrum.size)) ** 2
    least = _LEAST_SHARE * np.minimum(np.nanvar(spectrum.values), gains * np.nanvar(values))
    clear &= 2 * spectrum.power / spectrum.count > least
    if not clear.any():
        return None
    peak = int(np.argmax(spectrum.power * clear))
    bounds = (peak - 0.6, min(peak + 0.6, spectrum.size / 2))
    best = optimize.minimize_scalar(lambda at: -spectrum.at(at / spectrum.size), bounds=bounds, method="bounded")
    period = spectrum.size / best.x
    # A multiple of a known period, or else a whole number, is preferred if it explains the peak about as well.
    multiples = [one * times for one in known for times in range(2, 8) if one * times < spectrum.size / 4]
    for simple in (*multiples, max(round(period), 2)):
        if (harmonic := round(simple / period)) and spectrum.at(harmonic / simple) > -best.fun - 4 * noise[peak]:
            return float(simple)
    return float(f"{period:.7g}")


def _near(first: float, second: float) -> bool:
    return abs(first / second - 1) < 0.005
