"""sktime: any forecaster."""

from typing import Any, Self

import numpy as np
import pandas as pd

from stresscast.adapters.libraries.adapter import Adapter, Kind
from stresscast.adapters.libraries.panel import Panel
from stresscast_domain.forecast import DECILES, Forecast


def adapt(model: Any) -> Adapter:
    """The adapter for this object."""
    return SktimeAdapter(model)


class SktimeAdapter(Adapter):
    """Fits a clone on each series. A global model is first pretrained, and its clones keep what it learnt then."""

    kind: Kind = "local"
    per_series = True

    def __init__(self, model: Any) -> None:
        self._model, tags = model.clone(), model.get_tags()
        self._has_quantiles = tags["capability:pred_int"]
        self.takes_channels = tags.get("capability:multivariate", False)
        if "foundation_model" in tags.get("category", ()):
            self.kind = "pretrained"
        elif tags.get("capability:pretrain"):
            self.needs_fit = self._model.state != "pretrained"
            self.kind = "global" if self.needs_fit else "fitted"

    def fit(self, series: Panel, horizon: int) -> Self:
        fitted = type(self)(self._model)
        fitted._model.pretrain(pd.concat(dict(enumerate(_frames(series)))), fh=np.arange(1, horizon + 1))
        return fitted

    def forecast(self, series: Panel, horizon: int) -> Forecast:
        points, quantiles = [], []
        for frame in _frames(series):
            model = self._model.clone().fit(frame, fh=np.arange(1, horizon + 1))
            points.append(model.predict().to_numpy(float))
            if self._has_quantiles:
                # Its columns are by channel, then by level.
                quantiles.append(model.predict_quantiles(alpha=list(DECILES)).to_numpy(float))
        if not quantiles:
            return Forecast(np.stack(points))
        by_level = np.moveaxis(np.reshape(quantiles, (len(points), horizon, -1, len(DECILES))), -1, 0)
        return Forecast(np.stack(points), dict(zip(DECILES, by_level, strict=True)))


def _frames(series: Panel) -> list[Any]:
    names = [f"y{channel}" for channel in range(series.values.shape[2])]
    return [
        pd.DataFrame(values, index.copy(), names) for values, index in zip(series.values, series.periods(), strict=True)
    ]
