"""Run a forecaster over a batch's tasks, in pieces that can be spread over workers and resumed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stresscast_domain.arrays import Floats, Forecasts, Integers, SeriesTable, Tasks
from stresscast_domain.errors import ForecastFailedError, InvalidInputError
from stresscast_domain.forecast import Forecast
from stresscast_forecasters.interface import Background, Forecaster, TrainingHistories, Workload
from stresscast_forecasters.outputs import check_values, read_runs, usable_contexts

# A piece's forecasts as they are stored between jobs, so later releases must read this form:
# `levels` [level], and for each horizon H, `point_H` [run, task, channel, lead] and, if there are levels,
# `quantiles_H` [run, level, task, channel, lead]. A run is one training seed.
# A task with a gap that the forecaster failed is NaN throughout, and a piece with only such tasks is empty.
PieceResult = Mapping[str, Floats]
# Called with the work done and the work in all.
OnProgress = Callable[[int, int], None]


@dataclass(frozen=True, eq=False)
class Piece:
    """Tasks of one channel count, and the horizons to forecast for them."""

    positions: Integers
    horizons: tuple[int, ...]

    @property
    def size(self) -> int:
        """How many forecasts it holds."""
        return len(self.positions) * len(self.horizons)


def run_forecaster(
    forecaster: Forecaster, tasks: Tasks, histories: SeriesTable | None, progress: OnProgress | None = None
) -> list[Forecasts]:
    """Forecast every task. There is one result per training seed, and just one for a forecaster without any."""
    pieces = plan_pieces(forecaster, tasks)
    done, total = 0, sum(piece.size for piece in pieces)
    results = []
    for piece in pieces:
        if progress:
            progress(done, total)
        results.append(run_piece(forecaster, piece, tasks, histories))
        done += piece.size
    if progress:
        progress(done, total)
    return assemble(pieces, results, tasks)


def measure_workload(tasks: Tasks) -> Workload:
    """The size of the job of forecasting these tasks."""
    return Workload(len(tasks.ids), len(set(tasks.history_ids or ())), int(tasks.channels.max()), tasks.horizons)


def plan_pieces(forecaster: Forecaster, tasks: Tasks) -> list[Piece]:
    """Cut the work up. The same forecaster and tasks always give the same pieces in the same order."""
    everything = np.arange(len(tasks.ids))
    units = np.unique(_history_ids(tasks), return_inverse=True)[1] if forecaster.needs_histories else everything
    horizons = tasks.horizons[-1:] if forecaster.horizons_are_prefixes else tasks.horizons
    # A forecaster that may remember its calls finishes every horizon of a group before it meets the next group.
    horizon_sets = [(horizon,) for horizon in horizons] if forecaster.isolates_contexts else [horizons]
    by_group = not (forecaster.isolates_contexts or forecaster.needs_histories)

    pieces: list[Piece] = []
    for related in _split(everything, tasks.groups) if by_group else [everything]:
        for alike in _split(related, tasks.channels[related]):
            ranks = np.unique(units[alike], return_inverse=True)[1]
            for positions in _split(alike, ranks // forecaster.piece_size):
                pieces.extend(Piece(positions, horizon_set) for horizon_set in horizon_sets)
    # A gap may bring a model's process down, so pieces with nothing else come last.
    return sorted(pieces, key=lambda piece: tasks.has_gap[piece.positions].all())


def run_piece(forecaster: Forecaster, piece: Piece, tasks: Tasks, histories: SeriesTable | None) -> dict[str, Floats]:
    """Forecast one piece, and check what comes back. Every call gets its own copy of its inputs."""
    slots = np.arange(len(piece.positions))
    has_gap = tasks.has_gap[piece.positions]
    groups = np.zeros_like(slots) if forecaster.isolates_contexts else tasks.groups[piece.positions]
    # Gaps get calls of their own, unless a further call would train the model again.
    trains_in_each_call = forecaster.isolates_contexts and forecaster.needs_histories
    calls = _split(slots, groups if trains_in_each_call else groups + has_gap * (groups.max() + 1))
    channels = int(tasks.channels[piece.positions[0]])
    result: dict[str, Floats] = {}
    outline = None
    for call in calls:
        # The longest first: a wrong shape is plainest there, and so is a lack of memory.
        for horizon in reversed(piece.horizons):
            answered, runs = _predict_despite_gaps(forecaster, tasks, histories, piece.positions[call], horizon)
            shape = (len(slots), channels, horizon)
            for run, forecast in enumerate(runs):
                outline = _require_same_outline(outline, (len(runs), forecast.levels))
                result["levels"] = np.array(forecast.levels, dtype=np.float64)
                points = _filled_in(result, f"point_{horizon}", (len(runs), *shape))
                points[run, call[answered]] = forecast.point.swapaxes(-1, -2)
                if count := len(forecast.levels):
                    quantiles = _filled_in(result, f"quantiles_{horizon}", (len(runs), count, *shape))
                    quantiles[run][:, call[answered]] = np.asarray(forecast.quantiles).swapaxes(-1, -2)
    return result


def _predict_despite_gaps(
    forecaster: Forecaster, tasks: Tasks, histories: SeriesTable | None, positions: Integers, horizon: int
) -> tuple[Integers, list[Forecast]]:
    """Which of `positions` were answered, and each run's forecast of those. Only a gap may go unanswered."""

    def predict(asked: Integers) -> list[Forecast]:
        contexts = np.ascontiguousarray(tasks.stack(asked))
        background = _background(forecaster, tasks, histories, asked)
        return read_runs(forecaster.predict(contexts, horizon, background), contexts, horizon)

    has_gap = tasks.has_gap[positions]
    if not has_gap.any():
        answered, runs = np.arange(len(positions)), predict(positions)
    else:
        try:
            with np.errstate(all="ignore"):
                runs = predict(positions)
            answered = np.flatnonzero(~has_gap | np.all([usable_contexts(run) for run in runs], axis=0))
            runs = [run.map(lambda values: values[answered]) for run in runs if len(answered)]
        except Exception:
            answered = np.flatnonzero(~has_gap)
            runs = predict(positions[answered]) if len(answered) else []
    for run in runs:
        check_values(run, [tasks.ids[position] for position in positions[answered]])
    return answered, runs


def assemble(pieces: Sequence[Piece], results: Sequence[PieceResult], tasks: Tasks) -> list[Forecasts]:
    """Join the results of all pieces, given in the pieces' order, into one `Forecasts` per training seed."""
    series = len(tasks.values)
    points: dict[int, Floats] = {}
    quantiles: dict[int, Floats] = {}
    outline = None
    for piece, result in zip(pieces, results, strict=True):
        rows = tasks.rows(piece.positions)
        for horizon in (horizon for horizon in piece.horizons if f"point_{horizon}" in result):
            levels, point = tuple(result["levels"].tolist()), result[f"point_{horizon}"]
            runs = len(point)
            outline = _require_same_outline(outline, (runs, levels))
            _filled_in(points, horizon, (runs, series, horizon))[:, rows] = point
            if levels:
                _filled_in(quantiles, horizon, (runs, len(levels), series, horizon))[:, :, rows] = result[
                    f"quantiles_{horizon}"
                ]
    return [
        Forecasts(
            {horizon: values[run] for horizon, values in points.items()},
            levels,
            {horizon: values[run] for horizon, values in quantiles.items()},
        )
        for run in range(runs)
    ]


def _filled_in(arrays: dict[Any, Floats], key: object, shape: tuple[int, ...]) -> Floats:
    """The array under `key`, which starts as NaN: the mark of a task that has no answer."""
    if key not in arrays:
        arrays[key] = np.full(shape, np.nan)
    return arrays[key]


def _split(items: Integers, keys: Integers) -> Iterator[Integers]:
    """The items of each distinct key, keys rising and items in their given order."""
    order = np.argsort(keys, kind="stable")
    yield from np.split(items[order], np.flatnonzero(np.diff(keys[order])) + 1)


def _history_ids(tasks: Tasks) -> tuple[str, ...]:
    if tasks.history_ids is None:
        raise InvalidInputError("This forecaster is trained on histories, and this batch does not serve them.")
    return tasks.history_ids


def _background(forecaster: Forecaster, tasks: Tasks, histories: SeriesTable | None, positions: Integers) -> Background:
    """All that the forecaster learns of the tasks at `positions` besides their contexts."""
    own = _training_histories(tasks, histories, positions) if forecaster.needs_histories else None
    return Background(own, tasks.calendar, None if tasks.starts is None else tasks.starts[positions])


def _training_histories(tasks: Tasks, histories: SeriesTable | None, positions: Integers) -> TrainingHistories:
    history_ids = _history_ids(tasks)
    if histories is None:
        raise InvalidInputError("This forecaster is trained on histories, and none were given.")
    wanted = [histories.positions[history_ids[position]] for position in positions]
    distinct, of_context = np.unique(wanted, return_inverse=True)
    return TrainingHistories(np.ascontiguousarray(histories.stack(distinct)), of_context)


_Outline = tuple[int, tuple[float, ...]]


def _require_same_outline(earlier: _Outline | None, latest: _Outline) -> _Outline:
    if earlier not in (None, latest):
        raise ForecastFailedError(
            f"Every call must give the same number of runs and the same quantile levels; got {earlier}, then {latest}."
        )
    return latest
