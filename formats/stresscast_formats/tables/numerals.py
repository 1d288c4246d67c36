"""Numbers written as text, with either decimal mark and any grouping of thousands."""

import re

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


def is_number(text: str) -> bool:
    """Whether a text is a number in a known spelling."""
    return _NUMBER.match(text) is not None


def is_ambiguous(text: str) -> bool:
    """Whether a number reads both with a decimal point and with a decimal comma."""
    return bool(re.match(_WITH_POINT, text) and re.match(_WITH_COMMA, text))


def looks_grouped_by_points(cells: list[str]) -> bool:
    """Whether a column has only numbers like 513 and 1.116. Decimals would come in other lengths, or all in one."""
    if any(is_number(cell) and not _GROUPED_BY_POINT.fullmatch(cell) for cell in cells):
        return False
    has_point = ["." in cell for cell in cells if is_number(cell)]
    return 8 <= sum(has_point) <= len(has_point) - 2


def parse_columns(columns: list[pl.Series], semicolons: bool) -> tuple[list[pl.Series], dict[str, int], bool]:
    """Parse the text columns that mostly hold numbers.

    Returns the columns that parse whole, the first bad row of each that does not, and whether any decimal mark was
    a comma. A column's own cells settle what "1,234" means; failing that the other columns do, and then semicolons.
    """
    shown: dict[str, set[str]] = {}  # the decimal marks with which alone some cell makes sense
    columns = [_without_unit(column) for column in columns]
    for column in columns:
        sample = (cells := column.drop_nulls()).gather_every(len(cells) // _SAMPLE + 1)
        point, comma = sample.str.contains(_WITH_POINT), sample.str.contains(_WITH_COMMA)
        if 2 * (point | comma).sum() >= max(len(sample), 1):
            shown[column.name] = {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}
    overall = set().union(*shown.values())
    parsed, spoiled, decimal_comma = [], {}, False
    for column in (column for column in columns if column.name in shown):
        marks = shown[column.name] or overall or ({","} if semicolons and column.str.contains(",").any() else set())
        decimal_comma |= "," in marks
        numbers = _parse(column, marks == {","}, marks == {"."})
        if numbers.null_count() == column.null_count():
            parsed.append(numbers)
        else:
            spoiled[column.name] = int((numbers.is_null() & column.is_not_null()).arg_true()[0])
    return parsed, spoiled, decimal_comma


def _without_unit(column: pl.Series) -> pl.Series:
    """Drop a currency's sign, "%" or "°C" from a column that has only one of them."""
    unit = column.drop_nulls().head(100).str.extract(r"([A-Z]{0,2}\p{Sc}|%|°[CF]?)").drop_nulls()
    return column if unit.is_empty() else column.str.replace(f" ?{re.escape(unit[0])} ?", "")


def _parse(column: pl.Series, only_comma: bool, only_point: bool) -> pl.Series:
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
