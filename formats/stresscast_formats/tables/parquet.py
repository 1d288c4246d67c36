"""Parquet, measured before it is decoded: 15 million zeros fit in 64 kB."""

import io

import polars as pl

from stresscast_formats.limits import Limits
from stresscast_formats.messages import fault
from stresscast_formats.tables import confined, thrift

# Field numbers of parquet.thrift.
_SCHEMA, _FILE_ROWS, _ROW_GROUPS = 2, 3, 4
_TYPE_LENGTH, _CHILDREN = 2, 5
_CHUNKS, _GROUP_ROWS = 1, 3
_CHUNK_METADATA = 3
_CHUNK_VALUES, _CHUNK_BYTES, _DATA_OFFSET, _DICTIONARY_OFFSET = 5, 7, 9, 11
_PAGE_EXPANDED_BYTES, _PAGE_BYTES, _DICTIONARY_PAGE = 2, 3, 7
_PAGE_VALUES = 1
_ENCODING_FIELDS = {5: 2, 8: 4}  # the field of each version of data page -> the field of its encoding
# Plain, dictionary, run-length and byte-stream-split pages expand no further than their headers say.
_BOUNDED_ENCODINGS = {0, 2, 3, 8, 9}

_METADATA_BUDGET = 1_000_000
_MAX_GROUPS_IN_SCHEMA = 256


def read_parquet(data: bytes, limits: Limits) -> pl.DataFrame:
    footer_start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    if not data.endswith(b"PAR1") or footer_start < 4:
        raise fault("the Parquet file is cut short or encrypted.")
    try:
        is_bounded = _measure(data, footer_start, limits)
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError):
        is_bounded = False
    if is_bounded:
        # The embedded Arrow schema could restate any size. Without it, categories are read as plain text.
        footer = data[footer_start:].replace(b"ARROW:schema", b"ARROW:unread")
        frame = pl.read_parquet(b"".join([memoryview(data)[:footer_start], footer]))
    else:
        frame = pl.read_ipc(io.BytesIO(confined.convert("parquet", data, limits)[0]))
    # A dictionary's long text costs nothing until each row's copy is made.
    texts = [column.cast(pl.Binary) for column in frame if column.dtype in (pl.String, pl.Binary)]
    limits.check_expansion(sum(int(column.bin.size().cast(pl.Int64).sum()) for column in texts))
    return frame


def _measure(data: bytes, footer_start: int, limits: Limits) -> bool:
    """Refuse a file that is too large, and say whether its headers bound the memory that decoding takes."""
    reader = thrift.Reader(data, _METADATA_BUDGET)
    footer = reader.struct_at(footer_start)
    schema, groups = footer[_SCHEMA], footer[_ROW_GROUPS]
    children = [element[_CHILDREN] for element in schema if element.get(_CHILDREN)]
    group_rows = [group[_GROUP_ROWS] for group in groups]
    limits.check_table(max(footer[_FILE_ROWS], sum(group_rows)), len(schema) - len(children))
    if (
        footer[_FILE_ROWS] != sum(map(abs, group_rows))
        or len(children) > _MAX_GROUPS_IN_SCHEMA
        or sum(map(abs, children)) != len(schema) - 1
        or any(not 0 <= element.get(_TYPE_LENGTH, 0) <= 64 for element in schema)
    ):
        return False
    cells = entries = size = 0
    for chunk in (chunk[_CHUNK_METADATA] for group in groups for chunk in group[_CHUNKS]):
        position = chunk.get(_DICTIONARY_OFFSET, chunk[_DATA_OFFSET])
        end, cells_before = position + chunk[_CHUNK_BYTES], cells
        if not 4 <= position <= end <= footer_start:
            return False
        while position < end:
            page = reader.struct_at(position)
            position = reader.position + abs(page[_PAGE_BYTES])
            size += abs(page[_PAGE_EXPANDED_BYTES])
            entries += abs(page[_DICTIONARY_PAGE][_PAGE_VALUES]) if _DICTIONARY_PAGE in page else 0
            for version in page.keys() & _ENCODING_FIELDS.keys():
                cells += abs(page[version][_PAGE_VALUES])
                if page[version][_ENCODING_FIELDS[version]] not in _BOUNDED_ENCODINGS:
                    return False
            limits.check_cells(max(cells, entries))
            limits.check_expansion(size)
        if cells - cells_before != chunk[_CHUNK_VALUES]:
            return False
    return True
