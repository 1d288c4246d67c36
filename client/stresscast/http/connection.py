"""What the user said about a server, in arguments or options."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stresscast.http.client import Client


@dataclass(frozen=True)
class Server:
    """A server's address and a token, either of which the environment may fill in."""

    url: str | None = None
    token: str | None = field(default=None, repr=False)

    @property
    def named(self) -> bool:
        """Whether the user named a server at all."""
        return bool(self.url or os.environ.get("STRESSCAST_URL"))

    def connect(self) -> "Client":
        """A client for it. Work that needs no server never waits for this import."""
        from stresscast.http.client import Client

        return Client(self.url, self.token)
