"""Tables of results for spreadsheets, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

Value = str | int | float | None

_FORMULA_STARTS = "=+-@＝＋－＠"


def write_csv(header: Sequence[str], rows: Iterable[Sequence[Value]]) -> str:
    """Numbers keep every digit. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    stream = io.StringIO()
    csv.writer(stream).writerows([_inert(value) for value in row] for row in (header, *rows))
    return stream.getvalue()


def _inert(value: Value) -> Value:
    if not isinstance(value, str):
        return value
    # Where the list separator is a semicolon or a tab, a spreadsheet also starts a cell after each of those.
    return re.sub(rf"(^|[;\t\r\n])(?=[ \"]*+[{re.escape(_FORMULA_STARTS)}])", r"\1'", value)
