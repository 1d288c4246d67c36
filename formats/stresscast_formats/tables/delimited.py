"""Delimited text as people save it."""

import contextlib
import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import polars as pl

from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_domain.wording import counted
from stresscast_formats.limits import MAX_COLUMNS, Limits, Reserve
from stresscast_formats.messages import fault, quoted
from stresscast_formats.naming import ID_NAMES, plain, unique_names
from stresscast_formats.tables.header import Heading, Row, find_heading
from stresscast_formats.tables.numerals import PADDING, is_number, looks_grouped_by_points
from stresscast_formats.tables.table import Table, settle

# Commas come late because they also occur in numbers, and spaces last because they occur anywhere.
_SEPARATORS = "\t;|, "
_HEAD_LINES = 200
_HEAD_BYTES = 1 << 16
_MAX_LINE_BYTES = 64 * MAX_COLUMNS


@dataclass(frozen=True)
class _Head:
    separator: str
    rows: list[Row]
    lines_before: list[int]  # [row], with one more entry for the end


def read_delimited(
    text: bytes, limits: Limits, notes: list[str], marks: Sequence[str], separator: str | None = None
) -> Table:
    """`text` is UTF-8, and line feeds end its lines."""
    lines = _first_lines(text)
    head = _split(lines, separator) if separator else _guess_separator(lines)
    if not any(map(any, head.rows)):
        raise fault(f"the file has nothing in its first {counted(len(lines), 'line')}.")
    width = max(map(len, head.rows))
    is_numbered = [row[:1] for row in head.rows[1:3]] == [["1"], ["2"]]
    if head.separator != "," and len(head.rows[0]) == width - 1 and is_numbered:
        head.rows[0].insert(0, "")  # R's write.table gives its row names no heading.
    limits.check_table(rows := text.count(b"\n") + 1, width)
    heading = find_heading([row + [""] * (width - len(row)) for row in head.rows], width)
    names = _column_names(head, heading, notes)
    skipped = head.lines_before[heading.start]
    body = memoryview(text)[sum(map(len, lines[:skipped])) :]
    if head.separator == " ":
        body = memoryview(_single_spaced(bytes(body)))
    floats = _float_columns(head.rows[heading.start :], _spread_rows(text, head.separator), names, heading)
    limits.reserve(len(text))
    frame = _read_body(body, head.separator, names, floats, skipped, lambda size: limits.reserve(rows * size))
    return replace(settle(frame, notes, marks, first_row=skipped + 1, semicolons=head.separator == ";"), text=text)


def _first_lines(text: bytes) -> list[bytes]:
    stream = io.BytesIO(text)
    lines: list[bytes] = []
    while len(lines) < _HEAD_LINES and (len(lines) < 8 or stream.tell() < _HEAD_BYTES):
        if not (line := stream.readline(_MAX_LINE_BYTES)):
            break
        if len(line) == _MAX_LINE_BYTES:
            raise TooLargeError(f"Line {len(lines) + 1} is longer than the limit of {_MAX_LINE_BYTES:,} bytes.")
        lines.append(line)
    return lines


def _split(lines: list[bytes], separator: str) -> _Head:
    # NumPy writes its header as a comment.
    texts = (line.decode().removeprefix("# ") for line in lines)
    reader = csv.reader(
        (text.strip() for text in texts) if separator == " " else texts, delimiter=separator, skipinitialspace=True
    )
    rows, lines_before = [], [0]
    for row in reader:
        rows.append([cell.strip(PADDING) for cell in row])
        lines_before.append(reader.line_num)
    return _Head(separator, rows, lines_before)


def _guess_separator(lines: list[bytes]) -> _Head:
    """The first separator that splits most of the later lines, which are past any title."""
    filled = [line for line in lines if line.strip()]
    later = filled[len(filled) // 2 :]
    for separator in _SEPARATORS:
        mark = separator.encode()
        if 2 * sum(mark in (line.strip() if separator == " " else line) for line in later) > len(later):
            head = _split(lines, separator)
            widths = [len(row) for row in head.rows if any(row)]
            if separator == "," and _is_one_column(filled):
                break
            if widths and Counter(widths[len(widths) // 2 :]).most_common(1)[0][0] > 1:
                return head
    return _split(lines, ";")


def _is_one_column(lines: list[bytes]) -> bool:
    """Whether these are one name above numbers with decimal commas, which would pass for two columns."""
    return b"," not in lines[0] and all(re.fullmatch(rb"\s*-?[\d.]+(,\d+)?\s*", line) for line in lines[1:])


def _column_names(head: _Head, heading: Heading, notes: list[str]) -> list[str]:
    width = len(heading.kinds)
    if title := [row for row in head.rows[: heading.header] if any(row)]:
        notes.append(f"Skipped {counted(len(title), 'row')} above the table, from {quoted(' '.join(title[0]))}.")
    if heading.names is None:
        notes.append("The file has no header, so its columns are named by position, from 0.")
        return [str(column) for column in range(width)]
    if units := [row for row in head.rows[heading.header + 1 : heading.start] if any(row)]:
        notes.append(f"Skipped {counted(len(units), 'row')} without numbers below the header.")
    named = len(head.rows[heading.header])
    for index, row in enumerate(head.rows[heading.start :], heading.start):
        if any(row[named:]):
            raise _too_many_cells(head.lines_before[index] + 1, len(row), named)
    return unique_names(heading.names)


def _spread_rows(text: bytes, separator: str) -> list[Row]:
    """The first cells of up to a hundred lines from all over the file."""
    starts = {text.rfind(b"\n", 0, at) + 1 for at in range(0, len(text), len(text) // 100 + 1)} - {0}
    lines = (text[start : text.find(b"\n", start)].decode(errors="ignore") for start in starts)
    return [[cell.strip(PADDING) for cell in line.split(separator, 64)[:64]] for line in lines]


def _float_columns(first: list[Row], spread: list[Row], names: list[str], heading: Heading) -> set[str]:
    """The columns that the first rows show to hold plain numbers. None, if commas leave their meaning open."""
    if any("," in cell and is_number(cell) for row in first for cell in row):
        return set()
    columns = [at for at, name in enumerate(names) if heading.kinds[at] == "number" and plain(name) not in ID_NAMES]
    for at, rows in product(columns, (first[:40], spread)):
        if looks_grouped_by_points([row[at] for row in rows if at < len(row)]):
            problem = "its points could be decimal marks or group thousands. Save it without grouping."
            raise fault(problem, column=names[at])
    return {names[at] for at in columns}


def _too_many_cells(line: int, cells: int, expected: int) -> InvalidInputError:
    return fault(
        f"row {line:,} has {cells:,} cells, and the table has {counted(expected, 'column')}."
        " If numbers have decimal commas, separate the cells with semicolons."
    )


def _single_spaced(body: bytes) -> bytes:
    while b"  " in body:
        body = body.replace(b"  ", b" ")
    return body.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")


def _read_body(
    body: memoryview, separator: str, names: list[str], floats: set[str], skipped: int, reserve_per_row: Reserve
) -> pl.DataFrame:
    # polars would decompress text that happens to begin like a zlib stream. A header of ours rules that out.
    source = separator.join(map(str, range(len(names)))).encode() + b"\n" + body

    def read(floats: set[str], quote: str | None) -> pl.DataFrame:
        reserve_per_row(12 * len(floats) + 48 * (len(names) - len(floats)))
        schema = {str(column): pl.Float64 if name in floats else pl.String for column, name in enumerate(names)}
        nulls = {column: "NA" for column, kind in schema.items() if kind == pl.Float64} or None
        frame = pl.read_csv(source, separator=separator, schema=schema, null_values=nulls, quote_char=quote)
        frame.columns = names
        return frame

    # Most files parse straight into floats. Others are read as text, and last with inch marks taken literally.
    attempts: list[tuple[set[str], str | None]] = [(floats, '"'), (set(), '"'), (set(), None)]
    for attempt in attempts:
        with contextlib.suppress(pl.exceptions.ComputeError, pl.exceptions.SchemaError):
            return read(*attempt)
    reader = csv.reader(io.StringIO(str(body, "utf-8")), delimiter=separator)
    for row in reader:
        if len(row) > len(names):
            raise _too_many_cells(skipped + reader.line_num, len(row), len(names))
    raise fault("the file has a quotation mark that is never closed.")
