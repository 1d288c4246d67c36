"""Which task, channel and lead each row of a long table forecasts."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from stresscast_domain.arrays import Integers, Tasks
from stresscast_domain.calendar import step_seconds
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.wording import counted
from stresscast_formats.forecasts.assembly import position_of
from stresscast_formats.messages import fault, quoted, quoted_list
from stresscast_formats.naming import CHANNEL_MARK, ID_NAMES, TIME_NAMES, is_index, plain
from stresscast_formats.tables import dates
from stresscast_formats.tables.table import Table

_KEY_NAMES = {
    "id": (*ID_NAMES, "key"),
    "channel": ("channel", "target_name", "variable", "component", "dim"),
    "lead": ("lead", "lead_time", "h", "step", *TIME_NAMES, "t", "period"),
    "horizon": ("horizon",),
    "quantile": ("quantile", "quantile_level", "level", "alpha", "q", "output_type_id"),
    "sample": ("sample", "sample_id", "rep", "draw"),
    "model": ("model", "model_name"),
}
_BOOKKEEPING = (*_KEY_NAMES["id"], *_KEY_NAMES["lead"], "cutoff", "group", "history", "start")
_SPREAD_NAMES = ("sd", "std", "stdev", "se", "sigma", "variance", "lo", "hi", "low", "high", "lower", "upper")
_CHANNEL = re.compile(r"(?:target|channel|ch|c|y|dim|var)?_?(\d{1,6})")


@dataclass(frozen=True, eq=False)
class Rows:
    """Where each row belongs."""

    tasks: Tasks
    positions: Integers  # of its task
    channels: Integers
    leads: Integers

    def fault(self, row: int | np.integer, problem: str, column: str) -> InvalidInputError:
        """An error that names a row's task and lead."""
        return fault(problem, task=self.tasks.ids[self.positions[row]], lead=int(self.leads[row]), column=column)


def split_id(tasks: Tasks, name: str) -> tuple[str, int | None]:
    """The task and channel of a name such as "t1_c2"."""
    task, mark, channel = name.rpartition(CHANNEL_MARK)
    if name not in tasks.positions and mark and re.fullmatch(r"[0-9]{1,6}", channel):
        return task, int(channel)
    return name, None


def is_task(tasks: Tasks, name: str) -> bool:
    """Whether a name is the id of a task, or of one of its channels."""
    return any(split_id(tasks, spelling)[0] in tasks.positions for spelling in (name, name.lower()))


def channel_of(name: str) -> int | None:
    """The channel that a column's name stands for, if any."""
    match = _CHANNEL.fullmatch(plain(name))
    return int(match[1]) if match else None


def find_keys(table: Table, tasks: Tasks) -> dict[str, str]:
    """Role -> column, for each role that some column plays."""
    keys = {role: name for role, names in _KEY_NAMES.items() if (name := table.find(names)) is not None}
    # The ids themselves outrank a name, since a column called "id" may only number the rows.
    holders = [column.name for column in table.frame if isinstance(column[0], str) and is_task(tasks, column[0])]
    if holders and keys.get("id") not in holders:
        keys["id"] = holders[0]
    if "lead" not in keys and not table.find(["point_forecast"]):
        # A hub's reference date is the same in every row.
        dated = sorted(filter(dates.looks_like_dates, table.frame), key=pl.Series.n_unique)
        keys |= {"lead": dated[-1].name} if dated and (dated[-1].n_unique() > 1 or "horizon" not in keys) else {}
    if (kind := table.find(["output_type", "type"])) and "quantile" in keys:
        _name_outputs(table, kind, keys["quantile"])
    # With one value throughout, such a column is a label or a setting, like Chronos-2's "target_name" or an "alpha".
    for role in ("quantile", "sample", *(["channel"] if tasks.channels.max() == 1 else [])):
        if role in keys and table.frame[keys[role]].n_unique() == 1:
            table.frame = table.frame.drop(keys.pop(role))
    return keys


def _name_outputs(table: Table, kind: str, level: str) -> None:
    """Forecast hubs give each row's kind, such as "mean" or "quantile", beside its level or its sample's id."""
    kinds, levels = pl.col(kind).str.to_lowercase(), pl.col(level).cast(pl.String)
    names = pl.when(kinds == "sample").then(pl.format("sample {}", levels.rank("dense"))).when(kinds == "quantile")
    table.frame = table.frame.with_columns(names.then(levels).otherwise(kinds).alias(level)).drop(kind)
    if (table.frame[level] == "0.5").any():
        table.keep((table.frame[level] != "median").fill_null(True).to_numpy())


def is_bookkeeping(name: str) -> bool:
    """Whether a column is a row index, a second key or a spread, which is never taken for a model's forecast."""
    return is_index(name) or plain(name) in _BOOKKEEPING + _SPREAD_NAMES


def locate_rows(table: Table, keys: dict[str, str], tasks: Tasks) -> Rows:
    """Find each row's task, channel and lead."""
    names, codes = table.labels(keys["id"])
    split = [split_id(tasks, name) if is_task(tasks, name) else (name, None) for name in names[: len(tasks.values) * 4]]
    known = np.array([position_of(tasks, task) for task, _ in split])
    if len(split) < len(names):
        raise fault(f"it has {len(names):,} ids for {counted(len(tasks.ids), 'task')}.", column=keys["id"])
    unmarked = known[[channel is None for _, channel in split]]
    if "channel" in keys and len(unmarked) == len(known):
        channels = _channels(table, keys["channel"])
    elif (several := unmarked[tasks.channels[unmarked] > 1]).size:
        problem = f"it has {tasks.channels[several[0]]} channels, so the file needs a 'channel' column."
        raise fault(problem, task=tasks.ids[several[0]], column="channel")
    else:
        channels = np.array([channel or 0 for _, channel in split])[codes]
    return Rows(tasks, positions := known[codes], channels, _leads(table, keys["lead"], tasks, positions))


def whole_numbers(table: Table, name: str, tasks: Tasks, positions: Integers) -> Integers:
    """A column that must hold whole numbers."""
    numbers = table.numbers(name)
    is_whole = (numbers == np.rint(numbers)) & (np.abs(numbers) < 1e15)
    if not is_whole.all():
        row = is_whole.argmin()
        problem = f"row {table.row_numbers[row]:,} has {numbers[row]:g}, which is not a whole number."
        raise fault(problem, task=tasks.ids[positions[row]], column=name)
    return numbers.astype(np.int64)


def _channels(table: Table, name: str) -> Integers:
    labels, codes = table.labels(name)
    if None in (numbers := list(map(channel_of, labels))):
        raise fault(f"{quoted(labels[numbers.index(None)])} is not a channel such as 0 or 'target_0'.", column=name)
    if is_from_1 := 1 in numbers and 0 not in numbers:
        table.notes.append("The channels count from 1.")
    return np.array(numbers, dtype=np.int64)[codes] - is_from_1


def _leads(table: Table, name: str, tasks: Tasks, positions: Integers) -> Integers:
    context, horizon = tasks.values.shape[1], tasks.horizons[-1]
    if not table.is_numeric(name):
        return _leads_of_dates(table, name, tasks, positions, _moments(table, name, tasks, positions))
    numbers = np.nan_to_num(table.numbers(name))
    if plain(name) in TIME_NAMES and plain(name) != "step" and 10_000 < np.median(numbers) < 80_000:
        return _leads_of_dates(table, name, tasks, positions, dates.from_serial_days(numbers))
    if table.frame[name].dtype.is_float() and table.frame[name].n_unique() == horizon > 1:
        distinct, ranks = np.unique(table.numbers(name), return_inverse=True)
        if np.diff(distinct).max() < min(1, 1.1 * np.diff(distinct).min()):  # R's time() counts in seasons.
            table.notes.append(f"Lead 1 is where {quoted(name)} is {distinct[0]:g}.")
            return ranks + 1
    steps = whole_numbers(table, name, tasks, positions)
    if plain(name) == "lead" or (steps.min() == 1 and steps.max() <= horizon):
        return steps
    # Steps may count from 0 or 1, at the forecast's start or the context's. One stray row must not decide which.
    first = max((1, 0, context + 1, context), key=lambda first: ((steps >= first) & (steps < first + horizon)).sum())
    if first != 1:
        table.notes.append(f"Lead 1 is where {quoted(name)} is {first}.")
    return steps - (first - 1)


def _moments(table: Table, name: str, tasks: Tasks, positions: Integers) -> Integers:
    """Where the day or the month could come first, the order in which the dates follow on from the download."""
    readings, offsets = dates.read_dates(table.frame[name], table.row_numbers)
    first = tasks.calendar.times(tasks.starts_of(positions).min() + tasks.values.shape[1]).astype(np.int64)
    for local in readings.values():
        for moments in (local - offsets, local):
            if moments.min() == first:
                return moments
    if len({np.unique(local, return_inverse=True)[1].tobytes() for local in readings.values()}) > 1:
        raise fault(f"its dates could be {' or '.join(readings)}. Write them as 2024-01-31.", column=name)
    return next(iter(readings.values())) - offsets


def _leads_of_dates(table: Table, name: str, tasks: Tasks, positions: Integers, moments: Integers) -> Integers:
    context, horizon = tasks.values.shape[1], tasks.horizons[-1]
    calendar, starts, times = tasks.calendar, tasks.starts_of(positions), moments.astype("datetime64[us]")
    steps = calendar.steps_at(times) - starts
    if 0 <= steps.min() < context + horizon and np.array_equal(calendar.times(starts + steps), times):
        return np.asarray(steps - (context - 1))
    # A model may count on from its context's end through the hours or days that the calendar skips.
    leads = (times - calendar.times(starts + context - 1)) / np.timedelta64(1, "s") / step_seconds(calendar.step)
    if np.array_equal(np.unique(leads), np.arange(1, horizon + 1)):
        return np.asarray(leads.astype(np.int64))
    distinct, ranks = np.unique(moments, return_inverse=True)
    if len(distinct) != horizon:
        first = calendar.times(starts[0] + context).astype("datetime64[m]")
        pace = "hourly" if calendar.step == "1h" else f"in steps of {calendar.step}"
        shown = quoted_list(distinct[:2].astype("datetime64[us]").astype("datetime64[m]"))
        raise fault(
            f"it has {counted(len(distinct), 'timestamp')}, from {shown}. They must run {pace} from {first}, where the"
            f" download's end, or be the same {horizon} for every task.",
            column=name,
        )
    table.notes.append(f"The timestamps in {quoted(name)} are not the download's, so the earliest is taken as lead 1.")
    return ranks + 1
