"""How routes answer: JSON, pages of lists, files, and waiting for work to end."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import anyio
import msgspec
from fastapi import Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from sqlalchemy import Connection, Row, Select, func, select

from stresscast_api.http.parameters import Paging

Item = TypeVar("Item")
AnySelect = Select[*tuple[Any, ...]]
AnyRow = Row[*tuple[Any, ...]]

_FIRST_PAUSE_SECONDS = 0.002
_LONGEST_PAUSE_SECONDS = 0.25


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    total: int
    offset: int


def answer(body: object, status: int = 200) -> Response:
    """Encode directly: our own results need no second check against the route's `response_model`."""
    return Response(msgspec.json.encode(body), status, {"Cache-Control": "no-store"}, "application/json")


def download(content: Iterator[bytes] | bytes | str, filename: str, media_type: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{filename}"'}
    if isinstance(content, bytes | str):
        return Response(content, headers=headers, media_type=media_type)
    return StreamingResponse(content, headers=headers, media_type=media_type)


def page_of_rows(
    connection: Connection, query: AnySelect, paging: Paging, view: Callable[[AnyRow], object]
) -> Response:
    total = connection.execute(select(func.count()).select_from(query.order_by(None).subquery())).scalar_one()
    rows = connection.execute(query.offset(paging.offset).limit(paging.limit)).all()
    return answer(Page([view(row) for row in rows], total, paging.offset))


def page_of(items: Sequence[object], paging: Paging) -> Response:
    return answer(Page(list(items[paging.offset : paging.offset + paging.limit]), len(items), paging.offset))


async def answer_when(settled: Callable[[Item], bool], look: Callable[[], Item], seconds: float) -> Response:
    """Look again and again, holding no thread in between, until the view is settled or the time is up."""
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE_SECONDS
    while not settled(view := await run_in_threadpool(look)) and time.monotonic() < deadline:
        await anyio.sleep(pause)
        pause = min(1.1 * pause, _LONGEST_PAUSE_SECONDS)
    return answer(view)
