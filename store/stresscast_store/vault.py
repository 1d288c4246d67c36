"""The vault: keys, futures, oracle moments and pairing keys. Only workers may import or read it."""

import secrets

from sqlalchemy import Column, Connection, LargeBinary, MetaData, Table, Text, delete, select

from stresscast_domain.arrays import Truth
from stresscast_store import blobs
from stresscast_store.batches import hold_batch
from stresscast_store.database import Database, insert_if_absent
from stresscast_store.documents import truth_from
from stresscast_store.tables import blob_table

metadata = MetaData(schema="vault")

keys = Table(
    "keys",
    metadata,
    Column("batch", Text, primary_key=True),
    Column("key", LargeBinary, nullable=False),
)
truths = blob_table("truths", metadata)


def draw_key(database: Database, batch: str) -> bytes:
    """The batch's 256-bit key. It is committed before use, so every attempt to build draws the same batch."""
    with database.write() as connection:
        hold_batch(connection, batch)
        insert_if_absent(connection, keys, batch=batch, key=secrets.token_bytes(32))
        return read_key(connection, batch)


def read_key(connection: Connection, batch: str) -> bytes:
    """The key of a sealed batch that has one."""
    key: bytes = connection.execute(select(keys.c.key).where(keys.c.batch == batch)).scalar_one()
    return key


def write_truth(database: Database, batch: str, commitment: str, truth: Truth) -> None:
    """Commit the truth on its own, because SQLite cannot commit its two files as one.

    The commitment is part of its name, so a stale attempt on other hardware cannot replace the published draw's.
    """
    with database.write() as connection:
        hold_batch(connection, batch, exclusive=True)
        if not blobs.exists(connection, truths, f"{batch}/{commitment}"):
            blobs.write(connection, truths, {f"{batch}/{commitment}": truth})


def read_truth(connection: Connection, batch: str, commitment: str) -> Truth:
    """The truth of the draw with this commitment."""
    return truth_from(blobs.read(connection, truths, f"{batch}/{commitment}"))


def remove(connection: Connection, batch: str) -> None:
    """Delete a batch's key and truths."""
    connection.execute(delete(keys).where(keys.c.batch == batch))
    blobs.remove_under(connection, truths, batch)
