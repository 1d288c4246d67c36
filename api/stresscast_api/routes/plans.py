"""Plans: locked before their batches are built, and judged once those show scores."""

from dataclasses import dataclass
from datetime import datetime

import msgspec
from fastapi import APIRouter, Request, Response
from pydantic import ValidationError
from sqlalchemy import Connection, select

from stresscast_api.batch_requests import NewBatch, check_outline, record_batch, suite_description
from stresscast_api.http.auth import ANALYSIS_TURN, Admin, Anyone, Caller
from stresscast_api.http.errors import describe_faults
from stresscast_api.http.limits import FILE_BODY
from stresscast_api.http.parameters import Name, Paged
from stresscast_api.http.responses import Page, answer, page_of_rows
from stresscast_api.routes.batches import BatchSummary, summarise
from stresscast_api.service import Service, TheService
from stresscast_domain.errors import ConflictError, ForbiddenError, InvalidInputError, NotFoundError
from stresscast_domain.layout import Layout
from stresscast_domain.plan import MAX_PLAN_BYTES, Plan, parse_plan, shipped_plan
from stresscast_evaluator.inference.plans import PlanResult, check_plan, evaluate_plan
from stresscast_store.batches import Batch, BatchRequest, get_batch
from stresscast_store.database import insert_if_absent
from stresscast_store.tables import batches, plans

router = APIRouter(prefix="/v1", tags=["plans"])


@dataclass(frozen=True)
class PlanSummary:
    name: str
    sha256: str
    locked_at: datetime


@dataclass(frozen=True)
class PlanView(PlanSummary):
    """`sha256` is that of `definition`. A contrast is "not run" until its batches show its models' scores."""

    definition: str
    plan: Plan
    batches: list[BatchSummary]
    results: PlanResult


@router.post("/plans", status_code=202, response_model=PlanView, openapi_extra=FILE_BODY)
async def lock_plan(admin: Admin, request: Request, service: TheService, shipped: Name | None = None) -> Response:
    """The body is a plan in TOML or JSON; or send none and name a `shipped` one, such as `paper`."""

    def store(file: bytes) -> Response:
        plan = shipped_plan(shipped) if shipped else parse_plan(file)
        with service.filing("cpu") as connection:
            _lock(connection, admin, plan)
        return answer(_view(service, plan.name, admin), 202)

    return await service.uploads.take(request, admin.name, store, max_bytes=MAX_PLAN_BYTES)


@router.get("/plans", response_model=Page[PlanSummary])
def list_plans(paging: Paged, service: TheService) -> Response:
    query = select(*plans.c["name", "sha256", "created_at"]).order_by(plans.c.created_at.desc())
    with service.database.read() as connection:
        return page_of_rows(connection, query, paging, lambda row: PlanSummary(*row))


@router.get("/plans/{name}", response_model=PlanView, dependencies=[ANALYSIS_TURN])
def show_plan(caller: Anyone, name: Name, service: TheService) -> Response:
    return answer(_view(service, name, caller))


def _lock(connection: Connection, admin: Caller, plan: Plan) -> None:
    row = {"name": plan.name, "account": admin.name, "sha256": plan.sha256, "definition": plan.definition}
    if not insert_if_absent(connection, plans, **row):
        if connection.scalar(select(plans.c.sha256).where(plans.c.name == plan.name)) != plan.sha256:
            raise ConflictError(f"Plan {plan.name!r} is locked and cannot change. Give this one another name.")
        return
    try:
        requests = [check_outline(connection, NewBatch(**vars(batch)), plan.name) for batch in plan.batches]
    except ValidationError as error:
        raise InvalidInputError(f"In a batch of the plan, {describe_faults(error.errors())}") from None
    if taken := connection.scalar(select(batches.c.name).where(batches.c.name.in_([one.name for one in requests]))):
        raise ConflictError(f"Batch {taken!r} already exists, and a plan must be locked before its batches are built.")
    check_plan(plan, {request.name: _layout_to_expect(connection, admin, request) for request in requests})
    admin.audit(connection, "lock plan", plan.name, sha256=plan.sha256)
    for request in requests:
        record_batch(connection, admin, request)


def _layout_to_expect(connection: Connection, admin: Caller, request: BatchRequest) -> Layout:
    if request.kind == "sealed" and request.suite_author not in (None, admin.name):
        raise ForbiddenError(f"A plan names mechanisms in public, so only its author may plan on {request.suite!r}.")
    return msgspec.convert(suite_description(connection, request.suite)[0]["layouts"][request.kind], Layout)


def _view(service: Service, name: str, caller: Caller | None) -> PlanView:
    with service.database.read() as connection:
        row = connection.execute(select(plans).where(plans.c.name == name)).first()
        if row is None:
            raise NotFoundError(f"No plan is named {name!r}.")
        plan = parse_plan(row.definition)
        summaries = [summarise(connection, get_batch(connection, batch.name)) for batch in plan.batches]
        shown = [batch for batch in (get_batch(connection, one.name) for one in plan.batches) if batch.shows_scores]
    viewer = caller.name if caller else None
    revisions = tuple((batch.name, batch.revision) for batch in shown)
    results = service.stored.remember(("plan", name, viewer, revisions), lambda: _judge(service, plan, shown, viewer))
    return PlanView(name, row.sha256, row.created_at, row.definition, plan, summaries, results)


def _judge(service: Service, plan: Plan, shown: list[Batch], viewer: str | None) -> PlanResult:
    models = {model for contrast in plan.contrasts for model in contrast.models}
    scores = {}
    for batch in shown:
        entries = {model: service.standings.field(batch, viewer).counted(model) for model in models}
        scores[batch.name] = {model: service.stored.scores(entry) for model, entry in entries.items() if entry}
    return evaluate_plan(plan, {batch.name: service.stored.layout(batch.name) for batch in shown}, scores)
