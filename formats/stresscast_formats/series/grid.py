"""The regular steps on which times lie, and how well they fit them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stresscast_domain.arrays import Integers
from stresscast_domain.calendar import MONTH_SECONDS, Runs, open_runs, step_lasting, usual_seasons
from stresscast_formats.naming import DAY, SECOND

# The share of the data that a reading may average or move without asking.
SMALL_SHARE = 0.05
# Of two readings, one is clearly better if it invents or reorders this much less of the data.
CLEAR_MARGIN = 0.25
_WEEK, _MONTH = 7 * DAY, MONTH_SECONDS * SECOND


@dataclass(frozen=True, eq=False)
class Times:
    """One reading of when a table's rows were recorded."""

    columns: list[str]
    values: Integers  # as `Observations.times`
    dated: bool
    spelling: str = ""
    divided: str = ""  # the units, as NumPy names them, that further columns have divided
    unsure: np.ndarray | None = None  # the last column's numbers, if they could also be those of series
    clock: Integers | None = None  # what the file's clock showed, if the values are instants that run evenly

    @cached_property
    def count(self) -> int:
        """How many distinct times there are."""
        return len(np.unique(self.values))

    @cached_property
    def merit(self) -> float:
        """How many times it tells apart, less for each step that it would have to invent."""
        grid = find_grid(self.values, self.dated)
        return self.count * (1 - grid.skipped) ** 2 if grid.length else self.count / 2


@dataclass(frozen=True, eq=False)
class Grid:
    slots: Integers  # [row], the step that each falls in, from 0
    length: int = 0  # of a step, in the unit of the times. 0 if they are uneven, and each then counts as one step.
    cycle: int = 1  # the steps in a week or a day, of which the file has only those in `open`
    open: Integers | None = None

    @property
    def skipped(self) -> float:
        """The share of steps that have no row. Uneven times count as the worst fit."""
        return 1 - len(np.unique(self.slots)) / (self.slots.max() + 1) if self.length else 1

    def times(self, first: int, slots: Integers) -> Integers:
        """When these steps fall, if step 0 is at `first`."""
        if self.open is not None:
            slots = slots // len(self.open) * self.cycle + self.open[slots % len(self.open)]
        elapsed = slots * self.length
        return first + (elapsed // DAY * DAY if self.length % _MONTH == 0 else elapsed)

    def step(self, times: Integers) -> tuple[str, int | None]:
        """The step between dates, and how many rows make its usual season, if that is a whole number."""
        step = step_lasting(self.length)
        whole = DAY % self.length == 0 or step in ("1w", "1mo", "2mo", "3mo", "4mo", "6mo")
        period = int(usual_seasons(step)[0]) if whole else 1
        if self.open is not None:
            period = len(np.unique(self.open % period))
            if step == "1d" and len(self.open) == 5 and np.is_busday(times.astype("M8[us]").astype("M8[D]")).all():
                step = "1bd"
        return step, period if period > 1 else None

    def open_steps(self, first: int, start: np.datetime64) -> Runs:
        """The steps of a week that occur, for a calendar from `start`. None are listed if all do."""
        if self.open is None:
            return ()
        week = np.arange(len(self.open) * _WEEK // (self.cycle * self.length))
        return open_runs(self.times(first, week).astype("M8[us]"), start, self.length)


def find_grid(times: Integers, dated: bool) -> Grid:
    """Find the step of these times, and each one's row."""
    distinct, rows = np.unique(times, return_inverse=True)
    if not len(gaps := np.diff(distinct)):
        return Grid(rows)
    lengths, counts = np.unique(gaps, return_counts=True)
    length = int(lengths[counts.argmax()])
    length = length if (gaps % length == 0).mean() > 0.9 else int(np.median(gaps))
    # A tenth of a step allows for a logger's jitter and for days of 23 hours. Months differ by more.
    slack = 0.1
    if dated and (length >= 365 * DAY or (length >= 28 * DAY and (gaps % length).any())):
        length, slack = round(length / _MONTH) * _MONTH, 0.25
    steps = (distinct - distinct[np.abs(gaps - length).argmin()]) / length
    if (np.abs(steps - np.rint(steps)) > slack).mean() > SMALL_SHARE:
        return Grid(rows)
    # A row between two steps goes to the later one, so that no value is moved back in time.
    slots = (np.ceil(steps - slack) - np.ceil(steps[0] - slack)).astype(np.int64)
    cycle, open = 1, None
    # Steps of the week or the day that never occur, such as weekends and nights, are closed and not missing.
    for count in (whole // length for whole in (_WEEK, DAY) if dated and whole % length == 0):
        phases = np.unique(slots % count)
        if open is None and len(phases) <= 0.9 * count and len(slots) >= 2.5 * len(phases):
            cycle, open, slots = count, phases, slots // count * len(phases) + phases.searchsorted(slots % count)
    jumps = np.diff(slots)
    if (jumps <= 1).mean() < 0.5 or jumps[jumps <= longest_gap(len(slots))].sum() > 2 * len(slots):
        return Grid(rows)
    return Grid(slots[rows], length, cycle, open)


def longest_gap(rows: int) -> float:
    """The most steps that a gap may span and still be filled."""
    return max(24, SMALL_SHARE * rows)


def reordered(times: Integers) -> float:
    """The share of neighbouring times that sorting would bring together. A reversed file counts as ordered."""
    first_rows = np.unique(times, return_index=True)[1]
    return float((np.abs(np.diff(first_rows.argsort().argsort())) != 1).sum() / max(len(first_rows) - 1, 1))


def doubt(times: Integers, dated: bool) -> float:
    """How much of the data these times would invent or reorder, as a sum of two shares."""
    return find_grid(times, dated).skipped + reordered(times)
