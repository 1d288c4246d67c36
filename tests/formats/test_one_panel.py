"""One panel, in any layout, order, zone and spelling, gives the same array or a refusal, and never another array."""

import random

import numpy as np
import pandas as pd
import pytest

from stresscast_domain.errors import InvalidInputError
from tests.formats.batches import csv, read_series

ROWS = 130
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%y-%m-%d", "%m/%d/%y", "%d-%b-%y", "%b %d, %Y", "%Y%m%d"]
DATES += ["%A, %d %B %Y", "%Y/%m/%d", "%Y年%m月%d日"]
HOURS = [f"{date} {clock}" for date in DATES for clock in ("%H:%M", "%I:%M:%S %p")] + ["%Y%m%d%H", "%Y%m%dT%H%M%S"]
SPELLINGS = {
    "h": HOURS,
    "15min": [spelling for spelling in HOURS if "%M" in spelling] + ["%Y%m%d%H%M"],
    "D": [*DATES, "%Y%j"],
    "B": DATES,
    "W-MON": [*DATES, "%G-W%V", "%G%V"],
    "MS": [*DATES, "%Y-%m", "%Y%m", "%b-%y", "%B %Y", "%YM%m", "%m/%Y"],
}
PARTS = {"h": ["%Y", "%m", "%d", "%H"], "D": ["%Y", "%m", "%d"], "B": ["%Y", "%b", "%d"], "MS": ["%Y", "%m"]}
ZONES = ["Asia/Tokyo", "Europe/London", "America/New_York", "Australia/Sydney", "Europe/Berlin"]
LABELS = [["north", "south", "east"], [1, 2, 3], ["EU", "NA", "AS"], [1701, 1702, 1703], ["Омск", "Тула", "Орёл"]]


def time_columns(rng, freq):
    """The same `ROWS` steps, as one or more columns."""
    start = f"{rng.randint(1985, 2023)}-{rng.choice([3, 10, rng.randint(1, 12)])}-{rng.randint(1, 28)}"
    times, name = pd.date_range(start, periods=ROWS, freq=freq), rng.choice(["date", "when", "Zeitpunkt", "x"])
    way = rng.choice(["spelt"] * 5 + ["zoned"] * 2 + ["unix", "parts", "date and clock"])
    if way == "zoned":
        zoned = pd.date_range(start, periods=ROWS, freq=freq, tz=rng.choice(ZONES))
        return {name: rng.choice([zoned, zoned.tz_convert("UTC"), zoned.strftime("%Y-%m-%d %H:%M %Z")])}
    if way == "unix":
        return {name: times.as_unit(rng.choice(["s", "ms"])).asi8}
    if way == "parts" and freq in PARTS:
        names = rng.choice([["year", "month", "day", "hour"], ["Jahr", "Monat", "Tag", "Stunde"]])
        return {name: times.strftime(part) for name, part in zip(names, PARTS[freq], strict=False)}
    if way == "date and clock" and freq in ("h", "15min"):
        clock = rng.choice(["%H:%M", "%H%M", "%H" if freq == "h" else "%H.%M.%S"])
        return {name: times.strftime(rng.choice(DATES)), "Uhr": times.strftime(clock)}
    return {name: times.strftime(rng.choice(SPELLINGS[freq]))}


def saved_panel(seed):
    """A file, its series' labels, and the array that it holds."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    values = (50 + numbers.normal(size=(ROWS, 3)).cumsum(axis=0)).round(rng.choice([0, 2]))
    times, labels = time_columns(rng, rng.choice(list(SPELLINGS))), rng.choice(LABELS)
    frame = pd.DataFrame(times | dict(zip(map(str, labels), values.T, strict=True)))
    layout = rng.choice(["wide", "long", "long", "long by time", "across"])
    if layout == "across" and len(times) == 1:
        frame = frame.set_index(list(times)).rename(index=str)[:: rng.choice([1, -1])].T.reset_index(names="place")
        return csv(frame), labels, values
    if layout.startswith("long"):
        frame = frame.melt(list(times), var_name=rng.choice(["id", "place"]), value_name="level", ignore_index=False)
        frame = frame.sort_index(kind="stable") if layout == "long by time" else frame
    if rng.random() < 0.3:
        frame = frame.assign(operator=numbers.choice(["x", "y"], len(frame)))
    frame = rng.choice([frame, frame, frame[::-1], frame.sample(frac=1, random_state=seed)])
    frame = frame[rng.sample(list(frame), frame.shape[1])] if rng.random() < 0.3 else frame
    if rng.random() < 0.15:
        return frame.to_parquet(), labels, values
    return csv(frame, index=rng.random() < 0.3, **rng.choice([{}, {"sep": ";", "decimal": ","}])), labels, values


def is_read(seed):
    file, labels, values = saved_panel(seed)
    try:
        series = read_series(file)
    except InvalidInputError as error:
        assert any(f"'{option}'" in str(error) for option in ("date_order", "time_column", "keys", "transpose")), seed
        return False
    assert sorted(series.names) == sorted(map(str, labels)), seed
    ordered = series.values[:, [series.names.index(str(label)) for label in labels]]
    np.testing.assert_array_equal(ordered, values, err_msg=f"seed {seed}")
    return True


@pytest.mark.parametrize("first", range(0, 200, 100))
def test_the_same_array_or_a_refusal_that_names_an_option(first):
    assert sum(map(is_read, range(first, first + 100))) >= 95
