"""No damage to a file gets anything but a clear refusal or usable numbers."""

import gzip
import io
import random
import zipfile

import numpy as np
import pytest

from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_domain.reading import ReadOptions
from stresscast_formats import check_onnx, read_donor, read_forecasts, read_series, write_forecasts
from tests.formats.batches import csv, long_frame, make_forecasts, make_tasks, npz, series_frame, xlsx
from tests.formats.graphs import ENDLESS

TASKS = make_tasks(channels=(1, 2, 1))
FORECASTS = make_forecasts(TASKS, horizons=(2, 6))
FRAME = long_frame(TASKS, FORECASTS)
SERIES = series_frame(30)
TOKENS = [
    b",",
    b";",
    b"\n",
    b'"',
    b"\0",
    b"\xff",
    b"NaN",
    b"-",
    b"1e400",
    b"9" * 25,
    b"[",
    b"{}",
    b"id",
    b" ",
    b"/",
    b"*",
]

FORECAST_FILES = {format: write_forecasts(FORECASTS, TASKS, format) for format in ("json", "csv", "parquet", "npz")} | {
    "pandas parquet": FRAME.astype({"id": "category"}).to_parquet(compression=None),
    "lists": FRAME.drop(columns="lead").groupby(["id", "channel"]).agg(list).to_parquet(compression=None),
    "wide": csv(FRAME.pivot(index=["id", "channel"], columns="lead", values="point").round(2), index=True),
    "gzip": gzip.compress(csv(FRAME), mtime=0),
    "xlsx": xlsx({"run": FRAME}),
}
SERIES_FILES = {
    "csv": csv(SERIES),
    "european": csv(SERIES, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
    "long": csv(SERIES.melt("date")),
    "headerless": csv(SERIES.drop(columns="date"), header=False, sep=" "),
    "parquet": SERIES.to_parquet(compression=None),
    "npz": npz(data=SERIES[["a", "b"]].to_numpy(), names=["a", "b"], dates=SERIES["date"].to_numpy()),
}


def mangle(data, rng):
    if data.startswith(b"PK") and rng.random() < 0.8:
        # Damage inside a member, with its checksum made good, reaches the parser behind the archive.
        stream = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(stream, "w") as target:
            victim = rng.choice(source.namelist())
            for name in source.namelist():
                target.writestr(name, mangle(source.read(name), rng) if name == victim else source.read(name))
        return stream.getvalue()
    damaged = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(min(len(damaged), rng.choice([120, len(damaged)])) + 1)
        token = rng.choice([*TOKENS, *(rng.randbytes(1) for _ in TOKENS)])
        # Parquet's offsets survive only if nothing moves.
        removed = len(token) if data.startswith(b"PAR1") else rng.choice([0, 1, 1, 9, 200])
        damaged[at : at + removed] = token
    return bytes(damaged)


def survive(read, data, rounds, seed=0):
    rng = random.Random(seed)
    refused = 0
    for _ in range(rounds):
        try:
            assert np.isfinite(read(mangle(data, rng))).all()
        except (InvalidInputError, TooLargeError) as error:
            assert len(str(error)) < 3000 and str(error).isprintable()
            refused += 1
    assert refused > 0


def read_points(data):
    return read_forecasts(data, TASKS).forecasts.point(6)


@pytest.mark.parametrize("name", FORECAST_FILES)
def test_forecast_files(name):
    assert read_points(FORECAST_FILES[name]).shape == (4, 6)
    survive(read_points, FORECAST_FILES[name], 2 if name == "xlsx" else 8 if FORECAST_FILES[name][:3] == b"PAR" else 80)


@pytest.mark.parametrize("name", SERIES_FILES)
def test_series_files(name):
    data = SERIES_FILES[name]
    first = read_series(data).names[0]
    survive(lambda data: read_series(data).values, data, 6 if name == "parquet" else 40)
    survive(
        lambda data: read_donor(data, ReadOptions(columns=[first])).values, data, 4 if name == "parquet" else 20, seed=1
    )


def test_onnx_models():
    survive(lambda data: check_onnx(data) or 0, ENDLESS, 200)
