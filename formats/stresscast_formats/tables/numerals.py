"""Numbers written as text, with either decimal mark and any grouping of thousands."""

import re
from typing import NamedTuple

import polars as pl

PADDING = ' \t\r\n"\u00a0\u202f\u200b\ufeff'
# Cells of punctuation alone, such as "?", ".." and "***", and the usual words.
MISSING = r"^(?:[-?.*:/_–—…]*|(?i:#?n[/.]?a\.?|<na>|null|none|nat))$"

_EXPONENT = r"(?:[eE][-+]?[0-9]+)?$"
_SPACES = " '’\u00a0\u202f"
# "1,234" and "1.234" match both, as do whole numbers.
_WITH_POINT = rf"^[-+−]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[,{_SPACES}][0-9]{{3}})+)(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}"
_WITH_COMMA = rf"^[-+−]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[.{_SPACES}][0-9]{{3}})+)(?:,[0-9]+)?|,[0-9]+){_EXPONENT}"
_NUMBER = re.compile(rf"{_WITH_POINT}|{_WITH_COMMA}|^[-+]?(?i:nan|inf|infinity)$")
_GROUPED_BY_POINT = re.compile(r"-?(?:[0-9]{1,3}|[1-9][0-9]{0,2}\.[0-9]{3}(?:e0)?)")
_SAMPLE = 2_000


class _Evidence(NamedTuple):
    """Whether some cell makes sense only with this decimal mark."""

    point: bool
    comma: bool


def is_number(text: str) -> bool:
    return _NUMBER.match(text) is not None


def is_ambiguous(text: str) -> bool:
    return bool(re.match(_WITH_POINT, text) and re.match(_WITH_COMMA, text))


def looks_grouped_by_points(cells: list[str]) -> bool:
    """Whether a column has only numbers like 513 and 1.116. Decimals would come in other lengths, or all in one."""
    if not all(_GROUPED_BY_POINT.fullmatch(cell) for cell in cells):
        return False
    return 8 <= sum("." in cell for cell in cells) <= len(cells) - 2


def parse_columns(columns: list[pl.Series], semicolons: bool) -> tuple[list[pl.Series], dict[str, int], bool]:
    """Parse the text columns that mostly hold numbers.

    Returns the columns that parse whole, the first bad row of each that does not, and whether any decimal mark was
    a comma. A column's own cells settle what "1,234" means; failing that the other columns do, and then semicolons.
    """
    evidence, columns = {}, [_without_unit(column) for column in columns]
    for column in columns:
        cells = column.drop_nulls()
        sample = cells.gather_every(len(cells) // _SAMPLE + 1)
        point, comma = sample.str.contains(_WITH_POINT), sample.str.contains(_WITH_COMMA)
        if (point | comma).any() and 2 * (point | comma).sum() >= len(sample):
            evidence[column.name] = _Evidence((point & ~comma).any(), (comma & ~point).any())
    overall = _Evidence(any(own.point for own in evidence.values()), any(own.comma for own in evidence.values()))
    parsed, spoiled, decimal_comma = [], {}, False
    for column in (column for column in columns if column.name in evidence):
        marks = evidence[column.name] if any(evidence[column.name]) else overall
        if not any(marks) and semicolons and column.str.contains(",", literal=True).any():
            marks = _Evidence(point=False, comma=True)
        decimal_comma |= marks.comma
        numbers = _parse(column, marks)
        if numbers.null_count() == column.null_count():
            parsed.append(numbers)
        else:
            spoiled[column.name] = int((numbers.is_null() & column.is_not_null()).arg_true()[0])
    return parsed, spoiled, decimal_comma


def _without_unit(column: pl.Series) -> pl.Series:
    """Drop a currency's sign, "%" or "°" from a column that has only one of them."""
    unit = column.drop_nulls().head(100).str.extract(r"([\p{Sc}%°])").drop_nulls()
    return column if unit.is_empty() else column.str.replace(f" ?[{unit[0]}] ?", "")


def _parse(column: pl.Series, marks: _Evidence) -> pl.Series:
    only_comma, only_point = marks.comma and not marks.point, marks.point and not marks.comma
    if not (only_comma and column.str.contains(".", literal=True).any()):
        simple = column.str.replace(",", ".", literal=True) if only_comma else column
        numbers = simple.cast(pl.Float64, strict=False)
        if numbers.null_count() == column.null_count():
            return numbers
    cell = pl.col(column.name)
    point, comma = cell.str.contains(_WITH_POINT), cell.str.contains(_WITH_COMMA)
    text = (
        pl.when(comma & (~point | only_comma))
        .then(cell.str.replace_all(f"[.{_SPACES}]", "").str.replace(",", ".", literal=True))
        .when(point & (~comma | only_point | ~cell.str.contains(",", literal=True)))
        .then(cell.str.replace_all(f"[,{_SPACES}]", ""))
        .otherwise(cell)
    )
    return column.to_frame().select(text.str.replace("−", "-").cast(pl.Float64, strict=False)).to_series()
