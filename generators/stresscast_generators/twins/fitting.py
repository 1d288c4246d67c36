"""From one series to the parameters of its twin."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.errors import InvalidInputError
from stresscast_generators.limits import MAX_TWIN_REACH
from stresscast_generators.processes.fitted import FittedSeries, Season, noise_spread, through
from stresscast_generators.twins.maps import Latent, Ranks, power_map
from stresscast_generators.twins.noise import clear_part, fit_memory, fit_shape
from stresscast_generators.twins.seasons import find_seasons, fit_seasons

_FEWEST_CYCLES, _FEWEST_DIFFERING = 2, 5
_GROSS_DEVIATIONS = 30
_MANY_AT_AN_END, _FEW_VALUES = 0.05, 16
# A spread must raise the log likelihood by this much for each value.
_WORTHWHILE = 0.01
# Each power with what it must add to the one before. A logarithm can give a twin far larger peaks than its series has.
_POWERS = ((0.5, _WORTHWHILE), (0.0, 0.06))
_SURROGATE_VALUES, _MOST_MISMATCH = 5_000, 2.0
_TREND_BLOCKS = 8
# In the fit of the noise, the first value counts this much beside the last.
_OLDEST_WEIGHT = 0.3
_FEWEST_LAGS, _MOST_LAGS = 26, 540
# Earlier values add nothing to the fit of the noise but time.
_MOST_NOISE_VALUES = 200_000
# In deviations of the series. Less noise than this is the error of fitting its seasons.
_LEAST_NOISE = 2e-4
_LEAST_SIGMA = 1e-5


class _Parts(NamedTuple):
    level: float
    slope: float
    seasons: list[Season]
    noise: Floats


def fit_series(
    values: Floats, first_step: int, expected: Sequence[float], periods: Sequence[float] | None
) -> FittedSeries:
    """Fit `values`, which are NaN where missing and begin at the calendar's `first_step`.

    The seasons are `periods`. Without them, each that is `expected` must prove itself, and others are looked for.
    A refusal's words follow the series' name.
    """
    _check_enough(values, periods or ())
    search = periods is None
    periods = [one for one in expected if _FEWEST_CYCLES * one <= len(values)] if periods is None else periods
    steps, given = first_step + np.arange(len(values)), values[~np.isnan(values)]
    whole, lowest = bool((given % 1 == 0).all()), given.min()
    ranks = Ranks(values, whole) if _is_tied(given) else None
    latent = power_map(values, 1)[0]
    parts = _split(ranks.middles if ranks else latent.series, steps, periods, search=search)
    if not np.nanstd(parts.noise) > _LEAST_NOISE:
        raise InvalidInputError("has no noise once its trend and seasons are taken out, so any forecast can be exact")
    found = [season.period for season in parts.seasons]
    if ranks:
        latent = ranks.latent(_pattern(parts, steps))
        parts = _split(latent.series, steps, found, search=False)
    elif lowest >= 0:
        latent, parts = _best_power(values, steps, latent, parts)

    spread = _spread(parts.noise, steps, found[:1])
    # The memory reaches back past the seasons, which it lets drift, and in a long series over a whole context.
    lags = [min(2 * period, period + 48) + 2 for period in (*found, *periods) if period < _MOST_LAGS - 50]
    most_lags = min(int(max([_FEWEST_LAGS, min(len(given) / 24, _MOST_LAGS), *lags])), len(given) // 3)
    noise = (parts.noise / noise_spread(spread, steps))[-_MOST_NOISE_VALUES:]
    recency = np.geomspace(_OLDEST_WEIGHT, 1, len(noise))
    memory, shocks = fit_memory(noise, recency, most_lags)
    shocks, recency = shocks[~np.isnan(shocks)], recency[~np.isnan(shocks)]
    weights, means, sigmas = fit_shape(shocks)
    # What was fitted has taken some of the noise with it.
    fitted = 2 + sum(2 * np.count_nonzero(season.cosines) for season in parts.seasons)
    sigma = math.sqrt(np.average(shocks**2, weights=recency) / (1 - min(fitted / len(given), 0.5)))
    longest = max(found, default=1.0)
    reach = min(round(longest * max(1, len(values) / 4 // longest)), MAX_TWIN_REACH)
    return FittedSeries(
        end=int(steps[-1]) + 1,
        reach=reach,
        level=_rounded([round(parts.level, 6)])[0],
        slope=_rounded([parts.slope])[0],
        seasons=tuple(map(_rounded_season, parts.seasons)),
        memory=_rounded(memory.round(10), 12),
        sigma=_rounded([max(sigma, _LEAST_SIGMA)])[0],
        weights=_rounded(weights),
        means=_rounded(means),
        sigmas=_rounded(sigmas),
        knots=_rounded(latent.knots, 9),
        values=_rounded(latent.values, 12),
        spread=spread and _rounded_season(spread),
        floor=None if lowest < 0 else float(min(lowest, 1) if whole else f"{lowest / 2:.0e}"),
        whole=whole,
    )


def without_outliers(values: Floats) -> tuple[Floats, int]:
    """The values with NaN for a few gross ones that hold most of their variance, and how many those are."""
    distances = np.abs(values - np.nanmedian(values))
    usual = np.sqrt(np.mean(distances[distances <= np.nanquantile(distances, 0.995, method="lower")] ** 2))
    gross = distances > _GROSS_DEVIATIONS * usual
    if _is_tied(values[~np.isnan(values)]) or 2 * np.sum(distances[gross] ** 2) < np.nansum(distances**2):
        return values, 0
    return np.where(gross, np.nan, values), int(gross.sum())


def _check_enough(values: Floats, periods: Sequence[float]) -> None:
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    if (varying := counts.sum() - counts.max()) < _FEWEST_DIFFERING:
        state = f"has only {varying} values that differ from the rest" if varying else "is constant"
        raise InvalidInputError(
            f"{state}, and a twin needs at least {_FEWEST_DIFFERING} that differ among the {len(values):,} rows to fit"
        )
    if (needed := math.ceil(_FEWEST_CYCLES * max(periods, default=0))) > len(values):
        raise InvalidInputError(f"has {len(values):,} rows to fit, and a period of {max(periods):g} needs {needed:,}")


def _is_tied(values: Floats) -> bool:
    """Whether a series has few distinct values, or many at one end, as zeros are. It is then fitted by its ranks."""
    counts = np.unique(values, return_counts=True)[1]
    return len(counts) <= _FEW_VALUES or bool(max(counts[0], counts[-1]) >= _MANY_AT_AN_END * len(values))


def _split(series: Floats, steps: Integers, periods: Sequence[float], *, search: bool) -> _Parts:
    """Trend, seasons and noise. The seasons are judged about a straight line, and the trend then without them."""
    given, ages = ~np.isnan(series), steps - steps[-1] - 1
    about_line = series - np.polyval(np.polyfit(ages[given], series[given], 1), ages)
    if search:
        seasons = find_seasons(about_line, steps, periods)
    else:
        seasons = fit_seasons(about_line, steps, periods, keep_all=True)
    rest = series - sum(season.at(steps) for season in seasons)
    slope = _steady_slope(ages[given], rest[given])
    level = float(np.nanmean(rest - slope * ages))
    return _Parts(level, slope, seasons, rest - level - slope * ages)


def _steady_slope(ages: Integers, values: Floats) -> float:
    """The least-squares slope, or less of it where the means of the series' stretches stray far from its line."""
    times, means = (np.array([part.mean() for part in np.array_split(one, _TREND_BLOCKS)]) for one in (ages, values))
    slope = float(np.polyfit(ages, values, 1)[0])
    variance = np.var(means - slope * times, ddof=2) / (len(times) * times.var())
    return float(clear_part(np.array(slope), 4 * variance))


def _pattern(parts: _Parts, steps: Integers) -> Floats:
    return np.asarray(parts.slope * steps + sum(season.at(steps) for season in parts.seasons))


def _best_power(values: Floats, steps: Integers, plain: Latent, parts: _Parts) -> tuple[Latent, _Parts]:
    """The power of the values under which they are likeliest. It suits noise and seasons that grow with the level."""
    periods = [season.period for season in parts.seasons]
    best, highest = (plain, parts), _likelihood(parts.noise) + power_map(values, 1)[1] + 2 / len(values)
    for power, gain in _POWERS:
        latent, slope = power_map(values, power)
        own = _split(latent.series, steps, periods, search=False)
        if (reached := _likelihood(own.noise) + slope) <= highest + gain or not _keeps_changes(values, latent, own):
            break
        best, highest = (latent, own), reached
    return best


def _keeps_changes(values: Floats, latent: Latent, parts: _Parts) -> bool:
    """Whether other noise with the same spectrum, seen through the map, changes about as much as the series does.

    Squared errors rest on the peaks, which a likelihood hardly weighs.
    """
    spectrum = np.fft.rfft(np.nan_to_num(parts.noise))
    turns = np.random.default_rng(0).random((math.ceil(_SURROGATE_VALUES / len(values)), len(spectrum)))
    noise = np.fft.irfft(spectrum * np.exp(2j * np.pi * turns), len(values))
    noise *= np.nanstd(parts.noise) / noise.std()
    others = through(latent.knots, latent.values, latent.series - parts.noise + noise)
    for lag in (1, min(24, len(values) // 8)):
        own, other = (np.nansum(np.square(one[..., lag:] - one[..., :-lag])) for one in (values, others))
        if not own / _MOST_MISMATCH <= other / len(others) <= own * _MOST_MISMATCH:
            return False
    return True


def _spread(noise: Floats, steps: Integers, periods: Sequence[float]) -> Season | None:
    """The season of the noise's variance, if the noise is likelier with one."""
    for season in fit_seasons(noise**2 / np.nanmean(noise**2) - 1, steps, periods):
        factors = noise_spread(season, steps)
        if _likelihood(noise / factors) - np.log(factors).mean() > _likelihood(noise) + _WORTHWHILE:
            return season
    return None


def _likelihood(noise: Floats) -> float:
    """The log likelihood for each value under a short normal autoregression, up to a constant."""
    return -0.5 * math.log(np.nanmean(fit_memory(noise, np.ones(len(noise)), 3)[1] ** 2))


def _rounded(values: Iterable[float], digits: int = 5) -> tuple[float, ...]:
    return tuple(float(f"{value:.{digits}g}") + 0.0 for value in values)


def _rounded_season(season: Season) -> Season:
    return Season(season.period, *(_rounded(np.round(waves, 7)) for waves in (season.cosines, season.sines)))
