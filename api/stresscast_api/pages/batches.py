"""Batches, and the plans that were locked before them."""

import msgspec
from fastapi import Response

from stresscast_api.http.parameters import Name
from stresscast_api.pages.context import Visiting, page_router
from stresscast_evaluator.inference.plans import PlanResult
from stresscast_figures.plans import contrast_chart

router = page_router()


@router.get("/batches")
async def list_batches(visit: Visiting) -> Response:
    return await visit.show(
        "batches", batches=await visit.get("/v1/batches", "offset"), plans=await visit.items("/v1/plans")
    )


@router.get("/batches/{name}")
async def show_batch(visit: Visiting, name: Name) -> Response:
    batch = await visit.get(f"/v1/batches/{name}")
    revelation = await visit.get(f"/v1/batches/{name}/revelation") if batch["state"] == "closed" else None
    return await visit.show("batch", batch=batch, revelation=revelation)


@router.get("/plans/{name}")
async def show_plan(visit: Visiting, name: Name) -> Response:
    plan = await visit.get(f"/v1/plans/{name}")
    results = msgspec.convert(plan["results"], PlanResult)
    definition = msgspec.json.format(plan["definition"])
    return await visit.show("plan", plan=plan, results=results, definition=definition, contrast_chart=contrast_chart)
