import gzip
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stresscast_domain.errors import InvalidInputError
from tests.formats.batches import csv, npz, read_donor, read_series, series_frame, xlsx

FRAME = series_frame()
VALUES = FRAME[["a", "b"]].to_numpy()
CLEAN = csv(FRAME)
DATE = FRAME["date"].dt


def noted(series, words):
    return any(words in note for note in series.notes)


SAVED = {
    "clean": CLEAN,
    "bytearray": bytearray(CLEAN),
    "gzip": gzip.compress(CLEAN),
    "parquet": FRAME.set_index("date").to_parquet(),
    "xlsx": xlsx({"data": FRAME}, startrow=1),
    "npz": npz(data=VALUES, names=["a", "b"], dates=FRAME["date"].to_numpy()),
    "pandas": FRAME.set_index("date"),
    "polars": pl.from_pandas(FRAME),
    "newest first": csv(FRAME[::-1]),
    "index": csv(FRAME, index=True),
    "title, units and totals": b"Station,7\n\n" + CLEAN.replace(b"\n", b"\n,kW,kW\n", 1) + b"Total,1,2\n",
    "groups above": b",load,\n" + CLEAN,
    "european": csv(FRAME, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
    "american": csv(FRAME, date_format="%m/%d/%y %I:%M %p"),
    "month names": csv(FRAME, date_format="%d %b %Y %H:%M"),
    "month name first": csv(FRAME, date_format="%B %d, %Y %H:%M"),
    "midnight without a time": CLEAN.replace(b" 00:00:00", b""),
    "zones": csv(FRAME.assign(date=DATE.tz_localize("UTC").dt.tz_convert("America/St_Johns"))),
    "date and time": csv(FRAME.assign(date=DATE.strftime("%Y%m%d"), time=DATE.strftime("%H:%M"))),
    "calendar columns": csv(FRAME.assign(year=DATE.year, month=DATE.month, day=DATE.day, hour=DATE.hour).iloc[:, 1:]),
    "epoch": csv(FRAME.assign(date=FRAME["date"].astype("int64") // 10**6)),
    "day numbers": csv(FRAME.assign(date=(FRAME["date"] - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"))),
    "long": csv(FRAME.melt("date")),
    "long with any key": csv(FRAME.melt("date", var_name="meter").sort_values("date", kind="stable")),
    "text and empty columns": csv(FRAME.assign(sky=["sun", "rain"] * 100, nothing=None)),
}


@pytest.mark.parametrize("name", SAVED)
def test_saved_file_reads_as_the_clean_one(name):
    series = read_series(SAVED[name])
    np.testing.assert_array_equal(series.values, VALUES)
    assert (series.names, str(series.step), series.period) == (("a", "b"), "1h", 24)


def saved_by(save, **options):
    stream = io.BytesIO()
    save(stream, VALUES, **options)
    return stream.getvalue()


UNDATED = {
    "headerless": csv(pd.DataFrame(VALUES), header=False),
    "numbered header": csv(pd.DataFrame(VALUES)),
    "numbered header and index": csv(pd.DataFrame(VALUES), index=True),
    "title and no header": b"Two sensors\n" + csv(pd.DataFrame(VALUES), header=False),
    "savetxt": saved_by(np.savetxt, header="0 1"),
    "npy": saved_by(np.save),
    "pems": npz(data=np.stack([VALUES, -VALUES, VALUES * 2], axis=-1)),
    "long without times": csv(pd.DataFrame(VALUES).melt(var_name="id")),
    "array": VALUES,
}


@pytest.mark.parametrize("name", UNDATED)
def test_series_without_dates(name):
    series = read_series(UNDATED[name])
    np.testing.assert_array_equal(series.values, VALUES)
    assert (series.names, series.step) == (("0", "1"), None)


def test_numbers_can_name_channels():
    assert read_series(csv(FRAME.set_axis(["", "400001", "400017"], axis="columns"))).names == ("400001", "400017")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a;b\n1.234,5;1\n2.000;2\n7,25;3\n", [1234.5, 2000, 7.25]),
        ('a,b\n"1,234.5",1\n"2,000",2\n−7.25,3\n', [1234.5, 2000, -7.25]),
        ("a;b\n1 234,5;1\n2\u00a0000;2\n7;3\n", [1234.5, 2000, 7]),
        ("a;b\n1.234;1.5\n2.000;2\n7;3\n", [1.234, 2, 7]),
        ("load\n1,5\n2,25\n7\n", [1.5, 2.25, 7]),
        ("x^2\n1.5\n2.25\n7\n", [1.5, 2.25, 7]),
    ],
)
def test_decimal_marks_and_thousands(text, values):
    assert read_series(text.encode()).values[:, 0].tolist() == values


@pytest.mark.parametrize(
    ("freq", "period"), [("15min", 96), ("D", 7), ("B", 5), ("W", 52), (pd.offsets.MonthEnd(), 12), ("QS", 4)]
)
def test_calendar_steps_leave_no_gaps(freq, period):
    series = read_series(csv(series_frame(freq=freq, start="1970-01-01")))
    np.testing.assert_array_equal(series.values, VALUES)
    assert series.period == period


def test_trading_hours_are_not_padded_with_nights():
    frame = series_frame(24 * 25)
    frame = frame[frame["date"].dt.hour.between(9, 16)]
    series = read_series(csv(frame))
    assert len(series.values) == len(frame) and series.period == 8 and not series.filled.any()


BERLIN = pd.date_range("2021-02-20", "2021-11-30", freq="h", tz="Europe/Berlin")
ZONED = {
    "frame": lambda frame: (frame, {}),
    "offsets": lambda frame: (csv(frame), {}),
    "a given format": lambda frame: (csv(frame), {"time_format": "%Y-%m-%d %H:%M:%S%z"}),
    "names": lambda frame: (csv(frame, date_format="%F %R %Z"), {}),
    "long": lambda frame: (csv(frame.assign(b=1000 + frame.a).melt("at")), {}),
    "across": lambda frame: (csv(frame[:1500].set_index("at").T), {}),
}


@pytest.mark.parametrize("name", ZONED)
def test_zoned_hours_are_read_on_the_clock_that_their_season_follows(name):
    noise = np.random.default_rng(0).normal(size=len(BERLIN))
    for hours, filled in ((BERLIN.hour, 1), (BERLIN.tz_convert("Etc/GMT-1").hour, 0)):
        data, options = ZONED[name](pd.DataFrame({"at": BERLIN, "a": noise + 20 * (hours == 8)}))
        series = read_series(data, **options)
        assert set(pd.DatetimeIndex(series.times[series.values[:, 0] > 10]).hour) == {8}
        assert (series.filled[:, 0].sum(), noted(series, "the local clock")) == (filled, bool(filled))


def one_column(cells):
    return "\n".join(["level", *map(str, cells), "", ""]).encode()


@pytest.mark.parametrize("mark", ["NA", "nan", '""', "", " "])
def test_an_undated_row_without_a_value_keeps_its_step_or_is_asked_about(mark):
    data = one_column([*VALUES[:30, 0], mark, mark, *VALUES[32:, 0]])
    if is_blank := not mark.strip():
        with pytest.raises(InvalidInputError, match=r"Row 32 is blank.*Set 'missing' to 'blank'"):
            read_series(data)
        np.testing.assert_array_equal(read_series(data, missing="none").values[30:, 0], VALUES[32:, 0])
    series = read_series(data, missing="blank" if is_blank else None)
    assert np.flatnonzero(series.filled).tolist() == [30, 31]
    np.testing.assert_array_equal(series.values[32:, 0], VALUES[32:, 0])


def test_spacing_that_an_undated_file_shows_to_be_such_is_skipped():
    both = csv(FRAME[["a", "b"]])
    for data in (one_column(VALUES[:, 0]).replace(b"\n", b"\n\n"), both.replace(b"\n", b"\n\n", 9)):
        np.testing.assert_array_equal(read_series(data).values[:, 0], VALUES[:, 0])
    with pytest.raises(InvalidInputError, match="Row 4 is blank"):
        read_series(both.replace(b"\n", b"\n,\n", 2))


def test_ambiguous_dates_need_their_order():
    data = csv(series_frame(12, "D", "2024-02-01"), date_format="%d/%m/%Y")
    with pytest.raises(InvalidInputError, match=r"dd-mm-yyyy or mm-dd-yyyy\. Set 'date_order'"):
        read_series(data)
    np.testing.assert_array_equal(read_series(data, date_order="dmy").values, VALUES[:12])


def untidy():
    frame = FRAME.copy()
    frame.loc[[0, 1, 50, 199], "a"] = np.nan
    frame.loc[[70, 71], "b"] = [-9999, np.inf]
    return pd.concat([frame.drop(index=range(100, 105)), FRAME[30:31].assign(a=0.0)])


def on_grid(frame):
    return frame.replace([-9999, np.inf], np.nan).groupby("date").mean().asfreq("h")


def test_cleaning_matches_pandas_and_reports_each_rule():
    series = read_series(csv(untidy()))
    np.testing.assert_allclose(series.values, on_grid(untidy()).ffill().dropna())
    for words in (
        "1 cell of -9999",
        "1 infinite",
        "Sorted",
        "Averaged 1 row",
        "Added 5 rows",
        "2 rows at the start",
        "Filled 14",
    ):
        assert noted(series, words), words


@pytest.mark.parametrize("row", [2, 50, 71, 104])
def test_no_row_takes_anything_from_a_later_one(row):
    changed = untidy()
    changed.loc[changed.index > row, ["a", "b"]] += 0.5
    before, after = read_series(csv(untidy())).values, read_series(csv(changed), missing=[-9999, -9998.5]).values
    np.testing.assert_array_equal(before[: row - 1], after[: row - 1])
    assert (before != after).any()


def test_the_mask_marks_each_value_that_the_file_does_not_give():
    np.testing.assert_array_equal(read_series(csv(untidy())).filled, on_grid(untidy()).isna()[2:])
    donor, expected = read_donor(csv(untidy()), columns="A"), on_grid(untidy())["a"][2:-1]
    np.testing.assert_allclose(donor.values[:, 0], expected.ffill())
    np.testing.assert_array_equal(donor.filled[:, 0], expected.isna())
    np.testing.assert_array_equal(donor.times, expected.index)


def test_long_gap_or_outage_is_not_filled():
    gap = FRAME.index.isin(range(40, 80))
    for series in (read_series(csv(FRAME[~gap])), read_donor(csv(FRAME.assign(a=FRAME.a.mask(gap))), columns="a")):
        np.testing.assert_array_equal(series.values[:, 0], VALUES[80:, 0])
        assert noted(series, "longest stretch")


def test_code_within_the_data_is_a_value():
    frame = FRAME.assign(a=np.linspace(-200, 300, 200), b=np.linspace(0, 9999, 200))
    np.testing.assert_allclose(read_series(csv(frame)).values, frame[["a", "b"]])


def test_codes_and_rows_can_be_kept():
    frame = untidy().replace(np.inf, 1).dropna()
    np.testing.assert_array_equal(read_series(csv(frame), as_is=True).values, frame[["a", "b"]])
    assert read_series(csv(frame), missing=[]).values.min() == -9999


def test_cleaning_leaves_the_callers_data_alone():
    column = np.where(np.arange(200) == 9, -9999, VALUES[:, 0])
    for data in (column.copy(), pd.DataFrame({"a": column.copy()}), pl.DataFrame({"a": column.copy()})):
        assert read_series(data).values.min() > -9999
        np.testing.assert_array_equal(np.asarray(data).ravel(), column)


def test_constant_channel_is_kept_and_reported():
    series = read_series(csv(FRAME.assign(fixed=3)))
    assert series.names == ("a", "b", "fixed") and noted(series, "never change: 'fixed'")


def test_sparse_and_late_channels_are_left_out():
    series = read_series(csv(FRAME.assign(sparse=FRAME.a[::3], late=FRAME.a[60:])))
    assert series.values.shape == (200, 2) and noted(series, "'sparse'") and noted(series, "'late'")


SPOILED = csv(FRAME.assign(b=FRAME.b.astype(object).mask(FRAME.index == 9, "<0.5")))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"#REF!,8.25\n1.5,2.5\n3.5,4.5\n2.5,1.5\n", "'#REF!' in row 1 is not a number"),
        (b"visits\n513\n97\n" + b"1.116\n2.907\n" * 5, "group thousands"),
        (SPOILED, "'<0.5' in row 11 is not a number"),
        (CLEAN.replace(b"2024-01-30 05", b"2024-02-30 05"), "in row 7 is not a date"),
        (csv(FRAME.assign(a=1, b=2)), "channel ever changes"),
        (csv(FRAME.assign(a="x", b="y")), "no column of measurements"),
        (npz(data=VALUES.T), r"\[row, channel\]"),
        (npz(train=VALUES, test=VALUES), "Name the series 'data'"),
        (b'{"a": [1, 2]}', "is JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(data, words):
    with pytest.raises(InvalidInputError, match=words):
        read_series(data)


def test_choosing_columns():
    assert read_series(SPOILED, columns=["a"]).names == ("a",)
    assert read_series(SAVED["long"], columns=["b", "a"]).values.tolist() == VALUES[:, ::-1].tolist()
    with pytest.raises(InvalidInputError, match=r"'a', 'b'\. Say which"):
        read_donor(CLEAN)


@pytest.mark.parametrize("name", ["ETTh1.csv", "ETTh2.csv", "ETTm1.csv.gz", "weather.csv.gz", "exchange_rate.txt.gz"])
def test_published_benchmarks_are_read_as_they_stand(real_data, name):
    expected = pd.read_csv(real_data / name, header=None if "txt" in name else 0).select_dtypes("number")
    np.testing.assert_allclose(read_series((real_data / name).read_bytes(), as_is=True).values, expected, rtol=1e-12)


def test_weather_is_cleaned_like_any_other_file(real_data):
    series = read_series((real_data / "weather.csv.gz").read_bytes())
    assert series.values.shape == (52_704, 21) and series.values.min() > -9999


def test_air_quality(real_data):
    path = real_data / "AirQualityUCI.csv"
    expected = pd.read_csv(path, sep=";", decimal=",", na_values=[-200]).dropna(subset="Date")
    donor, series = read_donor(path.read_bytes(), columns="C6H6(GT)"), read_series(path.read_bytes())
    np.testing.assert_allclose(donor.values[:, 0], expected["C6H6(GT)"].ffill())
    assert donor.period == 24 and len(series.names) == 12 and "NMHC(GT)" not in series.names
    np.testing.assert_allclose(series.values, expected[list(series.names)].ffill())


def test_metro(real_data):
    path = real_data / "Metro_Interstate_Traffic_Volume.csv"
    hourly = pd.read_csv(path, parse_dates=["date_time"]).groupby("date_time")["traffic_volume"].mean().asfreq("h")
    for start, first in ((None, "2015-06-11 20:00"), ("2015-09-30", "2015-09-30")):
        donor = read_donor(path.read_bytes(), columns="traffic_volume", start=start)
        np.testing.assert_allclose(donor.values[:, 0], hourly[first:].ffill())
    assert read_series(path.read_bytes()).values.shape == (28_972, 5)
