"""An ONNX model as a forecaster."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stresscast_domain.arrays import MAX_MAGNITUDE, Floats
from stresscast_domain.forecast import MAX_LEVELS, Forecast, as_level
from stresscast_domain.onnx_packages import require_onnx_packages
from stresscast_forecasters.interface import Background, Forecaster
from stresscast_forecasters.uploaded.failures import ModelFailedError
from stresscast_forecasters.uploaded.process import ModelProcess

_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}
# Series in one run where the batch axis is free, which bounds the model's working memory.
_SERIES_PER_RUN = 256
_MAX_VALUES_PER_RUN = 1 << 26


@dataclass(frozen=True)
class Signature:
    """What a model takes and gives. A size is None where its axis is free."""

    input: str
    dtype: type
    batch: int | None
    steps: int | None
    multivariate: bool
    channels: int | None
    horizon_axes: int | None  # None if the model is not told the horizon
    point: str
    levels: tuple[float, ...]

    @classmethod
    def parse(cls, described: dict[str, Any]) -> Self:
        """Read the runtime's description of a model, and refuse one that is no forecaster."""
        inputs: dict[str, Any] = dict(described["inputs"])
        horizon = inputs.pop("horizon", None)
        name = next(iter(inputs), "")
        contexts = inputs.get(name, {})
        if len(inputs) != 1 or contexts["type"] not in _TYPES or len(contexts["shape"]) not in (2, 3):
            raise ModelFailedError("signature", f"Its inputs are {described['inputs']}.")
        batch, steps, *channels = contexts["shape"]
        if 0 in contexts["shape"] or (batch or 1) * (steps or 1) * ((channels or [1])[0] or 1) > _MAX_VALUES_PER_RUN:
            raise ModelFailedError("signature", f"Its input has the shape {contexts['shape']}.")
        points = [output for output in described["outputs"] if output != "quantiles"]
        if "point" not in points and len(points) != 1:
            raise ModelFailedError("signature", f"Its outputs are {described['outputs']}, and none is 'point'.")
        return cls(
            name,
            _TYPES[contexts["type"]],
            batch,
            steps,
            bool(channels),
            channels[0] if channels else 1,
            None if horizon is None else len(horizon["shape"]),
            "point" if "point" in points else points[0],
            _parse_levels(described["levels"]) if "quantiles" in described["outputs"] else (),
        )


def _parse_levels(text: str) -> tuple[float, ...]:
    problem = f"With 'quantiles', its metadata 'levels' must be distinct levels such as '0.1,0.5,0.9', not {text!r}."
    try:
        levels = tuple(as_level(float(level)) for level in text.strip("[] ").split(","))
    except ValueError:
        raise ModelFailedError("signature", problem) from None
    if not all(0 < level < 1 for level in levels) or not len(levels) == len(set(levels)) <= MAX_LEVELS:
        raise ModelFailedError("signature", problem)
    return levels


class OnnxForecaster(Forecaster):
    """Runs a model that has passed `stresscast_formats.check_onnx`. Use it in a `with` block, or call `close`.

    `seconds` covers loading and all calls together.
    """

    def __init__(self, model: bytes, *, seconds: float = 600, memory_bytes: int = 4 << 30) -> None:
        require_onnx_packages("onnxruntime")
        self._sha256 = hashlib.sha256(model).hexdigest()
        self._process = ModelProcess(seconds, memory_bytes)
        described, _ = self._process.call({}, {"model": np.frombuffer(model, np.uint8)}, max_values=0, failure="load")
        try:
            self.signature = Signature.parse(described)
        except ModelFailedError:
            self.close()
            raise
        self._runtime = str(described["version"])
        self.horizons_are_prefixes = self.signature.horizon_axes is None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """End the model's process."""
        self._process.close()

    def provenance(self) -> dict[str, str]:
        return {"sha256": self._sha256, "onnxruntime": self._runtime, "device": "cpu"}

    def predict(self, contexts: Floats, horizon: int, background: Background | None = None) -> list[Forecast]:
        signature = self.signature
        count, steps, channels = contexts.shape
        if (signature.steps or steps) > steps or signature.channels not in (None, 1, channels):
            wanted = f"{signature.steps or 'any'} steps of {signature.channels or 'any'} channels"
            raise ModelFailedError("signature", f"It takes {wanted}, and the contexts have {steps} of {channels}.")
        rows = contexts[:, -(signature.steps or steps) :]
        if signature.channels == 1:
            rows = rows.swapaxes(1, 2).reshape(count * channels, -1, 1)
        size = signature.batch or max(_SERIES_PER_RUN // rows.shape[2], 1)
        may_be_single = background is not None and background.one_channel_suffices
        values = np.concatenate(
            [self._run(rows[start : start + size], horizon, may_be_single) for start in range(0, len(rows), size)], 1
        )
        if signature.channels == 1:
            values = values.reshape(len(values), count, channels, horizon).swapaxes(2, 3)
        if not (usable := np.abs(values) <= MAX_MAGNITUDE).all():
            at = np.unravel_index(usable.argmin(), usable.shape)
            raise ModelFailedError("values", f"It gave {values[at]:g} at lead {at[2] + 1}.", lead=int(at[2]) + 1)
        return [Forecast(values[0], dict(zip(signature.levels, values[1:], strict=True))).reduced()]

    def _run(self, rows: Floats, horizon: int, may_be_single: bool) -> Floats:
        """`[output, row, lead, channel]`, the point first, from `rows[row, step, channel]`."""
        signature = self.signature
        batch, channels = signature.batch or len(rows), rows.shape[2]
        # A fixed batch is made up with copies, which are likelier than zeros to suit the model.
        padded: np.ndarray = rows[np.arange(batch) % len(rows)].astype(signature.dtype)
        inputs = {signature.input: padded if signature.multivariate else padded[..., 0]}
        if signature.horizon_axes is not None:
            inputs["horizon"] = np.full((1,) * signature.horizon_axes, horizon, dtype=np.int64)
        last_axes: dict[str, tuple[int, ...]] = {signature.point: ()}
        if signature.levels:
            last_axes["quantiles"] = (len(signature.levels),)
        request = {"outputs": list(last_axes)}
        _, outputs = self._process.call(request, inputs, max_values=_MAX_VALUES_PER_RUN, failure="run")
        across: tuple[int, ...] = (channels,) if signature.multivariate else ()
        if may_be_single and (given := outputs[signature.point].shape[2:]) in ((), (1,)):
            across, channels = given, 1
        parts = []
        for name, last in last_axes.items():
            shape, tail = outputs[name].shape, across + last
            if len(shape) < 2 or shape[0] != batch or shape[1] < horizon or shape[2:] != tail:
                wanted = (batch, horizon, *tail)
                raise ModelFailedError("signature", f"Its output {name!r} has the shape {shape}, not {wanted}.")
            parts.append(outputs[name][: len(rows), :horizon].reshape(len(rows), horizon, channels, -1))
        return np.moveaxis(np.concatenate(parts, axis=-1, dtype=np.float64), -1, 0)
