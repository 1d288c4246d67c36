"""Series in a table: wide, with a column per channel, or long, with a row per time and channel."""

from collections.abc import Sequence

import numpy as np

from stresscast_domain.arrays import Floats, Integers
from stresscast_formats.limits import Limits
from stresscast_formats.messages import counted, fault, listed
from stresscast_formats.naming import ID_NAMES, DateOrder, is_index, plain, unique_names
from stresscast_formats.series.recording import Recording
from stresscast_formats.series.time_column import Times, find_times
from stresscast_formats.tables.table import Table

_KEY_NAMES = (*ID_NAMES, "channel", "variable", "cols", "name", "sensor", "sensor_id", "station", "station_id", "store")


def from_table(
    table: Table, wanted: Sequence[str] | None, time_column: str | None, date_order: DateOrder | None, limits: Limits
) -> Recording:
    """`wanted` spares the other columns of a wide table from being read, so that their faults do not matter."""
    limits.reserve(table.frame.height * (120 + 12 * table.frame.width))
    times = find_times(table, time_column, date_order)
    others = [name for name in table.frame.columns if times is None or name not in times.columns]
    keys = _key_columns(table, others, times)
    others = [name for name in others if name not in keys]
    if wanted is not None and not keys:
        names = list(dict.fromkeys(table.named(name) for name in wanted))
    else:
        names = _channel_columns(table, others)
    values = table.matrix(names)
    if keys:
        return _pivot(table, keys, names, values, times, limits)
    if times is None:
        return Recording(values, names, table.notes, limits)
    return Recording(values, names, table.notes, limits, times.values, times.dated)


def _channel_columns(table: Table, columns: list[str]) -> list[str]:
    numeric = [name for name in columns if table.is_numeric(name)]
    counters = [name for name in numeric[:2] if name not in table.spoiled and _numbers_the_rows(table, name)]
    left_out = {
        "that hold no numbers": [name for name in columns if not table.is_numeric(name)],
        "that only number the rows": counters,
        "that are empty": table.empty_columns,
    }
    table.notes.extend(f"Left out columns {kind}: {listed(names)}." for kind, names in left_out.items() if names)
    if len(numeric) == len(counters):
        raise fault(f"the file has no column of measurements, only {listed(table.frame.columns)}.")
    return [name for name in numeric if name not in counters]


def _numbers_the_rows(table: Table, name: str) -> bool:
    numbers = table.numbers(name)
    if not np.isfinite(numbers).all():
        return False
    if is_index(name) and table.frame.width > 1:
        return bool((numbers == np.rint(numbers)).all() and len(np.unique(numbers)) == len(numbers))
    return bool(numbers[0] in (0, 1) and len(numbers) > 8 and (np.diff(numbers) == 1).all())


def _key_columns(table: Table, columns: list[str], times: Times | None) -> list[str]:
    """The columns that say which channel a row belongs to: none, if the table is wide."""
    frame = table.frame
    named = [name for name in columns if plain(name) in _KEY_NAMES and not frame[name].dtype.is_nested()]
    named = [name for name in named if 2 * frame[name].n_unique() <= frame.height]
    if times is None:
        return named[:1]
    texts = [name for name in columns if not table.is_numeric(name) and not frame[name].dtype.is_nested()]
    _, slots = np.unique(times.values, return_inverse=True)
    keys: list[str] = []
    # A key tells apart rows that share a time, and does so far more often than a passing label such as the weather.
    for name in dict.fromkeys(named + texts):
        if not frame[name].has_nulls():
            labels, codes = table.labels(name)
            distinct, finer = np.unique(slots * len(labels) + codes, return_inverse=True)
            gain = len(distinct) / (slots.max() + 1)
            if (name in named and len(labels) > 1) or (gain >= 1.5 and 2 * len(labels) <= frame.height):
                keys, slots = [*keys, name], finer
    return keys


def _pivot(
    table: Table, keys: list[str], names: list[str], values: Floats, times: Times | None, limits: Limits
) -> Recording:
    labels, owners = _joint_labels(table, keys, limits)
    channels = labels if len(names) == 1 else [f"{label}/{name}" for label in labels for name in names]
    if times is None:
        lengths = np.bincount(owners)
        if lengths.min() != lengths.max():
            raise fault("its series differ in length, and the file has no time column to align them.", column=keys[0])
        slots, moments = _occurrence(owners), None
    else:
        # A repeat of one channel's time gets a row of its own, to be averaged with other repeated timestamps.
        distinct, slots = np.unique(times.values, return_inverse=True)
        repeats = _occurrence(slots * len(labels) + owners)
        rows, slots = np.unique(slots * (repeats.max() + 1) + repeats, return_inverse=True)
        moments = distinct[rows // (repeats.max() + 1)]
    limits.check_table(int(slots.max()) + 1, len(channels))
    limits.reserve(12 * (int(slots.max()) + 1) * len(channels))
    wide = np.full((slots.max() + 1, len(labels), len(names)), np.nan)
    wide[slots, owners] = values
    table.notes.append(f"Read a long table: {listed(keys)} names {counted(len(channels), 'channel')}.")
    dated = bool(times and times.dated)
    return Recording(wide.reshape(len(wide), -1), unique_names(channels), table.notes, limits, moments, dated)


def _joint_labels(table: Table, keys: list[str], limits: Limits) -> tuple[list[str], Integers]:
    labels, owners = table.labels(keys[0])
    for key in keys[1:]:
        more, codes = table.labels(key)
        pairs, owners = np.unique(owners * len(more) + codes, return_inverse=True)
        limits.check_table(0, len(pairs))
        labels = [f"{labels[pair // len(more)]}/{more[pair % len(more)]}" for pair in pairs]
    limits.check_table(0, len(labels))
    return labels, owners


def _occurrence(keys: Integers) -> Integers:
    """How many earlier rows have each row's key."""
    order = np.argsort(keys, kind="stable")
    occurrence = np.empty_like(order)
    occurrence[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return occurrence
