"""What workers do beyond scoring: uploaded models, trained forecasters in pieces, plans, controls and studies."""

import hashlib
import io
import zipfile

import numpy as np
import pytest

from stresscast_store import ledger, quota
from stresscast_store.database import embedded_url
from stresscast_store.settings import Settings
from stresscast_store.submissions import add_submission
from stresscast_worker.runtime.executor import Executor
from tests.channels.samples import QUICK, TINY_NETWORKS
from tests.pages.reading import Document
from tests.servers.processes import eventually
from tests.service.forecasting import SMALL_SUITE, by_name, leaderboard, report, small_sealed, upload_suite
from tests.service.models import constant_model, endless_model, greedy_model, naive_model


def run_model(client, batch, file, model="net"):
    client.put("/v1/models/onnx", params={"model": model}, content=file).raise_for_status()
    return client.post(f"/v1/batches/{batch}/runs", json={"model": model}).raise_for_status().json()


def test_an_uploaded_model_is_pinned_and_scored(entrant, small):
    batch, _ = small
    accepted = run_model(entrant, batch, naive_model(32, 16))
    entrant.put("/v1/models/onnx?model=net", content=constant_model(32, 16)).raise_for_status()
    scored = report(entrant, accepted["id"])
    assert scored["sha256"] == hashlib.sha256(naive_model(32, 16)).hexdigest()
    assert scored["summary"]["oracle_distance"] == pytest.approx(
        leaderboard(entrant, batch)["naive"]["value"], rel=1e-6
    )


def run_in_this_process(embedded, entrant, batch, file, **settings):
    """Enter a model, and run it by a worker with these settings. Returns the submission."""
    entrant.put("/v1/models/onnx?model=net", content=file).raise_for_status()
    sha256 = hashlib.sha256(file).hexdigest()
    with embedded.database.write() as connection:
        entry = add_submission(
            connection, batch=batch, account=entrant.name, model="net", point="mean", source="onnx", sha256=sha256
        )
        ledger.enqueue(connection, "run_model", "unserved", entrant.name, batch=batch, submission=entry)
    executor = Executor(Settings(database_url=embedded_url(embedded.data_dir), **settings))
    executor.run_next(["unserved"])
    executor.database.close()
    return report(entrant, entry)


def test_a_short_disk_does_not_cost_a_timely_run_its_place(embedded, monkeypatch):
    batch, _ = small_sealed(embedded)
    monkeypatch.setattr(quota, "RESERVED_DISK_BYTES", 2**60)
    assert run_in_this_process(embedded, embedded.account(), batch, naive_model(32, 16))["state"] == "withheld"


def test_a_model_that_never_answers_is_ended_at_the_limit(embedded):
    endless = run_in_this_process(embedded, embedded.account(), "discovery", endless_model(512, 192), onnx_seconds=2)
    assert (endless["state"], "2 s" in endless["error"]) == ("failed", True)


def test_a_model_that_misbehaves_fails_cleanly_and_the_worker_goes_on(embedded):
    entrant, (sealed, _) = embedded.account(), small_sealed(embedded)
    runs = [
        run_model(entrant, "discovery", greedy_model(512, 192)),
        run_model(entrant, "discovery", naive_model(512, 192, 1e30)),
        run_model(entrant, sealed, naive_model(32, 16, 1e30)),
        run_model(entrant, sealed, naive_model(32, 16), "sound"),
    ]
    greedy, wild, wild_sealed, sound = (report(entrant, run["id"]) for run in runs)
    assert [one["state"] for one in (greedy, wild, wild_sealed, sound)] == ["failed"] * 3 + ["withheld"]
    assert "memory" in greedy["error"]
    assert "lead 1" in wild["error"]
    assert wild_sealed["error"] == "The model gave NaN, infinity or a value beyond ±1e12."


def test_a_trained_forecaster_runs_in_pieces_and_scores_as_it_does_locally(service, tmp_path):
    import stresscast

    name = "dlinear@epochs=2,first_seed=6101,piece=2,seeds=2"
    suite = upload_suite(service.account())
    estimate = service.admin.post("/v1/estimates", json={"suite": suite, "kind": "open", "forecasters": [name]}).json()
    result = service.admin.get(f"/v1/jobs/{estimate['id']}?wait=60").json()["result"]
    assert (result["histories"], result["seconds"] > 0) == (6, True)

    batch = service.create_batch(suite=suite, kind="open", forecasters=[name, "dlinear@epochs=many"])
    pieces = [job for job in service.admin.get(f"/v1/jobs?batch={batch}").json()["items"] if job["kind"] == "piece"]
    assert [job["queue"] for job in pieces] == ["gpu"] * 6
    row = leaderboard(service.anonymous, batch)[name]
    assert "epochs" in row["reduction"]
    (tmp_path / "small.toml").write_text(SMALL_SUITE)
    local = stresscast.evaluate(name, suite=tmp_path / "small.toml", progress=False)
    assert row["value"] == pytest.approx(local.summary.oracle_distance, rel=1e-4)
    misspelt = by_name(service.settle(batch)["forecasters"])["dlinear@epochs=many"]
    assert misspelt["state"] == "failed"
    assert "many" in misspelt["error"]


PLAN = """
name = "{name}"
batches = [
    {{ name = "{name}-a", suite = "discovery", pairs = 12, forecasters = ["naive"] }},
    {{ name = "{name}-b", suite = "discovery", pairs = 12, forecasters = ["naive"] }},
]
[[contrasts]]
name = "noisier"
direction = "positive"
metric = "expected_risk"
terms = [{{ models = ["oracle"], mechanism = "{mechanism}", leads = "1-24" }}]
[[contrasts]]
name = "absent"
direction = "positive"
terms = [{{ models = ["ets"], mechanism = "trend" }}]
"""


def test_a_plan_is_locked_before_its_batches_which_close_together(service):
    def lock(mechanism, **options):
        return service.admin.post("/v1/plans", params=options, content=PLAN.format(name="locked", mechanism=mechanism))

    assert "switching" in lock("swiching").json()["detail"]
    assert list(lock("garch", dry_run=True).json()["obstacles"]) == ["ets"]
    locked = lock("switching").raise_for_status().json()
    assert locked["sha256"] == hashlib.sha256(locked["definition"].encode()).hexdigest()
    assert all(locked["locked_at"] <= batch["created_at"] for batch in locked["batches"])
    assert (lock("switching").status_code, lock("garch").status_code) == (202, 409)
    for batch in locked["batches"]:
        service.settle(batch["name"])
    waiting = service.anonymous.get("/v1/plans/locked").json()["results"]["contrasts"]
    assert {contrast["verdict"] for contrast in waiting} == {"not run"}

    service.close_batch("locked-b")
    judged = service.anonymous.get("/v1/plans/locked").json()
    assert [batch["state"] for batch in judged["batches"]] == ["closed", "closed"]
    noisier, absent = judged["results"]["contrasts"]
    assert (noisier["verdict"], absent["verdict"], judged["results"]["reproduction"]) == ("supported", "not run", False)
    # With the regime known, its variance at lead k is 1 - (2 stay - 1)^2k.
    leads = np.arange(1, 25)
    assert noisier["pool"]["effect"] == pytest.approx(np.mean(0.94 ** (2 * leads) - 0.5 ** (2 * leads)), rel=1e-3)


def test_a_plan_whose_forecaster_needs_torch_closes_once_that_has_trained(service):
    network, suite = "dlinear@epochs=2,seeds=1", upload_suite(service.admin)
    plan = f"""
        name = "trained"
        [[batches]]
        name = "trained-a"
        suite = "{suite}"
        pairs = 3
        histories = true
        forecasters = ["{network}"]
        [[contrasts]]
        name = "noisier"
        direction = "positive"
        metric = "expected_risk"
        terms = [{{ models = ["{network}"], mechanism = "private_mechanism" }}]
    """
    service.admin.post("/v1/plans", content=plan).raise_for_status()
    eventually(lambda: service.admin.post("/v1/batches/trained-a/close").is_success, "the build")
    assert service.settle("trained-a")["state"] == "closed"
    (contrast,) = service.anonymous.get("/v1/plans/trained").json()["results"]["contrasts"]
    assert (contrast["missing"], contrast["pool"]["effect"] > 0) == ([], True)
    assert leaderboard(service.anonymous, "trained-a")[network]["unranked"] is None


def test_a_plan_cannot_pool_the_same_real_noise_twice(embedded):
    series = "\n".join(map(str, ["y", *np.random.default_rng(0).normal(size=4 * 896)]))
    embedded.admin.post("/v1/donors?name=four-blocks&period=4", content=series).raise_for_status()
    assert embedded.admin.get("/v1/suites/four-blocks?wait=60").json()["state"] == "ready"
    batches = [
        {"name": f"echo-{seeds[0]}", "suite": "four-blocks", "kind": "open", "seeds": seeds, "forecasters": []}
        for seeds in ([0, 1], [4, 5])
    ]
    contrast = {
        "name": "c",
        "direction": "positive",
        "metric": "mse",
        "terms": [{"models": ["naive"], "mechanism": "real_noise"}],
    }
    embedded.admin.post(
        "/v1/plans", json={"name": "echo", "batches": batches, "contrasts": [contrast]}
    ).raise_for_status()
    assert embedded.settle("echo-4")["state"] == "failed"
    assert "each of the 4 seeds needs its" in embedded.admin.get("/v1/jobs?batch=echo-4").text


def test_the_controls_pass_through_the_whole_service(production):
    batch = production.create_batch(suite="controls", kind="open", forecasters=["naive", "ar"])
    controls = production.anonymous.get(f"/v1/batches/{batch}/controls").json()
    assert controls["passed"]
    assert len({row["control"] for row in controls["rows"]}) == 4
    page = Document(production.anonymous.get(f"/batches/{batch}").text).text
    assert all(
        f"{row['control']} pass {row['model']} {row['rule']} {row['observed']}" in page for row in controls["rows"]
    )


def test_a_channel_study_finds_the_channel_that_leads(entrant):
    noise = np.random.default_rng(0).normal(size=(3004, 3))
    values = np.column_stack([noise[4:, 0], noise[:-4, 0] + 0.1 * noise[4:, 1], noise[4:, 2]])
    file = "\n".join(
        ["leader;follower;bystander", *(";".join(f"{v:.5f}".replace(".", ",") for v in row) for row in values)]
    )
    dataset = entrant.post("/v1/datasets", content=file).raise_for_status().json()
    assert (dataset["rows"], dataset["names"]) == (3000, ["leader", "follower", "bystander"])

    def study(settings):
        started = entrant.post("/v1/studies", json={"dataset": dataset["id"], "settings": settings}).json()
        return entrant.get(f"/v1/studies/{started['id']}?wait=60").json()

    done = study({"horizons": [4]})
    related = next(matrix for matrix in done["study"]["horizons"][0]["matrices"] if matrix["measure"] == "related")
    strengths = np.nan_to_num(np.array(related["values"], dtype=float))
    assert np.argwhere(strengths > strengths.max() / 4).tolist() == [[1, 0]]
    assert entrant.get("/v1/me").json()["stored_bytes"] > values.nbytes
    entrant.delete(f"/v1/studies/{done['id']}").raise_for_status()
    entrant.delete(f"/v1/datasets/{dataset['id']}").raise_for_status()
    assert entrant.get("/v1/me").json()["stored_bytes"] == 0


def test_a_data_set_is_previewed_without_being_stored_and_its_filled_values_are_not_scored(embedded):
    owner, values = embedded.account(), np.random.default_rng(0).normal(size=(2, 600)).round(2).astype(str)
    values[1, [2, 590]] = "ERR"
    file = "\n".join(",".join([name, *row]) for name, row in zip("ab", values, strict=True))
    options = {"transpose": True, "missing": "ERR"}
    reading = owner.post("/v1/datasets", params=options | {"dry_run": True}, content=file).raise_for_status().json()
    assert reading["channels"] == [{"name": "a", "missing_share": 0}, {"name": "b", "missing_share": 2 / 600}]
    assert reading["first_rows"][2] == {"time": "3", "values": [float(values[0, 2]), None]}
    assert owner.get("/v1/datasets").json()["total"] == owner.get("/v1/me").json()["stored_bytes"] == 0

    dataset = owner.post("/v1/datasets", params=options, content=file).json()
    assert dataset["reading"] == reading
    started = owner.post("/v1/studies", json={"dataset": dataset["id"], "settings": {"horizons": [4]}}).json()
    notes = owner.get(f"/v1/studies/{started['id']}?wait=60").json()["study"]["notes"]
    assert any("leaves out the 2 filled values" in note for note in notes)


def test_a_study_that_trains_moves_to_the_gpu_queue_and_keeps_its_model(embedded):
    owner = embedded.account()
    settings = QUICK | {"horizons": [2], "models": [], "gates": False, "recipes": TINY_NETWORKS}
    settings |= {"support": True, "support_lookback": 16, "support_seeds": 1}
    study = owner.post("/v1/studies", json={"system": "hub", "rows": 1500, "settings": settings}).json()
    job = owner.get(f"/v1/jobs/{study['job']}?wait=60").json()
    assert (job["state"], job["queue"]) == ("done", "gpu-study"), job
    supported = owner.get(f"/v1/studies/{study['id']}/supported?horizon=2").raise_for_status()
    assert zipfile.is_zipfile(io.BytesIO(supported.content))


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("AirQualityUCI.csv", {"column": "C6H6(GT)"}),
        ("Metro_Interstate_Traffic_Volume.csv", {"column": "traffic_volume"}),
    ],
)
def test_a_real_series_becomes_a_donor_whose_reports_claim_no_attribution(embedded, real_data, file, options):
    owner, name = embedded.account(), file.partition(".")[0].lower()
    owner.post(
        "/v1/donors", params={"name": name, **options}, content=(real_data / file).read_bytes()
    ).raise_for_status()
    assert owner.get(f"/v1/suites/{name}?wait=60").json()["state"] == "ready"
    assert embedded.admin.post("/v1/batches", json={"name": name, "suite": name}).status_code == 422
    batch = embedded.create_batch(suite=name, kind="open", forecasters=["ar"])
    (mechanism,) = report(owner, leaderboard(owner, batch)["ar"]["submission"])["mechanisms"]
    assert mechanism["distance_name"] == "centre distance"
    assert mechanism["fraction"] is mechanism["delta_environmental_risk"] is None


def test_a_suite_that_cannot_be_drawn_is_refused_with_the_reason(service, entrant):
    name = f"unsound-{entrant.name}"
    explosive = (
        SMALL_SUITE.partition("base.")[0] + 'base = { kind = "var", matrix = [[1.01]], sigma = 0.2 }\nshift = {}'
    )
    entrant.post("/v1/suites", params={"name": name}, content=explosive).raise_for_status()
    refused = entrant.get(f"/v1/suites/{name}?wait=60").json()
    assert (refused["state"], "spectral radius" in refused["error"]) == ("refused", True)
    assert "spectral radius" not in service.admin.get("/v1/jobs?state=failed").text
    entrant.post("/v1/suites", params={"name": name}, content=SMALL_SUITE).raise_for_status()
    assert entrant.get(f"/v1/suites/{name}?wait=60").json()["state"] == "ready"
    assert entrant.post("/v1/suites?name=discovery", content=SMALL_SUITE).status_code == 409
