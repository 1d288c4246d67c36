"""Tables from which any range of leads is a sum of a few rows.

A cell's leads are summed in eights, those sums in eights, and so on up to the whole horizon. That adds a seventh to
the leads' own memory, and a range takes at most fourteen rows of each level. Prefix sums would do with two rows in all,
but by subtraction: one absurd forecast at lead 1 would wipe out the error of every later lead, and win.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.layout import ARMS, Cell, Layout
from stresscast_evaluator.scope import Part, Scope

# A table holds the sums of one horizon's cells, or under this key the total of every cell.
TOTALS = 0

_GROUP = 8


class Lookup(NamedTuple):
    """A figure's share in one table: `weights @ table[:, rows]` gives it for each arm."""

    table: int
    rows: Integers
    weights: Floats


class LeadSums:
    """Where the sums of a layout's cells lie in tables `[arm, row, column]`. A row is a cell, origin and sum."""

    def __init__(self, layout: Layout) -> None:
        self._first_rows: dict[int, dict[Cell, int]] = {table: {} for table in (TOTALS, *layout.horizons)}
        self.heights = dict.fromkeys(self._first_rows, 0)
        self._sum_counts = {TOTALS: 1} | {horizon: sum(_level_lengths(horizon)) for horizon in layout.horizons}
        for mechanism in layout.mechanisms:
            for horizon in mechanism.horizons:
                for table in (TOTALS, horizon):
                    self._first_rows[table][Cell(mechanism.name, horizon)] = self.heights[table]
                    self.heights[table] += len(mechanism.origins) * self._sum_counts[table]

    def build(self, table: int, read: Callable[[Cell], Floats], finish: Callable[[Cell, Floats], Floats]) -> Floats:
        """Sum each cell's `read(cell)[arm, origin, lead, column]`; `finish` may then change the columns."""
        pieces = []
        for cell in self._first_rows[table]:
            values = read(cell)
            sums = values.sum(axis=2, keepdims=True) if table == TOTALS else _grouped_sums(values)
            pieces.append(finish(cell, sums.reshape(len(ARMS), -1, sums.shape[-1])))
        return np.concatenate(pieces, axis=1)

    def lookups(self, scope: Scope) -> list[Lookup]:
        found: dict[int, tuple[list[int], list[float]]] = {}
        for part in scope.parts:
            table = TOTALS if part.blocks[0][:2] == (0, part.horizon) else part.horizon
            rows, weights = found.setdefault(table, ([], []))
            first_rows = self._origin_rows(table, part)
            for start, stop, weight in part.blocks:
                sums = [0] if table == TOTALS else _covering_sums(part.horizon, start, stop)
                rows += [first + position for first in first_rows for position in sums]
                weights += [weight / len(first_rows)] * (len(first_rows) * len(sums))
        return [Lookup(table, np.array(rows), np.array(weights)) for table, (rows, weights) in found.items()]

    def lead_rows(self, part: Part) -> Integers:
        """The rows `[origin, lead]` of a part's single leads in its horizon's table."""
        rows: Integers = np.add.outer(self._origin_rows(part.horizon, part), np.array(part.leads) - 1)
        return rows

    def _origin_rows(self, table: int, part: Part) -> list[int]:
        first, count = self._first_rows[table][part.cell], self._sum_counts[table]
        return [first + origin * count for origin in part.origins]


def _level_lengths(horizon: int) -> Iterator[int]:
    """How many sums each level has. Its last group may be short."""
    yield horizon
    while horizon > 1:
        horizon = -(-horizon // _GROUP)
        yield horizon


def _grouped_sums(values: Floats) -> Floats:
    levels = [values]
    while (length := levels[-1].shape[2]) > 1:
        levels.append(np.add.reduceat(levels[-1], np.arange(0, length, _GROUP), axis=2))
    return np.concatenate(levels, axis=2)


def _covering_sums(horizon: int, start: int, stop: int) -> list[int]:
    """The positions of the sums that make up leads `start + 1` to `stop`."""
    positions: list[int] = []
    first = 0
    for length in _level_lengths(horizon):
        # The groups that lie wholly inside the range are taken from the next level.
        above_start, above_stop = -(-start // _GROUP), -(-stop // _GROUP) if stop == length else stop // _GROUP
        if above_start >= above_stop or length == 1:
            break
        positions += range(first + start, first + above_start * _GROUP)
        positions += range(first + above_stop * _GROUP, first + stop)
        first, start, stop = first + length, above_start, above_stop
    return [*positions, *range(first + start, first + stop)]
