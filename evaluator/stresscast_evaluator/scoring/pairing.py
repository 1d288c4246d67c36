"""Where a batch's series stand in the layout's order, which is the order of its scores."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from stresscast_domain.arrays import Floats, Integers, Truth
from stresscast_domain.layout import ARMS, Cell, Layout, MechanismLayout
from stresscast_evaluator.scoring.losses import MIN_VARIANCE, Loss


@dataclass(frozen=True, eq=False)
class PairedTruth:
    """One mechanism's series, ordered by arm, replicate, origin and channel."""

    mechanism: MechanismLayout
    rows: Integers  # [series], into the truth's and the forecasts' arrays
    level: Floats  # [series, 1]
    inverse_scale: Floats  # [series, 1]
    variance: Floats  # [series, lead], at least MIN_VARIANCE
    risk: Floats  # [task, lead]

    def cells(self, by_task: Floats, horizons: Iterable[int], whole_path: bool) -> Iterator[tuple[Cell, Floats]]:
        """Views `[arm, replicate, origin, lead]` of scores `[task, lead]`. `whole_path` repeats each last lead."""
        values = by_task.reshape(len(ARMS), len(self.mechanism.replicates), len(self.mechanism.origins), -1)
        for horizon in horizons:
            view = values[..., :horizon]
            yield (
                Cell(self.mechanism.name, horizon),
                np.broadcast_to(view[..., -1:], view.shape) if whole_path else view,
            )


def pair_truth(truth: Truth, layout: Layout) -> Iterator[PairedTruth]:
    first_rows = np.cumsum(truth.channels) - truth.channels
    positions: dict[tuple[str, str, int, int], int] = dict(zip(truth.keys, range(len(truth.keys)), strict=True))
    for mechanism in layout.mechanisms:
        keys = product((mechanism.name,), ARMS, mechanism.replicates, mechanism.origins)
        tasks = np.fromiter(map(positions.__getitem__, keys), np.int64)
        rows = np.add.outer(first_rows[tasks], np.arange(mechanism.channels)).ravel()
        variance = np.asarray(truth.variance[rows], dtype=np.float64)
        # Every submission's environmental risk is a view of this.
        risk = np.asarray(channel_means(variance, mechanism.channels), dtype=np.float64)
        risk.flags.writeable = False
        floored = variance if variance.min() >= MIN_VARIANCE else np.maximum(variance, MIN_VARIANCE)
        yield PairedTruth(mechanism, rows, truth.level[rows, None], 1 / truth.scale[rows, None], floored, risk)


def channel_means(values: Loss, channels: int) -> Loss:
    """`[series, lead]` to `[task, lead]`."""
    return values if channels == 1 else values.reshape(-1, channels, values.shape[-1]).mean(axis=1)
