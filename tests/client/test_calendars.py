"""A suite's time step, start and seasons, as models and downloads get them."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import stresscast
import stresscast_formats as formats
from stresscast.adapters.libraries.panel import Panel
from stresscast_domain.calendar import Calendar, usual_seasons
from stresscast_generators import draw_open, draw_sealed, parse_suite, stored_suite

FILE = """
name = "sales"
length = 100
context = 35
horizons = [7]
seeds = [1, 2]
step = "1d"
start = 2021-03-01
base = { cycle = { period = 7 }, scale = { sigma = 0.001 } }
mechanisms = [{ name = "loud", shift = { scale = { sigma = 0.002 } } }]
"""
SUITE = parse_suite(FILE)


@pytest.mark.parametrize(
    ("start", "step", "offset", "seasons"),
    [
        ("2021-03-01T09:30", "15min", pd.offsets.Minute(15), (96,)),
        ("2021-03-01", "1h", pd.offsets.Hour(), (24,)),
        ("2021-03-01", "1d", pd.offsets.Day(), (7,)),
        ("2021-03-06T16:00", "1bd", pd.offsets.BusinessDay(), (5,)),
        ("2021-03-01", "250ms", pd.offsets.Milli(250), (345_600,)),
        ("2021-03-01", "1w", pd.offsets.Week(), (52,)),
        ("2021-03-15T12:00", "1mo", pd.DateOffset(months=1), (12,)),
        ("2021-03-31", "3mo", pd.offsets.QuarterEnd(), (4,)),
        ("1950-01-01", "1y", pd.offsets.YearBegin(), ()),
    ],
)
def test_times_are_pandas_own(start, step, offset, seasons):
    calendar, steps = Calendar(start, step), np.arange(60)
    assert np.array_equal(calendar.times(steps), pd.date_range(start, periods=60, freq=offset).to_numpy())
    assert np.array_equal(calendar.steps_at(calendar.times(steps)), steps)
    assert usual_seasons(step) == seasons
    frame = pd.DataFrame({"time": calendar.times(steps), "level": np.sin(steps)})
    found = formats.read_series(frame).calendar()
    assert (found.step, found.seasons) == (step, seasons)
    assert np.array_equal(found.times(steps), frame["time"].to_numpy())


@pytest.mark.parametrize(
    ("step", "is_open", "has_offset"),
    [
        ("1h", "9 <= hour < 17 and day < 5", True),
        ("1h", "6 <= hour < 22", True),
        ("1h", "day < 5", False),
        ("1h", "hour >= 22 or hour < 3", False),
        ("30min", "9 <= hour < 13 or (14 <= hour < 18 and day < 5)", False),
        ("1d", "day != 0", True),
        ("1d", "day < 4", True),
    ],
)
def test_a_calendar_skips_what_its_file_always_skips(step, is_open, has_offset):
    times = pd.date_range("2021-03-03T11:30", periods=2000, freq=step.replace("d", "D"))
    times = times[pd.DataFrame({"hour": times.hour, "day": times.dayofweek}).eval(is_open)]
    # The first value is missing, so the recording starts after the file does.
    frame = pd.DataFrame({"time": times, "level": np.r_[np.nan, np.sin(np.arange(len(times) - 1))]})
    calendar, steps = formats.read_series(frame).calendar(), np.arange(len(times)) - 1
    assert np.array_equal(calendar.times(steps), times)
    assert np.array_equal(calendar.steps_at(times.to_numpy()), steps)
    panel = Panel(np.zeros((1, 100, 1)), calendar, np.array([3]))
    assert panel.with_frequency().indexes()[0].equals(times[4:104]) == has_offset
    even = panel.periods()[0][-1].start_time
    assert even.hour == times[103].hour if is_open == "day < 5" else abs(even - times[103]) < pd.Timedelta(days=3)


def test_downloads_keep_opening_hours_and_a_forecast_may_skip_them_or_count_on():
    suite = parse_suite(f"open_steps = [[0, 2], [3, 6]]{FILE}")
    tasks = formats.read_tasks(formats.write_tasks(draw_open(suite).tasks, "npz"))
    assert (tasks.calendar, suite.calendar.seasons) == (suite.calendar, (5,))
    table = pd.read_csv(io.BytesIO(formats.write_tasks(tasks, "csv")), parse_dates=["ds"])
    assert set(table.ds.dt.day_name().str[:3]) == {"Mon", "Tue", "Thu", "Fri", "Sat"}
    ahead = table.groupby("unique_id").tail(7)
    for day in (pd.offsets.CustomBusinessDay(weekmask="Mon Tue Thu Fri Sat"), pd.offsets.Day()):
        days = [last + lead * day for last in ahead.ds[6::7] for lead in range(1, 8)]
        file = ahead.assign(ds=days).to_csv(index=False).encode()
        np.testing.assert_allclose(formats.read_forecasts(file, tasks).forecasts.point(7), tasks.values[:, -7:])


def test_a_recording_without_a_calendar_of_its_own_gets_a_usable_one():
    assert formats.read_series(np.sin(np.arange(60))).calendar([7]) == Calendar(seasons=(7.0,))
    thirtieths = pd.DataFrame({"time": [pd.Timestamp("2021-01-30") + pd.DateOffset(months=n) for n in range(60)]})
    assert formats.read_series(thirtieths.assign(level=np.sin(np.arange(60)))).calendar().start[:10] == "2021-01-28"


def test_the_references_and_a_forecaster_get_the_season():
    assert stresscast.evaluate("seasonal-naive", SUITE).summary.oracle_distance < 1e-4
    assert stresscast.evaluate("seasonal-naive", parse_suite(f"seasons = [5]{FILE}")).summary.oracle_distance > 0.1
    seen = set()

    class Asking(stresscast.Forecaster):
        def predict(self, contexts, horizon, background):
            seen.update(
                (str(time)[:10], background.calendar.seasons) for time in background.calendar.times(background.starts)
            )
            return contexts[:, -horizon:]

    stresscast.evaluate(Asking(), SUITE)
    assert seen == {("2021-04-21", (7,)), ("2021-04-28", (7,))}


def test_a_frame_model_can_learn_the_weekdays():
    class ByWeekday:
        def fit(self, df):
            self.means = df.groupby(df.ds.dt.weekday).y.mean()

        def predict(self, df, horizon):
            days = df.groupby("unique_id").ds.max().map(lambda last: pd.date_range(last, periods=horizon + 1)[1:])
            ahead = pd.to_datetime(days.explode()).reset_index()
            return ahead.assign(y=self.means[ahead.ds.dt.weekday].to_numpy())

    assert stresscast.evaluate(ByWeekday(), SUITE).summary.oracle_distance < 1e-5


def test_downloads_carry_the_calendar_and_forecasts_come_back_on_it():
    draw = draw_open(stored_suite(SUITE.definition()))
    tasks = formats.read_tasks(formats.write_tasks(draw.tasks, "npz"))
    assert (tasks.calendar, tasks.starts.tolist()) == (SUITE.calendar, [key.origin - 35 for key in draw.truth.keys])
    assert formats.read_histories(b"".join(formats.stream_histories(draw.histories, "npz"))).calendar == SUITE.calendar
    listed = json.loads(formats.write_tasks(tasks, "json"))
    assert (listed["step"], listed["seasons"]) == ("1d", [7])
    table = pd.read_csv(io.BytesIO(formats.write_tasks(tasks, "csv")), parse_dates=["ds"])
    assert table.groupby("unique_id").ds.min().tolist() == [pd.Timestamp(task["start"]) for task in listed["tasks"]]
    ahead = table.groupby("unique_id").tail(7)
    file = ahead.assign(ds=ahead.ds + pd.Timedelta(days=7)).to_csv(index=False).encode()
    np.testing.assert_allclose(formats.read_forecasts(file, tasks).forecasts.point(7), tasks.values[:, -7:])


def test_a_sealed_batch_gives_every_task_the_same_times():
    turning = '{ name = "turn", shift = { centre = { kind = "piecewise", steps = [0, 90], values = [0, 1] } } }, {'
    draw = draw_sealed(parse_suite(FILE.replace("[{", f"[{turning}")), bytes(32), 3)
    assert len({key.origin for key in draw.truth.keys}) == 2
    assert set(draw.tasks.starts) == {93 - 35}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"1d"', '"daily"', "step must be a time step such as"),
        ("2021-03-01", '"March"', "start must be a date or time"),
        ('"1d"', '"1d"\nopen_steps = [[5, 8]]', "runs that rise within the week"),
        ('"1d"', '"5h"\nopen_steps = [[0, 2]]', "a step that divides a week"),
        ('"1d"', '"100y"', "past the year 9999"),
        ('"1d"\nstart = 2021-03-01', '"1mo"\nstart = 2021-03-30', "day 1 to 28, or on a month's last day"),
    ],
)
def test_a_calendar_that_cannot_be_kept_is_refused(old, new, message):
    with pytest.raises(stresscast.InvalidInputError, match=message):
        parse_suite(FILE.replace(old, new))
