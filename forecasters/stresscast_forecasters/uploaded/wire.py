"""Messages between a worker and a model's process: a line of JSON, then the arrays' bytes. Nothing is pickled."""

import json
import math
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

_MAX_HEADER_BYTES = 1 << 20
_TYPES = ("uint8", "int32", "int64", "float16", "float32", "float64")


def send(stream: IO[bytes], header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write one message."""
    shapes = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    stream.write(json.dumps([header, shapes]).encode() + b"\n")
    stream.writelines(array.tobytes() for array in arrays.values())
    stream.flush()


def receive(stream: IO[bytes], max_values: int) -> tuple[dict[str, Any], Arrays]:
    """Raises EOFError if the other side has gone, and ValueError for an array of the wrong type or size."""
    line = stream.readline(_MAX_HEADER_BYTES)
    if not line.endswith(b"\n"):
        raise EOFError
    header, shapes = json.loads(line)
    arrays = {}
    for name, (kind, shape) in shapes.items():
        if kind not in _TYPES or not 0 <= math.prod(shape) <= max_values:
            raise ValueError(f"The output {name!r} is {kind} with the shape {tuple(shape)}.")
        size = math.prod(shape) * np.dtype(kind).itemsize
        if len(data := stream.read(size)) < size:
            raise EOFError
        arrays[name] = np.frombuffer(data, kind).reshape(shape)
    return header, arrays
