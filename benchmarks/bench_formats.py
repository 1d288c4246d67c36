"""Reading forecasts and series, against pandas and utilsforecast."""

import io
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from utilsforecast.evaluation import evaluate
from utilsforecast.losses import coverage, mqloss, mse

import stresscast_formats as formats
from benchmarks.harness import Result, speedup, time_side_by_side
from stresscast_domain.arrays import Draw, Forecasts
from stresscast_evaluator.scoring.scorer import score
from stresscast_generators import builtin_suite, draw_open, draw_sealed

HORIZON = 192
LEVELS = tuple(tenth / 10 for tenth in range(1, 10))
WIDTHS = [20, 40, 60, 80]
# The nine levels as Nixtla's libraries name them.
COLUMNS = [*(f"M-lo-{width}" for width in WIDTHS[::-1]), "M-median", *(f"M-hi-{width}" for width in WIDTHS)]


def run() -> Iterator[Result]:
    yield _parquet_against_pandas()
    yield from _upload_to_scores()
    yield _series_against_pandas()


def _forecasts(draw: Draw) -> Forecasts:
    rng = np.random.default_rng(0)
    point = draw.tasks.values[:, -1:] + rng.normal(size=(len(draw.tasks.ids), HORIZON))
    return Forecasts({HORIZON: point}, LEVELS, {HORIZON: point + np.linspace(-1, 1, 9)[:, None, None]})


def _read_and_score(data: bytes, draw: Draw) -> object:
    return score(draw.truth, draw.layout, [formats.read_forecasts(data, draw.tasks).forecasts])


def _parquet_against_pandas() -> Result:
    draw = draw_sealed(builtin_suite("discovery"), bytes(32), pairs=256)
    forecasts = _forecasts(draw)
    keys = {"unique_id": np.repeat(draw.tasks.ids, HORIZON), "ds": np.tile(np.arange(HORIZON) + 1, len(draw.tasks.ids))}
    quantiles = {name: values.ravel() for name, values in zip(COLUMNS, forecasts.quantile(HORIZON), strict=True)}
    data = pd.DataFrame(keys | {"M": forecasts.point(HORIZON).ravel()} | quantiles).to_parquet()
    observed = pd.DataFrame(keys | {"y": draw.truth.future.ravel()})

    def alternative() -> object:
        frame = pd.read_parquet(io.BytesIO(data)).merge(observed, on=["unique_id", "ds"])
        return evaluate(frame, metrics=[mse, mqloss, coverage], models=["M"], level=WIDTHS)

    name = "Read, check and score 2,560 tasks with nine quantiles from Parquet, against pandas and utilsforecast"
    return speedup(name, partial(_read_and_score, data, draw), alternative, at_least=2)


def _upload_to_scores() -> Iterator[Result]:
    draw = draw_open(builtin_suite("discovery"))
    points = Forecasts(_forecasts(draw).points)
    files = {
        format: formats.write_forecasts(points, draw.tasks, format) for format in ("json", "csv", "parquet", "npz")
    }
    workbook = io.BytesIO()
    pl.read_parquet(files["parquet"]).write_excel(workbook)
    files["xlsx"] = workbook.getvalue()
    seconds = time_side_by_side(*(partial(_read_and_score, data, draw) for data in files.values()), repeats=3)
    for format, taken in zip(files, seconds, strict=True):
        yield Result(f"From the bytes of a discovery submission to its scores, {format}", taken * 1e3, "ms")


def _series_against_pandas() -> Result:
    stream = io.BytesIO()
    values = np.random.default_rng(0).gamma(4, 60, size=(28_224, 883)).round(1)
    pl.from_numpy(values).write_csv(stream)
    data = stream.getvalue()
    name = "Read and clean a CSV series of 28,224 x 883, against pandas only reading it, in CPU time"
    ours, alternative = partial(formats.read_series, data), lambda: pd.read_csv(io.BytesIO(data)).to_numpy()
    return speedup(name, ours, alternative, at_least=1, clock=time.process_time)
