"""Finding when each row of a table was recorded: the column, and the reading of it, that disturbs the data least."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.reading import NONE, ReadOptions
from stresscast_formats.messages import fault, quoted, quoted_list
from stresscast_formats.naming import HOUR, ID_NAMES, SECOND, TIME_NAMES, is_index, plain
from stresscast_formats.series.grid import CLEAR_MARGIN, SMALL_SHARE, Times, doubt, find_grid, reordered
from stresscast_formats.series.keys import find_keys
from stresscast_formats.series.time_parts import check_last_part, with_parts
from stresscast_formats.tables import dates
from stresscast_formats.tables.table import Table

_YEAR = r"(?:^|\D)(?:19|20)\d\d(?:\D|$)"
_DIGITS = {"yyyymm": "%Y%m", "yyyyww": "%G%V%u", "yyyyddd": "%Y%j", "yyyymmdd": "%Y%m%d", "yyyymmddhh": "%Y%m%d%H"}
_DIGITS |= {"yyyymmddhhmm": "%Y%m%d%H%M", "yyyymmddhhmmss": "%Y%m%d%H%M%S"}
_DAY_NUMBERS = "a spreadsheet's day numbers"
# Fewer distinct numbers than this show no pattern, and a count that recurs sooner may be the minute of the hour.
_FEWEST_TIMES, _LONGEST_CYCLE = 8, 60
# Noise alone gives either reading a chi-square of about 24, give or take 7.
_CLEAR_SEASON = 25


def find_times(table: Table, keys: list[str], options: ReadOptions) -> tuple[Times | None, list[str]]:
    """The time, and the other columns that only count the rows or the times."""
    columns, chosen = [name for name in table.frame.columns if name not in keys], options.time_column
    counters = [name for name in columns if len(columns) > 1 and counts_rows(table, name)]
    if chosen == NONE:
        return None, counters
    found = [_chosen(table, chosen, columns, options)] if chosen else _candidates(table, columns, counters, options)
    if not found:
        return None, counters
    times, *rivals = found
    for rival in rivals:
        name = rival.columns[0]
        if _has_own_columns(table, rival, times):
            problem = f"{quoted_list([*times.columns, name])} each give the times of the columns beside them."
            raise fault(f"{problem} Choose one with 'time_column', and its channels with 'columns'.")
        if (np.diff(rival.values[np.lexsort((rival.values, times.values))]) >= 0).all():
            counters += [name] if rival.count >= times.count and table.is_numeric(name) else []
        elif len(times.columns) == 1 and _kind(table, rival) == _kind(table, times) and _fits_as_well(rival, times):
            raise fault(
                f"each of {quoted_list([*times.columns, name])} could be the time. Say which with 'time_column'."
            )
    check_last_part(table, times)
    return times, [name for name in dict.fromkeys(counters) if name not in times.columns]


def check_without_times(table: Table, columns: list[str]) -> None:
    """Refuse a table in which no times were found, if a column could still order its rows or name them."""
    for name in columns if table.frame.height >= _FEWEST_TIMES and len(columns) > 1 else []:
        column, most = table.frame[name], 0.9 * table.frame.height
        if column.dtype == pl.String and not table.is_numeric(name):
            is_running_clock = column.str.contains(r"^\d\d?:\d\d").all() and (column > column.shift()).sum() > most
            could_order = column.n_unique() > most and not is_running_clock
        else:
            moves = np.diff(table.numbers(name)) if name == columns[0] and column.dtype.is_numeric() else np.zeros(1)
            could_order = abs(np.sign(moves).sum()) == len(moves) and len(np.unique(moves.round(6))) <= 3
        if could_order:
            problem = "it could hold the times. If so, set 'time_column' and perhaps 'time_format'."
            cure = "If it names series, set 'transpose'. To take the rows as they come, set 'time_column' to 'none'."
            raise fault(f"{problem} {cure}", column=name)


def _chosen(table: Table, chosen: str, columns: list[str], options: ReadOptions) -> Times:
    first, *parts = map(table.named, [chosen] if table.find([plain(chosen)]) else chosen.split(","))
    times = read_times(table.frame[first], table.row_numbers, options)
    times = with_parts(table, times, parts or [name for name in columns if name != first], given=bool(parts))
    if unused := [name for name in parts if name not in times.columns]:
        raise fault(f"it is not a finer part of the time in {quoted_list(times.columns)}.", column=unused[0])
    return times


def _fits_as_well(rival: Times, best: Times) -> bool:
    is_as_even = doubt(rival.values, rival.dated) < doubt(best.values, best.dated) + CLEAR_MARGIN
    return is_as_even and 10 * rival.count > best.count


def _has_own_columns(table: Table, rival: Times, best: Times) -> bool:
    """Whether two tables stand side by side, each with its own dates and then its numbers."""
    names, pair = table.frame.columns, (*best.columns, *rival.columns)
    if len(pair) > 2 or any(map(table.is_numeric, pair)) or rival.count != best.count:
        return False
    followers = [after for name, after in pairwise(names) if name in pair and table.is_numeric(after)]
    return len(followers) == 2 and bool((np.abs(rival.values - best.values) > np.ptp(best.values) / best.count).any())


def counts_rows(table: Table, name: str) -> bool:
    """Whether a column only numbers the rows."""
    column = table.frame[name]
    if not column.dtype.is_numeric() or not (is_index(name) or (column[0] in (0, 1) and len(column) > _FEWEST_TIMES)):
        return False
    return bool((column % 1 == 0).all() if is_index(name) else (column.diff() == 1).all())


def _candidates(table: Table, columns: list[str], counters: list[str], options: ReadOptions) -> list[Times]:
    """Every reading of the time that the table supports, the best first."""
    # Numbers tell the time near a table's edges, and a wide table has too many to try.
    numeric = [name for name in columns if table.frame[name].dtype.is_numeric()]
    edges = [name for name in numeric[:12] + numeric[12:][-12:] if _is_named(name) or _is_arranged(table, name)]
    written = [name for name in columns if dates.looks_like_dates(table.frame[name])]
    written = written or [name for name in columns if _could_spell_dates(table, name, options)]
    found: list[Times] = []
    errors: dict[int, InvalidInputError] = {}
    for name in written + edges:
        is_claimed = name in written or plain(name) in TIME_NAMES
        try:
            times = read_times(table.frame[name], table.row_numbers, options)
        except InvalidInputError as error:
            if is_claimed:
                errors[table.frame[name].n_unique() if name in written else 1] = error
            continue
        times = with_parts(table, times, [other for other in columns if other not in (name, *counters)])
        is_counter = name in counters and times.spelling in ("", _DAY_NUMBERS)
        if is_claimed or (times.dated and _is_named(name)) or (_is_even(table, times) and not is_counter):
            found.append(times)
    # A column of dates that cannot be read is passed over only for one that tells more times apart.
    whole = [times for times in found if times.dated and (times.columns[0] in written or len(times.columns) == 1)]
    if errors and max(errors) > max((times.count for times in whole), default=0):
        raise errors[max(errors)]
    return sorted(found, key=lambda times: (_kind(table, times), times.merit), reverse=True)


def _kind(table: Table, times: Times) -> tuple[bool, ...]:
    """Dates outrank numbers that could be dates, and those outrank counts. Names only settle which count is meant."""
    name = times.columns[0]
    return times.count > 1, not table.is_numeric(name), times.dated, not times.dated and _is_named(name)


def _could_spell_dates(table: Table, name: str, options: ReadOptions) -> bool:
    """Whether a column of text has a year in every cell, or fits the spelling that the user gives."""
    column = table.frame[name]
    if column.dtype != pl.String or name in table.spoiled or column.n_unique() < _FEWEST_TIMES:
        return False
    if options.time_format and dates.in_format(column.drop_nulls().head(1), options.time_format).null_count() == 0:
        return True
    return column.str.contains(_YEAR).all()


def _is_named(name: str) -> bool:
    return plain(name) in (*TIME_NAMES, "year") or "date" in plain(name).split("_")


def _is_arranged(table: Table, name: str) -> bool:
    """Whether numbers move one way, or take few values or each equally often, as no measurement does."""
    numbers = table.numbers(name)
    if not np.isfinite(numbers).all() or plain(name) in ID_NAMES:
        return False
    counts, moves = np.unique(numbers, return_counts=True)[1], np.sign(np.diff(numbers))
    is_balanced = len(counts) < _FEWEST_TIMES or np.median(counts) >= 0.75 * counts.max()
    return bool(is_balanced or abs(moves.sum()) >= 0.75 * np.abs(moves).sum())


def _is_even(table: Table, times: Times) -> bool:
    if times.count < _FEWEST_TIMES:
        return False
    # Whole measurements also fill a range, but recur unevenly or in no order, and no keys tell their repeats apart.
    counts = np.unique(times.values, return_counts=True)[1]
    if (
        len(times.columns) == 1
        and times.spelling in ("", "years")
        and (np.ptp(counts) or reordered(times.values) > 0.5)
    ):
        others = [name for name in table.frame.columns if name not in times.columns]
        if counts.mean() > 1 + SMALL_SHARE and not find_keys(table, others, times.values):
            return False
    if times.dated:
        return find_grid(times.values, True).length > 0
    is_cycle = times.count <= _LONGEST_CYCLE and times.count < len(times.values)
    return not is_cycle and (np.diff(np.unique(table.numbers(times.columns[0]))) == 1).mean() >= 0.9


def read_times(column: pl.Series, row_numbers: Integers, options: ReadOptions) -> Times:
    """The times in a column that is known to hold them."""
    if not column.dtype.is_numeric() or options.time_format:
        readings, offsets = dates.read_dates(column, row_numbers, options.date_order, options.time_format)
    elif readings := _as_dates(column, row_numbers, options):
        offsets = np.zeros(1, np.int64)
    else:
        return _as_steps(column, options)
    doubts = {spelling: doubt(times, True) if len(readings) > 1 else 0 for spelling, times in readings.items()}
    spelling = min(doubts, key=doubts.__getitem__)
    local = readings[spelling]
    close = [one for one in doubts if doubts[one] < doubts[spelling] + CLEAR_MARGIN and (readings[one] != local).any()]
    # In Jan-05 the number could be a day, so only the rows' order can bear such a reading out.
    if spelling in ("mm-yy", "yy-mm") and not options.date_order and reordered(local) > 0.5:
        close.append("days without a year")
    if close:
        problem = f"dates such as {quoted(column[-1])} could be {' or '.join([spelling, *close])}."
        raise fault(f"{problem} Set 'date_order' to 'dmy', 'mdy' or 'ymd', or 'time_format'.", column=column.name)
    clock = None
    if np.ptp(offsets):
        # Hours run evenly through a change of the clocks, while days and opening hours follow the clocks.
        steady = local - offsets + offsets[local.argmin()]
        on_clock, on_utc = find_grid(local, True), find_grid(steady, True)
        if (on_utc.skipped, on_clock.length > HOUR) <= (on_clock.skipped, False):
            clock = local if 0 < on_clock.length <= HOUR else None
            local, spelling = steady, "instants, at the first one's offset from UTC"
    return Times([column.name], local, True, "" if spelling == "yyyy-mm-dd" else spelling, clock=clock)


def as_the_day_runs(times: Times, values: Floats, owners: Integers, notes: list[str]) -> Times:
    """The file's clock in place of instants, if the daily season clearly follows it, as traffic does and sun does not.

    `values` are `[row, measure]`, and `owners` numbers each row's series.
    """
    if times.clock is None:
        return times
    if _daily_season(times.clock, values, owners) < _daily_season(times.values, values, owners) + _CLEAR_SEASON:
        return times
    notes.append("The daily season follows the local clock, so the times are taken as that shows them.")
    return replace(times, values=times.clock)


def _daily_season(times: Integers, values: Floats, owners: Integers) -> float:
    """How well the hour of the day foretells a rise or a fall: a chi-square, as a mean over series and measures."""
    rows = np.unique(owners * 2**32 + times // HOUR, return_index=True)[1]
    hours = (24 * owners + times // HOUR % 24)[rows[1:]]
    moves = (
        1.0 * (column[rows[1:]] > column[rows[:-1]]) - (column[rows[1:]] < column[rows[:-1]]) for column in values.T
    )
    sums = [np.sum(np.bincount(hours, one) ** 2 / np.bincount(hours).clip(1)) for one in moves]
    return float(np.mean(sums) / (owners.max() + 1))


def _as_steps(column: pl.Series, options: ReadOptions) -> Times:
    numbers: Floats = column.cast(pl.Float64).to_numpy()
    steps = np.rint((numbers - numbers.min()) * min(SECOND, 1e18 / (np.ptp(numbers) + 1))).astype(np.int64)
    if find_grid(steps, False).skipped < CLEAR_MARGIN:
        return Times([column.name], steps, False)
    # Numbers that leave wide gaps are no count, so only their order is trusted.
    ranks = np.unique(numbers, return_inverse=True)[1]
    if reordered(ranks) > 0.5 and not options.time_column:
        problem = "its numbers are uneven and out of order. If they are times, name it in 'time_column'"
        raise fault(f"{problem}; otherwise set that to 'none'.", column=column.name)
    return Times([column.name], ranks, False)


def _as_dates(column: pl.Series, row_numbers: Integers, options: ReadOptions) -> dict[str, Integers]:
    """Every way in which numbers of this size could be dates."""
    numbers: Floats = column.cast(pl.Float64).to_numpy()
    if not (finite := np.abs(numbers) < 1e19).all():
        raise fault(f"the time in row {row_numbers[finite.argmin()]:,} is missing or too large.", column=column.name)
    distinct, readings = np.unique(numbers), {}
    low, high, whole = distinct[0], distinct[-1], bool((distinct % 1 == 0).all())
    months = np.floor(12 * (numbers - 1970) + 0.05)
    if 1500 <= low <= high < 2200 and len(np.unique(months)) == len(distinct):
        readings["years"] = months.astype(np.int64).astype("M8[M]").astype("M8[us]").astype(np.int64)
    for spelling, format in _DIGITS.items():
        if whole and 1500 <= low / 10 ** (len(spelling) - 4) <= high / 10 ** (len(spelling) - 4) < 2200:
            with suppress(InvalidInputError):
                cells = 10 * column.cast(pl.Int64) + 1 if "%u" in format else column
                readings[spelling] = dates.read_dates(cells, row_numbers, format=format)[0][""]
    if whole and low > 100 and 10_000 < high < 1e8:
        # The year comes last or has two digits, and a leading zero may be lost.
        cells = column.cast(pl.Int64).cast(pl.String).str.zfill(6 if high < 1e6 else 8)
        cells = cells.str.extract(r"^(.{6}|.{4}(?:19|20)..)$").str.replace("(..)(..)", "$1-$2-")
        with suppress(InvalidInputError):
            spelt, _ = dates.read_dates(cells, row_numbers, options.date_order)
            readings |= {spelling.replace("-", ""): times for spelling, times in spelt.items()}
    for unit, per_second in (("seconds", 1), ("milliseconds", 1e3), ("microseconds", 1e6), ("nanoseconds", 1e9)):
        if 3e8 * per_second < low <= high < 5e9 * per_second:
            readings[f"{unit} since 1970"] = np.rint(numbers * (SECOND / per_second)).astype(np.int64)
    if 10_000 < low <= high < 80_000 and ("date" in plain(column.name) or (np.diff(distinct) != 1).any()):
        readings[_DAY_NUMBERS] = dates.from_serial_days(numbers)
    return readings
