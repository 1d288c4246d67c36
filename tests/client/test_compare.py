import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stresscast
from stresscast import InvalidInputError, compare, evaluate
from stresscast_forecasters.shipped import read_shipped
from tests.client.models import last_value, with_band

MODELS = Path(__file__).with_name("models.py")
SUITE = """
name = "jolts"
length = 200
context = 48
horizons = [4, 8]
seeds = { first = 1, last = 12 }
base.scale.sigma = 1

[[sweeps]]
name = "level_shift"
shock = { kind = "level_shift", age = 6 }
parameter = "shock.size"
strengths = [0.1, 4, 8]
both_signs = true

[[sweeps]]
name = "gap"
shock.kind = "gap"
parameter = "shock.age"
strengths = [1, 2]
"""


def mean_of(steps, offset=0.0, mean=np.nanmean):
    return lambda contexts, horizon: mean(contexts[:, -steps:], axis=1, keepdims=True).repeat(horizon, axis=1) + offset


@pytest.fixture
def jolts(tmp_path):
    (path := tmp_path / "jolts.toml").write_text(SUITE)
    return path


def constant(value):
    return lambda contexts, horizon: np.full((len(contexts), horizon), value)


def test_differences_are_ratios_of_the_reports_expected_errors(small_suite):
    reports = {name: evaluate(name, small_suite) for name in ("naive", "ar")}
    for narrowing in ({}, {"loss": "absolute", "leads": "3-8"}, {"loss": "pinball", "horizon": 2, "arm": "shift"}):
        own, other = (report.select(**narrowing) for report in reports.values())
        pairing = compare(reports).select(**narrowing).pair()
        assert pairing.overall.difference == pytest.approx(own.summary.expected_risk / other.summary.expected_risk - 1)
        assert pairing.conditions[-1].error == pytest.approx(own["louder"].shift.expected_risk)
    assert [found.stress for found in compare(reports).pair().conditions] == ["Base", "louder"]


def test_an_interval_is_the_t_interval_of_the_log_ratio(small_suite):
    """A constant's error never varies here, so only the side that would flatter the other model is widened."""
    seeds, steady = range(8), 0.1 + 0.25
    risks = np.array([evaluate(last_value, small_suite, seeds=[seed]).summary.expected_risk for seed in seeds])
    found = compare(last_value, constant(0.5), suite=small_suite, seeds=seeds).pair().overall
    centre, error, t = np.log(risks.mean() / steady), stats.sem(risks) / risks.mean(), stats.t.ppf(0.975, 7)
    assert np.log1p(found.interval.low) == pytest.approx(centre - t * error)
    assert np.log1p(found.interval.high) == pytest.approx(centre + (t + 3 * (2 * t**2 + 1) / (6 * 8**0.5)) * error)


def test_it_says_which_to_choose_and_where_the_answer_changes(jolts):
    comparison = compare({"slow": mean_of(48), "quick": mean_of(6, 1.0, np.mean)}, jolts)
    text = " ".join(str(comparison).split())
    assert comparison.best == "quick" and "Choose quick: its expected squared error is" in text
    assert "The answer changes under Base, level_shift and gap. quick fails gap." in text
    assert "slow at 0.1; quick at 4 to 8" in text
    frame = comparison.to_frame()
    assert list(frame.stress) == ["overall", "Base", *["level_shift"] * 3, "gap", "gap"]
    assert list(frame.better) == ["quick", "slow", "slow", "quick", "quick", "slow", "slow"]
    assert frame.error.isna().sum() == 2 and "level_shift at 8" in comparison.details()
    assert compare({"a": mean_of(6, 0, np.mean), "b": mean_of(6)}, jolts, selection={"sweep": "gap"}).best == "b"

    with pytest.raises(
        AssertionError, match=r"(?s)slow is worse than quick by more than 5%.*level_shift at 4, 8: up to"
    ):
        comparison.fail_if_worse("5%")
    assert "gap at 1, 2: it gives no forecast where slow does" in comparison.gate("900%", model="quick").reasons
    assert comparison.select(arm="base").gate().passed


def test_the_margin_is_a_share_of_the_seconds_error(small_suite):
    # Base's expected error is 0.04 for the oracle's constant, and 10% more for one that is off by √0.004.
    comparison = compare({"off": constant(0.004**0.5), "right": constant(0.0)}, small_suite)
    assert comparison.gate("9%").reasons == ("Base: +10% (+10% to +10%)",)
    assert comparison.gate(0.11).passed and comparison.gate(model="right").passed
    for margin in (5, "-1%", "lots", float("nan")):
        with pytest.raises(InvalidInputError, match="A margin is"):
            comparison.gate(margin)
    with pytest.raises(InvalidInputError, match="needs 3 seeds"):
        compare("ar", "naive", suite=small_suite, seeds=[1]).gate()


def test_many_stresses_or_models_fit_a_screen():
    models = {f"mean of {steps}": mean_of(steps) for steps in (8, 96, 2, 24, 512)}
    comparison = compare(models, "shocks", seeds=range(3))
    pair = compare({name: stresscast.Report(comparison._results[name]) for name in comparison.models[:2]})
    for lines in (str(comparison).splitlines(), str(pair).splitlines()):
        assert len(lines) < 24 and max(map(len, lines)) <= 80


def test_a_saved_report_stands_in_for_its_model(jolts):
    model, options = mean_of(4, 0, np.mean), {"seeds": [3, 5, 8], "context": 32}
    evaluate(model, jolts, **options).select(leads="2-4").save("old.json")
    live, saved = compare({"ar": "ar", "old": model}, jolts, **options), compare("ar", "old.json")
    assert saved.selection.leads == (2, 4)
    for narrowing in ({"leads": "2-4"}, {"leads": None, "loss": "absolute", "horizon": 4, "strength": 4}):
        assert saved.select(**narrowing).figures == live.select(**narrowing).figures
    with pytest.raises(InvalidInputError, match="holds no means over leads 1–2"):
        saved.select(leads="1-2")
    with pytest.raises(InvalidInputError, match="has no pinball loss"):
        saved.select(loss="pinball")
    assert "have the same expected" in compare(model, "old.json").figures.headline
    assert compare("old.json", "old.json").gate().passed


def test_a_shipped_reference_is_compared_without_running_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    name = next(iter(read_shipped()))
    found = compare("naive", name, seeds=range(1101, 1104)).pair().overall
    assert found.other_error == pytest.approx(stresscast.reference(name, seeds=range(1101, 1104)).summary.expected_risk)


def test_reports_of_other_tasks_are_refused_before_any_model_runs(small_suite, jolts):
    def never(contexts, horizon):
        raise AssertionError

    evaluate("naive", small_suite).save("naive.json")
    (other := Path("other.toml")).write_text(small_suite.read_text().replace("0.4", "0.5"))
    for options, cause in [
        ({"suite": jolts}, "their suites are small and jolts"),
        ({"suite": small_suite, "seeds": range(5, 9)}, "their seeds are 1-3 and 5-8"),
        ({"suite": small_suite, "context": 32}, "their contexts have 48 and 32 steps"),
        ({"suite": small_suite, "horizon": 5}, "one has horizons 2, 8, and the other 5"),
        ({"suite": other}, "both called small, but are defined differently"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            compare(never, "naive.json", **options)
    with pytest.raises(InvalidInputError, match="their seeds are 1-3 and 4,9"):
        compare("naive.json", evaluate("ar", small_suite, seeds=[4, 9]))
    with pytest.raises(InvalidInputError, match="select different loss"):
        compare("naive.json", evaluate("ar", small_suite, loss="absolute"))
    with pytest.raises(InvalidInputError, match="same quantile levels"):
        compare("naive.json", with_band, loss="pinball")
    with pytest.raises(stresscast.StresscastError, match="nave"):
        compare(never, "nave")


def test_a_file_without_replicates_says_why(small_suite):
    document = json.loads(evaluate("naive", small_suite).save("naive.json").read_text())
    printed = {name: value for name, value in document.items() if name != "replicate_means"}
    for content, message in [
        ({name: value for name, value in printed.items() if name != "stresscast_version"}, "Stresscast 0.1.0 saved"),
        (printed, "printed with --json"),
        (printed | {"id": "abc"}, "a server's report"),
        (document | {"replicate_means": document["replicate_means"][:-40]}, "is damaged"),
        (document | {"tasks_checksum": 7.0}, "its processes drew different values"),
        ([1], "not a saved report"),
    ]:
        Path("other.json").write_text(json.dumps(content))
        with pytest.raises(InvalidInputError, match=message):
            compare("naive.json", "other.json")


def test_saved_comparisons(small_suite):
    comparison = compare({"<b>$1": last_value, "ar": "ar", "mean": mean_of(9)}, small_suite)
    page = comparison.save("c.html").read_text()
    assert "&lt;b&gt;$1" in page and "<b>$1" not in page and "data:image/svg+xml" in page
    saved = json.loads(comparison.save("c.json").read_text())
    assert saved["headline"] == comparison.figures.headline and saved["seeds"] == {"louder": [1, 2, 3]}
    assert saved["models"]["<b>$1"]["identity"]["function"] == "tests.client.models.last_value"
    assert list(pd.read_csv(comparison.save("c.csv")).difference) == pytest.approx(
        list(comparison.to_frame().difference)
    )


def test_the_exit_status_tells_a_verdict_from_an_error(cli, small_suite):
    Path("gated.py").write_text(
        "def far(x, h): print('loud'); return x[:, :h] * 0 + 9\n"
        "def broken(x, h): assert False\ndef quits(x, h): exit(1)"
    )
    rest = (f"{MODELS}:last_value", "--suite", small_suite, "--fail-if-worse")
    failed = cli.run("compare", "gated.py:far", *rest, "5%", "--json", "--save", "c.tex")
    assert failed.exit_code == 1 and not json.loads(failed.stdout)["gate"]["passed"] and Path("c.tex").exists()
    assert "The gate passes" in cli("compare", "naive", *rest, "0")
    for words in (["gated.py:broken"], ["gated.py:quits"], ["gated.py:none"], ["none.json"], ["ar", "--batch", "x"]):
        assert cli.run("compare", *words, *rest, "5%").exit_code == 2
    assert cli.run("compare", "ar", *rest, "5").exit_code == 2


def test_discovery_gets_more_seeds_unless_a_model_has_only_the_papers():
    counts = [len(compare(last_value, other).to_dict()["seeds"]["trend"]) for other in ("naive", "ttm")]
    assert counts == [60, 10]
