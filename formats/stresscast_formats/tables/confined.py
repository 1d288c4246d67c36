"""Decoding in a child process with limits on memory and time, for files whose headers do not bound either.

A workbook with one cell in each far corner takes a few kilobytes, and asks its reader for 550 GB. That failure
aborts the process, so it must not happen in the caller's.
"""

import json
import os
import subprocess
import sys
import threading
from typing import Literal

from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_formats.limits import Limits

_SECONDS = 120
_MAX_MEMORY = 3 << 30
_CHILDREN = threading.BoundedSemaphore(2)


def convert(
    kind: Literal["xlsx", "parquet"], data: bytes, limits: Limits, sheet: str | None = None
) -> tuple[bytes, list[str]]:
    """A workbook's table as CSV, or a Parquet file as Arrow IPC, with notes."""
    memory = min((512 << 20) + 48 * limits.cells, _MAX_MEMORY)
    request = {"kind": kind, "sheet": sheet, "cells": limits.cells, "memory": memory, "seconds": _SECONDS}
    command = [sys.executable, "-P", "-m", "stresscast_formats.tables.conversion"]
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment |= {name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ}
    too_large = TooLargeError(
        f"The {kind} file is damaged, or decoding it passes the limit of {memory >> 20:,} MiB or {_SECONDS} s."
    )
    with _CHILDREN:
        try:
            message = json.dumps(request).encode() + b"\n" + data
            child = subprocess.run(command, input=message, capture_output=True, env=environment, timeout=_SECONDS)
        except subprocess.TimeoutExpired:
            raise too_large from None
    if child.returncode != 0:
        raise too_large
    line, _, converted = child.stdout.partition(b"\n")
    answer = json.loads(line)
    if "error" in answer:
        raise (TooLargeError if answer["too_large"] else InvalidInputError)(answer["error"])
    return converted, answer["notes"]
