"""Drawing a batch: its truth goes to the vault, and the rest is published."""

from sqlalchemy import Connection, insert

import stresscast_generators as generators
from stresscast_domain.layout import DEFAULT_PAIRS
from stresscast_store import documents, vault
from stresscast_store.batches import Batch, find_batches, hold_together, publish_suite, request_close
from stresscast_store.closing import stop_accepting
from stresscast_store.database import Database
from stresscast_store.tables import batch_states, batches
from stresscast_worker.context import JobContext, Outcome
from stresscast_worker.jobs.references import enter_baselines, enter_forecasters, request_shipped
from stresscast_worker.loaders import suite_named


def build(context: JobContext) -> Outcome:
    """Draw a batch, publish its tasks, and enter its reference forecasters."""
    batch = context.batch()
    with context.database.read() as connection:
        suite = suite_named(connection, batch.suite)
        pooled = (
            find_batches(connection, batches.c.plan == batch.plan, batches.c.suite == batch.suite) if batch.plan else []
        )
    # A plan pools its batches as independent, which they are not if two seeds share a block of real noise.
    for mechanism in suite.mechanisms:
        mechanism.check_seeds(tuple(seed for one in pooled for seed in one.seeds or ()), suite.length)
    return draw_batch(context.database, batch, suite)


def draw_batch(database: Database, batch: Batch, suite: generators.Suite) -> Outcome:
    """Draw the batch from this suite. The outcome publishes it."""
    if batch.kind == "sealed":
        key = vault.draw_key(database, batch.name)
        draw = generators.draw_sealed(suite, key, batch.pairs or DEFAULT_PAIRS, batch.histories)
    else:
        key = b""
        draw = generators.draw_open(suite, batch.seeds)
    commitment = generators.commitment(key, suite, draw)
    vault.write_truth(database, batch.name, commitment, draw.truth)

    def publish(connection: Connection) -> None:
        together = hold_together(connection, batch)
        documents.write_draw(connection, batch.name, draw, suite.definition())
        state = {
            "batch": batch.name,
            "commitment": commitment,
            "generators_version": generators.VERSION,
            "task_count": len(draw.tasks.ids),
            "horizons": draw.tasks.horizons,
        }
        connection.execute(insert(batch_states), state)
        if batch.kind == "open":
            publish_suite(connection, batch.suite)
        enter_baselines(connection, batch, suite)
        enter_forecasters(connection, batch.name, batch.forecasters)
        request_shipped(connection, batch)
        # Built after the rest of its plan began to close, it must never accept.
        if any(other.cutoff is not None for other in together):
            stop_accepting(connection, batch.name)
            request_close(connection, batch)

    return Outcome(publish)
