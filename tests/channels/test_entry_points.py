import inspect
import json
import re
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import fields
from io import StringIO
from types import SimpleNamespace

import numpy as np
import onnx
import polars
import pytest

import stresscast
from stresscast.cli import main
from stresscast_channels import StudySettings
from tests.channels.samples import QUICK, coupled, matrix, next_neighbour

NAMES = ["a", "b", "<i>c</i>", "[bold]d", "e"]
OPTIONS = ["--horizons", "2,6", "--lookback", "16", "--set", "windows=32", "--set", "donors=4"]
OPTIONS += ["--set", "group_donors=1"]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("series") / "sensors.csv"
    polars.DataFrame(coupled(), schema=NAMES).write_csv(path)
    return path


@pytest.fixture(scope="module")
def neighbour_onnx(tmp_path_factory):
    """Forecasts each channel as the last six values of the channel before it, from a fixed 40 steps."""
    text = """
    <ir_version: 8, opset_import: ["": 17]>
    neighbour (double[n, 40, 5] context) => (double[n, 6, 5] point)
    <int64[6] steps = {34, 35, 36, 37, 38, 39}, int64[5] order = {4, 0, 1, 2, 3}> {
        recent = Gather <axis = 1> (context, steps)
        point = Gather <axis = 2> (recent, order)
    }"""
    path = tmp_path_factory.mktemp("models") / "neighbour.onnx"
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def command(*arguments):
    """Not click's own runner, which mixes the two streams in older releases."""
    with redirect_stdout(StringIO()) as stdout, redirect_stderr(StringIO()) as stderr, pytest.raises(SystemExit) as end:
        main(["channels", *map(str, arguments)])
    return SimpleNamespace(exit_code=end.value.code, stdout=stdout.getvalue(), stderr=stderr.getvalue())


def test_a_file_a_frame_and_an_array_give_one_study(file):
    expected = stresscast.channels(file, **QUICK).horizons
    assert stresscast.channels(polars.read_csv(file), **QUICK).horizons == expected
    assert stresscast.channels(coupled(), names=NAMES, **QUICK).horizons == expected


def test_every_setting_is_a_documented_parameter():
    parameters = inspect.signature(stresscast.channels).parameters
    assert {setting.name for setting in fields(StudySettings)} <= parameters.keys()
    assert re.findall(r"^ {4}(\w+):", inspect.getdoc(stresscast.channels), re.MULTILINE) == list(parameters)


def test_json_holds_the_study_whatever_the_model_prints(file, tmp_path, monkeypatch):
    # A named server is not a request to upload the file.
    monkeypatch.setenv("STRESSCAST_URL", "not an address")
    source = "from tests.channels.samples import next_neighbour\ndef forecast(x, h):\n    print(1)\n"
    (tmp_path / "mine.py").write_text(source + "    return next_neighbour(x, h)")
    result = command(file, *OPTIONS, "--split", "600,100,200", "--model", f"{tmp_path}/mine.py:forecast", "--json")
    expected = stresscast.channels(file, split=(600, 100, 200), model=next_neighbour, **QUICK)
    assert json.loads(result.stdout) == json.loads(json.dumps(expected.to_dict()))
    assert json.loads(result.stdout)["horizons"][1].keys() >= {"horizon", "drift", "adaptive_gain"}


def test_tables_and_page_keep_names_as_text(file, tmp_path):
    result = command(file, *OPTIONS, "--html", tmp_path / "report.html")
    assert "Own MSE" in result.stdout and "<i>c</i>" in result.stdout and "[bold]d" in result.stdout
    assert re.search(r"\nb +a \(0\.\d\d\) +a \([\d.]+%\) +a \([\d.]+%\)", result.stdout)
    assert "rankings of 4 sources have a recall of 0.75" in result.stdout
    page = (tmp_path / "report.html").read_text()
    assert "&lt;i&gt;c" in page and "<i>c</i>" not in page


def test_a_system_adds_what_is_truly_needed():
    output = command("--system", "hub_shift", "--rows", 1000, *OPTIONS).stdout
    assert "matches the truth at" in output
    assert re.search(r"Target +related +useful +used:ridge +used:oracle +needed", output)


def test_an_onnx_model_gets_its_own_context_length(file, neighbour_onnx):
    for result in stresscast.channels(file, model=neighbour_onnx, **QUICK).horizons:
        used = np.nan_to_num(matrix(result, "used:model")) != 0
        np.testing.assert_array_equal(used, np.roll(np.eye(5), -1, axis=1))


def test_a_supported_model_is_saved_loaded_and_studied(file, tmp_path):
    pytest.importorskip("torch")
    tiny = ["recipes.all.epochs=1", "recipes.all.steps=1", "recipes.all.width=16", "support_seeds=1"]
    settings = [part for setting in (*tiny, "support_lookback=24") for part in ("--set", setting)]
    assert command(file, *OPTIONS, *settings, "--support", "--save-models", tmp_path).exit_code == 0
    assert stresscast.load_supported_model(tmp_path / "supported-2.npz").forecast(coupled()).shape == (2, 5)
    assert "your model" in command(file, *OPTIONS, "--model", tmp_path / "supported-6.npz").stdout


def test_a_server_gives_the_same_study(file, neighbour_onnx, embedded):
    server = ["--url", embedded.url, "--token", embedded.account().token]
    for subject in ([file, "--model", neighbour_onnx], ["--system", "ring", "--rows", 1000]):
        local, remote = (json.loads(command(*subject, *OPTIONS, "--json", *more).stdout) for more in ([], server))
        assert remote == local
    assert "at least" in command(file, "--horizons", 720, *server).stderr
    assert "only ONNX" in command(file, *server, "--model", "mine.py:forecast").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--horizons", "720"], "a series of at least 3,651 rows; this one has 900"),
        (["--split", "a,b"], "--split takes numbers"),
        (["--set", "donors"], "--set takes NAME=VALUE"),
        (["--set", "donors=2", "--set", "donors.x=1"], "--set takes NAME=VALUE"),
        (["--set", "model=1"], "no setting 'model'"),
        (["--set", "block=5", "--block", "5"], "given both"),
        (["--system", "ring"], "not both"),
        (["--rows", "5"], "only to a system"),
        (["--save-models", "unused"], "Turn on the setting support"),
    ],
)
def test_mistakes_are_explained(file, arguments, message):
    result = command(file, *arguments)
    assert result.exit_code == 1 and message in result.stderr
