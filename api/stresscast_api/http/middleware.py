"""What surrounds every request: its id, its share of the capacity, limits of size and time, a log line and metrics."""

import asyncio
import secrets
import time
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stresscast_api.http.capacity import Capacity, Work, current_work
from stresscast_api.http.errors import problem_for
from stresscast_api.http.metrics import Metrics
from stresscast_store import logs

# A route that takes a file raises this, once it knows the caller.
BODY_LIMIT = "stresscast.body_limit"
DEFAULT_BODY_BYTES = 256 * 1024

_SAFE_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"referrer-policy", b"no-referrer")]
_CURL_DEFAULT_TYPE = (b"content-type", b"application/x-www-form-urlencoded")
# The server buffers whatever it is given, so an answer goes to it in pieces.
_PIECE_BYTES = 256 * 1024
# A reader that has paused for this long gives way to a request that needs its memory.
_PAUSE_SECONDS = 2


def too_large(limit: int) -> HTTPException:
    """The refusal of a body that is larger than `limit` bytes."""
    return HTTPException(413, f"The body is larger than this route's limit of {limit:,} bytes.")


class RequestMiddleware:
    """Wraps the application."""

    def __init__(self, app: ASGIApp, capacity: Capacity, metrics: Metrics, stall_seconds: float) -> None:
        self._app = app
        self._capacity = capacity
        self._metrics = metrics
        self._stall_seconds = stall_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        logs.request_id.set(secrets.token_hex(8))
        current_work.set(work := Work(self._capacity))
        if _CURL_DEFAULT_TYPE in scope["headers"]:
            # No route takes a form, and `curl -d` labels JSON as one.
            others = [header for header in scope["headers"] if header != _CURL_DEFAULT_TYPE]
            scope["headers"] = [*others, (b"content-type", b"application/json")]
        start, transfer = time.perf_counter(), _Transfer(scope, receive, send, work, self._stall_seconds)
        try:
            await self._app(scope, transfer.receive, transfer.send)
        except ClientDisconnect:
            transfer.status = 499
        except Exception as error:
            answer = problem_for(error).response()
            if not transfer.status:
                await answer(scope, transfer.receive, transfer.send)
        finally:
            work.end()
        seconds = time.perf_counter() - start
        # The route's pattern stands for the address, which can hold a share link's secret.
        route = getattr(scope.get("route"), "path", "unmatched")
        self._metrics.count_request(scope["method"], route, transfer.status, seconds)
        if route not in ("/health", "/metrics"):
            logs.log("request", method=scope["method"], route=route, status=transfer.status, seconds=round(seconds, 4))
        return None


class _Transfer:
    """One request's body and answer, each ended if the client stalls."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, work: Work, stall_seconds: float) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._work, self._stall_seconds = work, stall_seconds
        self._received, self._has_body_left = 0, True
        self.status = 0

    async def receive(self) -> Message:
        # After the body, the application listens only to learn of a disconnection.
        try:
            async with asyncio.timeout(self._stall_seconds if self._has_body_left else None):
                message = await self._receive()
        except TimeoutError:
            stalled = f"No more of the body came for {self._stall_seconds:g} seconds."
            raise HTTPException(408, stalled, {"Connection": "close"}) from None
        self._has_body_left = message.get("more_body", False)
        self._received += len(message.get("body", b""))
        if self._received > (limit := self._scope.get(BODY_LIMIT, DEFAULT_BODY_BYTES)):
            raise too_large(limit)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            request_id = (b"x-request-id", str(logs.request_id.get()).encode())
            return await self._send_unless_stalled(
                {**message, "headers": [*message["headers"], request_id, *_SAFE_HEADERS]}
            )
        body, more = message.get("body", b""), message.get("more_body", False)
        if not more:
            self._work.keep_only(len(body))
        for start in range(0, max(len(body), 1), _PIECE_BYTES):
            end = start + _PIECE_BYTES
            await self._send_unless_stalled({**message, "body": body[start:end], "more_body": more or end < len(body)})
        return None

    async def _send_unless_stalled(self, message: Message) -> None:
        # Uvicorn waits for room before it writes, so a send that is cancelled has sent nothing.
        deadline = time.monotonic() + self._stall_seconds
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(_PAUSE_SECONDS, self._stall_seconds)):
                    return await self._send(message)
            if time.monotonic() >= deadline or self._work.is_in_the_way:
                raise ClientDisconnect
