"""Forecasts in a table. Rows are joined to tasks by their keys, never by their order."""

from typing import Any

import numpy as np
import polars as pl

from stresscast_domain.arrays import Integers, Tasks
from stresscast_formats.forecasts.assembly import Block, Contents, Outputs, add_block, series_fault
from stresscast_formats.forecasts.keys import Rows, find_keys, is_bookkeeping, locate_rows, whole_numbers
from stresscast_formats.forecasts.names import (
    CHOOSE_ONE,
    choose_outputs,
    is_point_name,
    is_spread_name,
    levels_of,
    quantile_of,
)
from stresscast_formats.forecasts.reshaping import lengthen
from stresscast_formats.limits import Limits
from stresscast_formats.messages import counted, fault, listed
from stresscast_formats.naming import plain
from stresscast_formats.tables.table import Table

_OBSERVED = ("y", "target")


def from_table(table: Table, tasks: Tasks, limits: Limits, column: str | None) -> Contents:
    keys = find_keys(table, tasks)
    column = _keep_one_model(table, keys, column)
    lengthen(table, keys, tasks, limits)
    limits.reserve(64 * table.frame.height)
    rows = locate_rows(table, keys, tasks)
    outputs = _choose_columns(table, keys, column)
    values = [_values(table, name, rows, tasks) for name in outputs.names]
    outputs, layers = _layers(table, keys, outputs, limits)

    horizons = _horizons(table, keys, rows, tasks)
    wanted = _wanted_rows(table, rows, tasks)
    series = tasks.first_rows[rows.positions] + rows.channels
    blocks: dict[int, Block] = {}
    for horizon, at_horizon in horizons.items():
        chosen = at_horizon if wanted is None else wanted if at_horizon is None else wanted & at_horizon
        at = slice(None) if chosen is None else chosen
        block = add_block(blocks, horizon, tasks, outputs, limits)
        filler = _Filler(tasks, outputs, horizon, keys["lead"])
        layer = None if layers is None else layers[at]
        filler.fill(block, series[at], rows.leads[at], layer, values, at)
    is_median = "median" in plain(outputs.point or "") or (outputs.point == "predictions" and _is_chronos(table))
    return Contents(outputs, blocks, keys, table.notes, point="median" if is_median else None)


def _keep_one_model(table: Table, keys: dict[str, str], column: str | None) -> str | None:
    """Where a column names each row's model, keep the chosen one's rows. Returns what remains to be chosen."""
    if "model" not in keys or table.is_numeric(keys["model"]):
        keys.pop("model", None)
        return column
    models, codes = table.labels(keys["model"])
    chosen = [code for code, model in enumerate(models) if column is not None and model.casefold() == column.casefold()]
    if len(models) > 1 and not chosen:
        raise fault(f"there are forecasts of several models: {listed(models)}. {CHOOSE_ONE}", column=keys["model"])
    if len(models) > 1:
        table.keep(codes == chosen[0])
    return None if chosen else column


def _choose_columns(table: Table, keys: dict[str, str], column: str | None) -> Outputs:
    others = [name for name in table.frame.columns if name not in keys.values()]
    # A forecast column that is empty or all text must be refused, not passed over for another.
    stated = [name for name in (*others, *table.empty_columns) if is_point_name(name) or quantile_of(name)]
    stated = [name for name in stated if plain(name) not in _OBSERVED or (name in others and table.is_numeric(name))]
    numeric = [name for name in others if table.is_numeric(name) and not (is_bookkeeping(name) or is_spread_name(name))]
    if all(plain(name) in _OBSERVED for name in numeric):
        stated += [name for name in table.empty_columns if not (is_bookkeeping(name) or plain(name) in _OBSERVED)]
    outputs = choose_outputs(list(dict.fromkeys(numeric + stated)), column)
    used = set(outputs.names)
    for name in others:
        if (original := name.rpartition(" (column ")[0]) in used and not table.frame[name].equals(
            table.frame[original]
        ):
            raise fault("the file has two columns of this name.", column=original)
    if ignored := [name for name in others if name not in used]:
        table.notes.append(f"Ignored the columns {listed(ignored)}.")
    return outputs


def _is_chronos(table: Table) -> bool:
    """Chronos-2 repeats its median under "predictions"."""
    point, median = (table.frame.get_column(name, default=None) for name in ("predictions", "0.5"))
    return point is not None and median is not None and point.equals(median)


def _values(table: Table, name: str, rows: Rows, tasks: Tasks) -> pl.Series:
    if table.frame.get_column(name, default=None) is None:
        return pl.repeat(np.nan, table.frame.height, eager=True)
    if not table.frame[name].dtype.is_numeric():
        row = table.first_fault(name)
        raise fault(table.complaint(name), task=tasks.ids[rows.positions[row]], lead=int(rows.leads[row]), column=name)
    column = table.frame[name]
    return column.cast(pl.Float64) if column.dtype.is_decimal() else column


def _layers(table: Table, keys: dict[str, str], outputs: Outputs, limits: Limits) -> tuple[Outputs, Integers | None]:
    """Where a column says which quantile or sample each row is: those outputs, and each row's index into them."""
    key = keys.get("quantile") or keys.get("sample")
    if key is None:
        return outputs, None
    if len(outputs.names) > 1 or keys.keys() >= {"quantile", "sample"}:
        raise fault(
            f"with this column, the file must have one column of values, not {listed(outputs.names)}.", column=key
        )
    labels, codes = table.labels(key)
    limits.check_table(0, len(labels))
    if "sample" in keys:
        return Outputs(samples=[f"sample {label}" for label in labels]), codes
    samples = [label for label in labels if label.startswith("sample ")]
    point = next((label for label in labels if is_point_name(label)), None)
    outputs = Outputs(
        point, levels_of(label for label in labels if label != point and not label.startswith("sample ")), samples
    )
    return outputs, np.array([outputs.names.index(label) for label in labels])[codes]


def _horizons(table: Table, keys: dict[str, str], rows: Rows, tasks: Tasks) -> dict[int, np.ndarray | None]:
    """Horizon -> which rows are for it, or None for all."""
    if "horizon" not in keys:
        return {tasks.horizons[-1]: None}
    stated = whole_numbers(table, keys["horizon"], tasks, rows.positions)
    if np.array_equal(stated, rows.leads) and stated.min() < stated.max():
        del keys["horizon"]  # It only repeats the lead.
        return {tasks.horizons[-1]: None}
    if not (known := np.isin(stated, tasks.horizons)).all():
        row = known.argmin()
        problem = f"{stated[row]} is not one of this batch's horizons, which are {listed(tasks.horizons)}."
        raise fault(problem, task=tasks.ids[rows.positions[row]], lead=int(rows.leads[row]), column=keys["horizon"])
    return {horizon: at for horizon in tasks.horizons if (at := stated == horizon).any()}


def _wanted_rows(table: Table, rows: Rows, tasks: Tasks) -> np.ndarray | None:
    """None for all. A download pads tasks to one channel count, and forecasts of that padding are dropped."""
    if rows.channels.max() < tasks.channels.min():
        return None
    if rows.channels.max() >= tasks.channels.max():
        row = rows.channels.argmax()
        count = counted(int(tasks.channels[rows.positions[row]]), "channel")
        problem = (
            f"row {table.row_numbers[row]:,} is for channel {rows.channels[row]}, counting from 0, of its {count}."
        )
        raise fault(problem, task=tasks.ids[rows.positions[row]], lead=int(rows.leads[row]), column="channel")
    wanted: np.ndarray = rows.channels < tasks.channels[rows.positions]
    if not wanted.all():
        table.notes.append(f"Ignored {counted(int((~wanted).sum()), 'row')} for channels that their tasks lack.")
    return wanted


class _Filler:
    """Places the rows of one horizon, each exactly once."""

    def __init__(self, tasks: Tasks, outputs: Outputs, horizon: int, lead_column: str) -> None:
        self.tasks, self.outputs, self.horizon, self.lead_column = tasks, outputs, horizon, lead_column

    def fill(
        self, block: Block, series: Integers, leads: Integers, layers: Integers | None, values: list[pl.Series], at: Any
    ) -> None:
        if not len(leads):
            return
        if leads.min() < 1 or leads.max() > self.horizon:
            row = ((leads < 1) | (leads > self.horizon)).argmax()
            problem = f"leads must run from 1 to {self.horizon}."
            if leads[row] < 1 and plain(self.lead_column) != "lead":
                problem += " This row is for a step of the context, and only later steps are forecasts."
            raise series_fault(self.tasks, series[row], problem, lead=int(leads[row]), column=self.lead_column)
        cells = series * self.horizon + (leads - 1)
        if layers is not None:
            cells += layers * block.values[0].size
        targets = block.values.reshape(len(values), -1)
        in_order = len(cells) == targets.shape[1] and bool((cells[1:] > cells[:-1]).all())
        block.given[:] = True if in_order else self._given(cells, targets.shape[1], layers is not None)
        for target, numbers in zip(targets, values, strict=True):
            target[slice(None) if in_order else cells] = numbers.to_numpy()[at]

    def _given(self, cells: Integers, size: int, layered: bool) -> np.ndarray:
        """Which series have rows. Refuses one that has a lead twice, or only some of its leads."""
        counts = np.bincount(cells, minlength=size).reshape(-1, len(self.tasks.values), self.horizon)
        given = np.asarray(counts.any(axis=(0, 2)))
        if (wrong := (counts != 1) & given[:, None]).any():
            layer, series, lead = map(int, np.unravel_index(wrong.argmax(), wrong.shape))
            count = counts[layer, series, lead]
            problem = (
                f"the lead is repeated: it has {count:,} rows."
                if count
                else f"the row is missing, and the task needs leads 1 to {self.horizon}."
            )
            raise series_fault(
                self.tasks, series, problem, lead=lead + 1, column=self.outputs.names[layer] if layered else None
            )
        return given
