"""Turning the other layouts of a table into the long one, with a row for each series and lead."""

import re

import numpy as np
import polars as pl

from stresscast_domain.arrays import Tasks
from stresscast_formats.forecasts.keys import channel_of, is_bookkeeping, is_task
from stresscast_formats.forecasts.names import group_by_model
from stresscast_formats.limits import Limits
from stresscast_formats.messages import fault, quoted, quoted_list
from stresscast_formats.naming import is_index, plain
from stresscast_formats.tables import dates
from stresscast_formats.tables.table import Table

# "1", "h1", "lead_1", "t+1", and M4's "F1".
_LEAD_NAME = re.compile(r"(?:lead|step|horizon|forecast|point|pred|y_?hat|y_pred|t\+|[fhtvx])?_?(\d{1,6})(?:\.0)?")


def lengthen(table: Table, keys: dict[str, str], tasks: Tasks, limits: Limits) -> None:
    """Change `table` and `keys` so that there is a column of ids and one of leads."""
    if "id" not in keys:
        _stack_task_columns(table, keys, tasks, limits)
    elif "lead" not in keys:
        _find_leads(table, keys, limits)
    if "channel" not in keys and tasks.channels.max() > 1 and table.frame[keys["id"]][0] in tasks.positions:
        _stack_channel_columns(table, keys, limits)


def _stack_task_columns(table: Table, keys: dict[str, str], tasks: Tasks, limits: Limits) -> None:
    names = [name for name in table.frame.columns if name not in keys.values() and not is_bookkeeping(name)]
    if not any(is_task(tasks, name) for name in names):
        problem = (
            f"the file has no column of task ids, only {quoted_list(table.frame.columns)}. Use id, lead and point."
        )
        raise fault(problem, column="id")
    if "lead" not in keys:
        lead = keys.pop("horizon", None) or next((name for name in table.frame.columns if is_index(name)), None)
        if lead is None:
            raise fault("the file has a column for each task, but none of leads.", column="lead")
        keys["lead"] = lead
    table.notes.append("Read a wide table with a column for each task.")
    _stack(table, keys, limits, "id", pl.Series(names), {"point": names})


def _find_leads(table: Table, keys: dict[str, str], limits: Limits) -> None:
    others = [name for name in table.frame.columns if name not in keys.values()]
    lists = [name for name in others if isinstance(table.frame[name].dtype, pl.List | pl.Array)]
    numbered = {name: int(match[1]) for name in others if (match := _LEAD_NAME.fullmatch(plain(name)))}
    dated = pl.Series(others, dtype=pl.String)
    if lists:
        _explode(table, keys, lists, limits)
    elif numbered:
        _stack(table, keys, limits, "lead", pl.Series("step", numbered.values()), {"point": list(numbered)})
        table.notes.append(f"Read a wide table with a column for each lead, from {quoted(next(iter(numbered)))}.")
    elif others and dates.looks_like_dates(dated):
        _stack(table, keys, limits, "lead", dated.alias("timestamp"), {"point": others})
    elif "horizon" not in keys and table.find(["point_forecast"]):
        # R's forecast gives its leads in order, and rbind mangles the row names that said so.
        table.frame = table.frame.with_columns(lead=pl.int_range(1, pl.len() + 1).over(keys["id"]))
        keys["lead"] = "lead"
        table.notes.append("Read each task's rows as leads 1, 2 and so on, in the order in which R writes them.")
    elif "horizon" in keys:
        keys["lead"] = keys.pop("horizon")
    else:
        problem = f"the file does not say which lead each value is for. It has only {quoted_list(table.frame.columns)}."
        raise fault(problem, column="lead")


def _explode(table: Table, keys: dict[str, str], names: list[str], limits: Limits) -> None:
    lists = [table.frame[name].cast(pl.List(pl.Float64)) for name in names]
    lengths = lists[0].list.len().fill_null(0).to_numpy().astype(np.int64)
    for column in lists:
        if (uneven := (column.list.len().fill_null(0).to_numpy() != lengths) | (lengths == 0)).any():
            task = str(table.frame[keys["id"]][int(uneven.argmax())])
            raise fault(f"its list is empty, or not as long as in {quoted(names[0])}.", task=task, column=column.name)
    table.repeat_rows(keys.values(), lengths, len(names) + 1, limits)
    leads = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths) + 1
    table.frame = table.frame.with_columns(*(column.explode() for column in lists), lead=leads)
    keys["lead"] = "lead"
    table.notes.append("Read each list as leads 1, 2 and so on.")


def _stack_channel_columns(table: Table, keys: dict[str, str], limits: Limits) -> None:
    """Darts and sktime give each channel its own columns: "target_0", "target_0_q0.1"."""
    numeric = [name for name in table.frame.columns if name not in keys.values() and table.is_numeric(name)]
    models = {channel_of(model): columns for model, columns in group_by_model(numeric).items()}
    if not (channels := {number: columns.outputs() for number, columns in models.items() if number is not None}):
        return
    first = next(iter(channels.values()))
    for number, own in channels.items():
        if (bool(own.point), own.levels, len(own.samples)) != (bool(first.point), first.levels, len(first.samples)):
            raise fault(f"channel {number} has other outputs than the first: {quoted_list(own.names)}.")
    common = ["point"] * bool(first.point) + [f"q{level}" for level in first.levels]
    common += [f"sample_{index}" for index in range(len(first.samples))]
    stacks = {name: [own.names[at] for own in channels.values()] for at, name in enumerate(common)}
    table.notes.append(f"Read a column for each channel: {quoted_list(stacks[common[0]])}.")
    _stack(table, keys, limits, "channel", pl.Series(list(channels)), stacks)


def _stack(
    table: Table, keys: dict[str, str], limits: Limits, role: str, labels: pl.Series, stacks: dict[str, list[str]]
) -> None:
    """`Table.stack`, where the labels play `role` and a cell that is no number is refused with its task and lead."""
    for names in stacks.values():
        for index, name in enumerate(names):
            if not table.frame[name].dtype.is_numeric():
                task = str(table.frame[keys["id"]][table.first_fault(name)]) if "id" in keys else name
                lead = int(labels.rank("ordinal")[index]) if role == "lead" else None
                raise fault(table.complaint(name), task=task, lead=lead, column=name)
    table.stack(keys.values(), labels.alias(label := labels.name or role), stacks, limits)
    keys[role] = label
    if "horizon" in keys and role != "channel":
        # A shorter horizon leaves its later cells empty.
        table.keep(~np.isnan(table.numbers("point")))
