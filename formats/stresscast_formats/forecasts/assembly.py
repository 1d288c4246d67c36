"""The checks that forecasts pass whatever file they came in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stresscast_domain.arrays import MAX_MAGNITUDE, Floats, Forecasts, Tasks
from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_domain.forecast import MAX_LEVELS, Forecast, Quantiles
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_domain.wording import counted
from stresscast_formats.limits import Limits
from stresscast_formats.messages import fault, quoted, quoted_list
from stresscast_formats.naming import series_owners


@dataclass(frozen=True)
class Outputs:
    """What a file gives for each lead, under the file's own names."""

    point: str | None = None
    quantiles: Mapping[float, str] = field(default_factory=dict)
    samples: Sequence[str] = ()

    def __post_init__(self) -> None:
        if len(self.quantiles) > MAX_LEVELS:
            raise TooLargeError(f"The file has {len(self.quantiles):,} quantile levels, and the limit is {MAX_LEVELS}.")
        if self.point is None and not self.samples and 0.5 not in self.quantiles:
            raise fault("the file has no point forecast. Add 'point', the 0.5 quantile or samples.", column="point")

    @cached_property
    def levels(self) -> tuple[float, ...]:
        """The quantiles' levels, ascending."""
        return tuple(sorted(self.quantiles))

    @cached_property
    def names(self) -> list[str]:
        """The order of a block's first axis."""
        point = [] if self.point is None else [self.point]
        return [*point, *(self.quantiles[level] for level in self.levels), *self.samples]

    def as_forecast(self, values: Floats) -> Forecast:
        """The forecast in a block's `values[output, series, lead]`, which are not copied."""
        first_quantile = int(self.point is not None)
        first_sample = first_quantile + len(self.levels)
        return Forecast(
            values[0] if first_quantile else None,
            Quantiles(self.levels, values[first_quantile:first_sample]),
            values[first_sample:].swapaxes(0, 1) if self.samples else None,
        )


class HorizonValues(NamedTuple):
    """The forecasts made for one horizon."""

    values: Floats  # [output, series, lead]
    given: NDArray[np.bool_]  # [series]


@dataclass(eq=False)
class Contents:
    """What a reader finds in a file."""

    tasks: Tasks
    limits: Limits
    outputs: Outputs
    keys: dict[str, str]  # role -> the column that played it
    notes: list[str] = field(default_factory=list)
    blocks: dict[int, HorizonValues] = field(default_factory=dict)
    model: str | None = None
    protocol: ModelProtocol | None = None
    point: PointKind | None = None

    def block(self, horizon: int) -> HorizonValues:
        """A horizon's block. A new one counts in full, since the longest fills in what a file omits."""
        if horizon not in self.blocks:
            series, count, samples = len(self.tasks.values), len(self.outputs.names), len(self.outputs.samples)
            self.limits.check_cells(count * series * (horizon + sum(self.blocks)))
            # Samples are copied to be sorted into deciles, and a reader holds about two more outputs as it works.
            self.limits.reserve(8 * series * horizon * (count + 2 + (samples + 40 if samples else 0)))
            self.blocks[horizon] = HorizonValues(np.zeros((count, series, horizon)), np.zeros(series, dtype=bool))
        return self.blocks[horizon]

    def claim(self, position: int, horizon: int, name: str) -> Floats:
        """The place `[output, channel, lead]` for one task, whose first array is `name` and has `horizon` leads."""
        tasks, task = self.tasks, self.tasks.ids[position]
        if horizon not in tasks.horizons:
            problem = f"it has {counted(horizon, 'lead')}, and this batch's horizons are {quoted_list(tasks.horizons)}."
            raise fault(problem, task=task, lead=min(horizon, tasks.horizons[-1]) + 1, column=name)
        values, given = self.block(horizon)
        rows = slice(tasks.first_rows[position], tasks.first_rows[position] + tasks.channels[position])
        if given[rows.start]:
            raise fault(f"the task is repeated at horizon {horizon}.", task=task, lead=1)
        given[rows] = True
        return values[:, rows]


def position_of(tasks: Tasks, name: str) -> int:
    """The position of the task that a file names, in any case and with any padding."""
    position = tasks.positions.get(name)
    if position is None and (position := tasks.positions.get(name.strip().lower())) is None:
        raise fault(f"this batch has no such task. Its ids look like {quoted(tasks.ids[0])}.", task=name)
    return position


def series_fault(
    tasks: Tasks, series: int, problem: str, *, lead: int | None = None, column: str | None = None
) -> InvalidInputError:
    """The error for a problem in one row of the batch, which names its task and channel."""
    positions, channels = series_owners(tasks)
    if tasks.channels[positions[series]] > 1:
        problem = f"in channel {channels[series]} (counting from 0), {problem}"
    return fault(problem, task=tasks.ids[positions[series]], lead=lead, column=column)


def assemble(contents: Contents) -> Forecasts:
    """Check a file's forecasts, and fill in what it leaves out of a shorter horizon from the longest.

    A series whose context has a gap may be left out or have no finite forecast. It is then NaN throughout.
    """
    tasks, outputs, drawn = contents.tasks, contents.outputs, counted(len(contents.outputs.samples), "sample")
    if outputs.point is None and outputs.samples:
        contents.notes.append(f"The point forecast is the mean of {drawn}.")
    elif outputs.point is None:
        contents.notes.append("There is no point forecast, so the 0.5 quantile stands for it.")
        contents.point = contents.point or "median"
    if outputs.samples and not outputs.quantiles:
        contents.notes.append(f"The quantiles 0.1 to 0.9 are those of {drawn}.")
    has_gap = np.repeat(tasks.has_gap, tasks.channels)
    if (whole := contents.blocks.get(tasks.horizons[-1])) and (left_out := has_gap & ~whole.given).any():
        whole.values[:, left_out], whole.given[left_out] = np.nan, True
    longest = _complete_longest(tasks, contents.blocks)
    blocks = sorted(contents.blocks.items())
    for horizon, block in blocks:
        if not block.given.all():
            np.copyto(block.values, longest.values[..., :horizon], where=~block.given[:, None])
        failed = np.flatnonzero(has_gap)[~(np.abs(block.values[:, has_gap]) <= MAX_MAGNITUDE).all(axis=(0, 2))]
        block.values[:, failed] = 0
        _check_values(tasks, block.values, outputs.names)
        block.values[:, failed] = np.nan
    if len(failed):
        contents.notes.append(f"The file has no finite forecast for {len(failed):,} series with a gap, which fail.")
    return Forecasts.of({horizon: outputs.as_forecast(block.values) for horizon, block in blocks})


def _complete_longest(tasks: Tasks, blocks: Mapping[int, HorizonValues]) -> HorizonValues:
    horizon = tasks.horizons[-1]
    absent = np.flatnonzero(~blocks[horizon].given) if horizon in blocks else np.arange(len(tasks.values))
    if not absent.size:
        return blocks[horizon]
    series = int(absent[0])
    reached = max((length for length, block in blocks.items() if block.given[series]), default=0)
    problem = f"the forecast stops at lead {reached}" if reached else "the forecast is missing"
    lacking = len(np.unique(series_owners(tasks)[0][absent]))
    problem += f". Every task needs leads 1 to {horizon}, which the file lacks for {lacking:,} of {len(tasks.ids):,}."
    raise series_fault(tasks, series, problem, lead=reached + 1)


def _check_values(tasks: Tasks, values: Floats, names: Sequence[str]) -> None:
    for name, output in zip(names, values, strict=True):
        if not (output.min() >= -MAX_MAGNITUDE and output.max() <= MAX_MAGNITUDE):
            series, lead = divmod(int(np.argmin(np.abs(output) <= MAX_MAGNITUDE)), output.shape[1])
            value = output[series, lead]
            problem = "the value is NaN or missing" if np.isnan(value) else f"the value is {value:.15g}"
            problem += f". Forecasts must be finite and within ±{MAX_MAGNITUDE:.0e}."
            raise series_fault(tasks, series, problem, lead=lead + 1, column=name)
