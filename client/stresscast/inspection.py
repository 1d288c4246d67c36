"""Reading a user's own series, and showing how they were read."""

from collections.abc import Sequence
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

from stresscast_domain.reading import DateOrder, Reading, ReadOptions
from stresscast_domain.recording import Recording
from stresscast_formats import read_series

READ_OPTIONS = tuple(option.name for option in fields(ReadOptions))


def inspect(
    data: Any,
    *,
    columns: Sequence[str] | None = None,
    time_column: str | None = None,
    time_format: str | None = None,
    date_order: DateOrder | None = None,
    keys: Sequence[str] | None = None,
    transpose: bool | None = None,
    missing: Sequence[str | float] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    start: str | None = None,
    end: str | None = None,
    as_is: bool = False,
) -> Reading:
    """Say how a file of series is read: its rows, step, span, channels, first rows, and every rule that was applied.

        print(stresscast.inspect("sales.csv"))

    Args:
        data: A file's path or bytes, a data frame, or an array `[row, channel]`.
        columns: The only channels to read. In a long table, a measure or a series stands for all its channels.
        time_column: The column of times; several, as in "year,month", if it is in parts; or "none".
        time_format: The times' spelling, such as "%d/%m/%Y %H:%M".
        date_order: The order of day, month and year in dates such as 03/04/05.
        keys: The columns that tell apart the series of a long table. "none" averages the rows that share a time.
        transpose: Whether each row is a series, with time running across.
        missing: Further numbers or texts that mark a missing value. "none" turns off codes such as -9999.
            In a file without dates, "blank" counts each blank row as a missing value, and "none" skips them.
        encoding: The encoding of a text file, such as "cp1251".
        sheet: The sheet of a workbook.
        start: The first date to keep, such as "2015-09-30".
        end: The last date to keep.
        as_is: Keep the rows' order, repeats, gaps and codes.
    """
    options = ReadOptions(**{name: value for name, value in locals().items() if name in READ_OPTIONS})
    return read_own_series(data, options).reading()


def read_own_series(data: Any, options: ReadOptions) -> Recording:
    """Read a file's path or bytes, a data frame or an array, in this process."""
    return read_series(Path(data).read_bytes() if isinstance(data, str | PathLike) else data, options, trusted=True)
