"""Global models, which learn from many series at once, and the series that they may learn from."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from stresscast_domain.arrays import Floats, Integers, SeriesTable, Tasks
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import Forecast
from stresscast_domain.layout import Layout
from stresscast_forecasters.interface import Background, Forecaster


class Unfitted(Forecaster):
    """A global model that has yet to be fitted. `Model.run` fits it once, before it forecasts anything."""

    @abstractmethod
    def fit(self, series: SeriesTable, horizon: int) -> Forecaster:
        """A copy that is fitted on `series`, and forecasts up to `horizon` leads. This one stays as it is."""

    def predict(self, contexts: Floats, horizon: int, background: Background) -> Forecast:
        raise InvalidInputError("This is a global model that has not been fitted. Fit it first, and pass it then.")


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The series that a global model is fitted on, and what a report calls them."""

    series: SeriesTable
    description: str


def training_set(tasks: Tasks, histories: SeriesTable | None, layout: Layout | None) -> TrainingSet:
    """Choose series that hold nothing from any task's future: Base's histories, as far as the batch tells them.

    A sealed batch does not say which tasks are Base, so all its histories are taken. Without histories, the first
    group's contexts are: they are unrelated, and have the earliest origin.
    """
    if histories is None or tasks.history_ids is None:
        whole = np.flatnonzero(~tasks.has_gap)
        if not len(whole):
            raise InvalidInputError("There is nothing to fit the model on: no histories, and a gap in every context.")
        chosen = whole[tasks.groups[whole] == tasks.groups[whole].min()]
        return TrainingSet(_part(tasks, chosen, None), f"{len(chosen):,} unrelated contexts, as there are no histories")

    wanted, which = np.ones(len(tasks.ids), bool), ""
    if layout and layout.kind == "open":
        from stresscast_generators import base_groups

        wanted, which = np.isin(tasks.groups, base_groups(layout)), " of Base"
    elif layout:
        which = " of both arms, which a sealed batch does not tell apart"
    chosen = np.unique([histories.positions[tasks.history_ids[task]] for task in np.flatnonzero(wanted)])
    steps = None
    # Paths with dates of their own, as on a twin, have no futures in common.
    if tasks.starts is not None and histories.starts is None:
        first_origin = tasks.starts.min() + tasks.values.shape[1]
        steps = max(0, int(first_origin - histories.starts_of(chosen).max()))
    count = f"{len(chosen):,} {'history' if len(chosen) == 1 else 'histories'}"
    return TrainingSet(_part(histories, chosen, steps), count + which)


def _part(table: SeriesTable, positions: Integers, steps: int | None) -> SeriesTable:
    """A copy of the first `steps` of the ids at `positions`, which ascend."""
    rows = np.repeat(np.isin(np.arange(len(table.ids)), positions), table.channels)
    return SeriesTable(
        tuple(table.ids[position] for position in positions),
        table.channels[positions],
        table.values[rows, :steps],
        calendar=table.calendar,
        starts=None if table.starts is None else table.starts[positions],
    )
