"""Locked plans, and their verdicts once their batches show scores."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from stresscast_api.queries.arrays import BatchArrays, reserve_for_numbers
from stresscast_api.queries.batches import summarise
from stresscast_api.queries.viewer import Paging, Viewer
from stresscast_api.queries.visibility import visible_results
from stresscast_domain.arrays import Scores
from stresscast_domain.errors import NotFoundError
from stresscast_domain.forecast import DECILES
from stresscast_domain.layout import Layout
from stresscast_domain.plan import Plan, parse_plan
from stresscast_domain.views import BatchSummary, Page, PlanSummary
from stresscast_evaluator.inference.plan_profiles import PlanProfiles, build_plan_profiles
from stresscast_evaluator.inference.plans import PlanResult, evaluate_plan
from stresscast_evaluator.scoring.losses import scored_levels
from stresscast_store.batches import Batch, get_batch
from stresscast_store.tables import plans


@dataclass(frozen=True)
class PlanView(PlanSummary):
    """`sha256` is that of `definition`. A contrast is "not run" until its batches show its models' scores."""

    definition: str
    plan: Plan
    batches: list[BatchSummary]
    results: PlanResult


def list_plans(viewer: Viewer, paging: Paging) -> Page[PlanSummary]:
    """All plans, newest first."""
    query = select(*plans.c["name", "sha256", "created_at"]).order_by(plans.c.created_at.desc())
    with viewer.database.read() as connection:
        return paging.of_rows(connection, query, lambda row: PlanSummary(*row))


def show_plan(viewer: Viewer, name: str) -> PlanView:
    """A plan with its verdicts so far."""
    with viewer.database.snapshot() as connection:
        return view_plan(connection, viewer, name)


def view_plan(connection: Connection, viewer: Viewer, name: str) -> PlanView:
    """`show_plan`, within a transaction."""
    if (row := connection.execute(select(plans).where(plans.c.name == name)).first()) is None:
        raise NotFoundError(f"No plan is named {name!r}.")
    plan = parse_plan(row.definition)
    batches = [get_batch(connection, batch.name) for batch in plan.batches]
    shown = [batch for batch in batches if batch.shows_scores]
    key = ("plan", row.sha256, viewer.name, *((batch.identity, batch.revision) for batch in shown))
    results = viewer.cache.remember(key, lambda: evaluate_plan(plan, *_scores_of(viewer, plan, shown)))
    summaries = [summarise(connection, batch) for batch in batches]
    return PlanView(name, row.sha256, row.created_at, row.definition, plan, summaries, results)


def show_profiles(viewer: Viewer, view: PlanView) -> PlanProfiles:
    """A plan's contrasts lead by lead, in the batches where they have been tested."""
    shown = [viewer.batch(batch.name) for batch in view.batches if batch.shows_scores]

    def build() -> PlanProfiles:
        layouts, scores, with_deciles = _scores_of(viewer, view.plan, shown)
        terms = sum(len(contrast.terms) for contrast in view.plan.contrasts)
        # A curve and the two ends of its band, for a batch and at most as much again for the pool.
        reserve_for_numbers(viewer, 6 * terms * sum(one.horizons[-1] for one in layouts.values()))
        return build_plan_profiles(view.plan, evaluate_plan(view.plan, layouts, scores, with_deciles), layouts, scores)

    key = ("plan profiles", view.sha256, viewer.name, *((batch.identity, batch.revision) for batch in shown))
    return viewer.cache.remember(key, build)


def _scores_of(
    viewer: Viewer, plan: Plan, shown: list[Batch]
) -> tuple[dict[str, Layout], dict[str, dict[str, Scores]], set[tuple[str, str]]]:
    """What `evaluate_plan` takes after the plan."""
    models = {model for contrast in plan.contrasts for model in contrast.models}
    layouts, scores, with_deciles = {}, {}, set()
    for batch in shown:
        visible, arrays = visible_results(viewer, batch), BatchArrays(viewer, batch)
        layouts[batch.name] = visible.layout
        timely = {model: found for model in models if (found := visible.timely(model))}
        scores[batch.name] = {model: arrays.scores(found) for model, found in timely.items()}
        levels = {model: scored_levels(tuple(found.levels or ())) for model, found in timely.items()}
        with_deciles |= {(batch.name, model) for model in timely if levels[model] == DECILES}
    return layouts, scores, with_deciles
