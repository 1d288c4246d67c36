"""What jobs load again and again. A built batch never changes, so the last few stay in memory."""

from functools import lru_cache

from sqlalchemy import Connection, select

import stresscast_generators as generators
from stresscast_domain.arrays import SeriesTable, Tasks
from stresscast_evaluator.scoring.scorer import Scorer
from stresscast_store import blobs, documents, vault
from stresscast_store.batches import get_batch
from stresscast_store.database import Database
from stresscast_store.tables import suites, user_blobs


def suite_named(connection: Connection, name: str) -> generators.Suite:
    if connection.scalar(select(suites.c.name).where(suites.c.name == name)):
        return generators.suite_from_definition(blobs.read(connection, user_blobs, documents.suite_key(name)))
    return generators.builtin_suite(name)


@lru_cache(maxsize=2)
def tasks_of(database: Database, batch: str) -> Tasks:
    with database.read() as connection:
        return documents.read_tasks(connection, batch)


@lru_cache(maxsize=1)
def histories_of(database: Database, batch: str) -> SeriesTable:
    with database.read() as connection:
        return documents.read_histories(connection, batch)


@lru_cache(maxsize=4)
def scorer_of(database: Database, batch: str) -> Scorer:
    """The one way into the vault's arrays, and it stays shut while a sealed batch accepts."""
    with database.read() as connection:
        record = get_batch(connection, batch)
        if not (record.commitment and record.may_score):
            raise PermissionError("the batch is sealed")
        return Scorer(vault.read_truth(connection, batch, record.commitment), documents.read_layout(connection, batch))
