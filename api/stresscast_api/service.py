"""What one API process holds."""

from collections import Counter
from typing import Annotated

from cachetools import TTLCache
from fastapi import Depends, Request

from stresscast_api.cache import Cache
from stresscast_api.http.capacity import Capacity
from stresscast_api.http.limits import RateLimiter
from stresscast_api.http.metrics import Metrics
from stresscast_api.queries.viewer import Caller
from stresscast_store.database import Database
from stresscast_store.notifier import Notifier
from stresscast_store.settings import MEBIBYTE, Settings

# The interpreter, its libraries, small requests, and what the allocator keeps for itself.
_OVERHEAD_MIB = 512
_BURST_SECONDS = 10
_DAY_SECONDS = 24 * 3600


class Service:
    """Of `api_memory_mib`, the cache gets an eighth, and requests share what the process itself leaves."""

    def __init__(self, settings: Settings, notifier: Notifier) -> None:
        self.settings, self.notifier = settings, notifier
        self.database = Database(settings.database_url)
        self.metrics = Metrics(self.database)
        cache_mib = settings.api_memory_mib // 8
        self.cache = Cache(cache_mib * MEBIBYTE)
        self.capacity = Capacity((settings.api_memory_mib - cache_mib - _OVERHEAD_MIB) * MEBIBYTE)

        # The rest is used from the event loop only.
        self.requests = RateLimiter(
            burst=settings.requests_per_second * _BURST_SECONDS,
            seconds=_BURST_SECONDS,
            refusal=f"More than {settings.requests_per_second:g} requests a second.",
        )
        # Each change leaves rows that no quota counts, such as a finished job or a line of the audit log.
        self.changes = RateLimiter(
            burst=settings.changes_per_day,
            seconds=_DAY_SECONDS,
            refusal=f"More than {settings.changes_per_day:,} changes a day.",
        )
        self.uploads_under_way: Counter[str] = Counter()
        # By digest. Revoking a token clears this process's; another API process takes up to a second.
        self.recent_tokens: TTLCache[str, Caller] = TTLCache(10_000, ttl=1)


def service_of(request: Request) -> Service:
    """The service that is answering a request."""
    service: Service = request.app.state.service
    return service


async def _service(request: Request) -> Service:
    return service_of(request)


TheService = Annotated[Service, Depends(_service)]
