"""The names that downloads carry and that users' files bring back."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

import numpy as np

from stresscast_domain.arrays import Integers, SeriesTable
from stresscast_domain.wording import excerpt

Style = Literal["nixtla", "autogluon", "chronos", "wide"]

# Times are counted in microseconds.
SECOND = 1_000_000
HOUR = 3_600 * SECOND
DAY = 24 * HOUR

# Libraries that take one series per id get channel 2 of task "t1" as "t1_c2".
CHANNEL_MARK = "_c"

ID_NAMES = (
    "id",
    "ids",
    "task",
    "task_id",
    "unique_id",
    "item_id",
    "series_id",
    "series",
    "item",
    "instance",
    "instances",
)
TIME_NAMES = (
    "timestamp",
    "ds",
    "datetime",
    "date_time",
    "date",
    "time",
    "time_stamp",
    "timepoints",
    "time_idx",
    "step",
)
# What pandas, polars and R call a saved row index.
_INDEX_NAME = re.compile(r"unnamed_\d+|index|index_level_\d+|level_0|row|rowid")


def plain(name: str) -> str:
    """A name in lower case with one kind of separator: "Lo.80" becomes "lo_80", and "('y', 0.1)" "y_0.1"."""
    name = re.sub(r"(?<=\d),(?=\d)", ".", unicodedata.normalize("NFKC", name[:256]).casefold())
    return re.sub(r"(?:[\s_,:'\"()\[\]-]|(?<=[a-z]{2})\.|\.(?!\d))+", "_", name).strip("_")


def unique_names(names: Iterable[str]) -> list[str]:
    """Printable names, with a place-holder for each blank and a number after each repeat."""
    unique: dict[str, None] = {}
    for position, given in enumerate(names, 1):
        name = excerpt(given, 200).strip() or f"unnamed {position}"
        # polars takes such a name for a pattern.
        name = f"({name})" if name == "*" or name.startswith("^") else name
        while name in unique:
            name += f" (column {position})"
        unique[name] = None
    return list(unique)


def is_index(name: str) -> bool:
    """Whether a library gives this name to a column of row numbers."""
    return name == "...1" or _INDEX_NAME.fullmatch(plain(name)) is not None


def series_owners(table: SeriesTable) -> tuple[Integers, Integers]:
    """For each series, the position of its id and its channel."""
    positions = np.repeat(np.arange(len(table.ids)), table.channels)
    return positions, np.arange(len(positions)) - table.first_rows[positions]
