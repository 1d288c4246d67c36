"""A table from a file or from a data frame in memory."""

import io
import zipfile
from typing import Any

import polars as pl

from stresscast_formats.limits import Limits
from stresscast_formats.media import Format
from stresscast_formats.messages import fault
from stresscast_formats.naming import unique_names
from stresscast_formats.tables import confined
from stresscast_formats.tables.delimited import read_delimited
from stresscast_formats.tables.parquet import read_parquet
from stresscast_formats.tables.table import Table, settle


def read_table(data: bytes, format: Format, limits: Limits, sheet: str | None) -> Table:
    """Call this under `media.decoding`."""
    if format == "parquet":
        return from_frame(read_parquet(data, limits))
    if format == "xlsx":
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            limits.check_expansion(size := sum(member.file_size for member in archive.infolist()))
        limits.reserve(4 * size)
        with confined.converting("xlsx", data, limits, sheet) as (text, notes):
            return read_delimited(text.read_bytes(), limits, notes, separator=",")
    return read_delimited(data, limits, [])


def from_frame(frame: Any) -> Table:
    """`frame` is from polars or pandas."""
    if not isinstance(frame, pl.DataFrame):
        frame = _from_pandas(frame)
    names = unique_names(frame.columns)
    return settle(pl.DataFrame([column.alias(name) for column, name in zip(frame, names, strict=True)]), [])


def _from_pandas(frame: Any) -> pl.DataFrame:
    """The index counts as columns, unless it only numbers the rows."""
    if not hasattr(frame, "reset_index"):
        raise fault(f"expected a pandas or polars data frame, not {type(frame).__name__}.")
    frame = frame.to_frame() if frame.ndim == 1 else frame
    is_counter = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    frame = frame.reset_index(drop=is_counter, allow_duplicates=True)
    names = ("_".join(map(str, name)).strip("_") if isinstance(name, tuple) else str(name) for name in frame.columns)
    frame = frame.set_axis(unique_names(names), axis="columns")
    periods = {name: column.dt.start_time for name, column in frame.items() if column.dtype.name.startswith("period")}
    return pl.DataFrame(pl.from_pandas(frame.assign(**periods)))
