"""How a file is read can be seen before anything runs, and is the same in Python and on the command line."""

import json
from dataclasses import asdict

import pytest
from click.testing import CliRunner

import stresscast
from stresscast.cli import main

FILE = "Tag;Ort;Wert\n" + "".join(
    f"{day:02}.01.24;{place};{'Störung' if day == 2 else day * size}\n"
    for place, size in (("Köln", 1), ("Kiel", 2))
    for day in range(10, 0, -1)
)
OPTIONS = ["--date-order", "dmy", "--encoding", "cp1252", "--missing", "Störung"]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "werte.csv").write_text(FILE, "cp1252")
    return str(tmp_path / "werte.csv")


def test_the_command_shows_rows_step_span_channels_and_first_rows(path):
    lines = CliRunner().invoke(main, ["inspect", path, *OPTIONS]).output.splitlines()
    assert lines[0] == "Read 10 rows of 2 channels, 1 day apart, from 2024-01-01 to 2024-01-10."
    assert lines[4].split() == ["Kiel", "10.0%", "2", "-", "6", "8", "10"]
    assert any("'Ort'" in line for line in lines[5:])


def test_python_gives_what_the_command_prints(path):
    reading = stresscast.inspect(path, date_order="dmy", encoding="cp1252", missing="Störung")
    printed = CliRunner().invoke(main, ["inspect", path, *OPTIONS, "--json"]).output
    assert json.loads(printed) == json.loads(json.dumps(asdict(reading)))
    assert [channel.name for channel in reading.channels] == ["Köln", "Kiel"]


def test_a_study_that_is_refused_repeats_the_reading(path):
    result = CliRunner().invoke(main, ["channels", path, *OPTIONS])
    assert result.exit_code == 1 and "Read 10 rows of 2 channels, 1 day apart" in result.output
