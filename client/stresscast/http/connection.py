"""Which server to talk to, and with which token."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from stresscast_domain.errors import UnavailableError

if TYPE_CHECKING:
    from stresscast.http.client import Client

# `stresscast serve` keeps these two files in its folder.
URL_FILE = "url"
TOKEN_FILE = "admin-token"


def default_data_dir() -> Path:
    if named := os.environ.get("STRESSCAST_DATA_DIR"):
        return Path(named).expanduser()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "stresscast"


@dataclass(frozen=True)
class Server:
    """What the user said about a server, in arguments or options. The environment fills in the rest."""

    url: str | None = None
    token: str | None = field(default=None, repr=False)

    @property
    def named(self) -> bool:
        return bool(self.url or os.environ.get("STRESSCAST_URL"))

    def resolve(self) -> tuple[str, str | None]:
        """The address and token. With no address, they are those of `stresscast serve` on this machine."""
        token = self.token or os.environ.get("STRESSCAST_TOKEN")
        if url := self.url or os.environ.get("STRESSCAST_URL"):
            # The local admin's token never goes to an address that it did not come with.
            return url, token
        folder = default_data_dir()
        if not (url := _read_line(folder / URL_FILE)):
            raise UnavailableError(
                "No server is named, and none is running from the default folder. "
                "Set STRESSCAST_URL, or start one with `stresscast serve`."
            )
        return url, token or os.environ.get("STRESSCAST_ADMIN_TOKEN") or _read_line(folder / TOKEN_FILE)

    def connect(self) -> "Client":
        from stresscast.http.client import Client

        return Client(self.url, self.token)


def _read_line(path: Path) -> str | None:
    return path.read_text().strip() if path.is_file() else None
