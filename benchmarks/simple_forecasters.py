"""Sixteen quick forecasters of different kinds. Each maps `(contexts[n, step], horizon, season)` to `[n, horizon]`."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stresscast_domain.arrays import Floats
from stresscast_forecasters.statistical.autoregression import forecast_autoregression
from stresscast_forecasters.statistical.holt import forecast_damped_holt
from stresscast_forecasters.statistical.naive import forecast_seasonal_naive


def _flat(level: Floats, horizon: int) -> Floats:
    return np.repeat(level[:, None], horizon, axis=1)


def _smoothed(contexts: Floats, rate: float) -> Floats:
    weights = (1 - rate) ** np.arange(contexts.shape[1])[::-1]
    return contexts @ weights / weights.sum()


def _seasons(contexts: Floats, season: int, most: int) -> Floats:
    """The last whole seasons, as `[n, season, step]`."""
    count = min(most, contexts.shape[1] // season)
    return contexts[:, -count * season :].reshape(len(contexts), count, season)


def _line(contexts: Floats, horizon: int, season: int) -> Floats:
    slope, level = np.polyfit(np.arange(-contexts.shape[1], 0), contexts.T, 1)
    return level[:, None] + slope[:, None] * np.arange(horizon)


def _drift(contexts: Floats, horizon: int, season: int) -> Floats:
    slope = (contexts[:, -1:] - contexts[:, :1]) / (contexts.shape[1] - 1)
    return contexts[:, -1:] + slope * np.arange(1, horizon + 1)


def _theta(contexts: Floats, horizon: int, season: int) -> Floats:
    line = _line(contexts, horizon + 1, season)
    return _smoothed(contexts, 0.5)[:, None] + (line[:, 1:] - line[:, :1]) / 2


def _usual_season(contexts: Floats, horizon: int, season: int, average: Callable[..., Floats], most: int) -> Floats:
    return average(_seasons(contexts, season, most), axis=1)[:, np.arange(horizon) % season]


def _adjusted(contexts: Floats, horizon: int, season: int, method: Callable[[Floats, int, int], Floats]) -> Floats:
    """Another method on the context without its mean season."""
    steps = np.arange(-contexts.shape[1], horizon)
    slope = np.polyfit(steps[:-horizon], contexts.T, 1)[0]
    profile = _seasons(contexts - slope[:, None] * steps[:-horizon], season, len(steps)).mean(axis=1)
    profile = (profile - profile.mean(axis=1, keepdims=True))[:, steps % season]
    return method(contexts - profile[:, :-horizon], horizon, season) + profile[:, -horizon:]


def _analogues(contexts: Floats, horizon: int, season: int) -> Floats:
    """What followed the five stretches that are most like the last one, from the last one's level."""
    length = min(max(season, 6), contexts.shape[1] // 3)
    windows, last = sliding_window_view(contexts, length + horizon, axis=1), contexts[:, -length:]
    windows = windows - windows[..., :length].mean(axis=2, keepdims=True) + last.mean(axis=1)[:, None, None]
    nearest = ((windows[..., :length] - last[:, None]) ** 2).sum(axis=2).argsort(axis=1)[:, :5, None]
    return np.take_along_axis(windows[..., length:], nearest, axis=1).mean(axis=1)


FORECASTERS: dict[str, Callable[[Floats, int, int], Floats]] = {
    "naive": lambda contexts, horizon, season: _flat(contexts[:, -1], horizon),
    "seasonal naive": lambda contexts, horizon, season: forecast_seasonal_naive(contexts, horizon, season)[0],
    "mean": lambda contexts, horizon, season: _flat(contexts.mean(axis=1), horizon),
    "recent median": lambda contexts, horizon, season: _flat(np.median(contexts[:, -max(season, 6) :], 1), horizon),
    "smoothing": lambda contexts, horizon, season: _flat(_smoothed(contexts, 0.3), horizon),
    "drift": _drift,
    "line": _line,
    "damped trend": lambda contexts, horizon, season: forecast_damped_holt(contexts, horizon)[0],
    "ar 2": lambda contexts, horizon, season: forecast_autoregression(contexts, horizon, 2)[0],
    "long ar": lambda contexts, horizon, season: forecast_autoregression(contexts, horizon, max(season + 1, 8))[0],
    "mean season": partial(_usual_season, average=np.mean, most=3),
    "median season": partial(_usual_season, average=np.median, most=100),
    "season and theta": partial(_adjusted, method=_theta),
    "season and line": partial(_adjusted, method=_line),
    "season and level": partial(
        _adjusted, method=lambda contexts, horizon, _: _flat(_smoothed(contexts, 0.1), horizon)
    ),
    "analogues": _analogues,
}
