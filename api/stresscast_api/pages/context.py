"""One request for a page: its address, its viewer, and the answer in HTML."""

from collections.abc import Callable
from functools import cache
from http import HTTPStatus
from typing import TYPE_CHECKING, Annotated, TypeVar
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse

from stresscast_api.http.auth import Anyone
from stresscast_api.http.errors import Problem, problem_for
from stresscast_api.http.routing import Handler, QueuedRoute
from stresscast_api.pages import assets
from stresscast_api.queries.viewer import Caller
from stresscast_domain.errors import StresscastError

if TYPE_CHECKING:
    from jinja2 import Environment

Answer = TypeVar("Answer")

SELECTION = ("mechanism", "arm", "origin", "horizon", "leads", "loss", "sweep", "strength")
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


class Visit:
    """What templates know of the request."""

    def __init__(self, request: Request, caller: Caller | None = None) -> None:
        self._request = request
        self.caller = caller
        self.path = request.scope["path"]
        # What went wrong with a part of the page whose rest can still be shown.
        self.refusal: Problem | None = None

    @property
    def origin(self) -> str:
        """The service's address as the browser knows it."""
        return str(self._request.base_url).rstrip("/")

    def query(self, *names: str) -> dict[str, list[str]]:
        """These parameters of the address, or all of them."""
        given = self._request.query_params
        return {name: given.getlist(name) for name in names or given if name in given}

    def value(self, name: str, default: str = "") -> str:
        """One parameter of the address."""
        return self.query(name).get(name, [default])[-1]

    def values(self, name: str) -> list[str]:
        """A parameter that may be repeated or hold commas."""
        return [part.strip() for value in self.query(name).get(name, []) for part in value.split(",")]

    def link(self, path: str, *kept: str, **changes: object) -> str:
        """An address with the `kept` parameters of this one."""
        query = (self.query(*kept) if kept else {}) | changes
        return f"{path}?{urlencode({name: value for name, value in query.items() if value}, doseq=True)}".rstrip("?")

    def attempt(self, ask: Callable[[], Answer]) -> Answer | None:
        """Keep a refusal for the page to show beside the controls that can mend it."""
        answer, refusal = answer_or_refusal(ask)
        self.refusal = self.refusal or refusal
        return answer

    def show(self, template: str, **content: object) -> Response:
        """Answer with a template of `templates/pages`."""
        page = _environment().get_template(f"pages/{template}.html").render(visit=self, **content)
        return HTMLResponse(page, self.refusal.status if self.refusal else 200, _HEADERS)


def optional(ask: Callable[[], Answer]) -> Answer | None:
    """The answer, or None if it is refused. It suits a part of a page that need not exist."""
    return answer_or_refusal(ask)[0]


def answer_or_refusal(ask: Callable[[], Answer]) -> tuple[Answer | None, Problem | None]:
    """The answer, or the reason why there is none."""
    try:
        return ask(), None
    except StresscastError as error:
        # A passing failure would otherwise read as an absence.
        if error.status >= HTTPStatus.TOO_MANY_REQUESTS:
            raise
        return None, problem_for(error)


async def _visit(request: Request, viewer: Anyone) -> Visit:
    request.state.caller = viewer.caller
    return Visit(request, viewer.caller)


Visiting = Annotated[Visit, Depends(_visit)]


class _PageRoute(QueuedRoute):
    """Answers with HTML even on failure, and with an empty frame if the browser is about to send its token."""

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def handle_page(request: Request) -> Response:
            request = _without_blanks(request)
            if _SIGNED_IN_COOKIE in request.cookies and "authorization" not in request.headers:
                return Visit(request).show("loading")
            try:
                return await handle(request)
            except Exception as error:
                visit = Visit(request, getattr(request.state, "caller", None))
                visit.refusal = problem_for(error)
                return visit.show("failed")

        return handle_page


def _without_blanks(request: Request) -> Request:
    """Without scripts, a form also sends the fields that were left empty."""
    filled = urlencode([(name, value) for name, value in request.query_params.multi_items() if value])
    return Request({**request.scope, "query_string": filled.encode()}, request.receive)


def page_router() -> APIRouter:
    """A router for a group of pages."""
    return APIRouter(route_class=_PageRoute)


@cache
def _environment() -> "Environment":
    from stresscast_figures.documents import environment

    made = environment("stresscast_api.pages", live=True)
    made.globals |= {"asset": assets.address_of, "SELECTION": SELECTION, "EVERY": EVERY, "zip": zip}
    return made
