"""Limits on rate, upload size, queued jobs and storage."""

import time
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from cachetools import LRUCache
from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Connection, Text, bindparam, func, select

from stresscast_api.http.concurrency import Turns
from stresscast_api.http.middleware import BODY_LIMIT, too_large
from stresscast_domain.errors import InvalidInputError, RateLimitError, TooLargeError
from stresscast_store.database import lock
from stresscast_store.settings import MEBIBYTE, Settings
from stresscast_store.tables import datasets, jobs, onnx_files, studies, submissions, suites

Answer = TypeVar("Answer")

_BURST_SECONDS = 10

FILE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


class RateLimiter:
    """A token bucket for each account, and for each address without one. It is used from the event loop only."""

    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._buckets: LRUCache[str, tuple[float, float]] = LRUCache(100_000)

    def spend(self, who: str) -> None:
        moment, full = time.monotonic(), self._per_second * _BURST_SECONDS
        left, counted_at = self._buckets.get(who, (full, moment))
        left = min(full, left + (moment - counted_at) * self._per_second)
        if left < 1:
            raise RateLimitError(f"More than {self._per_second:g} requests a second. Try again in a moment.")
        self._buckets[who] = (left - 1, moment)


class UploadGate:
    """Bounds the memory that uploads hold: by size, by account, and by how many are decoded at once."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._held: Counter[str] = Counter()
        self._decoders = Turns(in_all=4, for_each=2)

    async def take(
        self, request: Request, account: str, use: Callable[[bytes], Answer], *, max_bytes: int | None = None
    ) -> Answer:
        """Read the body, then call `use` on it in a thread."""
        limit = request.scope[BODY_LIMIT] = min(max_bytes or self._max_bytes, self._max_bytes)
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large(limit)
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise InvalidInputError("Send the file itself as the body (`curl --data-binary @FILE`), not as a form.")
        chunks, size = [], 0
        try:
            async for chunk in request.stream():
                chunks.append(chunk)
                size += len(chunk)
                self._held[account] += len(chunk)
                if self._held[account] > 2 * self._max_bytes:
                    raise RateLimitError("Too many of this account's uploads are under way. Send fewer at once.")
            body = b"".join(chunks)
            chunks.clear()
            async with self._decoders.take(account):
                return await run_in_threadpool(use, body)
        finally:
            self._held[account] -= size


_OWN = bindparam("account", type_=Text)
_USAGE = select(
    select(func.count()).where(jobs.c.state == "queued", jobs.c.account == _OWN).scalar_subquery(),
    *(
        select(func.coalesce(func.sum(table.c.size), 0)).where(table.c.account == _OWN).scalar_subquery()
        for table in (submissions, onnx_files, datasets, studies, suites)
    ),
)


def usage(connection: Connection, account: str) -> tuple[int, int]:
    """The account's queued jobs and stored bytes."""
    queued, *sizes = connection.execute(_USAGE, {"account": account}).one()
    return queued, int(sum(sizes))


def hold_account(connection: Connection, account: str) -> None:
    """Let one of the account's requests at a time check its quota and store."""
    lock(connection, f"account {account}")


def check_quota(connection: Connection, settings: Settings, account: str, new_bytes: int) -> None:
    queued, stored = usage(connection, account)
    if queued >= settings.max_queued_jobs:
        raise RateLimitError(f"This account has {queued:,} queued jobs, which is the limit. Wait for some to finish.")
    if stored + new_bytes > settings.max_storage_mib * MEBIBYTE:
        raise TooLargeError(
            f"This needs {new_bytes / MEBIBYTE:,.1f} MiB, and the account has used {stored / MEBIBYTE:,.1f}"
            f" of its {settings.max_storage_mib:,} MiB."
        )
