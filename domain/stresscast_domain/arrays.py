"""The arrays that pass between packages.

A *series* is one channel of one task. Arrays hold a row per series, tasks in id order and a task's
channels side by side, so a batch that mixes channel counts is still one rectangular array.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stresscast_domain.calendar import Calendar
from stresscast_domain.forecast import Forecast, Quantiles
from stresscast_domain.law import TaskLaw
from stresscast_domain.layout import Cell, Layout, PairingKey

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# Forecasts beyond this magnitude are refused, which keeps every squared error finite.
MAX_MAGNITUDE = 1e12
# A share that is a whole number of these steps is stored in two bytes.
SHARE_STEPS = 50_000


@dataclass(frozen=True, eq=False)
class SeriesTable:
    """Named series of one length, each with one or more channels."""

    ids: tuple[str, ...]  # ascending
    channels: Integers  # [id]
    values: Floats  # [series, step]
    calendar: Calendar = field(default=Calendar(), kw_only=True)
    # [id]: the calendar's step of each first value. None where all start at step 0.
    starts: Integers | None = field(default=None, kw_only=True)

    @cached_property
    def first_rows(self) -> Integers:
        """The row of each id's first channel."""
        return np.cumsum(self.channels) - self.channels

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.ids)}

    def starts_of(self, positions: Integers) -> Integers:
        """The calendar's step of the first value of the ids at `positions`."""
        return np.zeros_like(positions) if self.starts is None else self.starts[positions]

    def rows(self, positions: Integers) -> Integers:
        """Rows `[id, channel]` of the ids at `positions`, which must have one channel count."""
        return self.first_rows[positions, None] + np.arange(self.channels[positions[0]])

    def stack(self, positions: Integers) -> Floats:
        """A fresh array `[id, step, channel]` of the ids at `positions`, which must have one channel count."""
        return self.values[self.rows(positions)].transpose(0, 2, 1)


@dataclass(frozen=True, eq=False)
class Tasks(SeriesTable):
    """All that a forecaster may see: `values` are the contexts."""

    horizons: tuple[int, ...]  # ascending
    # [task]. Tasks of one group share no noise, so they may go into one call of an untrusted model.
    # Groups rise with the origin, so a model that takes them in order never meets a future early.
    groups: Integers
    # [task]. Tasks with the same training history have the same id. None where histories are not served.
    history_ids: tuple[str, ...] | None = None

    @cached_property
    def has_gap(self) -> NDArray[np.bool_]:
        """`[task]`: whether its context holds NaN. A model may fail such a task, whose forecast is then NaN."""
        return np.logical_or.reduceat(np.isnan(self.values.sum(axis=1)), self.first_rows)


@dataclass(frozen=True, eq=False)
class Truth:
    """What stays in the vault. Arrays are in the suite's own units, with channels in served order.

    A served value is `level + scale * value`.
    """

    keys: tuple[PairingKey, ...]  # [task]
    channels: Integers  # [task]
    future: Floats  # [series, lead]
    mean: Floats  # [series, lead]
    variance: Floats  # [series, lead]
    level: Floats  # [series]
    scale: Floats  # [series]


@dataclass(frozen=True, eq=False)
class Draw:
    """A suite, drawn."""

    layout: Layout
    tasks: Tasks
    histories: SeriesTable | None
    truth: Truth
    # Never stored: the suite and the key give them again. Empty unless every process states its law.
    laws: tuple[TaskLaw, ...] = ()


@dataclass(frozen=True, eq=False)
class Forecasts:
    """One run's `Forecast` of every series at each horizon, in served units. Its fields are its stored form.

    The longest horizon is always present, and an absent horizon is its start. A model trained with
    several seeds gives one run per seed; their scores are averaged, never their forecasts.
    """

    points: Mapping[int, Floats]  # horizon -> [series, lead]
    levels: tuple[float, ...] = ()  # ascending
    quantiles: Mapping[int, Floats] = field(default_factory=dict)  # horizon -> [level, series, lead]

    @classmethod
    def of(cls, by_horizon: Mapping[int, Forecast]) -> "Forecasts":
        """Gather forecasts of `[series, lead]`, which must all have the same levels."""
        reduced = {horizon: forecast.reduced() for horizon, forecast in by_horizon.items()}
        (levels,) = {forecast.levels for forecast in reduced.values()}
        quantiles = {horizon: np.asarray(forecast.quantiles) for horizon, forecast in reduced.items() if levels}
        return cls({horizon: forecast.point for horizon, forecast in reduced.items()}, levels, quantiles)

    @property
    def nbytes(self) -> int:
        """The bytes that its arrays hold."""
        return sum(values.nbytes for values in (*self.points.values(), *self.quantiles.values()))

    def at(self, horizon: int) -> Forecast:
        """The forecast of every series at one horizon."""
        return Forecast(self.point(horizon), Quantiles(self.levels, self.quantile(horizon)) if self.levels else None)

    def point(self, horizon: int) -> Floats:
        """The points `[series, lead]` at one horizon."""
        return _at_horizon(self.points, horizon)

    def quantile(self, horizon: int) -> Floats:
        """The quantiles `[level, series, lead]` at one horizon."""
        return _at_horizon(self.quantiles, horizon)


def shock_unit(variance: Floats) -> Floats:
    """√B `[..., 1]`, in which a shock's size is given, from the oracle's variance `[..., lead]`."""
    return np.asarray(np.sqrt(variance.mean(axis=-1, keepdims=True)))


def is_view_of_start(values: Floats, whole: Floats) -> bool:
    """Whether `values` are the very first leads of `whole`, in the same memory."""
    return (values.ctypes.data, values.strides, values.shape[:-1]) == (
        whole.ctypes.data,
        whole.strides,
        whole.shape[:-1],
    )


def _at_horizon(arrays: Mapping[int, Floats], horizon: int) -> Floats:
    return arrays[horizon] if horizon in arrays else arrays[max(arrays)][..., :horizon]


# One metric of one submission: cell -> [arm, replicate, origin, lead], in the layout's order.
MetricScores = Mapping[Cell, Floats]
# Metric name -> its scores. A stored mapping loads each metric when first asked for it.
Scores = Mapping[str, MetricScores]
