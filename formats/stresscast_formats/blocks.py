"""Writing a file a block of ids at a time, since as text a batch can be many times its size in memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import msgspec

from stresscast_domain.arrays import Floats, SeriesTable

VALUES_PER_BLOCK = 500_000


def blocks_of(table: SeriesTable, values_per_series: int) -> Iterator[range]:
    """The positions of each block's ids."""
    size = max(1, VALUES_PER_BLOCK // (table.channels.max() * values_per_series))
    return (range(start, min(start + size, len(table.ids))) for start in range(0, len(table.ids), size))


def json_stream(
    fields: Mapping[str, object], list_name: str, blocks: Iterable[range], items: Callable[[int], list[object]]
) -> Iterator[bytes]:
    """`{**fields, list_name: [the items of every position]}`."""
    yield msgspec.json.encode({**fields, list_name: []}).removesuffix(b"]}")
    for block in blocks:
        yield (b"," if block.start else b"") + msgspec.json.encode([one for at in block for one in items(at)])[1:-1]
    yield b"]}"


def json_values(table: SeriesTable, values: Floats, position: int) -> msgspec.Raw:
    """One id's rows of `values[series, step]` as `[step]` or `[step][channel]`.

    They are encoded at once, so that a whole batch never exists as Python floats.
    """
    first, channels = table.first_rows[position], table.channels[position]
    rows = values[first] if channels == 1 else values[first : first + channels].T
    return msgspec.Raw(msgspec.json.encode(rows.tolist()))
