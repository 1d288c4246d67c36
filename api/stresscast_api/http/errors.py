"""Every failure becomes an RFC 9457 problem document."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from stresscast_domain import errors
from stresscast_domain.layout import NAME_PATTERN, SUITE_NAME_PATTERN
from stresscast_store import logs
from stresscast_store.database import OUTAGES, is_disk_full
from stresscast_store.quota import DISK_FULL

MEDIA_TYPE = "application/problem+json"

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_MOST_FAULTS_LISTED = 5
_PATTERNS_IN_WORDS = {
    f"^{NAME_PATTERN}$": "takes up to 64 letters, digits, dots, hyphens and underscores, a letter or digit first",
    f"^{SUITE_NAME_PATTERN}$": "takes up to 63 lower-case letters, digits, hyphens and underscores, a letter first",
}
_FAULTS_IN_WORDS = {
    "missing": "is missing",
    "extra_forbidden": "is no field of this request",
    "json_invalid": "is not valid JSON",
    "string_pattern_mismatch": "cannot hold a tab, a line break or another control character",
    "model_attributes_type": "must be a JSON object",
    "float_parsing": "must be a number",
    **dict.fromkeys(("int_parsing", "int_from_float", "int_type"), "must be a whole number"),
    **dict.fromkeys(("datetime_parsing", "datetime_from_date_parsing"), "must be a time such as 2030-01-31T12:00"),
}


@dataclass(frozen=True)
class Problem:
    """`task`, `lead` and `column` are present where one of them is at fault."""

    status: int
    detail: str
    task: str | None = None
    lead: int | None = None
    column: str | None = None
    # The parts of the service that /health finds missing.
    down: list[str] | None = None

    @property
    def title(self) -> str:
        """The status in words."""
        return HTTPStatus(self.status).phrase

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        """The document as an answer, with the request's id."""
        body = {"type": "about:blank", "title": self.title, **vars(self), "request_id": logs.request_id.get()}
        # Users' text may hold half a surrogate pair, which JSON cannot.
        body |= {
            name: value.encode(errors="replace").decode() for name, value in body.items() if isinstance(value, str)
        }
        content = msgspec.json.encode({name: value for name, value in body.items() if value is not None})
        return Response(content, self.status, headers or _HEADERS.get(self.status), MEDIA_TYPE)


def problem_for(error: Exception) -> Problem:
    """What users are told of an exception that is being handled. One that is not of their making is logged."""
    if isinstance(error, errors.StresscastError):
        return Problem(error.status, str(error), error.task, error.lead, error.column)
    if isinstance(error, RequestValidationError):
        return Problem(422, describe_faults(error.errors()))
    if isinstance(error, HTTPException):
        return Problem(error.status_code, error.detail)
    if is_disk_full(error):
        logs.log("disk full", failed=True)
        return Problem(507, DISK_FULL)
    if isinstance(error, OUTAGES):
        logs.log("database unavailable", error=type(error).__name__)
        return Problem(503, "The database does not answer. Try again shortly.")
    logs.log("request broke off", failed=True)
    return Problem(500, "An internal error occurred. The operator can find it by this request's id.")


def describe_faults(faults: Sequence[Any]) -> str:
    """Pydantic's faults by location and message only, since the rejected input may be huge, or not valid JSON."""
    return " ".join(f"{_place_of(fault)} {_in_words(fault)}." for fault in faults[:_MOST_FAULTS_LISTED])


def _place_of(fault: Any) -> str:
    """The field or option by the name that the user gave it, such as "Entry 2 of `seeds`"."""
    parts = fault["loc"][1:] if fault["loc"][0] in ("body", "query", "path", "header") else fault["loc"]
    if not (name := ".".join(part[:60] for part in parts if isinstance(part, str))):
        return "The body"
    return f"Entry {parts[-1] + 1} of `{name}`" if isinstance(parts[-1], int) else f"`{name}`"


def _in_words(fault: Any) -> str:
    return (
        _PATTERNS_IN_WORDS.get(fault.get("ctx", {}).get("pattern"))
        or _FAULTS_IN_WORDS.get(fault["type"])
        or re.sub(r"^(Input|String|List|Value) should", "must", fault["msg"]).replace(" after validation", "")
    )


def replace_stock_errors(app: FastAPI) -> None:
    """Answer with problems where FastAPI has answers of its own. The middleware does so for all other failures."""

    async def answer(_: Request, error: Exception) -> Response:
        return problem_for(error).response(getattr(error, "headers", None))

    for kind in (RequestValidationError, HTTPException):
        app.add_exception_handler(kind, answer)
