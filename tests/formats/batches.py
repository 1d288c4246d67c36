"""Small batches and forecasts for them."""

import io

import numpy as np
import pandas as pd

import stresscast_formats as formats
from stresscast_domain.arrays import Forecasts, Tasks
from stresscast_domain.reading import ReadOptions

LEVELS = (0.1, 0.5, 0.9)


def make_tasks(channels=(1, 1, 1), horizons=(2, 6), steps=32):
    count = len(channels)
    values = 5 + np.random.default_rng(0).normal(size=(sum(channels), steps))
    ids = tuple(f"t{position:04x}e" for position in range(count))
    histories = tuple(f"h{position // 2}" for position in range(count))
    return Tasks(ids, np.array(channels), values, horizons, np.arange(count) % 2, histories)


def make_forecasts(tasks, levels=LEVELS, horizons=None):
    rng = np.random.default_rng(1)
    series = len(tasks.values)
    points = {horizon: 5 + rng.normal(size=(series, horizon)) for horizon in horizons or tasks.horizons[-1:]}
    quantiles = {horizon: 5 + rng.normal(size=(len(levels), series, horizon)) for horizon in points if levels}
    return Forecasts(points, levels, quantiles)


def long_frame(tasks, forecasts):
    """The longest horizon as id, channel, lead, point and a column per level, built by a plain loop."""
    horizon = tasks.horizons[-1]
    series = [
        (task, channel) for task, count in zip(tasks.ids, tasks.channels, strict=True) for channel in range(count)
    ]
    rows = [
        {"id": task, "channel": channel, "lead": lead + 1, "point": forecasts.point(horizon)[row, lead]}
        | {str(level): forecasts.quantile(horizon)[index, row, lead] for index, level in enumerate(forecasts.levels)}
        for row, (task, channel) in enumerate(series)
        for lead in range(horizon)
    ]
    frame = pd.DataFrame(rows)
    return frame if tasks.channels.max() > 1 else frame.drop(columns="channel")


def csv(frame, **options):
    return frame.to_csv(**{"index": False, **options}).encode()


def xlsx(sheets, **options):
    stream = io.BytesIO()
    with pd.ExcelWriter(stream, engine="xlsxwriter") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, **{"index": False, **options})
    return stream.getvalue()


def npz(**arrays):
    stream = io.BytesIO()
    np.savez_compressed(stream, **arrays)
    return stream.getvalue()


def assert_same(actual, expected, rtol=0.0):
    assert actual.levels == expected.levels
    for ours, theirs in ((actual.points, expected.points), (actual.quantiles, expected.quantiles)):
        assert ours.keys() == theirs.keys()
        for horizon in theirs:
            np.testing.assert_allclose(ours[horizon], theirs[horizon], rtol=rtol, atol=0)


def series_frame(rows=200, freq="h", start="2024-01-30"):
    values = np.random.default_rng(2).normal(10, 3, size=(rows, 2)).round(2)
    return pd.DataFrame({"date": pd.date_range(start, periods=rows, freq=freq), "a": values[:, 0], "b": values[:, 1]})


def read_series(data, **options):
    return formats.read_series(data, ReadOptions(**options))


def read_donor(data, **options):
    return formats.read_donor(data, ReadOptions(**options))
