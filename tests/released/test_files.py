"""The page on files: what is downloaded, and what may be sent back."""

import gzip
import io
import json
from pathlib import Path

import numpy
import pandas
import pytest

from tests.released.programs import NAIVE_MSE, last_value


@pytest.fixture(scope="module")
def batch(embedded):
    """An open batch of 20 tasks."""
    return embedded.create_batch(suite="discovery", kind="open", seeds=[1101], forecasters=["naive"])


@pytest.fixture
def naive(client, batch):
    """The tasks' ids, the last value of each at every lead, and that forecast's MSE."""
    tasks = numpy.load(io.BytesIO(client.download(batch, "tasks", "npz")))
    rows = client.leaderboard(batch, "mse")["rows"]
    (mse,) = (row["value"] for row in rows if row["model"] == "naive")
    return tasks["id"], last_value(tasks["context"].reshape(20, 512), 192), mse


def test_downloads(user, batch):
    def download(what, **query):
        return io.BytesIO(user.get(f"/v1/batches/{batch}/{what}", params=query).raise_for_status().content)

    tasks, histories = json.load(download("tasks", format="json")), json.load(download("histories", format="json"))
    first = tasks["tasks"][0]
    assert tasks["horizons"] == [1, 24, 96, 192]
    assert (len(first["context"]), first["horizon"], type(first["group"])) == (512, 192, int)
    assert {one["id"]: len(one["values"]) for one in histories["histories"]}[first["history"]] == 3277

    arrays = numpy.load(download("tasks", format="npz"))
    assert {"id", "context", "channels", "horizon", "group", "history", "horizons"} <= set(arrays)
    assert (arrays["id"][0], list(arrays["context"][0].ravel())) == (first["id"], first["context"])
    assert {"id", "values", "channels"} <= set(numpy.load(download("histories", format="npz")))

    for style, columns in {
        "nixtla": ["unique_id", "ds", "y"],
        "autogluon": ["item_id", "timestamp", "target"],
        "chronos": ["item_id", "timestamp", "target"],
        "wide": ["id", "horizon", "group", "history", *map(str, range(1, 513))],
    }.items():
        assert list(pandas.read_csv(download("tasks", format="csv", style=style))) == columns
    frame = pandas.read_parquet(download("tasks", format="parquet"))
    assert list(frame["ds"][:2]) == list(pandas.date_range("2000-01-01", periods=2, freq="h"))


@pytest.mark.parametrize("format", ["json", "csv", "parquet", "npz"])
def test_the_sample_is_accepted_as_it_stands(client, format):
    sample = gzip.compress(client.download("discovery", "sample", format), 1)
    assert client.submit("discovery", sample, "sample").summary.mse == pytest.approx(NAIVE_MSE, abs=1e-4)


def test_statsforecast_on_a_download(client, batch, naive):
    from statsforecast import StatsForecast
    from statsforecast.models import Naive

    Path("tasks.parquet").write_bytes(client.download(batch, "tasks", format="parquet", style="nixtla"))
    contexts = pandas.read_parquet("tasks.parquet")
    forecasts = StatsForecast([Naive()], freq="h").forecast(df=contexts, h=192, level=[80])
    forecasts.to_parquet("forecasts.parquet")
    summary = client.submit(batch, "forecasts.parquet", "my-model").summary
    assert summary.mse == pytest.approx(naive[2]) and summary.coverage > 0.8


def test_json_forecasts(user, batch, naive):
    ids, points, mse = naive
    forecasts = [
        {"id": key, "point": list(point), "quantiles": {"0.1": list(point - 99), "0.9": list(point + 99)}}
        for key, point in zip(ids, points, strict=True)
    ]
    body = {"model": "mine", "protocol": "trained", "point": "mean", "forecasts": forecasts}
    sent = user.post(f"/v1/batches/{batch}/submissions", content=json.dumps(body)).json()
    report = user.get(f"/v1/submissions/{sent['id']}?wait=60").json()
    assert (report["model"], report["protocol"], report["point"]) == ("mine", "trained", "mean")
    assert (report["summary"]["mse"], report["summary"]["coverage"]) == pytest.approx((mse, 1))
    assert report["nominal_coverage"] == pytest.approx(0.8)


def test_npz_forecasts(client, batch, naive):
    ids, point, mse = naive
    quantiles = point[..., None] + [-99, 0, 99]
    numpy.savez("forecasts.npz", id=ids, point=point, levels=[0.1, 0.5, 0.9], quantiles=quantiles)
    summary = client.submit(batch, "forecasts.npz", "my-model").summary
    assert (summary.mse, summary.coverage) == pytest.approx((mse, 1))

    numpy.savez("samples.npz", id=ids, samples=numpy.stack([point - 1, point + 1], axis=1))
    assert client.submit(batch, "samples.npz", "samples").summary.mse == pytest.approx(mse)
    numpy.savez("horizons.npz", id=ids, point=point, **{"point@24": point[:, :24] + 100})
    report = client.submit(batch, "horizons.npz", "horizons")
    assert report.select(horizon=24).summary.mse > 9000 > report.select(horizon=96).summary.mse


@pytest.mark.parametrize(
    "header",
    [
        "id,lead,point,0.1,0.9",
        "task,h,mean,q0.1,q0.9",
        "unique_id,step,M,M-lo-80,M-hi-80",
        "item_id,t,predictions,p10,p90",
        "series,time,Point Forecast,Lo 80,Hi 80",
        "id,ds,.mean,80%_lower,80%_upper",
        "id,timestamp,forecast,10%,90%",
        "id,date,yhat,q0_1,q0_9",
        "id,lead,median,q0.1,q0.9",
        "id,lead,M,M-q-10,M-q-90",
        "id,lead,M,M_ql0.1,M_ql0.9",
        "id,lead,y,y_q0.100,y_q0.900",
        "id,lead,y,y_0.8_lower,y_0.8_upper",
        "id,lead,s0,s1,s2",
        "id,lead,sample_0,sample_1,sample_2",
    ],
)
def test_the_names_of_columns(client, batch, naive, header):
    ids, point, mse = naive
    values = point.ravel()
    columns = [numpy.repeat(ids, 192), numpy.tile(numpy.arange(1, 193), 20), values, values - 99, values + 99]
    pandas.DataFrame(dict(zip(header.split(","), columns, strict=True))).to_csv("forecasts.csv", index=False)
    summary = client.submit(batch, "forecasts.csv", "my-model").summary
    assert (summary.mse, summary.coverage) == pytest.approx((mse, 1))


def test_other_layouts(client, batch, naive):
    ids, point, mse = naive
    wide = pandas.DataFrame(point, index=pandas.Index(ids, name="id"), columns=pandas.RangeIndex(1, 193, name="lead"))
    long = wide.stack().rename("value").reset_index()
    files = [
        wide.to_csv().encode(),
        wide.add_prefix("F").to_csv().encode(),
        wide.T.to_csv().encode(),
        long.assign(quantile=0.5).to_csv(index=False).encode(),
        pandas.concat([long.assign(sample=0), long.assign(sample=1)]).to_csv(index=False).encode(),
        pandas.DataFrame({"id": ids, "predictions": list(point)}).to_parquet(),
    ]
    for file in files:
        assert client.submit(batch, file, "my-model").summary.mse == pytest.approx(mse)
    two_models = long.assign(First=0.5, Second=long["value"]).drop(columns="value").to_csv(index=False).encode()
    assert client.submit(batch, two_models, "my-model", column="Second").summary.mse == pytest.approx(mse)
