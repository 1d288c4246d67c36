"""Forecasts in a table. Rows are joined to tasks by their keys, never by their order."""

import numpy as np
import polars as pl

from stresscast_domain.arrays import Integers, Tasks
from stresscast_domain.wording import counted
from stresscast_formats.forecasts.assembly import Contents, Outputs, series_fault
from stresscast_formats.forecasts.keys import Rows, find_keys, is_bookkeeping, locate_rows, whole_numbers
from stresscast_formats.forecasts.names import CHOOSE_ONE, choose_outputs, is_point_name, is_stated, levels_of
from stresscast_formats.forecasts.reshaping import lengthen
from stresscast_formats.limits import Limits
from stresscast_formats.messages import fault, quoted_list
from stresscast_formats.naming import plain
from stresscast_formats.tables.table import Table

_OBSERVED = ("y", "target")


def from_table(table: Table, tasks: Tasks, limits: Limits, column: str | None) -> Contents:
    """The forecasts in a table of any layout. `column` picks one of several models."""
    keys = find_keys(table, tasks)
    column = _keep_one_model(table, keys, column)
    lengthen(table, keys, tasks, limits)
    limits.reserve(72 * table.frame.height)
    rows = locate_rows(table, keys, tasks)
    columns = _choose_columns(table, keys, column)
    values = [_values(table, name, rows) for name in columns.names]
    outputs, layers = _layers(table, keys, columns, limits)
    is_median = "median" in plain(outputs.point or "") or (outputs.point == "predictions" and _is_chronos(table))
    contents = Contents(tasks, limits, outputs, keys, table.notes, point="median" if is_median else None)
    horizons, wanted = _horizons(table, keys, rows), _wanted_rows(table, rows)
    for horizon in tasks.horizons:
        if (chosen := wanted & (horizons == horizon)).any():
            _place(contents, horizon, rows, chosen, layers, values)
    return contents


def _keep_one_model(table: Table, keys: dict[str, str], column: str | None) -> str | None:
    """Where a column names each row's model, keep the chosen one's rows. Returns what remains to be chosen."""
    if "model" not in keys or table.is_numeric(keys["model"]):
        keys.pop("model", None)
        return column
    models, codes = table.labels(keys["model"])
    chosen = [code for code, model in enumerate(models) if column is not None and model.casefold() == column.casefold()]
    if len(models) > 1 and not chosen:
        raise fault(f"there are forecasts of several models: {quoted_list(models)}. {CHOOSE_ONE}", column=keys["model"])
    if len(models) > 1:
        table.keep(codes == chosen[0])
    return None if chosen else column


def _choose_columns(table: Table, keys: dict[str, str], column: str | None) -> Outputs:
    others = [name for name in table.frame.columns if name not in keys.values()]
    # A forecast column that is empty or all text must be refused, not passed over for another.
    stated = [name for name in (*others, *table.empty_columns) if is_stated(name)]
    stated = [name for name in stated if plain(name) not in _OBSERVED or (name in others and table.is_numeric(name))]
    numeric = [name for name in others if table.is_numeric(name) and not is_bookkeeping(name)]
    if all(plain(name) in _OBSERVED for name in numeric):
        stated += [name for name in table.empty_columns if not (is_bookkeeping(name) or plain(name) in _OBSERVED)]
    outputs = choose_outputs(list(dict.fromkeys(numeric + stated)), column)
    used = set(outputs.names)
    ignored = [name for name in others if name not in used]
    for name in ignored:
        original = name.rpartition(" (column ")[0]
        if original in used and not table.frame[name].equals(table.frame[original]):
            raise fault("the file has two columns of this name.", column=original)
    if ignored:
        table.notes.append(f"Ignored the columns {quoted_list(ignored)}.")
    return outputs


def _is_chronos(table: Table) -> bool:
    """Chronos-2 repeats its median under "predictions"."""
    return {"predictions", "0.5"} <= set(table.frame.columns) and table.frame["predictions"].equals(table.frame["0.5"])


def _values(table: Table, name: str, rows: Rows) -> pl.Series:
    if name not in table.frame:
        return pl.repeat(np.nan, table.frame.height, eager=True)
    if not (column := table.frame[name]).dtype.is_numeric():
        raise rows.fault(table.first_fault(name), table.complaint(name), name)
    return column.cast(pl.Float64) if column.dtype.is_decimal() else column


def _layers(table: Table, keys: dict[str, str], outputs: Outputs, limits: Limits) -> tuple[Outputs, Integers | int]:
    """Where a column says which quantile or sample each row is: those outputs, and each row's index into them."""
    key = keys.get("quantile") or keys.get("sample")
    if key is None:
        return outputs, 0
    if len(outputs.names) > 1 or keys.keys() >= {"quantile", "sample"}:
        raise fault(f"with it, the file must have one column of values, not {quoted_list(outputs.names)}.", column=key)
    labels, codes = table.labels(key)
    limits.check_table(0, len(labels))
    if "sample" in keys:
        return Outputs(samples=[f"sample {label}" for label in labels]), codes
    samples = [label for label in labels if label.startswith("sample ")]
    point = next((label for label in labels if is_point_name(label)), None)
    outputs = Outputs(point, levels_of(sorted({*labels} - {point or "", *samples})), samples)
    return outputs, np.array([outputs.names.index(label) for label in labels])[codes]


def _horizons(table: Table, keys: dict[str, str], rows: Rows) -> Integers | int:
    """The horizon that each row is for."""
    horizons = rows.tasks.horizons
    if "horizon" not in keys:
        return horizons[-1]
    stated = whole_numbers(table, keys["horizon"], rows.tasks, rows.positions)
    if np.array_equal(stated, rows.leads) and np.ptp(stated):
        del keys["horizon"]  # It only repeats the lead.
        return horizons[-1]
    if not (known := np.isin(stated, horizons)).all():
        problem = f"{stated[known.argmin()]} is not one of this batch's horizons, which are {quoted_list(horizons)}."
        raise rows.fault(known.argmin(), problem, keys["horizon"])
    return stated


def _wanted_rows(table: Table, rows: Rows) -> np.ndarray:
    """A download pads tasks to one channel count, and forecasts of that padding are dropped."""
    if rows.channels[row := rows.channels.argmax()] >= rows.tasks.channels.max():
        count = counted(int(rows.tasks.channels[rows.positions[row]]), "channel")
        problem = f"is for channel {rows.channels[row]}, counting from 0, of its {count}."
        raise rows.fault(row, f"row {table.row_numbers[row]:,} {problem}", "channel")
    wanted: np.ndarray = rows.channels < rows.tasks.channels[rows.positions]
    if not wanted.all():
        table.notes.append(f"Ignored {counted(int((~wanted).sum()), 'row')} for channels that their tasks lack.")
    return wanted


def _place(
    contents: Contents, horizon: int, rows: Rows, chosen: np.ndarray, layers: Integers | int, values: list[pl.Series]
) -> None:
    """Put the `chosen` rows into a horizon's block. A series that has any must have each lead exactly once."""
    tasks, (block, given) = rows.tasks, contents.block(horizon)
    if (outside := chosen & ((rows.leads < 1) | (rows.leads > horizon))).any():
        problem = f"leads must run from 1 to {horizon}."
        if rows.leads[outside.argmax()] < 1 and plain(contents.keys["lead"]) != "lead":
            problem += " This row is for a step of the context, and only later steps are forecasts."
        raise rows.fault(outside.argmax(), problem, contents.keys["lead"])
    at = slice(None) if chosen.all() else chosen
    cells = ((layers * len(given) + tasks.first_rows[rows.positions] + rows.channels) * horizon + rows.leads - 1)[at]
    counts = np.bincount(cells, minlength=block.size // len(values)).reshape(-1, len(given), horizon)
    given[:] = counts.any(axis=(0, 2))
    if (wrong := (counts != 1) & given[:, None]).any():
        layer, series, lead = map(int, np.unravel_index(wrong.argmax(), wrong.shape))
        problem = f"the row is missing, and the task needs leads 1 to {horizon}."
        if count := counts[layer, series, lead]:
            problem = f"the lead is repeated: it has {count:,} rows."
        column = contents.outputs.names[layer] if len(counts) > 1 else None
        raise series_fault(tasks, series, problem, lead=lead + 1, column=column)
    for target, numbers in zip(block.reshape(len(values), -1), values, strict=True):
        target[cells] = numbers.to_numpy()[at]
