"""Real noise: the residuals of a real series, injected around a known centre."""

import numpy as np
from numpy.typing import ArrayLike

from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_domain.validation import read
from stresscast_domain.wording import show
from stresscast_generators import limits
from stresscast_generators.schema import Name
from stresscast_generators.suites.file import suite_from_definition
from stresscast_generators.suites.suite import Suite

_PAPER_LENGTH = 4096
_SHORTEST_LENGTH = 512 + 2 * 192  # a context and two windows
_FIRST_SEED = 1101
_MOST_SEEDS = 10
# With fewer full-length blocks than this, shorter paths give more useful intervals.
_FEWEST_FULL_BLOCKS = 5


def donor_suite(
    name: str,
    values: ArrayLike,
    period: int,
    *,
    filled: ArrayLike | None = None,
    length: int | None = None,
    description: str = "",
) -> Suite:
    """A suite whose mechanism `real_noise` swaps Gaussian noise for the robust STL residuals of `values`.

    `values` is one evenly spaced series without gaps, and `period` its season in steps. Each seed takes its own block
    of `length` residuals: by default 4,096, or fewer where the series would then give under five blocks.
    The values that `filled` marks only stand in for missing ones, and give no residuals.
    """
    from statsmodels.tsa.seasonal import STL

    read(Name, name, "The donor's name")
    series = np.asarray(values, float)
    _check_series(series, period)
    given = np.ones(len(series), dtype=bool) if filled is None else ~np.asarray(filled, dtype=bool)
    if given.shape != series.shape:
        raise InvalidInputError(f"filled must have the values' shape, {series.shape}; got {given.shape}.")
    count = int(given.sum())
    if length is None:
        enough = count >= _FEWEST_FULL_BLOCKS * _PAPER_LENGTH
        length = _PAPER_LENGTH if enough else max(_SHORTEST_LENGTH, count // _MOST_SEEDS)
    if not _SHORTEST_LENGTH <= length <= limits.MAX_LENGTH:
        raise InvalidInputError(
            f"length must lie between {_SHORTEST_LENGTH} and {limits.MAX_LENGTH:,}; got {show(length)}."
        )
    if (blocks := count // length) < 2:
        raise InvalidInputError(f"A donor needs {2 * length:,} values for two paths; got {count:,}.")

    # Straight lines across the gaps disturb the trend and season least.
    series = np.interp(np.arange(len(series)), np.flatnonzero(given), series[given])
    series = series / (np.abs(series).max() or 1)  # so that no unit can overflow the sums of squares
    residuals = STL(series, period=int(period), robust=True).fit().resid[given]
    if not residuals.std() > 1e-10:
        raise InvalidInputError("The series has no noise left once its trend and season are removed.")
    residuals = (residuals - residuals.mean()) / residuals.std()
    return suite_from_definition(
        {
            "name": name,
            "description": description or f"Real noise from a series of {count:,} values with period {period}.",
            "length": length,
            "seeds": {"first": _FIRST_SEED, "last": _FIRST_SEED + min(blocks, _MOST_SEEDS) - 1},
            "base": {"centre": {"intercept": 0.5, "slope": 0.002}, "scale": {"sigma": 0.2}},
            "mechanisms": [
                {
                    "name": "real_noise",
                    "description": "Gaussian noise gives way to the donor's residuals, at the same overall scale.",
                    "shift": {"innovation": {"kind": "donor", "residuals": residuals[: blocks * length].tolist()}},
                }
            ],
        }
    )


def _check_series(series: np.typing.NDArray[np.float64], period: int) -> None:
    if series.ndim != 1:
        raise InvalidInputError(f"A donor is one series; got an array of shape {series.shape}.")
    if len(series) > limits.MAX_DONOR_VALUES:
        raise TooLargeError(f"A donor may have at most {limits.MAX_DONOR_VALUES:,} values; got {len(series):,}.")
    if len(missing := np.flatnonzero(~np.isfinite(series))):
        raise InvalidInputError(f"A donor's values must be finite; value {missing[0] + 1} is {series[missing[0]]}.")
    if not isinstance(period, int | np.integer) or not 2 <= period <= len(series) // 3:
        raise InvalidInputError(
            f"period must be a whole number from 2 up, and the {len(series):,} values must span at least three "
            f"periods; got {show(period)}."
        )
    if len(series) * int(period) > limits.MAX_DONOR_WORK:
        raise TooLargeError(
            f"A donor's values × period may be at most {limits.MAX_DONOR_WORK:,}; got {len(series):,} × {period}. "
            "Use part of the series, or a shorter period."
        )
