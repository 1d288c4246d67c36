"""Forecast with pretrained weights as they are."""

import hashlib
import threading
from collections import OrderedDict
from weakref import WeakValueDictionary

import numpy as np
import torch

from stresscast_domain.arrays import Floats
from stresscast_domain.layout import PointKind
from stresscast_forecasters.foundation.loading import Source
from stresscast_forecasters.foundation.network import MEAN_ROW, MEDIAN_ROW, Network
from stresscast_forecasters.interface import Forecaster, Prediction, TrainingHistories

# Enough for the discovery grid ten times over.
REMEMBERED_BYTES = 64 * 2**20
GPU_BATCH_FACTOR = 16


class LoadedModel:
    """A model's frozen networks and their latest forecasts, shared by its median and mean entries.

    Each distinct context is forecast once: mechanisms often share an arm, and the second entry costs nothing.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.networks = {copy: source.build(copy, frozen=True) for copy in (source.copy, source.long_copy) if copy}
        self._remembered: OrderedDict[tuple[bytes, int, int], Floats] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def rows(self, contexts: Floats, horizon: int) -> Floats:
        keys = [(hashlib.sha256(context.tobytes()).digest(), context.shape[1], horizon) for context in contexts]
        with self._lock:
            if new := {key: position for position, key in enumerate(keys) if key not in self._remembered}:
                network = self.networks[self.source.copy_for(horizon)]
                rows = forecast_rows(network, contexts[list(new.values())], horizon, self.source.device)
                self._remembered.update(zip(new, map(np.copy, rows), strict=True))
                self._bytes += rows.nbytes
            result = np.stack([self._remembered[key] for key in keys])
            while self._bytes > REMEMBERED_BYTES:
                self._bytes -= self._remembered.popitem(last=False)[1].nbytes
        return result

    def forget(self) -> None:
        with self._lock:
            self._remembered.clear()
            self._bytes = 0


# Whoever holds the forecasters decides how long their weights stay in memory.
_LOADED: WeakValueDictionary[Source, LoadedModel] = WeakValueDictionary()


class FrozenForecaster(Forecaster):
    isolates_contexts = True

    def __init__(self, source: Source, point: PointKind) -> None:
        self.loaded = _LOADED[source] = _LOADED.get(source) or LoadedModel(source)
        self.point = point
        network = self.loaded.networks[source.copy]
        self.levels = network.levels
        self.horizons_are_prefixes = network.horizons_are_prefixes and source.long_copy is None
        self.piece_size = source.model.piece_size

    def predict(self, contexts: Floats, horizon: int, histories: TrainingHistories | None) -> list[Prediction]:
        return [as_prediction(self.loaded.rows(contexts, horizon), self.levels, self.point)]

    def provenance(self) -> dict[str, str]:
        return self.loaded.source.provenance()


def forecast_rows(network: Network, contexts: Floats, horizon: int, device: torch.device) -> Floats:
    """`[context, channel, row, lead]` from `contexts[context, step, channel]`, a batch at a time."""
    series = network.batch_series * (GPU_BATCH_FACTOR if device.type == "cuda" else 1)
    by_channel = torch.tensor(np.ascontiguousarray(contexts.swapaxes(1, 2)), dtype=torch.float64)
    batches = torch.split(by_channel, max(1, series // contexts.shape[2]))
    with torch.inference_mode():
        return torch.cat([network.forecast(batch.to(device), horizon).cpu() for batch in batches]).numpy()


def as_prediction(rows: Floats, levels: tuple[float, ...], point: PointKind) -> Prediction:
    by_row = rows.transpose(2, 0, 3, 1)
    return Prediction(by_row[MEDIAN_ROW if point == "median" else MEAN_ROW], levels, by_row[1:] if levels else None)
