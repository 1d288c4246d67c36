"""Finding the header and the first row of data among a table's first rows."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, dropwhile, takewhile
from typing import Literal

from stresscast_formats.naming import ID_NAMES, plain
from stresscast_formats.tables.numerals import MISSING, is_number

Kind = Literal["empty", "number", "time", "text"]
Row = list[str]

_TIME = re.compile(
    r"\d{1,4}(?:[-/.:年]\d|[- ][A-Za-z]{3,9}[- ]\d)|[A-Za-z]{3,9}[- ]\d{1,2},? \d{4}"
    r"|\d{4}[- ]?[QMW]\d|\d{8}[T ]\d|\w+day, "
)
_NUMERIC_NAME = re.compile(r"\d+|0[.,]\d{1,3}")


@dataclass(frozen=True)
class Heading:
    names: Row | None  # None if the table has no header
    header: int  # rows before this one are a title
    start: int  # the first row of data
    kinds: list[Kind]  # what each column mostly holds


def _kind_of(cell: str) -> Kind:
    if re.match(MISSING, cell):
        return "empty"
    if is_number(cell):
        return "number"
    return "time" if _TIME.match(cell) else "text"


def find_heading(rows: list[Row], width: int) -> Heading:
    """`rows` are trimmed and `width` cells wide."""
    kinds = [[_kind_of(cell) for cell in row] for row in rows]
    filled = [index for index, row in enumerate(rows) if any(row)]
    body = [kinds[index] for index in filled[len(filled) // 2 :]]
    usual = [_usual_kind([row[column] for row in body]) for column in range(width)]
    typed = [column for column, kind in enumerate(usual) if kind in ("number", "time")]

    def holds_data(index: int) -> bool:
        found = [kinds[index][column] for column in typed]
        fitting = sum(kind == usual[column] for kind, column in zip(found, typed, strict=True))
        return fitting > found.count("text")

    # A column of ids marks the header even where the other names are numbers, as quantile levels and leads are.
    for named in filled[: max(len(filled) // 2, 4)]:
        if not _names_ids(rows[named]) or not _is_full(names := _with_upper_names(rows, named), usual):
            continue
        first = next((index for index in filled if index > named and _has_value(kinds[index])), named + 1)
        return Heading(names, named, first, usual)

    following = [*filled[1:], filled[-1]]
    start = next((a for a, b in zip(filled, following, strict=True) if holds_data(a) and holds_data(b)), None)
    if start is None:
        return Heading(rows[filled[0]], filled[0], filled[0] + 1, usual)
    later = [rows[index] for index in filled if index > start]
    if later and _is_numbered_header(rows[start], kinds[start], usual, later):
        return Heading(rows[start], start, start + 1, usual)
    above = _block_above(rows, start)
    # A measurement shows a row to be data, however spoiled its other cells are.
    start = next((index for index in above if _has_measurement(rows[index], typed)), start)
    above = [index for index in above if index < start]
    header = max(above, key=lambda index: _likeness_to_names(rows[index], usual), default=None)
    if header is None or 2 * sum(bool(rows[header][column]) or column == 0 for column in typed) <= len(typed):
        return Heading(None, start, start, usual)
    # Only a row without any value is skipped as a row of units.
    start = next((index for index in above if index > header and _has_value(kinds[index])), start)
    names, levels = rows[header], [rows[index] for index in above if index < start]
    if not any(levels[-1][column] for column in typed if usual[column] == "number"):
        names = [lower or name for lower, name in zip(levels.pop(), names, strict=True)]  # pandas' row of index names
    if len({names[column] for column in typed}) < len(typed) and len(levels) > 1:
        return Heading(_joined(levels[-2:], names, usual), above[len(levels) - 2], start, usual)
    return Heading(names, header, start, usual)


def _likeness_to_names(row: Row, usual: list[Kind]) -> tuple[int, int]:
    """A title, a row of groups and a row of units have fewer distinct cells above the data, or more numbers."""
    cells = {cell for cell, kind in zip(row, usual, strict=True) if cell and kind != "empty"}
    return len(cells), -sum(map(is_number, cells))


def _joined(levels: list[Row], names: Row, usual: list[Kind]) -> Row:
    """Names that repeat need both their levels. A blank cell continues the group to its left."""
    groups = accumulate(levels[0], lambda left, cell: cell or left, initial="")
    joined = (f"{group}_{name}".strip("_") for group, name in zip([*groups][1:], levels[1], strict=True))
    return [both if kind == "number" else name for both, name, kind in zip(joined, names, usual, strict=True)]


def _usual_kind(kinds: list[Kind]) -> Kind:
    counts = Counter(kind for kind in kinds if kind != "empty")
    return counts.most_common(1)[0][0] if counts else "empty"


def _has_value(kinds: list[Kind]) -> bool:
    return "time" in kinds or "number" in kinds


def _has_measurement(row: Row, typed: list[int]) -> bool:
    """Whether the row has a number that is neither whole nor a quantile's level, and so is no column's name."""
    return any(is_number(row[column]) and not _NUMERIC_NAME.fullmatch(row[column]) for column in typed)


def _names_ids(row: Row) -> bool:
    return any(plain(cell) in ID_NAMES for cell in row if len(cell) < 16 and cell[:1].isalpha() and cell[-1] != ":")


def _is_full(names: Row, usual: list[Kind]) -> bool:
    """Whether a row names all columns but an index, which a line of details such as "Task,demo" does not."""
    return all(name or kind == "empty" for name, kind in list(zip(names, usual, strict=True))[1:])


def _with_upper_names(rows: list[Row], header: int) -> Row:
    """pandas writes two levels of column names on two rows, and the names of the index on a third."""
    upper = rows[max(header - 2, 0) : header]
    return [
        name or ("_".join(row[column] for row in upper) if all(row[column] for row in upper) else "")
        for column, name in enumerate(rows[header])
    ]


def _is_numbered_header(row: Row, kinds: list[Kind], usual: list[Kind], later: list[Row]) -> bool:
    """Whether a row of numbers names the columns, as "date,0,1,2" and a row of sensor codes do."""
    if any(kind != "time" and expected == "time" for kind, expected in zip(kinds, usual, strict=True)):
        return True
    numbers = [cell for cell, kind in zip(row, kinds, strict=True) if kind == "number"]
    counts = any(numbers == [str(first + step) for step in range(len(numbers))] for first in (0, 1))
    is_whole = all(cell.isdigit() for below in later for cell in below if is_number(cell))
    if any(row[at].isalpha() and kinds[at] == "text" for at, kind in enumerate(usual) if kind == "number"):
        return all(map(str.isdecimal, numbers))
    # Years, or dates as numbers, run one way, which the values below them seldom do.
    are_times = len(numbers) > 2 and _one_way(numbers) and all(re.fullmatch(r"\d{4,}", cell) for cell in numbers)
    are_years = all(re.fullmatch(r"(?:19|20)\d\d", cell) for cell in numbers)
    stands_out = not is_whole or are_years or (len(numbers) > 8 and not _one_way(list(filter(is_number, later[0]))))
    return (are_times and stands_out) or (counts and len(numbers) > (4 if is_whole else 1))


def _one_way(numbers: list[str]) -> bool:
    rising = sorted(set(numbers), key=lambda number: (len(number), number))
    return numbers in (rising, rising[::-1])


def _block_above(rows: list[Row], start: int) -> list[int]:
    """The nearest run of rows above `start` with no empty row among them."""
    upwards = dropwhile(lambda index: not any(rows[index]), reversed(range(start)))
    return sorted(takewhile(lambda index: any(rows[index]), upwards))
