"""Accepting a submission: once, within quota, and never across a batch's closing."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, bindparam, exists, func, select, update

from stresscast_api.http.auth import Caller
from stresscast_api.http.limits import check_quota, hold_account
from stresscast_api.service import Service
from stresscast_domain.arrays import Forecasts, Tasks
from stresscast_domain.errors import ConflictError, TooLargeError
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_store import documents, ledger
from stresscast_store.batches import Batch, hold_batch
from stresscast_store.database import insert_if_absent
from stresscast_store.submissions import add_submission, request_scoring
from stresscast_store.tables import jobs, models, submissions

_STOPPED = exists().where(jobs.c.submission == submissions.c.id, ledger.STOPPED)
_OWN = submissions.c.account == bindparam("account")
_OWN_HERE = _OWN & (submissions.c.batch == bindparam("batch"))
_EARLIER = select(*submissions.c["id", "batch", "model", "sha256", "protocol", "point"], _STOPPED.label("stopped"))
_WITH_KEY = _EARLIER.where(_OWN, submissions.c.idempotency_key == bindparam("key"))
_MODELS_LAST = (
    _EARLIER.where(_OWN_HERE, submissions.c.model == bindparam("model")).order_by(submissions.c.number.desc()).limit(1)
)
_MODELS_PENDING_RUN = (
    select(jobs.c.id).join(submissions).where(_OWN_HERE, submissions.c.model == bindparam("model"), ledger.PENDING)
)
_MODELS_ENTERED = select(submissions.c.model).where(_OWN_HERE, ~_STOPPED).distinct()
_THE_MODEL = (models.c.account == bindparam("owner")) & (models.c.name == bindparam("model"))
_MODEL_COUNT = select(func.count()).where(models.c.account == bindparam("owner"))
_DECLARATION = select(models.c.protocol, models.c.point).where(_THE_MODEL)

MAX_MODELS = 20_000
# The point forecast and three scores for each lead, at eight bytes each.
_BYTES_PER_LEAD = 32


@dataclass(frozen=True)
class Entry:
    """What an account hands in: forecasts, or else the SHA-256 of a model to run."""

    batch: str
    model: str
    sha256: str
    idempotency_key: str | None
    late: bool
    forecasts: Forecasts | None = None
    reading: dict[str, Any] | None = None
    protocol: ModelProtocol | None = None
    point: PointKind | None = None


def accept(service: Service, caller: Caller, entry: Entry) -> str:
    """Store the entry and return its submission's id, which is an earlier one's if this repeats it."""
    size = _storage_needed(service.stored.tasks(entry.batch), entry.forecasts)
    with service.filing("score" if entry.forecasts else "cpu") as connection:
        hold_account(connection, caller.name)
        if earlier := _repeated(connection, caller, entry):
            return earlier
        batch = hold_batch(connection, entry.batch)
        check_admissible(connection, service, caller, batch, entry, size)
        protocol, point = declare_model(connection, caller.name, entry.model, entry.protocol, entry.point)
        submission = add_submission(
            connection,
            batch=batch.name,
            account=caller.name,
            model=entry.model,
            protocol=protocol,
            point=point,
            source="forecasts" if entry.forecasts else "onnx",
            sha256=entry.sha256,
            size=size,
            reading=entry.reading,
            idempotency_key=entry.idempotency_key,
        )
        caller.audit(connection, "submit", submission, batch=batch.name)
        if entry.forecasts is None:
            ledger.enqueue(connection, "run_model", "cpu", caller.name, batch=batch.name, submission=submission)
            return submission
        documents.write_forecasts(connection, submission, [entry.forecasts], uploaded=True)
        if batch.may_score:
            request_scoring(connection, batch.name, submission, caller.name)
        return submission


def check_admissible(
    connection: Connection, service: Service, caller: Caller, batch: Batch, entry: Entry, size: int = 0
) -> None:
    if batch.accepting and batch.kind == "sealed":
        entered = set(connection.scalars(_MODELS_ENTERED, {"account": caller.name, "batch": batch.name}))
        if len(entered | {entry.model}) > (most := service.settings.max_sealed_models):
            raise ConflictError(
                f"An account may enter {most} models in a sealed batch. Submit again under one of them."
            )
        # Closing waits for runs, so each model may hold it up by one at most.
        names = {"account": caller.name, "batch": batch.name, "model": entry.model}
        if entry.forecasts is None and (job := connection.scalar(_MODELS_PENDING_RUN, names)):
            raise ConflictError(f"This model's last run has not ended. Wait for job {job}, or cancel it.")
    # A late entry is never taken unasked, so that one which races the close is either counted or refused.
    if not batch.accepting and not (batch.closed and entry.late):
        state = "closed" if batch.closed else "closing"
        raise ConflictError(f"Batch {batch.name!r} is {state}. Once closed, the 'late' option gets an unranked report.")
    check_quota(connection, service.settings, caller.name, size)


def declare_model(
    connection: Connection, account: str, name: str, protocol: ModelProtocol | None, point: PointKind | None
) -> tuple[ModelProtocol | None, PointKind]:
    """Register a model, or change what is given of its declaration. Earlier submissions keep theirs."""
    which = {"owner": account, "model": name}
    known = connection.execute(_DECLARATION, which).first()
    if known is None:
        if connection.execute(_MODEL_COUNT, which).scalar_one() >= MAX_MODELS:
            raise TooLargeError(f"An account may name {MAX_MODELS:,} models. Submit under one of them.")
        insert_if_absent(connection, models, account=account, name=name, protocol=protocol, point=point or "mean")
        return protocol, point or "mean"
    declared = (protocol or known.protocol, point or known.point)
    if declared != tuple(known):
        connection.execute(update(models).where(_THE_MODEL), {**which, "protocol": declared[0], "point": declared[1]})
    return declared


def _repeated(connection: Connection, caller: Caller, entry: Entry) -> str | None:
    """A request repeats the one with its Idempotency-Key or, without a key, its model's last if nothing differs."""
    names = {"account": caller.name, "batch": entry.batch, "model": entry.model, "key": entry.idempotency_key}
    earlier = connection.execute(_WITH_KEY if entry.idempotency_key else _MODELS_LAST, names).first()
    if earlier is None:
        return None
    same = (earlier.batch, earlier.model, earlier.sha256) == (entry.batch, entry.model, entry.sha256)
    if entry.idempotency_key:
        if not same:
            raise ConflictError(f"This Idempotency-Key was used for submission {earlier.id}, which is not this one.")
        return str(earlier.id)
    declared = connection.execute(_DECLARATION, {"owner": caller.name, "model": entry.model}).one()
    same_declaration = (earlier.protocol, earlier.point) == (
        entry.protocol or declared.protocol,
        entry.point or declared.point,
    )
    return str(earlier.id) if same and same_declaration and not earlier.stopped else None


def _storage_needed(tasks: Tasks, forecasts: Forecasts | None) -> int:
    quantiles = sum(values.nbytes for values in forecasts.quantiles.values()) if forecasts else 0
    return len(tasks.values) * sum(forecasts.points if forecasts else tasks.horizons) * _BYTES_PER_LEAD + quantiles
