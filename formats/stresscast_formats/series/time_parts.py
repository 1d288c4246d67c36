"""Completing a time that is spread over columns, such as year and month, or date and hour."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_formats.limits import Limits
from stresscast_formats.messages import fault, quoted, quoted_list
from stresscast_formats.naming import DAY, plain, unique_names
from stresscast_formats.series.grid import CLEAR_MARGIN, Times, find_grid
from stresscast_formats.tables import dates
from stresscast_formats.tables.table import Table, distinct_cells

# The words that may name a part, the unit that it divides, its own length, and how many of it there are.
_PARTS = [
    ({"month", "mo", "period"}, "Y", np.timedelta64(1, "M"), 12),
    ({"quarter", "qtr", "period"}, "Y", np.timedelta64(3, "M"), 4),
    ({"week"}, "Y", np.timedelta64(1, "W"), 53),
    ({"day"}, "M", np.timedelta64(1, "D"), 31),
    ({"day", "doy"}, "Y", np.timedelta64(1, "D"), 366),
    ({"hour", "hr", "time"}, "D", np.timedelta64(1, "h"), 24),
    ({"minute", "min"}, "h", np.timedelta64(1, "m"), 60),
    *(({"period", "interval"}, "D", np.timedelta64(1440 // count, "m"), count) for count in (48, 96, 144, 288)),
]
# What may stand around a part's number, as in "M01", "KW 3" and "00 - 01".
_AROUND = r"^(?:m|month|k?w|wk|week|h|he|hr|hour)[ _]?(\d+)$|^(q)(?:tr|uarter)? ?0?(\d)$|^(\d\d?) ?- ?\d\d?$|\.$"
# So many columns are tried as parts, and so many ways of combining them.
_MOST_PARTS, _MOST_WAYS = 6, 200


def with_parts(table: Table, times: Times, columns: list[str], *, given: bool = False) -> Times:
    """The finest even time that `columns` can make of `times` while it repeats, or that all `given` ones make."""
    if not times.dated or not columns or (not given and 1.5 * times.count > len(times.values)):
        return times
    edges = columns if given else sorted(columns[:24] + columns[24:][-8:], key=lambda name: not _is_named(name))
    parts = {name: part for name in edges if (part := _part(table, name)) is not None}
    parts = dict(list(parts.items())[:_MOST_PARTS])

    def refined(coarse: Times) -> Iterator[Times]:
        yield coarse
        for name in [name for name in parts if name not in coarse.columns][: 1 if given else None]:
            for finer in _finer(coarse, name, parts[name], given):
                yield from refined(finer)

    def rank(one: Times) -> tuple[float, ...]:
        return (
            given and len(one.columns),
            one.merit,
            sum(map(_is_named, one.columns)),
            one.unsure is None or one.unsure.dtype.kind == "m",
        )

    return max(islice(refined(times), _MOST_WAYS), key=rank)


def stack_parts(table: Table, limits: Limits) -> None:
    """Where a row is a year with a column for each month, or a day with one for each hour, give each cell a row."""
    numeric = list(filter(table.is_numeric, table.frame.columns))
    months = [name for name in numeric if name.lower().rstrip(".") in dates.MONTHS and not name[-1].isdigit()]
    clocks = [name for name in numeric if re.match(r"\d\d?:\d\d", name)]
    hours = [name for name in numeric if re.fullmatch(r"(?:h|he|hr|hour)_?\d\d?", plain(name))]
    # H1 to H24 could be households, so their column gets no name that would vouch for it.
    part, names = ("month", months) if len(months) == 12 else ("time", clocks) if clocks else ("number", hours)
    if len(names) < 12 or (names is hours and len(names) != 24) or table.frame.columns[0] in names:
        return
    # Numbers after the parts sum them up.
    summaries = sorted(set(numeric[numeric.index(names[0]) :]) - set(names))
    labels = table.frame.drop(names + summaries).columns
    if summaries:
        table.notes.append(f"Left out the columns {quoted_list(summaries)}.")
    table.notes.append(f"Read the columns from {quoted(names[0])} on as parts of the time, unless 'transpose' is set.")
    part, value = unique_names([*labels, part, "value"])[-2:]
    table.stack(labels, pl.Series(part, names), {value: names}, limits)


def _is_named(name: str) -> bool:
    return any(plain(name) in words for words, *_ in _PARTS)


def _part(table: Table, name: str) -> np.ndarray | None:
    """A column's times of day, or its small whole numbers."""
    column = table.frame[name]
    if column.has_nulls() or column.dtype.is_nested() or (column.dtype.is_float() and (column % 1 != 0).any()):
        return None
    texts, codes = distinct_cells(column)
    if texts.str.contains(r"^(?:\d?\d?[0-5][05]|[05])$").all() and texts.is_in(["2300", "2400"]).any():
        texts = texts.str.zfill(4).str.replace(r"..$", ":$0")  # 1830 for half past six
    if texts.str.contains(r"(?i)^\d\d?(?::\d\d|\.\d\d\.\d\d$| ?[ap]m)").all():
        with suppress(InvalidInputError):
            (clock,) = dates.read_dates("1970-01-01 " + texts, table.row_numbers)[0].values()
            return clock[codes].astype("m8[us]")
    numbers = pl.select(dates.month_number(pl.lit(texts).str.to_lowercase().str.replace(_AROUND, "$1$2$3$4")))[:, 0]
    return numbers.to_numpy()[codes] if numbers.is_between(0, 366).fill_null(False).all() else None


def _finer(times: Times, name: str, part: np.ndarray, given: bool) -> Iterator[Times]:
    """Each way in which `part` divides `times`. Without a name that says so, the result must be even."""
    moments, columns = times.values.astype("M8[us]"), [*times.columns, name]
    if part.dtype.kind == "m":
        if not (times.values % DAY).any():
            unsure = None if _is_named(name) else part
            yield replace(times, columns=columns, values=times.values + part.astype(np.int64), unsure=unsure)
        return
    for words, whole, length, most in [part for part in _PARTS if plain(name) in part[0]] or _PARTS:
        starts, first = moments.astype(f"M8[{whole}]"), int(whole in "YM")
        if whole in times.divided or part.min() < first or part.max() > most or (starts != moments).any():
            continue
        # The first week of a year is the one with its first Thursday, on which NumPy's weeks begin.
        origins = (starts + np.timedelta64(6, "D")).astype("M8[W]") if most == 53 else starts
        values = (origins + (part - first) * length).astype("M8[us]").astype(np.int64)
        finer, grid = Times(columns, values, True, "", times.divided + whole), find_grid(values, True)
        # Shops 1 to 10 are not a day's opening hours.
        is_whole = first or grid.open is None or np.ptp(part) >= most - 1
        is_even = finer.count == 1 or (grid.skipped < CLEAR_MARGIN and is_whole)
        if plain(name) in words or (given and is_even) or (grid.length and words & set(plain(name).split("_"))):
            yield finer
        elif is_even and most > 4:
            # Only days end where each month does.
            are_days = whole == "M" and part.max() > 28 and (values.astype("M8[us]").astype("M8[M]") == starts).all()
            yield replace(finer, unsure=None if are_days else part)


def check_last_part(table: Table, times: Times) -> None:
    """Refuse a last part that could as well belong to a series: 1 to 24 may be shops, and 08:00 when one opens."""
    if (part := times.unsure) is None:
        return
    others = [name for name in table.frame.columns if name not in times.columns]
    if part.dtype.kind == "m":
        cells = table.frame.select(times.columns[-1], *(name for name in others if not table.is_numeric(name)))
        clock, *labels = cells.columns
        is_clear = not any(
            cells.n_unique([clock, name]) == cells[name].n_unique() == cells[clock].n_unique() > 1 for name in labels
        )
    else:
        is_clear = _runs_on(
            table.matrix([name for name in others if table.frame[name].dtype.is_numeric()][:8]), times, part
        )
    if not is_clear:
        problem = "it could be a part of the time, or tell series apart."
        cure = f"Set 'time_column' to {quoted(','.join(times.columns))}, or name it in 'keys'."
        raise fault(f"{problem} {cure}", column=times.columns[-1])


def _runs_on(measures: Floats, times: Times, part: np.ndarray) -> bool:
    """Whether some measurement changes little from one number to the next, and from the last to the first again."""
    frame = pl.from_numpy(measures).fill_nan(None).with_columns(time=times.values, part=part)
    means = frame.group_by("time").mean().sort("time").to_numpy()
    far, values = len(np.unique(part)) // 2 or 1, np.nan_to_num(means[:, 1:-1])
    near, wraps = np.abs(np.diff(values, axis=0)), np.diff(means[:, -1]) < 0
    limit = 0.6 * np.abs(values[far:] - values[:-far]).mean(axis=0)
    return bool(wraps.any() and ((near.mean(axis=0) < limit) & (near[wraps].mean(axis=0) < limit)).any())
