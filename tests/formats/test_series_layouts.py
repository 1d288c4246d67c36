"""Files that could be mistaken are read as their authors meant, or refused with the option that settles it."""

import numpy as np
import pandas as pd
import pytest

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.reading import ReadOptions
from stresscast_formats import read_each_series
from tests.formats.batches import csv, npz, read_series

ROWS = 144
VALUES = (40 + np.random.default_rng(3).normal(size=(ROWS, 4)).cumsum(axis=0)).round(2)
NAMES = ["a", "b", "c", "d"]
WIDE = pd.DataFrame(VALUES, columns=NAMES)
DAYS, HOURS, MONTHS, QUARTERS = (pd.date_range("2019-03-01", periods=ROWS, freq=f) for f in ("D", "h", "MS", "QS"))
LONG = WIDE.assign(day=DAYS).melt("day", var_name="place", value_name="level")


def wide(**times):
    return pd.concat([pd.DataFrame(times), WIDE], axis="columns")


def newest_first(**times):
    return csv(wide(**times)[::-1])


def tsf(frequency, lines):
    head = f"# Meters\n@relation m\n@attribute name string\n@attribute start date\n@frequency {frequency}\n@data\n"
    return (head + "\n".join(f"{name}:{start}:{','.join(map(str, values))}" for name, start, values in lines)).encode()


def six_day_weeks():
    days = pd.date_range("2019-03-01", periods=2 * ROWS)
    return days[days.dayofweek != 4][:ROWS]


def spread(coarse, fine):
    """A row for each place and coarse time, a column for each fine one, and then their mean."""
    rows = wide(on=coarse, part=fine).melt(["on", "part"]).pivot(index=["variable", "on"], columns="part")["value"]
    return csv(rows[fine.unique()].assign(mean=rows.mean(axis=1)), index=True)


MOIS = ["janv.", "févr.", "mars", "avr.", "mai", "juin", "juil.", "août", "sept.", "oct.", "nov.", "déc."]
SETTLED = {
    "tsf": (tsf("half_hourly", [(name, "2019-03-01 00-00-00", WIDE[name]) for name in NAMES]), "30min"),
    "tsf with carriage returns": (
        tsf("daily", [(name, "2019-03-01 00-00-00", WIDE[name]) for name in NAMES]).replace(b"\n", b"\r"),
        "1d",
    ),
    "months across": (
        csv(WIDE.set_index(MONTHS.strftime("%b %Y")).T.assign(lat=[1.5, 2, 3, 4]), index=True),
        "1mo",
    ),
    "years across, newest first": (csv(WIDE.set_index(np.arange(ROWS) + 1870)[::-1].T, index=True), "1y"),
    "milliseconds": (newest_first(ms=HOURS.as_unit("ms").asi8), "1h"),
    "years": (newest_first(anno=np.arange(ROWS) + 1850), "1y"),
    "decimal years": (newest_first(t=(2019 + np.arange(ROWS) / 12).round(3)), "1mo"),
    "years in the index": (csv(WIDE.set_index(np.arange(ROWS) + 1850)[::-1], index=True), "1y"),
    "a count that falls": (newest_first(n=np.arange(ROWS) + 500), "None"),
    "zone names": (
        newest_first(at=HOURS.shift(120).tz_localize("UTC").tz_convert("US/Eastern").strftime("%F %R %Z")),
        "1h",
    ),
    "one unknown zone": (newest_first(at=HOURS.strftime("%F %R IST")), "1h"),
    "hours from 1": (csv(wide(Dato=HOURS.strftime("%F"), HE=HOURS.hour + 1)), "1h"),
    "half hours": (csv(wide(day=DAYS[np.arange(ROWS) // 48], SP=np.arange(ROWS) % 48 + 1)), "30min"),
    "year and quarter": (newest_first(year=QUARTERS.year, quarter=QUARTERS.quarter), "3mo"),
    "year and week": (
        csv(wide(**pd.date_range("2019", periods=ROWS, freq="W").isocalendar().iloc[:, :2].reset_index(drop=True))),
        "1w",
    ),
    "quarters": (newest_first(q=[f"{time.year} Q{time.quarter}" for time in QUARTERS]), "3mo"),
    "quarter first": (newest_first(q=[f"Q{time.quarter}-{time.year}" for time in QUARTERS]), "3mo"),
    "statistics office": (newest_first(m=MONTHS.strftime("%YM%m")), "1mo"),
    "two digits across 2000": (csv(wide(on=QUARTERS.shift(-200).strftime("%m/%d/%y"))), "3mo"),
    "periods": (wide(p=MONTHS.to_period()).to_parquet(), "1mo"),
    "weekly periods as text": (csv(wide(p=pd.period_range("2019", periods=ROWS, freq="W"))), "1w"),
    "weekdays in Auckland": (
        csv(wide(on=pd.bdate_range("2019", periods=ROWS, tz="Pacific/Auckland"))),
        "1bd",
    ),
    "months in Berlin, saved in UTC": (csv(wide(on=MONTHS.tz_localize("Europe/Berlin").tz_convert("UTC"))), "1mo"),
    "closed on Fridays": (csv(wide(on=six_day_weeks())), "1d"),
    "start and end": (csv(wide(opened=HOURS, closed=HOURS.shift(1), exported="2020-01-01")), "1h"),
    "a label that changes once": (csv(wide(on=DAYS, id=["old"] * 100 + ["new"] * 44)), "1d"),
    "filtered index": (wide(on=DAYS).set_index(np.arange(ROWS) ** 2).to_parquet(), "1d"),
    "index that restarts": (csv(LONG.set_index(np.tile(np.arange(ROWS), 4)), index=True), "1d"),
    "long, with traits": (
        csv(LONG.assign(lat=np.repeat([1.5, 2.5, 3.5, 4.5], ROWS), code=np.repeat([7, 8, 9, 5], ROWS))),
        "1d",
    ),
    "long, by steps": (
        csv(LONG.assign(day=np.tile(np.arange(ROWS), 4)).rename(columns={"day": "k"})[::-1].sort_values("place")),
        "None",
    ),
    "signs": (
        csv(wide(on=DAYS).assign(a=WIDE.a.map("{} €".format), b=WIDE.b.map("£{}".format), c=WIDE.c.map("{}%".format))),
        "1d",
    ),
    "French months": (newest_first(mois=[f"{MOIS[time.month - 1]}-{time:%y}" for time in MONTHS]), "1mo"),
    "digits, day first": (newest_first(Tag=DAYS.strftime("%d%m%Y")), "1d"),
    "six digits": (newest_first(date=DAYS.strftime("%y%m%d")), "1d"),
    "intervals": (newest_first(unit=[f"{time:%d.%m.%Y %R} - {time:%d.%m.%Y %H}:59" for time in HOURS]), "1h"),
    "year and M01": (csv(wide(year=MONTHS.year, period=MONTHS.strftime("M%m"))), "1mo"),
    "date and 00 - 01": (
        csv(wide(on=HOURS.date, span=[f"{hour:02} - {hour + 1:02}" for hour in HOURS.hour])),
        "1h",
    ),
    "a logger's title": (b"TOA5,roof,CR1000,1234,v1,main.cr1,55\n" + csv(wide(on=HOURS)), "1h"),
    "numbered ids": (wide(id=np.arange(ROWS) ** 2, on=DAYS).to_parquet(), "1d"),
    "a running clock": (csv(wide(at=pd.date_range("2019", periods=ROWS, freq="s").time)), "None"),
    "a column for each month": (spread(MONTHS.shift(-2).year, MONTHS.shift(-2).strftime("%b")), "1mo"),
    "a column for each hour": (spread(HOURS.date, HOURS.strftime("%R")), "1h"),
    "saved twice over": (csv(pd.concat([wide(on=DAYS)] * 2)), "1d"),
}


@pytest.mark.parametrize("name", SETTLED)
def test_the_file_settles_its_reading(name):
    series = read_series(SETTLED[name][0])
    assert (list(series.names), str(series.step)) == (NAMES, SETTLED[name][1])
    np.testing.assert_array_equal(series.values, VALUES)
    assert not series.filled.any()


def spoiled(mark):
    return csv(wide(on=DAYS).assign(a=WIDE.a.astype(object).mask(WIDE.index.isin([5, 9]), mark)))


FRENCH = [f"{day:%d} du {day:%m} {day:%Y}" for day in DAYS]
ASKED = {
    "transpose": (csv(WIDE.T.add_prefix("V"), index=True), {"transpose": True}),
    "transpose an array": (npz(data=VALUES.T, names=NAMES), {"transpose": True}),
    "time_format": (newest_first(jour=FRENCH), {"time_format": "%d du %m %Y"}),
    "time_column": (csv(wide(sold=DAYS, paid=DAYS[np.r_[40:ROWS, :40]])), {"time_column": "sold"}),
    "date_order": (csv(wide(on=MONTHS.strftime("%b-%y")).sample(frac=1, random_state=0)), {"date_order": "mdy"}),
    "keys without times": (csv(LONG.drop(columns="day")), {"keys": ["place"]}),
    "keys to average": (csv(pd.concat([(WIDE + side).assign(on=DAYS) for side in (-0.25, 0.25)])), {"keys": ["none"]}),
    "time_column that falls": (newest_first(s=np.arange(ROWS) / 2), {"time_column": "s"}),
    "time_column that is unknown": (csv(wide(at=[f"run {row}" for row in range(ROWS)])), {"time_column": "none"}),
    "time_column of two tables": (
        csv(wide(on=DAYS).assign(later=DAYS.shift(9), e=1.5)),
        {"time_column": "on", "columns": NAMES},
    ),
    "start after a short stretch": (
        csv(pd.concat([wide(on=DAYS.shift(-shift))[:rows] for shift, rows in ((800, 9), (400, 9), (0, ROWS))])),
        {"start": "2019-01-01"},
    ),
    "start after gaps": (
        csv(pd.concat([wide(on=DAYS.shift(-shift)) for shift in (800, 400, 0)])),
        {"start": "2019-01-01"},
    ),
}


@pytest.mark.parametrize("name", ASKED)
def test_a_refusal_names_the_option_that_settles_it(name):
    file, options = ASKED[name]
    with pytest.raises(InvalidInputError, match=f"'{name.split()[0]}'"):
        read_series(file)
    series = read_series(file, **options)
    assert list(series.names) == NAMES
    np.testing.assert_allclose(series.values, VALUES)


def test_a_measurement_named_time_never_sorts_the_rows():
    frame = WIDE.rename(columns={"a": "time"})
    with pytest.raises(InvalidInputError, match="uneven and out of order"):
        read_series(csv(frame))
    for series in (read_series(csv(frame), time_column="none"), read_series(csv(frame.assign(on=DAYS)))):
        np.testing.assert_array_equal(series.values, VALUES)


def test_machines_joined_end_to_end_are_never_one_series():
    file = csv(pd.DataFrame({"machine": np.repeat([7, 8, 9, 5], ROWS), "level": LONG.level}))
    with pytest.raises(InvalidInputError, match=r"'machine'.*'keys'"):
        read_series(file)
    np.testing.assert_array_equal(read_series(file, keys="machine").values, VALUES)


@pytest.mark.parametrize(("tags", "minutes"), [(["roof", "cellar"], 30), ([1, 2], 7)])
def test_sensors_that_report_in_turn_are_never_one_series(tags, minutes):
    levels = VALUES[:, :2] + [0, 50]
    times = HOURS.repeat(2) + pd.to_timedelta([0, minutes] * ROWS, "min")
    file = csv(pd.DataFrame({"at": times, "tag": tags * ROWS, "level": levels.ravel()}))
    with pytest.raises(InvalidInputError, match=r"'tag'.*'keys'.*take turns"):
        read_series(file)
    apart = read_each_series(file, ReadOptions(keys=["tag"]))
    np.testing.assert_array_equal(np.hstack([one.values for one in apart]), levels)


def test_a_weekday_that_explains_the_values_names_no_series():
    sales = VALUES[:, 0] + 30 * DAYS.dayofweek
    for weekday in (DAYS.day_name(), DAYS.dayofweek):
        series = read_series(csv(pd.DataFrame({"on": DAYS, "sales": sales, "weekday": weekday})))
        np.testing.assert_allclose(series.values[:, 0], sales)


def test_a_series_in_each_of_many_rows_is_never_read_downwards():
    file = csv(WIDE.add_prefix("week ").assign(product=[f"p{row}" for row in range(ROWS)]))
    with pytest.raises(InvalidInputError, match=r"'product'.*'transpose'"):
        read_series(file)
    np.testing.assert_array_equal(read_series(file, transpose=True).values, VALUES.T)


def test_points_that_group_thousands_only_late_in_the_file():
    sales = [f"{count:,}".replace(",", ".") for count in range(500, 1364, 6)]
    with pytest.raises(InvalidInputError, match="group thousands"):
        read_series(csv(wide(on=DAYS).assign(a=sales), sep=";"))


def test_a_refusal_repeats_the_reading():
    with pytest.raises(InvalidInputError, match="How the file was read: Read the time from 'day'"):
        read_series(csv(LONG.drop(columns="place")))


@pytest.mark.parametrize("by", ["day", "n"])
def test_24_shops_are_never_taken_for_hours(by):
    sales = np.random.default_rng(0).normal(size=(30, 24)).cumsum(axis=0) + 10 * np.arange(24)
    frame = pd.DataFrame(sales, DAYS[:30].rename("day"), range(1, 25)).melt(var_name="n", ignore_index=False)
    file = csv(frame.reset_index().sort_values(by, kind="stable"))
    with pytest.raises(InvalidInputError, match="'time_column' to 'day,n', or name it in 'keys'"):
        read_series(file)
    np.testing.assert_array_equal(read_series(file, keys="n").values, sales)
    np.testing.assert_array_equal(read_series(file, time_column="day,n").values[:, 0], sales.ravel())


@pytest.mark.parametrize(
    ("times", "labels"),
    [(MONTHS, {"shop": range(1, 29)}), (DAYS, {"opens": ["08:00", "09:00"], "shop": ["north", "south"]})],
)
def test_what_belongs_to_a_series_is_never_taken_for_a_part_of_the_time(times, labels):
    frame = pd.DataFrame(labels).merge(pd.DataFrame({"on": times}), how="cross")
    file = csv(frame.assign(sales=np.random.default_rng(0).normal(size=len(frame))))
    with pytest.raises(InvalidInputError, match="a part of the time, or tell series apart"):
        read_series(file)
    assert read_series(file, keys=list(labels)).values.shape == (ROWS, len(labels["shop"]))


def test_whole_measurements_are_not_taken_for_times():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.integers((0, 1900), (100, 1920), (5000, 2)), rng.integers(2, size=5000).cumsum()])
    np.testing.assert_array_equal(read_series(csv(pd.DataFrame(values, columns=NAMES[:3]))).values, values)


def test_whole_measurements_are_not_taken_for_keys():
    rng = np.random.default_rng(0)
    frame = pd.MultiIndex.from_product([range(1, 9), range(1, 7), DAYS], names=["store", "item", "on"]).to_frame()
    frame = frame.assign(sold=rng.poisson(4, len(frame)), offer=rng.integers(2, size=len(frame)))
    series = read_series(csv(frame[(rng.random(len(frame)) > 0.1) | (frame.on == DAYS[0])]), columns="sold")
    assert series.names == tuple(f"{store}/{item}" for store in range(1, 9) for item in range(1, 7))
    np.testing.assert_array_equal(
        series.values[~series.filled], frame.sold.to_numpy().reshape(48, -1).T[~series.filled]
    )


def test_columns_pick_a_measure_a_series_or_a_channel():
    file = csv(LONG.assign(price=LONG.level + 1))
    assert read_series(file, columns="level").names == tuple(NAMES)
    assert read_series(file, columns=["c", "a/price"]).names == ("c/level", "c/price", "a/price")


def test_two_rows_of_names():
    frame = WIDE.set_axis(pd.MultiIndex.from_product([["low", "high"], ["X", "Y"]]), axis="columns").set_index(
        DAYS.rename("on")
    )
    merged = csv(frame, index=True).replace(b"low,low,high,high", b"low,,high,").replace(b"on,,,,\n", b"")
    for file in (csv(frame, index=True), merged):
        assert read_series(file).names == ("low_X", "low_Y", "high_X", "high_Y")


@pytest.mark.parametrize("encoding", ["cp1251", "koi8-r", "shift_jis"])
def test_names_in_another_encoding_stay_different(encoding):
    names = ["Орёл", "Омск", "Тула", "Сочи"]
    file = csv(LONG.replace(dict(zip(NAMES, names, strict=True)))).decode().encode(encoding)
    np.testing.assert_array_equal(read_series(file).values, VALUES)
    assert list(read_series(file, encoding=encoding).names) == names
    with pytest.raises(InvalidInputError, match="unknown encoding"):
        read_series(file, encoding="russian")


@pytest.mark.parametrize(
    ("mark", "missing"),
    [("...", None), ("*", None), (":", None), (-0.99, None), ("ERR", ["ERR"]), (-999, [-7]), (7, ["7"])],
)
def test_marks_of_missing_values(mark, missing):
    assert np.argwhere(read_series(spoiled(mark), missing=missing).filled).tolist() == [[5, 0], [9, 0]]


def test_codes_can_be_turned_off():
    assert read_series(spoiled(-999), missing=["none"]).values.min() == -999


def test_the_note_on_a_code_names_the_channels_that_keep_it():
    frame = wide(on=DAYS).assign(b=np.arange(ROWS) % 9 * 100.0 - 400)
    frame.loc[7, "a"] = -200
    assert any("as missing, in 'a'. It stays a value in 'b'." in note for note in read_series(csv(frame)).notes)


def test_each_series_keeps_its_own_span():
    lines = [
        ("a", "2019-01-31 00-00-00", [1, "?", 3, 4]),
        ("b", "1990-06-01 00-00-00", range(30)),
        ("c", "2000-01-01 00-00-00", [5, 5]),
    ]
    first, second = read_each_series(tsf("monthly", lines))
    assert (first.values.ravel().tolist(), first.filled.ravel().tolist()) == ([1, 1, 3, 4], [False, True, False, False])
    assert (second.names, second.step, second.period, len(second.values)) == (("b",), "1mo", 12, 30)
    assert (first.times[0], second.times[-1]) == (np.datetime64("2019-01-31"), np.datetime64("1992-11-01"))
    assert any("Left out 'c'" in note for note in first.notes)
    ragged = csv(pd.DataFrame({"id": ["x"] * 9 + ["y"] * 5, "v": VALUES[:14, 0]}))
    assert [len(one.values) for one in read_each_series(ragged, ReadOptions())] == [9, 5]


def test_the_reading_describes_the_recording():
    reading = read_series(spoiled(None), start="2019-03-03", end="2019-03-22").reading()
    assert reading.summary == "Read 20 rows of 4 channels, 1 day apart, from 2019-03-03 to 2019-03-22."
    assert [channel.missing_share for channel in reading.channels] == [0.1, 0, 0, 0]
    assert (reading.first_rows[3].time, reading.first_rows[3].values) == ("2019-03-06", (None, *VALUES[5, 1:]))
