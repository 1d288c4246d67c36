"""Rising maps between a series and a latent one whose seasons and noise simply add up."""

from typing import NamedTuple

import numpy as np
from scipy import special

from stresscast_domain.arrays import Floats
from stresscast_generators.twins.seasons import lag_one

_KNOTS = 12
_MOST_STEPS = 24
_SWEEPS = 24
# A value that occurs this often is a feature of the series, and no single row.
_COMMON = 5


class Latent(NamedTuple):
    """A series with mean 0 and variance about 1, and the map that turns it back."""

    series: Floats
    knots: Floats
    values: Floats


def power_map(values: Floats, power: float) -> tuple[Latent, float]:
    """Values to the `power`, with 0 for the logarithm, and the log of the map's mean slope over them."""
    if power == 1:
        mean, deviation = np.nanmean(values), np.nanstd(values)
        ends = np.array([-1.0, 1.0])
        return Latent((values - mean) / deviation, ends, mean + deviation * ends), -np.log(deviation)
    # Values near zero would otherwise outweigh all others.
    offset = np.nanmean(values) / 50
    raised = special.boxcox((values + offset) / offset, power)
    mean, deviation = np.nanmean(raised), np.nanstd(raised)
    latent = (raised - mean) / deviation
    # The knots lie on round numbers, so that none gives a value of the series away.
    knots = np.linspace(np.ceil(8 * np.nanmin(latent) + 0.1), np.floor(8 * np.nanmax(latent) - 0.1), _KNOTS) / 8
    slope = (power - 1) * np.nanmean(np.log((values + offset) / offset)) - np.log(offset * deviation)
    return Latent(latent, knots, offset * (special.inv_boxcox(mean + deviation * knots, power) - 1)), float(slope)


class Ranks:
    """Normal scores, for values with many ties. A tied value shows only that its score lies in some band."""

    def __init__(self, values: Floats, whole: bool) -> None:
        self._given, self._whole = ~np.isnan(values), whole
        coarse = _without_rare_digits(values[self._given])
        self._distinct, places, counts = np.unique(coarse, return_inverse=True, return_counts=True)
        self._below = np.append(0, counts.cumsum()) / counts.sum()
        self._low, self._high = np.zeros(len(values)), np.ones(len(values))
        self._low[self._given], self._high[self._given] = self._below[places], self._below[places + 1]
        self._deviation = np.nanstd(values)

    @property
    def middles(self) -> Floats:
        """The middle of each value's band."""
        return np.where(self._given, special.ndtri((self._low + self._high) / 2), np.nan)

    def latent(self, pattern: Floats) -> Latent:
        """Scores drawn within their bands, given their neighbours and a `pattern` of trend and seasons.

        The middles alone would understate both the pattern and the memory.
        """
        random, given = np.random.default_rng(0), self._given
        scores, low, high = self.middles, special.ndtri(self._low), special.ndtri(self._high)
        pattern = pattern - pattern[given].mean()
        for _ in range(_SWEEPS):
            gain = scores[given] @ pattern[given] / max(pattern[given] @ pattern[given], 1e-300)
            centre = scores[given].mean() + gain * pattern
            memory = np.clip(lag_one(scores - centre), -0.99, 0.99)
            deviation = max(np.nanstd(scores - centre), 1e-3) * np.sqrt((1 - memory**2) / (1 + memory**2))
            for half in (np.s_[::2], np.s_[1::2]):
                rest = np.concatenate([[0], np.where(given, scores - centre, 0), [0]])
                mean = (centre + memory / (1 + memory**2) * (rest[:-2] + rest[2:]))[half]
                least, most = (special.ndtr((end[half] - mean) / deviation) for end in (low, high))
                share = (least + (most - least) * random.random(len(mean))).clip(1e-12, 1 - 1e-12)
                drawn = (mean + deviation * special.ndtri(share)).clip(low[half], high[half])
                scores[half] = np.where(given[half], drawn, np.nan)
        return Latent(scores, *self._map())

    def _map(self) -> tuple[Floats, Floats]:
        """The map passes from one value to the next where their bands meet."""
        distinct, meetings = self._distinct, special.ndtri(self._below[1:-1])
        targets = np.linspace(meetings[0], meetings[-1], _MOST_STEPS)
        few = len(meetings) <= _MOST_STEPS
        chosen = np.arange(len(meetings)) if few else np.unique(np.searchsorted(meetings, targets - 1e-9))
        lower, upper, knots = distinct[chosen], distinct[chosen + 1], meetings[chosen]
        margin = 0.499 if self._whole else np.minimum((upper - lower) / 3, 1e-3 * self._deviation)
        # A gap between values, such as from no sale to a whole pack, is kept by a steep rise.
        steep = np.full(len(chosen), few)
        steep[0] = True
        starts = np.where(steep, lower + margin, (lower + upper) / 2)
        knots = np.concatenate([knots, knots[steep] + 1e-5])
        values = np.concatenate([starts, (upper - margin)[steep]])
        # The end values hold their whole bands. Only zero slopes on, so that a shift upwards first thins the zeros.
        farthest = -special.ndtri(0.1 / self._given.sum())
        first, last = min(knots.min() - 1, -farthest), max(knots.max() + 1, farthest)
        lowest = distinct[0] - (self._deviation * (knots.min() - first) if distinct[0] == 0 else np.min(margin))
        return np.sort([first, *knots, last]), np.sort([lowest, *values, distinct[-1] + np.min(margin)])


def _without_rare_digits(values: Floats) -> Floats:
    """A rare value could be recognised in the map, so it keeps two digits, or more where the series varies less."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    sizes = np.minimum(np.abs(values) / 10, values.std() / 4)
    steps = 10 ** np.floor(np.log10(np.where(sizes > 0, sizes, 1)))
    rounded = np.where(counts[places] < _COMMON, np.rint(values / steps) * steps, values)
    return np.asarray(np.round(rounded, 9 - int(np.log10(values.std()))))
