"""Tables of results for spreadsheets and papers, in which users' text stays text."""

import csv
import io
import math
import numbers
import re
from collections.abc import Iterable, Sequence

Value = str | int | float | None

_FORMULA_STARTS = "=+-@＝＋－＠"
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these would be taken for arguments of the line break before it.
        "[": "{[}",
        "*": "{*}",
        "Δ": r"$\Delta$",
        "±": r"$\pm$",
    }
)


def write_csv(header: Sequence[str], rows: Iterable[Sequence[Value]]) -> str:
    """Numbers keep every digit. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    stream = io.StringIO()
    csv.writer(stream).writerows([_inert(value) for value in row] for row in (header, *rows))
    return stream.getvalue()


def escape_latex(text: str) -> str:
    """Text that LaTeX prints as it stands."""
    return "".join(character if character.isprintable() else " " for character in text).translate(_LATEX)


def write_latex(header: Sequence[str], rows: Iterable[Sequence[Value]], *, digits: int = 4) -> str:
    """A booktabs `tabular`, with columns of numbers set to the right and rounded to `digits` decimals."""
    body = list(rows)
    alignment = "".join("l" if any(isinstance(row[at], str) for row in body) else "r" for at in range(len(header)))
    head, *lines = (" & ".join(_latex_cell(value, digits) for value in row) + r" \\" for row in (header, *body))
    start = rf"\begin{{tabular}}{{{alignment}}}"
    return "\n".join([start, r"\toprule", head, r"\midrule", *lines, r"\bottomrule", r"\end{tabular}", ""])


def _inert(value: Value) -> Value:
    if not isinstance(value, str):
        return value
    # Where the list separator is a semicolon or a tab, a spreadsheet also starts a cell after each of those.
    return re.sub(rf"(^|[;\t\r\n])(?=[ \"]*+[{re.escape(_FORMULA_STARTS)}])", r"\1'", value)


def _latex_cell(value: Value, digits: int) -> str:
    if isinstance(value, str):
        return escape_latex(value)
    if value is None or not math.isfinite(value):
        return "--"
    return f"${value}$" if isinstance(value, numbers.Integral) else f"${value:z.{digits}f}$"
