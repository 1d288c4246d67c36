"""Chronos: a pipeline of any generation."""

import inspect
from typing import Any

import torch
from chronos import ForecastType

from stresscast.adapters.libraries.adapter import Adapter
from stresscast.adapters.libraries.panel import Panel
from stresscast_domain.forecast import DECILES, Forecast


def adapt(model: Any) -> Adapter:
    """The adapter for this object."""
    return ChronosAdapter(model)


class ChronosAdapter(Adapter):
    """Calls `predict_quantiles`, and never lets one context inform another's forecast."""

    kind = "pretrained"

    def __init__(self, pipeline: Any) -> None:
        self._pipeline = pipeline
        # From Chronos-2 on, a pipeline takes channels, and forecasts all leads together.
        self._is_joint = self.takes_channels = "cross_learning" in inspect.signature(pipeline.predict).parameters
        self.horizons_are_prefixes = not self._is_joint
        self.point = "mean" if pipeline.forecast_type is ForecastType.SAMPLES else "median"

    def forecast(self, series: Panel, horizon: int) -> Forecast:
        contexts, levels = torch.from_numpy(series.values).swapaxes(1, 2), list(DECILES)
        if self._is_joint:
            outputs = self._pipeline.predict_quantiles(contexts, horizon, levels, cross_learning=False)
            quantiles, point = (torch.stack(rows).swapaxes(1, 2) for rows in outputs)
        else:
            quantiles, point = self._pipeline.predict_quantiles(contexts[:, 0], horizon, levels)
        return Forecast(point, dict(zip(DECILES, quantiles.unbind(-1), strict=True)))
