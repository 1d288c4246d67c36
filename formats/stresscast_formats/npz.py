"""NumPy archives, and the task-by-task layout of the arrays in them."""

import io
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.wording import excerpt
from stresscast_formats.limits import Limits
from stresscast_formats.media import NPY_SIGNATURE, decoding
from stresscast_formats.messages import fault

Arrays = dict[str, NDArray[Any]]

_BLOCK_BYTES = 4 << 20


@dataclass(frozen=True, eq=False)
class StoredArray:
    """An array in a file, of which only the header has been read."""

    shape: tuple[int, ...]
    by_column: bool
    dtype: np.dtype[Any]
    open: Callable[[], IO[bytes]]

    @property
    def size(self) -> int:
        """Its cells, where an empty axis counts as one."""
        return math.prod(max(abs(length), 1) for length in self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes of those cells."""
        return self.size * self.dtype.itemsize

    def read(self, limits: Limits) -> NDArray[Any]:
        """The whole array."""
        limits.reserve(self.nbytes)
        with decoding("npz"):
            return npy.read_array(self.open(), allow_pickle=False)

    def blocks(self, limits: Limits) -> Iterator[tuple[slice, NDArray[Any]]]:
        """A few megabytes of its rows at a time, each with their place on the first axis."""
        if self.by_column or self.nbytes <= _BLOCK_BYTES:
            yield slice(None), self.read(limits)
            return
        count, row_bytes = self.shape[0], self.nbytes // self.shape[0]
        step = max(1, _BLOCK_BYTES // row_bytes)
        limits.reserve(step * row_bytes)
        with decoding("npz"):
            _read_header(stream := self.open())
        for start in range(0, count, step):
            shape = (min(step, count - start), *self.shape[1:])
            with decoding("npz"):
                block = np.frombuffer(stream.read(shape[0] * row_bytes), self.dtype).reshape(shape)
            yield slice(start, start + step), block


def list_arrays(file: IO[bytes], limits: Limits) -> dict[str, StoredArray]:
    """The arrays of an npz file, or of an npy file under the name "data", if all of them fit."""

    def from_the_start() -> IO[bytes]:
        file.seek(0)
        return file

    with decoding("npz"):
        members: dict[str, Callable[[], IO[bytes]]] = {"data": from_the_start}
        if from_the_start().read(len(NPY_SIGNATURE)) != NPY_SIGNATURE:
            archive = zipfile.ZipFile(file)
            entries = archive.infolist()
            # zipfile expands bzip2 and LZMA without bound, and NumPy writes neither.
            if any(entry.compress_type > zipfile.ZIP_DEFLATED for entry in entries):
                raise fault("the archive is not compressed as numpy.savez_compressed does it.")
            limits.check_expansion(sum(entry.file_size for entry in entries))
            members = {excerpt(one.filename.removesuffix(".npy")): partial(archive.open, one) for one in entries}
        arrays = {name: StoredArray(*_read_header(open()), open) for name, open in members.items()}
    if pickled := [name for name, array in arrays.items() if array.dtype.hasobject]:
        raise fault("it holds pickled objects, which are never loaded. Save text with .astype(str).", column=pickled[0])
    limits.check_cells(sum(array.size for array in arrays.values()))
    limits.check_expansion(sum(array.nbytes for array in arrays.values()))
    return arrays


def read_arrays(data: bytes, limits: Limits) -> Arrays:
    """All of `list_arrays`, read whole."""
    return {name: array.read(limits) for name, array in list_arrays(io.BytesIO(data), limits).items()}


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    return read(stream)


def write_arrays(arrays: Mapping[str, Any]) -> bytes:
    """An uncompressed npz file of these arrays."""
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


def stream_arrays(arrays: Mapping[str, Any]) -> Iterator[bytes]:
    """`write_arrays` in parts. The file waits on disk, so that the arrays are not in memory twice."""
    with TemporaryFile() as file:
        np.savez(file, **arrays)
        file.seek(0)
        yield from iter(partial(file.read, _BLOCK_BYTES), b"")


def as_floats(name: str, array: NDArray[Any]) -> Floats:
    """An array that must hold numbers, as float64."""
    if array.dtype.kind not in "fiu":
        raise fault(f"it holds {excerpt(array.dtype.name)} values, not numbers.", column=name)
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(np.float64, copy=False)


def as_texts(name: str, array: NDArray[Any]) -> list[str]:
    """An array that must be a list of text."""
    if array.ndim != 1 or array.dtype.kind not in "US":
        raise fault(f"it must be a list of text, not {excerpt(array.dtype.name)} {array.shape}.", column=name)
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
