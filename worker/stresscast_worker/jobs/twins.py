"""Fitting a twin to an account's series, checking its likeness, and drawing its private batch."""

from dataclasses import replace

import msgspec
from sqlalchemy import Connection, select, update

import stresscast_generators as generators
from stresscast_domain.errors import StresscastError, TooLargeError
from stresscast_domain.forecast import DECILES
from stresscast_domain.reading import repeating_notes
from stresscast_domain.recording import Recording
from stresscast_evaluator.scoring.storage import score_bytes
from stresscast_forecasters.registry import statistical_runners
from stresscast_generators import twins as fitting
from stresscast_store import blobs, documents
from stresscast_store.batches import Batch
from stresscast_store.quota import check_storage, free_disk_bytes, usage
from stresscast_store.settings import MEBIBYTE
from stresscast_store.tables import twins, user_blobs
from stresscast_worker.context import JobContext, Outcome
from stresscast_worker.jobs.build import draw_batch

# A task's ids, pairing key and other labels, and the portrait with the description, take less than this.
_TASK_LABEL_BYTES, _PORTRAIT_BYTES = 256, 128 * 1024


def fit_twin(context: JobContext) -> Outcome:
    """Store the twin and its batch in place of the uploaded series. The series of one that is refused go too."""
    batch = context.batch()
    try:
        return _fit_and_draw(context, batch)
    except StresscastError:
        with context.database.write() as connection:
            _replace_series(connection, batch, size=0)
        raise


def _fit_and_draw(context: JobContext, batch: Batch) -> Outcome:
    with context.database.read() as connection:
        upload = blobs.read(connection, user_blobs, documents.suite_upload_key(batch.name))
    recordings = [Recording(**one) for one in upload["recordings"]]
    with repeating_notes(notes := fitting.reading_notes(recordings)):
        twin = fitting.fit_twin(recordings, name=batch.suite, held_out=fitting.HELD_OUT, **upload["options"])
        backtest = fitting.backtest_of(twin)
    suite, size = twin.suite, _stored_bytes(twin.suite, len(batch.forecasters))
    with context.database.read() as connection:
        _check_room(connection, context, batch, size)
    references = fitting.reference_errors(twin, backtest, statistical_runners())
    likeness = fitting.judge_likeness(twin, backtest, [], references)
    description = {
        "likeness": msgspec.to_builtins(replace(likeness, portrait=None)),
        "description": suite.description,
        "contents": suite.contents,
        "notes": [*notes, *twin.notes],
    }
    drawn = draw_batch(context.database, batch, suite)

    def store(connection: Connection) -> None:
        drawn.effects(connection)
        kept = {
            documents.suite_key(batch.name): suite.definition(),
            documents.portrait_key(batch.name): likeness.portrait,
        }
        blobs.write(connection, user_blobs, kept)
        _replace_series(connection, batch, size=size, description=description)

    return Outcome(store)


def _stored_bytes(suite: generators.Suite, forecasters: int) -> int:
    """At most how much a twin takes with its open batch, and the results of the oracle and so many forecasters."""
    layout, horizon = generators.open_layout(suite), suite.horizons[-1]
    keys = {key for mechanism in layout.mechanisms for key in mechanism.task_keys()}
    tasks = len(keys) * (8 * (suite.context + 3 * horizon) + _TASK_LABEL_BYTES)
    # Every stress strikes after the history's end, so a seed has one history.
    histories = 8 * len({key.replicate for key in keys}) * suite.history_length
    forecasts = 8 * len(keys) * horizon * (1 + len(DECILES))
    results = forecasters * forecasts + (1 + forecasters) * score_bytes(layout, layout.horizons, DECILES)
    return tasks + histories + results + 2 * len(msgspec.json.encode([suite.definition(), layout])) + _PORTRAIT_BYTES


def _check_room(connection: Connection, context: JobContext, batch: Batch, size: int) -> None:
    # Submissions to it are scored in everyone's lane, so a large quota does not allow a large twin.
    if size > (most := context.settings.max_twin_mib) * MEBIBYTE:
        raise TooLargeError(
            f"The twin's batch would take {size / MEBIBYTE:,.0f} MiB, and the limit is {most:,}."
            " Choose fewer stresses, or a shorter context or horizon."
        )
    series = connection.scalar(select(twins.c.size).where(twins.c.id == batch.name)) or 0
    others = usage(connection, batch.account)[1] - series
    check_storage(context.settings, others, size, free_disk_bytes(connection, context.settings))


def _replace_series(connection: Connection, batch: Batch, **values: object) -> None:
    blobs.remove(connection, user_blobs, [documents.suite_upload_key(batch.name)])
    # An attempt that lost its lease may end after a later one has stored the twin.
    connection.execute(update(twins).where(twins.c.id == batch.name, twins.c.description.is_(None)).values(values))
