"""Columns of text with few values, such as holidays, read as the times at which each category holds."""

import numpy as np
import polars as pl

from stresscast_domain.arrays import Integers
from stresscast_formats.tables.table import Table, distinct_cells

_MAX_VALUES, _MAX_PER_COLUMN, _MAX_CATEGORIES = 50, 12, 48
# A value that fills this share of its column is the ordinary day, and all the others together are one event.
_ORDINARY_SHARE = 0.8
_RAREST_SHARE = 0.01


def find_categories(table: Table, columns: list[str], times: Integers) -> dict[str, Integers]:
    """By the names `column` for an event and `column=value` otherwise. `times` has one for each row of the table."""
    found: dict[str, Integers] = {}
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
            found[name] = times[codes != commonest[0]]
        else:
            # Of two values, either says all.
            chosen = [code for code in commonest[len(values) == 2 :] if shares[code] >= _RAREST_SHARE]
            found |= {f"{name}={values[code]}": times[codes == code] for code in chosen}
    return found
