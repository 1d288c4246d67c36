"""Scoring a submission against the vault."""

from sqlalchemy import Connection

from stresscast_domain.references import oracle_offset
from stresscast_evaluator import VERSION
from stresscast_evaluator.scoring.scorer import lead_means
from stresscast_evaluator.scoring.storage import shares_risks, without_derivable
from stresscast_store import documents
from stresscast_store.scores import Scoring, write_result
from stresscast_store.submissions import record_size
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
        scores, levels = scorer.score_oracle(oracle_offset(submission.model)), scorer.oracle_levels
    else:
        with context.database.read() as connection:
            runs = documents.read_forecasts(connection, submission.id, submission.source)
        scores, levels = scorer.score(runs), runs[0].levels
    kept, means = without_derivable(scores), lead_means(scores)

    def store(connection: Connection) -> None:
        scoring = Scoring(submission.batch, submission.id, VERSION, shares_risks(levels, VERSION))
        record_size(connection, submission, write_result(connection, scoring, kept, means, levels))

    return Outcome(store)
