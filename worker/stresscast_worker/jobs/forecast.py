"""Making forecasts on a worker. These jobs read only what any entrant can download, and never the vault."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sqlalchemy import Connection, func, insert, select

import stresscast_generators as generators
from stresscast_domain.arrays import Forecasts
from stresscast_domain.errors import ForecastFailedError
from stresscast_domain.references import REFERENCE_ACCOUNT
from stresscast_domain.views import Queue
from stresscast_evaluator.scoring.storage import score_bytes
from stresscast_forecasters import registry, runner
from stresscast_forecasters.interface import Forecaster
from stresscast_forecasters.shipped import read_shipped
from stresscast_store import blobs, documents, ledger
from stresscast_store.batches import hold_batch
from stresscast_store.database import lock
from stresscast_store.quota import check_storage, free_disk_bytes, usage
from stresscast_store.settings import MEBIBYTE
from stresscast_store.submissions import Submission, record_size, request_scoring
from stresscast_store.tables import jobs, runs, uploads, worker_blobs
from stresscast_worker.context import JobContext, Outcome
from stresscast_worker.loaders import histories_of, tasks_of

_FIXED_MESSAGE = "The forecaster gave no usable forecast."


def forecast(context: JobContext) -> Outcome:
    """Run a reference forecaster, or, if it is long work, cut it into pieces for any worker to take."""
    submission = context.submission()
    forecaster = registry.load(submission.model)
    tasks = tasks_of(context.database, context.batch())
    pieces = runner.plan_pieces(forecaster, tasks)
    if len(pieces) == 1:
        result = _run_piece(context, forecaster, pieces[0])
        return _deliver(context, runner.assemble(pieces, [result], tasks), forecaster.provenance())

    def enqueue_pieces(connection: Connection) -> None:
        for index, piece in enumerate(pieces):
            blobs.write(connection, worker_blobs, {_piece_key(submission, index, "work"): piece})
            _enqueue(connection, "piece", context.job.queue, submission, index=index, count=len(pieces))

    return Outcome(enqueue_pieces)


def forecast_piece(context: JobContext) -> Outcome:
    """Run one piece of a reference forecaster's work. The last to finish enqueues the assembly."""
    submission, index, count = context.submission(), context.job.payload["index"], context.job.payload["count"]
    forecaster = registry.load(submission.model)
    with context.database.read() as connection:
        piece = _read_piece(connection, submission, index)
    done = {"result": _run_piece(context, forecaster, piece), "provenance": forecaster.provenance()}

    def store(connection: Connection) -> None:
        blobs.write(connection, worker_blobs, {_piece_key(submission, index, "done"): done})
        # Under the lock, exactly one of the pieces that finish together sees that it is the last.
        lock(connection, f"pieces {submission.id}")
        finished = (jobs.c.submission == submission.id, jobs.c.kind == "piece", jobs.c.state == "done")
        if connection.scalar(select(func.count()).where(*finished)) == count:
            _enqueue(connection, "assemble", "score", submission, count=count)

    return Outcome(store)


def assemble(context: JobContext) -> Outcome:
    """Put a reference forecaster's pieces together."""
    submission, indices = context.submission(), range(context.job.payload["count"])
    with context.database.read() as connection:
        pieces = [_read_piece(connection, submission, index) for index in indices]
        done = [blobs.read(connection, worker_blobs, _piece_key(submission, index, "done")) for index in indices]
    tasks = tasks_of(context.database, context.batch())
    forecasts = runner.assemble(pieces, [piece["result"] for piece in done], tasks)
    delivery = _deliver(context, forecasts, _merged([piece["provenance"] for piece in done]))

    def deliver_and_tidy(connection: Connection) -> None:
        delivery.effects(connection)
        blobs.remove(
            connection, worker_blobs, (_piece_key(submission, i, s) for i in indices for s in ("work", "done"))
        )

    return Outcome(deliver_and_tidy)


def load_shipped(context: JobContext) -> Outcome:
    """Take a reference forecaster's forecasts from those that ship with Stresscast."""
    forecaster, tasks = read_shipped()[context.submission().model], tasks_of(context.database, context.batch())
    return _deliver(context, runner.run_forecaster(forecaster, tasks, None), forecaster.provenance())


def run_informed(context: JobContext) -> Outcome:
    """Run the forecaster that knows the suite's processes."""
    tasks = tasks_of(context.database, context.batch())
    point = generators.informed_forecast(tasks.values, tasks.horizons[-1], context.batch().kind)
    return _deliver(context, [Forecasts({tasks.horizons[-1]: point})], {"generators": generators.VERSION})


def run_model(context: JobContext) -> Outcome:
    """Run an account's ONNX model: the very file that was pinned when the submission was accepted."""
    submission = context.submission()
    tasks = tasks_of(context.database, context.batch())
    with _failing_in_fixed_words(context), uploaded_model(context, str(submission.sha256)) as model:
        forecasts = runner.run_forecaster(model, tasks, None, context.report_progress)
        return _deliver(context, forecasts, model.provenance())


@contextmanager
def uploaded_model(context: JobContext, sha256: str) -> Iterator[Forecaster]:
    """One of the job's account's ONNX files, loaded within the service's limits."""
    from stresscast_forecasters.uploaded import OnnxForecaster

    settings = context.settings
    with context.database.read() as connection:
        file = blobs.read(connection, uploads, documents.onnx_key(context.job.account, sha256))
    with OnnxForecaster(file, seconds=settings.onnx_seconds, memory_bytes=settings.onnx_memory_mib * MEBIBYTE) as model:
        yield model


@contextmanager
def _failing_in_fixed_words(context: JobContext) -> Iterator[None]:
    """On a sealed batch a failure is told in fixed words."""
    try:
        yield
    except ForecastFailedError as error:
        if context.batch().shows_scores:
            raise
        raise ForecastFailedError(getattr(error, "fixed_message", _FIXED_MESSAGE)) from None


def _run_piece(context: JobContext, forecaster: Forecaster, piece: runner.Piece) -> runner.PieceResult:
    database, batch = context.database, context.batch()
    histories = histories_of(database, batch) if forecaster.needs_histories else None
    with _failing_in_fixed_words(context):
        return runner.run_piece(forecaster, piece, tasks_of(database, batch), histories)


def _deliver(context: JobContext, forecasts: list[Forecasts], provenance: Mapping[str, str]) -> Outcome:
    submission = context.submission()
    with context.database.read() as connection:
        layout = documents.read_layout(connection, submission.batch)
    scores_size = score_bytes(layout, forecasts[0].points, forecasts[0].levels)

    def store(connection: Connection) -> None:
        batch = hold_batch(connection, submission.batch)
        # Only now is it known how many quantiles an uploaded model gives.
        if submission.account != REFERENCE_ACCOUNT:
            others = usage(connection, submission.account)[1] - submission.size
            # A short disk must not cost an entry its place. If the disk is really full, the job waits.
            free = None if submission.competes(batch) else free_disk_bytes(connection, context.settings)
            check_storage(context.settings, others, forecasts[0].nbytes + scores_size, free)
        documents.write_forecasts(connection, submission.id, submission.source, forecasts)
        record_size(connection, submission, scores_size)
        connection.execute(insert(runs), {"submission": submission.id, "provenance": provenance})
        # Otherwise closing asks for it.
        if batch.shows_scores:
            request_scoring(connection, submission.batch, submission.id, submission.account)

    return Outcome(store)


def _merged(provenances: list[dict[str, str]]) -> dict[str, str]:
    """Pieces can run on different hardware, and the record names all of it."""
    names = dict.fromkeys(name for provenance in provenances for name in provenance)
    return {name: "; ".join(sorted({one[name] for one in provenances if name in one})) for name in names}


def _enqueue(connection: Connection, kind: str, queue: Queue, submission: Submission, **payload: int) -> None:
    ledger.enqueue(
        connection, kind, queue, submission.account, batch=submission.batch, submission=submission.id, payload=payload
    )


def _read_piece(connection: Connection, submission: Submission, index: int) -> runner.Piece:
    stored = blobs.read(connection, worker_blobs, _piece_key(submission, index, "work"))
    return runner.Piece(stored["positions"], tuple(stored["horizons"]))


def _piece_key(submission: Submission, index: int, stage: str) -> str:
    return f"{documents.pieces_key(submission.id)}/{index}/{stage}"
