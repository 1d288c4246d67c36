"""Accounts, their tokens and models, and the audit log. Tokens are stored only as hashes."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, select

from stresscast_api.queries.viewer import AnySelect, Caller, Paging, Viewer
from stresscast_domain.errors import ForbiddenError, NotFoundError
from stresscast_domain.references import REFERENCE_ACCOUNT
from stresscast_domain.views import ModelView, Page
from stresscast_store.database import Database
from stresscast_store.quota import usage
from stresscast_store.settings import MEBIBYTE, Settings
from stresscast_store.tables import accounts, audit_log, models, tokens

_HOLDER = (
    select(accounts.c.name, accounts.c.is_admin)
    .join(tokens)
    .where(tokens.c.digest == bindparam("digest"), tokens.c.revoked_at.is_(None), accounts.c.deleted_at.is_(None))
)
_ACCOUNTS = select(*accounts.c["name", "is_admin", "created_at"]).where(accounts.c.deleted_at.is_(None))


@dataclass(frozen=True)
class AccountView:
    """An account that has not been deleted."""

    name: str
    is_admin: bool
    created_at: datetime


@dataclass(frozen=True)
class Me:
    """The caller's account, and how much of its quota is taken."""

    name: str
    is_admin: bool
    queued_jobs: int
    stored_bytes: int
    max_stored_bytes: int


@dataclass(frozen=True)
class TokenView:
    """A token, by its id."""

    id: str
    label: str
    revoked_at: datetime | None
    created_at: datetime


@dataclass(frozen=True)
class AuditEntry:
    """A change by an admin, or a deletion by anyone."""

    id: int
    account: str
    action: str
    subject: str
    detail: dict[str, Any]
    request_id: str | None
    created_at: datetime


def digest_of(secret: str) -> str:
    """A secret's SHA-256. A fast hash is enough, because secrets are 256 random bits and not passwords."""
    return hashlib.sha256(secret.encode()).hexdigest()


def holder_of(database: Database, digest: str) -> Caller | None:
    """The account of the live token with this digest."""
    with database.read() as connection:
        row = connection.execute(_HOLDER, {"digest": digest}).first()
    return Caller(*row) if row else None


def find_account(connection: Connection, name: str) -> AccountView | None:
    """The account of this name, unless it has been deleted."""
    row = connection.execute(_ACCOUNTS.where(accounts.c.name == name)).first()
    return AccountView(*row) if row else None


def require_manager(connection: Connection, viewer: Viewer, account: str) -> AccountView:
    """The account, or a refusal unless it exists and the caller is that account or an admin."""
    if account == REFERENCE_ACCOUNT:
        raise ForbiddenError("The reference account belongs to the workers, so that only they can enter its rows.")
    if not viewer.manages(account):
        raise ForbiddenError("Only the account itself or an admin may do this.")
    if found := find_account(connection, account):
        return found
    raise NotFoundError(f"No account is named {account!r}.")


def show_account(viewer: Viewer, name: str) -> AccountView:
    """The caller's account or, for an admin, any."""
    with viewer.database.read() as connection:
        return require_manager(connection, viewer, name)


def show_own_account(viewer: Viewer, settings: Settings) -> Me:
    """The caller's account, with its quota."""
    caller = viewer.require_account()
    with viewer.database.read() as connection:
        queued, stored = usage(connection, caller.name)
    return Me(caller.name, caller.is_admin, queued, stored, settings.max_storage_mib * MEBIBYTE)


def list_accounts(viewer: Viewer, paging: Paging) -> Page[AccountView]:
    """All accounts, for an admin."""
    viewer.require_admin()
    with viewer.database.read() as connection:
        return paging.of_rows(connection, _ACCOUNTS.order_by(accounts.c.name), lambda row: AccountView(*row))


def list_tokens(viewer: Viewer, account: str, paging: Paging) -> Page[TokenView]:
    """An account's tokens, oldest first."""
    own = select(*tokens.c["id", "label", "revoked_at", "created_at"]).where(tokens.c.account == account)
    with viewer.database.read() as connection:
        require_manager(connection, viewer, account)
        return paging.of_rows(connection, own.order_by(tokens.c.created_at), lambda row: TokenView(*row))


def read_audit_log(viewer: Viewer, paging: Paging) -> Page[AuditEntry]:
    """The audit log, newest first, for an admin."""
    viewer.require_admin()
    with viewer.database.read() as connection:
        entries = select(audit_log).order_by(audit_log.c.id.desc())
        return paging.of_rows(connection, entries, lambda row: AuditEntry(*row))


def list_models(viewer: Viewer, paging: Paging) -> Page[ModelView]:
    """The caller's models, by name."""
    own = _models_of(viewer.require_account().name).order_by(models.c.name)
    with viewer.database.read() as connection:
        return paging.of_rows(connection, own, lambda row: ModelView(*row))


def find_model(connection: Connection, account: str, name: str) -> ModelView | None:
    """One of an account's models."""
    row = connection.execute(_models_of(account).where(models.c.name == name)).first()
    return ModelView(*row) if row else None


def onnx_sha256_of(connection: Connection, account: str, name: str) -> str:
    """The SHA-256 of the ONNX file that one of an account's models has now."""
    if (model := find_model(connection, account, name)) and model.onnx_sha256:
        return model.onnx_sha256
    raise NotFoundError(f"You have no model named {name!r} with an ONNX file. Upload one to PUT /v1/models/onnx.")


def _models_of(account: str) -> AnySelect:
    return select(models).where(models.c.account == account)
