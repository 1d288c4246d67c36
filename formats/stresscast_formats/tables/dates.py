"""Dates and times as people write them, read without guessing between day-first and month-first."""

import numpy as np
import polars as pl

from stresscast_domain.arrays import Integers
from stresscast_formats.messages import fault, listed, quoted
from stresscast_formats.naming import SECOND, DateOrder

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = (
    r"(?P<hour>[0-9]{1,2})(?:[:.](?P<minute>[0-9]{2})(?:[:.](?P<second>[0-9]{2}(?:\.[0-9]+)?))?)? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<sign>[-+])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?"
)
_PART = r"[0-9]{1,4}|[a-z]{3,9}"
_DATE = rf"^(?P<first>{_PART})(?P<mark>[-/. ]) ?(?P<middle>{_PART})(?:[-/., ] ?(?P<last>[0-9]{{1,4}}))?"
_PATTERN = rf"{_DATE}(?:(?:t|,? +){_CLOCK})?$"
_SPREADSHEET_DAY_ZERO = int(np.datetime64("1899-12-30", "us").astype(np.int64))


def looks_like_dates(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype in (pl.Date, pl.Datetime)
    sample = _regular_text(column.drop_nulls().head(100))
    is_date = sample.str.contains(_PATTERN) & sample.str.contains(r"[0-9]{4}|[0-9].+[-/][0-9]{2}")
    return 2 * (is_date & sample.cast(pl.Float64, strict=False).is_null()).sum() > len(sample)


def looks_like_clock(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype == pl.Time
    return column.drop_nulls().head(100).str.contains(r"^[0-9]{1,2}(?::[0-9]{2}|\.[0-9]{2}\.[0-9]{2})").all()


def from_serial_days(days: np.ndarray) -> Integers:
    """Microseconds from a spreadsheet's day numbers, to the nearest second."""
    seconds: Integers = np.rint(days * 86_400).astype(np.int64)
    return seconds * SECOND + _SPREADSHEET_DAY_ZERO


def parse_dates(column: pl.Series, row_numbers: Integers, order: DateOrder | None, notes: list[str]) -> Integers:
    """Microseconds since 1970, in UTC where the cells state a zone."""
    if column.has_nulls():
        raise fault(f"the date in row {row_numbers[column.is_null().arg_max()]:,} is empty.", column=column.name)
    if column.dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("us").to_numpy()
    texts = column.cast(pl.String)
    distinct = texts.unique(maintain_order=True)
    moments = _moments(distinct, order, notes)
    if moments.has_nulls():
        text = distinct.filter(moments.is_null())[0]
        row = row_numbers[(texts == text).arg_max()]
        raise fault(f"{quoted(text)} in row {row:,} is not a date such as 2024-01-31 18:00.", column=column.name)
    return (moments if len(distinct) == len(texts) else texts.replace_strict(distinct, moments)).to_numpy()


def _regular_text(texts: pl.Series) -> pl.Series:
    """Lower case, with 20240131 and 2024Q1 spelt out."""
    texts = texts.str.to_lowercase().str.replace(r"^([12][0-9]{3})([01][0-9])([0-3][0-9])($|[ t])", "$1-$2-$3$4")
    return texts.str.replace(r"-?q([1-4])$", "q$1").str.replace_many(
        ["q1", "q2", "q3", "q4"], ["-1", "-4", "-7", "-10"]
    )


def _moments(texts: pl.Series, order: DateOrder | None, notes: list[str]) -> pl.Series:
    """Null where a text is no date."""
    if (texts.str.len_bytes() == len("2024-01-31 18:00:00")).all():
        usual = texts.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
        if not usual.has_nulls():
            return usual.dt.epoch("us")
    parts = _regular_text(texts).str.extract_groups(_PATTERN).struct.unnest().with_columns(text=texts)
    first, middle, last = _number("first"), _number("middle"), _number("last")
    year_first = pl.col("first").str.contains(r"^[0-9]{4}$")
    named_first, named_middle = (pl.col(part).str.contains("^[a-z]") for part in ("first", "middle"))
    has_day = pl.col("last").is_not_null()
    numeric = parts.filter(~year_first & ~named_first & ~named_middle & has_day)
    day_first = (_day_comes_first(numeric, texts.name, order, notes) | named_middle) & ~named_first
    # "Jan 2024" has a month and a year.
    year: pl.Expr = pl.when(year_first).then(first).when(has_day).then(last).when(middle > 999).then(middle)
    year = pl.when(year < 69).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    month = pl.when(year_first | (day_first & has_day)).then(middle).otherwise(first)
    day = pl.when(~has_day).then(1).when(year_first).then(last).when(day_first).then(first).otherwise(middle)
    date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)

    hour, minute = _number("hour").fill_null(0), _number("minute").fill_null(0)
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "pm"))
    second = (pl.col("second").cast(pl.Float64).fill_null(0) * SECOND).round().cast(pl.Int64)
    zone = (60 * _number("zone_hour") + _number("zone_minute").fill_null(0)).fill_null(0)
    minutes = 60 * hour + minute - pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone)
    moment = date.dt.epoch("us") + 60 * SECOND * minutes + second
    return parts.select(pl.when((hour <= 24) & (minute < 60)).then(moment)).to_series()


def _number(part: str) -> pl.Expr:
    numbers = {month: number for number, month in enumerate(_MONTHS, 1)}
    named = pl.col(part).str.head(3).replace_strict(numbers, default=None, return_dtype=pl.Int64)
    return pl.coalesce(pl.col(part).cast(pl.Int64, strict=False), named)


def _day_comes_first(parts: pl.DataFrame, column: str, order: DateOrder | None, notes: list[str]) -> bool:
    """For dates such as 01/02/2024, as the user says or the dates themselves prove."""
    if parts.is_empty():
        return True
    proves_dmy, proves_mdy = (parts.filter(_number(part) > 12)["text"] for part in ("first", "middle"))
    if order is not None:
        reason = "as asked"
    elif len(proves_dmy) and len(proves_mdy):
        raise fault(
            f"it mixes day-first and month-first dates: {listed([proves_dmy[0], proves_mdy[0]])}.", column=column
        )
    elif len(proves_dmy) or len(proves_mdy):
        order = "dmy" if len(proves_dmy) else "mdy"
        reason = f"as {quoted((proves_dmy if len(proves_dmy) else proves_mdy)[0])} shows"
    elif (parts["mark"] == ".").all():
        order, reason = "dmy", "as dates with dots always are"
    else:
        raise fault(
            f"dates such as {quoted(parts['text'][-1])} could have the day or the month first."
            " Write them as 2024-01-31, or for a series set the 'date_order' option to 'dmy' or 'mdy'.",
            column=column,
        )
    notes.append(f"Read dates with the {'day' if order == 'dmy' else 'month'} first, {reason}.")
    return order == "dmy"
