"""Writing a file a block of ids at a time, since as text a batch can be many times its size in memory."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from stresscast_domain.arrays import SeriesTable

VALUES_PER_BLOCK = 500_000


class Block(NamedTuple):
    positions: slice
    rows: slice
    table: SeriesTable
    # The most channels of any id in the whole table, which decides every block's columns.
    widest: int


def blocks_of(table: SeriesTable, values_per_series: int) -> Iterator[Block]:
    widest = int(table.channels.max())
    size = max(1, VALUES_PER_BLOCK // (widest * values_per_series))
    for start in range(0, len(table.ids), size):
        positions = slice(start, start + size)
        channels = table.channels[positions]
        rows = slice(table.first_rows[start], table.first_rows[start] + channels.sum())
        starts = None if table.starts is None else table.starts[positions]
        part = SeriesTable(table.ids[positions], channels, table.values[rows], calendar=table.calendar, starts=starts)
        yield Block(positions, rows, part, widest)


def json_stream(fields: Mapping[str, object], list_name: str, blocks: Iterable[list[object]]) -> Iterator[bytes]:
    """`{**fields, list_name: [every item of every block]}`."""
    yield msgspec.json.encode({**fields, list_name: []}).removesuffix(b"]}")
    for number, items in enumerate(blocks):
        yield (b"," if number else b"") + msgspec.json.encode(items)[1:-1]
    yield b"]}"
