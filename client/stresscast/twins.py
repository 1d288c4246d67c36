"""A twin of the user's own series, and its check against their last rows."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from stresscast.adapters import Model
from stresscast.inspection import READ_OPTIONS
from stresscast.local import LocalBatch
from stresscast_domain.arrays import Forecasts
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.likeness import ErrorsBeside, Likeness
from stresscast_domain.reading import DateOrder, ReadOptions, repeating_notes
from stresscast_domain.wording import refuse_unknown
from stresscast_forecasters.registry import statistical_runners
from stresscast_formats import read_each_series
from stresscast_generators import Suite, twins


def twin(
    data: Any,
    column: str | None = None,
    *,
    context: int | None = None,
    horizon: int | Iterable[int] | None = None,
    stresses: Iterable[str] | None = None,
    periods: Iterable[float] | None = None,
    name: str = "twin",
    columns: Sequence[str] | None = None,
    time_column: str | None = None,
    time_format: str | None = None,
    date_order: DateOrder | None = None,
    keys: Sequence[str] | None = None,
    transpose: bool | None = None,
    missing: Sequence[str | float] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    start: str | None = None,
    end: str | None = None,
    as_is: bool = False,
) -> Suite:
    """Fit a process to your own series, and return it as a suite with the sudden stresses laid over it.

        suite = stresscast.twin("sales.csv", horizon=14)
        suite.save("twin.json")
        stresscast.evaluate(model, suite)

    The suite holds parameters and no rows of the data. `evaluate(model, like=data)` also checks the likeness.

    Args:
        data: A file's path or bytes, a data frame, a series, or an array `[row]` or `[row, series]`.
        column: The series to fit. Without it, every series in the data is fitted, and they count alike.
        context: The steps that a model sees. The default suits the time step and the series' length.
        horizon: The steps that it forecasts, or several such numbers. The default is chosen likewise.
        stresses: The sweeps to include, such as `["level_shift", "spike"]`. None is all that apply.
        periods: The seasons' lengths in steps, the main one first, instead of those that are found.
        name: The suite's name.
        columns: The only series to read. `inspect` shows what this and the next eleven options do.
        time_column: The column of times, its parts as in "year,month", or "none".
        time_format: The times' spelling, such as "%d/%m/%Y %H:%M".
        date_order: The order of day, month and year in dates such as 03/04/05.
        keys: The columns that tell apart the series of a long table, or "none".
        transpose: Whether each row is a series.
        missing: Further numbers or texts that mark a missing value, or "none".
        encoding: The encoding of a text file.
        sheet: The sheet of a workbook.
        start: The first date to keep.
        end: The last date to keep.
        as_is: Keep the rows' order, repeats, gaps and codes.
    """
    reading = {option: value for option, value in locals().items() if option in READ_OPTIONS}
    return Like(data, column, stresses, periods, reading).fit(context, horizon, name=name).suite


@dataclass(frozen=True, eq=False)
class Like:
    """A user's data, with how to read it and fit its twin."""

    data: Any
    column: str | None = None
    stresses: Iterable[str] | None = None
    periods: Iterable[float] | None = None
    reading: Mapping[str, Any] | None = None

    def fit(
        self, context: int | None, horizon: int | Iterable[int] | None, *, name: str = "twin", held_out: float = 0.0
    ) -> twins.FittedTwin:
        """Read the data and fit it. How it was read goes to standard error."""
        for option in self.reading or ():
            refuse_unknown(option, READ_OPTIONS, "option for reading")
        options = ReadOptions(**(self.reading or {})).with_column(self.column)
        source = Path(self.data).read_bytes() if isinstance(self.data, str | PathLike) else self.data
        recordings = read_each_series(source, options, trusted=True)
        with repeating_notes(notes := twins.reading_notes(recordings)):
            sizes: dict[str, Any] = {"context": context, "horizon": horizon}
            fitted = twins.fit_twin(
                recordings, name=name, periods=self.periods, stresses=self.stresses, held_out=held_out, **sizes
            )
        print(*notes, fitted.suite.description, *fitted.notes, sep="\n", file=sys.stderr)
        return fitted


def like_of(data: Any, **options: Any) -> Like | None:
    """The argument `like` with the options that go with it, which are refused without it."""
    if data is None and (given := [name for name, value in options.items() if value is not None]):
        raise InvalidInputError(f"{given[0]} describes your own data, so give that too, with like= or --like.")
    return None if data is None else Like(data, **options)


@dataclass(frozen=True, eq=False)
class CheckedTwin(LocalBatch):
    """A drawn twin whose fit has left out the last real rows, on which models are backtested."""

    fitted: twins.FittedTwin
    backtest: twins.Backtest

    @classmethod
    def like(
        cls, like: Like, seeds: Iterable[int] | None, context: int | None, horizon: int | Iterable[int] | None
    ) -> "CheckedTwin":
        """Fit and draw the twin."""
        fitted = like.fit(context, horizon, held_out=twins.HELD_OUT)
        backtest = twins.backtest_of(fitted)
        return cls(fitted.suite, LocalBatch.of(fitted.suite, seeds).draw, fitted, backtest)

    def real_error(self, model: Model, progress: bool) -> float:
        """A model's root mean squared error on the real rows."""
        return self.backtest.error(model.run(self.backtest.tasks, self.backtest.histories, progress))

    def twin_error(self, model: Model, runs: Sequence[Forecasts], progress: bool) -> float:
        """A model's expected error on the twin's own seeds, whichever seeds its `runs` on this batch have."""
        draw = self.draw
        if draw.layout.mechanisms[0].replicates != self.suite.mechanisms[0].seeds:
            draw = self.fitted.unstressed
            runs = model.run(draw.tasks, draw.histories, progress, draw.layout)
        return twins.twin_error(draw, runs)

    def likeness(self, own: Sequence[ErrorsBeside]) -> Likeness:
        """The verdict, by these models and the statistical references."""
        return twins.judge_likeness(self.fitted, self.backtest, own, self._reference_errors)

    @cached_property
    def _reference_errors(self) -> list[ErrorsBeside]:
        return twins.reference_errors(self.fitted, self.backtest, statistical_runners())
