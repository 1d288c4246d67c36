"""Several jobs give the figures of one, and an interrupted run goes on only with the same model and tasks."""

import os
import re
import threading
from pathlib import Path

import numpy as np
import pytest

import stresscast
from stresscast import ForecastFailedError, InvalidInputError
from tests.client.conftest import SMALL_SUITE
from tests.client.models import last_value

# What the model depends on without its identity showing it.
outside = {}


def smooth(contexts, horizon):
    outside["calls"] += 1
    if outside["calls"] == outside["stop_at"]:
        raise KeyboardInterrupt
    return last_value(contexts, horizon) * outside["factor"]


def run(suite, stop_at=None, factor=1.0, model=smooth, **options):
    """The report, and how many pieces were forecast for it. The small suite has four."""
    outside.update(calls=0, stop_at=stop_at, factor=factor)
    return stresscast.evaluate(model, suite, longest_only=True, **options), outside["calls"]


def test_two_jobs_run_a_lambda_elsewhere_and_give_the_figures_and_notes_of_one(small_suite, tmp_path):
    def median(df, horizon):
        (tmp_path / f"{os.getpid()}.pid").touch()
        last = df.groupby("unique_id").y.last().rename("M-median").reset_index()
        return last.merge(type(df)({"lead": range(1, horizon + 1)}), how="cross")

    two = stresscast.evaluate(lambda df, horizon: median(df, horizon), small_suite, jobs=2)
    processes = {int(path.stem) for path in tmp_path.glob("*.pid")}
    one = stresscast.evaluate(median, small_suite)
    assert processes and os.getpid() not in processes
    assert two.figures == one.figures
    assert (two.about["point"], two.about["reading"]) == ("median", one.about["reading"])


def test_jobs_run_a_file_that_cannot_be_imported_by_name(small_suite, cli):
    Path("my-model.py").write_text("def forecast(x, h):\n    return x[:, -1:].repeat(h, axis=1)\n")
    report = cli.json("evaluate", "my-model.py:forecast", "--suite", small_suite, "--jobs", 2, "--resume", "kept")
    assert report["summary"]["mse"] == stresscast.evaluate("naive", small_suite).summary.mse
    assert len(list(Path("kept").glob("*/*.npz"))) == 4


def test_a_failure_in_a_job_is_reported(small_suite):
    with pytest.raises(ForecastFailedError, match="at lead 1 is nan") as caught:
        stresscast.evaluate(lambda x, h: np.full((len(x), h), np.nan), small_suite, jobs=2)
    assert caught.value.lead == 1
    lock = threading.Lock()
    with pytest.raises(InvalidInputError, match="cannot be sent to other processes"):
        stresscast.evaluate(lambda x, h: lock and x[:, :h], small_suite, jobs=2)


@pytest.mark.parametrize("options", [{"jobs": 0}, {"jobs": 1.5}, {"jobs": -2}, {"resume": True}, {"resume": __file__}])
def test_unusable_options_are_refused(options, small_suite):
    with pytest.raises(InvalidInputError, match=f"{next(iter(options))} .* got"):
        stresscast.evaluate(last_value, small_suite, **options)


def test_an_interrupted_run_says_how_to_go_on_and_does(small_suite, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        run(small_suite, stop_at=4)
    folder = re.search("Stopped with 3 of 4 pieces done.* --resume (.*)", capsys.readouterr().err)[1]
    resumed, calls = run(small_suite, resume=folder)
    # Two kept pieces are checked, and one is new.
    assert calls == 3 and "Resuming with 3 of 4" in capsys.readouterr().err
    assert resumed.figures == run(small_suite)[0].figures


def test_kept_pieces_serve_no_other_model_or_tasks(small_suite, capsys):
    run(small_suite, resume="kept")
    doubled, _ = run(small_suite, factor=2.0, resume="kept")
    assert "Starting again" in capsys.readouterr().err
    assert doubled.figures == run(small_suite, factor=2.0)[0].figures

    # Only Shift changes, so the first piece would be the same.
    (other := Path("other.toml")).write_text(SMALL_SUITE.replace("0.4", "0.8"))
    assert run(other, factor=2.0, resume="kept")[1] == 4
    assert run(small_suite, factor=2.0, model=lambda x, h: smooth(x, h), resume="kept")[1] == 4
    assert "Resuming" not in capsys.readouterr().err


def test_a_damaged_piece_is_forecast_again(small_suite, capsys):
    whole, _ = run(small_suite, resume="kept")
    (piece,) = Path("kept").glob("*/1.npz")
    piece.write_bytes(piece.read_bytes()[:100])
    assert run(small_suite, resume="kept")[0].figures == whole.figures
    assert "Resuming with 3 of 4" in capsys.readouterr().err
