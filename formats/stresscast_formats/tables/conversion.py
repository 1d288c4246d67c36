"""The child process of `confined`. It reads a line of JSON and a file, and writes the same."""

import io
import json
import sys

import fastexcel
import polars as pl

from stresscast_domain.errors import StresscastError, TooLargeError
from stresscast_formats.limits import Limits
from stresscast_formats.media import decoding
from stresscast_formats.messages import fault, listed, quoted


def _parquet_as_ipc(data: bytes, limits: Limits) -> bytes:
    frame = pl.read_parquet(data)
    limits.check_table(frame.height, frame.width)
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    limits.check_expansion(int(frame.estimated_size()))
    stream = io.BytesIO()
    frame.write_ipc(stream)
    return stream.getvalue()


def _sheet_as_csv(data: bytes, limits: Limits, name: str | None, notes: list[str]) -> bytes:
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
                converted = _sheet_as_csv(data, limits, request["sheet"], notes)
            else:
                converted = _parquet_as_ipc(data, limits)
    except StresscastError as error:
        answer, converted = {"error": str(error), "too_large": isinstance(error, TooLargeError)}, b""
    sys.stdout.buffer.writelines([json.dumps(answer).encode(), b"\n", converted])


if __name__ == "__main__":
    main()
