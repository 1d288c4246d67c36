"""A user's table with its cells settled into numbers, times and text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.errors import TooLargeError
from stresscast_domain.wording import counted
from stresscast_formats.limits import MAX_TEXT_COLUMNS, Limits
from stresscast_formats.messages import fault, quoted, quoted_list
from stresscast_formats.naming import ID_NAMES, plain
from stresscast_formats.tables import numerals

_TOTALS = ("total", "totals", "grand total", "sum")


@dataclass(eq=False)
class Table:
    frame: pl.DataFrame
    # Each row's number as its owner sees it: the line of a text file, or the row of a sheet.
    row_numbers: Integers
    notes: list[str]
    # Columns of numbers that stay text because of a cell that is no number, and that cell's row number.
    spoiled: dict[str, int] = field(default_factory=dict)
    empty_columns: list[str] = field(default_factory=list)
    text: bytes | None = None  # the file, if it is one of lines

    def find(self, names: Iterable[str]) -> str | None:
        """The column that has the first of these plain names."""
        columns = {plain(column): column for column in reversed(self.frame.columns)}
        return next((columns[name] for name in names if name in columns), None)

    def named(self, name: str) -> str:
        """The column that the user means by `name`."""
        column = name if name in self.frame.columns else self.find([plain(name)])
        if column is None:
            raise fault(
                f"the file has no values under this name. It has {quoted_list(self.frame.columns)}.", column=name
            )
        return column

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds numbers, perhaps with a few faults."""
        return name in self.spoiled or self.frame[name].dtype.is_numeric()

    def first_fault(self, name: str) -> int:
        """The first row of a column that holds something other than a number."""
        column = self.frame[name]
        if name in self.spoiled:
            return int(self.row_numbers.searchsorted(self.spoiled[name]).clip(max=len(column) - 1))
        return column.is_not_null().arg_max() or 0

    def complaint(self, name: str) -> str:
        """Words for the first cell of a column that is no number."""
        row = self.first_fault(name)
        text = str(self.frame[name][row])
        problem = f"{quoted(text)} in row {self.row_numbers[row]:,}"
        if "," in text and numerals.is_ambiguous(text):
            return f"{problem} could have a decimal comma or a thousands comma. Save numbers with a decimal point."
        return f"{problem} is not a number. In a series, 'missing' can name it as the mark of a missing value."

    def numbers(self, name: str) -> Floats:
        """The column, with NaN for empty cells."""
        return self._floats(name).to_numpy()

    def matrix(self, names: list[str]) -> Floats:
        """A fresh array `[row, name]`."""
        return pl.DataFrame([self._floats(name) for name in names]).to_numpy(order="c", writable=True)

    def _floats(self, name: str) -> pl.Series:
        if not self.frame[name].dtype.is_numeric():
            raise fault(self.complaint(name), column=name)
        return self.frame[name].cast(pl.Float64)

    def labels(self, name: str) -> tuple[list[str], Integers]:
        """The column's distinct cells as text in order of appearance, and each row's index into them."""
        column = self.frame[name]
        if column.dtype.is_nested():
            raise fault("it holds lists, not single values.", column=name)
        if column.has_nulls():
            raise fault(f"the cell in row {self.row_numbers[column.is_null().arg_max()]:,} is empty.", column=name)
        texts, codes = distinct_cells(column)
        return texts.to_list(), codes

    def keep(self, rows: np.ndarray) -> None:
        """Drop every row but those where `rows` is true."""
        self.frame, self.row_numbers = self.frame.filter(rows), self.row_numbers[rows]

    def stack(self, kept: Iterable[str], labels: pl.Series, stacks: dict[str, list[str]], limits: Limits) -> None:
        """Give each row a row per label. Each new column in `stacks` is filled from one old column for each label."""
        wide, rows = replace(self), self.frame.height
        self.repeat_rows(kept, np.full(rows, len(labels)), len(stacks) + 1, limits)
        stacked = {new: wide.matrix(names).ravel() for new, names in stacks.items()}
        self.frame = self.frame.with_columns(labels.gather(np.tile(np.arange(len(labels)), rows)), **stacked)

    def repeat_rows(self, names: Iterable[str], counts: Integers, added: int, limits: Limits) -> None:
        """Keep only these columns, with each row `counts` times over, if there is room for `added` more."""
        columns = list(map(self.frame.get_column, names))
        limits.check_table(height := int(counts.sum()), width := len(columns) + added)
        limits.reserve(16 * height * width)
        rows = np.repeat(np.arange(len(counts)), counts)
        self.frame, self.row_numbers = pl.DataFrame([column.gather(rows) for column in columns]), self.row_numbers[rows]
        self.spoiled = {name: row for name, row in self.spoiled.items() if name in self.frame}


def distinct_cells(column: pl.Series) -> tuple[pl.Series, Integers]:
    """A column's distinct cells as text in order of appearance, and each row's index into them."""
    runs = column.rle().struct.unnest()
    texts = runs["value"].cast(pl.String).fill_null("").alias(column.name)
    if column.dtype.is_float():
        texts = texts.str.strip_suffix(".0")
    distinct = texts.unique(maintain_order=True)
    codes = texts.replace_strict(distinct, pl.int_range(len(distinct), eager=True), return_dtype=pl.Int64)
    return distinct, np.repeat(codes.to_numpy(), runs["len"].to_numpy())


def settle(
    frame: pl.DataFrame, notes: list[str], marks: Sequence[str], *, first_row: int = 1, semicolons: bool = False
) -> Table:
    """Trim text, read text that holds numbers as numbers, and drop what is empty."""
    if sum(not dtype.is_numeric() for dtype in frame.dtypes) > MAX_TEXT_COLUMNS:
        raise TooLargeError(f"Past the limit of {MAX_TEXT_COLUMNS:,} columns, all must hold plain numbers such as 1.5.")
    frame = pl.DataFrame([_trimmed(column, marks) for column in frame])
    table = Table(frame, np.arange(first_row, first_row + frame.height), notes)
    table.empty_columns = [column.name for column in frame if column.null_count() == frame.height]
    if len(table.empty_columns) == frame.width:
        raise fault("the file has no rows of data.")
    table.frame = frame.drop(table.empty_columns)
    if all(column.has_nulls() for column in table.frame):
        filled = table.frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
        if not filled.all():
            notes.append(f"Skipped {counted(int((~filled).sum()), 'empty row')}.")
            table.keep(filled)
    texts = [column for column in table.frame if column.dtype == pl.String]
    if table.frame.height > 1 and any(_is_total(column) for column in texts):
        notes.append(f"Skipped the totals in row {table.row_numbers[-1]:,}.")
        table.keep(np.arange(table.frame.height) < table.frame.height - 1)
    candidates = [table.frame[column.name] for column in texts if plain(column.name) not in ID_NAMES]
    parsed, spoiled, decimal_comma = numerals.parse_columns(candidates, semicolons)
    table.spoiled = {name: int(table.row_numbers[row]) for name, row in spoiled.items()}
    table.frame = table.frame.with_columns(parsed)
    if decimal_comma:
        notes.append("Read commas in numbers as decimal marks.")
    return table


def _is_total(column: pl.Series) -> bool:
    last = column[-1]
    return last is not None and last.casefold().rstrip(":") in _TOTALS and (column == last).sum() == 1


def _trimmed(column: pl.Series, marks: Sequence[str]) -> pl.Series:
    if isinstance(column.dtype, pl.Categorical | pl.Enum | pl.Binary):
        column = column.cast(pl.String)
    if column.dtype != pl.String:
        return column
    # Ids come in long runs, and most columns need no change, so look before rewriting.
    runs = column.rle().struct.field("value")
    cells = runs.str.strip_chars(numerals.PADDING)
    # A mark that is a number is dealt with among the numbers, whatever its spelling.
    is_blank = cells.is_in(["", *(mark for mark in marks if not numerals.is_number(mark))])
    is_mark = is_blank | cells.str.contains(numerals.MISSING)
    # Among other words, such as "EU", "NA" is a name.
    others = cells.filter(~is_mark).head(100)
    is_words = 2 * others.str.contains(r"^\p{L}").sum() > len(others)
    blanks = cells.filter(is_blank if is_words else is_mark).unique()
    if cells.equals(runs) and blanks.is_empty():
        return column
    column = column.str.strip_chars(numerals.PADDING)
    return column.set(column.is_in(blanks.to_list()).fill_null(False), None)
