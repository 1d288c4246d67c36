"""Child processes that are restarted when they die, and that end when their parent does.

The parent writes a byte to a child's standard input to say that there is work, and closes it to stop the child.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from stresscast_store.logs import log

_RESTART_PAUSE_SECONDS = 0.5


class Supervised:
    """Runs `python -m module arguments`, again whenever it ends."""

    def __init__(self, module: str, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        # -P keeps the working folder off the path, where a user's own files could shadow a library.
        self._command = [sys.executable, "-P", "-m", module, *arguments]
        self._environment = {**os.environ, **environment}
        self._environment.pop("STRESSCAST_ADMIN_TOKEN", None)
        self._stopping = threading.Event()
        self._changing = threading.Lock()
        self._has_notice = threading.Event()
        self._process = self._start()
        for loop in (self._restart_when_dead, self._pass_notices):
            threading.Thread(target=loop, daemon=True).start()

    def notify(self) -> None:
        """Wake the child, without waiting for it."""
        self._has_notice.set()

    def ask_to_stop(self) -> None:
        """Tell the child to end, and start no other."""
        with self._changing:
            self._stopping.set()
            self._close_input()

    def wait_or_kill(self, seconds: float) -> None:
        """Wait for the child to end, and kill it if it has not in time."""
        try:
            self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _start(self) -> "subprocess.Popen[bytes]":
        # In a session of its own, the child is not hit by the terminal's Ctrl-C and can stop in order.
        return subprocess.Popen(
            self._command, stdin=subprocess.PIPE, bufsize=0, env=self._environment, start_new_session=True
        )

    def _pass_notices(self) -> None:
        # A thread of its own, since writing blocks once a frozen child's pipe is full.
        while self._has_notice.wait():
            self._has_notice.clear()
            with suppress(OSError, ValueError):
                if self._process.stdin:
                    self._process.stdin.write(b".")

    def _close_input(self) -> None:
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
                self._close_input()
                self._process = self._start()


def stop_all(children: list[Supervised], grace_seconds: float) -> None:
    """Stop the children side by side."""
    for child in children:
        child.ask_to_stop()
    for child in children:
        child.wait_or_kill(grace_seconds)


def yield_if_studying(queues: Sequence[str]) -> None:
    """Give this process a low priority if it runs studies, which any account may start and nobody waits on."""
    if sys.platform != "win32" and all(queue.endswith("-study") for queue in queues):
        os.nice(10)


def listen_to_parent(on_notice: Callable[[], None], on_stop: Callable[[], None]) -> None:
    """In a child, call `on_notice` when the parent says that there is work, and `on_stop` when it ends."""

    def listen() -> None:
        while os.read(sys.stdin.fileno(), 4096):
            on_notice()
        on_stop()

    threading.Thread(target=listen, daemon=True).start()
