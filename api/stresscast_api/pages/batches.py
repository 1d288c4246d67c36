"""Batches, and the plans that were locked before them."""

import msgspec
from fastapi import Response

from stresscast_api.http.auth import Anyone
from stresscast_api.http.parameters import Count, Name
from stresscast_api.pages.context import Visiting, optional, page_router
from stresscast_api.queries import batches, plans
from stresscast_api.queries.viewer import Paging
from stresscast_figures.plans import contrast_chart, lead_charts

router = page_router()

_ROWS = 100


@router.get("/batches")
def list_batches(visit: Visiting, viewer: Anyone, offset: Count = 0) -> Response:
    """All batches and plans."""
    listed = batches.list_batches(viewer, Paging(offset, _ROWS))
    return visit.show("batches", batches=listed, plans=plans.list_plans(viewer, Paging()).items, size=_ROWS)


@router.get("/batches/{name}")
def show_batch(visit: Visiting, viewer: Anyone, name: Name) -> Response:
    """One batch, with its downloads."""
    batch = batches.show_batch(viewer, name)
    disclosure = batches.show_disclosure(viewer, name) if batch.state == "closed" else None
    return visit.show("batch", batch=batch, disclosure=disclosure)


@router.get("/plans/{name}")
def show_plan(visit: Visiting, viewer: Anyone, name: Name) -> Response:
    """A plan's verdicts."""
    plan = plans.show_plan(viewer, name)
    definition = msgspec.json.format(plan.definition)
    profiles = optional(lambda: plans.show_profiles(viewer, plan).contrasts) or {}
    by_lead = {one.name: lead_charts(one, profiles.get(one.name, ())) for one in plan.results.contrasts}
    return visit.show(
        "plan", plan=plan, results=plan.results, definition=definition, contrast_chart=contrast_chart, by_lead=by_lead
    )
