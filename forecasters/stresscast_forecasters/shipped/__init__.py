"""The neural references' forecasts that ship in this package, and need no torch.

Each reference has two files in `data`. `NAME.json` is its `Description`. `NAME.npz` holds the tasks' `ids`, their
contexts' `signatures`, and for each horizon H `point_H` [run, task, lead] and, if there are levels, `quantiles_H`
[run, level, task, lead]. Forecasts are in single precision, in which the networks compute them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stresscast_domain.arrays import Floats, Forecasts, Tasks
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import Forecast, Quantiles
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_domain.references import stem_of
from stresscast_forecasters.interface import Background, Forecaster

SUITE = "discovery"
FOLDER = Path(__file__).with_name("data")

# Another processor draws the same contexts only to within rounding.
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Description:
    """What reports and leaderboards say of shipped forecasts, and how they were made."""

    name: str  # with the settings that reduce it, as in dlinear@seeds=1
    protocol: ModelProtocol
    point: PointKind
    reduction: str | None
    levels: tuple[float, ...]
    horizons: tuple[int, ...]  # the longest alone if the others are its start
    runs: int
    provenance: Mapping[str, str]


class ShippedForecaster(Forecaster):
    """Looks up what a reference forecast from each context, and refuses a context that it never saw."""

    isolates_contexts = True

    def __init__(self, description_file: Path) -> None:
        self.description = msgspec.json.decode(description_file.read_bytes(), type=Description)
        self.horizons_are_prefixes = len(self.description.horizons) == 1
        self.runs = self.description.runs
        self._file = description_file.with_suffix(".npz")
        with np.load(self._file) as arrays:
            self._rows = {task: row for row, task in enumerate(arrays["ids"].tolist())}
            self._signatures: Floats = arrays["signatures"]

    def covers(self, tasks: Tasks) -> bool:
        """Whether it was made for all these very tasks. An id stands for a suite's definition, a seed and an origin."""
        if not all(task in self._rows for task in tasks.ids):
            return False
        own = self._signatures[[self._rows[task] for task in tasks.ids]]
        return bool(np.abs(own - _signatures(tasks.values)).max() <= _TOLERANCE)

    def predict(self, contexts: Floats, horizon: int, background: Background) -> list[Forecast]:
        gaps = np.abs(_signatures(contexts[..., 0]).T[:, :, None] - self._signatures.T[:, None]).max(axis=0)
        if horizon not in self.description.horizons or not gaps.min(axis=1).max() <= _TOLERANCE:
            raise InvalidInputError(f"The shipped forecasts of {self.description.name} are for other tasks than these.")
        rows, levels = gaps.argmin(axis=1), self.description.levels
        with np.load(self._file) as arrays:
            points = arrays[f"point_{horizon}"][:, rows]
            if not levels:
                return [Forecast(point) for point in points]
            quantiles = arrays[f"quantiles_{horizon}"][:, :, rows]
        return [Forecast(point, Quantiles(levels, own)) for point, own in zip(points, quantiles, strict=True)]

    def provenance(self) -> dict[str, str]:
        return dict(self.description.provenance)


@cache
def read_shipped(folder: Path = FOLDER) -> Mapping[str, ShippedForecaster]:
    """All the forecasters in a folder, by name."""
    found = map(ShippedForecaster, sorted(folder.glob("*.json"), key=lambda file: file.stem))
    return {forecaster.description.name: forecaster for forecaster in found}


def shipped_for(tasks: Tasks) -> dict[str, ShippedForecaster]:
    """The forecasters that cover these tasks, by name."""
    return {name: forecaster for name, forecaster in read_shipped().items() if forecaster.covers(tasks)}


def write_shipped(folder: Path, description: Description, runs: Sequence[Forecasts], tasks: Tasks) -> Path:
    """Write a reference's two files for tasks of one channel, and return the path of its forecasts."""
    arrays: dict[str, Any] = {"ids": np.array(tasks.ids), "signatures": _signatures(tasks.values)}
    for horizon in description.horizons:
        arrays[f"point_{horizon}"] = np.array([run.point(horizon) for run in runs], np.float32)
        if description.levels:
            arrays[f"quantiles_{horizon}"] = np.array([run.quantile(horizon) for run in runs], np.float32)
    file = folder / f"{stem_of(description.name)}.npz"
    np.savez(file, **arrays)
    file.with_suffix(".json").write_bytes(msgspec.json.format(msgspec.json.encode(description)) + b"\n")
    return file


def _signatures(contexts: Floats) -> Floats:
    """`[context, 3]`: the mean, deviation and last value, which tell drawn contexts apart."""
    return np.stack([contexts.mean(axis=1), contexts.std(axis=1), contexts[:, -1]], axis=1)
