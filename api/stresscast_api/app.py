"""Putting the application together."""

from importlib.metadata import version

import scipy.special  # noqa: F401  Loaded now, so that the first report does not wait for it.
from fastapi import FastAPI
from sqlalchemy import text

from stresscast_api import pages
from stresscast_api.cache import Stored
from stresscast_api.http.auth import IDENTIFY
from stresscast_api.http.errors import MEDIA_TYPE, Problem, answer_failures_with_problems
from stresscast_api.http.limits import RateLimiter, UploadGate
from stresscast_api.http.metrics import Metrics
from stresscast_api.http.middleware import RequestMiddleware
from stresscast_api.queries.visibility import Standings
from stresscast_api.routes import (
    accounts,
    batches,
    catalogue,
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
)
from stresscast_api.service import Service
from stresscast_domain.errors import ForbiddenError
from stresscast_store.database import Database, require_current_schema
from stresscast_store.notifier import Notifier
from stresscast_store.settings import MEBIBYTE, Settings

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
    studies,
    accounts,
)

_REACHES_VAULT = text(
    "SELECT EXISTS (SELECT 1 FROM pg_roles WHERE pg_has_role(oid, 'MEMBER')"
    " AND (has_schema_privilege(oid, 'vault', 'USAGE') OR rolname = 'pg_read_server_files'))"
)


def create_app(settings: Settings, notifier: Notifier) -> FastAPI:
    database = Database(settings.require("database_url", "admin_token").database_url)
    require_current_schema(database)
    _refuse_a_role_that_reaches_the_vault(database)
    stored = Stored(database)
    # The stock documentation pages load their scripts from another host.
    app = FastAPI(title="Stresscast", version=version("stresscast"), docs_url=None, redoc_url=None)
    app.state.service = Service(
        settings=settings,
        database=database,
        notifier=notifier,
        stored=stored,
        standings=Standings(database, stored),
        rate=RateLimiter(settings.requests_per_second),
        uploads=UploadGate(settings.max_upload_mib * MEBIBYTE),
    )
    app.state.metrics = Metrics(database)
    app.add_middleware(RequestMiddleware, metrics=app.state.metrics)
    answer_failures_with_problems(app)
    problem = {"description": "A problem", "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
    app.include_router(health.router, responses={"default": problem})
    for resource in _RESOURCES:
        app.include_router(resource.router, dependencies=[IDENTIFY], responses={"default": problem})
    app.include_router(pages.router)
    return app


def _refuse_a_role_that_reaches_the_vault(database: Database) -> None:
    if not database.embedded:
        with database.read() as connection:
            if connection.scalar(_REACHES_VAULT):
                raise ForbiddenError("The API's database role can read the vault. Connect as `stresscast_api`.")
