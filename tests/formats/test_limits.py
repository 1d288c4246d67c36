"""Small files that would decode into large ones are refused before they are decoded."""

import gzip
import io
import json
import tracemalloc
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from stresscast_domain.arrays import Tasks
from stresscast_domain.errors import TooLargeError, UnavailableError
from stresscast_formats import check_onnx, read_forecasts, read_series, write_forecasts
from stresscast_formats.limits import Limits
from stresscast_formats.tables.reading import read_parquet
from tests.formats.batches import csv, make_forecasts, make_tasks, npz, series_frame, xlsx

TASKS = make_tasks()


def parquet(frame, **options):
    stream = io.BytesIO()
    frame.write_parquet(stream, **options)
    return stream.getvalue()


def announced_array():
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    return stream.getvalue()


def padded_workbook():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b" " * 20_000_000)
    return stream.getvalue()


def understated_parquet():
    """The footer says 3 rows, and the page headers say the truth."""
    data = parquet(pl.DataFrame({"point": np.zeros(2_000_000)}), row_group_size=2_000_000)
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    two_million, three = b"\x80\x92\xf4\x01", b"\x86\x80\x80\x00"
    assert two_million in data[start:]
    return data[:start] + data[start:].replace(two_million, three)


LARGE = {
    "gzip": lambda: gzip.compress(b"0" * 1_000_000) * 2000,
    "npz": lambda: npz(id=TASKS.ids, point=np.zeros(2_000_000, dtype=np.int8)),
    "npy header": announced_array,
    "parquet": lambda: parquet(pl.DataFrame({"point": np.zeros(2_000_000)})),
    "parquet list": lambda: parquet(pl.DataFrame({"point": [np.zeros(2_000_000)]})),
    "parquet text": lambda: parquet(pl.DataFrame({"id": ["t" * 20_000_000]})),
    "xlsx": padded_workbook,
    "csv of short rows": lambda: b"a," * 2000 + b"\n" + b"1,2\n" * 2000,
    "csv of one line": lambda: b"a," * 2_000_000,
    "json values": lambda: b'{"forecasts": [{"id": "t0000e", "point": [' + b"0," * 2_000_000 + b"0]}]}",
    "json entries": lambda: b'{"forecasts": [' + b'{"id":""},' * 200_000 + b'{"id":""}]}',
}


@pytest.mark.parametrize("name", LARGE)
def test_refused_within_bounded_memory(name, monkeypatch):
    data = LARGE[name]()
    for decoder in ("read_parquet", "read_csv", "read_ipc"):
        monkeypatch.setattr(pl, decoder, None)
    tracemalloc.start()
    try:
        with pytest.raises(TooLargeError, match="limit"):
            read_forecasts(data, TASKS)
        assert tracemalloc.get_traced_memory()[1] < 40_000_000
    finally:
        tracemalloc.stop()


def test_parquet_that_understates_gives_no_more_than_it_states():
    assert read_parquet(understated_parquet(), Limits(2_000_000 - 1)).shape == (3, 1)


def test_values_inside_lists_count_as_cells():
    with pytest.raises(TooLargeError, match="5,000 values"):
        read_parquet(parquet(pl.DataFrame({"point": [[{"on": True}] * 5000]})), Limits(1000))


def test_long_text_in_a_parquet_dictionary():
    with pytest.raises(TooLargeError):
        read_forecasts(parquet(pl.DataFrame({"id": pl.Series(["t" * 100_000] * 1000, dtype=pl.Categorical)})), TASKS)


def test_thousands_of_text_columns():
    with pytest.raises(TooLargeError, match="plain numbers"):
        read_series((b"a," * 5000 + b"b\n") * 3)


def test_workbook_with_cells_in_far_corners():
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    with pytest.raises(TooLargeError):
        read_series(stream.getvalue())


def test_long_table_whose_channels_share_no_times():
    rows = "".join(f"{row // 4 * 2 + row % 2},s{row // 2},{row % 7}\n" for row in range(20_000))
    with pytest.raises(TooLargeError):
        read_series(f"step,id,value\n{rows}".encode())


def test_largest_batch_has_room_for_nine_quantiles():
    tasks = Tasks(("t",), np.ones(1), np.empty((25_600, 0)), (1, 24, 96, 192), np.zeros(1))
    limits = Limits.for_forecasts(tasks, size=0)
    limits.check_table(25_600 * 313, 13)
    limits.check_expansion(25_600 * 313 * 13 * 8)


WIDE = make_tasks((1,) * 400, horizons=(24, 96))
LEVELS = np.arange(1, 200) / 200


def zeros_by_level():
    keys = {"id": np.repeat(WIDE.ids, 96), "lead": np.tile(np.arange(1, 97), 400)}
    return pl.DataFrame(keys | {f"q{level}": np.zeros(400 * 96, dtype=np.int8) for level in LEVELS})


def one_task_at_each_horizon():
    """Each horizon that one task states is held for all tasks."""
    entries = [
        {"id": WIDE.ids[0], "quantiles": {str(level): [0] * horizon for level in LEVELS}} for horizon in (24, 96)
    ]
    return json.dumps({"forecasts": entries}).encode()


SHRUNKEN = {
    "npz": lambda: npz(id=WIDE.ids, levels=LEVELS, quantiles=np.zeros((400, 96, 199), dtype=np.int8)),
    "parquet": lambda: parquet(zeros_by_level()),
    "gzip": lambda: gzip.compress(zeros_by_level().write_csv().encode()),
    "json": one_task_at_each_horizon,
}


@pytest.mark.parametrize("name", SHRUNKEN)
def test_a_small_file_may_not_become_a_large_forecast(name):
    reserved = []
    with pytest.raises(TooLargeError, match=r"Send fewer quantiles or samples, or save it uncompressed"):
        read_forecasts(SHRUNKEN[name](), WIDE, reserve=reserved.append)
    assert sum(reserved) < 40_000_000


def test_a_small_file_may_not_become_a_large_series():
    with pytest.raises(TooLargeError, match="25 values for each of its bytes"):
        read_series(npz(data=np.eye(3000, dtype=np.int8)))


def test_nine_quantiles_are_allowed_however_well_they_compress():
    tasks = make_tasks((1,) * 2000, horizons=(96,))
    file = npz(id=tasks.ids, levels=np.arange(1, 10) / 10, quantiles=np.full((2000, 96, 9), 5, dtype=np.int8))
    assert 25 * len(file) < 2000 * 96 * 9
    assert read_forecasts(file, tasks).forecasts.nbytes == 8 * 2000 * 96 * 10


@pytest.mark.parametrize("format", ["npz", "json"])
def test_the_reserved_memory_is_between_the_peak_and_twice_that(format):
    """tracemalloc sees NumPy's memory but not that of polars, which reads the other formats."""
    data, reserved = write_forecasts(make_forecasts(WIDE, tuple(LEVELS[9::10])), WIDE, format), []
    tracemalloc.start()
    try:
        read_forecasts(data, WIDE, reserve=reserved.append)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= sum(reserved) <= 2 * peak


@pytest.mark.parametrize(
    "read",
    [
        lambda reserve: read_forecasts(
            write_forecasts(make_forecasts(TASKS), TASKS, "parquet"), TASKS, reserve=reserve
        ),
        lambda reserve: read_forecasts(write_forecasts(make_forecasts(TASKS), TASKS, "csv"), TASKS, reserve=reserve),
        lambda reserve: read_series(gzip.compress(csv(series_frame())), reserve=reserve),
        lambda reserve: read_series(xlsx({"data": series_frame()}), reserve=reserve),
        lambda reserve: check_onnx(b"\x08\x09", reserve=reserve),
    ],
)
def test_a_refused_reservation_reaches_the_caller_and_spoils_no_later_read(read):
    def refuse(size):
        raise UnavailableError("No memory is free.")

    with pytest.raises(UnavailableError, match="No memory"):
        read(refuse)
    assert read_parquet(parquet(pl.DataFrame({"a": [1, 2]})), Limits(1000))["a"].to_list() == [1, 2]
