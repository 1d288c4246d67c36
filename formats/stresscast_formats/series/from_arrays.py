"""Series saved by NumPy."""

import numpy as np

from stresscast_domain.reading import ReadOptions
from stresscast_formats import npz
from stresscast_formats.limits import Limits
from stresscast_formats.messages import fault, quoted, quoted_list
from stresscast_formats.naming import unique_names
from stresscast_formats.series.observations import Observations


def from_arrays(arrays: npz.Arrays, options: ReadOptions, limits: Limits, notes: list[str]) -> Observations:
    """The series in an npz file's arrays."""
    limits.reserve(sum(20 * array.size for array in arrays.values()))
    stamps = [array for array in arrays.values() if array.dtype.kind == "M" and not np.isnat(array).any()]
    arrays = {name: array for name, array in arrays.items() if array.dtype.kind != "M"}
    numbers = {name: array for name, array in arrays.items() if array.dtype.kind in "fiu" and array.ndim > 0}
    blocks = [name for name, array in numbers.items() if array.ndim > 1]
    name = "data" if "data" in numbers else blocks[0] if len(blocks) == 1 else None
    if name is None:
        if blocks or len({len(array) for array in numbers.values()}) != 1:
            raise fault(
                f"the file has the arrays {quoted_list(arrays)}. Name the series 'data', with axes [row, channel]."
            )
        values, names = np.column_stack(list(numbers.values())), list(numbers)
        notes.append("Read each array as a channel.")
    else:
        values = numbers[name].reshape(-1, 1) if numbers[name].ndim == 1 else numbers[name]
        values = values.swapaxes(0, 1) if options.transpose else values
        if values.ndim > 3 or values.size == 0 or (len(values) < values.shape[1] and options.transpose is None):
            problem = (
                f"its shape is {values.shape}, but its axes must be [row, channel]. 'transpose' says which is which."
            )
            raise fault(problem, column=name)
        if values.ndim == 3:
            notes.append(f"Read {quoted(name)} as [row, sensor, feature] and took feature 0, the flow in PeMS.")
            values = values[..., 0]
        labels = next((key for key in ("names", "columns") if key in arrays), None)
        names = npz.as_texts(labels, arrays[labels]) if labels else [str(channel) for channel in range(values.shape[1])]
        if len(names) != values.shape[1]:
            raise fault(f"it has {len(names):,} names for {values.shape[1]:,} channels.", column=labels)
        if ignored := [key for key in arrays if key not in (name, labels)]:
            notes.append(f"Ignored the arrays {quoted_list(ignored)}.")
    limits.check_table(*values.shape)
    dated = len(stamps) == 1 and stamps[0].shape == (len(values),)
    times = stamps[0].astype("M8[us]").astype(np.int64) if dated else np.arange(len(values))
    return Observations(np.array(npz.as_floats("data", values)), unique_names(names), notes, limits, times, dated)
