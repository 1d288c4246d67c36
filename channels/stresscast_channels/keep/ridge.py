"""One target's joint ridge at several leads, and its errors on held-out blocks for any set of sources.

All fits and held-out errors are functions of Gram matrices, so trying a set never goes back to the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from stresscast_channels.keep.windows import SOURCE_WINDOWS, Source, WindowMeans, own_windows
from stresscast_domain.arrays import Floats, Integers

BLOCKS = 8
_MAX_LEADS = 8


@dataclass(frozen=True, eq=False)
class Task:
    """What is forecast, and from how much of its own history."""

    target: int
    horizon: int
    lookback: int
    period: int | None
    filled: NDArray[np.bool_]  # [row], of the target
    penalties: Floats  # [channel]


def judged_leads(horizon: int) -> tuple[Integers, Floats]:
    """Leads from 1 to the horizon, closest at the start, and weights under which they stand for the mean over all."""
    every = np.arange(1, horizon + 1)
    spread = np.rint(1 + (horizon - 1) * np.linspace(0, 1, _MAX_LEADS) ** 2).astype(np.int64)
    leads = every if horizon <= _MAX_LEADS else np.unique(spread)
    return leads, np.array([np.interp(every, leads, one).mean() for one in np.eye(len(leads))])


class JointRidge:
    """A ridge for each lead. Its inputs are a constant, the target's own windows, and those of some of `sources`."""

    def __init__(self, task: Task, sources: Sequence[Source], training: WindowMeans) -> None:
        self._task, self._origins = task, training.origins
        self._leads, self.lead_weights = judged_leads(task.horizon)
        by_lead = [
            [
                *own_windows(task.target, task.lookback, task.period, lead),
                *(window for source in sources for window in source.windows(lead)),
                (task.target, lead - 1, lead),
            ]
            for lead in self._leads.tolist()
        ]
        # Most windows serve every lead, and are computed once.
        self._windows = list(dict.fromkeys(window for windows in by_lead for window in windows))
        rows = {window: row for row, window in enumerate(self._windows, 1)}
        self._rows = np.array([[0, *(rows[window] for window in windows)] for windows in by_lead])  # [lead, column]
        self._own = len(by_lead[0]) - SOURCE_WINDOWS * len(sources)
        self._penalty = np.diag([1e-6, *task.penalties[[channel for channel, _, _ in by_lead[0][:-1]]], 0])
        self._means, self._filled = training.of(self._windows), self._filled_at(training.origins)
        self._whole = self._gram(0, len(self._origins)) + self._penalty

    def held_out(self) -> "HeldOut":
        """Each block of origins is judged by a fit on those at least a horizon away from it."""
        origins, horizon = self._origins, self._task.horizon
        judging, fitting = [], []
        for start, stop in pairwise(len(origins) * block // BLOCKS for block in range(BLOCKS + 1)):
            first, last = np.searchsorted(origins, [origins[start] - horizon + 1, origins[stop - 1] + horizon])
            judging.append(self._gram(start, stop))
            fitting.append(self._whole - self._gram(first, last))
        return HeldOut(np.array(fitting), np.array(judging), self._own, self.lead_weights)

    def test_errors(self, test: WindowMeans, sets: Sequence[Sequence[int]]) -> tuple[Floats, NDArray[np.bool_]]:
        """Squared errors `[set, lead, origin]` with the sources at these places, and which of them are scored."""
        means, scored = test.of(self._windows), ~self._filled_at(test.origins)
        leads = np.arange(len(self._leads))[:, None]
        errors = []
        for places in sets:
            read = np.concatenate([np.arange(self._own), self._own + _columns(np.array(places, dtype=np.int64))])
            weights = np.zeros((len(leads), len(means)))
            fitted = np.linalg.solve(self._whole[:, read[:, None], read], self._whole[:, read, -1:])
            np.add.at(weights, (leads, self._rows[:, read]), fitted[..., 0])
            errors.append(np.square(weights @ means - means[self._rows[:, -1]]) * scored)
        return np.array(errors), scored

    def _filled_at(self, origins: Integers) -> NDArray[np.bool_]:
        return np.asarray(self._task.filled[self._leads[:, None] - 1 + origins])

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
