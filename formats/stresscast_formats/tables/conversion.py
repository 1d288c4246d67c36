"""Parquet files, workbooks and pandas frames, turned into what polars reads."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from stresscast_formats.limits import Limits
from stresscast_formats.messages import fault, quoted, quoted_list
from stresscast_formats.naming import unique_names


def decode_parquet(data: bytes, limits: Limits) -> pl.DataFrame:
    """A Parquet file's table, within the limits."""
    # An honest footer gets the file refused at once, and with its size. The process's limits see to the rest.
    footer = pq.read_metadata(io.BytesIO(data))
    limits.check_table(footer.num_rows, footer.num_columns)
    groups = map(footer.row_group, range(footer.num_row_groups))
    chunks = [group.column(column) for group in groups for column in range(footer.num_columns)]
    limits.check_cells(cells := sum(chunk.num_values for chunk in chunks))
    limits.check_expansion(size := sum(chunk.total_uncompressed_size for chunk in chunks))
    limits.reserve(10 * cells + size)
    if b'"period[' in (footer.metadata or {}).get(b"pandas", b""):
        import pandas as pd

        frame = from_pandas(pd.read_parquet(io.BytesIO(data)))
    else:
        frame = pl.read_parquet(data)
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    limits.check_expansion(int(frame.estimated_size()))
    leaves = [leaf for column in frame for leaf in _leaves(column)]
    limits.check_cells(sum(map(len, leaves)))
    # A dictionary's long text costs nothing until each row's copy is made.
    texts = [leaf.cast(pl.Binary) for leaf in leaves if leaf.dtype in (pl.String, pl.Binary)]
    limits.check_expansion(length := sum(int(text.bin.size().cast(pl.Int64).sum()) for text in texts))
    limits.reserve(length)
    return frame


def parquet_to_arrow(data: bytes, limits: Limits, target: Path) -> None:
    """Save a Parquet file's table as an Arrow file."""
    decode_parquet(data, limits).write_ipc(target)


def from_pandas(frame: Any) -> pl.DataFrame:
    """The index counts as columns, unless it only numbers the rows. A period becomes its start."""
    if not hasattr(frame, "reset_index"):
        raise fault(f"expected a pandas or polars data frame, not {type(frame).__name__}.")
    frame = frame.to_frame() if frame.ndim == 1 else frame
    is_counter = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    frame = frame.reset_index(drop=is_counter, allow_duplicates=True)
    names = ("_".join(map(str, name)).strip("_") if isinstance(name, tuple) else str(name) for name in frame.columns)
    frame = frame.set_axis(unique_names(names), axis="columns")
    periods = {name: column.dt.start_time for name, column in frame.items() if column.dtype.name.startswith("period")}
    return pl.DataFrame(pl.from_pandas(frame.assign(**periods)))


def _leaves(column: pl.Series) -> Iterator[pl.Series]:
    """The column's plain values, out of any lists and structures."""
    if isinstance(column.dtype, pl.Struct):
        for field in column.struct.unnest():
            yield from _leaves(field)
    elif column.dtype.is_nested():
        yield from _leaves(column.explode())
    else:
        yield column


def sheet_to_csv(data: bytes, limits: Limits, target: Path, name: str | None) -> list[str]:
    """Save the sheet `name`, or else the only large one, as a CSV file, and return the notes on reading it."""
    import fastexcel

    workbook = fastexcel.read_excel(data)
    if name is not None and name not in workbook.sheet_names:
        raise fault(f"the workbook has no sheet {quoted(name)}. It has {quoted_list(workbook.sheet_names)}.")
    sheets = [
        workbook.load_sheet(candidate, header_row=None, skip_rows=0, dtypes="string")
        for candidate in (workbook.sheet_names if name is None else [name])
    ]
    sheets = [sheet for sheet in sheets if sheet.visible == "visible"] or sheets
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    limits.check_table(sheet.height, sheet.width)
    if sheet.height * sheet.width == 0:
        raise fault("the workbook is empty.")
    rivals = [other.name for other in sheets if 2 * other.height * other.width > sheet.height * sheet.width]
    if len(rivals) > 1:
        raise fault(f"the workbook has tables on the sheets {quoted_list(rivals)}. Say which with the 'sheet' option.")
    # As text a number keeps only nine decimals, and as a number text is lost, so each cell comes from one reading.
    numbers = pl.DataFrame(workbook.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float"))
    cells = [_exact(text, number) for text, number in zip(pl.DataFrame(sheet), numbers, strict=True)]
    pl.DataFrame(cells).write_csv(target, include_header=False)
    return [f"Read the largest sheet, {quoted(sheet.name)}."] if len(sheets) > 1 else []


def _exact(text: pl.Series, number: pl.Series) -> pl.Series:
    # An exponent shows that the point in a true number such as 1.234 does not group thousands.
    exact = number.cast(pl.String).str.strip_suffix(".0").str.replace(r"^-?[1-9]\d{0,2}\.\d{3}$", "${0}e0")
    rounded = text.cast(pl.Float64, strict=False)
    is_number = rounded.is_not_null() & number.is_not_null() & ((rounded != number) | text.str.contains(r"\.\d{3}$"))
    # A time of day is a moment on the workbook's day zero.
    return exact.zip_with(is_number, text.str.strip_prefix("1899-12-31 ")).alias(text.name)
