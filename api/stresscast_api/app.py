"""Putting the application together."""

from importlib.metadata import version

import scipy.special  # noqa: F401  Loaded now, so that the first report does not wait for it.
from fastapi import FastAPI
from pydantic import TypeAdapter
from sqlalchemy import text

from stresscast_api import pages
from stresscast_api.http.auth import IDENTIFY
from stresscast_api.http.errors import MEDIA_TYPE, Problem, replace_stock_errors
from stresscast_api.http.middleware import RequestMiddleware
from stresscast_api.routes import (
    accounts,
    batches,
    catalogue,
    datasets,
    deleting,
    downloads,
    health,
    inference,
    jobs,
    leaderboards,
    models,
    plans,
    studies,
    submissions,
    submitting,
    twins,
)
from stresscast_api.service import Service
from stresscast_domain.errors import ForbiddenError
from stresscast_store.database import Database, require_current_schema
from stresscast_store.notifier import Notifier
from stresscast_store.settings import Settings

# Routes are tried in order, so the busiest come first.
_RESOURCES = (
    leaderboards,
    submissions,
    submitting,
    batches,
    downloads,
    inference,
    plans,
    catalogue,
    models,
    jobs,
    twins,
    datasets,
    studies,
    accounts,
    deleting,
)

_REACHES_VAULT = text(
    "SELECT EXISTS (SELECT 1 FROM pg_roles WHERE pg_has_role(oid, 'MEMBER')"
    " AND (has_schema_privilege(oid, 'vault', 'USAGE') OR rolname = 'pg_read_server_files'))"
)


def create_app(settings: Settings, notifier: Notifier) -> FastAPI:
    """The application, on a database that is up to date."""
    service = Service(settings.require("database_url", "admin_token"), notifier)
    require_current_schema(service.database)
    _refuse_a_role_that_reaches_the_vault(service.database)
    # The stock documentation pages load their scripts from another host.
    app = FastAPI(title="Stresscast", version=version("stresscast"), docs_url=None, redoc_url=None)
    app.state.service = service
    app.add_middleware(RequestMiddleware, service.capacity, service.metrics, settings.stall_seconds)
    replace_stock_errors(app)
    problem = {"description": "A problem", "content": {MEDIA_TYPE: {"schema": TypeAdapter(Problem).json_schema()}}}
    app.include_router(health.router, responses={"default": problem})
    for resource in _RESOURCES:
        app.include_router(resource.router, dependencies=[IDENTIFY], responses={"default": problem})
    app.include_router(pages.router)
    return app


def _refuse_a_role_that_reaches_the_vault(database: Database) -> None:
    if not database.embedded:
        with database.read() as connection:
            if connection.scalar(_REACHES_VAULT):
                raise ForbiddenError(
                    "The API's database role can read the vault. Connect as the role that ends in `_api`."
                )
