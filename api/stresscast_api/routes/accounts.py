"""Accounts, their tokens, and the audit log."""

import secrets
from dataclasses import dataclass

from anyio import from_thread
from fastapi import Response
from sqlalchemy import Connection, func, insert, select, update

from stresscast_api.http.auth import Account, Admin
from stresscast_api.http.changes import AccountChange, AdminChange, Change
from stresscast_api.http.parameters import Body, Name, Paged, Text
from stresscast_api.http.routing import api_router
from stresscast_api.queries import accounts as queries
from stresscast_api.queries.accounts import AccountView, AuditEntry, Me, TokenView, digest_of, require_manager
from stresscast_api.service import TheService
from stresscast_domain.errors import ConflictError, NotFoundError
from stresscast_domain.views import Page
from stresscast_store.clock import now
from stresscast_store.database import lock
from stresscast_store.tables import accounts, tokens

router = api_router("accounts")

_MAX_LIVE_TOKENS = 100


class NewAccount(Body):
    """An account to make."""

    name: Name
    is_admin: bool = False


class NewToken(Body):
    """What a token is for."""

    label: Text = "token"


@dataclass(frozen=True)
class IssuedToken:
    """The token is shown this once."""

    name: str
    token: str
    token_id: str


@router.post("/accounts", status_code=201, response_model=IssuedToken)
def create_account(change: AdminChange, body: NewAccount) -> Response:
    """Make an account, with its first token."""

    def create(connection: Connection) -> IssuedToken:
        # Names that differ only in case would let one account pass for another on a leaderboard.
        lock(connection, f"account name {body.name.lower()}")
        if taken := connection.execute(
            select(accounts).where(func.lower(accounts.c.name) == body.name.lower())
        ).first():
            was = "was" if taken.deleted_at else "is already"
            raise ConflictError(f"An account {was} named {taken.name!r}. Choose another name.")
        connection.execute(insert(accounts), {"name": body.name, "is_admin": body.is_admin})
        change.audit(connection, "create account", body.name, is_admin=body.is_admin)
        return _issue(connection, change, body.name, "first token")

    return change.commit(create, 201)


@router.get("/accounts")
def list_accounts(viewer: Admin, paging: Paged) -> Page[AccountView]:
    """All accounts."""
    return queries.list_accounts(viewer, paging)


@router.get("/me")
def show_own_account(viewer: Account, service: TheService) -> Me:
    """Whose token this is, and how much of its quota is taken."""
    return queries.show_own_account(viewer, service.settings)


@router.post("/accounts/{name}/tokens", status_code=201, response_model=IssuedToken)
def create_token(change: AccountChange, name: Name, body: NewToken | None = None) -> Response:
    """Issue another token."""

    def create(connection: Connection) -> IssuedToken:
        require_manager(connection, change.viewer, name)
        live = select(func.count()).where(tokens.c.account == name, tokens.c.revoked_at.is_(None))
        if connection.execute(live).scalar_one() >= _MAX_LIVE_TOKENS:
            raise ConflictError(f"An account may hold {_MAX_LIVE_TOKENS} tokens. Revoke one first.")
        issued = _issue(connection, change, name, (body or NewToken()).label)
        change.audit(connection, "create token", name, token_id=issued.token_id)
        return issued

    return change.commit(create, 201)


@router.get("/accounts/{name}/tokens")
def list_tokens(viewer: Account, name: Name, paging: Paged) -> Page[TokenView]:
    """An account's tokens, by their ids."""
    return queries.list_tokens(viewer, name, paging)


@router.delete("/accounts/{name}/tokens/{token_id}", status_code=204)
def revoke_token(change: AccountChange, name: Name, token_id: Name) -> Response:
    """Revoke a token. It stops working within a second."""

    def revoke(connection: Connection) -> None:
        require_manager(connection, change.viewer, name)
        this_token = update(tokens).where(tokens.c.account == name, tokens.c.id == token_id)
        if not connection.execute(this_token.values(revoked_at=now())).rowcount:
            raise NotFoundError(f"Account {name!r} has no token with the id {token_id!r}.")
        change.audit(connection, "revoke token", name, token_id=token_id)

    response = change.commit(revoke, 204)
    from_thread.run_sync(change.service.recent_tokens.clear)
    return response


@router.get("/audit")
def read_audit_log(viewer: Admin, paging: Paged) -> Page[AuditEntry]:
    """Every change that an admin made and every deletion, newest first."""
    return queries.read_audit_log(viewer, paging)


def _issue(connection: Connection, change: Change, account: str, label: str) -> IssuedToken:
    issued = IssuedToken(account, change.new_secret(), f"k{secrets.token_hex(6)}")
    row = {"id": issued.token_id, "account": account, "digest": digest_of(issued.token), "label": label}
    connection.execute(insert(tokens), row)
    return issued
