"""Missing values: recognising their codes, and filling them."""

from collections.abc import Sequence

import numpy as np

from stresscast_domain.arrays import MAX_MAGNITUDE, Floats
from stresscast_formats.messages import counted, fault, listed
from stresscast_formats.series.recording import Recording

_CODES = (-200, -99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999, -999999, 999.9, 9999, 99999, 999999)
# A channel that starts later than this would cost every other channel too many rows.
_MAX_LATE_START = 0.1
_MAX_MISSING_SHARE = 0.5


def mark_missing(recording: Recording, codes: Sequence[float] | None) -> None:
    """Turn infinities and `codes` into NaN. Where none are given, look for the customary ones."""
    values, notes = recording.values, recording.notes
    if (infinite := np.isinf(values)).any():
        values[infinite] = np.nan
        notes.append(f"Treated {counted(int(infinite.sum()), 'infinite value')} as missing.")
    for code, channels in _customary_codes(values) if codes is None else [(code, slice(None)) for code in codes]:
        coded = np.zeros(values.shape, dtype=bool)
        coded[:, channels] = _equals(values[:, channels], code)
        if coded.any():
            values[coded] = np.nan
            advice = " Set the 'missing' option to choose other codes, or none." if codes is None else ""
            notes.append(f"Treated {counted(int(coded.sum()), 'cell')} of {code:g} as missing.{advice}")
    largest = np.fmax(np.fmax.reduce(values), -np.fmin.reduce(values))
    if (largest > MAX_MAGNITUDE**2).any():
        channel = int(np.nanargmax(largest))
        problem = f"it reaches ±{largest[channel]:g}. If that marks a missing value, name it in the 'missing' option."
        raise fault(problem, column=recording.names[channel])


def _equals(values: Floats, code: float) -> np.ndarray:
    """Also true of the code once rounded to float32."""
    return np.isin(values, [code, float(np.float32(np.clip(code, -3e38, 3e38)))])


def _customary_codes(values: Floats) -> list[tuple[float, np.ndarray | slice]]:
    """Each code with the channels in which it is an extreme that stands apart from all other values.

    It stands apart if the nearest value is further from it than a quarter of its size, and than a fifth of the
    others' spread, or if it alone is negative. Once some channel shows a code so, a tenth of its size is enough
    in the rest.
    """
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    found: list[tuple[float, np.ndarray | slice]] = []
    for code in _CODES:
        channels = np.flatnonzero(_equals(low if code < 0 else high, code))
        others = np.where(_equals(values[:, channels], code), np.nan, values[:, channels])
        lowest, highest = np.fmin.reduce(others), np.fmax.reduce(others)
        with np.errstate(over="ignore"):
            distance, spread = np.abs((lowest if code < 0 else highest) - code), highest - lowest
        one_sign = (lowest >= 0) & (code < 0)
        if (one_sign | (distance > np.maximum(abs(code) / 4, spread / 5))).any():
            found.append((code, channels[~(distance < abs(code) / 10)]))
    return found


def fill_forward(recording: Recording) -> None:
    """Carry each channel's last value over its gaps. No row takes anything from a later one."""
    missing, notes = np.isnan(recording.values), recording.notes
    if not missing.any():
        return
    starts = missing.argmin(axis=0)
    sparse = missing.mean(axis=0) > _MAX_MISSING_SHARE
    if sparse.all():
        raise fault(f"more than half of the values are missing in every channel: {listed(recording.names)}.")
    late = starts > starts[~sparse].min() + max(_MAX_LATE_START * len(missing), 1)
    if names := recording.named(sparse):
        notes.append(f"Left out channels with more than half of their values missing: {listed(names)}.")
    if names := recording.named(late & ~sparse):
        notes.append(f"Left out channels that start more than a tenth of the rows late: {listed(names)}.")
    kept = ~(sparse | late)
    recording.keep_channels(kept)
    missing, start = missing[:, kept], int(starts[kept].max())
    for channel in np.flatnonzero(missing.any(axis=0)):
        last_present = np.maximum.accumulate(np.where(missing[:, channel], 0, np.arange(len(missing))))
        recording.values[:, channel] = recording.values[last_present, channel]
    if start:
        recording.keep_rows(slice(start, None))
        notes.append(f"Left out {counted(start, 'row')} at the start, before every channel has had a value.")
    if filled := int(missing[start:].sum()):
        notes.append(f"Filled {counted(filled, 'missing value')} with the channel's last earlier value.")


def interpolate(recording: Recording) -> None:
    """Fill a single channel's gaps along straight lines, and its ends with the nearest value."""
    column = recording.values[:, 0]
    missing = np.isnan(column)
    if missing.mean() > _MAX_MISSING_SHARE:
        raise fault(f"{missing.mean():.0%} of its values are missing, too many to fill.", column=recording.names[0])
    if missing.any():
        column[missing] = np.interp(np.flatnonzero(missing), np.flatnonzero(~missing), column[~missing])
        recording.notes.append(f"Filled {counted(int(missing.sum()), 'missing value')} by linear interpolation.")
