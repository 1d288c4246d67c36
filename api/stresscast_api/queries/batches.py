"""Batches and their states. All of this is public, except a twin's batch and a suite that is still secret."""

from sqlalchemy import Connection, func, select

from stresscast_api.queries.arrays import BatchArrays, require_closed
from stresscast_api.queries.viewer import Paging, Viewer
from stresscast_domain.references import REFERENCE_ACCOUNT
from stresscast_domain.views import BatchState, BatchSummary, BatchView, Disclosure, Page, ReferenceRun
from stresscast_evaluator.scoring.metrics import metric_choices
from stresscast_evaluator.weights import preset_choices
from stresscast_store import documents
from stresscast_store.batches import HELD, Batch, batch_error, get_batch
from stresscast_store.closing import waiting_for
from stresscast_store.submissions import find_submissions, status_of
from stresscast_store.tables import batches, jobs, submissions


def list_batches(viewer: Viewer, paging: Paging) -> Page[BatchSummary]:
    """The batches that the caller sees, newest first."""
    names = select(batches.c.name).where(viewer.seen_batches).order_by(batches.c.created_at.desc(), batches.c.name)
    with viewer.database.snapshot() as connection:
        return paging.of_rows(connection, names, lambda row: summarise(connection, get_batch(connection, row.name)))


def show_batch(viewer: Viewer, name: str) -> BatchView:
    """One batch, with its reference forecasters and what its leaderboard offers."""
    with viewer.database.snapshot() as connection:
        return view_batch(connection, viewer, name)


def view_batch(connection: Connection, viewer: Viewer, name: str) -> BatchView:
    """`show_batch`, within a transaction."""
    batch, runs = viewer.batch_in(connection, name), {}
    for run in find_submissions(connection, submissions.c.batch == name, submissions.c.account == REFERENCE_ACCOUNT):
        status = status_of(connection, run, batch)
        # A reference that is run afresh takes the place of its shipped forecasts.
        runs[run.model] = ReferenceRun(run.model, run.id, status.state, status.progress, status.error)
    layout = BatchArrays(viewer, batch).layout() if batch.built and not batch.secret_suite else None
    return BatchView(
        **vars(summarise(connection, batch)),
        forecasters=list(runs.values()),
        layout=layout,
        metrics=metric_choices(layout) if layout else {},
        weights=preset_choices(layout) if layout else {},
    )


def summarise(connection: Connection, batch: Batch) -> BatchSummary:
    """A batch's state. Call it in the snapshot that gave `batch`, so that the state and the jobs agree."""
    by_state = select(jobs.c.state, func.count(), func.max(jobs.c.error)).where(jobs.c.batch == batch.name)
    rows = connection.execute(by_state.group_by(jobs.c.state)).all()
    counts = {state: count for state, count, _ in rows}
    error = batch_error(connection, batch)
    state = _state(batch, failed=error is not None)
    if state == "failed" and batch.secret_suite:
        # A fault in a secret suite is described to the admin alone, by its job.
        error = "The batch could not be built; its job says why."
    closing = state == "accepting" and not batch.accepting
    return BatchSummary(
        name=batch.name,
        suite=batch.suite,
        kind=batch.kind,
        state=state,
        closing=closing,
        waiting_for=waiting_for(connection, batch) if closing else None,
        error=HELD if state == "held" else error or next((cause for of, _, cause in rows if of == "queued"), None),
        commitment=batch.commitment,
        jobs_pending=counts.get("queued", 0) + counts.get("running", 0),
        jobs_failed=counts.get("failed", 0) + counts.get("cancelled", 0),
        jobs_done=counts.get("done", 0),
        task_count=batch.task_count,
        horizons=batch.horizons,
        seeds=batch.seeds,
        pairs=batch.pairs,
        histories=batch.histories,
        secret_suite=batch.secret_suite,
        plan=batch.plan,
        created_at=batch.created_at,
        closes_at=batch.closes_at,
        closed_at=batch.closed_at,
        private=batch.private,
    )


def show_disclosure(viewer: Viewer, name: str) -> Disclosure:
    """A closed batch's key and definition."""
    batch = require_closed(viewer.batch(name))
    with viewer.database.read() as connection:
        definition = documents.read_definition(connection, name)
    return Disclosure(
        name=name,
        kind=batch.kind,
        commitment=batch.commitment,
        key=batch.revealed_key,
        generators_version=batch.generators_version,
        definition=definition,
        seeds=batch.seeds,
        pairs=batch.pairs,
        histories=batch.histories,
        layout=BatchArrays(viewer, batch).layout(),
    )


def _state(batch: Batch, *, failed: bool) -> BatchState:
    if not batch.built:
        return "failed" if failed else "building"
    return "closed" if batch.closed else "held" if batch.held else "accepting"
