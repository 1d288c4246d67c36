"""Every way in which a column's cells can be read as dates. The caller chooses among them."""

import re

import numpy as np
import polars as pl

from stresscast_domain.arrays import Integers
from stresscast_domain.reading import DateOrder
from stresscast_formats.messages import fault, quoted
from stresscast_formats.naming import SECOND
from stresscast_formats.tables.table import distinct_cells

_MONTH_NAMES = (
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "january february march april may june july august september october november december",
)
# A name may be cut short after three letters.
MONTHS = {name[:end]: at for names in _MONTH_NAMES for at, name in enumerate(names.split(), 1) for end in range(3, 10)}
MONTHS |= {"mrz": 3, "q1": 1, "q2": 4, "q3": 7, "q4": 10}
# Hours from UTC. They matter only in a column that changes from one name to another.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "bst": 1, "west": 1, "cet": 1, "mez": 1, "cest": 2, "mesz": 2}
_ZONES |= {"eet": 2, "eest": 3, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13}
_ZONES |= {"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
# Other spellings, rewritten in this order.
_RESPELLINGS = {
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |/\d{4}-\d\d-\d\d$|日": "",  # a weekday; the end of a pandas week
    r"(\p{L}{3})\.|^(.+:\d\d) - .+:\d\d$": "$1$2",  # the point in "janv."; the end of an interval
    r"^(\d{4})(\d\d)(\d\d)[ t]?(\d\d)(\d\d)(\d\d)?(z?)$": "$1-$2-$3 $4:$5:$6$7",
    r"^(\d{4})(\d\d)(\d\d)(?:(\d\d)$|$|[ t])": "$1-$2-$3 $4",
    r"^(\d{4})m?(\d\d)$|^(\d{4})-?([qw]\d)": "$1$3-$2$4",
}
_PART = r"[0-9]{1,4}|\p{L}{3,9}|[qw][0-9]{1,2}"
_MOMENT = (
    rf"^(?<first>{_PART})(?<mark>[-/. 年]) ?(?<middle>{_PART})(?:[-/., 月] ?(?<last>[0-9]{{1,4}}))?[ 月]?"
    r"(?:[t_, ] *(?<hour>[0-9]{1,2})(?:[-:.](?<minute>[0-9]{2})(?:[-:.](?<second>[0-9]{2}(?:\.[0-9]+)?)?)?)?"
    r" ?(?<half>[ap]m)? ?(?<zone>[a-z]{1,5})? ?(?:(?<sign>[-+])(?<hours>[0-9]{2}):?(?<minutes>[0-9]{2})?)?)?$"
)


def looks_like_dates(column: pl.Series) -> bool:
    """Whether a column's first values are dates in a known spelling."""
    if column.dtype != pl.String:
        return column.dtype in (pl.Date, pl.Datetime)
    sample = _respelt(column.drop_nulls().head(100))
    has_month = sample.str.extract(r"(\p{L}{3,})").is_in(list(MONTHS)).fill_null(False)
    is_date = sample.str.contains(_MOMENT) & (has_month | sample.str.contains(r"[0-9]{4}|[0-9].+[-/.][0-9]"))
    if sample.str.contains(r"^\d\d\.00\.00$").any():
        return False  # 18.00.00 is a time of day.
    return 2 * (is_date & sample.cast(pl.Float64, strict=False).is_null()).sum() > len(sample)


def month_number(text: pl.Expr) -> pl.Expr:
    """The month that "3", "march" or the quarter "q1" stands for, or null."""
    return text.cast(pl.Int64, strict=False).fill_null(text.replace_strict(MONTHS, default=None, return_dtype=pl.Int64))


def from_serial_days(days: np.ndarray) -> Integers:
    """Microseconds since 1970 from a spreadsheet's day numbers, to the nearest second."""
    return np.asarray(np.rint((days - 25_569) * 86_400).astype(np.int64) * SECOND)


def read_dates(
    column: pl.Series, row_numbers: Integers, order: DateOrder | None = None, format: str | None = None
) -> tuple[dict[str, Integers], Integers]:
    """Microseconds since 1970 on the file's own clock, under each spelling that fits every cell, such as
    "dd-mm-yyyy"; and how far that clock is ahead of UTC in each row.
    """
    if column.has_nulls():
        raise fault(f"the date in row {row_numbers[column.is_null().arg_max()]:,} is empty.", column=column.name)
    if column.dtype in (pl.Date, pl.Datetime):
        local = (column if column.dtype == pl.Date else column.dt.replace_time_zone(None)).dt.epoch("us").to_numpy()
        return {"": local}, local - column.dt.epoch("us").to_numpy()
    texts, codes = distinct_cells(column)
    stated = in_format(texts, format or "%F %T")
    readings, offsets = {"": stated}, pl.zeros(len(texts), pl.Int64, eager=True)
    if not format and (stated.has_nulls() or (texts.str.len_bytes() != len("2024-01-31 18:00:00")).any()):
        readings, offsets = _readings(texts, order)
    elif format and (zoneless := re.sub("%[:#]*z$", "", format)) != format:
        clock = in_format(texts.str.replace(r"(?:Z|[-+]\d\d(?::?\d\d)?)$", ""), zoneless)
        readings, offsets = {"": clock.set(stated.is_null(), None)}, clock - stated
    fitting = {spelling: times.to_numpy()[codes] for spelling, times in readings.items() if not times.has_nulls()}
    if not fitting:
        wrong = int(min(readings.values(), key=pl.Series.null_count).is_null().arg_true()[0])
        problem = f"{quoted(texts[wrong])} in row {row_numbers[(codes == wrong).argmax()]:,} is not a date"
        expected = f"in the format {quoted(format)}" if format else "such as 2024-01-31 18:00, spelt like the others"
        raise fault(f"{problem} {expected}. For a series, 'time_format' gives the spelling.", column=column.name)
    return fitting, offsets.to_numpy()[codes]


def in_format(texts: pl.Series, format: str) -> pl.Series:
    """Microseconds since 1970, or null where a text does not fit `format`."""
    if "%H" in format and "%M" not in format:  # polars reads no hour without its minute.
        texts, format = texts + " 00", format + " %M"
    return texts.str.to_datetime(format, time_unit="us", strict=False).dt.epoch("us")


def _respelt(texts: pl.Series) -> pl.Series:
    texts = texts.str.to_lowercase()
    for old, new in _RESPELLINGS.items():
        texts = texts.str.replace(old, new)
    return texts


def _readings(texts: pl.Series, order: DateOrder | None) -> tuple[dict[str, pl.Series], pl.Series]:
    """Null where a text is no date."""
    cells = _respelt(texts).str.extract_groups(_MOMENT).struct.unnest()
    hour, minute, hours, minutes = (pl.col(part).cast(pl.Int64) for part in ("hour", "minute", "hours", "minutes"))
    hour = (hour % 12 + 12 * (pl.col("half") == "pm").cast(pl.Int64)).fill_null(hour).fill_null(0)
    seconds = 3600 * hour + 60 * minute.fill_null(0) + pl.col("second").cast(pl.Float64).fill_null(0)
    stated = (60 * hours + minutes.fill_null(0)) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    offset = stated.fill_null(0)
    if cells["zone"].drop_nulls().n_unique() > 1:
        offset = stated.fill_null(60 * pl.col("zone").replace_strict(_ZONES, default=None, return_dtype=pl.Int64))
    is_time = (hour <= 24) & (minute.fill_null(0) < 60) & offset.is_not_null()
    clock, offsets = cells.select(clock=pl.when(is_time).then((seconds * SECOND).round().cast(pl.Int64)), zone=offset)
    days, codes = distinct_cells(
        cells.select(pl.concat_str("first", "middle", "last", separator=" ", ignore_nulls=True))[:, 0]
    )
    parts = days.str.split_exact(" ", 2).struct.unnest()
    # Where dots part a date, the month never comes first.
    orders = [order] if order else ["ymd", "dmy", *([] if (cells["mark"] == ".").all() else ["mdy"])]
    orders = ["dmy"] if not order and days.str.contains(r"^\d\d? \p{L}+ \d").all() else orders
    orders = ["ymd"] if days.str.contains(r"^\d{4}").all() else orders
    if parts[:, 2].is_null().all():
        orders = [letters.replace("d", "") for letters in orders]
    readings = dict(_days(dict(zip(letters, parts, strict=False))) for letters in orders)
    return {spelling: dates.gather(codes) + clock for spelling, dates in readings.items()}, 60 * SECOND * offsets


def _days(parts: dict[str, pl.Series]) -> tuple[str, pl.Series]:
    """The spelling and the dates if the parts are the year `y`, the month `m` and perhaps the day `d`."""
    frame, is_short = pl.DataFrame(parts), parts["y"].str.len_bytes().max() != 4
    year = pl.when(pl.col("y").str.contains(r"^\d\d$" if is_short else r"^\d{4}$")).then("y").cast(pl.Int64)
    if is_short and len(years := np.unique(frame.select(year)[:, 0].drop_nulls())):
        # The years fill as short a span as they can, which ends before 2050.
        last = int(years[np.diff(years, append=years[0] + 100).argmax()])
        year = last + (2000 if last < 50 else 1900) - (last - year) % 100
    day = pl.col("d") if "d" in parts else pl.lit("1")
    by_month = pl.format("{}-{}-{}", year, month_number(pl.col("m")), day).str.to_date("%F", strict=False)
    by_week = pl.format("{}-{}-{}", year, "m", day).str.to_date("%G-w%V-%u", strict=False)
    spelling = "-".join(letter * (4 if letter == "y" and not is_short else 2) for letter in parts)
    spelling = spelling.replace("mm", "ww") if parts["m"].str.starts_with("w").any() else spelling
    return spelling, frame.select(pl.coalesce(by_month, by_week).dt.epoch("us")).to_series()
