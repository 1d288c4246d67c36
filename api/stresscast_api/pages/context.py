"""One request for a page: asking the API on the viewer's behalf, and answering with HTML."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from typing import TYPE_CHECKING, Annotated, Any, TypeVar
from urllib.parse import urlencode

import msgspec
from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute

from stresscast_api.http.auth import Anyone, Caller
from stresscast_api.http.errors import describe_faults
from stresscast_api.pages import assets
from stresscast_domain.errors import InvalidInputError, RateLimitError, UnauthenticatedError

if TYPE_CHECKING:
    from jinja2 import Environment

Answer = TypeVar("Answer")
Query = dict[str, list[str]]

SELECTION = ("mechanism", "arm", "origin", "horizon", "leads")
EVERY = 1000  # the most that the API lists at once

# It holds no secret and grants nothing. It says that the browser keeps a token and will ask again with it.
_SIGNED_IN_COOKIE = "stresscast_signed_in"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
}


@dataclass
class RefusalError(Exception):
    """A problem document from the API."""

    status: int
    detail: str

    @property
    def title(self) -> str:
        return HTTPStatus(self.status).phrase


class Visit:
    def __init__(self, request: Request, caller: Caller | None = None) -> None:
        self._request = request
        self.caller = caller
        self.path = request.scope["path"]
        # What went wrong with a part of the page whose rest can still be shown.
        self.refusal: RefusalError | None = None

    @property
    def origin(self) -> str:
        return str(self._request.base_url).rstrip("/")

    def query(self, *names: str) -> Query:
        """These parameters of the address, or all of them."""
        given = self._request.query_params
        return {name: given.getlist(name) for name in names or given if name in given}

    def value(self, name: str, default: str = "") -> str:
        return self.query(name).get(name, [default])[-1]

    def values(self, name: str) -> list[str]:
        return [part.strip() for value in self.query(name).get(name, []) for part in value.split(",")]

    def link(self, path: str, *kept: str, **changes: object) -> str:
        """An address with the `kept` parameters of this one."""
        query = (self.query(*kept) if kept else {}) | changes
        return f"{path}?{urlencode({name: value for name, value in query.items() if value}, doseq=True)}".rstrip("?")

    async def get(self, path: str, *kept: str, **changes: object) -> Any:
        """The API's answer, from within this process, to the viewer's own token and address."""
        # A task of its own keeps the inner request's id out of this one's log line.
        return await asyncio.create_task(self._ask(self.link(path, *kept, **changes)))

    async def items(self, path: str, **query: object) -> list[Any]:
        return list((await self.get(path, limit=EVERY, **query))["items"])

    async def attempt(self, asking: Awaitable[Answer]) -> Answer | None:
        """Keep a refusal for the page to show beside the controls that can mend it."""
        try:
            return await asking
        except RefusalError as refusal:
            self.refusal = self.refusal or refusal
            return None

    async def show(self, template: str, **content: object) -> Response:
        def render() -> str:
            return _environment().get_template(f"pages/{template}.html").render(visit=self, **content)

        return HTMLResponse(await run_in_threadpool(render), self.refusal.status if self.refusal else 200, _HEADERS)

    async def _ask(self, address: str) -> Any:
        import httpx

        request = self._request
        transport = httpx.ASGITransport(request.app, client=request.client or ("", 0))
        headers = [(name, value) for name, value in request.headers.raw if name == b"authorization"]
        try:
            inner = httpx.Request("GET", f"http://stresscast{address}", headers=headers)
        except httpx.InvalidURL:
            raise RefusalError(414, "The address is too long.") from None
        answer = await transport.handle_async_request(inner)
        body = msgspec.json.decode(await answer.aread())
        if answer.is_error:
            raise RefusalError(answer.status_code, body["detail"])
        return body


async def optional(asking: Awaitable[Answer]) -> Answer | None:
    """For a part that need not exist. A passing failure is still raised, or it would read as an absence."""
    try:
        return await asking
    except RefusalError as refusal:
        if refusal.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
            raise
        return None


async def _visit(request: Request, caller: Anyone) -> Visit:
    request.state.caller = caller
    return Visit(request, caller)


Visiting = Annotated[Visit, Depends(_visit)]


class _PageRoute(APIRoute):
    """Answers with HTML even on failure, and with an empty frame if the browser is about to send its token."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_page(request: Request) -> Response:
            request = _without_blanks(request)
            visit = Visit(request)
            if _SIGNED_IN_COOKIE in request.cookies and "authorization" not in request.headers:
                return await visit.show("loading")
            try:
                return await handle(request)
            except RefusalError as refusal:
                visit.refusal = refusal
            except RequestValidationError as error:
                visit.refusal = RefusalError(422, describe_faults(error.errors()))
            except InvalidInputError as error:
                visit.refusal = RefusalError(422, str(error))
            except (UnauthenticatedError, RateLimitError) as error:
                visit.refusal = RefusalError(429 if isinstance(error, RateLimitError) else 401, str(error))
            visit.caller = getattr(request.state, "caller", None)
            return await visit.show("failed")

        return handle_page


def _without_blanks(request: Request) -> Request:
    """Without scripts, a form also sends the fields that were left empty."""
    filled = urlencode([(name, value) for name, value in request.query_params.multi_items() if value])
    return Request({**request.scope, "query_string": filled.encode()}, request.receive)


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute)


@cache
def _environment() -> "Environment":
    from stresscast_figures.documents import environment

    made = environment("stresscast_api.pages", live=True)
    made.globals |= {"asset": assets.address_of, "SELECTION": SELECTION, "EVERY": EVERY, "zip": zip}
    return made
