"""What one API process holds, and how routes get at it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated

from cachetools import TTLCache
from fastapi import Depends, Request
from sqlalchemy import Connection

from stresscast_api.cache import Stored
from stresscast_api.http.concurrency import Turns
from stresscast_api.http.limits import RateLimiter, UploadGate
from stresscast_api.queries.visibility import Standings
from stresscast_store.batches import Batch, get_batch
from stresscast_store.database import Database
from stresscast_store.ledger import Queue
from stresscast_store.notifier import Notifier
from stresscast_store.settings import Settings


@dataclass(frozen=True)
class Service:
    settings: Settings
    database: Database
    notifier: Notifier
    stored: Stored
    standings: Standings
    rate: RateLimiter
    uploads: UploadGate
    # Digest -> account and whether it is an admin, used from the event loop only. Revoking a token clears
    # this process's; another API process takes up to the second that an entry lives.
    recent_tokens: TTLCache[str, tuple[str, bool]] = field(default_factory=lambda: TTLCache(10_000, ttl=1))
    analyses: Turns = field(default_factory=lambda: Turns(in_all=4, for_each=2))
    downloads: Turns = field(default_factory=lambda: Turns(in_all=8, for_each=2))

    def batch(self, name: str) -> Batch:
        with self.database.read() as connection:
            return get_batch(connection, name)

    @contextmanager
    def filing(self, queue: Queue) -> Iterator[Connection]:
        """A transaction that files jobs. Workers are woken only once it has committed."""
        with self.database.write() as connection:
            yield connection
        self.notifier.notify(queue)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
