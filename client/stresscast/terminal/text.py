"""Figures and tables as text for a terminal."""

from collections.abc import Iterable, Sequence
from io import StringIO

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from stresscast_figures.numerals import MISSING, figure

Cell = str | int | float | None


def probability(value: float | None) -> str:
    """A p value as text."""
    return MISSING if value is None else f"{value:.4f}" if value >= 1e-3 else f"{value:.1e}"


def duration(seconds: float) -> str:
    """A length of time in the largest unit that suits it."""
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds" if seconds >= 1.5 else "a second"


def escaped(text: str) -> str:
    """Spell out whatever a terminal would obey instead of showing, such as escapes and direction overrides."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def heading(text: str) -> Text:
    """Bold text."""
    return Text(escaped(text), style="bold")


def remark(text: str) -> Text:
    """Dim text."""
    return Text(escaped(text), style="dim")


def console(*, stderr: bool = False) -> Console:
    """A console that takes users' text literally."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def as_text(parts: Iterable[RenderableType], width: int = 110) -> str:
    """Tables and text as one plain string of this width."""
    made = Console(file=(buffer := StringIO()), width=width, color_system=None, force_jupyter=False, markup=False)
    made.print(Group(*parts))
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Table:
    """Columns of figures are set to the right. A narrow terminal folds a cell rather than cutting it."""
    cells = [[cell_text(cell) for cell in row] for row in rows]
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for column, header in enumerate(headers):
        numeric = all(_looks_numeric(row[column]) for row in cells)
        made.add_column(Text(escaped(header)), justify="right" if numeric else "left", overflow="fold", no_wrap=numeric)
    for row in cells:
        made.add_row(*map(Text, row))
    return made


def cell_text(cell: Cell) -> str:
    """A table's cell as one line of text."""
    if cell is None or isinstance(cell, float):
        return figure(cell)
    return escaped(str(cell)).replace("\n", r"\n")


def _looks_numeric(text: str) -> bool:
    return not text.strip("0123456789+-.,e%[]()* " + MISSING)
