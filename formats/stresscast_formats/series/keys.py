"""Finding the columns that tell apart the series of a long table."""

from functools import cache

import numpy as np
import polars as pl

from stresscast_domain.arrays import Integers
from stresscast_domain.errors import InvalidInputError
from stresscast_formats.messages import fault
from stresscast_formats.naming import DAY, ID_NAMES, plain
from stresscast_formats.series.grid import SMALL_SHARE, Times, find_grid
from stresscast_formats.tables.table import Table, distinct_cells

_MOST_TRIED, _FEWEST_ROWS = 16, 24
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
    is_long = keys and min(density(keys), pairs(*keys) / len(slots)) >= 0.5
    return [name for name in columns if name in keys] if is_long else []


def find_keys_without_times(table: Table, columns: list[str]) -> list[str]:
    """Only a column of ids shows a table without times to be long. Where another might, the user must say."""
    labels = list(filter(_could_label, map(table.frame.get_column, columns)))
    if ids := [column.name for column in labels if plain(column.name) in (*ID_NAMES, "variable")]:
        return ids[:1]
    for column in labels if len(columns) > 1 else []:
        sizes = column.unique_counts().to_numpy()
        # Whole measurements also come in short runs, and a few of them equally often.
        is_label = not table.is_numeric(column.name) or (sizes.min() > 2 and len(column) > _FEWEST_ROWS)
        if is_label and (np.ptp(sizes) <= 1 or len(column.rle()) == len(sizes)):
            raise _unclear(column, "The file has no times that would show it, unless 'time_column' names them.")
    return []


def check_not_interleaved(table: Table, columns: list[str], times: Times) -> None:
    """Refuse a column whose values take turns, if every measurement runs far more smoothly under each alone."""
    order, tried = np.argsort(times.values, kind="stable"), columns[:_MOST_TRIED]
    step = find_grid(times.values, times.dated).length
    for column in filter(_could_label, map(table.frame.get_column, tried)):
        # On even steps, a number such as the hour, or a text such as the weekday, explains the values in the same way.
        is_label = not step or (step < DAY and not table.is_numeric(column.name))
        codes = distinct_cells(column)[1][order]
        measures = [name for name in tried if name != column.name and table.frame[name].dtype.is_numeric()]
        is_label &= not table.is_numeric(column.name) or 2 * np.bincount(codes).min() > np.bincount(codes).max()
        if is_label and measures and len(codes) > _FEWEST_ROWS and (np.diff(codes) != 0).mean() > 1 / 3:
            values = np.nan_to_num(table.matrix(measures)[order], posinf=0, neginf=0).clip(-1e30, 1e30)
            mixed = np.abs(np.diff(values, axis=0)).sum(axis=0)
            apart = np.abs(np.diff(values[codes.argsort(kind="stable")], axis=0)).sum(axis=0)
            if mixed.any() and (3 * apart <= mixed).all():
                raise _unclear(column, "Its values take turns, each at times of its own.")


def _unclear(column: pl.Series, reason: str) -> InvalidInputError:
    problem = "it could name the series of a long table. Name it in 'keys', or set that to 'none'."
    return fault(f"{problem} {reason}", column=column.name)


def _could_label(column: pl.Series) -> bool:
    if column.dtype.is_nested() or (
        column.dtype.is_float() and np.modf(column[:1000].drop_nulls().to_numpy())[0].any()
    ):
        return False
    return 1 < column.n_unique() <= len(column) / 2
