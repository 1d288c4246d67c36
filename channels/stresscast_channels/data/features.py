"""The four numbers by which the controlled predictors know a history, and the ridge that they share."""

import numpy as np
from numpy.typing import NDArray

from stresscast_domain.arrays import Floats, Integers

FEATURES = 4
FEATURE_ROWS = 12
RIDGE_PENALTY = 1e-3
_PIECE_VALUES = 1 << 19


def feature_weights() -> Floats:
    """`[feature, row]`: the last value, the means of the last 3 and 12, and the change across those 12."""
    weights = np.zeros((FEATURES, FEATURE_ROWS))
    weights[0, -1] = 1
    weights[1, -3:] = 1 / 3
    weights[2] = 1 / FEATURE_ROWS
    weights[3, [0, -1]] = -1, 1
    return weights


def history_features(values: Floats, origins: Integers) -> Floats:
    """`[channel, feature, origin]`."""
    weights = feature_weights()
    features = np.empty((values.shape[1], FEATURES, len(origins)))
    step = max(1, _PIECE_VALUES // (FEATURE_ROWS * values.shape[1]))
    for start in range(0, len(origins), step):
        rows = origins[start : start + step, None] + np.arange(-FEATURE_ROWS, 0)
        features[..., start : start + step] = (weights @ values[rows]).T
    return features


def design(features: Floats, channels: Integers) -> Floats:
    """The features of these channels side by side, `[..., input, origin]` for `channels[..., channel]`."""
    return features[channels].reshape(*channels.shape[:-1], -1, features.shape[-1])


def fit_ridge(
    inputs: Floats, labels: Floats, filled: NDArray[np.bool_], penalty: float = RIDGE_PENALTY
) -> tuple[Floats, Floats]:
    """Weights `[input, output]` and a free intercept `[output]` for `inputs[input, n]` and `labels[n, output]`.

    Each output is fitted on its labels that are not `filled`. One that has none is forecast as zero.
    """
    means = inputs.mean(axis=1)
    centred = inputs - means[:, None]
    gram = centred @ centred.T
    gram[np.diag_indices_from(gram)] += penalty
    if not filled.any():
        weights = np.linalg.solve(gram, centred @ labels)
        return weights, labels.mean(axis=0) - means @ weights

    observed = np.where(filled, 0, labels)
    levels, products = observed.mean(axis=0), centred @ observed
    # In these coordinates the Gram matrix of all rows is the identity.
    whitening = np.linalg.inv(np.linalg.cholesky(gram))
    rows, weights, shifts = centred.T @ whitening.T, whitening @ products, np.zeros(products.shape)
    for output in np.flatnonzero(filled.any(axis=0)):
        # Take the filled rows out of that matrix. One more row centres it on those that remain.
        gone = rows[np.flatnonzero(filled[:, output])]
        count = max(len(rows) - len(gone), 1)
        levels[output] *= len(rows) / count
        shifts[:, output] = shift = -gone.sum(axis=0) / count
        side = weights[:, output] - count * levels[output] * shift
        weights[:, output] = _solve_without(np.vstack([gone, np.sqrt(count) * shift]), side)
    return whitening.T @ weights, levels - (shifts * weights).sum(axis=0) - means @ whitening.T @ weights


def _solve_without(rows: Floats, side: Floats) -> Floats:
    """Solve (I - R'R) x = `side` for R = `rows`. With few rows, Woodbury's identity gives a smaller system."""
    count, width = rows.shape
    if count < width:
        return np.asarray(side + np.linalg.solve(np.eye(count) - rows @ rows.T, rows @ side) @ rows)
    return np.asarray(np.linalg.solve(np.eye(width) - rows.T @ rows, side))
