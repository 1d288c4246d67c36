"""Scoring a submission against the vault."""

from sqlalchemy import Connection

from stresscast_evaluator import VERSION
from stresscast_evaluator.scoring.scorer import lead_means, oracle_forecasts
from stresscast_store import documents
from stresscast_store.scores import Scoring, write_result
from stresscast_store.submissions import oracle_offset, record_size
from stresscast_worker.context import JobContext, NotYet, Outcome
from stresscast_worker.loaders import scorer_of


def score(context: JobContext) -> Outcome:
    """Score a submission's stored forecasts, and store the scores."""
    # During an upgrade, scoring again is left to the workers that have the new evaluator.
    if context.job.payload.get("evaluator_version", VERSION) > VERSION:
        raise NotYet
    submission = context.submission()
    scorer = scorer_of(context.database, context.batch())
    if submission.source == "oracle":
        runs = [oracle_forecasts(scorer.truth, oracle_offset(submission.model))]
    else:
        with context.database.read() as connection:
            runs = documents.read_forecasts(connection, submission.id, submission.source)
    scores = scorer.score(runs)
    means = lead_means(scores)

    def store(connection: Connection) -> None:
        scoring = Scoring(submission.batch, submission.id, VERSION)
        record_size(connection, submission, write_result(connection, scoring, scores, means, runs[0].levels))

    return Outcome(store)
