"""Takes the fixed seasons out of every channel, so that no source is kept merely for telling the time.

A season is a set of lines in the spectrum. It needs no timestamps, and its length need not be a whole number of rows.
"""

import numpy as np
from numpy.typing import NDArray

from stresscast_channels.data.features import fit_ridge
from stresscast_domain.arrays import Floats, Integers

_MAX_LINES = 64
_MAX_ROWS = 100_000  # whose waves are held at once
_BAND = 32  # frequencies that share one estimate of the background
# Power over the background's median. Noise passes the first at about one frequency in 10⁵, and the second in 30.
_IS_LINE, _SHARES_LINE = 20, 5
_FINE_STEPS = np.linspace(-0.6, 0.6, 49)


def without_seasons(values: Floats, filled: NDArray[np.bool_], training_rows: int) -> Floats:
    """`values[row, channel]` less the sinusoids that stand out in each channel's latest training rows."""
    rows = np.arange(max(0, training_rows - _MAX_ROWS), training_rows)
    # Differences keep a trend or a random walk from leaking into every frequency.
    changes = np.diff(values[rows], axis=0)
    prominence = _prominence(changes)
    highest = prominence.max(axis=1)
    peaks = np.flatnonzero((highest > _IS_LINE) & (highest >= np.roll(highest, 1)) & (highest > np.roll(highest, -1)))
    peaks = peaks[np.argsort(-highest[peaks])[:_MAX_LINES]]
    if not len(peaks):
        return values
    frequencies = [_exact_frequency(changes[:, prominence[peak].argmax()], peak) for peak in peaks.tolist()]
    with_trend = np.vstack([_waves(frequencies, rows), np.linspace(-1, 1, len(rows))])
    amplitudes = fit_ridge(with_trend, values[rows], filled[rows], penalty=0.1)[0][:-1]
    amplitudes *= np.tile(prominence[peaks] > _SHARES_LINE, (2, 1))
    adjusted = values.copy()
    for start in range(0, len(values), _MAX_ROWS):
        piece = adjusted[start : start + _MAX_ROWS]
        piece -= _waves(frequencies, start + np.arange(len(piece))).T @ amplitudes
    return adjusted


def _waves(frequencies: list[float], rows: Integers) -> Floats:
    """`[wave, row]`: the cosines, then the sines."""
    angles = 2 * np.pi * np.outer(frequencies, rows)
    return np.vstack([np.cos(angles), np.sin(angles)])


def _prominence(changes: Floats) -> Floats:
    """`[frequency, channel]`: the periodogram over its median in each band, and zero below two cycles."""
    power = np.square(np.abs(np.fft.rfft(changes - changes.mean(axis=0), axis=0)))
    # Within the lowest bands, the background of white noise's changes climbs steeply, and a random walk's own falls.
    # A line must therefore stand out both in the changes and with the differencing undone.
    undone = power / np.square(np.sin(np.pi * np.arange(len(power)).clip(1) / len(changes)))[:, None]
    for spectrum in (power, undone):
        for band in np.array_split(spectrum, max(1, len(power) // _BAND)):
            band /= np.median(band, axis=0) + 1e-12
    power[:2] = 0
    return np.asarray(np.minimum(power, undone))


def _exact_frequency(changes: Floats, peak: int) -> float:
    """In cycles per row. The periodogram's own grid is too coarse to keep the phase into the test rows."""
    rows = len(changes)
    slowed = (changes - changes.mean()) * np.exp(-2j * np.pi * peak / rows * np.arange(rows))
    # What remains turns less than once, so a few sums stand for it.
    starts = np.linspace(0, rows, min(rows, 64), endpoint=False).astype(np.int64)
    power = np.abs(np.exp(-2j * np.pi / rows * np.outer(_FINE_STEPS, starts)) @ np.add.reduceat(slowed, starts))
    return float(peak + _FINE_STEPS[power.argmax()]) / rows
