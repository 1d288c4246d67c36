"""The API's one cache. Nothing in it ever changes under its key, so nothing is invalidated."""

import sys
import threading
from collections.abc import Callable, Hashable
from dataclasses import is_dataclass
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache, cached

Value = TypeVar("Value")

# About what a key and the cache's own record of it take.
_ENTRY_BYTES = 500
# A report reads about 16 metrics, which may take half of the cache.
_MOST_FOR_ONE_OF_MANY = 1 / 32
# A longer sequence is sized from a sample, since a large batch's keys would take longer to walk than to load.
_MOST_WALKED = 1000


class Cache:
    """Keeps the most recently used values that fit in `max_bytes`. Threads may share it."""

    def __init__(self, max_bytes: int) -> None:
        values: LRUCache[Hashable, Any] = LRUCache(max_bytes, getsizeof=lambda kept: kept[1])

        # The condition makes callers that want one thing at one time wait for a single load.
        @cached(values, key=lambda key, *_: key, condition=threading.Condition())
        def keep(key: Hashable, make: Callable[[], Any], one_of_many: bool) -> tuple[Any, int]:
            size = _ENTRY_BYTES + footprint(value := make())
            # What is said to be larger than the whole cache is not kept.
            return value, size + max_bytes * (one_of_many and size > _MOST_FOR_ONE_OF_MANY * max_bytes)

        self._keep = keep

    def remember(self, key: Hashable, make: Callable[[], Value], *, one_of_many: bool = False) -> Value:
        """The value under `key`, which is made if it is not there.

        `one_of_many` that a request reads in a row is kept only if it is small. Large ones would push one another
        out before they are read again, and with them the tasks that entrants need.
        """
        value: Value = self._keep(key, make, one_of_many)[0]
        return value


def footprint(value: object) -> int:
    """The bytes that a value keeps alive through containers and dataclasses. Views of one buffer count it once."""
    sizes: dict[int, int] = {}
    parts = [value]
    while parts:
        if id(part := parts.pop()) in sizes:
            continue
        sizes[id(part)] = sys.getsizeof(part)
        if isinstance(part, np.ndarray):
            parts.append(part.base)
        elif isinstance(part, memoryview):
            parts.append(part.obj)
        elif isinstance(part, dict):
            parts += [*part, *part.values()]
        elif isinstance(part, list | tuple) and len(part) > _MOST_WALKED:
            sample = part[:: len(part) // _MOST_WALKED]
            sizes[id(part)] += sum(map(footprint, sample)) * len(part) // len(sample)
        elif isinstance(part, list | tuple):
            parts += part
        elif is_dataclass(part):
            parts.append(vars(part))
    return sum(sizes.values())
