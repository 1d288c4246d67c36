"""Finding the columns that tell apart the series of a long table."""

from functools import cache

import numpy as np
import polars as pl

from stresscast_domain.arrays import Integers
from stresscast_formats.messages import fault
from stresscast_formats.naming import ID_NAMES, plain
from stresscast_formats.series.grid import SMALL_SHARE
from stresscast_formats.tables.table import Table

_MOST_TRIED = 16
_SLOT = pl.col(" ")  # No table has a blank name.


def find_keys(table: Table, columns: list[str], times: Integers) -> list[str]:
    """The fewest `columns` that tell apart rows of one time, and make series that have most of their steps."""
    distinct, slots = np.unique(times, return_inverse=True)
    if len(slots) < (1 + SMALL_SHARE) * len(distinct):
        return []
    labels = [column for column in map(table.frame.get_column, columns) if _could_label(column)][: 4 * _MOST_TRIED]
    frame = pl.DataFrame([pl.Series(_SLOT.meta.output_name(), slots), *labels])

    @cache
    def pairs(*keys: str) -> int:
        """How many rows the time and these columns tell apart."""
        return frame.select(_SLOT, *keys).hash_rows().n_unique()

    def density(keys: list[str]) -> float:
        """The share of steps that have a row, between each series' first time and its last."""
        spans = frame.group_by(keys).agg(_SLOT.max() - _SLOT.min() + 1)[:, -1]
        return pairs(*keys) / float(spans.sum()) if 2 * len(spans) <= len(slots) else 0

    # A measurement that happens to repeat is sparse, so it goes first. Text names a series better than a number.
    ranks = {column.name: (density([column.name]), column.dtype == pl.String) for column in labels}
    keys = sorted((name for name in ranks if ranks[name][0] >= 0.5), key=ranks.__getitem__)[-_MOST_TRIED:]
    told_apart = pairs(*keys)
    for name in list(keys):
        if told_apart - pairs(*(key for key in keys if key != name)) < SMALL_SHARE * len(distinct):
            keys.remove(name)
    return (
        [name for name in columns if name in keys]
        if keys and min(density(keys), pairs(*keys) / len(slots)) >= 0.5
        else []
    )


def find_keys_without_times(table: Table, columns: list[str]) -> list[str]:
    """Only a column of ids shows a table without times to be long. Where other text might, the user must say."""
    for column in filter(_could_label, map(table.frame.get_column, columns)):
        if plain(column.name) in (*ID_NAMES, "variable"):
            return [column.name]
        sizes = column.unique_counts()
        if not table.is_numeric(column.name) and (sizes.n_unique() == 1 or len(column.rle()) == len(sizes)):
            problem = "it could name the series of a long table. Name it in 'keys', or set that to 'none'."
            raise fault(f"{problem} The file has no times that would show it.", column=column.name)
    return []


def _could_label(column: pl.Series) -> bool:
    if column.dtype.is_nested() or (column.dtype.is_float() and (column.head(1000) % 1 != 0).any()):
        return False
    return 1 < column.n_unique() <= len(column) / 2
