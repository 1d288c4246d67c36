"""NumPy archives, and the task-by-task layout of the arrays in them."""

import io
import math
import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.wording import printable
from stresscast_formats.limits import Limits
from stresscast_formats.media import NPY_SIGNATURE, decoding
from stresscast_formats.messages import fault

Arrays = dict[str, NDArray[Any]]


def read_arrays(data: bytes, limits: Limits) -> Arrays:
    """The arrays of an npz file, or of an npy file under the name "data". None is read unless all of them fit."""
    with decoding("npz"):
        members: dict[str, Callable[[], IO[bytes]]] = {"data": partial(io.BytesIO, data)}
        if not data.startswith(NPY_SIGNATURE):
            archive = zipfile.ZipFile(io.BytesIO(data))
            entries = archive.infolist()
            # zipfile expands bzip2 and LZMA without bound, and NumPy writes neither.
            if any(entry.compress_type > zipfile.ZIP_DEFLATED for entry in entries):
                raise fault("the archive is not compressed as numpy.savez_compressed does it.")
            limits.check_expansion(sum(entry.file_size for entry in entries))
            members = {printable(one.filename.removesuffix(".npy")): partial(archive.open, one) for one in entries}
        sizes = [_stated_size(name, open()) for name, open in members.items()]
        limits.check_cells(sum(cells for cells, _ in sizes))
        limits.check_expansion(size := sum(size for _, size in sizes))
        limits.reserve(size)
        return {name: npy.read_array(open(), allow_pickle=False) for name, open in members.items()}


def _stated_size(name: str, stream: IO[bytes]) -> tuple[int, int]:
    """The cells and the bytes that an array's header announces."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise fault("it holds pickled objects, which are never loaded. Save text with .astype(str).", column=name)
    cells = math.prod(max(abs(length), 1) for length in shape)
    return cells, cells * dtype.itemsize


def write_arrays(arrays: Mapping[str, Any]) -> bytes:
    """An uncompressed npz file of these arrays."""
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


def as_floats(name: str, array: NDArray[Any]) -> Floats:
    """An array that must hold numbers, as float64."""
    if array.dtype.kind not in "fiu":
        raise fault(f"it holds {printable(array.dtype.name)} values, not numbers.", column=name)
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(np.float64, copy=False)


def as_texts(name: str, array: NDArray[Any]) -> list[str]:
    """An array that must be a list of text."""
    if array.ndim != 1 or array.dtype.kind not in "US":
        raise fault(f"it must be a list of text, not {printable(array.dtype.name)} {array.shape}.", column=name)
    with decoding("npz"):
        texts = array.astype(str)
        # NumPy would make broken Python strings of numbers that are not characters.
        texts.astype(texts.dtype.newbyteorder("<")).tobytes().decode("utf-32-le")
        return [text.strip() for text in texts.tolist()]


def by_task(values: Floats, channels: Integers) -> Floats:
    """`[series, step]` as `[task, step]`, or as `[task, step, channel]` with NaN for the channels a task lacks."""
    if channels.max() == 1:
        return values
    padded = np.full((len(channels), values.shape[1], channels.max()), np.nan)
    padded.transpose(0, 2, 1)[np.arange(channels.max()) < channels[:, None]] = values
    return padded


def by_series(values: Floats, channels: Integers) -> Floats:
    """The inverse of `by_task`."""
    return values if values.ndim == 2 else values.transpose(0, 2, 1)[np.arange(values.shape[2]) < channels[:, None]]
