"""Scoring a submission against the vault."""

from sqlalchemy import Connection

from stresscast_domain.arrays import Forecasts, Scores
from stresscast_domain.references import oracle_offset
from stresscast_evaluator import VERSION
from stresscast_evaluator.scoring.scorer import lead_means
from stresscast_evaluator.scoring.storage import scores_to_store, shares_risks
from stresscast_store import documents
from stresscast_store.batches import change_state
from stresscast_store.database import commit_without_waiting
from stresscast_store.scores import Scoring, read_result, write_result
from stresscast_store.submissions import Submission, get_submission, get_with_batch, record_size
from stresscast_worker.context import JobContext, NotYet, Outcome
from stresscast_worker.loaders import scorer_of


def score(context: JobContext) -> Outcome:
    """Score a submission's stored forecasts, and store the scores."""
    # During an upgrade, scoring again is left to the workers that have the new evaluator.
    if context.job.payload.get("evaluator_version", VERSION) > VERSION:
        raise NotYet
    with context.database.read() as connection:
        submission, batch = get_with_batch(connection, str(context.job.submission))
    scorer = scorer_of(context.database, batch)
    runs: list[Forecasts] = []
    if submission.source == "oracle":
        scores, levels = scorer.score_oracle(oracle_offset(submission.model)), scorer.oracle_levels
    else:
        with context.database.read() as connection:
            runs = documents.read_forecasts(connection, submission.id, submission.source)
        scores, levels = scorer.score(runs), runs[0].levels
    kept, means = scores_to_store(scores, scorer.layout, runs), lead_means(scores)

    def store(connection: Connection) -> None:
        # If a crash loses the scores, it loses the job's end with them, and the job gives the same ones again.
        commit_without_waiting(connection)
        scoring = Scoring(submission.batch, submission.id, VERSION, shares_risks(levels, VERSION))
        old, old_means = _published(connection, submission, scoring, list(means), batch.closed)
        new = {name: kept[name] for name in kept if name not in old_means}
        size = write_result(connection, scoring, {**new, **old}, {**means, **old_means}, levels)
        record_size(connection, submission, size)

    return Outcome(store)


def _published(
    connection: Connection, submission: Submission, scoring: Scoring, metrics: list[str], closed: bool
) -> tuple[Scores, Scores]:
    """The scores and means that a closed batch has published. Scoring again adds metrics to them and changes none."""
    if submission.evaluator_version is not None:
        # Under the batch's lock, it has either closed with the old figures or will close with the new ones.
        change_state(connection, submission.batch)
        submission = get_submission(connection, submission.id)
    if submission.counted and (version := submission.evaluator_version):
        earlier = scoring._replace(version=version, shares_risks=shares_risks(tuple(submission.levels or ()), version))
        return read_result(connection, earlier, submission.metrics or [])
    # Any submission may be the first to write the risks that the counted ones will share.
    for version in range(VERSION - 1, 0, -1) if closed else ():
        found = read_result(connection, scoring._replace(version=version), list(filter(scoring.shares, metrics)))
        if found[1]:
            return found
    return {}, {}
