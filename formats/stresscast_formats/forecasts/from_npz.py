"""Forecasts as NumPy arrays whose axes are `[task, lead]` or `[task, lead, channel]`, beside an array of ids."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from stresscast_domain.arrays import Integers, Tasks
from stresscast_domain.forecast import as_level
from stresscast_formats import npz
from stresscast_formats.forecasts.assembly import Block, Contents, add_block, position_of, wrong_length
from stresscast_formats.forecasts.names import choose_outputs, levels_of
from stresscast_formats.limits import MAX_COLUMNS, Limits
from stresscast_formats.messages import fault, listed
from stresscast_formats.naming import ID_NAMES, plain

_LEVEL_NAMES = ("levels", "quantile_levels")
# What a download holds besides ids, in case it comes back with forecasts added.
_DOWNLOADED = (
    "context",
    "channels",
    "horizon",
    "horizons",
    "group",
    "history",
    "start",
    "path_start",
    "step",
    "seasons",
)


class _Part(NamedTuple):
    """One output, as a part of an array that is not yet read."""

    array: str
    where: Any  # an index into the array
    shape: tuple[int, ...]


def read_npz(data: bytes, tasks: Tasks, limits: Limits, column: str | None) -> Contents:
    arrays = npz.list_arrays(data, limits)
    id_name = next((name for name in arrays if plain(name) in ID_NAMES), None)
    if id_name is None:
        problem = f"the file has no task ids, only {listed(arrays)}. Write it with numpy.savez(id=..., point=...)."
        raise fault(problem, column="id")
    order = _order(tasks, arrays.pop(id_name).read(limits), id_name)
    ignored = {name for name, array in arrays.items() if array.dtype.kind in "US" or name in _DOWNLOADED}
    numbers = {name: array for name, array in arrays.items() if name not in ignored}

    by_horizon = _split_outputs(numbers, len(tasks.horizons), limits)
    outputs = choose_outputs(list(by_horizon[max(by_horizon, key=lambda horizon: horizon or np.inf)]), column)
    blocks: dict[int, Block] = {}
    # Only one array is held at a time, in its own type.
    read = lru_cache(maxsize=1)(lambda name: numbers[name].read(limits))
    for suffix, named in by_horizon.items():
        if absent := [name for name in outputs.names if name not in named]:
            raise fault(f"horizon {suffix} lacks it, though the longest has it.", column=absent[0])
        horizon = _horizon(tasks, named[outputs.names[0]], len(order), outputs.names[0])
        if horizon in blocks or suffix not in (None, horizon):
            raise fault(f"the arrays for horizon {suffix} have {horizon} leads, or repeat others.", lead=horizon)
        block = add_block(blocks, horizon, tasks, outputs, limits)
        block.given[:] = True
        for index, name in enumerate(outputs.names):
            if _horizon(tasks, named[name], len(order), name) != horizon:
                raise fault(
                    f"its shape is {named[name].shape}, but '{outputs.names[0]}' has {horizon} leads.", column=name
                )
            array, where, _ = named[name]
            block.values[index] = npz.by_series(npz.as_floats(array, read(array)[where][order]), tasks.channels)
        ignored |= named.keys() - outputs.names
    return Contents(
        outputs, blocks, {"id": id_name}, [f"Ignored the arrays {listed(sorted(ignored))}."] if ignored else []
    )


def _order(tasks: Tasks, array: np.ndarray, name: str) -> Integers:
    """The file's row for each task."""
    order = np.full(len(tasks.ids), -1)
    # One more id than there are tasks is enough to find the unknown or repeated one.
    for row, task in enumerate(npz.as_texts(name, np.atleast_1d(array)[: len(order) + 1])):
        position = position_of(tasks, task)
        if order[position] >= 0:
            raise fault("the task is repeated.", task=task, lead=1, column=name)
        order[position] = row
    if (absent := np.flatnonzero(order < 0)).size:
        problem = f"the forecast is missing. The file lacks {len(absent):,} of the {len(order):,} tasks."
        raise fault(problem, task=tasks.ids[absent[0]], lead=1)
    return order


def _split_outputs(arrays: dict[str, npz.Member], horizons: int, limits: Limits) -> dict[int | None, dict[str, _Part]]:
    """One part per output, by the horizon after the name's "@". Quantiles and samples are taken apart."""
    levels = next((npz.as_floats(name, arrays.pop(name).read(limits)) for name in _LEVEL_NAMES if name in arrays), None)
    by_horizon: dict[int | None, dict[str, _Part]] = defaultdict(dict)
    for full_name, array in arrays.items():
        if len(by_horizon) > horizons or sum(map(len, by_horizon.values())) > MAX_COLUMNS:
            raise fault(f"the file has arrays for more than the batch's {horizons} horizons, or too many.")
        suffixed = re.fullmatch(r"(.+)@(\d{1,9})", full_name)
        name, named = (suffixed[1], by_horizon[int(suffixed[2])]) if suffixed else (full_name, by_horizon[None])
        if plain(name) == "quantiles":
            if levels is None or levels.ndim != 1 or levels.size > MAX_COLUMNS or array.shape[-1:] != levels.shape:
                raise fault(f"its shape is {array.shape}, and its last axis must match an array 'levels'.", column=name)
            labels = [f"quantile {as_level(level)}" for level in levels]
            if len(levels_of(labels)) < len(labels):
                raise fault("a level is repeated.", column="levels")
            named.update((label, _Part(full_name, np.s_[..., at], array.shape[:-1])) for at, label in enumerate(labels))
        elif plain(name) == "samples":
            if len(array.shape) < 3 or array.shape[1] > MAX_COLUMNS:
                raise fault(f"its shape is {array.shape}, and its axes must be [task, sample, lead].", column=name)
            shape = array.shape[:1] + array.shape[2:]
            named.update((f"sample {at}", _Part(full_name, np.s_[:, at], shape)) for at in range(array.shape[1]))
        else:
            named[name] = _Part(full_name, ..., array.shape)
    return by_horizon or {None: {}}


def _horizon(tasks: Tasks, array: _Part, count: int, name: str) -> int:
    """The number of leads of an array that has the right shape."""
    channels = int(tasks.channels.max())
    expected = (count, tasks.horizons[-1], channels)[: 2 if channels == 1 else 3]
    if len(array.shape) < 2 or array.shape[0] != count or array.shape[2:] not in (expected[2:], (channels,)):
        axes = "[task, lead]" if channels == 1 else "[task, lead, channel]"
        raise fault(f"its shape is {array.shape}, but must be {expected}, that is {axes}.", column=name)
    if array.shape[1] not in tasks.horizons:
        raise wrong_length(tasks, tasks.ids[0], array.shape[1], name)
    return int(array.shape[1])
