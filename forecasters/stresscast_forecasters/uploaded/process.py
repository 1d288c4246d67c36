"""A model's process, as the worker sees it."""

import contextlib
import math
import os
import re
import signal
import subprocess
import sys
import threading
import time
from typing import Any

from stresscast_forecasters.uploaded import wire
from stresscast_forecasters.uploaded.failures import Failure, ModelFailedError

_OUT_OF_MEMORY = re.compile(r"bad_alloc|bad allocation|MemoryError|[Ff]ailed to allocate")
# The environment is empty, so the paths to import from travel as arguments. NumPy would start a thread per core.
_START = (
    "import os, runpy, sys; os.environ['OPENBLAS_NUM_THREADS'] = '1'; sys.path[:] = sys.argv[4:]; del sys.argv[4:];"
    " runpy.run_module('stresscast_forecasters.uploaded.child', run_name='__main__')"
)


class ModelProcess:
    """It has no environment and none of this process's descriptors, and ends when this process does.

    `seconds` bounds the time spent waiting for it, over all calls.
    """

    def __init__(self, seconds: float, memory_bytes: int) -> None:
        self._seconds = self._seconds_left = seconds
        self._memory_bytes = memory_bytes
        limits = [str(os.getpid()), str(memory_bytes), str(math.ceil(seconds) + 1)]
        self._child = subprocess.Popen(
            [sys.executable, "-I", "-B", "-c", _START, *limits, *map(os.path.abspath, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={},
            cwd="/",
        )

    def call(
        self, header: dict[str, Any], arrays: wire.Arrays, *, max_values: int, failure: Failure
    ) -> tuple[dict[str, Any], wire.Arrays]:
        """One request and its answer. Any failure ends the process; `failure` names those with no clearer cause."""
        try:
            answer, outputs = self._exchange(header, arrays, max_values, failure)
            if "error" in answer and _OUT_OF_MEMORY.search(answer["error"]):
                raise ModelFailedError("memory", f"The limit is {self._memory_bytes >> 20:,} MiB.")
            if "error" in answer:
                raise ModelFailedError(failure, answer["error"])
        except BaseException:
            self.close()
            raise
        return answer, outputs

    def _exchange(
        self, header: dict[str, Any], arrays: wire.Arrays, max_values: int, failure: Failure
    ) -> tuple[dict[str, Any], wire.Arrays]:
        assert self._child.stdin is not None and self._child.stdout is not None
        if self._child.stdin.closed:
            raise ModelFailedError("run", "Its process has ended.")
        deadline = time.monotonic() + self._seconds_left
        # Killing the child breaks both pipes, which frees this thread wherever it waits.
        timer = threading.Timer(self._seconds_left, self._child.kill)
        timer.daemon = True
        timer.start()
        try:
            # A child that has stopped reading may still have said why.
            with contextlib.suppress(BrokenPipeError):
                wire.send(self._child.stdin, header, arrays)
            return wire.receive(self._child.stdout, max_values)
        except EOFError:
            self._child.kill()
            status = self._child.wait()
            if time.monotonic() >= deadline or status == -signal.SIGXCPU:
                raise ModelFailedError("time", f"The limit is {self._seconds:g} s for all calls together.") from None
            raise ModelFailedError(failure, f"Its process ended with the status {status}.") from None
        except (ValueError, TypeError) as error:
            raise ModelFailedError("signature", str(error)) from None
        finally:
            timer.cancel()
            self._seconds_left = deadline - time.monotonic()

    def close(self) -> None:
        """End the process and wait for it."""
        self._child.kill()
        with contextlib.suppress(BrokenPipeError):
            self._child.__exit__(None, None, None)
