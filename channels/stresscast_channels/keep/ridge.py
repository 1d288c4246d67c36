"""One target's joint ridge at several leads, and its errors on held-out blocks for any set of sources.

All fits and held-out errors are functions of Gram matrices, so trying a set never goes back to the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stresscast_channels.keep.windows import SOURCE_WINDOWS, Source, Window, WindowMeans, own_windows
from stresscast_domain.arrays import Floats, Integers

BLOCKS = 8
# A scaled error below this is rounding, and no source can lower it.
NO_ERROR = 1e-9
_SPREAD_LEADS = 8
# A source's effect ends or fades just after its lag, so the leads this far past it are judged too.
_PAST_LAG = (0, 1, 2, 5)


@dataclass(frozen=True, eq=False)
class Task:
    """What is forecast, and from how much of its own history."""

    target: int
    horizon: int
    lookback: int
    period: int | None
    values: Floats  # [row], of the target
    filled: NDArray[np.bool_]  # [row], of the target
    penalties: Floats  # [channel]

    def windows(self, sources: Sequence[Source], lead: int) -> list[Window]:
        """What the ridge reads at this lead, after a constant: the target's own windows, then each source's."""
        own = own_windows(self.target, self.lookback, self.period, lead)
        return own + [window for source in sources for window in source.windows(lead)]

    def penalties_of(self, windows: Sequence[Window]) -> list[float]:
        """For the constant, and for each of these windows."""
        return [1e-6, *self.penalties[[channel for channel, _, _ in windows]]]

    def labels(self, leads: Integers, origins: Integers) -> tuple[Floats, NDArray[np.bool_]]:
        """The target's values `[lead, origin]`, and which of them are filled."""
        values = _at_leads(self.values, leads, origins)
        return values, _at_leads(self.filled, leads, origins) if self.filled.any() else np.zeros(values.shape, bool)


def _at_leads(rows: NDArray[Any], leads: Integers, origins: Integers) -> NDArray[Any]:
    """`[lead, origin]`. Lead by lead, which is much faster than one gather through an index of this size."""
    taken = np.empty((len(leads), len(origins)), dtype=rows.dtype)
    for row, lead in zip(taken, leads.tolist(), strict=True):
        rows[lead - 1 :].take(origins, out=row, mode="wrap")  # The default mode copies `out`.
    return taken


def judged_leads(horizon: int, lags: Sequence[int]) -> tuple[Integers, Floats]:
    """Some leads, closest at the start and after each lag, and weights under which they stand for the mean over all."""
    leads = every = np.arange(1, horizon + 1)
    if horizon > _SPREAD_LEADS:
        spread = np.rint(1 + (horizon - 1) * np.linspace(0, 1, _SPREAD_LEADS) ** 2)
        leads = every[np.isin(every, [*spread, *(lag + past for lag in set(lags) for past in _PAST_LAG)])]
    return leads, np.array([np.interp(every, leads, one).mean() for one in np.eye(len(leads))])


class JointRidge:
    """A ridge for each judged lead, on the target's own windows and those of some of `sources`."""

    def __init__(self, task: Task, sources: Sequence[Source], training: WindowMeans) -> None:
        self._task, self._origins = task, training.origins
        leads, self._lead_weights = judged_leads(task.horizon, [source.lag for source in sources])
        by_lead = [[*task.windows(sources, lead), (task.target, lead - 1, lead)] for lead in leads.tolist()]
        # Most windows serve every lead, and are computed once.
        distinct = list(dict.fromkeys(window for windows in by_lead for window in windows))
        rows = {window: row for row, window in enumerate(distinct, 1)}
        self._rows = np.array([[0, *(rows[window] for window in windows)] for windows in by_lead])  # [lead, column]
        self._own = len(by_lead[0]) - SOURCE_WINDOWS * len(sources)
        self._penalty = np.diag([*task.penalties_of(by_lead[0][:-1]), 0])
        self._means, self._filled = training.of(distinct), task.labels(leads, training.origins)[1]

    def held_out(self) -> "HeldOut":
        """Each block of origins is judged by a fit on those at least a horizon away from it."""
        origins, horizon = self._origins, self._task.horizon
        judging, left_out = [], []
        for start, stop in pairwise(len(origins) * block // BLOCKS for block in range(BLOCKS + 1)):
            first, last = np.searchsorted(origins, [origins[start] - horizon + 1, origins[stop - 1] + horizon])
            judging.append(self._gram(start, stop))
            left_out.append(judging[-1] + self._gram(first, start) + self._gram(stop, last))
        fitting = sum(judging) + self._penalty - np.array(left_out)
        return HeldOut(fitting, np.array(judging), self._own, self._lead_weights)

    def _gram(self, start: int, stop: int) -> Floats:
        """`[lead, column, column]` over the origins at these positions whose label is not filled."""
        means, filled = self._means[:, start:stop], self._filled[:, start:stop]
        gram: Floats = (means @ means.T)[self._rows[:, :, None], self._rows[:, None]]
        for lead in np.flatnonzero(filled.any(axis=1)):
            gone = means[:, filled[lead]][self._rows[lead]]
            gram[lead] -= gone @ gone.T
        return gram


class HeldOut:
    """Gram matrices `[block, lead, column, column]`, whose first `own` columns are fitted once for all sets."""

    def __init__(self, fitting: Floats, judging: Floats, own: int, lead_weights: Floats) -> None:
        self._lead_weights = lead_weights
        counts = np.rint(judging[..., 0, 0])
        self._shares = (counts > 0) / np.maximum(counts.sum(axis=0), 1)
        through_own = np.linalg.solve(fitting[..., :own, :own], fitting[..., :own, own:])
        self._fitting = fitting[..., own:, own:] - fitting[..., own:, :own] @ through_own
        left = judging[..., own:] - judging[..., :own] @ through_own
        self._judging = left[..., own:, :] - through_own.swapaxes(-1, -2) @ left[..., :own, :]

    def errors(self, sets: Sequence[Sequence[int]]) -> Floats:
        """`[set, block]`: each block's share of the mean squared error, for equally large sets of sources' places."""
        read = _columns(np.array(sets, dtype=np.int64))
        square = np.s_[..., read[:, :, None], read[:, None]]
        weights = np.linalg.solve(self._fitting[square], self._fitting[..., read, -1:])
        change = (weights * (self._judging[square] @ weights - 2 * self._judging[..., read, -1:])).sum(axis=(-2, -1))
        errors = np.maximum(self._judging[..., -1, -1:] + change, 0) * self._shares[..., None]
        return np.asarray(self._lead_weights @ errors).T


def _columns(places: Integers) -> Integers:
    """The columns of the sources at `places[..., source]`, counted from the first source's."""
    columns = SOURCE_WINDOWS * places[..., None] + np.arange(SOURCE_WINDOWS)
    return columns.reshape(*places.shape[:-1], SOURCE_WINDOWS * places.shape[-1])
