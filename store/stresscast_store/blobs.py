"""Documents that hold arrays, kept in the database in large parts.

A document is eight bytes giving the length of a MessagePack header, that header, then the arrays' raw
little-endian bytes, each starting at a multiple of 64. In the header an array is extension type 1,
holding `[dtype, shape, offset]`. Arrays stream in and out without a second copy in memory.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import numpy as np
from sqlalchemy import Connection, Select, Table, bindparam, delete, func, insert, select

from stresscast_domain.errors import NotFoundError

PART_BYTES = 16 * 2**20
_ALIGNMENT = 64
_ARRAY = 1
_KEYS_PER_QUERY = 200
_DELETED = "This has just been deleted."


def write(connection: Connection, table: Table, documents: Mapping[str, object]) -> int:
    """Store each document under its key, and return the bytes stored."""
    rows: list[dict[str, object]] = []
    stored = waiting = 0
    for key, document in documents.items():
        for part, data in enumerate(_parts(_encode(document))):
            rows.append({"key": key, "part": part, "data": data})
            stored += len(data)
            waiting += len(data)
            if waiting >= PART_BYTES:
                connection.execute(insert(table), rows)
                rows, waiting = [], 0
    if rows:
        connection.execute(insert(table), rows)
    return stored


def read(connection: Connection, table: Table, key: str) -> Any:
    """The document under a key that a record has just named."""
    for _, document in read_many(connection, table, [key]):
        return document
    raise NotFoundError(_DELETED)


def read_many(connection: Connection, table: Table, keys: list[str]) -> Iterator[tuple[str, Any]]:
    """The documents that exist among `keys`, in any order. Their arrays are read-only."""
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        some = {"keys": keys[start : start + _KEYS_PER_QUERY], "part": 0}
        for key, first in connection.execute(_parts_of(table), some).all():
            yield key, _decode(first if len(first) < PART_BYTES else _join_parts(connection, table, key, first))


def size(connection: Connection, table: Table, *keys: str) -> int:
    """The bytes stored under a few keys, without reading them."""
    return sum(connection.scalars(_part_sizes(table), {"keys": keys}))


def exists(connection: Connection, table: Table, key: str) -> bool:
    """Whether a document has this key."""
    return size(connection, table, key) > 0


def existing(connection: Connection, table: Table, keys: list[str]) -> set[str]:
    """Those of a few keys that a document has."""
    return set(connection.scalars(_keys_among(table), {"keys": keys}))


def remove(connection: Connection, table: Table, keys: Iterable[str]) -> None:
    """Delete those of the documents that exist."""
    if rows := [{"doomed": key} for key in keys]:
        connection.execute(delete(table).where(table.c.key == bindparam("doomed")), rows)


def remove_under(connection: Connection, table: Table, folder: str) -> None:
    """Delete the document whose key is `folder`, and those whose keys go on from it with a slash."""
    # LIKE would ignore case on SQLite.
    under = func.substr(table.c.key, 1, len(folder) + 1).in_([folder, f"{folder}/"])
    remove(connection, table, connection.scalars(select(table.c.key).where(under).distinct()).all())


@cache
def _keys_among(table: Table) -> Select[str]:
    return select(table.c.key).where(table.c.key.in_(bindparam("keys", expanding=True)))


@cache
def _part_sizes(table: Table) -> Select[int]:
    return _keys_among(table).with_only_columns(func.length(table.c.data)).order_by(table.c.part)


@cache
def _parts_of(table: Table) -> Select[str, bytes]:
    parts = _keys_among(table).add_columns(table.c.data).where(table.c.part == bindparam("part"))
    return parts.execution_options(binary=True)


def _join_parts(connection: Connection, table: Table, key: str, first: bytes) -> memoryview:
    if not (ends := list(accumulate(connection.scalars(_part_sizes(table), {"keys": [key]})))):
        raise NotFoundError(_DELETED)
    # NumPy asks for huge pages, which makes filling fresh memory several times faster than growing a bytearray.
    whole = np.empty(ends[-1], np.uint8).data
    whole[: ends[0]] = first
    for part, (start, end) in enumerate(pairwise(ends), 1):
        if (row := connection.execute(_parts_of(table), {"keys": [key], "part": part}).first()) is None:
            raise NotFoundError(_DELETED)
        whole[start:end] = row.data
    return whole


def _encode(document: object) -> list[memoryview]:
    buffers: list[memoryview] = []
    offset = 0

    def set_aside(array: Any) -> msgspec.msgpack.Ext:
        nonlocal offset
        flat = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1)
        place = msgspec.msgpack.encode((flat.dtype.str, array.shape, offset))
        padding = bytes(-flat.nbytes % _ALIGNMENT)
        buffers.extend((flat.view(np.uint8).data, memoryview(padding)))
        offset += flat.nbytes + len(padding)
        return msgspec.msgpack.Ext(_ARRAY, place)

    header = msgspec.msgpack.encode(document, enc_hook=set_aside)
    start = len(header).to_bytes(8, "little") + header
    return [memoryview(start + bytes(-len(start) % _ALIGNMENT)), *buffers]


def _decode(data: bytes | memoryview) -> Any:
    view = memoryview(data).toreadonly()
    header_end = 8 + int.from_bytes(view[:8], "little")
    arrays_start = header_end + -header_end % _ALIGNMENT

    def take(_code: int, place: memoryview) -> Any:
        dtype, shape, offset = msgspec.msgpack.decode(place)
        return np.ndarray(shape, dtype, buffer=view, offset=arrays_start + offset)

    return msgspec.msgpack.decode(view[8:header_end], ext_hook=take)


def _parts(buffers: list[memoryview]) -> Iterator[bytes]:
    pieces: list[memoryview] = []
    room = PART_BYTES
    for buffer in buffers:
        while len(buffer) >= room:
            yield b"".join([*pieces, buffer[:room]])
            pieces, buffer, room = [], buffer[room:], PART_BYTES
        pieces.append(buffer)
        room -= len(buffer)
    if room < PART_BYTES:
        yield b"".join(pieces)
