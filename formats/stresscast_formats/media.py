"""The file formats, and telling them apart by their first bytes."""

import gzip
import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Literal

from stresscast_domain.errors import InvalidInputError, StresscastError
from stresscast_formats.limits import Limits
from stresscast_formats.messages import cause, quoted, quoted_list

DownloadFormat = Literal["json", "csv", "parquet", "npz"]
Format = Literal["json", "csv", "parquet", "npz", "xlsx"]

MEDIA_TYPES: dict[str, str] = {
    "json": "application/json",
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
    "npz": "application/x-npz",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}

NPY_SIGNATURE = b"\x93NUMPY"
_UNREAD = {
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle, which could run code",
    (b"ARROW1", b"FEA1"): "an Arrow file",
    (b"\x89HDF",): "an HDF5 file",
    (b"\xd0\xcf\x11\xe0",): "an .xls or password-protected workbook",
    (b"\x28\xb5\x2f\xfd", b"BZh9", b"\xfd7zXZ", b"\x1f\x8b"): "compressed by something other than one round of gzip",
}
_SEND = "Send CSV, Parquet, npz or xlsx, or JSON for forecasts."


@contextmanager
def decoding(kind: str) -> Iterator[None]:
    """Report whatever a decoding library raises as damage to the file."""
    try:
        yield
    except (StresscastError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in a Rust library is not an Exception.
        raise InvalidInputError(f"The file cannot be read as {kind}: {cause(error)}") from error


def unpack(data: bytes, limits: Limits, notes: list[str], encoding: str | None = None) -> tuple[bytes, Format]:
    """The file without its gzip wrapping, as UTF-8 if it is text, and its format."""
    if data.startswith(b"\x1f\x8b"):
        data = _gunzip(data, limits)
    if data.startswith((b"PAR1", b"PARE")):
        return data, "parquet"
    if data.startswith(NPY_SIGNATURE):
        return data, "npz"
    if zipped := zip_format(io.BytesIO(data), limits):
        return data, zipped
    for signatures, kind in _UNREAD.items():
        if data.startswith(signatures):
            raise InvalidInputError(f"The file is {kind}. {_SEND}")
    text, encoding = data, encoding or json.detect_encoding(data)
    if encoding != "utf-8" or not data.isascii():
        limits.reserve(4 * len(data))
        with decoding(f"text in the encoding {quoted(encoding)}"):
            # Bytes that do not fit become escapes such as \xe9, so that different names stay different.
            text = data.decode(encoding, errors="backslashreplace").removeprefix("\ufeff").encode()
        if text.count(b"\\x") > data.count(b"\\x"):
            notes.append(
                f"Bytes that are not {encoding} are shown as in '\\xe9'. For a series, 'encoding' names another."
            )
    if not text or text.isspace():
        raise InvalidInputError("The file is empty.")
    if b"\0\0" in text[:1024]:
        raise InvalidInputError(f"The file is in an unknown binary format. {_SEND}")
    # A comment or a code fence is not JSON, but the JSON reader gives the clearer message for it.
    if re.match(rb'\s*+(?:(?://|```).*+\s*+)?(?:\{|\[\s*+[\[{\]"])', text):
        return text, "json"
    if b"\r" in text:
        limits.reserve(len(text))
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text, "csv"


def _gunzip(data: bytes, limits: Limits) -> bytes:
    expanded = io.BytesIO()
    with decoding("gzip"), gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
        while piece := stream.read(1 << 20):
            limits.reserve(len(piece))
            expanded.write(piece)
            limits.check_expansion(expanded.tell())
    return expanded.getvalue()


def zip_format(file: IO[bytes], limits: Limits) -> Format | None:
    """Whether a zip archive is npz or xlsx. None for any other file."""
    file.seek(0)
    if file.read(4) not in (b"PK\x03\x04", b"PK\x05\x06"):
        return None
    # Listing an archive takes far more memory than its directory's bytes, so count the entries first.
    entries = sum(part.count(b"PK\x01\x02") for part in iter(partial(file.read, 1 << 20), b""))
    limits.check_table(rows=0, columns=entries)
    with decoding("npz or xlsx"), zipfile.ZipFile(file) as archive:
        names = archive.namelist()
    if names and all(name.endswith(".npy") for name in names):
        return "npz"
    if any(name.startswith("xl/") for name in names):
        return "xlsx"
    raise InvalidInputError(f"The file is a zip archive of {quoted_list(names) or 'nothing'}. {_SEND}")
