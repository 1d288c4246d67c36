"""A table from a file or from a data frame in memory."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
import pyarrow as pa

from stresscast_formats.confined import call_confined
from stresscast_formats.limits import Limits
from stresscast_formats.media import Format
from stresscast_formats.messages import fault
from stresscast_formats.naming import unique_names
from stresscast_formats.tables import conversion
from stresscast_formats.tables.delimited import read_delimited
from stresscast_formats.tables.table import Table, settle


def read_table(
    data: Any, format: Format | None, limits: Limits, sheet: str | None, notes: list[str], marks: Sequence[str] = ()
) -> Table:
    """A file's bytes, or a polars or pandas frame if there is no `format`. Call this under `media.decoding`.

    `marks` are further texts that stand for a missing value.
    """
    if format == "csv":
        return read_delimited(data, limits, notes, marks)
    if format == "xlsx":
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            limits.check_expansion(size := sum(member.file_size for member in archive.infolist()))
        limits.reserve(4 * size)
        with TemporaryDirectory() as folder:
            notes += call_confined("xlsx", conversion.sheet_to_csv, data, limits, text := Path(folder, "csv"), sheet)
            return read_delimited(text.read_bytes(), limits, notes, marks, separator=",")
    frame = read_parquet(data, limits) if format else data
    frame = frame if isinstance(frame, pl.DataFrame) else conversion.from_pandas(frame)
    columns = [column.alias(name) for column, name in zip(frame, unique_names(frame.columns), strict=True)]
    return settle(pl.DataFrame(columns), notes, marks)


def read_parquet(data: bytes, limits: Limits) -> pl.DataFrame:
    """An untrusted file is decoded in a confined process, since its headers can understate any size."""
    if not data.endswith(b"PAR1"):
        raise fault("the Parquet file is cut short or encrypted.")
    if limits.trusted:
        return conversion.decode_parquet(data, limits)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        call_confined("parquet", conversion.parquet_to_arrow, data, limits, arrow := Path(folder, "arrow"))
        # Mapped, so that the child's output is the table's memory.
        return pl.DataFrame(pl.from_arrow(pa.ipc.open_file(pa.memory_map(str(arrow))).read_all(), rechunk=False))
