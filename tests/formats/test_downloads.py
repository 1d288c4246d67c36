import io
import json
from typing import get_args

import numpy as np
import pandas as pd
import pytest

import stresscast_formats as formats
from stresscast_domain.arrays import SeriesTable
from stresscast_domain.errors import InvalidInputError
from stresscast_formats import blocks
from stresscast_generators import builtin_suite, draw_sealed
from tests.formats.batches import assert_same, csv, make_tasks

TASKS = make_tasks()
MIXED = make_tasks(channels=(2, 3, 1))
READERS = {"csv": pd.read_csv, "parquet": pd.read_parquet}


def download(tasks, format, **options):
    return READERS[format](io.BytesIO(formats.write_tasks(tasks, format, **options)))


def assert_same_fields(actual, expected):
    for name in expected.__dataclass_fields__:
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), strict=True)


@pytest.mark.parametrize("tasks", [TASKS, MIXED])
def test_npz_gives_back_tasks_and_histories(tasks):
    assert_same_fields(formats.read_tasks(formats.write_tasks(tasks, "npz")), tasks)
    histories = SeriesTable(("h0", "h1", "h2"), tasks.channels, tasks.values)
    assert_same_fields(formats.read_histories(b"".join(formats.stream_histories(histories, "npz"))), histories)


@pytest.mark.parametrize("tasks", [TASKS, MIXED])
@pytest.mark.parametrize("format", ["json", "csv", "parquet"])
def test_a_file_written_in_many_blocks_holds_what_one_block_would(tasks, format, monkeypatch):
    def contents():
        files = [formats.write_tasks(tasks, format, style=style) for style in get_args(formats.Style)]
        files.append(b"".join(formats.stream_sample(tasks, format)))
        return [pd.read_parquet(io.BytesIO(file)).to_csv() for file in files] if format == "parquet" else files

    whole, parts = contents(), len(list(formats.stream_tasks(tasks, format)))
    monkeypatch.setattr(blocks, "VALUES_PER_BLOCK", 1)
    assert len(list(formats.stream_tasks(tasks, format))) == parts + len(tasks.ids) - 1
    assert contents() == whole


def test_npz_gives_back_the_truth():
    truth = draw_sealed(builtin_suite("discovery"), bytes(32), pairs=2).truth
    published = formats.read_truth(formats.write_truth(truth))
    assert published.keys == truth.keys
    assert_same_fields(published, truth)


def test_json_has_a_context_by_step_and_channel():
    body = json.loads(formats.write_tasks(MIXED, "json"))
    assert body["horizons"] == [2, 6]
    second = {"id": "t0001e", "context": MIXED.values[2:5].T.tolist(), "horizon": 6, "group": 1, "history": "h0"}
    assert body["tasks"][1] == second
    assert body["tasks"][2]["context"] == MIXED.values[5].tolist()


@pytest.mark.parametrize("format", READERS)
def test_table_styles(format):
    nixtla, chronos, wide = (download(MIXED, format, style=style) for style in ("nixtla", "chronos", "wide"))
    assert list(nixtla) == ["unique_id", "ds", "y"]
    assert list(download(MIXED, format, style="autogluon")) == ["item_id", "timestamp", "target"]
    assert list(download(TASKS, format, style="chronos")) == ["item_id", "timestamp", "target"]
    second = nixtla[nixtla.unique_id == "t0001e_c1"]
    assert list(pd.to_datetime(second.ds)) == list(pd.date_range("2000-01-01", periods=32, freq="h"))
    for values in (second.y, chronos[chronos.item_id == "t0001e"].target_1, wide.loc[3, "1":].astype(float)):
        np.testing.assert_allclose(values, MIXED.values[3])
    assert chronos[chronos.item_id == "t0000e"].target_2.isna().all()
    assert wide.loc[3, :"history"].tolist() == ["t0001e", 1, 6, 1, "h0"]


def test_unknown_format_lists_the_choices():
    with pytest.raises(InvalidInputError, match="Choose from: json, csv, parquet, npz"):
        formats.write_tasks(TASKS, "xml")


def sent_as_json(tasks, rows_of, point, quantiles):
    """The same numbers by another road: `rows_of(task, channel)` picks one series' rows of a library's frame."""

    def values(task, channels, column):
        return np.column_stack([rows_of(task, channel)[column] for channel in range(channels)]).tolist()

    entries = [
        {
            "id": task,
            "point": values(task, channels, point),
            "quantiles": {level: values(task, channels, column) for level, column in quantiles.items()},
        }
        for task, channels in zip(tasks.ids, tasks.channels, strict=True)
    ]
    return formats.read_forecasts(json.dumps({"forecasts": entries}).encode(), tasks).forecasts


@pytest.mark.parametrize("tasks", [TASKS, MIXED], ids=["univariate", "mixed channels"])
def test_statsforecast_reads_our_download_and_we_read_its_files(tasks):
    pytest.importorskip("statsforecast")
    from statsforecast import StatsForecast
    from statsforecast.models import Naive, RandomWalkWithDrift

    frame = StatsForecast([Naive(), RandomWalkWithDrift()], freq="h").forecast(
        df=download(tasks, "csv"), h=6, level=[80]
    )

    def rows_of(task, channel):
        return frame[frame.unique_id == (task if tasks is TASKS else f"{task}_c{channel}")]

    expected = sent_as_json(tasks, rows_of, "RWD", {"0.1": "RWD-lo-80", "0.9": "RWD-hi-80"})
    for data in (csv(frame), csv(frame, index=True), frame.to_parquet()):
        assert_same(formats.read_forecasts(data, tasks, column="RWD").forecasts, expected)


@pytest.mark.reproduction
@pytest.mark.parametrize("tasks", [TASKS, MIXED], ids=["univariate", "mixed channels"])
def test_chronos_2_reads_our_download_and_we_read_its_files(tasks):
    pipeline = pytest.importorskip("chronos").Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    contexts = download(tasks, "parquet", style="chronos")
    targets = list(contexts.columns[2:])
    frame = pipeline.predict_df(contexts, prediction_length=6, target=targets)

    def rows_of(task, channel):
        return frame[(frame.item_id == task) & (frame.target_name == targets[channel])]

    expected = sent_as_json(tasks, rows_of, "predictions", {f"0.{tenth}": f"0.{tenth}" for tenth in range(1, 10)})
    # As text, a float32 is rounded to its shortest decimal.
    for data, rtol in ((frame.to_parquet(), 0), (csv(frame, index=True), 1e-7)):
        upload = formats.read_forecasts(data, tasks)
        assert_same(upload.forecasts, expected, rtol)
        assert upload.point == "median"


@pytest.mark.parametrize("channels", [1, 3])
def test_data_frame_function(channels):
    contexts = np.random.default_rng(0).normal(size=(4, 10, channels))
    last = formats.contexts_frame(contexts).to_pandas().groupby("unique_id").tail(5)
    returned = last.assign(ds=last.ds + pd.Timedelta(hours=5), model=last.y, **{"model-hi-80": last.y + 1})
    forecast, _, _ = formats.read_forecast_frame(returned[::-1].set_index("unique_id"), contexts, 5)
    np.testing.assert_array_equal(forecast.point, contexts[:, -5:])
    np.testing.assert_array_equal(forecast.quantiles, [contexts[:, -5:] + 1])
    assert forecast.levels == (0.9,)
    with pytest.raises(InvalidInputError, match="data frame, not ndarray"):
        formats.read_forecast_frame(contexts, contexts, 5)
