"""neuralforecast: a `NeuralForecast`, or one of its models."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
import torch
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MAE

from stresscast.adapters.libraries.adapter import Adapter, require_one_model
from stresscast.adapters.libraries.nixtla import COLUMNS, read_frame
from stresscast.adapters.libraries.panel import Panel
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import DECILES, Forecast


def adapt(model: Any) -> Adapter:
    """The adapter for this object."""
    with _DetachedCopies():
        holder = deepcopy(model) if isinstance(model, NeuralForecast) else NeuralForecast([model], freq=1)
    require_one_model(holder, [repr(one) for one in holder.models])
    return NeuralForecastAdapter(holder)


class _DetachedCopies(torch.overrides.TorchFunctionMode):
    """Lets `deepcopy` copy a computed tensor, such as the one that a distribution loss keeps from training."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})


class NeuralForecastAdapter(Adapter):
    """Forecasts new series with `predict(df)`. Its networks never read dates, so their series count steps."""

    def __init__(self, holder: Any) -> None:
        (network,) = holder.models
        self._holder, holder.freq = holder, 1
        self.name, self.horizon = repr(network), network.h
        self.needs_fit = not holder._fitted
        self.kind = "global" if self.needs_fit else "fitted"
        self.takes_channels = network.MULTIVARIATE
        self.point = "median" if isinstance(network.loss, MAE) else None
        # Lightning would draw a bar for every call, and write logs into the working folder.
        settings = getattr(network, "trainer_kwargs", {})
        settings.update(enable_progress_bar=False, enable_model_summary=False, logger=settings.get("logger", False))

    def fit(self, series: Panel, horizon: int) -> Self:
        fitted, (network,) = deepcopy(self), self._holder.models
        frame = self._end_to_end(series) if self._is_multivariate(series) else series.long_frame(COLUMNS, dated=False)
        fitted._holder.fit(frame, val_size=network.h if network.early_stop_patience_steps > 0 else 0)
        return fitted

    def forecast(self, series: Panel, horizon: int) -> Forecast:
        if not self._is_multivariate(series):
            return self._forecast(series)
        one_by_one = (Panel(values[None], series.calendar, series.starts[:1]) for values in series.values)
        forecasts = [self._forecast(context.by_channel()) for context in one_by_one]
        joined = Forecast.combine(forecasts, lambda arrays: np.stack(arrays).swapaxes(1, 2))
        return Forecast(None, joined.quantiles) if forecasts[0].point is None else joined

    def _forecast(self, series: Panel) -> Forecast:
        holder = self._holder
        frame = series.long_frame((holder.id_col, holder.time_col, holder.target_col), dated=False)
        gives_any_quantile = hasattr(holder.models[0].loss, "update_quantile")
        predicted = holder.predict(frame, quantiles=list(DECILES) if gives_any_quantile else None)
        return read_frame(predicted.iloc[:, 2:], str(self.name), len(series.values))

    def _is_multivariate(self, series: Panel) -> bool:
        """Whether the network reads all series of a frame as one task's channels."""
        network, channels = self._holder.models[0], series.values.shape[2]
        # An Auto model has no n_series until it has chosen its network.
        if network.MULTIVARIATE and (own := getattr(network, "n_series", channels)) != channels:
            raise InvalidInputError(
                f"{self.name} is built with n_series={own}, and these tasks need n_series={channels}."
            )
        return bool(network.MULTIVARIATE)

    def _end_to_end(self, series: Panel) -> Any:
        """One series for each channel, with a masked stretch between histories that no window can bridge."""
        network = self._holder.models[0]
        between = getattr(network, "input_size", series.values.shape[1]) + network.h
        padded = np.pad(series.values, ((0, 0), (between, 0), (0, 0)), constant_values=np.nan)
        joined = Panel(np.concatenate(padded)[None, between:], series.calendar, series.starts[:1])
        frame = joined.by_channel().long_frame(COLUMNS, dated=False)
        return frame.assign(available_mask=frame.y.notna().astype(float)).fillna(0.0)
