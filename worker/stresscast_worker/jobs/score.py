"""Scoring a submission against the vault."""

from sqlalchemy import Connection, bindparam, delete, insert, update

from stresscast_evaluator import VERSION
from stresscast_evaluator.scoring import scorer as scoring
from stresscast_store import documents
from stresscast_store import scores as stored_scores
from stresscast_store.submissions import oracle_offset
from stresscast_store.tables import batch_states, results
from stresscast_worker.context import JobContext, NotYet, Outcome
from stresscast_worker.loaders import scorer_of

_DROP_RESULT = (
    delete(results)
    .where(results.c.submission == bindparam("submission"))
    .returning(results.c.evaluator_version, results.c.metrics)
)
_RAISE_REVISION = (
    update(batch_states).where(batch_states.c.batch == bindparam("name")).values(revision=batch_states.c.revision + 1)
)


def score(context: JobContext) -> Outcome:
    # During an upgrade, scoring again is left to the workers that have the new evaluator.
    if context.job.payload.get("evaluator_version", VERSION) > VERSION:
        raise NotYet
    submission = context.submission()
    scorer = scorer_of(context.database, submission.batch)
    if submission.source == "oracle":
        runs = [scoring.oracle_forecasts(scorer.truth, oracle_offset(submission.model))]
    else:
        with context.database.read() as connection:
            runs = documents.read_forecasts(connection, submission.id, uploaded=submission.source == "forecasts")
    scores = scorer.score(runs)
    means = scoring.lead_means(scores)
    this = stored_scores.Scoring(submission.batch, submission.id, VERSION)

    def store(connection: Connection) -> None:
        for version, metrics in connection.execute(_DROP_RESULT, {"submission": submission.id}).all():
            stored_scores.remove_own(connection, this._replace(version=version), metrics)
        stored_scores.write_own(connection, this, scores, means)
        result = {"evaluator_version": VERSION, "metrics": list(scores), "levels": runs[0].levels}
        connection.execute(insert(results), {"submission": submission.id, **result})
        connection.execute(_RAISE_REVISION, {"name": submission.batch})
        # After the revision, whose row lock lets one scorer of the batch through at a time.
        stored_scores.write_shared(connection, this, scores, means)

    return Outcome(store)
