"""Parquet, decoded in a confined process: 15 million zeros fit in 64 kB, and a header can understate any size."""

import polars as pl
import pyarrow as pa

from stresscast_formats.limits import Limits
from stresscast_formats.messages import fault
from stresscast_formats.tables import confined


def read_parquet(data: bytes, limits: Limits) -> pl.DataFrame:
    """Decode a Parquet file, or refuse it if it is damaged or expands past `limits`."""
    if not data.endswith(b"PAR1") or len(data) - 8 - int.from_bytes(data[-8:-4], "little") < 4:
        raise fault("the Parquet file is cut short or encrypted.")
    with confined.converting("parquet", data, limits) as (arrow, _):
        # Mapped, so that the child's output is the table's memory.
        return pl.DataFrame(pl.from_arrow(pa.ipc.open_file(pa.memory_map(str(arrow))).read_all(), rechunk=False))
