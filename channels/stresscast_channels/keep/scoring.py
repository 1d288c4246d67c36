"""Scores a set of sources on the test rows, with a ridge for every lead, and gives its gain an interval."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from stresscast_channels.keep.ridge import NO_ERROR, Task
from stresscast_channels.keep.windows import Source, Window, WindowMeans
from stresscast_channels.measures.estimates import TIME_BLOCKS, pooled_gain
from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.study import Estimate

# Errors are summed over so many runs of test origins, which any number of blocks divides about evenly.
_RUNS = 120
_LEADS_AT_ONCE = 32
_FEWEST_BLOCKS = 3
# In logs. If one block holds all of an error, the interval has no end of its own.
_WIDEST_REACH = 10


def score(task: Task, sources: Sequence[Source], training: WindowMeans, test: WindowMeans) -> Floats:
    """`[lead, run]`: each run of test origins' share of that lead's MSE. Filled labels are not fitted or scored."""
    groups: dict[tuple[Window, ...], list[int]] = defaultdict(list)
    for lead in range(1, task.horizon + 1):
        groups[tuple(task.windows(sources, lead))].append(lead)
    held = next(iter(groups))
    inputs, test_inputs, penalty = training.of(held), test.of(held), np.diag(task.penalties_of(held))
    gram = inputs @ inputs.T
    runs = np.unique(np.arange(_RUNS) * len(test.origins) // _RUNS)
    shares = np.empty((task.horizon, len(runs)))
    for windows, group in groups.items():
        # Most windows serve every lead, so only those that differ from the last group's are computed.
        if rows := [row for row, (new, old) in enumerate(zip(windows, held, strict=True), 1) if new != old]:
            changed, held = [windows[row - 1] for row in rows], windows
            inputs[rows], test_inputs[rows] = training.of(changed)[1:], test.of(changed)[1:]
            gram[rows] = inputs[rows] @ inputs.T
            gram[:, rows] = gram[rows].T
        for start in range(0, len(group), _LEADS_AT_ONCE):
            leads = np.array(group[start : start + _LEADS_AT_ONCE])
            errors = _fit(task, leads, training.origins, inputs, gram + penalty) @ test_inputs
            labels, filled = task.labels(leads, test.origins)
            errors -= labels
            errors[filled] = 0
            counts = np.maximum(len(test.origins) - np.count_nonzero(filled, axis=1), 1)
            shares[leads - 1] = np.add.reduceat(np.square(errors, out=errors), runs, axis=1) / counts[:, None]
    return shares


def _fit(task: Task, leads: Integers, origins: Integers, inputs: Floats, gram: Floats) -> Floats:
    """Weights `[lead, column]`. `gram` is over all origins, with the penalty."""
    labels, filled = task.labels(leads, origins)
    if not filled.any():
        return np.asarray(np.linalg.solve(gram, inputs @ labels.T).T)
    grams = np.array([gram - gone @ gone.T for gone in (inputs[:, one] for one in filled)])
    return np.asarray(np.linalg.solve(grams, (np.where(filled, 0, labels) @ inputs.T)[..., None])[..., 0])


def gain_between(before: Floats, after: Floats, rows: int, horizon: int) -> Estimate:
    """From errors `[run]` over so many test rows: a jackknife t interval for the log of their ratio."""
    if min(before.sum(), after.sum()) < NO_ERROR or np.array_equal(before, after):
        return Estimate(*[pooled_gain(before, after)] * 3)
    # Shorter blocks share their futures and are skewed, and either makes the interval too narrow.
    blocks = min(TIME_BLOCKS, max(_FEWEST_BLOCKS, rows // (4 * horizon + 8)))
    sums = np.add.reduceat([before, after], np.arange(blocks) * len(before) // blocks, axis=1)
    rest = np.maximum(sums.sum(axis=1, keepdims=True) - sums, NO_ERROR)
    reach = min(stdtrit(blocks - 1, 0.975) * np.log(rest[1] / rest[0]).std() * np.sqrt(blocks - 1), _WIDEST_REACH)
    ratios = after.sum() / before.sum() * np.exp([0, reach, -reach])
    return Estimate(*(100 * (1 - ratios)).tolist())
