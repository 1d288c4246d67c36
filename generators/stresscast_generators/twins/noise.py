"""Fitting the noise: its memory, and the shape of its shocks."""

import math

import numpy as np

from stresscast_domain.arrays import Floats

# A partial autocorrelation counts once its square passes so many times its sampling variance: the first number where
# there are very many values for each lag, and the second where there are few.
_CLEAR = (1.0, 4.0)
_FEW_VALUES_PER_LAG = 10
_MOST_PARTIAL = 1 - 1e-6
_FEWEST_WINDOWS = 24
_NARROWEST_COMPONENT = 0.1


def fit_memory(noise: Floats, weights: Floats, most_lags: int) -> tuple[Floats, Floats]:
    """A stable autoregression's coefficients, and its shocks, which are NaN unless all their lags are given."""
    partials, counts = _partial_autocorrelations(noise, weights, most_lags)
    coefficients = np.zeros(0)
    for partial in np.trim_zeros(_denoised(partials, counts), "b"):
        coefficients = np.append(coefficients - partial * coefficients[::-1], partial)
    shocks = np.convolve(noise, np.append(1, -coefficients), "valid")
    return coefficients, np.append(np.full(len(coefficients), np.nan), shocks)


def _partial_autocorrelations(noise: Floats, weights: Floats, most_lags: int) -> tuple[Floats, Floats]:
    """Burg's estimates, each from the windows that hold no NaN, and the number of windows that each is worth."""
    given = ~np.isnan(noise)
    forward = backward = np.where(given, noise * np.sqrt(weights), 0.0)
    fewest, has_gaps = max(_FEWEST_WINDOWS, given.sum() // 10), not given.all()
    worth, partials, counts = weights.mean() ** 2 / np.mean(weights**2), [], []
    for _ in range(most_lags):
        given, forward, backward = given[1:] & given[:-1], forward[1:], backward[:-1]
        if (count := np.count_nonzero(given)) < fewest:
            break
        if has_gaps:
            forward, backward = forward * given, backward * given
        partials.append(2 * (forward @ backward) / max(forward @ forward + backward @ backward, 1e-300))
        counts.append(count * worth)
        forward, backward = forward - partials[-1] * backward, backward - partials[-1] * forward
    return np.clip(partials, -_MOST_PARTIAL, _MOST_PARTIAL), np.array(counts)


def _denoised(partials: Floats, counts: Floats) -> Floats:
    """Keep what stands out alone, and the common part of neighbouring lags, in which a slow level shows."""
    clear = np.interp(_FEW_VALUES_PER_LAG * len(partials) / counts.max(initial=1), (0, 1), _CLEAR)
    kept = clear_part(partials, clear * (1 - partials**2) / counts)
    blocks = np.log2(np.arange(len(partials)) + 2).astype(np.int64)
    rest, sizes = np.bincount(blocks, partials - kept).astype(np.float64), np.bincount(blocks).clip(1)
    common = clear_part(rest, clear * np.bincount(blocks, 1 / counts) / 2) / sizes
    return np.asarray(np.clip(kept + common[blocks], -_MOST_PARTIAL, _MOST_PARTIAL))


def clear_part(estimate: Floats, doubt: Floats) -> Floats:
    """An estimate shrunk towards 0: wholly where its square is below `doubt`, and hardly at all far above."""
    return np.asarray(estimate * np.sqrt(1 - (doubt / np.maximum(estimate**2, doubt + 1e-300)) ** 2))


def fit_shape(shocks: Floats) -> tuple[Floats, Floats, Floats]:
    """The weights, means and deviations of a mixture of three normals, or of one if that fits about as well."""
    standard = (shocks - shocks.mean()) / (shocks.std() or 1)
    # Near values are merged, so that the iterations take no longer for a long series.
    bins = np.rint(16 * np.arcsinh(2 * standard)).astype(np.int64)
    counts, sums = (np.bincount(bins - bins.min(), weights) for weights in (None, standard))
    values, counts = (sums / np.maximum(counts, 1))[counts > 0, None], counts[counts > 0]
    weights, means, sigmas = np.array([0.45, 0.45, 0.1]), np.array([-0.3, 0.3, 0]), np.array([0.5, 0.8, 2])
    for _ in range(40):
        densities = weights / sigmas * np.exp(-0.5 * np.minimum(((values - means) / sigmas) ** 2, 1_000))
        total = densities.sum(axis=1)
        shares = densities * (counts / total)[:, None]
        sizes = shares.sum(axis=0) + 1e-3
        weights, means = sizes / sizes.sum(), values[:, 0] @ shares / sizes
        sigmas = np.sqrt(np.maximum((shares * (values - means) ** 2).sum(axis=0) / sizes, _NARROWEST_COMPONENT**2))
    gain = counts @ (np.log(total) + 0.5 * values[:, 0] ** 2)
    if gain < 2 * math.log(len(shocks)):
        return np.ones(1), np.zeros(1), np.ones(1)
    return np.maximum(weights, 1e-6), means, sigmas
