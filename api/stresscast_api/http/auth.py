"""Who is calling. Tokens are stored only as hashes; the admin's own is a setting and is not stored at all."""

import hashlib
import hmac
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer
from sqlalchemy import Connection, bindparam, insert, select

from stresscast_api.service import Service
from stresscast_domain.errors import ForbiddenError, UnauthenticatedError
from stresscast_store import logs
from stresscast_store.batches import ADMIN_ACCOUNT
from stresscast_store.tables import accounts, audit_log, tokens

_HOLDER = (
    select(accounts.c.name, accounts.c.is_admin)
    .join(tokens)
    .where(tokens.c.digest == bindparam("digest"), tokens.c.revoked_at.is_(None))
)


@dataclass(frozen=True)
class Caller:
    name: str
    is_admin: bool

    def audit(self, connection: Connection, action: str, subject: object, **detail: object) -> None:
        """Record an admin's act in the transaction that carries it out."""
        if self.is_admin:
            row = {"account": self.name, "action": action, "subject": str(subject), "detail": detail}
            connection.execute(insert(audit_log), {**row, "request_id": logs.request_id.get()})


def new_secret() -> str:
    return f"sc_{secrets.token_urlsafe(32)}"


def digest_of(secret: str) -> str:
    """A fast hash is enough, because secrets are 256 random bits and not passwords."""
    return hashlib.sha256(secret.encode()).hexdigest()


async def _holder_of(service: Service, digest: str) -> Caller | None:
    if hmac.compare_digest(digest, digest_of(service.settings.admin_token)):
        return Caller(ADMIN_ACCOUNT, True)

    def look_up() -> tuple[str, bool] | None:
        with service.database.read() as connection:
            row = connection.execute(_HOLDER, {"digest": digest}).first()
        return (row.name, row.is_admin) if row else None

    holder = service.recent_tokens.get(digest)
    if holder is None and (holder := await run_in_threadpool(look_up)):
        service.recent_tokens[digest] = holder
    return Caller(*holder) if holder else None


def _who(request: Request, caller: Caller | None) -> str:
    return caller.name if caller else f"@{request.client and request.client.host}"


class _Identify(HTTPBearer):
    """A subclass, so that the OpenAPI document shows the scheme without a second dependency to solve."""

    async def __call__(self, request: Request) -> Caller | None:  # type: ignore[override]
        service: Service = request.app.state.service
        bearer = await super().__call__(request)
        caller = await _holder_of(service, digest_of(bearer.credentials)) if bearer else None
        service.rate.spend(_who(request, caller))
        if caller is None and "authorization" in request.headers:
            raise UnauthenticatedError("The token is unknown or revoked. Send it as `Authorization: Bearer TOKEN`.")
        return caller


_anyone = _Identify(auto_error=False, scheme_name="Token")
Anyone = Annotated[Caller | None, Depends(_anyone)]
# For routers, so that every route counts against the caller's rate and refuses a bad token.
IDENTIFY = Depends(_anyone)


async def _analysis_turn(request: Request, caller: Anyone) -> AsyncIterator[None]:
    async with request.app.state.service.analyses.take(_who(request, caller)):
        yield


async def _download_turn(request: Request, caller: Anyone) -> AsyncIterator[None]:
    async with request.app.state.service.downloads.take(_who(request, caller)):
        yield


ANALYSIS_TURN = Depends(_analysis_turn, scope="function")
# Held until the last byte is sent, since that is how long the file's arrays stay in memory.
DOWNLOAD_TURN = Depends(_download_turn, scope="request")


async def _account(caller: Anyone) -> Caller:
    if caller is None:
        raise UnauthenticatedError("This needs a token, sent as `Authorization: Bearer TOKEN`. An admin can make one.")
    return caller


Account = Annotated[Caller, Depends(_account)]


async def _admin(caller: Account) -> Caller:
    if not caller.is_admin:
        raise ForbiddenError("Only an admin may do this.")
    return caller


Admin = Annotated[Caller, Depends(_admin)]
