"""Batches, their suites, and the plans that were locked before them."""

import msgspec
from fastapi import Response

from stresscast_api.http.auth import Anyone
from stresscast_api.http.parameters import Count, Name
from stresscast_api.pages.context import Visiting, optional, page_router
from stresscast_api.queries import batches, catalogue, plans
from stresscast_api.queries.inference import Inference
from stresscast_api.queries.submissions import why_they_stay
from stresscast_api.queries.viewer import Paging
from stresscast_figures.plans import contrast_chart, lead_charts

router = page_router()

_ROWS = 100


@router.get("/batches")
def list_batches(visit: Visiting, viewer: Anyone, offset: Count = 0) -> Response:
    """All batches."""
    return visit.show("batches", batches=batches.list_batches(viewer, Paging(offset, _ROWS)), size=_ROWS)


@router.get("/batches/{name}")
def show_batch(visit: Visiting, viewer: Anyone, name: Name) -> Response:
    """One batch, with its downloads and, if it is of the controls, their verdicts."""
    batch = batches.show_batch(viewer, name)
    disclosure = batches.show_disclosure(viewer, name) if batch.state == "closed" else None
    is_judged = batch.suite == "controls" and batch.shows_scores and not batch.pending
    controls = optional(lambda: Inference(viewer, name, public=True).controls()) if is_judged else None
    staying = why_they_stay(viewer, [run.submission for run in batch.forecasters]) if viewer.is_admin else {}
    return visit.show("batch", batch=batch, disclosure=disclosure, controls=controls, staying=staying)


@router.get("/suites")
def list_suites(visit: Visiting, viewer: Anyone, offset: Count = 0) -> Response:
    """The suites that batches can be drawn from, with the form that adds one."""
    return visit.show("suites", suites=catalogue.list_suites(viewer, Paging(offset, _ROWS)), size=_ROWS)


@router.get("/plans")
def list_plans(visit: Visiting, viewer: Anyone, offset: Count = 0) -> Response:
    """All plans, with the admin's form that locks one."""
    return visit.show("plans", plans=plans.list_plans(viewer, Paging(offset, _ROWS)), size=_ROWS)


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
