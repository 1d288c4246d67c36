"""Forecast with pretrained weights as they are."""

import hashlib
import threading
from weakref import WeakValueDictionary

import numpy as np
import torch
from cachetools import LRUCache

from stresscast_domain.arrays import Floats
from stresscast_domain.forecast import Forecast, Quantiles
from stresscast_domain.layout import PointKind
from stresscast_forecasters.foundation.loading import Source
from stresscast_forecasters.foundation.network import MEAN_ROW, MEDIAN_ROW, FoundationNetwork
from stresscast_forecasters.interface import Background, Forecaster

# Enough for the discovery grid ten times over.
REMEMBERED_BYTES = 64 * 2**20
GPU_BATCH_FACTOR = 16


class LoadedModel:
    """A model's frozen networks and their latest forecasts, shared by its median and mean forecasters.

    Each distinct context is forecast once: mechanisms often share an arm, and the second forecaster costs nothing.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.networks = {copy: source.build(copy, frozen=True) for copy in (source.copy, source.long_copy) if copy}
        self.remembered: LRUCache[tuple[bytes, int, int], Floats] = LRUCache(REMEMBERED_BYTES, lambda rows: rows.nbytes)
        self._lock = threading.Lock()

    def rows(self, contexts: Floats, horizon: int) -> Floats:
        """What `forecast_rows` gives, computed only for contexts that are not remembered."""
        keys = [(hashlib.sha256(context.tobytes()).digest(), context.shape[1], horizon) for context in contexts]
        with self._lock:
            found = {key: self.remembered[key] for key in keys if key in self.remembered}
            if new := {key: position for position, key in enumerate(keys) if key not in found}:
                network = self.networks[self.source.copy_for(horizon)]
                rows = forecast_rows(network, contexts[list(new.values())], horizon, self.source.device)
                found.update(zip(new, map(np.copy, rows), strict=True))
                # The cache refuses a value that is larger than itself.
                if rows[0].nbytes <= self.remembered.maxsize:
                    self.remembered.update((key, found[key]) for key in new)
        return np.stack([found[key] for key in keys])


# Whoever holds the forecasters decides how long their weights stay in memory.
_LOADED: WeakValueDictionary[Source, LoadedModel] = WeakValueDictionary()


class FrozenForecaster(Forecaster):
    """Forecasts with a family's pretrained weights, and gives the median or the mean as its point."""

    isolates_contexts = True

    def __init__(self, source: Source, point: PointKind) -> None:
        self.loaded = _LOADED[source] = _LOADED.get(source) or LoadedModel(source)
        self.point = point
        network = self.loaded.networks[source.copy]
        self.levels = network.levels
        self.horizons_are_prefixes = network.horizons_are_prefixes and source.long_copy is None
        self.piece_size = source.family.piece_size

    def predict(self, contexts: Floats, horizon: int, background: Background) -> list[Forecast]:
        return [as_forecast(self.loaded.rows(contexts, horizon), self.levels, self.point)]

    def provenance(self) -> dict[str, str]:
        return self.loaded.source.provenance()


def forecast_rows(network: FoundationNetwork, contexts: Floats, horizon: int, device: torch.device) -> Floats:
    """`[context, channel, row, lead]` from `contexts[context, step, channel]`, a batch at a time."""
    series = network.batch_series * (GPU_BATCH_FACTOR if device.type == "cuda" else 1)
    by_channel = torch.tensor(np.ascontiguousarray(contexts.swapaxes(1, 2)), dtype=torch.float64)
    batches = torch.split(by_channel, max(1, series // contexts.shape[2]))
    with torch.inference_mode():
        return torch.cat([network.forecast(batch.to(device), horizon).cpu() for batch in batches]).numpy()


def as_forecast(rows: Floats, levels: tuple[float, ...], point: PointKind) -> Forecast:
    """The forecast in `forecast_rows`' result, with the median or the mean as its point."""
    by_row = rows.transpose(2, 0, 3, 1)
    return Forecast(
        by_row[MEDIAN_ROW if point == "median" else MEAN_ROW], Quantiles(levels, by_row[1:]) if levels else None
    )
