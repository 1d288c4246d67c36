"""Running a decoder in a child process with limits on memory and time, for workbooks, Parquet files and ONNX models.

A workbook with one cell in each far corner takes a few kilobytes, and asks its reader for 550 GB. That failure
aborts the process, so it must not happen in the caller's. A child takes longer to start than a small file takes to
decode, so it stays for the next file. Calls go to it pickled, and its answers come back as lines of JSON.
"""

import atexit
import json
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from subprocess import DEVNULL, PIPE
from tempfile import TemporaryDirectory
from typing import Any

from stresscast_domain import errors
from stresscast_formats.limits import Limits, Reserve
from stresscast_formats.media import decoding

_SECONDS = 120
_MAX_MEMORY = 3 << 30
# A child that has needed more than this is replaced, which gives its memory back.
_MAX_KEPT_MEMORY = 32 << 20
_CHILDREN = threading.BoundedSemaphore(2)
_idle: list["subprocess.Popen[bytes]"] = []


def call_confined(kind: str, function: Callable[..., Any], data: bytes, limits: Limits, *arguments: object) -> Any:
    """The result of `function(data, limits, *arguments)` in a child. `kind` names the data's format in messages."""
    memory = min((512 << 20) + 48 * limits.cells, _MAX_MEMORY)
    # A file, since the pipe would add a quarter to the time that a large table takes.
    with _CHILDREN, TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (source := Path(folder, "source")).write_bytes(data)
        call = (kind, function, source, replace(limits, reserve=_reserve_in_parent), *arguments)
        answer = _ask(function.__module__, memory, call, limits.reserve)
    if answer is None:
        raise errors.TooLargeError(
            f"The {kind} file is damaged, or decoding it passes the limit of {memory >> 20:,} MiB or {_SECONDS} s."
        )
    if "error" in answer:
        raise getattr(errors, answer["error"])(answer["message"])
    return answer["result"]


def _ask(module: str, memory: int, call: tuple[Any, ...], reserve: Reserve) -> dict[str, Any] | None:
    """The child's answer, or None if it died. It waits for each reservation that it asks for."""
    child = _take_child(module)
    assert child.stdin and child.stdout
    answer, reserved = None, 0
    deadline = threading.Timer(_SECONDS, child.kill)
    deadline.start()
    try:
        child.stdin.write(b"%d\n" % memory)
        pickle.dump(call, child.stdin)
        child.stdin.flush()
        for message in map(json.loads, child.stdout):
            if "reserve" not in message:
                answer = message
                break
            reserve(message["reserve"])
            reserved += message["reserve"]
            os.write(child.stdin.fileno(), b"\n")
    except BrokenPipeError:
        pass
    finally:
        deadline.cancel()
        if answer is None or reserved > _MAX_KEPT_MEMORY:
            _stop(child)
            child = _start(module)
        _idle.append(child)
    return answer


def _take_child(module: str) -> "subprocess.Popen[bytes]":
    with suppress(IndexError):
        while (child := _idle.pop()).poll() is not None:
            _stop(child)
        return child
    return _start(module)


def _start(module: str) -> "subprocess.Popen[bytes]":
    """A child that imports `module` while it waits for its first call."""
    command = [sys.executable, "-P", "-c", f"import {module}, {__name__} as confined; confined.serve()"]
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment |= {name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ}
    # By default onnxruntime records each model in the home folder, and reports to its makers over the network.
    environment["ORT_DISABLE_TELEMETRY"] = "1"
    return subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment)


def _stop(child: "subprocess.Popen[bytes]") -> None:
    with suppress(BrokenPipeError), child:
        child.kill()


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _stop(_idle.pop())


def serve() -> None:
    """Answer the parent's calls until it ends. This is the child's whole life."""
    for memory in map(int, sys.stdin.buffer):
        if sys.platform == "linux":
            import resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_DATA, (memory, resource.getrlimit(resource.RLIMIT_DATA)[1]))
        print(json.dumps(_answer(*pickle.load(sys.stdin.buffer))), flush=True)


def _answer(kind: str, function: Callable[..., Any], source: Path, *arguments: object) -> dict[str, Any]:
    try:
        with decoding(kind):
            return {"result": function(source.read_bytes(), *arguments)}
    except errors.StresscastError as error:
        if isinstance(error.__cause__, MemoryError):
            raise  # The child ends, and its parent reports the limit.
        return {"error": type(error).__name__, "message": str(error)}


def _reserve_in_parent(size: int) -> None:
    print(json.dumps({"reserve": size}), flush=True)
    sys.stdin.buffer.readline()
