"""The paper's figures, through the HTTP API in both modes."""

import numpy as np
import pytest

from tests.service.forecasting import by_name, leaderboard, report, submit, tasks_of

# Table 14 as MSE, oracle distance and SMSE. SMSE is on the exact scale, about 0.6% below the paper's simulated one.
TABLE_14 = {
    "oracle": (0.2558, 0.0, 0.9893),
    "naive": (0.4464, 0.2186, 1.8790),
    "seasonal-naive": (0.5994, 0.3510, 2.3986),
    "ar": (0.2700, 0.0159, 1.0081),
}
# ΔB, then ΔD of AR and of naive, averaged over each mechanism's horizons.
CHANGES = {
    "trend": (0.0, 0.0, 0.023421),
    "heavy_tails": (0.0, 0.000027, -0.024627),
    "garch": (0.014678, 0.001267, 0.007335),
    "switching": (0.258295, -0.071129, 0.253796),
    "outlier_feedback": (0.146383, 0.003362, 0.103968),
}


def reference_report(service, model, batch="discovery", **selection):
    return report(service.anonymous, leaderboard(service.anonymous, batch)[model]["submission"], **selection)


@pytest.mark.parametrize("model", TABLE_14)
def test_table_14(service, model):
    summary = reference_report(service, model)["summary"]
    figures = summary["mse"], summary["oracle_distance"], summary["smse"]
    assert figures == pytest.approx(TABLE_14[model], abs=5.1e-5)


def test_ets_stays_near_its_row(service):
    summary = reference_report(service, "ets")["summary"]
    assert (summary["mse"], summary["oracle_distance"]) == pytest.approx((0.3339, 0.0912), abs=0.002)


def test_added_error_splits_as_in_the_paper(service):
    ar, naive = (by_name(reference_report(service, model)["mechanisms"]) for model in ("ar", "naive"))
    for name, expected in CHANGES.items():
        found = ar[name]["delta_environmental_risk"], *(one[name]["delta_oracle_distance"] for one in (ar, naive))
        assert found == pytest.approx(expected, abs=5.1e-7), name
    assert ar["trend"]["fraction"] is None
    assert "opposite directions" in ar["switching"]["sentence"]


def test_an_entrants_naive_forecast_scores_as_the_reference_does(service):
    entrant = service.account()
    tasks = entrant.get("/v1/batches/discovery/tasks").json()
    assert tasks["horizons"] == [1, 24, 96, 192]
    forecasts = [{"id": task["id"], "point": [task["context"][-1]] * task["horizon"]} for task in tasks["tasks"]]
    answer = entrant.post("/v1/batches/discovery/submissions", json={"model": "mine", "forecasts": forecasts[::-1]})
    assert answer.status_code == 202
    selection = {"mechanism": "switching", "arm": "shift", "origin": 3904, "leads": "169-192"}
    for chosen in ({}, selection):
        mine = report(entrant, answer.json()["id"], **chosen)
        assert mine["state"] == "scored"
        # The reference also has quantiles.
        theirs = reference_report(service, "naive", **chosen)["summary"]
        for name, span in mine["summary"]["intervals"].items():
            assert (mine["summary"][name], span) == (theirs[name], theirs["intervals"][name])
        row = leaderboard(entrant, "discovery", **chosen)["mine"]
        interval = mine["summary"]["intervals"]["oracle_distance"]
        expected = mine["summary"]["oracle_distance"], interval["low"], interval["high"]
        assert (row["value"], row["low"], row["high"]) == pytest.approx(expected)


def test_references_are_ranked_by_distance_and_the_oracle_is_not(service):
    ranks = {model: row["rank"] for model, row in leaderboard(service.anonymous, "discovery").items()}
    assert [ranks[model] for model in ("oracle", "informed", "ar", "seasonal-naive")] == [None, None, 1, len(ranks) - 2]
    in_table_14 = ["ar", "chronos-2", "timesfm", "dlinear@seeds=1", "ttm", "ets", "naive"]
    assert sorted(in_table_14, key=ranks.get) == in_table_14


def test_environmental_risk_of_the_relation_shifts(service):
    batch = service.create_batch(suite="relations", kind="open", seeds=[1, 2], forecasters=[])
    mechanisms = by_name(reference_report(service, "oracle", batch, horizon=192)["mechanisms"])
    expected = {"ring_34": 0.0123485220, "block": 0.0123485904, "hub": 0.0123484937}
    assert {name: mechanisms[name]["delta_environmental_risk"] for name in expected} == pytest.approx(
        expected, abs=1e-10
    )
    others = [mechanisms[name]["delta_environmental_risk"] for name in ("ring_26", "ring_42", "communities")]
    assert others == pytest.approx([0.0043746, 0.0291712, 0.003110], abs=5e-7)


def test_table_6_row_of_ar(service):
    seeds = list(range(3301, 3321))
    batch = service.create_batch(suite="univariate", kind="open", seeds=seeds, forecasters=["ar"])
    selection = {"mechanism": "heavy_tails_t5", "horizon": 192}
    (row,) = service.anonymous.get(f"/v1/batches/{batch}/changes", params=selection).json()["rows"]
    found = row["value"], row["interval"]["low"], row["interval"]["high"]
    assert found == pytest.approx((-0.0002, -0.0004, 0.0001), abs=5e-5)


def test_table_11_from_the_zero_forecasts_distance(service):
    """The distance of a forecast of zero is the oracle's squared amplitude."""
    seeds = [first + step for first in (2101, 2201, 2301) for step in range(10)]
    batch = service.create_batch(suite="discovery", kind="open", seeds=seeds, forecasters=[])
    entrant = service.account()
    tasks = tasks_of(entrant, batch)
    submission = submit(entrant, batch, tasks, np.zeros((len(tasks.ids), 192)))["id"]
    (early,) = report(entrant, submission, mechanism="switching", leads="1-24")["mechanisms"]

    def with_interval(figures, name):
        return figures[name], figures["intervals"][name]["low"], figures["intervals"][name]["high"]

    assert with_interval(early["base"], "oracle_distance") == pytest.approx((0.550, 0.410, 0.690), abs=5e-4)
    assert with_interval(early["shift"], "oracle_distance") == pytest.approx((0.261, 0.248, 0.274), abs=5e-4)
    assert with_interval(early, "delta_oracle_distance") == pytest.approx((-0.289, -0.425, -0.153), abs=5e-4)
