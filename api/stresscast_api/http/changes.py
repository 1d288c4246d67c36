"""The one way in which a request changes anything: in one transaction, audited, and once however often it is sent."""

import base64
import hashlib
import hmac
import io
import secrets
from collections.abc import Callable
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated

from fastapi import Depends, Header, Request, Response
from sqlalchemy import Connection, bindparam, delete, func, insert, select

from stresscast_api.http.auth import Account, Admin
from stresscast_api.http.capacity import current_work
from stresscast_api.http.middleware import BODY_LIMIT, DEFAULT_BODY_BYTES, too_large
from stresscast_api.http.parameters import Text
from stresscast_api.http.responses import answer
from stresscast_api.queries.accounts import digest_of
from stresscast_api.queries.viewer import Viewer
from stresscast_api.service import service_of
from stresscast_domain.errors import (
    ConflictError,
    InvalidInputError,
    RateLimitError,
    TooLargeError,
    UnauthenticatedError,
)
from stresscast_domain.views import Queue
from stresscast_store import logs
from stresscast_store.quota import check_quota, hold_account
from stresscast_store.settings import MEBIBYTE
from stresscast_store.tables import accounts, answers, audit_log

IdempotencyKey = Annotated[
    Text | None, Header(description="A request repeated with its key gets its first answer, and does nothing more.")
]

ANSWERS_KEPT = 10_000
# For all of one account's uploads together.
_UPLOADS_IN_MEMORY = 2 * MEBIBYTE
_CURL_HINT = "It came without line breaks, which `curl -d` strips. Send it with `curl --data-binary @FILE`."
_SECRET_MARK = b"\0"
_OWN_ANSWERS = answers.c.account == bindparam("owner")
_DELETED_AT = select(accounts.c.deleted_at).where(accounts.c.name == bindparam("owner"))
_BY_KEY = select(answers).where(answers.c.key_digest == bindparam("key"))
_LAST_NUMBER = select(func.coalesce(func.max(answers.c.number), 0)).where(_OWN_ANSWERS)
_FORGET = delete(answers).where(_OWN_ANSWERS, answers.c.number <= bindparam("last"))


class Change:
    """A request by an account that changes something."""

    def __init__(self, request: Request, viewer: Viewer, key: str | None) -> None:
        self.viewer, self.caller = viewer, viewer.require_account()
        self.service = service_of(request)
        self._request, self._key = request, key
        self.body_digest = ""  # the SHA-256 of the request's body
        self._file_memory = 0
        self._salt: str | None = None
        self.service.changes.spend(self.caller.name)

    def commit(self, act: Callable[[Connection], object], status: int = 200, *, wake: Queue | None = None) -> Response:
        """Call `act` in a transaction, and answer with what it returns. Then wake a worker of the queue `wake`.

        The answer is stored in that same transaction, so a repeat of the request either finds it or acts first.
        """
        with self.service.database.write() as connection:
            hold_account(connection, self.caller.name)
            if earlier := self._earlier_answer(connection):
                return earlier
            if connection.scalar(_DELETED_AT, {"owner": self.caller.name}):
                raise UnauthenticatedError("This account has been deleted.")
            result = act(connection)
            if isinstance(result, Response):
                response = result
            else:
                response = Response(status_code=status) if result is None else answer(result, status)
            self._store_answer(connection, response)
        if wake:
            self.service.notifier.notify(wake)
        return response

    def audit(self, connection: Connection, action: str, subject: object, **detail: object) -> None:
        """Record the act in the audit log, if it is an admin's or a deletion."""
        if self.caller.is_admin or action.startswith("delete "):
            row = {"account": self.caller.name, "action": action, "subject": str(subject), "detail": detail}
            connection.execute(insert(audit_log), {**row, "request_id": logs.request_id.get()})

    def check_quota(self, connection: Connection, new_bytes: int) -> None:
        """Refuse the request if the account may not enqueue a job, or store this much more."""
        check_quota(connection, self.service.settings, self.caller.name, new_bytes)

    def new_secret(self) -> str:
        """A token or a share link's secret. A stored answer leaves it out, and only this caller can derive it again."""
        self._salt = secrets.token_hex(32)
        return self._secret(self._salt)

    async def with_file(self, use: Callable[[bytes], Response], *, max_bytes: int | None = None) -> Response:
        """`with_open_file`, for a `use` that needs all the bytes at once."""

        def read_and_use(file: IO[bytes]) -> Response:
            self.reserve_more(file.seek(0, io.SEEK_END))
            file.seek(0)
            return use(file.read())

        return await self.with_open_file(read_and_use, max_bytes=max_bytes)

    async def with_open_file(self, use: Callable[[IO[bytes]], Response], *, max_bytes: int | None = None) -> Response:
        """Receive the body, then call `use` on it in the caller's turn. A large one waits on disk."""
        most = self.service.settings.max_upload_mib * MEBIBYTE
        limit = self._request.scope[BODY_LIMIT] = min(max_bytes or most, most)
        if int(self._request.headers.get("content-length", 0)) > limit:
            raise too_large(limit)
        if self._request.headers.get("content-type", "").startswith("multipart/"):
            raise InvalidInputError("Send the file itself as the body (`curl --data-binary @FILE`), not as a form.")
        under_way, size, digest = self.service.uploads_under_way, 0, hashlib.sha256()
        with SpooledTemporaryFile() as spool:

            def attempt() -> Response:
                self._file_memory = 0
                try:
                    return use(spool)
                except (InvalidInputError, TooLargeError) as error:
                    if self._may_have_lost_its_lines(spool):
                        error.args = (f"{error} {_CURL_HINT}",)
                    raise

            try:
                async for chunk in self._request.stream():
                    size += len(chunk)
                    under_way[self.caller.name] += len(chunk)
                    if under_way[self.caller.name] > 2 * most:
                        raise RateLimitError("Too many of this account's uploads are under way. Send fewer at once.")
                    if under_way[self.caller.name] > _UPLOADS_IN_MEMORY:
                        spool.rollover()
                    spool.write(chunk)
                    digest.update(chunk)
                self.body_digest = digest.hexdigest()
                return await current_work.get().run(attempt)
            finally:
                under_way[self.caller.name] -= size

    def reserve_more(self, memory: int) -> None:
        """Reserve this many more bytes for decoding the file."""
        self._file_memory += memory
        self.viewer.reserve("the file", self._file_memory)

    async def read_body(self) -> "Change":
        """Take in a body that is not a file, so that a repeat of the request can be told from another."""
        if self._request.scope["route"].body_field is not None:
            self.body_digest = hashlib.sha256(await self._request.body()).hexdigest()
        return self

    def _may_have_lost_its_lines(self, file: IO[bytes]) -> bool:
        """`curl -d` strips a file's line breaks, and the middleware labels what it sends as JSON."""
        if self._request.headers.get("content-type") != "application/json":
            return False
        file.seek(0)
        start = file.read(DEFAULT_BODY_BYTES)
        return b"\n" not in start and start.lstrip()[:1] not in (b"", b"{", b"[")

    def _secret(self, salt: str) -> str:
        token = self._request.headers["authorization"]
        digest = hmac.digest(token.encode(), f"{salt} {self._key}".encode(), "sha256")
        return f"sc_{base64.urlsafe_b64encode(digest).decode().rstrip('=')}"

    def _key_digest(self) -> str:
        return digest_of(f"{self.caller.name} {self._key}")

    def _request_digest(self, salt: str | None) -> str:
        request = self._request
        # Another token would derive another secret, so for such an answer it is another request.
        parts = (request.method, request.url.path, sorted(request.query_params.multi_items()), self.body_digest)
        return digest_of(ascii((parts, salt and self._secret(salt))))

    def _earlier_answer(self, connection: Connection) -> Response | None:
        if self._key is None or (row := connection.execute(_BY_KEY, {"key": self._key_digest()}).first()) is None:
            return None
        if row.request_digest != self._request_digest(row.salt):
            raise ConflictError("This Idempotency-Key was used for another request. Give each request its own.")
        body = row.body.replace(_SECRET_MARK, self._secret(row.salt).encode()) if row.salt else row.body
        return Response(body, row.status, row.headers)

    def _store_answer(self, connection: Connection, response: Response) -> None:
        if self._key is None:
            return
        body, owner = bytes(response.body), {"owner": self.caller.name}
        number = connection.execute(_LAST_NUMBER, owner).scalar_one() + 1
        row = {
            "account": self.caller.name,
            "number": number,
            "key_digest": self._key_digest(),
            "request_digest": self._request_digest(self._salt),
            "status": response.status_code,
            "headers": dict(response.headers),
            "body": body.replace(self._secret(self._salt).encode(), _SECRET_MARK) if self._salt else body,
            "salt": self._salt,
        }
        connection.execute(insert(answers), row)
        if number > ANSWERS_KEPT:
            connection.execute(_FORGET, {**owner, "last": number - ANSWERS_KEPT})


async def _by_account(request: Request, viewer: Account, idempotency_key: IdempotencyKey = None) -> Change:
    return await Change(request, viewer, idempotency_key).read_body()


async def _by_admin(request: Request, viewer: Admin, idempotency_key: IdempotencyKey = None) -> Change:
    return await _by_account(request, viewer, idempotency_key)


AccountChange = Annotated[Change, Depends(_by_account)]
AdminChange = Annotated[Change, Depends(_by_admin)]
