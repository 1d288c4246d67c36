"""The folder of `stresscast serve`, and how a client on the same machine finds the service through it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stresscast_domain.errors import ConflictError, UnavailableError

URL_FILE = "url"
TOKEN_FILE = "admin-token"
_LOCK_FILE = "lock"


def default_data_dir() -> Path:
    """STRESSCAST_DATA_DIR, or else a folder among the user's application data."""
    if named := os.environ.get("STRESSCAST_DATA_DIR"):
        return Path(named).expanduser()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "stresscast"


@contextmanager
def holding(folder: Path, wait_seconds: float = 1) -> Iterator[None]:
    """Keep other services out of a folder. The system frees the lock however this process ends."""
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(folder / _LOCK_FILE).acquire(timeout=wait_seconds)
    except Timeout:
        url = _read_line(folder / URL_FILE)
        raise ConflictError(f"Stresscast is already running from {folder}{f', at {url}' if url else ''}.") from None
    with lock:
        yield


def find_server(url: str | None, token: str | None) -> tuple[str, str | None]:
    """The address and token: as given, else from the environment, else those of `stresscast serve` on this machine."""
    token = token or os.environ.get("STRESSCAST_TOKEN")
    if url := url or os.environ.get("STRESSCAST_URL"):
        # The local admin's token never goes to an address that it did not come with.
        return url, token
    folder = default_data_dir()
    # A service that was killed leaves its address behind, where another program may now listen.
    if not ((url := _read_line(folder / URL_FILE)) and _is_served(folder)):
        raise UnavailableError(
            "No server is named, and none is running from the default folder. "
            "Set STRESSCAST_URL, or start one with `stresscast serve`."
        )
    return url, token or os.environ.get("STRESSCAST_ADMIN_TOKEN") or _read_line(folder / TOKEN_FILE)


def _is_served(folder: Path) -> bool:
    try:
        with holding(folder, wait_seconds=0):
            return False
    except ConflictError:
        return True


def _read_line(path: Path) -> str | None:
    return path.read_text().strip() if path.is_file() else None
