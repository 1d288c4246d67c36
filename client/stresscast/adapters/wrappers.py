"""Forecasters made of a function, or of an object with `fit` and `predict`."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from stresscast.adapters.calling import Inputs, Method, join_channels
from stresscast.adapters.outputs import FrameReader
from stresscast_domain.arrays import Floats
from stresscast_domain.calendar import Calendar
from stresscast_domain.forecast import Forecast
from stresscast_forecasters.interface import Background, Forecaster


class Function(Forecaster):
    """A function of contexts and a horizon."""

    # Small enough for a large network's memory and a moving progress bar, large enough to vectorise.
    piece_size = 256

    def __init__(self, method: Method, longest_only: bool) -> None:
        self._method = method
        self.horizons_are_prefixes = longest_only or not method.takes_horizon

    def predict(self, contexts: Floats, horizon: int, background: Background) -> list[Forecast]:
        return [self._method.predict(contexts, horizon, background)]


class FittedPerHistory(Forecaster):
    """The paper's target-trained protocol: a fresh copy of the model is fitted on each path's history.

    `fit(history)` gets one series. If it also takes a horizon, a copy is fitted for each.
    """

    needs_histories = True
    piece_size = 1

    def __init__(self, model: Any, inputs: Inputs | None, longest_only: bool) -> None:
        self._model = model
        self._inputs = inputs
        self.frames = FrameReader()
        self._fits_each_horizon = Method.of(model.fit, inputs).takes_horizon
        predicts_each_horizon = Method.of(model.predict, inputs).takes_horizon
        self.horizons_are_prefixes = longest_only or not (self._fits_each_horizon or predicts_each_horizon)
        self._history = np.empty(0)
        self._fitted: dict[tuple[int | None, int], Method] = {}

    def predict(self, contexts: Floats, horizon: int, background: Background) -> list[Forecast]:
        histories = background.require_histories()
        # A piece holds one history, and its origins and horizons arrive one after another.
        if not np.array_equal(histories.values, self._history):
            self._history, self._fitted = histories.values, {}
        if self._inputs != "univariate":
            return [self._fit(None, horizon, background.calendar).predict(contexts, horizon, background)]
        rows = [
            self._fit(channel, horizon, background.calendar).predict(
                context[None, :, channel, None], horizon, Background()
            )
            for context in contexts
            for channel in range(context.shape[1])
        ]
        return [join_channels(Forecast.combine(rows, np.concatenate), len(contexts))]

    def _fit(self, channel: int | None, horizon: int, calendar: Calendar) -> Method:
        key = (channel, horizon if self._fits_each_horizon else 0)
        if key not in self._fitted:
            model = deepcopy(self._model)
            fit = Method.of(model.fit, self._inputs)
            values = self._history.copy() if channel is None else self._history[..., [channel]]
            history = fit.present(values, Background(calendar=calendar))
            fit.call(history[0] if isinstance(history, np.ndarray) else history, horizon)
            self._fitted[key] = replace(Method.of(model.predict, self._inputs), frames=self.frames)
        return self._fitted[key]
