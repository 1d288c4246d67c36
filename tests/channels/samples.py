"""Series and settings that the channel tests share."""

import numpy as np

from stresscast_channels.data.panel import Panel
from stresscast_channels.data.series import prepare_series
from stresscast_domain.study_settings import StudySettings

QUICK = {"horizons": [2, 6], "lookback": 16, "windows": 32, "donors": 4, "group_donors": 1}
TINY_NETWORKS = {"all": {"epochs": 1, "steps": 2, "width": 16, "layers": 1}}


def coupled(rows=900, channels=5, seed=0):
    """Each channel follows the one before it by two steps, in units and at levels of its own."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((rows, channels))
    for row in range(2, rows):
        values[row] += 0.3 * values[row - 1] + 0.6 * np.roll(values[row - 2], 1)
    return values * rng.uniform(0.1, 30, channels) + rng.uniform(-100, 100, channels)


def prepared(values, **changes):
    settings = StudySettings.from_mapping(QUICK | changes)
    return prepare_series(values, None, settings), settings


def whole_panel(channels):
    return Panel(*[np.arange(channels)] * 3)


def last_value(contexts, horizon):
    return np.repeat(contexts[:, -1:], horizon, axis=1)


def next_neighbour(contexts, horizon):
    """Reads each channel's own mean and the last value of the channel before it."""
    point = contexts.mean(axis=1, keepdims=True) + 0.01 * np.roll(contexts[:, -1:], 1, axis=2)
    return np.repeat(point, horizon, axis=1)


def matrix(result, key):
    return np.array(next(one.values for one in result.matrices if one.key == key), dtype=float)
