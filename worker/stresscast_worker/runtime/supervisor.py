"""Child processes that are restarted when they die, and that end when their parent does.

The child's standard input is the tie: a byte is a ring of the notifier, and its end is the order to stop.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from stresscast_store.logs import log

_RESTART_PAUSE_SECONDS = 0.5


class Supervised:
    def __init__(self, module: str, arguments: list[str], environment: Mapping[str, str]) -> None:
        # -P keeps the working folder off the path, where a user's own files could shadow a library.
        self._command = [sys.executable, "-P", "-m", module, *arguments]
        self._environment = {**os.environ, **environment}
        self._environment.pop("STRESSCAST_ADMIN_TOKEN", None)
        self._stopping = threading.Event()
        self._changing = threading.Lock()
        self._process = self._start()
        threading.Thread(target=self._restart_when_dead, daemon=True).start()

    def notify(self) -> None:
        with suppress(OSError, ValueError):
            if self._process.stdin:
                self._process.stdin.write(b".")

    def ask_to_stop(self) -> None:
        with self._changing:
            self._stopping.set()
            self._untie()

    def wait_or_kill(self, seconds: float) -> None:
        try:
            self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _start(self) -> "subprocess.Popen[bytes]":
        # In a session of its own, the child is not hit by the terminal's Ctrl-C and can stop in order.
        process = subprocess.Popen(
            self._command, stdin=subprocess.PIPE, bufsize=0, env=self._environment, start_new_session=True
        )
        if process.stdin:
            os.set_blocking(process.stdin.fileno(), False)
        return process

    def _untie(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()

    def _restart_when_dead(self) -> None:
        while True:
            status = self._process.wait()
            self._stopping.wait(_RESTART_PAUSE_SECONDS)
            with self._changing:
                if self._stopping.is_set():
                    return
                log("worker restarted", status=status)
                self._untie()
                self._process = self._start()


def stop_all(children: list[Supervised], grace_seconds: float) -> None:
    for child in children:
        child.ask_to_stop()
    for child in children:
        child.wait_or_kill(grace_seconds)


def listen_to_parent(on_notice: Callable[[], None], on_stop: Callable[[], None]) -> None:
    """The child's side of the tie."""

    def listen() -> None:
        while os.read(sys.stdin.fileno(), 4096):
            on_notice()
        on_stop()

    threading.Thread(target=listen, daemon=True).start()
