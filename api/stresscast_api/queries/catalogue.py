"""Suites and forecasters: the built-in ones that workers announce, and the suites that accounts upload."""

from typing import Any

from sqlalchemy import Connection, select

from stresscast_api.queries.viewer import AnyRow, AnySelect, Paging, Viewer
from stresscast_domain.errors import NotFoundError
from stresscast_domain.views import ForecasterView, Page, SuiteState, SuiteView
from stresscast_store.catalogue import read_catalogue
from stresscast_store.tables import jobs, suites

_UPLOADED = select(suites, jobs.c.error, jobs.c.state).join(jobs, jobs.c.id == suites.c.job)


def list_forecasters(viewer: Viewer, paging: Paging) -> Page[ForecasterView]:
    """The reference forecasters."""
    with viewer.database.read() as connection:
        return paging.of([ForecasterView(**one) for one in read_catalogue(connection).forecasters.values()])


def list_suites(viewer: Viewer, paging: Paging) -> Page[SuiteView]:
    """The built-in suites, then the uploaded ones that the caller may see."""
    with viewer.database.snapshot() as connection:
        uploaded = connection.scalars(_visible(viewer).with_only_columns(suites.c.name).order_by(suites.c.name)).all()
        built_in = read_catalogue(connection).suites
        names = paging.of([*built_in, *uploaded])
        viewer.reserve_for_json(connection, select(suites.c.description).where(suites.c.name.in_(names.items)))
        views = [
            _view(built_in[name]) if name in built_in else view_suite(connection, viewer, name) for name in names.items
        ]
    return Page(views, names.total, names.offset)


def show_suite(viewer: Viewer, name: str) -> SuiteView:
    """One suite that the caller may see."""
    with viewer.database.read() as connection:
        return view_suite(connection, viewer, name)


def view_suite(connection: Connection, viewer: Viewer, name: str) -> SuiteView:
    """`show_suite`, within a transaction."""
    if row := connection.execute(_visible(viewer).where(suites.c.name == name)).first():
        return _uploaded(viewer, row)
    if description := read_catalogue(connection).suites.get(name):
        return _view(description)
    raise NotFoundError(f"No suite that you may see is named {name!r}.")


def _visible(viewer: Viewer) -> AnySelect:
    shown = suites.c.published_at.is_not(None) | (suites.c.account == viewer.name)
    return _UPLOADED if viewer.is_admin else _UPLOADED.where(shown)


def _uploaded(viewer: Viewer, row: AnyRow) -> SuiteView:
    refused = row.state in ("failed", "cancelled")
    state: SuiteState = "ready" if row.description else "refused" if refused else "checking"
    if row.published_at is None and row.account != viewer.name:
        return SuiteView(row.name, row.account, state)
    return _view(row.description or {"name": row.name}, author=row.account, state=state, error=row.error)


def _view(description: dict[str, Any], **more: Any) -> SuiteView:
    return SuiteView(**{name: value for name, value in description.items() if name != "layouts"}, **more)
