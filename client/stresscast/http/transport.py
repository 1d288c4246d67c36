"""Requests that are safe to repeat, and answers turned back into the errors that caused them."""

import secrets
import time
import weakref
from collections.abc import Iterator
from functools import partial
from types import TracebackType
from typing import IO, Any, Self, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from stresscast_domain import errors

# Decoded JSON, as the server's /openapi.json describes it.
Document = dict[str, Any]
Result = TypeVar("Result")

_ERRORS = {kind.status: kind for kind in errors.StresscastError.__subclasses__() if "status" in vars(kind)}
_PASSING_STATUSES = {429, 502, 503, 504}
_PAGE_SIZE = 1000
_PIECE_BYTES = 1 << 20
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 10.0
# Reading is slow only for the first download of a large batch and for inference over many models.
_TIMEOUT = httpx.Timeout(300, connect=10)
_LOOPBACK = {"127.0.0.1", "localhost", "::1"}


def route(*segments: object) -> str:
    """The path `/v1/...`, in which each segment stays one segment whatever it holds."""
    for segment in segments:
        if not str(segment).strip(".") or "/" in str(segment):
            raise errors.InvalidInputError(f"{segment!r} is not a valid name.")
    return "/v1/" + "/".join(quote(str(segment), safe="", errors="replace") for segment in segments)


def typed(kind: type[Result], document: Document) -> Result:
    """An answer as the class that the server encoded it from."""
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        raise errors.UnavailableError(
            f"The server runs another release of Stresscast than this one: {error}."
        ) from None


class Session:
    """Authenticated requests to one server."""

    def __init__(
        self, url: str, token: str | None = None, *, transport: httpx.BaseTransport | None = None, retries: int = 4
    ) -> None:
        address = _parse_url(url)
        token = token and token.strip()
        if token and not (token.isascii() and token.isprintable()):
            raise errors.InvalidInputError("The token holds characters that no token has. Copy it again.")
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self._retries = retries
        self._connect = partial(
            httpx.Client,
            base_url=address,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=_TIMEOUT,
            transport=transport,
            # A proxy cannot reach this machine's loopback, and should not see its token.
            trust_env=address.host not in _LOOPBACK,
        )
        self._open()

    def _open(self) -> None:
        self._http = self._connect()
        weakref.finalize(self, self._http.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        """Drop the connections. A later request opens new ones, so a report outlives the `with` that made it."""
        self._http.close()

    def get(self, path: str, **query: Any) -> Document:
        """GET a path, and decode the answer."""
        return self._decode(self.request("GET", path, **query))

    def post(self, path: str, json: object = None, *, content: bytes | None = None, **query: Any) -> Document:
        """POST JSON or a file to a path, and decode the answer."""
        return self._decode(self.request("POST", path, json, content=content, **query))

    def delete(self, path: str, **query: Any) -> Document:
        """DELETE a path, and decode the answer."""
        return self._decode(self.request("DELETE", path, **query))

    def items(self, path: str, limit: int | None = None, **query: Any) -> list[Document]:
        """The items of a paged list: all, or the first `limit`."""
        found: list[Document] = []
        while limit is None or len(found) < limit:
            size = _PAGE_SIZE if limit is None else min(_PAGE_SIZE, limit - len(found))
            page = self.get(path, offset=len(found), limit=size, **query)
            found += page["items"]
            if not page["items"] or len(found) >= page["total"]:
                break
        return found

    def request(
        self,
        method: str,
        path: str,
        /,
        json: object = None,
        *,
        content: bytes | None = None,
        into: IO[bytes] | None = None,
        **query: Any,
    ) -> httpx.Response:
        """Send a request, again after a passing failure. Every try carries one Idempotency-Key, so it acts once.

        A successful answer is written `into` a file if one is given, and is then not kept in memory.
        """
        if self._http.is_closed:
            self._open()
        headers = {} if method == "GET" else {"Idempotency-Key": secrets.token_urlsafe(16)}
        if json is not None:
            content, headers["Content-Type"] = msgspec.json.encode(json), "application/json"
        elif content is not None:
            headers["Content-Type"] = "application/octet-stream"
        headers |= {} if content is None else {"Content-Length": str(len(content))}
        params = {name: value for name, value in query.items() if value is not None}

        for attempt in range(self._retries + 1):
            pause = _FIRST_PAUSE * 2**attempt
            try:
                body = _in_pieces(content) if content and len(content) > _PIECE_BYTES else content
                with self._http.stream(method, path, params=params, content=body, headers=headers) as response:
                    if into is not None and response.is_success:
                        into.truncate(into.seek(0))
                        into.writelines(response.iter_bytes())
                    else:
                        response.read()
            except httpx.RequestError as error:
                failure = errors.UnavailableError(f"{self.url} does not answer: {str(error) or type(error).__name__}.")
            else:
                if response.is_success:
                    return response
                if response.status_code not in _PASSING_STATUSES or attempt == self._retries:
                    raise self._error(response)
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause = max(pause, float(asked))
            if attempt < self._retries:
                time.sleep(min(pause, _LONGEST_PAUSE))
        raise failure

    def _decode(self, response: httpx.Response) -> Document:
        try:
            return msgspec.json.decode(response.content, type=Document) if response.content else {}
        except msgspec.DecodeError:
            raise errors.UnavailableError(f"{self.url} does not answer as a Stresscast server does.") from None

    def _error(self, response: httpx.Response) -> errors.StresscastError:
        status = response.status_code
        if not response.headers.get("Content-Type", "").startswith("application/problem+json"):
            # The answer is a proxy's, or another program's.
            moved = f" It points to {response.headers['Location']}." if response.has_redirect_location else ""
            other = errors.TooLargeError if status == 413 else errors.UnavailableError
            return other(f"{self.url} answered {status} {response.reason_phrase}, and not as Stresscast does.{moved}")
        problem = self._decode(response)
        kind = _ERRORS.get(status, errors.UnavailableError if status >= 500 else errors.InvalidInputError)
        message = str(problem.get("detail", response.reason_phrase))
        if status == 401 and "Authorization" not in self._http.headers:
            message += " Set STRESSCAST_TOKEN to your token."
        if status == 500:
            message += f" Request id: {problem.get('request_id')}."
        return kind(message, task=problem.get("task"), lead=problem.get("lead"), column=problem.get("column"))


def _in_pieces(content: bytes) -> Iterator[bytes]:
    """After each write to the socket httpx copies all that is left of a piece, so one large piece takes square time."""
    return (content[start : start + _PIECE_BYTES] for start in range(0, len(content), _PIECE_BYTES))


def _parse_url(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url.strip().rstrip("/").removesuffix("/v1"))
        if address.scheme in ("http", "https") and address.host:
            return address
    except httpx.InvalidURL:
        pass
    raise errors.InvalidInputError(f"A server's address looks like http://127.0.0.1:8000; got {url!r}.")
