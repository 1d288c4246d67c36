"""Every layout and every way of saving it gives the clean file's forecasts."""

import calendar
import gzip
import io
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from stresscast_domain.arrays import Forecasts, Tasks
from stresscast_domain.errors import InvalidInputError
from stresscast_formats import (
    check_scale,
    read_forecasts,
    read_some_forecasts,
    stream_sample,
    write_forecasts,
    write_tasks,
)
from stresscast_generators import builtin_suite, draw_open
from tests.formats.batches import LEVELS, assert_same, csv, long_frame, make_forecasts, make_tasks, npz, xlsx

TASKS = make_tasks()
FORECASTS = make_forecasts(TASKS)
POINTS = Forecasts(FORECASTS.points)
FRAME = long_frame(TASKS, FORECASTS)
CLEAN = csv(FRAME)
TIMES = pd.Timestamp("2000-01-01") + pd.to_timedelta(31 + FRAME["lead"], "h")
WIDE = FRAME.pivot(index="id", columns="lead", values="point")
HUB = FRAME.rename(columns={"lead": "horizon"}).melt(["id", "horizon"], var_name="output_type_id")
HUB = HUB.assign(output_type=np.where(HUB.output_type_id == "point", "mean", "quantile"), reference_date="2024-01-06")
HUB = HUB.replace({"output_type_id": {"point": None}}).assign(target="wk inc flu hosp")
MIXED = make_tasks(channels=(2, 3, 1))


def named(*names, **columns):
    return FRAME.assign(**columns).set_axis(names, axis="columns")


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("tasks", [TASKS, MIXED], ids=["univariate", "mixed channels"])
def test_an_npz_file_is_read_in_blocks_and_in_part(tasks, order, monkeypatch, tmp_path):
    monkeypatch.setattr("stresscast_formats.npz._BLOCK_BYTES", 100)
    forecasts, shuffled = make_forecasts(tasks), [2, 0, 1]
    stored = np.load(io.BytesIO(write_forecasts(forecasts, tasks)))
    arrays = {"point": stored["point"], "quantiles": np.stack([stored[f"q{level}"] for level in LEVELS], axis=-1)}
    arrays = {name: np.array(array[shuffled], order=order) for name, array in arrays.items()}
    np.savez(tmp_path / "file.npz", id=stored["id"][shuffled], levels=LEVELS, **arrays)
    rows = slice(tasks.first_rows[2], None)
    last = Tasks(tasks.ids[2:], tasks.channels[2:], tasks.values[rows], tasks.horizons, tasks.groups[2:])
    with (tmp_path / "file.npz").open("rb") as file:
        assert_same(read_forecasts(file, tasks).forecasts, forecasts)
        some = read_some_forecasts(file, last)
    assert_same(some, Forecasts({6: forecasts.point(6)[rows]}, LEVELS, {6: forecasts.quantile(6)[:, rows]}))


@pytest.mark.parametrize("format", ["json", "csv", "parquet", "npz"])
@pytest.mark.parametrize("tasks", [TASKS, MIXED], ids=["univariate", "mixed channels"])
def test_written_forecasts_and_samples_read_back_exactly(tasks, format):
    forecasts = make_forecasts(tasks, horizons=(2, 6))
    upload = read_forecasts(write_forecasts(forecasts, tasks, format), tasks)
    assert_same(upload.forecasts, forecasts)
    assert json.loads(json.dumps(upload.reading))["format"] == format
    sample = read_forecasts(b"".join(stream_sample(tasks, format)), tasks).forecasts
    np.testing.assert_array_equal(sample.point(6), np.tile(tasks.values[:, -1:], 6))


SAVED = {
    "shuffled": csv(FRAME.sample(frac=1, random_state=0)),
    "columns reversed": csv(FRAME.iloc[:, ::-1]),
    "gzip": gzip.compress(CLEAN),
    "byte-order mark": b"\xef\xbb\xbf" + CLEAN,
    "utf-16": csv(FRAME, sep="\t").decode().encode("utf-16"),
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "cr": CLEAN.replace(b"\n", b"\r"),
    "decimal commas": csv(FRAME, sep=";", decimal=",").replace(b";0.", b";0,"),
    "quoted decimal commas": csv(FRAME, decimal=","),
    "spaces": csv(FRAME, sep=" ").replace(b" ", b"   "),
    "space after commas": CLEAN.replace(b",", b" , "),
    "all quoted": csv(FRAME, quoting=1),
    "upper case": CLEAN.upper(),
    "blank rows": CLEAN.replace(b"\n", b"\n\n", 3) + b",,,,,\n  \n",
    "title": b"My forecasts, run 2\nTask,demo\n\n" + CLEAN,
    "sep line": b"sep=;\n" + csv(FRAME, sep=";"),
    "units": CLEAN.replace(b"\n", b"\n,hours,kW,kW,kW,kW\n", 1),
    "totals": CLEAN + b"Total,,1,2,3,4\n",
    "index": csv(FRAME, index=True),
    "index saved twice": csv(FRAME.reset_index(names="Unnamed: 0"), index=True),
    "R's write.table": csv(FRAME.set_axis(FRAME.index + 1), index=True, index_label=False, sep=" ", quoting=2),
    "trailing separators": CLEAN.replace(b"\n", b",\n"),
    "other columns": csv(FRAME.assign(y=1.5, note='5" tall', run=3, alpha=0.3)),
    "leads as floats": csv(FRAME.astype({"lead": float})),
    "parquet with an index": FRAME.set_index(["id", "lead"]).to_parquet(),
    "parquet with categories": FRAME.astype({"id": "category", "lead": "uint8"}).to_parquet(data_page_version="2.0"),
    "parquet with delta encoding": FRAME.to_parquet(use_dictionary=False, column_encoding={"id": "DELTA_BYTE_ARRAY"}),
    "nixtla": csv(named("unique_id", "ds", "M", "M-lo-80", "M-median", "M-hi-80", lead=TIMES)),
    "nixtla by steps from 1": csv(
        named("unique_id", "ds", "M", "M-lo-80.0", "M-q-50", "M_ql0.9", lead=FRAME.lead + 32)
    ),
    "steps from 0": csv(named("unique_id", "ds", "M", "M-ql0.1", "M-ql0.5", "M-ql0.9", lead=FRAME.lead + 31)),
    "leads from 0": csv(named("id", "step", "yhat", "p10", "p50", "p90", lead=FRAME.lead - 1)),
    "horizon for lead": csv(named("id", "horizon", "forecast", "10%", "50%", "90%")),
    "autogluon": named("item_id", "timestamp", "mean", "0.1", "0.5", "0.9", lead=TIMES).to_parquet(),
    "zoned times": csv(FRAME.assign(lead=TIMES.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata"))),
    "day first": csv(FRAME.assign(lead=TIMES), date_format="%d/%m/%Y %H:%M"),
    "month first": csv(FRAME.assign(lead=TIMES), date_format="%m/%d/%Y %H:%M"),
    "own dates": csv(FRAME.assign(lead=pd.Timestamp("2024-03-01") + pd.to_timedelta(FRAME.lead, "D"))),
    "day numbers": csv(named("id", "ds", "point", "0.1", "0.5", "0.9", lead=36526 + (31 + FRAME.lead) / 24)),
    "darts": csv(named("item_id", "time", "y", "y_q0.100", "y_q0.500", "y_q0.900", lead=TIMES)),
    "R's forecast": csv(named("series", "h", "Point Forecast", "Lo 80", "Median", "Hi 80"), index=True, quoting=2),
    "R's names": csv(named("series", "h", "Point.Forecast", "Lo.80", "X0.5", "Hi.80")),
    "R's percentages": csv(named("id", "h", "mean", "X10.", "X50.", "X90.")),
    "levels respelt": csv(named("id", "lead", "point", "1e-01", "5.0E-1", "０．９")),
    "levels without points": csv(named("id", "lead", "point", "q0_1", "q500", "quantile_0_9")),
    "levels that were float32": csv(named("id", "lead", "point", *np.float32(LEVELS).tolist())),
    "sktime's intervals": csv(named("id", "h", "y", "('y', 0.8, 'lower')", "y_median", "('y', 0.8, 'upper')")),
    "horizon beside the time": csv(named("id", "ds", "M", "0.1", "0.5", "0.9", lead=TIMES).assign(horizon=FRAME.lead)),
    "another model's quantile": csv(FRAME.assign(**{"other_q0.2": 1.5})),
    "fable": csv(
        named("key", "t", ".mean", "80%_lower", "median", "80%_upper").assign(**{".model": "ets", "y": "N(5, 1)"})
    ),
    "pandas periods": FRAME.assign(lead=TIMES.dt.to_period("h")).to_parquet(),
    "R's time()": csv(named("id", "time", "mean", "0.1", "0.5", "0.9", lead=(1 + (31 + FRAME.lead) / 24).round(4))),
    "R's rbind": csv(
        named("id", "h", "Point Forecast", "Lo 80", "Median", "Hi 80")
        .drop(columns="h")
        .set_axis([f"{month} 2001{task or ''}" for task in range(3) for month in calendar.month_abbr[1:7]]),
        index=True,
    ),
    "observations beside a model": csv(named("id", "ds", "M", "M-lo-80", "M-median", "M-hi-80").assign(y=1.0)),
    "forecast hub": csv(
        pd.concat([HUB, HUB[HUB.output_type_id == "0.5"].assign(output_type="median", output_type_id="NA")])
    ),
    "earlier forecast hub": csv(
        HUB.replace({"mean": "point"}).rename(columns={"output_type": "type", "output_type_id": "quantile"})
    ),
    "a row per quantile": csv(FRAME.melt(["id", "lead"], var_name="quantile")),
    "wide, a row per quantile": csv(
        FRAME.melt(["id", "lead"], var_name="quantile").pivot(index=["id", "quantile"], columns="lead", values="value"),
        index=True,
    ),
    "fev's lists": FRAME.drop(columns="lead")
    .groupby("id")
    .agg(list)
    .rename(columns={"point": "predictions"})
    .to_parquet(),
    "arrays": npz(
        id=TASKS.ids[::-1],
        point=FORECASTS.point(6)[::-1],
        levels=np.float32(LEVELS),
        quantiles=np.moveaxis(FORECASTS.quantile(6), 0, -1)[::-1],
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_saved_file_reads_as_the_clean_one(name):
    assert_same(read_forecasts(SAVED[name], TASKS).forecasts, FORECASTS)


POINT_FILES = {
    "wide": csv(WIDE, index=True),
    "wide from 0": csv(WIDE.set_axis(range(6), axis="columns"), index=True),
    "wide as M4, reversed": csv(WIDE.add_prefix("F").iloc[::-1, ::-1], index=True),
    "wide with unnamed ids": csv(WIDE.rename_axis(None), index=True),
    "wide by timestamp": csv(WIDE.set_axis(TIMES[:6], axis="columns"), index=True),
    "column per task": csv(WIDE.T, index=True),
    "column per task with an index": csv(WIDE.T.reset_index(drop=True), index=True),
    "model named like a sample": csv(FRAME[["id", "lead", "point"]].rename(columns={"point": "S4"})),
    "wide as NeuralProphet": csv(WIDE.add_prefix("yhat"), index=True),
    "model beside its spread": csv(FRAME[["id", "lead", "point"]].rename(columns={"point": "VAR"}).assign(sd=0.5)),
    "value": csv(FRAME[["id", "lead", "point"]].rename(columns={"point": "value"})),
    "model beside observations": csv(FRAME[["id", "lead", "point"]].rename(columns={"point": "yhat"}).assign(y=1.0)),
}


@pytest.mark.parametrize("name", POINT_FILES)
def test_point_file_reads_as_the_clean_one(name):
    assert_same(read_forecasts(POINT_FILES[name], TASKS).forecasts, POINTS)


def test_workbook_keeps_every_digit_that_it_stores():
    frame = named("item_id", "timestamp", "mean", "0.1", "0.5", "0.9", lead=TIMES)
    frame.loc[:1, "mean"] = [1.234, 1e-11]
    expected = make_forecasts(TASKS)
    expected.point(6)[0, :2] = [1.234, 1e-11]
    upload = read_forecasts(xlsx({"notes": pd.DataFrame({"a": ["b"]}), "run": frame}, startrow=2, startcol=1), TASKS)
    assert_same(upload.forecasts, expected, rtol=1e-15)
    assert "Read the largest sheet, 'run'." in upload.reading["notes"]


def test_sktime_quantiles_under_two_rows_of_names():
    frame = FRAME.drop(columns="point").rename(columns={"id": "instances", "lead": "timepoints"})
    frame = frame.set_index(["instances", "timepoints"])
    frame.columns = pd.MultiIndex.from_product([["y"], LEVELS])
    for data in (csv(frame, index=True), frame.to_parquet()):
        upload = read_forecasts(data, TASKS)
        np.testing.assert_array_equal(upload.forecasts.quantile(6), FORECASTS.quantile(6))
        np.testing.assert_array_equal(upload.forecasts.point(6), FORECASTS.quantile(6)[1])
        assert upload.point == "median"


def test_reading_says_which_column_was_which():
    assert read_forecasts(SAVED["nixtla"], TASKS).reading == {
        "format": "csv",
        "columns": {"id": "unique_id", "lead": "ds", "point": "M"},
        "quantiles": {"0.1": "M-lo-80", "0.5": "M-median", "0.9": "M-hi-80"},
        "horizons": [6],
        "notes": [],
    }


def test_column_picks_one_of_several_models():
    ours = named("unique_id", "ds", "A", "A-lo-80", "A-median", "A-hi-80")
    beside = csv(ours.assign(**{"B": 1.0, "B-lo-95": 0.0}))
    below = csv(pd.concat([FRAME.assign(model="A"), FRAME.assign(model="B", point=1.0)]))
    for data in (beside, below):
        assert_same(read_forecasts(data, TASKS, column="a").forecasts, FORECASTS)
        assert (read_forecasts(data, TASKS, column="B").forecasts.point(6) == 1).all()


def test_channels_by_column_row_or_id():
    forecasts = make_forecasts(MIXED)
    frame = long_frame(MIXED, forecasts)
    by_column = frame.pivot(index=["id", "lead"], columns="channel")
    by_column.columns = [f"target_{channel}" + ("" if name == "point" else f"_q{name}") for name, channel in by_column]
    for data in (
        csv(frame.assign(channel=frame.channel + 1)),
        csv(frame.assign(id=frame.id + "_c" + frame.channel.astype(str)).drop(columns="channel")),
        csv(by_column, index=True),
    ):
        assert_same(read_forecasts(data, MIXED).forecasts, forecasts)


def test_samples_become_their_mean_and_deciles():
    samples = np.random.default_rng(0).normal(5, size=(3, 20, 6))
    columns = FRAME[["id", "lead"]].assign(**{f"y_s{index}": samples[:, index].ravel() for index in range(20)})
    entries = [{"id": task, "samples": draws.tolist()} for task, draws in zip(TASKS.ids, samples, strict=True)]
    deciles = tuple(step / 10 for step in range(1, 10))
    expected = Forecasts({6: samples.mean(axis=1)}, deciles, {6: np.quantile(samples, deciles, axis=1)})
    for data in (
        csv(columns),
        csv(columns.melt(["id", "lead"], var_name="sample")),
        csv(columns.rename(columns=lambda name: name.removeprefix("y_s"))),
        csv(columns.melt(["id", "lead"], var_name="output_type_id").assign(output_type="sample")),
        npz(id=TASKS.ids, samples=samples),
        json.dumps({"forecasts": entries}).encode(),
    ):
        assert_same(read_forecasts(data, TASKS).forecasts, expected, rtol=1e-12)


def test_horizon_given_for_one_task_is_the_start_of_the_longest_for_others():
    entries = [{"id": task, "point": row.tolist()} for task, row in zip(TASKS.ids, POINTS.point(6), strict=True)]
    body = {
        "model": "m",
        "protocol": "Frozen",
        "point": "median",
        "forecasts": [*entries, {"id": "t0001e", "point": [7, 8]}],
    }
    upload = read_forecasts(json.dumps(body).encode(), TASKS)
    assert (upload.model, upload.protocol, upload.point) == ("m", "frozen", "median")
    expected = POINTS.point(6)[:, :2].copy()
    expected[1] = [7, 8]
    wide = pd.concat([WIDE.assign(horizon=6), pd.DataFrame({1: 7.0, 2: 8.0, "horizon": 2}, index=WIDE.index[1:2])])
    for forecasts in (upload.forecasts, read_forecasts(csv(wide, index=True), TASKS).forecasts):
        assert_same(forecasts, Forecasts({2: expected, 6: POINTS.point(6)}))


def test_noise_about_zero_is_noted_and_kept():
    tasks = make_tasks((1,) * 64)
    noise = Forecasts({6: make_forecasts(tasks).point(6) - 5})
    upload = read_forecasts(write_forecasts(noise, tasks), tasks)
    assert "look standardised" in upload.reading["notes"][0]
    assert_same(upload.forecasts, noise)


@pytest.mark.parametrize("count", [2, 64])
def test_small_values_about_zero_look_standardised_only_if_they_are(count):
    contexts = np.random.default_rng(0).normal(0, 0.05, (count, 32))
    contexts[:, -1] = np.resize([0.07, -0.07], count)
    tasks, naive = replace(make_tasks((1,) * count), values=contexts), np.tile(contexts[:, -1:], 6)
    assert check_scale(Forecasts({6: naive}), tasks) == []
    with pytest.raises(InvalidInputError, match="look standardised"):
        check_scale(Forecasts({6: naive / 0.05}), tasks)


def test_an_untrained_line_on_the_last_value_is_scored_whatever_its_weights():
    tasks = draw_open(builtin_suite("discovery"), [1]).tasks
    for weights in np.random.default_rng(0).uniform(-1, 1, (30, tasks.horizons[-1])):
        notes = check_scale(Forecasts({len(weights): tasks.values[:, -1:] * weights}), tasks)
        assert all("scored as sent" in note for note in notes)


@pytest.mark.parametrize("name", ["autogluon", "pandas periods"])
def test_a_trusted_parquet_file_needs_no_child_process(name, monkeypatch):
    monkeypatch.setattr("stresscast_formats.tables.reading.call_confined", None)
    assert_same(read_forecasts(SAVED[name], TASKS, trusted=True).forecasts, FORECASTS)


def test_json_and_npz_need_no_table_library():
    script = (
        "import sys, stresscast_formats as formats; tasks = formats.read_tasks(sys.stdin.buffer.read());"
        "[formats.read_forecasts(b''.join(formats.stream_sample(tasks, kind)), tasks) for kind in ('json', 'npz')];"
        "sys.exit(any(name in sys.modules for name in ('polars', 'pandas', 'onnx')))"
    )
    subprocess.run([sys.executable, "-c", script], input=write_tasks(TASKS, "npz"), check=True)
