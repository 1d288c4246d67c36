"""Forecasters as importance sees them: forecasts at some origins, with some channels' histories taken from others."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stresscast_channels.data.features import FEATURES, design, fit_ridge, history_features
from stresscast_channels.data.panel import Panel
from stresscast_channels.data.series import SplitSeries
from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.calendar import Calendar
from stresscast_domain.errors import ForecastFailedError, InvalidInputError
from stresscast_forecasters.interface import Background, Forecaster
from stresscast_forecasters.outputs import read_runs
from stresscast_forecasters.uploaded import OnnxForecaster

AnyFloats = NDArray[np.floating[Any]]
# forecast(contexts[window, step, channel], horizon) -> [window, lead, channel]
ForecastFunction = Callable[[Any, int], ArrayLike]
UserModel = Forecaster | ForecastFunction
# The same, given also the row at which each context starts.
DatedFunction = Callable[[Any, int, Integers], ArrayLike]
# (channels to replace, the origins they come from, which shown targets) -> new scaled forecasts [window, target, lead]
Swap = Callable[[Integers, Integers, slice], AnyFloats]

NO_CHANNELS = np.empty(0, dtype=np.int64)
EVERY_TARGET = slice(None)
_VALUES_PER_CALL = 1 << 21
_CACHED_VALUES = 1 << 17
_MAX_SCALED_FORECAST = 1e15
# Under the selection's tiny penalty, a ridge on every source sets near-copies of a channel against each other, and
# importance then measures that cancellation: a million percent on Weather.
_PENALTY_PER_ORIGIN = 0.01
# Scaled forecasts closer than this differ by rounding alone.
_SAME_FORECAST = 1e-4


def windows_per_call(lookback: int, horizon: int, channels: int) -> int:
    """How many windows one call of a model may get within the bound on memory."""
    # The last term bounds attention across channels, which grows with their square.
    return max(1, min(512, _VALUES_PER_CALL // (channels * max(lookback, horizon, channels // 16))))


class Predictor(ABC):
    """A forecaster whose inputs can be replaced one channel at a time."""

    horizon: int
    precision: type[np.floating[Any]] = np.float64  # of its forecasts

    @abstractmethod
    def batch(self, targets: int) -> int:
        """How many windows to take at once, when each swap asks for this many targets."""

    @abstractmethod
    def at(self, origins: Integers, dated_as: Integers | None = None) -> Swap:
        """A function that forecasts at `origins` with some channels' histories taken from other origins.

        A model that reads the calendar is given the times of `dated_as`, or else of `origins`.
        """


class RidgePredictor(Predictor):
    """One ridge for each lead and shown target, on the features of every shown source.

    Being linear, it answers a swap by adding the change that the swapped features make.
    """

    precision = np.float32

    def __init__(self, series: SplitSeries, panel: Panel, origins: Integers, horizon: int) -> None:
        self.horizon = horizon
        self._position = _positions(panel.sources, len(series.names))
        self._values = series.values.take(panel.sources, axis=1)
        inputs = design(history_features(self._values, origins), np.arange(len(panel.sources)))
        fits = [
            fit_ridge(
                inputs,
                series.futures(origins, horizon, target)[:, 0],
                series.filled_futures(origins, horizon, target)[:, 0],
                _PENALTY_PER_ORIGIN * len(origins),
            )
            for target in panel.targets[:, None]
        ]
        weights = np.stack([weights for weights, _ in fits], axis=1).astype(np.float32)
        self._weights = weights.reshape(len(panel.sources), FEATURES, len(panel.targets), horizon)
        self._intercept = np.stack([intercept for _, intercept in fits]).astype(np.float32)

    def batch(self, targets: int) -> int:
        return max(8, _CACHED_VALUES // (self.horizon * targets))

    def at(self, origins: Integers, dated_as: Integers | None = None) -> Swap:
        own = self._features(origins)
        base = _contract(own, self._weights) + self._intercept

        @lru_cache(maxsize=1)  # Source after source asks for the same donors.
        def change(donors: bytes) -> AnyFloats:
            return self._features(np.frombuffer(donors, origins.dtype)) - own

        def swap(channels: Integers, donors: Integers, targets: slice) -> AnyFloats:
            read = _present(self._position[channels])
            forecasts = _contract(change(donors.tobytes())[:, read], self._weights[read, :, targets])
            forecasts += base[:, targets]
            return forecasts

        return swap

    def _features(self, origins: Integers) -> AnyFloats:
        """`[origin, source, feature]`."""
        return history_features(self._values, origins).transpose(2, 0, 1).astype(np.float32)


def _contract(features: AnyFloats, weights: AnyFloats) -> AnyFloats:
    """`[window, source, feature]` by `[source, feature, target, lead]`."""
    sources, _, targets, leads = weights.shape
    flat = features.reshape(len(features), sources * FEATURES) @ weights.reshape(sources * FEATURES, targets * leads)
    return np.asarray(flat).reshape(-1, targets, leads)


class FunctionPredictor(Predictor):
    """Any function of contexts. One buffer serves every swap, so only the swapped channels are ever copied.

    `inputs[row, column]` is the series as the function reads it, and `columns[channel]` is each channel's column,
    or -1. A scaled forecast is (forecast - centre) / scale, both `[shown target]`. In a study of
    `one_target`, the function may forecast that alone.
    """

    def __init__(
        self,
        forecast: DatedFunction,
        inputs: AnyFloats,
        columns: Integers,
        targets: Integers,
        *,
        lookback: int,
        horizon: int,
        units: tuple[Floats, Floats] | None = None,
        one_target: bool = False,
    ) -> None:
        self.horizon = horizon
        self._batch = windows_per_call(lookback, horizon, inputs.shape[1])
        self._forecast, self._inputs, self._columns = forecast, inputs, columns
        self._targets, self._one_target = columns[targets], one_target
        self._lags = np.arange(-lookback, 0)
        self._centre, self._scale = units or (np.zeros(len(targets)), np.ones(len(targets)))

    def batch(self, targets: int) -> int:
        return self._batch

    def at(self, origins: Integers, dated_as: Integers | None = None) -> Swap:
        rows = origins[:, None] + self._lags
        contexts = self._inputs[rows]
        starts = (origins if dated_as is None else dated_as) + self._lags[0]
        self._call(contexts, starts, EVERY_TARGET)
        # Some models normalise their input in place. Those get a fresh one each time.
        overwrites = not np.array_equal(contexts, self._inputs[rows])

        def swap(channels: Integers, donors: Integers, targets: slice) -> AnyFloats:
            columns = _present(self._columns[channels])
            buffer = self._inputs[rows] if overwrites else contexts
            own = buffer[..., columns]
            buffer[..., columns] = self._inputs[(donors[:, None] + self._lags)[..., None], columns]
            forecasts = self._call(buffer, starts, targets)
            buffer[..., columns] = own
            return forecasts

        return swap

    def probe(self, origins: Integers) -> str | None:
        """Keep a model that reads across its batch from seeing a future in a later context. Says what it found."""
        rows = origins[:, None] + self._lags
        first, again, alone = (
            self._call(self._inputs[chosen], chosen[:, 0], EVERY_TARGET)
            for chosen in (rows, rows, rows[[0] * len(rows)])
        )
        if not np.allclose(first, again, _SAME_FORECAST, _SAME_FORECAST):
            return "The model's forecasts are random, so its importances carry that noise, even for unread channels."
        if not np.allclose(first[0], alone[0], _SAME_FORECAST, _SAME_FORECAST):
            self._batch = 1
            return "The model's forecast depends on the other contexts in its call, so it was given one at a time."
        return None

    def _call(self, contexts: AnyFloats, starts: Integers, targets: slice) -> AnyFloats:
        output = self._forecast(contexts, self.horizon, starts)
        expected = (len(contexts), self.horizon, contexts.shape[2])
        wanted = f"The model must return numbers of shape {expected}, which is (contexts, leads, channels)"
        try:
            forecasts = np.asarray(output)
            is_single = forecasts.shape in (expected[:2], (*expected[:2], 1))
            if is_single and self._one_target:
                forecasts = np.broadcast_to(forecasts.reshape(*expected[:2], 1), expected)
            if forecasts.shape != expected:
                hint = " If it forecasts one channel, name that as the study's only target." * is_single
                raise ForecastFailedError(f"{wanted}; got shape {forecasts.shape}.{hint}")
            scaled = np.array(forecasts.transpose(0, 2, 1)[:, self._targets[targets]], dtype=np.float64, order="C")
        except (TypeError, ValueError) as error:
            raise ForecastFailedError(f"{wanted}; got a {type(output).__name__} that is no such array.") from error
        scaled -= self._centre[targets, None]
        scaled /= self._scale[targets, None]
        if not -_MAX_SCALED_FORECAST <= scaled.min() <= scaled.max() <= _MAX_SCALED_FORECAST:
            lead = int(np.argwhere(~(np.abs(scaled) <= _MAX_SCALED_FORECAST))[0, 2]) + 1
            raise ForecastFailedError(
                f"The model's forecast at lead {lead} is not finite, or lies more than {_MAX_SCALED_FORECAST:g} "
                "training deviations from the mean.",
                lead=lead,
            )
        return scaled


def reading_channels(
    forecast: ForecastFunction, series: SplitSeries, channels: Integers, panel: Panel, lookback: int, horizon: int
) -> FunctionPredictor:
    """A predictor for a network of ours, which reads these scaled channels in single precision."""
    inputs = series.values.take(channels, axis=1).astype(np.float32)
    columns = _positions(channels, len(series.names))
    return FunctionPredictor(
        _dated(forecast, Calendar()), inputs, columns, panel.targets, lookback=lookback, horizon=horizon
    )


def reading_file(
    model: UserModel,
    series: SplitSeries,
    panel: Panel,
    lookback: int,
    horizon: int,
    *,
    scaled: bool,
    calendar: Calendar | None = None,
    one_target: bool = False,
) -> FunctionPredictor:
    """A predictor for a user's model, which reads every column of the file, even those that the study leaves out."""
    if lookback > series.test_start:
        raise InvalidInputError(
            f"The model reads {lookback:,} rows of context, but only {series.test_start:,} precede the test rows."
        )
    own = series.columns[panel.targets]
    return FunctionPredictor(
        _dated(model, calendar or Calendar()),
        series.as_read(scaled),
        series.columns,
        panel.targets,
        lookback=lookback,
        horizon=horizon,
        units=None if scaled else (series.centre[own], series.scale[own]),
        one_target=one_target,
    )


def context_length(model: UserModel, lookback: int) -> int:
    """The study's lookback, unless the model is built for a longer one."""
    own = model.signature.steps if isinstance(model, OnnxForecaster) else getattr(model, "lookback", None)
    return max(lookback, own) if isinstance(own, int) else lookback


def _dated(model: UserModel, calendar: Calendar) -> DatedFunction:
    if not isinstance(model, Forecaster):
        return lambda contexts, horizon, _: model(contexts, horizon)

    def forecast(contexts: Floats, horizon: int, starts: Integers) -> Floats:
        output = model.predict(contexts, horizon, Background(None, calendar, starts, one_channel_suffices=True))
        return np.asarray(read_runs(output, contexts, horizon, may_be_single=True)[0].point)

    return forecast


def _positions(chosen: Integers, channels: int) -> Integers:
    positions = np.full(channels, -1)
    positions[chosen] = np.arange(len(chosen))
    return positions


def _present(positions: Integers) -> Integers:
    return positions[positions >= 0]
