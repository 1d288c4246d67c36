"""The child process of `confined`.

It reads a line of JSON and then the file. It writes the converted file to its output, and its answer as a last line
of JSON to its error stream, so that the parent need not copy a large file to part the two.
"""

import json
import os
import sys
from collections.abc import Iterator

import polars as pl

from stresscast_domain.errors import StresscastError, TooLargeError
from stresscast_formats.limits import Limits
from stresscast_formats.media import decoding
from stresscast_formats.messages import fault, listed, quoted


def _read_parquet(data: bytes, limits: Limits) -> pl.DataFrame:
    # An honest footer gets the file refused at once, and with its size. The process's limits see to the rest.
    scan = pl.scan_parquet(data)
    limits.check_table(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
    frame = scan.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String)).collect()
    limits.check_expansion(int(frame.estimated_size()))
    leaves = [leaf for column in frame for leaf in _leaves(column)]
    limits.check_cells(sum(map(len, leaves)))
    # A dictionary's long text costs nothing until each row's copy is made.
    texts = [leaf.cast(pl.Binary) for leaf in leaves if leaf.dtype in (pl.String, pl.Binary)]
    limits.check_expansion(sum(int(text.bin.size().cast(pl.Int64).sum()) for text in texts))
    return frame


def _leaves(column: pl.Series) -> Iterator[pl.Series]:
    """The column's plain values, out of any lists and structures."""
    if isinstance(column.dtype, pl.Struct):
        for field in column.struct.unnest():
            yield from _leaves(field)
    elif column.dtype.is_nested():
        yield from _leaves(column.explode())
    else:
        yield column


def _sheet_as_csv(data: bytes, limits: Limits, name: str | None, notes: list[str]) -> bytes:
    import fastexcel

    workbook = fastexcel.read_excel(data)
    if name is not None and name not in workbook.sheet_names:
        raise fault(f"the workbook has no sheet {quoted(name)}. It has {listed(workbook.sheet_names)}.")
    sheets = [
        workbook.load_sheet(candidate, header_row=None, skip_rows=0, dtypes="string")
        for candidate in (workbook.sheet_names if name is None else [name])
    ]
    sheets = [sheet for sheet in sheets if sheet.visible == "visible"] or sheets
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    limits.check_table(sheet.height, sheet.width)
    if sheet.height * sheet.width == 0:
        raise fault("the workbook is empty.")
    rivals = [other.name for other in sheets if 2 * other.height * other.width > sheet.height * sheet.width]
    if len(rivals) > 1:
        raise fault(f"the workbook has tables on the sheets {listed(rivals)}. Say which with the 'sheet' option.")
    if len(sheets) > 1:
        notes.append(f"Read the largest sheet, {quoted(sheet.name)}.")
    # As text a number keeps only nine decimals, and as a number text is lost, so each cell comes from one reading.
    numbers = pl.DataFrame(workbook.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float"))
    cells = [_exact(text, number) for text, number in zip(pl.DataFrame(sheet), numbers, strict=True)]
    return pl.DataFrame(cells).write_csv(include_header=False).encode()


def _exact(text: pl.Series, number: pl.Series) -> pl.Series:
    # An exponent shows that the point in a true number such as 1.234 does not group thousands.
    exact = number.cast(pl.String).str.strip_suffix(".0").str.replace(r"^-?[1-9]\d{0,2}\.\d{3}$", "${0}e0")
    rounded = text.cast(pl.Float64, strict=False)
    is_number = rounded.is_not_null() & number.is_not_null() & ((rounded != number) | text.str.contains(r"\.\d{3}$"))
    # A time of day is a moment on the workbook's day zero.
    return exact.zip_with(is_number, text.str.strip_prefix("1899-12-31 ")).alias(text.name)


def main() -> None:
    """Limit this process, and answer the one request on its input."""
    request = json.loads(sys.stdin.buffer.readline())
    if sys.platform == "linux":
        import resource

        for limit, value in (("DATA", request["memory"]), ("CPU", request["seconds"]), ("CORE", 0)):
            resource.setrlimit(getattr(resource, f"RLIMIT_{limit}"), (value, value))
    data, limits = sys.stdin.buffer.read(), Limits(request["cells"])
    notes: list[str] = []
    answer: dict[str, object] = {"notes": notes}
    try:
        with decoding(request["kind"]):
            if request["kind"] == "xlsx":
                sys.stdout.buffer.write(_sheet_as_csv(data, limits, request["sheet"], notes))
            else:
                _read_parquet(data, limits).write_ipc_stream(sys.stdout.buffer)
    except StresscastError as error:
        answer = {"error": str(error), "too_large": isinstance(error, TooLargeError)}
    sys.stdout.flush()
    print(f"\n{json.dumps(answer)}", file=sys.stderr, flush=True)
    # The caller waits for this process to end, and there is nothing to tidy.
    os._exit(0)


if __name__ == "__main__":
    main()
