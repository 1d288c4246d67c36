"""How large a file may become once decoded. Readers compare its declared size with these before decoding it."""

import sys
from dataclasses import dataclass

from stresscast_domain.arrays import Tasks
from stresscast_domain.errors import TooLargeError

MAX_COLUMNS = 32_768
# Each costs a millisecond or two to examine.
MAX_TEXT_COLUMNS = 4_096
# Tables of numbers shrink about tenfold. Past its first bytes, a gzip file that shrank far more is refused early.
MAX_GZIP_RATIO = 200
GZIP_RATIO_AFTER_BYTES = 64 << 20
MAX_LEVELS = 199
MAX_MODEL_BYTES = 512 << 20

_MAX_FORECAST_CELLS = 128_000_000
_MIN_FORECAST_CELLS = 1_000_000
_CELLS_PER_FORECAST_VALUE = 256
_BYTES_PER_CELL = 16


@dataclass(frozen=True)
class Limits:
    cells: int

    @classmethod
    def for_forecasts(cls, tasks: Tasks) -> "Limits":
        """Room for 256 cells (keys, quantiles, samples, other models) for each value that the batch needs."""
        cells = _CELLS_PER_FORECAST_VALUE * len(tasks.values) * sum(tasks.horizons)
        return cls(min(max(cells, _MIN_FORECAST_CELLS), _MAX_FORECAST_CELLS))

    @property
    def expanded_bytes(self) -> int:
        return _BYTES_PER_CELL * self.cells

    def check_cells(self, cells: int) -> None:
        if cells > self.cells:
            raise TooLargeError(f"The file holds {cells:,} values, and the limit here is {self.cells:,}.")

    def check_table(self, rows: int, columns: int) -> None:
        if columns > MAX_COLUMNS:
            raise TooLargeError(f"The file has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
        self.check_cells(rows * columns)

    def check_expansion(self, size: int) -> None:
        if size > self.expanded_bytes:
            raise TooLargeError(f"The file expands past the limit here, which is {self.expanded_bytes:,} bytes.")


# For what the caller's own process made, or chose to download.
NO_LIMITS = Limits(cells=sys.maxsize)
SERIES_LIMITS = Limits(cells=64_000_000)
