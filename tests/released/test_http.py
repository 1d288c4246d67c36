"""The pages on HTTP and on the web pages."""

import re

import pytest

import stresscast
from tests.released.programs import MECHANISMS, STATISTICAL

SELECTION = "mechanism=switching&arm=shift&origin=3904&horizon=192&leads=169-192"
ROUTES = """
GET /health; GET /ping; GET /metrics; POST /v1/accounts; GET /v1/accounts; GET /v1/audit; GET /v1/me
GET /v1/accounts/{}/tokens; POST /v1/accounts/{}/tokens; DELETE /v1/accounts/{}/tokens/{}
GET /v1/suites; GET /v1/forecasters; POST /v1/suites?name; POST /v1/donors?name
POST /v1/batches; POST /v1/estimates; GET /v1/batches?offset&limit; GET …?wait; POST …/close; POST …/forecasters
GET …/tasks?format&style; GET …/histories?format&style; GET …/sample?format; GET …/revelation; GET …/truth
POST …/submissions?model&protocol&point&column&dry_run&late
GET /v1/models; POST /v1/models; PUT /v1/models/onnx?model; POST …/runs
GET /v1/submissions; GET /v1/submissions/{}?wait; GET /v1/submissions/{}/profiles; GET /v1/submissions/{}/examples
GET /v1/submissions/{}/forecasts; POST /v1/submissions/{}/share; DELETE /v1/submissions/{}/share
GET …/leaderboard?metric&weights&protocol&format; GET …/compare; GET …/reordering; GET …/atlas
GET …/bounds; GET …/omnibus; GET …/changes; GET …/controls; GET …/adaptation
POST /v1/plans?shipped; GET /v1/plans; GET /v1/plans/{}
GET /v1/jobs; GET /v1/jobs/{}?wait; POST /v1/jobs/{}/cancel; POST /v1/jobs/{}/retry
POST /v1/datasets?columns&time_column&date_order&missing&sheet&as_is; GET /v1/datasets
POST /v1/studies; GET /v1/studies; GET /v1/studies/{}?wait; GET /v1/studies/{}/supported?horizon
"""


def get(client, path):
    return client.get(path).raise_for_status().json()


@pytest.fixture
def submission(user):
    sample = user.get("/v1/batches/discovery/sample?format=npz").content
    answer = user.post("/v1/batches/discovery/submissions?model=mine&protocol=frozen&point=median", content=sample)
    assert answer.status_code == 202
    return get(user, f"/v1/submissions/{answer.json()['id']}?wait=60")


def test_every_route_is_described_with_its_parameters(embedded):
    described = {
        (method.upper(), re.sub(r"{\w+}", "{}", path)): {one["name"] for one in operation.get("parameters", [])}
        for path, operations in get(embedded.anonymous, "/openapi.json")["paths"].items()
        for method, operation in operations.items()
    }
    for route in re.split("; |\n", ROUTES.strip().replace("…", "/v1/batches/{}")):
        method, path, *parameters = re.split("[ ?&]", route)
        assert set(parameters) <= described[method, path], route


def test_the_adaptation_report_is_described_with_its_fields(embedded):
    schemas = get(embedded.anonymous, "/openapi.json")["components"]["schemas"].values()
    assert any({"repair", "distance_share"} <= set(schema.get("properties", ())) for schema in schemas)


def test_a_report(user, submission):
    local = stresscast.evaluate("naive", suite="discovery")
    assert (submission["state"], submission["protocol"], submission["point"]) == ("scored", "frozen", "median")
    assert submission["reading"] and submission["evaluator_version"]
    levels = ["mse", "oracle_distance", "environmental_risk", "expected_risk", "smse", "smse_ratio_of_means"]
    for field in [*levels, "removable_distance", "removable_share"]:
        assert submission["summary"][field] == pytest.approx(getattr(local.summary, field))
    assert [one["name"] for one in submission["mechanisms"]] == MECHANISMS
    for served, own in ((submission["overall"], local.overall), (submission["mechanisms"][3], local["switching"])):
        for field in [*(f"delta_{level}" for level in levels), "fraction", "sentence", "diagnosis", "distance_name"]:
            assert served[field] == pytest.approx(getattr(own, field))
        assert (served["base"]["mse"], served["shift"]["mse"]) == pytest.approx((own.base.mse, own.shift.mse))
        span = own.intervals["delta_mse"]
        ends = [served["intervals"]["delta_mse"][key] for key in ("low", "high", "reliable")]
        assert ends == pytest.approx([span.low, span.high, span.reliable])

    path = f"/v1/submissions/{submission['id']}"
    mse = local.select(mechanism="switching", arm="shift", origin=3904, horizon=192, leads="169-192").summary.mse
    assert get(user, f"{path}?{SELECTION}")["summary"]["mse"] == pytest.approx(mse)
    rows = get(user, f"/v1/batches/discovery/leaderboard?metric=mse&{SELECTION}")["rows"]
    assert {row["model"]: row["value"] for row in rows}["mine"] == pytest.approx(mse)

    profile = get(user, f"{path}/profiles")["mechanisms"][0]
    assert {len(profile[arm]["mse"]["values"]) for arm in ("base", "shift")} == {192}
    assert len(profile["change"]["delta_mse"]["low"]) == 192
    assert {example["arm"] for example in get(user, f"{path}/examples")["items"]} == {"base", "shift"}
    stored = user.get(f"{path}/forecasts").content
    assert user.post("/v1/batches/discovery/submissions?model=again&dry_run=true", content=stored).json()["reading"]
    assert [one["id"] for one in get(user, "/v1/submissions")["items"]] == [submission["id"]]


def test_a_model_is_named_in_three_ways(user, submission):
    for model in ("mine", f"{user.name}/mine", submission["id"]):
        overall = get(user, f"/v1/batches/discovery/compare?first={model}&second=reference/naive")["overall"]
        assert overall["difference"] == pytest.approx(0, abs=1e-9)


def test_a_share_link(embedded, user, submission):
    path = f"/v1/submissions/{submission['id']}"
    share = user.post(f"{path}/share").json()["share"]
    assert get(embedded.anonymous, f"{path}?share={share}")["model"] == "mine"
    user.delete(f"{path}/share").raise_for_status()
    assert embedded.anonymous.get(f"{path}?share={share}").is_client_error


def test_a_repeated_request_gives_the_first_submission(user):
    sample = user.get("/v1/batches/discovery/sample?format=npz").content
    path = "/v1/batches/discovery/submissions?model=mine"
    keys = [{"Idempotency-Key": "one"}, {"Idempotency-Key": "one"}, {}]
    assert len({user.post(path, content=sample, headers=key).json()["id"] for key in keys}) == 1


def test_accounts_models_and_lists(embedded, name):
    created = embedded.admin.post("/v1/accounts", json={"name": name}).json()
    account = embedded.client(created["token"])
    assert created["name"] == get(account, "/v1/me")["name"] == name
    for model in ("a", "b", "c"):
        account.post("/v1/models", json={"name": model}).raise_for_status()
    page = get(account, "/v1/models?offset=1&limit=1")
    assert ([item["name"] for item in page["items"]], page["total"], page["offset"]) == (["b"], 3, 1)


def test_a_batch_and_its_estimate(embedded, admin, name):
    body = {"name": name, "suite": "discovery", "pairs": 2, "histories": True, "forecasters": ["naive"]}
    body["closes_at"] = "2130-06-01T12:00:00Z"
    job = admin.post("/v1/estimates", json=body).json()
    assert get(admin, f"/v1/jobs/{job['id']}?wait=60")["result"]
    for _ in range(2):
        assert admin.post("/v1/batches", json=body).json()["kind"] == "sealed"
    embedded.settle(name)
    admin.post(f"/v1/batches/{name}/forecasters", json={"forecasters": ["ar"]}).raise_for_status()
    batch = embedded.settle(name)
    assert (batch["state"], batch["jobs_pending"], len(batch["commitment"])) == ("accepting", 0, 64)
    assert {"naive", "ar"} <= {one["name"] for one in batch["forecasters"] if one["progress"] == 1}
    board = get(embedded.anonymous, f"/v1/batches/{name}/leaderboard")
    assert (board["rows"], board["withheld"]) == ([], True)
    assert batch["commitment"] in embedded.anonymous.get(f"/batches/{name}").text


def test_the_atlas(embedded):
    atlas = get(embedded.anonymous, "/v1/batches/discovery/atlas")
    assert set(STATISTICAL) <= {one["model"] for one in atlas["models"]}
    assert [panel["name"] for panel in atlas["mechanisms"]] == MECHANISMS


def test_watching_a_service(embedded):
    assert [embedded.anonymous.get(path).status_code for path in ("/health", "/ping")] == [200, 204]
    assert "# TYPE " in embedded.anonymous.get("/metrics").text


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("/leaderboard?batch=discovery&mechanism=switching&leads=169-192&metric=mse", "seasonal-naive"),
        *(
            (f"/atlas?batch=discovery&view={view}", "seasonal-naive")
            for view in ("leads", "disagreement", "portraits", "fraction&by_origin=true")
        ),
        ("/batches", "/batches/"),
        ("/batches/discovery", "outlier_feedback"),
        ("/submit", "ONNX"),
        ("/channels", "<form"),
        ("/admin", "<form"),
        ("/api", "/v1/batches"),
    ],
)
def test_the_addresses_of_pages(admin, address, shown):
    assert shown in admin.get(address).raise_for_status().text


def test_a_reports_page_lays_a_second_over_it(user):
    def banded(width):
        def forecast(contexts, horizon):
            point = contexts[:, -1:].repeat(horizon, axis=1)
            return stresscast.Forecast(point, quantiles={0.1: point - width, 0.9: point + width})

        return stresscast.evaluate(forecast, name=f"band-{width}").id

    page = user.get(f"/reports/{banded(1)}?against={banded(2)}&metric=coverage").raise_for_status().text
    assert "band-1" in page and "band-2" in page
