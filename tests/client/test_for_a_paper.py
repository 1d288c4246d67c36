import hashlib
import json
import re
import shutil
import subprocess
import tomllib
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markupsafe import escape

import stresscast
from stresscast.identity import identify
from stresscast_generators import donor_suite, stored_suite
from tests.client import models

AWKWARD = "R&D_50%: \\input{x} $é Δ 模型 " + "VeryLongModelName" * 4


@pytest.fixture(scope="module")
def report():
    return stresscast.evaluate(models.last_value, "discovery", seeds=range(4), horizon=[2, 8], name=AWKWARD)


@pytest.fixture(scope="module")
def tables(report):
    heavy = report.select(mechanism="heavy_tails", leads="3-8")
    return {
        "report": report.to_latex(),
        "comparison": stresscast.compare(report, "ar").to_latex(),
        "board": heavy.leaderboard().to_latex(),
    }


def test_latex_keeps_marks_selection_and_text(tables):
    for text in tables.values():
        assert text.isascii() and r"\input{" not in text and r"50\%" in text and "unreliable" in text
        assert re.sub(r"\\[{}]", "", text).count("{") == re.sub(r"\\[{}]", "", text).count("}")
    assert "heavy" in tables["board"] and "leads 3--8" in tables["board"] and "Tied:" in tables["board"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_latex_compiles_and_fits_an_article(tables):
    body = "".join(rf"\begin{{table}}\caption{{A}}{text}\end{{table}}" for text in tables.values())
    Path("a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "-no-shell-escape", "a.tex"], input=b"").decode()
    assert "Overfull" not in log and "too large" not in log and "Output written" in log


def test_a_reports_rows_average_to_the_boards_figure():
    report = stresscast.evaluate("naive", "discovery", seeds=range(2))
    rows = pd.read_csv(report.save("report.csv"))
    assert list(rows.cells) == [8, 8, 8, 8, 6] and set(rows.selection) == {report.figures.formula}
    mean = np.average((rows.base_mse + rows.shift_mse) / 2, weights=rows.cells)
    board = pd.read_csv(report.leaderboard("mse").save("board.csv"))
    assert board.query("model == 'naive'").mse.tolist() == pytest.approx([mean, mean])
    assert not board.interval_reliable.any() and board.tied_with_leader.any() and "all leads" in board.selection[0]


def test_a_saved_report_records_its_run(report):
    text = report.save("report.json").read_text()
    saved = json.loads(text)
    assert saved["stresscast_version"] == stresscast.__version__
    assert datetime.fromisoformat(saved["created_at"]) <= datetime.now(UTC)
    assert saved["identity"]["source_sha256"] == hashlib.sha256(Path(models.__file__).read_text().encode()).hexdigest()
    assert stored_suite(saved["suite_definition"]).fingerprint == saved["suite_sha256"]
    assert (saved["horizons"], saved["options"]["longest_only"]) == ([2, 8], False)
    assert str(Path(models.__file__).parent) not in text


def test_a_saved_report_holds_no_real_noise():
    suite = donor_suite("mine", np.random.default_rng(0).normal(size=4000), period=24)
    stresscast.evaluate("naive", suite).save("naive.json")
    assert json.loads(Path("naive.json").read_text())["suite_definition"] is None
    with pytest.raises(stresscast.InvalidInputError, match="does not hold all of its suite"):
        stresscast.compare("ar", "naive.json")
    assert stresscast.compare("ar", "naive.json", suite=suite).figures.formula.startswith("Mean squared error")


def test_an_identity_has_settings_and_no_secret_or_folder():
    class Remote:
        def __init__(self):
            self.window, self.max_tokens, self.checkpoint = np.int64(24), 512, "amazon/chronos-2"
            self.api_key, self.config = "hunter", {"password": "hunter", "mode": "additive"}
            self.url, self.extra = "https://me:hunter@example.org", ["sk-hunter0123456789abcdefghij"]
            self.files = Path("/home/hunter/w.pt"), r"C:\Users\hunter\w.pt"
            self.history_, self.me = [1.5], self

    found = identify(Remote())["parameters"]
    assert "hunter" not in json.dumps(found) and "history_" not in found
    assert (found["window"], found["max_tokens"], found["checkpoint"]) == (24, 512, "amazon/chronos-2")
    assert (found["config"]["mode"], found["files"]) == ("additive", ["w.pt", "w.pt"])
    scale = 0.5
    closure = partial(lambda x, h, steps=3, lag=1: x * scale, lag=2)
    assert identify(closure)["parameters"] == {"steps": 3, "lag": 2, "scale": 0.5}
    assert identify(pd.DataFrame())["library"] == {"pandas": pd.__version__}


def test_every_part_of_a_report_prints_briefly():
    report = stresscast.evaluate(models.last_value, "shocks", seeds=range(2), context=32, horizon=4)
    spike, profile = report.sweeps["spike"], report.profiles[0]
    parts = [report.summary, report.overall, report.figures, report.findings, report.profiles, report.sweeps]
    for part in (*parts, spike, spike.points[0], profile, profile.base):
        assert len(repr(part)) < 2000
    assert f"{report.overall.delta_oracle_distance:+.4g}" in repr(report.overall)
    assert escape(spike.sentence) in report.sweeps._repr_html_()
    assert report.select(sweep="spike", strength=1).profiles._repr_html_().count("<img") == 2


def test_the_citation_file_has_this_version():
    root = Path(__file__).parents[2]
    version = tomllib.loads((root / "pyproject.toml").read_text())["project"]["version"]
    assert f"\nversion: {version}\n" in (root / "CITATION.cff").read_text()
