"""Limits on each caller's rate of requests and of changes."""

import time

from cachetools import LRUCache

from stresscast_domain.errors import RateLimitError


class RateLimiter:
    """A token bucket for each caller. It is used from the event loop only."""

    def __init__(self, *, burst: float, seconds: float, refusal: str) -> None:
        """A caller may spend `burst` at once, and has as much again after `seconds`."""
        self._burst, self._per_second, self._refusal = burst, burst / seconds, refusal
        self._buckets: LRUCache[str, tuple[float, float]] = LRUCache(100_000)

    def spend(self, who: str) -> None:
        """Count one, or refuse."""
        moment = time.monotonic()
        left, counted_at = self._buckets.get(who, (self._burst, moment))
        left = min(self._burst, left + (moment - counted_at) * self._per_second)
        if left < 1:
            raise RateLimitError(f"{self._refusal} Try again in a moment.")
        self._buckets[who] = (left - 1, moment)
