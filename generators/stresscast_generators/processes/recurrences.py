"""Recurrences over time without a Python step per value.

Time is cut into about √T blocks of √T steps. One pass finds what each block does to any starting state, for all
blocks at once, and a second carries the state from block to block.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stresscast_domain.arrays import Floats, Integers


def in_blocks(values: NDArray[Any], fill: float) -> NDArray[Any]:
    """`[..., step]` as `[step in block, ..., block]`, padded with `fill` before the first step."""
    steps = values.shape[-1]
    size = math.isqrt(steps - 1) + 1
    padding = np.full((*values.shape[:-1], -steps % size), fill, values.dtype)
    blocks = np.concatenate([padding, values], axis=-1).reshape(*values.shape[:-1], -1, size)
    return np.moveaxis(blocks, -1, 0).copy()


def _from_blocks(blocks: NDArray[Any], steps: int) -> NDArray[Any]:
    return np.moveaxis(blocks, 0, -1).reshape(blocks.shape[1], -1)[:, -steps:]


def linear_recurrence(coefficients: Floats | float, inputs: Floats) -> Floats:
    """x[t] = coefficients[t] x[t-1] + inputs[t] from x[-1] = 0, on arrays `[path, step]`."""
    gains, sums = in_blocks(np.broadcast_to(coefficients, inputs.shape), 0), in_blocks(inputs, 0)
    for step in range(1, len(sums)):
        sums[step] += gains[step] * sums[step - 1]
        gains[step] *= gains[step - 1]
    starts = np.zeros_like(sums[0])
    for block in range(1, starts.shape[1]):
        starts[:, block] = gains[-1, :, block - 1] * starts[:, block - 1] + sums[-1, :, block - 1]
    gains *= starts
    sums += gains
    return _from_blocks(sums, inputs.shape[1])


def follow_states(successors: NDArray[np.int8]) -> Integers:
    """q[t] = successors[q[t-1], path, t] from q[-1] = 0, as `[path, step]`."""
    reached = in_blocks(successors, 0)
    for step in range(1, len(reached)):
        reached[step] = np.take_along_axis(reached[step], reached[step - 1], axis=0)
    starts: Integers = np.zeros(reached.shape[2:], np.int64)
    paths = np.arange(len(starts))
    for block in range(1, starts.shape[1]):
        starts[:, block] = reached[-1, starts[:, block - 1], paths, block - 1]
    states = np.take_along_axis(reached, starts[None, None], axis=1)[:, 0]
    return _from_blocks(states, successors.shape[-1]).astype(np.int64)
