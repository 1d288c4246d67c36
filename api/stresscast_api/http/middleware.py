"""What surrounds every request: its id, its limit of size, safe headers, a log line and metrics."""

import secrets
import time

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stresscast_api.http.errors import problem
from stresscast_api.http.metrics import Metrics
from stresscast_store import logs

# A route that takes a file raises this, once it knows the caller.
BODY_LIMIT = "stresscast.body_limit"
DEFAULT_BODY_BYTES = 256 * 1024

_SAFE_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"referrer-policy", b"no-referrer")]
_CURL_DEFAULT_TYPE = (b"content-type", b"application/x-www-form-urlencoded")


def too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"The body is larger than this route's limit of {limit:,} bytes.")


class RequestMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request_id = secrets.token_hex(8)
        logs.request_id.set(request_id)
        start, status, received = time.perf_counter(), 0, 0
        if _CURL_DEFAULT_TYPE in scope["headers"]:
            # No route takes a form, and `curl -d` labels JSON as one.
            others = [header for header in scope["headers"] if header != _CURL_DEFAULT_TYPE]
            scope["headers"] = [*others, (b"content-type", b"application/json")]

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > (limit := scope.get(BODY_LIMIT, DEFAULT_BODY_BYTES)):
                raise too_large(limit)
            return message

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode()), *_SAFE_HEADERS]
            await send(message)

        try:
            await self._app(scope, receive_within_limit, send_with_headers)
        except ClientDisconnect:
            status = 499
        except Exception:
            logs.log("request broke off", failed=True)
            if not status:
                answer = problem(500, "An internal error occurred. The operator can find it by this request's id.")
                await answer(scope, receive, send_with_headers)
        seconds = time.perf_counter() - start
        # The route's pattern stands for the address, which can hold a share link's secret.
        route = getattr(scope.get("route"), "path", "unmatched")
        self._metrics.count_request(scope["method"], route, status, seconds)
        if route not in ("/health", "/metrics"):
            logs.log("request", method=scope["method"], route=route, status=status, seconds=round(seconds, 4))
        return None
