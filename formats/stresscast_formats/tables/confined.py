"""Decoding in a child process with limits on memory and time, for workbooks and Parquet files.

A workbook with one cell in each far corner takes a few kilobytes, and asks its reader for 550 GB. That failure
aborts the process, so it must not happen in the caller's.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO, Literal

from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_formats.limits import Limits

_SECONDS = 120
_MAX_MEMORY = 3 << 30
_CHILDREN = threading.BoundedSemaphore(2)


def convert(kind: Literal["xlsx"], data: bytes, limits: Limits, sheet: str | None) -> tuple[bytes, list[str]]:
    """A workbook's table as CSV, with the notes on reading it."""
    with converting(kind, data, limits, sheet) as (text, notes):
        return text.read(), notes


@contextmanager
def converting(
    kind: Literal["xlsx", "parquet"], data: bytes, limits: Limits, sheet: str | None = None
) -> Iterator[tuple[IO[bytes], list[str]]]:
    """Convert a workbook's table to CSV, or a Parquet file to an Arrow stream, and give the notes on reading it."""
    memory = min((512 << 20) + 48 * limits.cells, _MAX_MEMORY)
    request = {"kind": kind, "sheet": sheet, "cells": limits.cells, "memory": memory, "seconds": _SECONDS}
    command = [sys.executable, "-P", "-m", "stresscast_formats.tables.conversion"]
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment |= {name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ}
    too_large = TooLargeError(
        f"The {kind} file is damaged, or decoding it passes the limit of {memory >> 20:,} MiB or {_SECONDS} s."
    )
    # Files and not pipes, which would take ten times as long over a large table and hold it twice in memory.
    with _CHILDREN, TemporaryFile() as source, TemporaryFile() as converted:
        source.writelines([json.dumps(request).encode(), b"\n", data])
        source.seek(0)
        try:
            child = subprocess.run(
                command, stdin=source, stdout=converted, stderr=subprocess.PIPE, env=environment, timeout=_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise too_large from None
        if child.returncode != 0:
            raise too_large
        answer = json.loads(child.stderr.splitlines()[-1])
        if "error" in answer:
            raise (TooLargeError if answer["too_large"] else InvalidInputError)(answer["error"])
        converted.seek(0)
        yield converted, answer["notes"]
