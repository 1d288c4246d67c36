"""How routes answer: JSON, files, and waiting for work to end."""

import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Protocol, TypeVar

import anyio
import msgspec
from fastapi import Response
from fastapi.responses import StreamingResponse

from stresscast_api.http.capacity import current_work
from stresscast_formats import MEDIA_TYPES

FILE_ANSWER: dict[int | str, dict[str, Any]] = {200: {"content": {kind: {} for kind in MEDIA_TYPES.values()}}}

# A look takes half a millisecond from the very worker that is waited for.
_FIRST_PAUSE_SECONDS = 0.002
_LONGEST_PAUSE_SECONDS = 0.25


class _Progressing(Protocol):
    @property
    def pending(self) -> bool: ...


View = TypeVar("View", bound=_Progressing)


def answer(body: object, status: int = 200) -> Response:
    """Encode a result as JSON. Our own results need no second check against the route's schema."""
    return Response(msgspec.json.encode(body), status, {"Cache-Control": "no-store"}, "application/json")


def download(content: Iterator[bytes] | bytes | str, filename: str, media_type: str) -> Response:
    """A file to save. Each part of an iterator is made in a turn of its own, so a slow reader holds no thread."""
    headers = {"Content-Disposition": f'attachment; filename="{filename}"'}
    if isinstance(content, bytes | str):
        return Response(content, headers=headers, media_type=media_type)

    async def parts() -> AsyncIterator[bytes]:
        while (part := await current_work.get().run(lambda: next(content, None))) is not None:
            yield part

    return StreamingResponse(parts(), headers=headers, media_type=media_type)


async def wait_for(look: Callable[[], View], seconds: float, is_busy: Callable[[], bool] | None = None) -> View:
    """Look again and again, holding no thread in between, until the view is not pending or the time is up.

    Where a look is costly, `is_busy` is asked in its place for as long as that says yes.
    """
    run, deadline, pause = current_work.get().run, time.monotonic() + seconds, _FIRST_PAUSE_SECONDS
    view = await run(look)

    def look_again() -> View:
        return view if is_busy and time.monotonic() + pause < deadline and is_busy() else look()

    while view.pending and time.monotonic() < deadline:
        await anyio.sleep(pause)
        pause = min(1.05 * pause, _LONGEST_PAUSE_SECONDS)
        view = await run(look_again)
    return view
