"""A model in the user's own process: the README, the quick start, and the pages on submitting, reports and ONNX."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pytest

import stresscast
from tests.released.programs import MECHANISMS, NAIVE_MSE, STATISTICAL, TABLE_14, last_value
from tests.released.terminal import attempt, run, run_json

CHANGES = ["delta_mse", "delta_environmental_risk", "delta_oracle_distance", "delta_expected_risk", "delta_smse"]


def mse(model, suite="sensors.toml", **options):
    return stresscast.evaluate(model, suite=suite, seeds=[1, 2], **options).summary.mse


@pytest.fixture(scope="module")
def ar():
    return stresscast.evaluate("ar", suite="discovery")


def test_the_readme_and_the_quick_start(capsys):
    from my_model import forecast

    report = stresscast.evaluate(forecast)
    print(report["outlier_feedback"].sentence)
    assert "less predictable" in capsys.readouterr().out
    print(report)
    printed = capsys.readouterr().out
    assert all(name in printed for name in MECHANISMS)

    summary, switching = report.summary, report["switching"]
    assert summary.oracle_distance == pytest.approx(summary.expected_risk - summary.environmental_risk)
    assert switching.delta_oracle_distance == pytest.approx(
        switching.shift.oracle_distance - switching.base.oracle_distance
    )
    assert "error" in report.select(mechanism="switching", leads="169-192").overall.sentence
    assert list(report.to_frame()["mechanism"]) == MECHANISMS

    printed = run("stresscast evaluate my_model:forecast --rank --save report.html")
    assert all(name in printed for name in [*MECHANISMS, *STATISTICAL])
    assert "outlier_feedback" in Path("report.html").read_text()
    assert run_json("stresscast evaluate my_model.py:forecast")["summary"]["mse"] == pytest.approx(summary.mse)


@pytest.mark.parametrize("name", STATISTICAL)
def test_a_reference_gives_its_row_of_table_14(name):
    summary = run_json(f"stresscast evaluate {name}")["summary"]
    assert (summary["mse"], summary["oracle_distance"], summary["smse"]) == pytest.approx(TABLE_14[name], abs=2e-4)


def test_the_fields_of_a_report(ar):
    assert [mechanism.name for mechanism in ar.mechanisms] == MECHANISMS
    shown = {"trend": (0, 0), "switching": (0.258, -0.071), "outlier_feedback": (0.146, 0.003)}
    for name, parts in shown.items():
        assert (ar[name].delta_environmental_risk, ar[name].delta_oracle_distance) == pytest.approx(parts, abs=6e-4)
    assert [ar[name].diagnosis for name in shown] == ["unchanged", "opposed", "environment"]
    assert ar["trend"].fraction is None

    for part in (ar["switching"], ar.overall):
        assert part.delta_expected_risk == pytest.approx(part.delta_environmental_risk + part.delta_oracle_distance)
        assert part.fraction == pytest.approx(part.delta_oracle_distance / part.delta_expected_risk)
        for metric in ("mse", "smse", "smse_ratio_of_means"):
            change = getattr(part.shift, metric) - getattr(part.base, metric)
            assert getattr(part, f"delta_{metric}") == pytest.approx(change)
        for field in [*CHANGES, "fraction"]:
            assert part.intervals[field].low < getattr(part, field) < part.intervals[field].high
        assert part.distance_name == "oracle distance"
    assert ar["switching"].intervals["delta_mse"].reliable
    assert not ar.summary.intervals["mse"].reliable
    assert ar.summary.removable_distance == pytest.approx(0.0159, abs=1e-4)
    assert ar.summary.removable_share == pytest.approx(1, abs=1e-3)
    assert not stresscast.evaluate("ar", seeds=[1101]).overall.intervals


def test_what_a_report_says_of_itself(ar):
    assert isinstance(ar, stresscast.Report)
    assert (ar.id, ar.state) == (None, "scored")
    assert (ar.about["model"], ar.about["batch"], ar.about["protocol"]) == ("ar", "discovery", "statistical")
    assert ar.about["evaluator_version"] and ar.about["generators_version"]
    own = stresscast.evaluate(last_value, "sensors.toml", name="mine", point="median")
    assert (own.about["model"], own.about["point"]) == ("mine", "median")


def test_selections_and_profiles(ar):
    where = {"mechanism": "switching", "horizon": 192}
    late = [ar.select(**where, leads=leads).summary.mse for leads in ("169-192", (169, 192), range(169, 193))]
    assert late == [late[0]] * 3
    origins = [ar.select(**where, origin=origin, leads="169-192").summary.mse for origin in (3712, 3904)]
    assert origins[0] != origins[1] and np.mean(origins) == pytest.approx(late[0])
    assert ar.select(mechanism="switching", arm="shift").summary.mse == pytest.approx(ar["switching"].shift.mse)

    profile = ar.profiles[MECHANISMS.index("switching")]
    assert (profile.name, list(profile.leads)) == ("switching", list(range(1, 193)))
    base, shift = np.array(profile.base["mse"].values), np.array(profile.shift["mse"].values)
    assert np.mean([base[168:], shift[168:]]) == pytest.approx(late[0], rel=1e-4)
    change = profile.change["delta_mse"]
    assert list(change.values) == pytest.approx(shift - base, abs=1e-4)
    assert change.low[0] < change.values[0] < change.high[0]

    words = "--mechanism switching,garch --arm shift --origin 3904 --horizon 192 --leads 169-192"
    same = ar.select(mechanism=["switching", "garch"], arm="shift", origin=3904, horizon=192, leads="169-192")
    assert run_json(f"stresscast evaluate ar {words}")["summary"]["mse"] == pytest.approx(same.summary.mse)


def test_a_report_among_the_references():
    report = stresscast.evaluate(last_value, name="mine")
    board = report.leaderboard("mse")
    rows = {row["model"]: row for row in board["rows"]}
    assert board["formula"]
    for name, figures in (TABLE_14 | {"mine": TABLE_14["naive"]}).items():
        assert rows[name]["value"] == pytest.approx(figures[0], abs=2e-4)
        assert rows[name]["low"] < rows[name]["value"] < rows[name]["high"]
    assert (rows["ar"]["rank"], rows["ar"]["place"], rows["oracle"]["rank"]) == (1, 1, None)
    assert rows["mine"]["place"] == rows["naive"]["place"]
    assert rows["seasonal-naive"]["tied_with_leader"] is False
    by_default = {row["model"]: row["value"] for row in report.leaderboard()["rows"]}
    assert by_default["mine"] == pytest.approx(report.summary.oracle_distance)
    assert report.leaderboard(metric="mse")["rows"][0]["value"] == board["rows"][0]["value"]


def test_a_report_as_frames_and_plain_values(ar):
    switching = ar["switching"]
    row = ar.to_frame().set_index("mechanism").loc["switching"]
    assert [row[field] for field in CHANGES] == pytest.approx([getattr(switching, field) for field in CHANGES])
    by_lead = ar.to_frame(by="lead")
    assert isinstance(by_lead, pd.DataFrame)
    assert list(by_lead[by_lead["mechanism"] == "switching"]["lead"]) == list(range(1, 193))

    ar.save("report.json")
    for plain in (ar.to_dict(), json.loads(Path("report.json").read_text())):
        assert plain["summary"]["mse"] == ar.summary.mse
        assert plain["overall"]["sentence"] == ar.overall.sentence
        assert plain["mechanisms"][3]["intervals"]["delta_mse"]["low"] == switching.intervals["delta_mse"].low
    ar.save("report.csv")
    assert pd.read_csv("report.csv").set_index("mechanism")["delta_mse"]["switching"] == pytest.approx(row["delta_mse"])


def test_a_report_as_a_page_and_as_figures(ar):
    report = ar.select(mechanism="switching")
    report.save("report.html", against=stresscast.evaluate(last_value, name="the-other-model"))
    page = Path("report.html").read_text()
    assert "the-other-model" in page and "<script" not in page
    assert "switching" in report._repr_html_()

    report.charts()["switching-change"].save("switching.pdf")
    assert Path("switching.pdf").read_bytes().startswith(b"%PDF")
    report.save_figures("figures")
    assert {path.name for path in Path("figures").iterdir()} == {f"{name}.pdf" for name in report.charts()}
    for suffix, mark in (("svg", b"<svg"), ("png", b"PNG")):
        report.charts()["switching-change"].save(f"switching.{suffix}")
        assert mark in Path(f"switching.{suffix}").read_bytes()[:200]


def test_kinds_of_model():
    histories = []

    class Predicting:
        def predict(self, contexts, horizon):
            return last_value(contexts, horizon)

    class Fitted(Predicting):
        def fit(self, history):
            histories.append(history.shape)

    def on_frames(df, horizon):
        last = df.groupby("unique_id")["y"].last()
        assert list(df.columns) == ["unique_id", "ds", "y"]
        return pd.DataFrame(
            [(key, lead, value) for key, value in last.items() for lead in range(1, horizon + 1)],
            columns=["id", "lead", "point"],
        )

    def on_polars(table: polars.DataFrame, h):
        assert isinstance(table, polars.DataFrame)
        return on_frames(table.to_pandas(), h)

    models = [last_value, Predicting(), Fitted(), on_frames, on_polars, lambda contexts: last_value(contexts, 48)]
    assert [mse(model) for model in models] == pytest.approx([mse("naive")] * len(models))
    assert set(histories) == {(1639,)}


@pytest.mark.parametrize(("options", "expected"), [({}, [192, 96, 24, 1]), ({"longest_only": True}, [192])])
def test_the_horizons_that_a_model_is_asked_for(options, expected):
    asked = []

    def forecast(contexts, horizon):
        asked.append(horizon)
        return last_value(contexts, horizon)

    assert stresscast.evaluate(forecast, **options).summary.mse == pytest.approx(NAIVE_MSE, abs=1e-4)
    assert list(dict.fromkeys(asked)) == expected


@pytest.mark.parametrize(
    ("inputs", "suite", "form"),
    [
        ("arrays", "sensors.toml", (256,)),
        ("arrays", "leader.json", (512, 2)),
        ("univariate", "leader.json", (512,)),
        ("multivariate", "sensors.toml", (256, 1)),
        ("nixtla", "sensors.toml", ("unique_id", "ds", "y")),
        ("autogluon", "sensors.toml", ("item_id", "timestamp", "target")),
        ("chronos", "sensors.toml", ("item_id", "timestamp", "target")),
    ],
)
def test_the_forms_of_the_contexts(inputs, suite, form):
    def forecast(contexts, horizon):
        if isinstance(contexts, np.ndarray):
            assert contexts.shape[1:] == form
            return last_value(contexts, horizon)
        assert tuple(contexts.columns) == form
        last = contexts.groupby(form[0])[form[2]].last()
        return pd.DataFrame({"id": last.index, **dict.fromkeys(map(str, range(1, horizon + 1)), last.to_numpy())})

    assert mse(forecast, suite, inputs=inputs) == pytest.approx(mse("naive", suite))


def test_quantiles_and_samples():
    def summary(answer):
        report = stresscast.evaluate(lambda contexts, horizon: answer(last_value(contexts, horizon)), seeds=[1, 2])
        return report.summary

    band = summary(lambda point: stresscast.Forecast(point, quantiles={0.1: point - 0.4, 0.9: point + 0.4}))
    assert 0.4 < band.coverage < 0.9 and band.pinball > 0
    assert (band.crossing_lead, band.crossing_pair, band.crossing_path) == (0, 0, 0)
    crossed = summary(lambda point: {"point": point, "quantiles": {0.1: point + 1, 0.9: point - 1}})
    assert (crossed.crossing_lead, crossed.crossing_pair, crossed.crossing_path) == pytest.approx((1, 1, 1))

    # The outer deciles of these paths are the band's ends.
    offsets = np.linspace(-0.5, 0.5, 11)[:, None]
    for wrap in (stresscast.Forecast, dict):
        sampled = summary(lambda point, wrap=wrap: wrap(samples=point[:, None] + offsets))
        assert (sampled.mse, sampled.coverage) == pytest.approx((band.mse, band.coverage))


def test_failures():
    for spoil in (lambda point: point[:, 1:], lambda point: point * np.nan, lambda point: point + 1e13):
        with pytest.raises(stresscast.ForecastFailedError):
            mse(lambda contexts, horizon, spoil=spoil: spoil(last_value(contexts, horizon)))
    with pytest.raises(ZeroDivisionError):
        mse(lambda contexts, horizon: 1 / 0)
    assert attempt("stresscast evaluate no-such-model").exit_code == 1
    assert attempt("stresscast evaluate ar --no-such-option").exit_code == 2
