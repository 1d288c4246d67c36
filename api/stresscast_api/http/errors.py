"""Every failure becomes an RFC 9457 problem document."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from stresscast_domain import errors
from stresscast_domain.layout import NAME_PATTERN, SUITE_NAME_PATTERN
from stresscast_store import logs
from stresscast_store.database import OUTAGES

MEDIA_TYPE = "application/problem+json"

_STATUSES: dict[type[errors.StresscastError], int] = {
    errors.UnauthenticatedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.TooLargeError: 413,
    errors.RateLimitError: 429,
    errors.UnavailableError: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_MOST_FAULTS_LISTED = 5
_PATTERNS_IN_WORDS = {
    f"^{NAME_PATTERN}$": "Use up to 64 letters, digits, dots, hyphens and underscores, starting with a letter or digit",
    f"^{SUITE_NAME_PATTERN}$": "Use up to 63 lower-case letters, digits, hyphens and underscores, a letter first",
}


class Problem(BaseModel):
    """`task`, `lead` and `column` are present where one of them is at fault."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    request_id: str | None = None
    task: str | None = None
    lead: int | None = None
    column: str | None = None


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None, **places: Any) -> Response:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    body |= {
        name: value for name, value in {"request_id": logs.request_id.get(), **places}.items() if value is not None
    }
    # Users' text may hold half a surrogate pair, which JSON cannot.
    text = {name: value.encode(errors="replace").decode() for name, value in body.items() if isinstance(value, str)}
    return Response(msgspec.json.encode(body | text), status, headers or _HEADERS.get(status), MEDIA_TYPE)


def describe_faults(faults: Sequence[Any]) -> str:
    """Location and message only: the rejected input may be huge, or not valid JSON."""
    places = [".".join(str(part)[:60] for part in fault["loc"]) for fault in faults[:_MOST_FAULTS_LISTED]]
    return " ".join(f"{place}: {_in_words(fault)}." for place, fault in zip(places, faults, strict=False))


def _in_words(fault: Any) -> str:
    return _PATTERNS_IN_WORDS.get(fault.get("ctx", {}).get("pattern"), str(fault["msg"]))


def answer_failures_with_problems(app: FastAPI) -> None:
    @app.exception_handler(errors.StresscastError)
    async def refused(_: Request, error: errors.StresscastError) -> Response:
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)
        return problem(status, str(error), task=error.task, lead=error.lead, column=error.column)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        return problem(422, describe_faults(error.errors()))

    @app.exception_handler(HTTPException)
    async def misaddressed(_: Request, error: HTTPException) -> Response:
        return problem(error.status_code, error.detail, error.headers)

    async def database_away(_: Request, error: Exception) -> Response:
        logs.log("database unavailable", error=type(error).__name__)
        return problem(503, "The database does not answer. Try again shortly.")

    for outage in OUTAGES:
        app.add_exception_handler(outage, database_away)
