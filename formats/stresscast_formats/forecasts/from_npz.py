"""Forecasts as NumPy arrays whose axes are `[task, lead]` or `[task, lead, channel]`, beside an array of ids."""

import re
from collections import defaultdict

import numpy as np

from stresscast_domain.arrays import Tasks
from stresscast_domain.forecast import as_level
from stresscast_formats import npz
from stresscast_formats.forecasts.assembly import Contents, position_of
from stresscast_formats.forecasts.names import choose_outputs, levels_of
from stresscast_formats.limits import MAX_COLUMNS, Limits
from stresscast_formats.messages import fault, listed
from stresscast_formats.naming import ID_NAMES, plain

# The numbers that a download holds, in case it comes back with forecasts added.
_DOWNLOADED = ("context", "channels", "horizon", "horizons", "group", "history", "start", "step", "seasons")


def read_npz(data: bytes, tasks: Tasks, limits: Limits, column: str | None) -> Contents:
    """The forecasts in an npz file. `column` picks one of several models."""
    arrays = npz.read_arrays(data, limits)
    id_name = next((name for name, array in arrays.items() if plain(name) in ID_NAMES and array.size), None)
    if id_name is None:
        problem = f"the file has no task ids, only {listed(arrays)}. Write it with numpy.savez(id=..., point=...)."
        raise fault(problem, column="id")
    ids = np.atleast_1d(arrays.pop(id_name))
    # One more id than there are tasks is enough to find the unknown or repeated one.
    positions = np.array([position_of(tasks, task) for task in npz.as_texts(id_name, ids[: len(tasks.ids) + 1])])
    ignored = {name for name, array in arrays.items() if array.dtype.kind in "US" or name in _DOWNLOADED}
    by_horizon = _split_outputs({name: array for name, array in arrays.items() if name not in ignored}, tasks)
    outputs = choose_outputs(list(by_horizon[max(by_horizon, key=lambda horizon: horizon or np.inf)]), column)
    contents, order = Contents(tasks, limits, outputs, {"id": id_name}), np.argsort(positions)
    for suffix, named in by_horizon.items():
        if absent := [name for name in outputs.names if name not in named]:
            raise fault(f"horizon {suffix} lacks it, though the longest has it.", column=absent[0])
        horizon = _leads(tasks, named[first := outputs.names[0]].shape, len(ids), suffix, first)
        for position in positions:
            contents.claim(position, horizon, first)
        values, given = contents.block(horizon)
        for output, name in zip(values, outputs.names, strict=True):
            _leads(tasks, named[name].shape, len(ids), horizon, name)
            output[given] = npz.by_series(npz.as_floats(name, named[name][order]), tasks.channels[positions[order]])
        ignored |= named.keys() - outputs.names
    contents.notes += [f"Ignored the arrays {listed(sorted(ignored))}."] if ignored else []
    return contents


def _split_outputs(arrays: npz.Arrays, tasks: Tasks) -> dict[int | None, npz.Arrays]:
    """An array for each output, by the horizon after the name's "@". Quantiles and samples are taken apart."""
    levels = next((npz.as_floats(key, arrays.pop(key)) for key in ("levels", "quantile_levels") if key in arrays), None)
    by_horizon: dict[int | None, npz.Arrays] = defaultdict(dict)
    for full_name, array in arrays.items():
        if len(by_horizon) > len(tasks.horizons) or sum(map(len, by_horizon.values())) > MAX_COLUMNS:
            raise fault(f"the file has arrays for more than the batch's {len(tasks.horizons)} horizons, or too many.")
        suffixed = re.fullmatch(r"(.+)@(\d{1,9})", full_name)
        name, named = (suffixed[1], by_horizon[int(suffixed[2])]) if suffixed else (full_name, by_horizon[None])
        if plain(name) == "quantiles":
            if levels is None or levels.ndim != 1 or levels.size > MAX_COLUMNS or array.shape[-1:] != levels.shape:
                raise fault(f"its shape is {array.shape}, and its last axis must match an array 'levels'.", column=name)
            labels = [f"quantile {as_level(level)}" for level in levels]
            if len(levels_of(labels)) < len(labels):
                raise fault("a level is repeated.", column="levels")
            named.update(zip(labels, np.moveaxis(array, -1, 0), strict=True))
        elif plain(name) == "samples":
            if array.ndim < 3 or array.shape[1] > MAX_COLUMNS:
                raise fault(f"its shape is {array.shape}, and its axes must be [task, sample, lead].", column=name)
            named.update((f"sample {at}", array[:, at]) for at in range(array.shape[1]))
        else:
            named[name] = array
    return by_horizon or {None: {}}


def _leads(tasks: Tasks, shape: tuple[int, ...], count: int, horizon: int | None, name: str) -> int:
    """The number of leads of an array that has the right shape."""
    channels = int(tasks.channels.max())
    expected = (count, horizon or tasks.horizons[-1], channels)[: 2 if channels == 1 else 3]
    has_axes = len(shape) > 1 and shape[0] == count and shape[2:] in (expected[2:], (channels,))
    if not has_axes or horizon not in (None, shape[1]):
        axes = "[task, lead]" if channels == 1 else "[task, lead, channel]"
        raise fault(f"its shape is {shape}, but must be {expected}, that is {axes}.", column=name)
    return shape[1]
