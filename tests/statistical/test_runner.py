import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from stresscast_domain.arrays import SeriesTable, Tasks
from stresscast_domain.errors import ForecastFailedError, InvalidInputError
from stresscast_domain.forecast import Forecast
from stresscast_forecasters.interface import Forecaster, Workload
from stresscast_forecasters.runner import Piece, assemble, measure_workload, plan_pieces, run_forecaster, run_piece

# Each series holds its own row number, so a forecast shows where it came from.
TASKS = Tasks(
    ids=tuple("abcdef"),
    channels=np.array([1, 2, 1, 1, 2, 1]),
    values=np.arange(8.0)[:, None] * np.ones(5),
    horizons=(1, 3),
    groups=np.array([2, 1, 0, 2, 0, 1]),
    history_ids=tuple("xzyyzx"),
)
HISTORIES = SeriesTable(tuple("xyz"), np.array([1, 1, 2]), np.array([[100.0], [200], [300], [400]]) * np.ones(9))
TASK_OF_ROW = np.repeat(np.arange(6), TASKS.channels)


class Recorder(Forecaster):
    """Forecasts context + history + horizon / 10 + 1000 per run, and then spoils its inputs."""

    def __init__(self, **traits):
        vars(self).update(traits)
        self.calls = []

    def predict(self, contexts, horizon, background):
        self.calls.append(TASK_OF_ROW[contexts[:, 0, 0].astype(int)])
        point = np.repeat(contexts[:, -1:], horizon, axis=1) + horizon / 10
        if histories := background.histories:
            point += histories.values[histories.of_context, -1:]
            histories.values[:] = np.nan
        contexts[:] = np.nan
        return [Forecast(point + run, {0.9: point + 1 + run, 0.1: point - 1 + run}) for run in (0, 1000)]


class Returning(Forecaster):
    def __init__(self, make):
        self.make = make

    def predict(self, contexts, horizon, background):
        return self.make(np.repeat(contexts[:, -1:], horizon, axis=1))


@pytest.mark.parametrize("isolates", [False, True])
@pytest.mark.parametrize("prefixes", [False, True])
@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize("size", [1, 100])
def test_every_forecast_lands_on_its_row(isolates, prefixes, trained, size):
    forecaster = Recorder(
        isolates_contexts=isolates, horizons_are_prefixes=prefixes, needs_histories=trained, piece_size=size
    )
    runs = run_forecaster(forecaster, TASKS, HISTORIES)
    expected = np.arange(8.0) + trained * np.array([100, 300, 400, 200, 200, 300, 400, 100])
    assert len(runs) == 2
    np.testing.assert_allclose(runs[0].point(3)[:, 2], expected + 0.3)
    np.testing.assert_allclose(runs[1].point(1)[:, 0], expected + 1000 + (0.3 if prefixes else 0.1))
    np.testing.assert_allclose(runs[1].quantile(3)[..., 0], [expected + 999.3, expected + 1001.3])
    assert runs[0].levels == (0.1, 0.9)
    assert np.isfinite(TASKS.values).all()
    assert np.isfinite(HISTORIES.values).all()


def test_an_untrusted_forecaster_meets_one_group_at_a_time_in_rising_order():
    forecaster = Recorder()
    run_forecaster(forecaster, TASKS, None)
    groups = [set(TASKS.groups[call]) for call in forecaster.calls]
    assert all(len(group) == 1 for group in groups)
    order = [group.pop() for group in groups]
    assert order == sorted(order)


def test_tasks_that_share_a_history_share_a_piece():
    pieces = plan_pieces(Recorder(needs_histories=True, piece_size=1), TASKS)
    assert [piece.positions.tolist() for piece in pieces] == [[0, 5], [2, 3], [1, 4]]


def test_results_survive_storage():
    forecaster = Recorder(isolates_contexts=True, piece_size=2)
    pieces = plan_pieces(forecaster, TASKS)
    stored = []
    for piece in pieces:
        np.savez(file := io.BytesIO(), **run_piece(forecaster, piece, TASKS, None))
        stored.append(np.load(io.BytesIO(file.getvalue())))
    np.testing.assert_allclose(assemble(pieces, stored, TASKS)[0].point(3)[:, 0], np.arange(8) + 0.3)


def test_pieces_stored_by_the_first_release_assemble():
    stored = json.loads((Path(__file__).parent / "pieces-0.1.0.json").read_text())
    pieces = [Piece(np.array(one["piece"]["positions"]), tuple(one["piece"]["horizons"])) for one in stored]
    results = [{name: np.array(values) for name, values in one["result"].items()} for one in stored]
    # A job that an upgrade interrupted has pieces of both releases.
    results[-1] = run_piece(Recorder(isolates_contexts=True), pieces[-1], TASKS, None)
    first, second = assemble(pieces, results, TASKS)
    np.testing.assert_allclose(first.point(1)[:, 0], np.arange(8) + 0.1)
    np.testing.assert_allclose(second.at(3).quantiles[0.9][:, 2], np.arange(8) + 1001.3)


def test_progress_rises_to_the_total():
    seen = []
    run_forecaster(Recorder(), TASKS, None, lambda done, total: seen.append((done, total)))
    assert seen == sorted(set(seen))
    assert (seen[0], seen[-1]) == ((0, 12), (12, 12))


def test_the_workload_counts_distinct_histories():
    assert measure_workload(TASKS) == Workload(contexts=6, histories=3, channels=2, horizons=(1, 3))


def test_training_needs_served_histories():
    with pytest.raises(InvalidInputError, match="does not serve them"):
        plan_pieces(Recorder(needs_histories=True), replace(TASKS, history_ids=None))


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1.1e12])
def test_an_unusable_value_names_its_task_and_lead(value):
    def spoil(point):
        point[:, 2:][point[:, 2:] == 4] = value
        return [Forecast(point)]

    with pytest.raises(ForecastFailedError, match="task d at lead 3") as caught:
        run_forecaster(Returning(spoil), TASKS, None)
    assert (caught.value.task, caught.value.lead) == ("d", 3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda point: [], r"has shape \(0,\)"),
        (lambda point: point[..., 0], r"has shape \(1, 3\); expected \(contexts=1, leads=3, channels=2\)"),
        (lambda point: Forecast(point, {1.5: point}), "between 0 and 1"),
        (lambda point: Forecast(point, {0.5: point * np.nan}), "0.5 quantile for task c"),
        (lambda point: [Forecast(point), Forecast(point, {0.5: point})], "same quantile levels"),
        (lambda point: [Forecast(point)] * point.shape[1], "same number of runs"),
        (lambda point: [Forecast(point)] * point.shape[2], "same number of runs"),
    ],
)
def test_a_malformed_prediction_is_explained(make, message):
    with pytest.raises(ForecastFailedError, match=message):
        run_forecaster(Returning(make), TASKS, None)
