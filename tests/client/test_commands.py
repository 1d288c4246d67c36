"""Commands that need no server."""

import json
import sys

import click
import numpy as np
import pytest

from stresscast.cli import COMMANDS, main
from stresscast.cli.options import split_forecasters
from stresscast.loading import load_object
from stresscast_figures.numerals import figure

MODELS = "tests.client.models"


@pytest.fixture(autouse=True)
def own_search_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    for module in ("own_model", "own_part"):
        sys.modules.pop(module, None)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_listed_command_has_help(command, cli):
    found = main.get_command(click.Context(main), command)
    assert all(one.help for one in [found, *getattr(found, "commands", {}).values()])
    assert cli(command, "--help").startswith("Usage:")


def test_evaluate_prints_the_papers_row(cli):
    report = cli.json("evaluate", "ar")
    assert (round(report["summary"]["mse"], 4), round(report["summary"]["oracle_distance"], 4)) == (0.27, 0.0159)
    assert report["mechanisms"][3]["delta_oracle_distance"] == pytest.approx(-0.071129, abs=1e-6)


def test_what_a_model_prints_stays_out_of_the_json(cli, small_suite):
    report = cli.json("evaluate", f"{MODELS}:chatty", "--suite", small_suite, "--seeds", "4-5,9", "--rank")
    assert report["seeds"] == {"louder": [4, 5, 9]}
    assert f"{MODELS}:chatty" in [row["model"] for row in report["leaderboard"]["rows"]]


@pytest.mark.parametrize("reference", ["own_model:net.forward", "own_model.py:net.forward"])
def test_a_model_is_found_in_the_current_folder(reference, cli, small_suite, tmp_path):
    (tmp_path / "own_part.py").write_text("def forward(x): return x")
    (tmp_path / "own_model.py").write_text("import own_part as net")
    assert cli("evaluate", reference, "--suite", small_suite).startswith("own_model:net.forward on small")


def test_a_models_file_can_be_imported_by_its_child_processes_and_displaces_no_library(tmp_path):
    (folder := tmp_path / "models").mkdir()
    for name in ("pooled_model", "json"):
        (folder / f"{name}.py").write_text("def forecast(x): return x")
    assert load_object("models/pooled_model.py:forecast").__module__ == "pooled_model"
    assert load_object("models/json.py:forecast").__module__ != "json" and sys.modules["json"] is json


def test_a_module_without_its_function_is_recognised(cli, tmp_path):
    (tmp_path / "mine.py").touch()
    assert "as in mine:forecast" in cli.error("evaluate", "mine.forecast")


def test_a_models_own_failure_keeps_its_traceback(cli, tmp_path):
    (tmp_path / "needy.py").write_text("import an_absent_library")
    with pytest.raises(ModuleNotFoundError, match="an_absent_library"):
        cli("evaluate", "needy:forecast")


def test_a_mistyped_selection_does_not_lose_the_run(cli, small_suite, tmp_path):
    assert "Choose from louder" in cli.error(
        "evaluate", "ar", "--suite", small_suite, "--mechanism", "x", "--save", "r.json"
    )
    assert json.loads((tmp_path / "r.json").read_text())["mechanisms"][0]["name"] == "louder"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("evalute ar", "'evaluate'"),
        ("evaluate arima", "no forecaster named 'arima'"),
        ("evaluate absent:forecast", "No module named 'absent'"),
        ("evaluate absent.py:forecast", "There is no file absent.py"),
        ("evaluate model.py", "as in model.py:forecast"),
        ("evaluate absent.onnx", "absent.onnx: No such file"),
        (f"evaluate {MODELS}:first_value", "It has: chatty, last_value"),
        ("evaluate ar --suite absent", "Choose from: discovery"),
        ("evaluate ar --seeds 5-1", "rising ranges"),
        ("evaluate ar --seeds 1-999999999999999999", "up to 100,000"),
        ("evaluate ar --leads 0", "counted from 1"),
        ("evaluate ar --save r.txt", "saved as .html"),
        ("evaluate ar --save absent/r.json", "no folder 'absent'"),
        ("adapt ar", "ar cannot be adapted. Choose from: chronos-2"),
        ("leaderboard", "Set STRESSCAST_URL"),
        ("batch create b --closes-at tomorrow", "write a time as"),
        ("plan check absent", "neither a file nor a shipped plan"),
    ],
)
def test_a_mistake_gets_one_line(words, message, cli):
    line = cli.error(*words.split())
    assert line.startswith("Error: ")
    assert message in line


def test_users_text_is_neither_markup_nor_escapes(cli, small_suite):
    name = "[bold]a[/bold] :fire: \x1b[2J\u202e"
    text = cli("evaluate", "ar", "--suite", small_suite, "--name", name, "--rank")
    assert text.count(r"[bold]a[/bold] :fire: \x1b[2J\u202e") == 2
    as_json = cli("evaluate", "ar", "--suite", small_suite, "--name", name, "--json")
    assert as_json.isascii()
    assert json.loads(as_json)["model"] == name


def test_catalogues_list_what_is_installed(cli, small_suite):
    assert cli.json("forecasters")["items"][2]["name"] == "ar"
    assert "chronos-2" in cli("forecasters")
    assert "relations" in cli("suites", "list")
    assert "contexts of 48" in cli("suites", "check", small_suite)
    assert cli.json("plan", "check", "paper")["sha256"] in cli("plan", "check", "paper")


def test_a_series_becomes_a_suite_of_real_noise(cli, tmp_path):
    values = np.sin(np.arange(1800) * np.pi / 2) + np.random.default_rng(0).normal(size=1800)
    np.savetxt(tmp_path / "series.csv", values, header="load", comments="")
    assert "Give --period" in cli.error("suites", "donor", "series.csv", "noise.json")
    cli("suites", "donor", "series.csv", "noise.json", "--period", 4)
    text = cli("evaluate", "naive", "--suite", "noise.json")
    assert "Centre distance" in text
    assert "Environmental risk" not in text


def test_commas_split_forecasters_but_not_their_settings():
    names = split_forecasters(("ar,dlinear@epochs=5,seeds=1,ttm-adapted@seeds=1", "ets, naive"))
    assert names == ["ar", "dlinear@epochs=5,seeds=1", "ttm-adapted@seeds=1", "ets", "naive"]


@pytest.mark.parametrize(("value", "text"), [(0.27, "0.2700"), (2.68e-5, "2.68e-05"), (-1e-17, "0"), (3e9, "3e+09")])
def test_a_figure_keeps_its_digits(value, text):
    assert figure(value) == text
