"""Plans: locked before their batches are built, and judged once those show scores."""

import msgspec
from fastapi import Response
from pydantic import ValidationError
from sqlalchemy import Connection, func, insert, select

from stresscast_api.batch_requests import NewBatch, check_outline, record_batch, suite_description
from stresscast_api.http.auth import Anyone
from stresscast_api.http.changes import AdminChange, Change
from stresscast_api.http.errors import describe_faults
from stresscast_api.http.parameters import Name, Paged
from stresscast_api.http.responses import answer
from stresscast_api.http.routing import FILE_BODY, api_router
from stresscast_api.queries import plans as queries
from stresscast_api.queries.plans import PlanView
from stresscast_domain.errors import ConflictError, ForbiddenError, InvalidInputError
from stresscast_domain.layout import Layout
from stresscast_domain.plan import MAX_PLAN_BYTES, Plan, parse_plan, shipped_plan
from stresscast_domain.views import Page, PlanSummary
from stresscast_evaluator.inference.plan_profiles import PlanProfiles
from stresscast_evaluator.inference.plans import check_plan
from stresscast_store.batches import BatchRequest
from stresscast_store.catalogue import read_catalogue
from stresscast_store.database import lock
from stresscast_store.tables import batches, plans

router = api_router("plans")


@router.post(
    "/plans", status_code=202, response_model=PlanView, responses={200: {"model": PlanView}}, openapi_extra=FILE_BODY
)
async def lock_plan(change: AdminChange, shipped: Name | None = None, dry_run: bool = False) -> Response:
    """The body is a plan in TOML or JSON; or send none and name a `shipped` one, such as `paper`.

    With `dry_run`, nothing is locked, and the answer shows the plan as it would stand, with its `obstacles`.
    """

    def store(file: bytes) -> Response:
        if shipped and file.strip():
            raise InvalidInputError("Send a plan's file or name a `shipped` one, not both.")
        plan = shipped_plan(shipped) if shipped else parse_plan(file)

        def lock_and_view(connection: Connection) -> PlanView:
            _lock(connection, change, plan)
            return queries.view_plan(connection, change.viewer, plan.name)

        if not dry_run:
            return change.commit(lock_and_view, 202, wake="cpu")
        with change.service.database.write() as connection, connection.begin_nested() as trial:
            view = lock_and_view(connection)
            trial.rollback()
        return answer(view)

    return await change.with_file(store, max_bytes=MAX_PLAN_BYTES)


@router.get("/plans")
def list_plans(viewer: Anyone, paging: Paged) -> Page[PlanSummary]:
    """All plans, newest first."""
    return queries.list_plans(viewer, paging)


@router.get("/plans/{name}")
def show_plan(viewer: Anyone, name: Name) -> PlanView:
    """A plan with its verdicts so far."""
    return queries.show_plan(viewer, name)


@router.get("/plans/{name}/profiles")
def show_plan_profiles(viewer: Anyone, name: Name) -> PlanProfiles:
    """Each contrast lead by lead, in each batch and pooled."""
    return queries.show_profiles(viewer, queries.show_plan(viewer, name))


def _lock(connection: Connection, change: Change, plan: Plan) -> None:
    admin = change.caller.name
    # Names that differ only in case would be mistaken for each other.
    lock(connection, f"plan name {plan.name.lower()}")
    if namesakes := connection.execute(select(plans).where(func.lower(plans.c.name) == plan.name.lower())).all():
        if all(one.sha256 != plan.sha256 for one in namesakes):
            raise ConflictError(f"Plan {namesakes[0].name!r} is locked and cannot change. Give this one another name.")
        return
    row = {"name": plan.name, "account": admin, "sha256": plan.sha256, "definition": plan.definition}
    connection.execute(insert(plans), row)
    try:
        requests = [check_outline(connection, NewBatch(**vars(batch)), plan.name) for batch in plan.batches]
    except ValidationError as error:
        raise InvalidInputError(f"In a batch of the plan, {describe_faults(error.errors())}") from None
    if taken := connection.scalar(select(batches.c.name).where(batches.c.name.in_([one.name for one in requests]))):
        raise ConflictError(f"Batch {taken!r} already exists, and a plan must be locked before its batches are built.")
    check_plan(plan, {request.name: _layout_to_expect(connection, admin, request) for request in requests})
    catalogue = read_catalogue(connection)
    for contrast in plan.contrasts:
        for model in contrast.models:
            if why := queries.why_misspelt(model, catalogue):
                raise InvalidInputError(f"Contrast {contrast.name!r} could never run. {why}")
    change.audit(connection, "lock plan", plan.name, sha256=plan.sha256)
    for request in requests:
        record_batch(connection, change, request)


def _layout_to_expect(connection: Connection, admin: str, request: BatchRequest) -> Layout:
    if request.kind == "sealed" and request.suite_author not in (None, admin):
        raise ForbiddenError(f"A plan names mechanisms in public, so only its author may plan on {request.suite!r}.")
    return msgspec.convert(suite_description(connection, request.suite)[0]["layouts"][request.kind], Layout)
