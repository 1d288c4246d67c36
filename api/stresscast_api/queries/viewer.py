"""Who asks a query, and what it may use to answer."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, Select, Text, cast, func, select

from stresscast_api.cache import Cache
from stresscast_domain.errors import ForbiddenError, UnauthenticatedError
from stresscast_domain.views import Page
from stresscast_store.batches import Batch, get_batch, no_such_batch
from stresscast_store.database import Database
from stresscast_store.tables import batches

Item = TypeVar("Item")
AnySelect = Select[*tuple[Any, ...]]
AnyRow = Row[*tuple[Any, ...]]

# The worst case: three characters make a list of 56 bytes, and a pointer to it.
_JSON_GROWTH = 24


@dataclass(frozen=True)
class Caller:
    """The account whose token a request carries."""

    name: str
    is_admin: bool


class Reserve(Protocol):
    """Sets memory aside for the rest of the request: see `Work.reserve`."""

    def __call__(self, purpose: Hashable, memory: int, *, or_all: bool = False) -> None: ...


@dataclass(frozen=True)
class Viewer:
    """One request's caller, who is None without a token."""

    caller: Caller | None
    database: Database
    cache: Cache
    reserve: Reserve

    @property
    def name(self) -> str | None:
        """The caller's account, if there is one."""
        return self.caller.name if self.caller else None

    @property
    def is_admin(self) -> bool:
        """Whether the caller is an admin."""
        return self.caller is not None and self.caller.is_admin

    def require_account(self) -> Caller:
        """The caller, or a refusal if there is none."""
        if self.caller is None:
            raise UnauthenticatedError(
                "This needs a token, sent as `Authorization: Bearer TOKEN`. An admin can make one."
            )
        return self.caller

    def require_admin(self) -> None:
        """Refuse anyone but an admin."""
        if not self.require_account().is_admin:
            raise ForbiddenError("Only an admin may do this.")

    def manages(self, account: str) -> bool:
        """Whether the caller is this account or an admin."""
        return self.is_admin or self.name == account

    def reserve_for_json(self, connection: Connection, values: AnySelect) -> None:
        """Reserve what the JSON in a query's one column takes as Python objects, and again as the answer."""
        (column,) = values.subquery().c
        size = connection.scalar(select(func.sum(func.length(cast(column, Text)))))
        self.reserve("the list", _JSON_GROWTH * (size or 0))

    def sees(self, batch: Batch) -> bool:
        """Whether the batch and its submissions exist for the caller. A private one is hidden even from an admin."""
        return not batch.private or batch.account == self.name

    @property
    def seen_batches(self) -> ColumnElement[bool]:
        """`sees`, as the condition of a query."""
        return ~batches.c.private | (batches.c.account == self.name)

    def batch(self, name: str) -> Batch:
        """The record of a batch that the caller sees, as it stands now."""
        with self.database.read() as connection:
            return self.batch_in(connection, name)

    def batch_in(self, connection: Connection, name: str) -> Batch:
        """`batch`, within a transaction. Every batch that a request names is found here."""
        if not self.sees(batch := get_batch(connection, name)):
            raise no_such_batch(name)
        return batch


@dataclass(frozen=True)
class Paging:
    """Which part of a list to give."""

    offset: int = 0
    limit: int = 1000

    def of_rows(self, connection: Connection, query: AnySelect, view: Callable[[AnyRow], Item]) -> Page[Item]:
        """This part of a query's rows, each through `view`."""
        total = connection.execute(select(func.count()).select_from(query.order_by(None).subquery())).scalar_one()
        rows = connection.execute(self.of_query(query)).all()
        return Page([view(row) for row in rows], total, self.offset)

    def of_query(self, query: AnySelect) -> AnySelect:
        """The query for this part alone."""
        return query.offset(self.offset).limit(self.limit)

    def of(self, items: Sequence[Item]) -> Page[Item]:
        """This part of a list."""
        return Page(list(items[self.offset : self.offset + self.limit]), len(items), self.offset)
