"""Accounts, their tokens, and the audit log."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from anyio import from_thread
from fastapi import APIRouter, Response
from sqlalchemy import Connection, func, insert, select, update

from stresscast_api.http.auth import Account, Admin, Caller, digest_of, new_secret
from stresscast_api.http.limits import usage
from stresscast_api.http.parameters import Body, Name, Paged, Text
from stresscast_api.http.responses import Page, answer, page_of_rows
from stresscast_api.service import TheService
from stresscast_domain.errors import ConflictError, ForbiddenError, NotFoundError
from stresscast_store.batches import REFERENCE_ACCOUNT
from stresscast_store.database import insert_if_absent
from stresscast_store.settings import MEBIBYTE
from stresscast_store.tables import accounts, audit_log, now, tokens

router = APIRouter(prefix="/v1", tags=["accounts"])

_MAX_LIVE_TOKENS = 100


class NewAccount(Body):
    name: Name
    is_admin: bool = False


class NewToken(Body):
    label: Text = "token"


@dataclass(frozen=True)
class IssuedToken:
    """The token is shown this once."""

    name: str
    token: str
    token_id: str


@dataclass(frozen=True)
class AccountView:
    name: str
    is_admin: bool
    created_at: datetime


@dataclass(frozen=True)
class TokenView:
    id: str
    label: str
    revoked_at: datetime | None
    created_at: datetime


@dataclass(frozen=True)
class Me:
    name: str
    is_admin: bool
    queued_jobs: int
    stored_bytes: int
    max_stored_bytes: int


@dataclass(frozen=True)
class AuditEntry:
    id: int
    account: str
    action: str
    subject: str
    detail: dict[str, Any]
    request_id: str | None
    created_at: datetime


@router.post("/accounts", status_code=201, response_model=IssuedToken)
def create_account(admin: Admin, body: NewAccount, service: TheService) -> Response:
    with service.database.write() as connection:
        # Names that differ only in case would let one account pass for another on a leaderboard.
        taken = connection.scalar(select(accounts.c.name).where(func.lower(accounts.c.name) == body.name.lower()))
        if taken or not insert_if_absent(connection, accounts, name=body.name, is_admin=body.is_admin):
            raise ConflictError(f"An account is already named {taken or body.name!r}.")
        admin.audit(connection, "create account", body.name, is_admin=body.is_admin)
        issued = _issue(connection, body.name, "first token")
    return answer(issued, 201)


@router.get("/accounts", response_model=Page[AccountView])
def list_accounts(_: Admin, paging: Paged, service: TheService) -> Response:
    with service.database.read() as connection:
        return page_of_rows(connection, select(accounts).order_by(accounts.c.name), paging, lambda r: AccountView(*r))


@router.get("/me", response_model=Me)
def show_own_account(caller: Account, service: TheService) -> Response:
    with service.database.read() as connection:
        queued, stored = usage(connection, caller.name)
    return answer(Me(caller.name, caller.is_admin, queued, stored, service.settings.max_storage_mib * MEBIBYTE))


@router.post("/accounts/{name}/tokens", status_code=201, response_model=IssuedToken)
def create_token(caller: Account, name: Name, service: TheService, body: NewToken | None = None) -> Response:
    with service.database.write() as connection:
        _require_keeper(connection, caller, name)
        live = select(func.count()).where(tokens.c.account == name, tokens.c.revoked_at.is_(None))
        if connection.execute(live).scalar_one() >= _MAX_LIVE_TOKENS:
            raise ConflictError(f"An account may hold {_MAX_LIVE_TOKENS} tokens. Revoke one first.")
        issued = _issue(connection, name, (body or NewToken()).label)
        caller.audit(connection, "create token", name, token_id=issued.token_id)
    return answer(issued, 201)


@router.get("/accounts/{name}/tokens", response_model=Page[TokenView])
def list_tokens(caller: Account, name: Name, paging: Paged, service: TheService) -> Response:
    own = select(*tokens.c["id", "label", "revoked_at", "created_at"]).where(tokens.c.account == name)
    with service.database.read() as connection:
        _require_keeper(connection, caller, name)
        return page_of_rows(connection, own.order_by(tokens.c.created_at), paging, lambda row: TokenView(*row))


@router.delete("/accounts/{name}/tokens/{token_id}", status_code=204)
def revoke_token(caller: Account, name: Name, token_id: Name, service: TheService) -> None:
    revoke = update(tokens).where(tokens.c.account == name, tokens.c.id == token_id)
    with service.database.write() as connection:
        _require_keeper(connection, caller, name)
        if not connection.execute(revoke.values(revoked_at=now())).rowcount:
            raise NotFoundError(f"Account {name!r} has no token with the id {token_id!r}.")
        caller.audit(connection, "revoke token", name, token_id=token_id)
    from_thread.run_sync(service.recent_tokens.clear)


@router.get("/audit", response_model=Page[AuditEntry])
def read_audit_log(_: Admin, paging: Paged, service: TheService) -> Response:
    """Every change that an admin made, newest first."""
    entries = select(audit_log).order_by(audit_log.c.id.desc())
    with service.database.read() as connection:
        return page_of_rows(connection, entries, paging, lambda row: AuditEntry(*row))


def _require_keeper(connection: Connection, caller: Caller, name: str) -> None:
    if name == REFERENCE_ACCOUNT:
        raise ForbiddenError("The reference account has no tokens, so that only workers can enter its rows.")
    if not caller.is_admin and caller.name != name:
        raise ForbiddenError("Only the account itself or an admin may manage its tokens.")
    if not connection.scalar(select(accounts.c.name).where(accounts.c.name == name)):
        raise NotFoundError(f"No account is named {name!r}.")


def _issue(connection: Connection, account: str, label: str) -> IssuedToken:
    issued = IssuedToken(account, new_secret(), f"k{secrets.token_hex(6)}")
    row = {"id": issued.token_id, "account": account, "digest": digest_of(issued.token), "label": label}
    connection.execute(insert(tokens), row)
    return issued
