"""How large a file may become once decoded. Readers compare its declared size with these before decoding it."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from stresscast_domain.arrays import Tasks
from stresscast_domain.errors import TooLargeError

MAX_COLUMNS = 32_768
# Each costs a millisecond or two to examine.
MAX_TEXT_COLUMNS = 4_096
MAX_MODEL_BYTES = 512 << 20

_MIN_CELLS = 1_000_000
_CELLS_PER_FILE_BYTE = 25
_BYTES_PER_CELL = 16

# Told how many more bytes of memory a reader is about to need. It may wait, or refuse with a `StresscastError`.
Reserve = Callable[[int], None]


def reserve_nothing(size: int) -> None:
    """The `Reserve` of a caller that does not bound its memory."""


@dataclass(frozen=True)
class Limits:
    cells: int
    reserve: Reserve = reserve_nothing
    cure: str = ""  # what a refusal advises
    trusted: bool = False  # whether the file is the caller's own

    @classmethod
    def for_forecasts(cls, tasks: Tasks, size: int, reserve: Reserve = reserve_nothing, trusted: bool = False) -> Self:
        """Room for 16 to 256 cells (keys, quantiles, samples, other models) for each value that the batch needs."""
        needed = len(tasks.values) * sum(tasks.horizons)
        most = min(256 * needed, 128_000_000)
        return cls._for_file(size, 16 * needed, most, reserve, trusted, "quantiles or samples")

    @classmethod
    def for_series(cls, size: int, reserve: Reserve, trusted: bool) -> Self:
        """The limits for a file of series that has `size` bytes."""
        return cls._for_file(size, 0, 64_000_000, reserve, trusted, "rows or channels")

    @classmethod
    def _for_file(cls, size: int, least: int, most: int, reserve: Reserve, trusted: bool, parts: str) -> Self:
        """Between `least` and `most` cells, as far as the file's `size` in bytes justifies them."""
        justified = most if trusted else max(least, _CELLS_PER_FILE_BYTE * size)
        cure = f" Send fewer {parts}"
        if justified < most:
            cure += f", or save it uncompressed: a file may hold {_CELLS_PER_FILE_BYTE} values for each of its bytes"
        return cls(max(min(justified, most), _MIN_CELLS), reserve, f"{cure}.", trusted)

    def check_cells(self, cells: int) -> None:
        """Refuse too many values."""
        if cells > self.cells:
            raise TooLargeError(f"The file holds {cells:,} values, and the limit here is {self.cells:,}.{self.cure}")

    def check_table(self, rows: int, columns: int) -> None:
        """Refuse a table that is too wide or too large."""
        if columns > MAX_COLUMNS:
            raise TooLargeError(f"The file has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
        self.check_cells(rows * columns)

    def check_expansion(self, size: int) -> None:
        """Refuse a file that unpacks to too many bytes."""
        if size > (most := _BYTES_PER_CELL * self.cells):
            raise TooLargeError(f"The file expands past the limit here, which is {most:,} bytes.{self.cure}")


# For what the caller's own process made, or chose to download.
NO_LIMITS = Limits(cells=sys.maxsize)
