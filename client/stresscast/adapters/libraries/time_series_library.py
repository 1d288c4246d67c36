"""Time-Series-Library and its many forks: a module with `forward(x_enc, x_mark_enc, x_dec, x_mark_dec)`."""

import inspect
from typing import Any

import numpy as np
import torch

from stresscast.adapters.libraries.adapter import Adapter
from stresscast.adapters.libraries.panel import Panel
from stresscast.adapters.torch_modules import in_evaluation_mode, unwrapped
from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import Forecast

# The library's own defaults, for a module that does not keep these settings.
_LABEL_LEN, _FREQ, _BATCH = 48, "h", 32
# The time features of each `freq`. A feature is a pandas field, its least value and its range.
_DAYS = (("dayofweek", 0, 6), ("day", 1, 30), ("dayofyear", 1, 365))
_FEATURES = {
    "m": (("month", 1, 11),),
    "w": (("day", 1, 30), ("week", 1, 52)),
    "d": _DAYS,
    "b": _DAYS,
    "h": (("hour", 0, 23), *_DAYS),
    "t": (("minute", 0, 59), ("hour", 0, 23), *_DAYS),
    "s": (("second", 0, 59), ("minute", 0, 59), ("hour", 0, 23), *_DAYS),
}


def adapt(module: Any) -> Adapter | None:
    """The adapter for this module, or None if its second argument is not the contexts' time marks."""
    forward = unwrapped(module).forward
    names = list(inspect.signature(forward).parameters) if inspect.ismethod(forward) else []
    return TimeSeriesLibraryAdapter(module) if len(names) >= 4 and "mark" in names[1] else None


class TimeSeriesLibraryAdapter(Adapter):
    """Calls the module as the library's test loop does, with the calendar's time marks."""

    kind = "fitted"
    takes_channels = True

    def __init__(self, module: Any) -> None:
        self._module, inner = module, unwrapped(module)
        holders = (inner, getattr(inner, "configs", None), getattr(inner, "args", None))

        def setting(*names: str) -> Any:
            return next((getattr(one, name) for name in names for one in holders if hasattr(one, name)), None)

        self.lookback, self.horizon = setting("seq_len", "input_len"), setting("pred_len")
        self._label_len = _LABEL_LEN if setting("label_len") is None else setting("label_len")
        parts = {type(part).__name__: part for part in inner.modules()}
        # Pyraformer builds that embedding whatever its settings say, and is trained on fractions all the same.
        self._counts_time = "TemporalEmbedding" in parts and "Pyraformer" not in type(inner).__module__
        width = getattr(getattr(parts.get("TimeFeatureEmbedding"), "embed", None), "in_features", None)
        by_width = [freq for freq, features in _FEATURES.items() if len(features) == width]
        self._features = _FEATURES.get(by_width[0] if by_width else str(setting("freq")), _FEATURES[_FREQ])

    def forecast(self, series: Panel, horizon: int) -> Forecast:
        count, steps, channels = series.values.shape
        seen, leads = self.lookback or steps, self.horizon or horizon
        if seen > steps:
            raise InvalidInputError(
                f"The module's seq_len is {seen:,}, and contexts have {steps:,} steps. "
                f"Pass context={seen} or --context {seen}."
            )
        label = min(self._label_len, seen)
        contexts, marks = series.values[:, -seen:], self._marks(series, np.arange(steps - seen, steps + leads))
        start = np.concatenate([contexts[:, seen - label :], np.zeros((count, leads, channels))], axis=1)
        arguments = contexts, marks[:, :seen], start, marks[:, seen - label :]
        with in_evaluation_mode(self._module) as like, torch.no_grad():
            batches = zip(*(torch.split(torch.tensor(array).to(like), _BATCH) for array in arguments), strict=True)
            try:
                outputs = [self._module(*batch) for batch in batches]
            except RuntimeError as error:
                error.add_note(
                    f"It was called with seq_len={seen}, label_len={label}, pred_len={leads} and {channels} "
                    "channel(s). If it was built for other lengths, set them on it, as in model.seq_len = 96."
                )
                raise
        # With output_attention, the forecast is the first of a pair.
        return Forecast(torch.cat([out[0] if isinstance(out, tuple) else out for out in outputs])[:, -leads:])

    def _marks(self, series: Panel, steps: Any) -> Floats:
        """`[series, step, feature]`: within ±0.5, or whole numbers for an embedding that looks them up."""
        import pandas as pd

        starts, of_series = np.unique(series.starts, return_inverse=True)
        times = pd.DatetimeIndex(series.calendar.times(starts[:, None] + steps).ravel())
        if self._counts_time:
            columns = [times.month, times.day, times.dayofweek, times.hour, times.minute // 15]
        else:
            columns = [
                ((times.isocalendar().week if field == "week" else getattr(times, field)) - least) / span - 0.5
                for field, least, span in self._features
            ]
        return np.array(columns, np.float64).T.reshape(len(starts), len(steps), -1)[of_series]
