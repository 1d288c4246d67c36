"""What jobs load again and again. A built batch never changes, so the last few stay in memory."""

from cachetools import LRUCache, cached
from sqlalchemy import Connection, select

import stresscast_generators as generators
from stresscast_domain.arrays import SeriesTable, Tasks, Truth
from stresscast_evaluator.scoring.scorer import Scorer
from stresscast_store import blobs, documents, vault
from stresscast_store.batches import Batch
from stresscast_store.database import Database
from stresscast_store.tables import suites, user_blobs


def suite_named(connection: Connection, name: str) -> generators.Suite:
    """An uploaded or a built-in suite."""
    if connection.scalar(select(suites.c.name).where(suites.c.name == name)):
        return generators.stored_suite(blobs.read(connection, user_blobs, documents.suite_key(name)))
    return generators.builtin_suite(name)


def _identity(database: Database, batch: Batch) -> object:
    return batch.identity


@cached(LRUCache(2), _identity)
def tasks_of(database: Database, batch: Batch) -> Tasks:
    """A built batch's tasks."""
    with database.read() as connection:
        return documents.read_tasks(connection, batch.name)


@cached(LRUCache(1), _identity)
def histories_of(database: Database, batch: Batch) -> SeriesTable:
    """The training histories of a batch that serves them."""
    with database.read() as connection:
        return documents.read_histories(connection, batch.name)


def truth_of(database: Database, batch: Batch) -> Truth:
    """The batch's truth. It is the one way into the vault's arrays, and stays shut while a sealed batch accepts."""
    if not (batch.commitment and batch.may_score):
        raise PermissionError("the batch is sealed")
    with database.read() as connection:
        return vault.read_truth(connection, batch.name, batch.commitment)


@cached(LRUCache(4), _identity)
def scorer_of(database: Database, batch: Batch) -> Scorer:
    """The batch's scorer, for which its laws are drawn again."""
    truth = truth_of(database, batch)
    with database.read() as connection:
        layout = documents.read_layout(connection, batch.name)
        suite = generators.stored_suite(documents.read_definition(connection, batch.name))
        key = vault.read_key(connection, batch.name) if batch.kind == "sealed" else b""
    return Scorer(truth, layout, generators.redraw_laws(suite, layout, truth, key, str(batch.generators_version)))
