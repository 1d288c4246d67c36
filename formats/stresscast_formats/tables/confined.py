"""Decoding in a child process with limits on memory and time, for workbooks and Parquet files.

A workbook with one cell in each far corner takes a few kilobytes, and asks its reader for 550 GB. That failure
aborts the process, so it must not happen in the caller's. A child takes longer to start than a small file takes to
decode, so it stays for the next file.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory
from typing import Any, Literal

from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_formats.limits import Limits

_SECONDS = 120
_MAX_MEMORY = 3 << 30
# A child that has needed more than this is replaced, which gives its memory back.
_MAX_KEPT_MEMORY = 32 << 20
_CHILDREN = threading.BoundedSemaphore(2)
_idle: list["subprocess.Popen[bytes]"] = []


@contextmanager
def converting(
    kind: Literal["xlsx", "parquet"], data: bytes, limits: Limits, sheet: str | None, notes: list[str]
) -> Iterator[Path]:
    """Convert a workbook's table to a CSV file, or Parquet to an Arrow file, and add to the notes on reading it."""
    memory = min((512 << 20) + 48 * limits.cells, _MAX_MEMORY)
    request = {"kind": kind, "sheet": sheet, "cells": limits.cells, "cure": limits.cure, "memory": memory}
    # Files and not pipes, which would take ten times as long over a large table and hold it twice in memory.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, "source").write_bytes(data)
        with _CHILDREN:
            answer = _ask(request | {"folder": folder}, limits)
        if answer is None:
            raise TooLargeError(
                f"The {kind} file is damaged, or decoding it passes the limit of {memory >> 20:,} MiB or {_SECONDS} s."
            )
        if "error" in answer:
            raise (TooLargeError if answer["too_large"] else InvalidInputError)(answer["error"])
        notes += answer["notes"]
        yield Path(folder, "converted")


def _ask(request: dict[str, Any], limits: Limits) -> dict[str, Any] | None:
    """The child's answer, or None if it died. It waits for each reservation that it asks for."""
    child = _take_child()
    assert child.stdin
    assert child.stdout
    answer, reserved = None, 0
    deadline = threading.Timer(_SECONDS, child.kill)
    deadline.start()
    try:
        child.stdin.write(json.dumps(request).encode() + b"\n")
        for message in map(json.loads, child.stdout):
            if "reserve" not in message:
                answer = message
                break
            limits.reserve(message["reserve"])
            reserved += message["reserve"]
            child.stdin.write(b"\n")
    except BrokenPipeError:
        pass
    finally:
        deadline.cancel()
        if answer is None or reserved > _MAX_KEPT_MEMORY:
            _stop(child)
            child = _start()
        _idle.append(child)
    return answer


def _take_child() -> "subprocess.Popen[bytes]":
    with suppress(IndexError):
        while (child := _idle.pop()).poll() is not None:
            _stop(child)
        return child
    return _start()


def _start() -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-P", "-m", "stresscast_formats.tables.conversion"]
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment |= {name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ}
    return subprocess.Popen(command, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=subprocess.DEVNULL, env=environment)


def _stop(child: "subprocess.Popen[bytes]") -> None:
    with child:
        child.kill()


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _stop(_idle.pop())
