"""Bad forecasts are refused with the task, lead and column at fault."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from stresscast_domain.errors import InvalidInputError
from stresscast_formats import read_forecasts, write_tasks
from tests.formats.batches import csv, long_frame, make_forecasts, make_tasks, npz, xlsx

TASKS = make_tasks()
FORECASTS = make_forecasts(TASKS)
FRAME = long_frame(TASKS, FORECASTS)
POINTS = FRAME[["id", "lead", "point"]]
FIRST, SECOND, THIRD = TASKS.ids


def refusal(data, tasks=TASKS, **options):
    with pytest.raises(InvalidInputError) as raised:
        read_forecasts(data, tasks, **options)
    assert len(str(raised.value)) < 1500
    return raised.value


def entries(frame):
    runs = (frame.lead.diff() <= 0).cumsum()
    return [
        {"id": rows.id.iloc[0], "point": rows.point.tolist(), "quantiles": {"0.9": rows["0.9"].tolist()}}
        for _, rows in frame.groupby(runs)
    ]


def body(forecasts):
    return json.dumps({"forecasts": forecasts}).encode()


def as_npz(frame):
    items = entries(frame)
    arrays = {"point": [item["point"] for item in items], "0.9": [item["quantiles"]["0.9"] for item in items]}
    return npz(id=[item["id"] for item in items], **arrays)


WRITERS = {"csv": csv, "parquet": pd.DataFrame.to_parquet, "json": lambda frame: body(entries(frame)), "npz": as_npz}
each_format = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def changed(column, value, frame=FRAME):
    """The frame with another value at the second task's lead 3."""
    return frame.assign(**{column: [value if row == 8 else cell for row, cell in enumerate(frame[column])]})


@each_format
@pytest.mark.parametrize("column", ["point", "0.9"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, -1.0001e12])
def test_unusable_value(write, column, value):
    error = refusal(write(changed(column, value)))
    assert (error.task, error.lead, error.column) == (SECOND, 3, column)
    assert SECOND in str(error) and "lead 3" in str(error)


@each_format
def test_largest_value_is_accepted(write):
    assert read_forecasts(write(changed("point", 1e12)), TASKS).forecasts.point(6)[1, 2] == 1e12


@each_format
@pytest.mark.parametrize(
    ("frame", "task", "lead", "words"),
    [
        (FRAME[FRAME.id != SECOND], SECOND, 1, "missing"),
        (FRAME.replace({"id": {SECOND: "other"}}), "other", None, "no such task"),
        (pd.concat([FRAME, FRAME[FRAME.id == SECOND]], ignore_index=True), SECOND, 1, "repeated"),
        (FRAME[FRAME.lead < 6], FIRST, 6, "lead"),
        (FRAME[FRAME.lead < 3], FIRST, 3, "leads 1 to 6"),
        (pd.concat([FRAME, FRAME[FRAME.lead == 6].assign(lead=7)]).sort_values(["id", "lead"]), FIRST, 7, "lead"),
    ],
    ids=["missing", "unknown", "repeated", "short", "only a shorter horizon", "long"],
)
def test_wrong_tasks_or_lengths(write, frame, task, lead, words):
    error = refusal(write(frame))
    assert (error.task, error.lead) == (task, lead)
    assert words in str(error)


@pytest.mark.parametrize("text", ["true", '"1.5"', "null", "[1]", "1e999", "9" * 400])
def test_json_takes_only_numbers(text):
    error = refusal(body(entries(changed("point", 77.25))).replace(b"77.25", text.encode()))
    assert (error.task, error.lead, error.column) == (SECOND, 3, "point")


@pytest.mark.parametrize("text", ["about 5", "#DIV/0!", "TRUE", "", "NA", "(1.5)"])
def test_tables_take_only_numbers(text):
    error = refusal(csv(changed("point", text)))
    assert (error.task, error.lead, error.column) == (SECOND, 3, "point")


def test_spoiled_cell_of_a_wide_table_names_its_task_and_lead():
    error = refusal(
        csv(
            changed("point", "oops", FRAME.assign(point=1234.56)).pivot(index="id", columns="lead", values="point"),
            index=True,
        )
    )
    assert (error.task, error.lead) == (SECOND, 3)


ENTRIES = entries(FRAME)
REFUSED = {
    "is empty": b" \n",
    "no rows of data": b"id,lead,point\n",
    "pickle": pickle.dumps(FRAME),
    "pickled objects": npz(id=np.array(TASKS.ids, dtype=object), point=FORECASTS.point(6)),
    "no task ids": npz(point=FORECASTS.point(6)),
    r"must be \(3, 6\)": npz(id=TASKS.ids, point=FORECASTS.point(6).T),
    "bool values": npz(id=TASKS.ids, point=FORECASTS.point(6) > 5),
    "last axis": npz(id=TASKS.ids, levels=[0.1, 0.5, 0.9], quantiles=FORECASTS.quantile(6)),
    "cut short": FRAME.to_parquet()[:-20],
    "no column of task ids": csv(FRAME.drop(columns="id")),
    "which lead": csv(FRAME.drop(columns="lead")),
    "no point forecast": csv(FRAME.drop(columns=["point", "0.5"])),
    "NaN or missing": csv(FRAME.assign(point=None)),
    "'true' in row 2 is not a number": csv(FRAME.assign(point="true")),
    "could be: 'A', 'B'": csv(POINTS.rename(columns={"point": "A"}).assign(B=1)),
    "could be: 'value', 'seed'": csv(POINTS.rename(columns={"point": "value"}).assign(seed=7)),
    "could be: 'y', 'hour'": csv(POINTS.rename(columns={"point": "y"}).assign(hour=POINTS.lead + 7)),
    "could be: 'mean', 'yhat'": csv(POINTS.rename(columns={"point": "mean"}).assign(yhat=1)),
    "could be: 'target', 'fold'": npz(id=TASKS.ids, target=FORECASTS.point(6), fold=np.ones((3, 6))),
    "no protocol 'tuned'.*trained": json.dumps({"protocol": "Tuned", "forecasts": ENTRIES}).encode(),
    "look standardised.*Undo the scaling": csv(POINTS.assign(point=np.repeat(TASKS.values[:, -1] - 5, 6))),
    "several models: 'A', 'B'": csv(pd.concat([POINTS.assign(model="A"), POINTS.assign(model="B")])),
    "two columns": csv(pd.concat([POINTS, POINTS.point + 1], axis="columns")),
    "same quantile": csv(FRAME.assign(p90=1)),
    "from 1 to 6": csv(FRAME.assign(lead=FRAME.lead - 1)),
    "not a whole number": csv(changed("lead", 2.5)),
    "not one of this batch's horizons": csv(FRAME.assign(horizon=7)),
    "lead -5": csv(FRAME.assign(lead=pd.Timestamp("2000-01-01") + pd.to_timedelta(25 + FRAME.lead, "h"))),
    "row 10 is empty": csv(changed("id", None)),
    "decimal comma or a thousands comma": csv(POINTS.assign(point="1,234")),
    "separate the cells with semicolons": csv(POINTS).replace(b".", b","),
    "sheets 'a', 'b'": xlsx({"a": FRAME, "b": FRAME}),
    "not valid JSON on line 1": body(ENTRIES)[:-2] + b",]}",
    "wrong shape": json.dumps(ENTRIES).encode(),
    "unknown field `quantile`": body(ENTRIES).replace(b"quantiles", b"quantile"),
    "strictly between": body(ENTRIES).replace(b'"0.9"', b'"90"'),
    "first task gives": body([*ENTRIES[:2], {"id": THIRD, "point": [1] * 6}]),
    "'point' has 6": body([{**ENTRIES[0], "quantiles": {"0.9": [1, 2]}}]),
    "recursion": b'{"forecasts": [{"id": "t", "point": ' + b"[" * 100_000,
    "no such task": body([{"id": "\0" + "x" * 100_000, "point": [1]}]),
}


@pytest.mark.parametrize("words", REFUSED)
def test_message_names_the_cause(words):
    error = refusal(REFUSED[words])
    assert pytest.RaisesExc(InvalidInputError, match=words).matches(error), error
    assert str(error).isprintable()


def test_options_that_do_not_fit_the_file():
    assert "'point'" in str(refusal(csv(FRAME), column="other"))


def test_wrong_channels():
    tasks = make_tasks(channels=(2, 2, 2))
    frame = long_frame(tasks, make_forecasts(tasks))
    assert refusal(csv(FRAME), tasks).column == "channel"
    assert refusal(body(ENTRIES), tasks).task == FIRST
    assert refusal(body([{"id": SECOND, "point": [[1, 2], [1, 2], [3]]}]), tasks).lead == 3
    assert "channel 1" in str(refusal(csv(frame.drop(index=8)), tasks))
    assert "channel 2" in str(refusal(csv(changed("channel", 2, frame)), tasks))


@pytest.mark.parametrize(
    "names", [("q1", "q9"), ("q01", "q09"), ("lower_10", "upper_90"), ("lower_0.025", "upper_0.975")], ids=str
)
def test_levels_with_two_readings_are_refused(names):
    error = refusal(csv(POINTS.assign(**dict.fromkeys(names, 1.5))))
    assert error.column == names[0] and "Name each quantile by its level" in str(error)


@pytest.mark.parametrize("other", ["y", "sd", "lower"])
def test_no_other_column_stands_in_for_a_model_that_gave_nothing(other):
    error = refusal(csv(POINTS.rename(columns={"point": other}).assign(ETS=np.nan)))
    assert "'ETS'" in str(error)


def test_a_file_of_contexts_is_told_from_one_of_forecasts():
    assert "a step of the context" in str(refusal(write_tasks(TASKS, "csv")))


def test_points_that_group_thousands_are_known_by_the_contexts():
    file = csv(POINTS, sep=";", float_format="%.3f")
    assert read_forecasts(file, TASKS).forecasts.point(6) == pytest.approx(FORECASTS.point(6), abs=5e-4)
    error = refusal(file, replace(TASKS, values=1000 * TASKS.values))
    assert error.column == "point" and "group thousands" in str(error)
