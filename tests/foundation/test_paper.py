"""The stress-test paper's tables, with real weights, through a running service. `pytest -s` prints our figures."""

import json

import pytest

from stresscast_domain.errors import UnavailableError
from stresscast_domain.plan import shipped_plan
from stresscast_forecasters.foundation.families import FAMILIES
from stresscast_generators import builtin_suite

pytestmark = pytest.mark.reproduction

PATIENCE_SECONDS = 3 * 3600


def require_weights(*names):
    for name in names:
        try:
            FAMILIES[name].obtain()
        except UnavailableError as error:
            pytest.skip(str(error))


def ask(service, path, **parameters):
    return service.admin.get(f"/v1/{path}", params=parameters).raise_for_status().json()


def finished(service, batch):
    """Each forecaster's submission, once all have been scored."""
    forecasters = service.settle(batch, PATIENCE_SECONDS)["forecasters"]
    assert all(forecaster["state"] == "scored" for forecaster in forecasters), forecasters
    return {forecaster["name"]: forecaster["submission"] for forecaster in forecasters}


def run_part(service, name, suite, forecasters, *, horizons, mechanism=None, seeds=None):
    """Run an open batch of a built-in suite cut down to what one table reads. Its paths stay the same."""
    definition = builtin_suite(suite).definition()
    mechanisms = [
        kept | {"horizons": [horizon for horizon in kept["horizons"] if horizon in horizons]}
        for kept in definition["mechanisms"]
        if mechanism in (None, kept["name"])
    ]
    part = definition | {"name": name, "mechanisms": mechanisms}
    service.admin.post("/v1/suites", params={"name": name}, content=json.dumps(part)).raise_for_status()
    assert ask(service, f"suites/{name}", wait=60)["state"] == "ready"
    request = {"name": name, "suite": name, "kind": "open", "seeds": seeds, "forecasters": forecasters}
    service.admin.post("/v1/batches", json=request).raise_for_status()
    return finished(service, name)


def on_discovery(service, forecaster):
    service.admin.post("/v1/batches/discovery/forecasters", json={"forecasters": [forecaster]}).raise_for_status()
    report = ask(service, f"submissions/{finished(service, 'discovery')[forecaster]}")
    print(forecaster, {key: report["summary"][key] for key in ("mse", "oracle_distance", "smse")}, report["provenance"])
    return report


@pytest.mark.parametrize(
    ("name", "revision", "figures", "tolerance"),
    [
        ("chronos-2", "29ec3766d36d", (0.2917, 0.0476), {"abs": 0.0003}),
        ("timesfm", "1d952420fba8", (0.2963, 0.0531), {"abs": 0.0003}),
        ("ttm", "d6a79570cac0", (0.3366, 0.0827), {"rel": 0.03}),
        ("moirai", "30f43ff08c84", (0.3161, 0.0723), {"rel": 0.03}),
        ("time-moe", "794591bfeb12", (0.3356, 0.0861), {"rel": 0.03}),
    ],
)
def test_table_14(embedded, name, revision, figures, tolerance):
    require_weights(name)
    report = on_discovery(embedded, name)
    assert (report["summary"]["mse"], report["summary"]["oracle_distance"]) == pytest.approx(figures, **tolerance)
    assert report["provenance"]["revision"].startswith(revision)
    if FAMILIES[name].has_quantiles:
        assert on_discovery(embedded, f"{name}-mean")["summary"]["oracle_distance"] < figures[1]


def test_chronos_rows_of_tables_4_and_5(embedded):
    require_weights("chronos-2")
    seeds = list(range(3201, 3221))
    runs = run_part(embedded, "ring", "relations", ["chronos-2"], horizons=[192], mechanism="ring_34", seeds=seeds)

    (change,) = ask(embedded, f"submissions/{runs['chronos-2']}")["mechanisms"]
    changes = [change[f"delta_{key}"] for key in ("mse", "expected_risk", "environmental_risk", "oracle_distance")]
    pooled, at_change, later = (
        ask(embedded, "batches/ring/bounds", method="bootstrap", **origin)["rows"][0]
        for origin in ({}, {"origin": 3712}, {"origin": 3904})
    )
    bounds = [pooled["fraction"], pooled["interval"]["low"], pooled["interval"]["high"], pooled["upper_bound"]]
    by_origin = [row[key] for row in (at_change, later) for key in ("fraction", "upper_bound")]
    print("Table 4", changes, bounds, "Table 5", by_origin)

    assert changes == pytest.approx([0.01242, 0.01263, 0.01235, 0.00028], abs=1e-5)
    assert bounds == pytest.approx([0.022, 0.013, 0.033, 0.031], abs=0.001)
    assert by_origin == pytest.approx([0.006, 0.009, 0.038, 0.055], abs=0.001)


def test_h1_of_table_3(embedded):
    """The shipped plan, cut down to H1 and the two forecasters that it names."""
    require_weights("chronos-2", "timesfm")
    plan = json.loads(shipped_plan("paper").definition)
    plan["name"], plan["contrasts"] = "first-hypothesis", plan["contrasts"][:1]
    for batch in plan["batches"]:
        batch |= {"name": f"h1-{batch['name']}", "forecasters": ["chronos-2", "timesfm"]}
    embedded.admin.post("/v1/plans", content=json.dumps(plan)).raise_for_status()
    for batch in plan["batches"]:
        finished(embedded, batch["name"])

    (contrast,) = ask(embedded, "plans/first-hypothesis")["results"]["contrasts"]
    outcomes = [*contrast["batches"], contrast["pool"]]
    ours = [(outcome["effect"], outcome["interval"]["low"], outcome["interval"]["high"]) for outcome in outcomes]
    print("H1", ours, contrast["verdict"])
    paper = [(0.123, -0.074, 0.321), (-0.063, -0.322, 0.195), (0.013, -0.210, 0.235), (0.024, -0.094, 0.143)]
    assert ours == [pytest.approx(figures, abs=0.002) for figures in paper]


def test_adapting_ttm_repairs_about_as_much_as_in_table_21(embedded):
    require_weights("ttm")
    run_part(embedded, "adaptation", "discovery", ["ttm", "ttm-adapted"], horizons=[1, 192])
    (row,) = ask(embedded, "batches/adaptation/adaptation")["rows"]
    print("Table 21", row)
    assert 0.215 < row["repair"] < 0.301  # The paper's interval.
    assert row["p_value"] < 0.01
    assert row["intervals"]["delta_oracle_distance"]["high"] < 0
