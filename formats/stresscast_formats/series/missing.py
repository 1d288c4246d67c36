"""Recognising the numbers that stand for a missing value."""

from contextlib import suppress

import numpy as np

from stresscast_domain.arrays import MAX_MAGNITUDE, Floats
from stresscast_domain.reading import NONE, ReadOptions
from stresscast_domain.wording import counted
from stresscast_formats.messages import fault, quoted_list
from stresscast_formats.series.observations import Observations

_CODES = [-0.99, -9.99, -99, -99.9, -99.99, -200, -999, -999.9, -999.99, -9999, -9999.9, -99999, -999999]
_CODES += [999.9, 9999, 99999, 999999]


def mark_missing(series: Observations, options: ReadOptions) -> None:
    """Turn infinities, the user's codes and the customary ones into NaN."""
    values, notes, marks = series.values, series.notes, options.missing or ()
    if (infinite := np.isinf(values)).any():
        values[infinite] = np.nan
        notes.append(f"Treated {counted(int(infinite.sum()), 'infinite value')} as missing.")
    for mark in marks:
        with suppress(ValueError):  # Text is dealt with as the table is read.
            _blank(series, float(mark), np.ones(values.shape[1], dtype=bool), "")
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if not options.as_is and NONE not in marks:
        for code in sorted(_CODES, key=abs, reverse=True):
            if (extreme := _equals(low if code < 0 else high, code)).any():
                extreme[extreme] = _stands_apart(values[:, extreme], code)
                _blank(series, code, extreme, " Set 'missing' to name a code for all channels, or to 'none'.")
                low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if ((largest := np.fmax(high, -low)) > MAX_MAGNITUDE**2).any():
        channel = int(np.nanargmax(largest))
        problem = f"it reaches ±{largest[channel]:g}. If that marks a missing value, name it in 'missing'."
        raise fault(problem, column=series.names[channel])


def _blank(series: Observations, code: float, channels: np.ndarray, advice: str) -> None:
    coded = _equals(series.values, code)
    if (blanked := coded & channels).any():
        series.values[blanked] = np.nan
        names, kept = series.named(blanked.any(axis=0)), series.named(coded.any(axis=0) & ~channels)
        note = f"Treated {counted(int(blanked.sum()), 'cell')} of {code:g} as missing, in {quoted_list(names)}."
        series.notes.append(note + (f" It stays a value in {quoted_list(kept)}." if kept else "") + advice)


def _equals(values: Floats, code: float) -> np.ndarray:
    """Also true of the code once rounded to float32."""
    return np.isin(values, [code, float(np.float32(np.clip(code, -3e38, 3e38)))])


def _stands_apart(values: Floats, code: float) -> np.ndarray:
    """In which of these channels, whose extreme it is, the code stands apart from all other values.

    It does if the nearest value is further from it than a quarter of its size, and than a fifth of the others'
    spread, or if it alone is negative. Once some channel shows a code so, a tenth of its size is enough in the rest.
    """
    others = np.where(_equals(values, code), np.nan, values)
    lowest, highest = np.fmin.reduce(others), np.fmax.reduce(others)
    with np.errstate(over="ignore"):
        distance, spread = np.abs((lowest if code < 0 else highest) - code), highest - lowest
    # Small codes are also likely measurements, so they must recur.
    is_shown = ((lowest >= 0) & (code < 0)) | (distance > np.maximum(abs(code) / 4, spread / 5))
    is_shown &= abs(code) > 10 or _equals(values, code).sum(axis=0) > 1
    return np.asarray(is_shown.any() & ~(distance < abs(code) / 10))
