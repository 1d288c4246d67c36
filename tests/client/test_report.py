import json
import subprocess
import sys

import pandas as pd
import pytest

import stresscast
from stresscast_forecasters.shipped import read_shipped
from tests.client.models import with_band


@pytest.fixture(scope="module")
def report():
    return stresscast.evaluate(with_band, "discovery")


@pytest.mark.parametrize(
    ("model", "figures", "tolerance"),
    [
        ("naive", (0.4464, 0.2186, 1.8790), 6e-5),
        ("seasonal-naive", (0.5994, 0.3510, 2.3986), 6e-5),
        ("ar", (0.2700, 0.0159, 1.0081), 6e-5),
        ("ets", (0.3339, 0.0912, 1.1450), 0.002),
    ],
)
def test_the_statistical_rows_of_table_14(model, figures, tolerance, report):
    values = [
        next(row["value"] for row in report.leaderboard(metric)["rows"] if row["model"] == model)
        for metric in ("mse", "oracle_distance", "smse")
    ]
    assert values[:2] == pytest.approx(figures[:2], abs=tolerance)
    assert values[2] == pytest.approx(figures[2], abs=5 * tolerance)


def test_mechanisms_are_found_by_name(report):
    assert [mechanism.name for mechanism in report] == [
        "trend",
        "heavy_tails",
        "garch",
        "switching",
        "outlier_feedback",
    ]
    assert report["switching"].delta_environmental_risk == pytest.approx(0.258295, abs=1e-6)
    assert report["switching"].delta_oracle_distance == pytest.approx(0.253796, abs=1e-6)
    assert "garch" in report and "arch" not in report
    with pytest.raises(stresscast.NotFoundError, match="Choose from: trend, "):
        report["swiching"]


def test_a_selection_is_the_mean_of_its_leads(report):
    rows = report.to_frame(by="lead").query("mechanism == 'switching' and lead >= 169")
    selected = report.select(mechanism="switching").select(leads=(169, 192), arm="shift")
    assert len(rows) == 24
    assert selected.select(leads=range(169, 193)).selection == selected.selection
    assert selected.summary.oracle_distance == pytest.approx(rows.shift_oracle_distance.mean())
    assert selected.overall.delta_mse == pytest.approx(rows.delta_mse.mean())
    assert selected.select(leads=None, arm=None, mechanism=None).summary == report.summary


@pytest.mark.parametrize(
    "narrowing", [{"lead": 3}, {"leads": "9-3"}, {"leads": [1, 24]}, {"horizon": "long"}, {"origin": 1}, {"arm": "x"}]
)
def test_a_wrong_selection_is_refused(narrowing, report):
    with pytest.raises(stresscast.InvalidInputError):
        report.select(**narrowing).to_dict()


def test_an_own_model_is_ranked_among_the_references(report):
    board = report.leaderboard()
    assert (board["batch"], board["leader"], board["withheld"]) == ("discovery", "ar", False)
    rows = {row["model"]: (row["rank"], row["protocol"], row["unranked"]) for row in board["rows"]}
    # Every shipped reference lies between `ar` and `naive`.
    shipped = len(read_shipped())
    assert board["total"] == len(rows) == 7 + shipped
    assert (
        rows.items()
        >= {
            "oracle": (None, "undeclared", "It is the oracle."),
            "informed": (None, "undeclared", "It knows the suite's processes."),
            "ar": (1, "statistical", None),
            "chronos-2-mean": (2, "frozen", None),
            "naive": (3 + shipped, "statistical", None),
            "with_band": (3 + shipped, "undeclared", None),
            "seasonal-naive": (5 + shipped, "statistical", None),
        }.items()
    )


def test_a_model_that_shares_a_references_name_keeps_its_own_row(small_suite):
    def naive(contexts, horizon):
        return contexts[:, -1:].repeat(horizon, axis=1) + 100

    report = stresscast.evaluate(naive, small_suite, name="naive", protocol="statistical")
    reference, own = (row for row in report.leaderboard()["rows"] if row["model"] == "naive")
    assert (reference["account"], own["account"], own["rank"]) == ("reference", "local", 5)
    assert reference["value"] < own["value"] == pytest.approx(report.summary.oracle_distance)


def test_the_text_holds_figures_and_sentences(report):
    text = " ".join(report.details().split())
    for part in ("with_band on discovery", "0.2186", "+0.2538", "coverage should be 80%", report["garch"].sentence):
        assert part in text


def test_saved_files_hold_the_reports_figures(report):
    saved = json.loads(report.save("report.json").read_text())
    assert saved["summary"]["mse"] == report.summary.mse
    assert saved["seeds"]["trend"] == list(range(1101, 1111))
    pd.testing.assert_frame_equal(pd.read_csv(report.save("report.CSV")), report.to_frame(), check_dtype=False)
    with pytest.raises(stresscast.InvalidInputError, match=r"saved as \.html"):
        report.save("report.txt")


def test_one_seed_gives_a_report_without_intervals(small_suite):
    report = stresscast.evaluate("naive", small_suite, seeds=[7])
    assert "One replicate" in str(report)
    assert report.to_frame().delta_mse_low.isna().all()
    assert len(report.to_frame(by="lead")) == 8


def test_the_public_names_are_few_and_all_there():
    errors = {name for name in stresscast.__all__ if name.endswith("Error")}
    assert set(stresscast.__all__) - errors == {
        "breaking_points",
        "Client",
        *("Forecast", "Forecaster", "Suite", "Mechanism", "sweep"),
        *("Process", "Simulation", "Oracle", "Law", "NormalLaw", "StudentLaw"),
        "Report",
        "channels",
        "twin",
        *("compare", "Comparison"),
        "evaluate",
        "inspect",
        "load_supported_model",
        "reference",
    }
    assert all(callable(getattr(stresscast, name)) for name in stresscast.__all__)
    assert all(issubclass(getattr(stresscast, name), stresscast.StresscastError) for name in errors)
    assert not hasattr(stresscast, "evalute")


def test_importing_and_help_load_nothing_heavy():
    code = (
        "import sys, stresscast.cli; stresscast.cli.main(['--help'], standalone_mode=False);"
        "print({'numpy', 'rich', 'httpx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("\nset()\n")


def test_charts_and_pages_can_lay_one_model_over_another(small_suite):
    first, second = (stresscast.evaluate(name, small_suite) for name in ("ets", "seasonal-naive"))
    assert "seasonal-naive" in first.save("both.html", against=second).read_text()
    assert first["louder"].sentence in first._repr_html_()
    assert "louder-example-shift" in first.charts()
    assert {path.stem for path in first.save_figures("figures", "svg")} == set(first.charts())
    with pytest.raises(stresscast.InvalidInputError, match="not run on the same tasks"):
        first.to_html(stresscast.evaluate("ar", small_suite, seeds=[8, 9]))
