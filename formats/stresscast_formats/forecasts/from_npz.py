"""Forecasts as NumPy arrays whose axes are `[task, lead]` or `[task, lead, channel]`, beside an array of ids."""

import re
from collections import defaultdict
from typing import IO, Any, NamedTuple

import numpy as np

from stresscast_domain.arrays import Floats, Integers, Tasks
from stresscast_domain.forecast import as_level
from stresscast_formats import npz
from stresscast_formats.forecasts.assembly import Contents, position_of
from stresscast_formats.forecasts.names import choose_outputs, levels_of
from stresscast_formats.limits import MAX_COLUMNS, Limits
from stresscast_formats.messages import fault, quoted_list
from stresscast_formats.naming import ID_NAMES, plain

# The numbers that a download holds, in case it comes back with forecasts added.
_DOWNLOADED = ("context", "channels", "horizon", "horizons", "group", "history", "start", "step", "seasons")


class _Output(NamedTuple):
    """A stored array, or one quantile or sample of it."""

    array: npz.StoredArray
    shape: tuple[int, ...]
    index: Any = ...


def read_npz(
    file: IO[bytes], tasks: Tasks, limits: Limits, column: str | None = None, *, among_others: bool = False
) -> Contents:
    """The forecasts in an npz file, which is never in memory as a whole.

    `column` picks one of several models. With `among_others`, ids that are not those of `tasks` are passed over.
    """
    arrays = npz.list_arrays(file, limits)
    id_name = next((name for name, array in arrays.items() if plain(name) in ID_NAMES and all(array.shape)), None)
    if id_name is None:
        problem = f"the file has no task ids, only {quoted_list(arrays)}. Write it with numpy.savez(id=..., point=...)."
        raise fault(problem, column="id")
    ids = np.atleast_1d(arrays.pop(id_name).read(limits))
    if among_others:
        positions = np.array([tasks.positions.get(task, -1) for task in npz.as_texts(id_name, ids)])
    else:
        # One more id than there are tasks is enough to find the unknown or repeated one.
        positions = np.array([position_of(tasks, task) for task in npz.as_texts(id_name, ids[: len(tasks.ids) + 1])])
    ignored = {name for name, array in arrays.items() if array.dtype.kind in "US" or name in _DOWNLOADED}
    by_horizon = _split_outputs({name: array for name, array in arrays.items() if name not in ignored}, tasks, limits)
    outputs = choose_outputs(list(by_horizon[max(by_horizon, key=lambda horizon: horizon or np.inf)]), column)
    contents = Contents(tasks, limits, outputs, {"id": id_name})
    targets: dict[npz.StoredArray, list[tuple[str, Any, Floats]]] = defaultdict(list)
    for suffix, named in by_horizon.items():
        if absent := [name for name in outputs.names if name not in named]:
            raise fault(f"horizon {suffix} lacks it, though the longest has it.", column=absent[0])
        shape = named[first := outputs.names[0]].shape
        channels = shape[2] if among_others and shape[2:] else int(tasks.channels.max())
        horizon = _leads(tasks, shape, len(ids), channels, suffix, first)
        for position in positions[positions >= 0].tolist():
            contents.claim(position, horizon, first)
        for target, name in zip(contents.block(horizon).values, outputs.names, strict=True):
            _leads(tasks, named[name].shape, len(ids), channels, horizon, name)
            targets[named[name].array].append((name, named[name].index, target))
        ignored |= named.keys() - outputs.names
    for array, own in targets.items():
        for place, block in array.blocks(limits):
            known = positions[place] >= 0
            block, held = block if known.all() else block[known], positions[place][known]
            rows = _rows_of(tasks, held)
            for name, index, target in own:
                target[rows] = npz.by_series(npz.as_floats(name, block[index]), tasks.channels[held])
    contents.notes += [f"Ignored the arrays {quoted_list(sorted(ignored))}."] if ignored else []
    return contents


def _rows_of(tasks: Tasks, positions: Integers) -> Integers:
    channels = np.arange(tasks.channels.max())
    return np.asarray((tasks.first_rows[positions, None] + channels)[channels < tasks.channels[positions, None]])


def _split_outputs(
    arrays: dict[str, npz.StoredArray], tasks: Tasks, limits: Limits
) -> dict[int | None, dict[str, _Output]]:
    """Each output, by the horizon after the name's "@". Quantiles and samples are taken apart."""
    key = next((key for key in ("levels", "quantile_levels") if key in arrays), None)
    levels = npz.as_floats(key, arrays.pop(key).read(limits)) if key else None
    by_horizon: dict[int | None, dict[str, _Output]] = defaultdict(dict)
    for full_name, array in arrays.items():
        if len(by_horizon) > len(tasks.horizons) or sum(map(len, by_horizon.values())) > MAX_COLUMNS:
            raise fault(f"the file has arrays for more than the batch's {len(tasks.horizons)} horizons, or too many.")
        suffixed, shape = re.fullmatch(r"(.+)@(\d{1,9})", full_name), array.shape
        name, named = (suffixed[1], by_horizon[int(suffixed[2])]) if suffixed else (full_name, by_horizon[None])
        if plain(name) == "quantiles":
            if levels is None or levels.ndim != 1 or levels.size > MAX_COLUMNS or shape[-1:] != levels.shape:
                raise fault(f"its shape is {shape}, and its last axis must match an array 'levels'.", column=name)
            labels = [f"quantile {as_level(level)}" for level in levels]
            if len(levels_of(labels)) < len(labels):
                raise fault("a level is repeated.", column="levels")
            named |= {label: _Output(array, shape[:-1], np.s_[..., at]) for at, label in enumerate(labels)}
        elif plain(name) == "samples":
            if len(shape) < 3 or shape[1] > MAX_COLUMNS:
                raise fault(f"its shape is {shape}, and its axes must be [task, sample, lead].", column=name)
            named |= {f"sample {at}": _Output(array, (shape[0], *shape[2:]), np.s_[:, at]) for at in range(shape[1])}
        else:
            named[name] = _Output(array, shape)
    return by_horizon or {None: {}}


def _leads(tasks: Tasks, shape: tuple[int, ...], count: int, channels: int, horizon: int | None, name: str) -> int:
    """The number of leads of an array that has the right shape."""
    expected = (count, horizon or tasks.horizons[-1], channels)[: 2 if channels == 1 else 3]
    has_axes = len(shape) > 1 and shape[0] == count and shape[2:] in (expected[2:], (channels,))
    if not has_axes or horizon not in (None, shape[1]):
        axes = "[task, lead]" if channels == 1 else "[task, lead, channel]"
        raise fault(f"its shape is {shape}, but must be {expected}, that is {axes}.", column=name)
    return shape[1]
