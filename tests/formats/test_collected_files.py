"""Files that release 0.1.0 misread or refused. They lie in a folder `files` beside the published series."""

import pytest

from tests.formats.batches import read_series

# The start of the file's name: rows, step, and the channels' names or their number.
EXPECTED = {
    "1a": (6, "1 day", 320),
    "1b": (5, "12 months", 320),
    "1c": (330, "1 day", 3),
    "2a": (330, "1 day", "a b"),
    "2b": (330, "1 day", "a b"),
    "2c": (320, "12 months", "east west"),
    "2d": (330, "1 hour", "a b"),
    "3a": (320, "1 day", "1/sales 1/price 2/sales 2/price"),
    "3b": (320, "1 day", "EU/sales EU/price NA/sales NA/price"),
    "3c": (320, "1 day", "1/1 1/2 2/1 2/2"),
    "3d": (336, "1 hour", "a b"),
    "4a": (330, "1 day", "a b"),
    "4b": (336, "1 month", "a b"),
    "4c": (336, "1 hour", "a b"),
    "4d": (440, "1 month", "a b"),
    "5a": (330, "1 business day", "a b"),
    "5b": (336, "1 month", "a b"),
    "6a": (320, "1 day", "AAA BBB"),
    "6b": (330, "1 day", "Close_AAA Close_BBB Open_AAA Open_BBB"),
    "6c": (330, "1 day", 4),
    "7a": (330, "1 day", "a b"),
    "7b": (330, "1 day", "a b"),
    "7c": (336, "1 month", "a b"),
    "7d": (330, "1 week", "a b"),
    **dict.fromkeys(("10a", "10b", "10c", "10f", "10g"), (400, "1 hour", "Temp Feuchte Druck")),
    "10d": (400, "1 hour", "a b"),
    "10e": (400, "1 day", 3),
}
FILLED = {"7a": 2, "7b": 2, "10f": 90, "10g": 8}


@pytest.mark.parametrize("name", EXPECTED)
def test_it_is_read_without_options(real_data, name):
    if not (paths := list((real_data.parent / "files").glob(f"{name}-*"))):
        pytest.skip("The collected files are not beside STRESSCAST_TEST_DATA.")
    series, (rows, step, channels) = read_series(paths[0].read_bytes()), EXPECTED[name]
    assert (len(series.values), str(series.step), series.filled.sum()) == (rows, step, FILLED.get(name, 0))
    assert channels in (len(series.names), " ".join(series.names))
    assert (series.times[1:] > series.times[:-1]).all()
