"""Columns of text with few values, such as holidays, read as the times at which each category holds."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stresscast_domain.arrays import Integers
from stresscast_domain.study_settings import MAX_CHANNELS
from stresscast_formats.messages import quoted
from stresscast_formats.tables.table import Table, distinct_cells

_MAX_VALUES, _MAX_PER_COLUMN, _MAX_CATEGORIES = 50, 12, 48
# A value that fills this share of its column is the ordinary day, and all the others together are one event.
_ORDINARY_SHARE = 0.8
_RAREST_SHARE = 0.01


def find_categories(
    table: Table, columns: list[str], times: Integers, series: tuple[list[str], Integers] | None
) -> dict[str, Integers]:
    """By the names `column` for an event and `column=value` otherwise. `times` has one for each row of the table.

    A long table gives the names of its `series`, and each row's index into them. A category on which they differ
    becomes one for each, named `series/column`.
    """
    found: dict[str, Integers] = {}
    for name, holds in _rows_by_category(table, columns).items():
        own = {name: times[holds]}
        if series and (np.isin(times, own[name]) != holds).any():
            own = _by_series(name, holds, times, *series)
        if len(found) + len(own) <= MAX_CHANNELS:
            found |= own
        else:
            table.notes.append(f"Left out the category {quoted(name)}: with it the series have over {MAX_CHANNELS:,}.")
    return found


def _by_series(
    name: str, holds: NDArray[np.bool_], times: Integers, labels: list[str], owners: Integers
) -> dict[str, Integers]:
    """What always or never holds for a series, such as its region, describes it and is no event."""
    counts = np.bincount(owners[holds], minlength=len(labels))
    held = np.split(times[holds][np.argsort(owners[holds], kind="stable")], counts.cumsum()[:-1])
    return {f"{labels[one]}/{name}": held[one] for one in np.flatnonzero((counts > 0) & (counts < np.bincount(owners)))}


def _rows_by_category(table: Table, columns: list[str]) -> dict[str, NDArray[np.bool_]]:
    found: dict[str, NDArray[np.bool_]] = {}
    for name in columns:
        column = table.frame[name]
        if len(found) >= _MAX_CATEGORIES or column.dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Boolean):
            continue
        values, codes = distinct_cells(column.cast(pl.String).fill_null(""))
        if not 1 < len(values) <= min(_MAX_VALUES, len(codes) // 4):
            continue
        shares = np.bincount(codes) / len(codes)
        commonest = np.argsort(-shares, kind="stable")[:_MAX_PER_COLUMN].tolist()
        if shares.max() >= _ORDINARY_SHARE:
            found[name] = codes != commonest[0]
        else:
            # Of two values, either says all.
            chosen = [code for code in commonest[len(values) == 2 :] if shares[code] >= _RAREST_SHARE]
            found |= {f"{name}={values[code]}": codes == code for code in chosen}
    return found
