"""Accepting a submission: once, within quota, and never across a batch's closing."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, bindparam, exists, func, select, update

from stresscast_api.http.changes import Change
from stresscast_api.model_names import refuse_look_alikes
from stresscast_api.queries.arrays import BatchArrays
from stresscast_domain.arrays import Forecasts
from stresscast_domain.errors import ConflictError, TooLargeError, UnavailableError
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_evaluator.scoring.storage import score_bytes
from stresscast_store import deletion, documents, ledger
from stresscast_store.batches import HELD, Batch, hold_batch
from stresscast_store.catalogue import read_catalogue
from stresscast_store.database import insert_if_absent
from stresscast_store.submissions import add_submission, request_scoring
from stresscast_store.tables import jobs, models, submissions

_STOPPED = exists().where(jobs.c.submission == submissions.c.id, ledger.STOPPED)
_OWN_HERE = (submissions.c.account == bindparam("account")) & (submissions.c.batch == bindparam("batch"))
_THIS_MODEL = _OWN_HERE & (submissions.c.model == bindparam("model"))
_MODELS_LAST = (
    select(*submissions.c["id", "sha256", "protocol", "point"], _STOPPED.label("stopped"))
    .where(_THIS_MODEL)
    .order_by(submissions.c.number.desc())
    .limit(1)
)
_MODELS_PENDING_RUN = select(jobs.c.id).join(submissions).where(_THIS_MODEL, ledger.PENDING)
_MODELS_ENTERED = select(submissions.c.model).where(_OWN_HERE, ~_STOPPED).distinct()
_THE_MODEL = (models.c.account == bindparam("owner")) & (models.c.name == bindparam("model"))
_MODEL_COUNT = select(func.count()).where(models.c.account == bindparam("owner"))
_DECLARATION = select(models.c.protocol, models.c.point).where(_THE_MODEL)

MAX_MODELS = 20_000


@dataclass(frozen=True)
class NewSubmission:
    """What an account hands in for the batch of `arrays`: forecasts, or else the SHA-256 of a model to run."""

    arrays: BatchArrays
    model: str
    sha256: str
    late: bool
    forecasts: Forecasts | None = None
    reading: dict[str, Any] | None = None
    protocol: ModelProtocol | None = None
    point: PointKind | None = None

    @property
    def size(self) -> int:
        """The bytes that it will hold once scored. Those of a model's run are checked again when they are known."""
        layout = self.arrays.layout()
        if self.forecasts is None:
            return score_bytes(layout, layout.horizons, ())
        return self.forecasts.nbytes + score_bytes(layout, self.forecasts.points, self.forecasts.levels)


def accept(connection: Connection, change: Change, new: NewSubmission) -> str:
    """Store a submission and return its id. If nothing differs from its model's last, that one's id is returned."""
    account, batch = change.caller.name, hold_batch(connection, new.arrays.batch.name)
    if batch.identity != new.arrays.batch.identity:
        raise ConflictError(f"Batch {batch.name!r} has been deleted and drawn anew. Download its tasks again.")
    protocol, point = declare_model(connection, account, new.model, new.protocol, new.point)
    last = connection.execute(_MODELS_LAST, {"account": account, "batch": batch.name, "model": new.model}).first()
    if last and not last.stopped and (last.sha256, last.protocol, last.point) == (new.sha256, protocol, point):
        return str(last.id)
    check_admissible(connection, change, batch, new)
    submission = add_submission(
        connection,
        batch=batch.name,
        account=account,
        model=new.model,
        protocol=protocol,
        point=point,
        source="forecasts" if new.forecasts else "onnx",
        sha256=new.sha256,
        size=new.size,
        reading=new.reading,
    )
    change.audit(connection, "submit", submission, batch=batch.name)
    if new.forecasts is None:
        ledger.enqueue(connection, "run_model", "cpu", account, batch=batch.name, submission=submission)
        return submission
    documents.write_forecasts(connection, submission, "forecasts", [new.forecasts])
    if batch.shows_scores:
        request_scoring(connection, batch.name, submission, account)
    return submission


def check_admissible(connection: Connection, change: Change, batch: Batch, new: NewSubmission) -> None:
    """Refuse a submission that the batch or the account's quota has no room for."""
    if batch.held:
        raise ConflictError(HELD)
    # A late entry is never taken unasked, so that one which races the close is either counted or refused.
    if not batch.accepting and not (batch.closed and new.late):
        state = "closed" if batch.closed else "closing"
        raise ConflictError(f"Batch {batch.name!r} is {state}. Once closed, the option `late` gets an unranked report.")
    if batch.accepting and batch.kind == "sealed":
        refuse_look_alikes(new.model, read_catalogue(connection).forecasters)
        names = {"account": change.caller.name, "batch": batch.name, "model": new.model}
        if len({*connection.scalars(_MODELS_ENTERED, names), new.model}) > (
            most := change.service.settings.max_sealed_models
        ):
            raise ConflictError(
                f"An account may enter {most} models in a sealed batch. Submit again under one of them, or delete one."
            )
        # Closing waits for runs, so each model may hold it up by one at most.
        if new.forecasts is None and (job := connection.scalar(_MODELS_PENDING_RUN, names)):
            raise ConflictError(f"This model's last run has not ended. Wait for job {job}, or cancel it.")
    change.check_quota(connection, new.size)


def declare_model(
    connection: Connection, account: str, name: str, protocol: ModelProtocol | None, point: PointKind | None
) -> tuple[ModelProtocol | None, PointKind]:
    """Register a model, or change what is given of its declaration. Earlier submissions keep theirs."""
    if deletion.is_under_way(connection, account, name):
        raise UnavailableError(
            f"A deletion for the model {name!r} is under way, and would take this too. Try again shortly."
        )
    which = {"owner": account, "model": name}
    known = connection.execute(_DECLARATION, which).first()
    if known is None:
        if connection.execute(_MODEL_COUNT, which).scalar_one() >= MAX_MODELS:
            raise TooLargeError(f"An account may name {MAX_MODELS:,} models. Submit under one of them, or delete one.")
        insert_if_absent(connection, models, account=account, name=name, protocol=protocol, point=point or "mean")
        return protocol, point or "mean"
    declared = (protocol or known.protocol, point or known.point)
    if declared != tuple(known):
        connection.execute(update(models).where(_THE_MODEL), {**which, "protocol": declared[0], "point": declared[1]})
    return declared
