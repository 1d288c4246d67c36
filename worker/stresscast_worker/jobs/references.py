"""Entering reference rows. They are submissions like any other, and are scored by the same job."""

from contextlib import suppress

from sqlalchemy import Connection, select

import stresscast_generators as generators
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.references import REFERENCE_ACCOUNT, oracle_name
from stresscast_evaluator.inference.controls import OFFSETS
from stresscast_forecasters import registry
from stresscast_store import ledger
from stresscast_store.batches import Batch, hold_batch
from stresscast_store.catalogue import read_catalogue
from stresscast_store.submissions import add_submission, request_scoring
from stresscast_store.tables import submissions
from stresscast_worker.context import JobContext, Outcome


def add_forecasters(context: JobContext) -> Outcome:
    """Enter more reference forecasters on a built batch."""
    job = context.job
    return Outcome(lambda connection: enter_forecasters(connection, str(job.batch), job.payload["forecasters"]))


def enter_forecasters(connection: Connection, batch: str, names: list[str]) -> None:
    """Enter and enqueue forecasters. One that cannot run gets a failed row that says why, and the batch goes on."""
    hold_batch(connection, batch, exclusive=True)
    catalogue = read_catalogue(connection)
    here = (submissions.c.batch == batch, submissions.c.account == REFERENCE_ACCOUNT)
    entered = set(connection.scalars(select(submissions.c.model).where(*here)))
    for name in names:
        listed, reduction = catalogue.named(name), None
        # Bad settings are reported by the forecaster's own job, which parses them again.
        with suppress(InvalidInputError):
            choice = registry.parse(name)
            name, reduction = choice.name, choice.reduction
        if name not in entered:
            entered.add(name)
            declared = {"protocol": listed["protocol"], "point": listed["point"], "reduction": reduction}
            submission = _enter(connection, batch, name, source="forecaster", **declared)
            ledger.enqueue(
                connection,
                "forecast",
                listed["queue"],
                REFERENCE_ACCOUNT,
                batch=batch,
                submission=submission,
                # Where a worker will take the job, loading may yet fetch what is missing, or else says what is.
                error=None if listed["queue"] in catalogue.served else listed["unavailable"],
            )


def enter_baselines(connection: Connection, batch: Batch, suite: generators.Suite) -> None:
    """Enter the unranked rows: the oracle, the informed forecaster where there is one, and the controls' offsets."""
    for offset in OFFSETS if batch.suite == "controls" else (0.0,):
        submission = _enter(connection, batch.name, oracle_name(offset), source="oracle", point="mean")
        if batch.kind == "open":
            request_scoring(connection, batch.name, submission, REFERENCE_ACCOUNT)
    if batch.suite_author is None and generators.has_informed_forecaster(suite):
        submission = _enter(connection, batch.name, "informed", source="informed", point="mean")
        ledger.enqueue(connection, "run_informed", "cpu", REFERENCE_ACCOUNT, batch=batch.name, submission=submission)


def _enter(connection: Connection, batch: str, model: str, **values: object) -> str:
    return add_submission(connection, batch=batch, account=REFERENCE_ACCOUNT, model=model, **values)
