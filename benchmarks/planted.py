"""Seeded systems in which it is known which channels drive the first one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from stresscast_channels.data.series import prepare_series
from stresscast_channels.keep.choice import SourceChoice
from stresscast_domain.arrays import Floats
from stresscast_domain.study import Keep
from stresscast_domain.study_fit import fit_settings

LONGEST_LAG = 8


class Planted(NamedTuple):
    values: Floats  # [row, channel]; channel 0 is the target
    drivers: list[tuple[set[int], int]]  # the channels of which any one is needed, and their lag


def _remembering(shocks: Floats, memory: float) -> Floats:
    return np.asarray(lfilter([1], [1, -memory], shocks))


def _noise(rng: np.random.Generator, rows: int, channels: int) -> Floats:
    """Unrelated AR(1) channels of variance 1, each with a memory of its own."""
    memories = rng.uniform(0, 0.9, channels)
    return np.column_stack([_remembering(rng.normal(0, np.sqrt(1 - one**2), rows), one) for one in memories])


def _drive(rng: np.random.Generator, values: Floats, target: int, effects: dict[int, float]) -> list[int]:
    """Make `target` follow these channels at random lags, which are returned, under noise of variance 1."""
    lags = rng.integers(1, LONGEST_LAG + 1, len(effects)).tolist()
    shocks = rng.standard_normal(len(values))
    for (source, effect), lag in zip(effects.items(), lags, strict=True):
        shocks[lag:] += rng.choice([-1, 1]) * effect * values[:-lag, source]
    values[:, target] = _remembering(shocks, rng.uniform(0.2, 0.7))
    return list(lags)


def _season(rng: np.random.Generator, rows: int, channels: int) -> Floats:
    angles = 2 * np.pi * np.arange(rows)[:, None] / rng.choice([7, 12, 24, 52.18, 168])
    return np.asarray(sum(size * np.sin(k * angles + rng.uniform(0, 7, channels)) for k, size in ((1, 3), (2, 1))))


def weak_and_strong(rng: np.random.Generator, rows: int, channels: int) -> Planted:
    """The weak driver adds 6% to the noise's variance, and the strong one 100%."""
    values = _noise(rng, rows, channels)
    strong, weak = _drive(rng, values, 0, {1: 1, 2: 0.25})
    return Planted(values, [({1}, strong), ({2}, weak)])


def near_copies(rng: np.random.Generator, rows: int, channels: int) -> Planted:
    """The stronger of two drivers has two copies that correlate with it at 0.99."""
    values = _noise(rng, rows, channels)
    values[:, 3:5] = values[:, 1:2] + 0.14 * rng.standard_normal((rows, 2))
    first, second = _drive(rng, values, 0, {1: 0.8, 2: 0.4})
    return Planted(values, [({1, 3, 4}, first), ({2}, second)])


def common_cause(rng: np.random.Generator, rows: int, channels: int) -> Planted:
    """The driver also drives two bystanders, and the target drives a third."""
    values = _noise(rng, rows, channels)
    (lag,) = _drive(rng, values, 0, {1: 0.8})
    for bystander, source in ((2, 1), (3, 1), (4, 0)):
        _drive(rng, values, bystander, {source: 1.5})
    return Planted(values, [({1}, lag)])


def shared_season(rng: np.random.Generator, rows: int, channels: int) -> Planted:
    """One driver, under a season that every channel has."""
    values = _noise(rng, rows, channels)
    (lag,) = _drive(rng, values, 0, {1: 0.5})
    return Planted(values + _season(rng, rows, channels), [({1}, lag)])


def unrelated_noise(rng: np.random.Generator, rows: int, channels: int) -> Planted:
    return Planted(_noise(rng, rows, channels), [])


def unrelated_seasons(rng: np.random.Generator, rows: int, channels: int) -> Planted:
    return Planted(_noise(rng, rows, channels) + _season(rng, rows, channels), [])


def unrelated_walks(rng: np.random.Generator, rows: int, channels: int) -> Planted:
    return Planted(rng.standard_normal((rows, channels)).cumsum(axis=0), [])


def five_drivers(rng: np.random.Generator, rows: int, channels: int) -> Planted:
    """Their noise has heavy tails, and one is a random walk whose steps drive the target."""
    values = _noise(rng, rows, channels)
    values[:, 1:4] = rng.standard_t(3, (rows, 3)) / np.sqrt(3)
    lags = _drive(rng, values, 0, {1: 0.7, 2: 0.6, 3: 0.5, 4: 0.4, 5: 0.4})
    values[:, 1] = values[:, 1].cumsum()
    return Planted(values, [({source}, lag) for source, lag in enumerate(lags, 1)])


def unrelated_trends(rng: np.random.Generator, rows: int, channels: int) -> Planted:
    return Planted(_noise(rng, rows, channels) + np.linspace(0, rng.uniform(-10, 10, channels), rows), [])


System = Callable[[np.random.Generator, int, int], Planted]
DRIVEN: tuple[System, ...] = (weak_and_strong, near_copies, common_cause, shared_season, five_drivers)
UNRELATED: tuple[System, ...] = (unrelated_noise, unrelated_seasons, unrelated_walks, unrelated_trends)


def kept_sources(values: Floats, horizons: tuple[int, ...], targets: int = 1) -> list[dict[str, Keep]]:
    """What a study keeps for the first `targets` channels at each horizon, without its other measures."""
    settings, _ = fit_settings({"horizons": horizons}, len(values), None)
    choice = SourceChoice(prepare_series(values, None, settings), settings, np.arange(targets))
    return [dict(choice.at(horizon)) for horizon in horizons]


def tally(planted: Planted, kept: set[int]) -> tuple[int, int, int]:
    """How many drivers were kept, of how many channels kept and how many drivers. A second copy is a false find."""
    return sum(bool(kept & group) for group, _ in planted.drivers), len(kept), len(planted.drivers)
