"""Sharing the process's threads and memory, so that no caller holds up another and one bound on memory holds.

Every request does its work through `Work.run`, in its caller's turn. Before it loads or decodes anything large it
calls `Work.reserve`. If that memory is not free, the attempt is dropped and made again once it is, so a request that
waits holds no thread and no memory.
"""

import asyncio
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakValueDictionary

import anyio
from anyio import Semaphore

from stresscast_domain.errors import RateLimitError, TooLargeError, UnavailableError
from stresscast_store.settings import MEBIBYTE

Result = TypeVar("Result")

# An anonymous caller is known by this mark and its address. No account's name can start so.
ANONYMOUS = "@"
MAX_OPEN_REQUESTS = 256
_MEMORY_WAIT_SECONDS = 60
# Anonymous work rests for as long as it took, and three times as long for what it took beyond this.
_QUICK_SECONDS = 0.05
_LONGEST_REST_SECONDS = 3
_CORES = os.cpu_count() or 1


class MemoryBusy(UnavailableError):
    """The memory that a request needs is in use. `Work.run` catches this and waits."""


@dataclass(eq=False)
class _Waiter:
    who: str
    memory: int
    since: float


class _Threads:
    """A caller's further requests wait behind its own, not in front of everyone else's."""

    def __init__(self, *, in_all: int, for_each: int) -> None:
        self.shared = Semaphore(in_all, fast_acquire=True)
        self._for_each = for_each
        self._own: WeakValueDictionary[str, _OwnThreads] = WeakValueDictionary()

    @property
    def have_open_requests(self) -> bool:
        return any(one.open_requests for one in self._own.values())

    def of(self, who: str) -> "_OwnThreads":
        return self._own.setdefault(who, _OwnThreads(self._for_each, self.shared))


class _OwnThreads:
    """It lives only as long as one of the caller's requests does."""

    def __init__(self, count: int, shared: Semaphore) -> None:
        self.own = Semaphore(count, fast_acquire=True)
        self.shared = shared
        self.open_requests = 0


class Capacity:
    """The threads and the memory that requests share. One caller never holds the last quarter of the memory."""

    def __init__(self, memory: int) -> None:
        self.most_for_one = memory * 3 // 4
        # Addresses cost nothing, so anonymous callers have threads apart, and cannot crowd out accounts.
        self.anonymous = _Threads(in_all=min(max(1, _CORES // 4), 8), for_each=1)
        self.accounts = _Threads(in_all=16, for_each=2)
        self._free = memory
        self._held: Counter[str] = Counter()
        self._counting = threading.Lock()
        self._waiters: set[_Waiter] = set()
        self._freed: anyio.Event | None = None

    def free_thread(self, who: str, seconds_worked: float) -> None:
        """Give a thread back. An anonymous one first rests if an account needs the interpreter that they share."""
        if not who.startswith(ANONYMOUS):
            self.accounts.shared.release()
        elif self.accounts.have_open_requests:
            rest = min(seconds_worked + 2 * max(seconds_worked - _QUICK_SECONDS, 0), _LONGEST_REST_SECONDS)
            asyncio.get_running_loop().call_later(rest, self.anonymous.shared.release)
        else:
            self.anonymous.shared.release()

    def try_take(self, who: str, memory: int) -> bool:
        """Take memory if the caller may have it now. Any thread may call this."""
        with self._counting:
            if fits := memory <= min(self._free, self.most_for_one - self._held[who]):
                self._free -= memory
                self._held[who] += memory
            return fits

    async def take(self, who: str, memory: int) -> None:
        """Take memory as soon as the caller may have it. Whatever fits goes first."""
        with self.waiting(who, memory), anyio.move_on_after(_MEMORY_WAIT_SECONDS):
            while not self.try_take(who, memory):
                self._freed = self._freed or anyio.Event()
                await self._freed.wait()
            return
        raise UnavailableError("The service is too busy for a request of this size. Try again shortly.")

    def give_back(self, who: str, memory: int) -> None:
        """Return memory, and wake those who wait for some."""
        with self._counting:
            self._free += memory
            self._held -= Counter({who: memory})
        if self._freed:
            self._freed.set()
            self._freed = None

    @contextmanager
    def waiting(self, who: str, memory: int = 0) -> Iterator[None]:
        """Note that a request waits for memory or, with none, for a shared thread."""
        self._waiters.add(waiter := _Waiter(who, memory, time.monotonic()))
        try:
            yield
        finally:
            self._waiters.remove(waiter)

    def wants_memory_of(self, who: str) -> bool:
        """Whether a request waits for memory that this caller could give back."""
        return any(one.memory > self._free or (one.memory and one.who == who) for one in self._waiters)

    def longest_wait(self) -> float:
        """For how many seconds an account's request has been waiting for other callers' requests.

        Anonymous ones are left out, or anyone could make the service look down to a load balancer.
        """
        waiters = (one for one in self._waiters.copy() if not one.who.startswith(ANONYMOUS))
        blocked = (one.since for one in waiters if not one.memory or one.memory > self._free)
        return time.monotonic() - min(blocked, default=time.monotonic())


class Work:
    """What one request holds of the capacity."""

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._who = ""
        self._threads: _OwnThreads | None = None
        self._needs: dict[Hashable, int] = {}
        self._held = 0

    def begin(self, who: str) -> None:
        """Say whose request this is."""
        threads = (self._capacity.anonymous if who.startswith(ANONYMOUS) else self._capacity.accounts).of(who)
        if threads.open_requests >= MAX_OPEN_REQUESTS:
            raise RateLimitError(f"A caller may have {MAX_OPEN_REQUESTS} requests open at once. Wait for some to end.")
        threads.open_requests += 1
        self._who, self._threads = who, threads

    async def run(self, function: Callable[[], Result]) -> Result:
        """Call `function` in a thread. It may be called again, so it must reserve before it changes anything."""
        assert self._threads, "the caller has not been identified"
        while True:
            async with self._threads.own:
                with self._capacity.waiting(self._who):
                    await self._threads.shared.acquire()
                start = time.monotonic()
                try:
                    return await anyio.to_thread.run_sync(function)
                except MemoryBusy:
                    needed = self._needed()
                finally:
                    self._capacity.free_thread(self._who, time.monotonic() - start)
            self.keep_only(0)
            await self._capacity.take(self._who, needed)
            self._held = needed

    def reserve(self, purpose: Hashable, memory: int, *, or_all: bool = False) -> None:
        """Hold this many bytes until the answer is sent. A purpose named again holds the larger amount.

        More than one caller may hold is refused. With `or_all`, which suits a generous guess, it holds all that it may.
        """
        most = self._capacity.most_for_one
        if memory > most and not or_all:
            raise TooLargeError(
                f"This needs about {memory // MEBIBYTE:,} MiB of memory, and a request may have {most // MEBIBYTE:,}."
                " Ask for less at once, or have the operator raise STRESSCAST_API_MEMORY_MIB."
            )
        self._needs[purpose] = max(memory, self._needs.get(purpose, 0))
        if (more := self._needed() - self._held) > 0:
            if not self._capacity.try_take(self._who, more):
                raise MemoryBusy("The service is busy. Try again shortly.")
            self._held += more

    def keep_only(self, memory: int) -> None:
        """Give back all but this much."""
        self._needs.clear()
        if self._held > memory:
            self._capacity.give_back(self._who, self._held - memory)
            self._held = memory

    @property
    def is_in_the_way(self) -> bool:
        """Whether another request waits for the memory that this one holds."""
        return self._held > 0 and self._capacity.wants_memory_of(self._who)

    def end(self) -> None:
        """Give everything back."""
        self.keep_only(0)
        if self._threads:
            self._threads.open_requests -= 1

    def _needed(self) -> int:
        return min(sum(self._needs.values()), self._capacity.most_for_one)


# The middleware sets it for each request.
current_work: ContextVar[Work] = ContextVar("current_work")
