"""A trained, calibrated supported model: it forecasts in the series' own units, and is saved as plain arrays."""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from stresscast_channels.measures.predictors import windows_per_call
from stresscast_channels.neural.adapter import SupportedNetwork
from stresscast_channels.neural.calibration import CALIBRATIONS
from stresscast_channels.neural.trainer import initialising
from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import Forecast
from stresscast_domain.study import Calibration
from stresscast_domain.study_settings import MAX_CHANNELS, MAX_STEPS
from stresscast_forecasters.interface import Background, Forecaster
from stresscast_forecasters.trained.configs import PatchTSTConfig, Shape
from stresscast_forecasters.trained.devices import best_device
from stresscast_forecasters.trained.networks.patchtst import PatchTST

_FORMAT = "stresscast-supported-model-1"
_WEIGHT = "weight."
_LARGEST_SHAPE = Shape(MAX_STEPS, MAX_STEPS, MAX_CHANNELS)
_LARGEST_SIZES = {"width": 512, "feedforward": 1024, "layers": 6}


class SupportedModel(Forecaster):
    """`names`, `centre` and `scale` cover every column of the series; the network reads only `columns`."""

    isolates_contexts = True
    horizons_are_prefixes = True

    def __init__(
        self,
        network: SupportedNetwork,
        alphas: Mapping[Calibration, Floats],
        names: Sequence[str],
        columns: Integers,
        centre: Floats,
        scale: Floats,
    ) -> None:
        self.network = network.eval()
        self.alphas = dict(alphas)
        self.names = tuple(names)
        self.lookback, self.horizon, _ = network.shape
        self._columns, self._centre, self._scale = columns, centre, scale

    def forecast(self, contexts: ArrayLike, alpha: Calibration | float = "cross-fitted") -> Floats:
        """`[..., lead, channel]` from `contexts[..., step, channel]`, of which the last `lookback` steps are read.

        `alpha` names a calibration, or is a number from 0, the frozen forecast, to 1. A channel that was constant in
        training keeps its last value.
        """
        values = self._checked(contexts)
        flat = values.reshape(-1, *values.shape[-2:])
        centre, scale = self._centre[self._columns], self._scale[self._columns]
        scaled = torch.from_numpy(((flat[..., self._columns] - centre) / scale).astype(np.float32))
        device = self.network.head.weight.device
        alphas = torch.from_numpy(self._alphas(alpha)).float().to(device)
        batches = []
        with torch.no_grad():
            for batch in scaled.split(windows_per_call(*self.network.shape)):  # type: ignore[no-untyped-call]
                frozen, correction = self.network.parts(self.network.features(batch.to(device), None))
                batches.append(torch.where(alphas == 0, frozen, frozen + alphas * correction).cpu())
        forecasts = np.repeat(flat[:, -1:], self.horizon, axis=1)
        forecasts[..., self._columns] = torch.cat(batches).numpy() * scale + centre
        return forecasts.reshape(*values.shape[:-2], self.horizon, -1)

    def predict(self, contexts: Floats, horizon: int, background: Background) -> list[Forecast]:
        if horizon > self.horizon:
            raise InvalidInputError(f"This model forecasts at most {self.horizon} leads; got {horizon}.")
        return [Forecast(self.forecast(contexts)[:, :horizon])]

    def to_bytes(self) -> bytes:
        """An `.npz` of numbers and one JSON text."""
        header = {
            "format": _FORMAT,
            "shape": self.network.shape,
            "config": asdict(self.network.base.config),
            "names": self.names,
        }
        arrays = {_WEIGHT + name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}
        file = io.BytesIO()
        np.savez(
            file,
            header=json.dumps(header),
            alphas=np.stack([self.alphas[name] for name in CALIBRATIONS]),
            columns=self._columns,
            units=np.stack([self._centre, self._scale]),
            **arrays,
        )
        return file.getvalue()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to a file that `stresscast.load_supported_model` reads."""
        Path(path).write_bytes(self.to_bytes())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read what `to_bytes` wrote. Nothing is unpickled."""
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                # Saved models are never compressed, so none can unpack to more than its own size.
                _require(sum(member.file_size for member in archive.infolist()) <= len(data))
            with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
                return cls._from_arrays(arrays)
        except (
            zipfile.BadZipFile,
            ValueError,
            KeyError,
            TypeError,
            ArithmeticError,
            RuntimeError,
            MemoryError,
        ) as error:
            raise InvalidInputError("This is not a supported model saved by Stresscast, or it is damaged.") from error

    @classmethod
    def _from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        header = json.loads(str(arrays["header"]))
        _require(header["format"] == _FORMAT)
        shape, config, names = Shape(*header["shape"]), PatchTSTConfig(**header["config"]), header["names"]
        _require(all(0 < size <= most for size, most in zip(shape, _LARGEST_SHAPE, strict=True)))
        _require(all(0 < getattr(config, size) <= most for size, most in _LARGEST_SIZES.items()))
        _require((config.patch, config.stride) == (PatchTSTConfig.patch, PatchTSTConfig.stride))
        alphas, columns, (centre, scale) = arrays["alphas"], arrays["columns"], arrays["units"]
        _require(alphas.shape == (len(CALIBRATIONS), shape.channels) and columns.shape == (shape.channels,))
        _require(len(centre) == len(names) and set(columns.tolist()) <= set(range(len(names))))
        with initialising(0):
            network = SupportedNetwork(PatchTST(shape, config))
        network.load_state_dict({name: torch.from_numpy(arrays[_WEIGHT + name]) for name in network.state_dict()})
        calibrated = dict(zip(CALIBRATIONS, alphas, strict=True))
        return cls(network.to(best_device()), calibrated, names, columns, centre, scale)

    def _alphas(self, alpha: Calibration | float) -> Floats:
        if isinstance(alpha, str) and alpha in self.alphas:
            return self.alphas[alpha]
        if isinstance(alpha, str) or not 0 <= alpha <= 1:
            raise InvalidInputError(f"alpha must be from 0 to 1, or one of {', '.join(CALIBRATIONS)}; got {alpha!r}.")
        return np.full(len(self._columns), float(alpha))

    def _checked(self, contexts: ArrayLike) -> Floats:
        wanted = f"Contexts must be numbers [..., step, channel] with at least {self.lookback} steps"
        try:
            values = np.asarray(contexts, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise InvalidInputError(f"{wanted}; got other things than numbers, such as timestamps.") from error
        if (
            values.ndim < 2
            or not values.size
            or values.shape[-2] < self.lookback
            or values.shape[-1] != len(self.names)
        ):
            raise InvalidInputError(f"{wanted} and {len(self.names)} channels; got the shape {values.shape}.")
        if not np.isfinite(recent := values[..., -self.lookback :, :]).all():
            raise InvalidInputError(f"The last {self.lookback} steps of every context must be finite.")
        return recent


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError("The file's parts do not fit together.")
