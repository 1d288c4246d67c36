"""The made-up timestamps and series names that downloads carry and forecast files bring back."""

from typing import Literal

import numpy as np

from stresscast_domain.arrays import Integers, SeriesTable

Style = Literal["nixtla", "autogluon", "chronos", "wide"]

# Every series starts here and moves by the hour, so that a timestamp says nothing about its task.
FIRST_TIMESTAMP = np.datetime64("2000-01-01T00:00", "us")
STEP = np.timedelta64(3_600_000_000, "us")

# Libraries that take one series per id get channel 2 of task "t1" as "t1_c2".
CHANNEL_MARK = "_c"


def series_owners(table: SeriesTable) -> tuple[Integers, Integers]:
    """For each series, the position of its id and its channel."""
    positions = np.repeat(np.arange(len(table.ids)), table.channels)
    return positions, np.arange(len(positions)) - table.first_rows[positions]
