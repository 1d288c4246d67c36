import json
import os
import re
import runpy
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_statsforecast_example(cli, small_suite):
    report = cli.json("evaluate", f"{EXAMPLES}/statsforecast_model.py:forecast", "--suite", small_suite)
    Path("drift.py").write_text(
        "import numpy as np\n"
        "def forecast(x, h): return x[:, -1:] + (x[:, -1:] - x[:, :1]) / (x.shape[1] - 1) * np.arange(1, h + 1)"
    )
    by_hand = cli.json("evaluate", "drift.py:forecast", "--suite", small_suite)
    assert report["summary"]["mse"] == pytest.approx(by_hand["summary"]["mse"], rel=1e-5)
    assert report["nominal_coverage"] == 0.8


def test_the_torch_example_scores_the_same_as_onnx_on_a_worker(cli, user):
    runpy.run_path(str(EXAMPLES / "torch_model.py"), run_name="__main__")
    module = cli.json("report")
    assert "would accept" in cli("submit", "linear.onnx", "--dry-run")
    exported = cli.json("submit", "linear.onnx")
    assert (module["source"], exported["source"]) == ("forecasts", "onnx")
    assert exported["summary"]["mse"] == pytest.approx(module["summary"]["mse"], rel=1e-5)
    assert module["mechanisms"][0]["shift"]["oracle_distance"] < 0.01


def test_the_curl_example(user):
    printed = subprocess.check_output(["sh", EXAMPLES / "curl.sh"], env=os.environ | {"no_proxy": "127.0.0.1"})
    report = json.loads(printed)
    assert (report["model"], report["state"]) == ("context-mean", "scored")
    # On a flat centre, the mean of 512 values is off by about 0.2² / 512.
    assert report["mechanisms"][0]["base"]["oracle_distance"] < 3e-4


def test_the_demo_explains_a_model_and_leaves_only_its_reports(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("STRESSCAST_URL", "http://stresscast.invalid")
    before = set(psutil.Process().children())
    text = cli("demo")
    assert "above the best possible" in text
    assert re.search(r"\n +\d +straight-line +demo ", text)
    assert re.search(r"\n +1 +ar +statistical .* 0\.0159 ", text)
    assert re.search(r"fair likeness: straight-line erred by [\d.]+ on your last 445 values", " ".join(text.split()))
    assert {path.name for path in tmp_path.iterdir()} == {"stresscast-demo.html", "stresscast-demo-twin.html"}
    assert "Chart: co2 and a twin" in (tmp_path / "stresscast-demo-twin.html").read_text()
    assert "straight-line" in (tmp_path / "stresscast-demo.html").read_text()
    assert set(psutil.Process().children()) <= before
