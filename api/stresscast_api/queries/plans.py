"""Locked plans, and their verdicts once their batches show scores."""

from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import Connection, select

from stresscast_api.queries.accounts import find_account
from stresscast_api.queries.arrays import BatchArrays, reserve_for_numbers
from stresscast_api.queries.batches import summarise
from stresscast_api.queries.viewer import Paging, Viewer
from stresscast_api.queries.visibility import visible_results
from stresscast_domain.arrays import Scores
from stresscast_domain.errors import InvalidInputError, NotFoundError
from stresscast_domain.forecast import DECILES
from stresscast_domain.forecaster_names import parse_forecaster_name
from stresscast_domain.layout import Layout
from stresscast_domain.plan import Plan, parse_plan
from stresscast_domain.references import REFERENCE_ACCOUNT, oracle_name, stem_of
from stresscast_domain.views import BatchSummary, Page, PlanSummary
from stresscast_domain.wording import refuse_unknown
from stresscast_evaluator.inference.controls import OFFSETS
from stresscast_evaluator.inference.plan_profiles import PlanProfiles, build_plan_profiles
from stresscast_evaluator.inference.plans import PlanResult, evaluate_plan
from stresscast_evaluator.scoring.losses import scored_levels
from stresscast_store.batches import Batch, batch_error, get_batch
from stresscast_store.catalogue import Catalogue, read_catalogue
from stresscast_store.submissions import find_submissions, status_of
from stresscast_store.tables import plans, submissions

# The rows that a batch gets without being asked.
_BASELINES = (*map(oracle_name, OFFSETS), "informed")


@dataclass(frozen=True)
class PlanView(PlanSummary):
    """`sha256` is that of `definition`. A contrast is "not run" until its batches show its models' scores.

    `obstacles` says, for each model whose scores will not come by waiting or by closing the batches, why not.
    """

    definition: str
    plan: Plan
    batches: list[BatchSummary]
    results: PlanResult
    obstacles: dict[str, str]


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
    missing = dict.fromkeys(model for contrast in results.contrasts for model in contrast.missing)
    obstacles = {model: why for model in missing if (why := _obstacles(connection, viewer, batches, model))}
    return PlanView(name, row.sha256, row.created_at, row.definition, plan, summaries, results, obstacles)


def why_misspelt(name: str, catalogue: Catalogue) -> str | None:
    """Why no reference row can ever have the name that a plan gives a model. An entry's name is up to its account."""
    account, model = _account_and_model(name)
    if account != REFERENCE_ACCOUNT or model in _BASELINES:
        return None
    try:
        refuse_unknown(stem_of(model), catalogue.forecasters, "reference forecaster")
        spelt = str(parse_forecaster_name(model, catalogue.forecasters))
    except InvalidInputError as error:
        return f"{error} An entry is named as account/model."
    return None if spelt == model else f"The row of {model!r} is named {spelt!r}."


def _account_and_model(name: str) -> tuple[str, str]:
    """Whose model a plan means: `account/model` is an entry, and a name alone a reference forecaster."""
    account, slash, model = name.partition("/")
    return (account, model) if slash else (REFERENCE_ACCOUNT, name)


def _obstacles(connection: Connection, viewer: Viewer, batches: list[Batch], name: str) -> str:
    """What keeps a model's scores from the plan, in sentences, or nothing if they are on their way."""
    # Release 0.1.0 locked such plans.
    if why := why_misspelt(name, read_catalogue(connection)):
        return f"{name} can never have scores. {why}"
    account, model = _account_and_model(name)
    if viewer.is_admin and not find_account(connection, account):
        return f"{name} cannot be entered, because no account is named {account!r}."
    where = defaultdict(list)
    for batch in batches:
        where[_obstacle(connection, viewer, batch, account, model)].append(batch.name)
    return " ".join(f"On {', '.join(names)}, {name} {why}" for why, names in where.items() if why)


def _obstacle(connection: Connection, viewer: Viewer, batch: Batch, account: str, model: str) -> str | None:
    is_reference = account == REFERENCE_ACCOUNT
    if not batch.built and batch_error(connection, batch):
        return "cannot run, because the batch could not be built."
    if not is_reference and batch.kind == "open" and account != viewer.name:
        return "has scores only for its own account, as the batch is open."
    # Until a sealed batch closes, not even the fact of an entry is public.
    is_known = is_reference or viewer.manages(account)
    if not (is_known or batch.closed):
        return None
    which = (submissions.c.batch == batch.name, submissions.c.account == account, submissions.c.model == model)
    found = find_submissions(connection, *which)
    timely = [one for one in found if (is_known or one.counted) and not one.is_late(batch)]
    if not timely:
        if batch.cutoff is not None:
            return "was not entered in time, so it will never have scores."
        if not is_reference:
            return "has not been submitted. Its account must do so before the close."
        is_coming = not batch.built and model in (*batch.forecasters, *_BASELINES)
        return None if is_coming else "is not among the forecasters. An admin must add it before the close."
    status = status_of(connection, timely[-1], batch)
    return f"failed. {status.error or 'It was cancelled.'}" if status.state == "failed" else None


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
