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


class Cache:
    """Keeps the most recently used values that fit in `max_bytes`. Threads may share it."""

    def __init__(self, max_bytes: int) -> None:
        values: LRUCache[Hashable, Any] = LRUCache(max_bytes, getsizeof=lambda kept: kept[1])

        # The condition makes callers that want one thing at one time wait for a single load.
        @cached(values, key=lambda key, make: key, condition=threading.Condition())
        def keep(key: Hashable, make: Callable[[], Any]) -> tuple[Any, int]:
            value = make()
            return value, _ENTRY_BYTES + footprint(value)

        self._keep = keep

    def remember(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """The value under `key`, which is made if it is not there."""
        value: Value = self._keep(key, make)[0]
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
        elif isinstance(part, list | tuple):
            parts += part
        elif is_dataclass(part):
            parts.append(vars(part))
    return sum(sizes.values())
