"""Finding when each row of a table was recorded."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from stresscast_domain.arrays import Integers
from stresscast_formats.messages import fault, listed
from stresscast_formats.naming import DAY, SECOND, TIME_NAMES, DateOrder, plain
from stresscast_formats.tables import dates
from stresscast_formats.tables.table import Table

_CALENDAR_NAMES = ("year", "month", "day")


@dataclass(frozen=True, eq=False)
class Times:
    columns: list[str]
    values: Integers  # as `Recording.times`
    dated: bool


def find_times(table: Table, chosen: str | None, order: DateOrder | None) -> Times | None:
    frame = table.frame
    dated = [column.name for column in frame if dates.looks_like_dates(column)]
    named = [name for key in TIME_NAMES if (name := table.find([key])) is not None]
    candidates = [name for name in named if name in dated] + dated + named
    name = table.named(chosen) if chosen is not None else next(iter(candidates), None)
    if name is None:
        times = _from_calendar_columns(table)
    elif table.is_numeric(name):
        times = _from_numbers(table, name)
    else:
        times = Times([name], dates.parse_dates(frame[name], table.row_numbers, order, table.notes), dated=True)
    if times is not None and times.dated and not (times.values % DAY).any():
        times = _with_time_of_day(table, times)
    if times is not None:
        table.notes.append(f"Read the time from {listed(times.columns)}.")
    return times


def _from_numbers(table: Table, name: str) -> Times:
    numbers = table.numbers(name)
    if not (finite := np.isfinite(numbers)).all():
        raise fault(f"the time in row {table.row_numbers[finite.argmin()]:,} is missing.", column=name)
    low, high, whole = numbers.min(), numbers.max(), bool((numbers == np.rint(numbers)).all())
    if whole and low > 1800_00_00 and high < 2200_00_00:
        text = pl.Series(name, numbers).cast(pl.Int64)
        return Times([name], dates.parse_dates(text, table.row_numbers, None, table.notes), dated=True)
    if low > 10_000 and high < 80_000 and ("date" in plain(name) or not whole):
        table.notes.append("Read times as a spreadsheet's day numbers.")
        return Times([name], dates.from_serial_days(numbers), dated=True)
    for unit, per_second in (("seconds", 1), ("milliseconds", 1e3), ("microseconds", 1e6), ("nanoseconds", 1e9)):
        if low > 3e8 * per_second and high < 5e9 * per_second:
            table.notes.append(f"Read times as {unit} since 1970.")
            return Times([name], np.rint(numbers * (SECOND / per_second)).astype(np.int64), dated=True)
    if max(-low, high) > 1e12:
        raise fault("its numbers are too large to be steps or dates.", column=name)
    return Times([name], np.rint(numbers * SECOND).astype(np.int64), dated=False)


def _from_calendar_columns(table: Table) -> Times | None:
    columns = []
    for key in _CALENDAR_NAMES:
        if (name := table.find([key])) is None:
            break
        columns.append(name)
    if len(columns) < 2:
        return None
    parts = [pl.col(name).cast(pl.String).str.strip_suffix(".0") for name in columns]
    text = table.frame.select(pl.concat_str(parts, separator="-")).to_series()
    return Times(columns, dates.parse_dates(text, table.row_numbers, None, table.notes), dated=True)


def _with_time_of_day(table: Table, days: Times) -> Times:
    """Add a column of clock times, or columns of hours and minutes, to whole days."""
    others = [column for column in table.frame if column.name not in days.columns]
    if (clock := next((column for column in others if dates.looks_like_clock(column)), None)) is not None:
        text = ("1970-01-01 " + clock.cast(pl.String)).alias(clock.name)
        since_midnight = dates.parse_dates(text, table.row_numbers, None, table.notes)
        return Times([*days.columns, clock.name], days.values + since_midnight, dated=True)
    columns, values = list(days.columns), days.values
    for keys, seconds, most in ((("hour", "hr"), 3600, 24), (("minute",), 60, 59)):
        name = table.find(keys)
        if name is None or not np.isin(numbers := table.numbers(name), np.arange(most + 1)).all():
            break
        columns, values = [*columns, name], values + numbers.astype(np.int64) * seconds * SECOND
    return Times(columns, values, dated=True)
