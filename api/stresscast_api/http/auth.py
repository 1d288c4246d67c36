"""Who is calling."""

import hmac
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer

from stresscast_api.http.capacity import ANONYMOUS, current_work
from stresscast_api.queries.accounts import digest_of, holder_of
from stresscast_api.queries.viewer import Caller, Viewer
from stresscast_api.service import Service, service_of
from stresscast_domain.errors import UnauthenticatedError
from stresscast_store.batches import ADMIN_ACCOUNT


async def _caller_with(service: Service, token: str) -> Caller | None:
    digest = digest_of(token)
    # The admin's own token is a setting, and is not stored at all.
    if hmac.compare_digest(digest, digest_of(service.settings.admin_token)):
        return Caller(ADMIN_ACCOUNT, True)
    caller = service.recent_tokens.get(digest)
    if caller is None and (caller := await run_in_threadpool(holder_of, service.database, digest)):
        service.recent_tokens[digest] = caller
    return caller


class _Identify(HTTPBearer):
    """A subclass, so that the OpenAPI document shows the scheme without a second dependency to solve."""

    async def __call__(self, request: Request) -> Viewer:  # type: ignore[override]
        service, work = service_of(request), current_work.get()
        bearer = await super().__call__(request)
        caller = await _caller_with(service, bearer.credentials) if bearer else None
        who = caller.name if caller else f"{ANONYMOUS}{request.client and request.client.host}"
        service.requests.spend(who)
        work.begin(who)
        if caller is None and "authorization" in request.headers:
            raise UnauthenticatedError("The token is unknown or revoked. Send it as `Authorization: Bearer TOKEN`.")
        return Viewer(caller, service.database, service.cache, work.reserve)


# For routers, so that every route counts against the caller's rate and refuses a bad token.
IDENTIFY = Depends(_Identify(auto_error=False, scheme_name="Token"))
Anyone = Annotated[Viewer, IDENTIFY]


async def _account(viewer: Anyone) -> Viewer:
    viewer.require_account()
    return viewer


async def _admin(viewer: Anyone) -> Viewer:
    viewer.require_admin()
    return viewer


# These refuse a request before its parameters are checked or its file is read.
Account = Annotated[Viewer, Depends(_account)]
Admin = Annotated[Viewer, Depends(_admin)]
