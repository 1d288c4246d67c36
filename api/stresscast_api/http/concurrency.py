"""Costly work goes a few at a time, so that it takes neither all threads nor all memory."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from anyio import Semaphore


class Turns:
    """A caller's further requests wait behind its own, not in front of everyone else's. Waiting holds no thread."""

    def __init__(self, *, in_all: int, for_each: int) -> None:
        self._shared = Semaphore(in_all)
        self._for_each = for_each
        self._own: WeakValueDictionary[str, _OwnTurns] = WeakValueDictionary()

    @asynccontextmanager
    async def take(self, who: str) -> AsyncIterator[None]:
        own = self._own.setdefault(who, _OwnTurns(self._for_each))
        async with own.semaphore, self._shared:
            yield


class _OwnTurns:
    """It lives only as long as one of the caller's requests does."""

    def __init__(self, count: int) -> None:
        self.semaphore = Semaphore(count)
