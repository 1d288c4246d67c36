"""Files that release 0.1.0 misread or refused. They lie in a folder `files` beside the published series."""

import pytest

from tests.formats.batches import read_series

# The start of the file's name: rows, step, and the channels' names or their number.
EXPECTED = {
    "1a": (6, "1d", 320),
    "1b": (5, "1y", 320),
    "1c": (330, "1d", 3),
    "2a": (330, "1d", "a b"),
    "2b": (330, "1d", "a b"),
    "2c": (320, "1y", "east west"),
    "2d": (330, "1h", "a b"),
    "3a": (320, "1d", "1/sales 1/price 2/sales 2/price"),
    "3b": (320, "1d", "EU/sales EU/price NA/sales NA/price"),
    "3c": (320, "1d", "1/1 1/2 2/1 2/2"),
    "3d": (336, "1h", "a b"),
    "4a": (330, "1d", "a b"),
    "4b": (336, "1mo", "a b"),
    "4c": (336, "1h", "a b"),
    "4d": (440, "1mo", "a b"),
    "5a": (330, "1bd", "a b"),
    "5b": (336, "1mo", "a b"),
    "6a": (320, "1d", "AAA BBB"),
    "6b": (330, "1d", "Close_AAA Close_BBB Open_AAA Open_BBB"),
    "6c": (330, "1d", 4),
    "7a": (330, "1d", "a b"),
    "7b": (330, "1d", "a b"),
    "7c": (336, "1mo", "a b"),
    "7d": (330, "1w", "a b"),
    **dict.fromkeys(("10a", "10b", "10c", "10f", "10g"), (400, "1h", "Temp Feuchte Druck")),
    "10d": (400, "1h", "a b"),
    "10e": (400, "1d", 3),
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
