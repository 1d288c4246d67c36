"""Starting, watching and ending the processes that tests own."""

import atexit
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(check, what, seconds=120):
    """The first true value of `check()`."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(0.05)
    return value


@contextmanager
def peak_memory(pid):
    """A list that holds the most that the process has had in memory."""
    process, done, peak = psutil.Process(pid), threading.Event(), [0]

    def watch():
        with suppress(psutil.NoSuchProcess):
            while not done.wait(0.005):
                peak[0] = max(peak[0], process.memory_info().rss)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(watch)
        try:
            yield peak
        finally:
            done.set()


class Process:
    """A command that can be started again after it is stopped or killed."""

    def __init__(self, command, log, **options):
        self.command, self.log, self.options = [str(part) for part in command], log, options
        self.start()

    def start(self):
        with self.log.open("a") as output:
            self.popen = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **self.options
            )
        # A fixture that fails halfway must leave nothing running.
        atexit.register(self.popen.terminate)

    def require_alive(self):
        if self.popen.poll() is not None:
            raise RuntimeError(f"{' '.join(self.command)} ended:\n{self.log.read_text()[-4000:]}")

    def descendants(self):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.popen.pid).children(recursive=True)
        return []

    def stop(self, signal=15):
        """Ask it to end, and return its exit status."""
        self.popen.send_signal(signal)
        try:
            return self.popen.wait(40)
        except subprocess.TimeoutExpired:
            self.kill()
            raise

    def kill(self):
        """kill -9 it and all that it started, as a power cut would."""
        family = self.descendants()
        self.popen.kill()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.popen.wait()
