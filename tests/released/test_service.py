"""A running service, from the command line, the Python client and curl."""

import csv
import io
import json
import subprocess
from pathlib import Path

import httpx
import numpy as np
import pytest

import stresscast
from tests.released.programs import MECHANISMS, NAIVE_MSE, STATISTICAL, TABLE_14, last_value
from tests.released.terminal import attempt, parse, run, run_json


def values(board):
    return {row["model"]: row["value"] for row in board["rows"]}


def test_the_quick_start_finds_the_service_and_acts_as_its_admin(embedded, monkeypatch, folder, name):
    # The shared service stands in the default folder. It was given its admin token, so it saved none.
    (folder / "stresscast").symlink_to(embedded.data_dir)
    monkeypatch.delenv("STRESSCAST_DATA_DIR")
    monkeypatch.setenv("XDG_DATA_HOME", str(folder))
    monkeypatch.setenv("STRESSCAST_ADMIN_TOKEN", embedded.admin_token)

    run(f"stresscast batch create {name} --suite discovery --pairs 2")
    assert run_json(f"stresscast evaluate my_model:forecast --batch {name}")["state"] == "withheld"
    run(f"stresscast batch close {name}")
    assert all(model in run(f"stresscast leaderboard {name}") for model in ["my_model:forecast", *STATISTICAL])
    assert "pass" in run(f"stresscast batch verify {name}")

    monkeypatch.setenv("STRESSCAST_TOKEN", run(f"stresscast accounts create {name}").strip())
    monkeypatch.setenv("STRESSCAST_URL", embedded.url)
    assert name in run("stresscast accounts me")


def test_the_quick_start_on_the_open_batch(user):
    served = run_json("stresscast evaluate my_model:forecast --batch discovery")
    local = stresscast.evaluate("my_model:forecast", suite="discovery")
    assert served["summary"]["mse"] == pytest.approx(local.summary.mse)
    late = values(run_json("stresscast leaderboard --mechanism switching --leads 169-192"))
    expected = local.select(mechanism="switching", leads="169-192").summary.oracle_distance
    assert late["my_model:forecast"] == pytest.approx(expected)
    difference = run_json("stresscast compare my_model:forecast ar")["overall"]["difference"]
    assert difference == pytest.approx(local.summary.oracle_distance - TABLE_14["ar"][1], abs=1e-4)


def test_where_a_model_is_scored(embedded, monkeypatch):
    token = embedded.account().token
    with stresscast.Client(embedded.url, token) as client:
        assert stresscast.evaluate(last_value, client=client).id
    assert run_json(f"stresscast evaluate naive --name mine --url {embedded.url} --token {token}")["id"]
    monkeypatch.setenv("STRESSCAST_URL", embedded.url)
    monkeypatch.setenv("STRESSCAST_TOKEN", token)
    assert stresscast.evaluate(last_value, seeds=[1]).id is None
    assert stresscast.evaluate(last_value, suite="sensors.toml").id is None

    report = stresscast.evaluate(last_value, name="served")
    assert (report.about["id"], report.about["batch"], report.state) == (report.id, "discovery", "scored")
    assert report.about["evaluator_version"]
    assert values(report.leaderboard("mse"))["served"] == pytest.approx(NAIVE_MSE, abs=1e-4)
    assert report.id in run("stresscast submissions")


def test_files_from_the_command_line_and_checking_a_closed_batch(embedded, user, sealed):
    commitment = user.get(f"/v1/batches/{sealed}").json()["commitment"]
    assert commitment in attempt(f"stresscast download {sealed} --format parquet").output
    Path(f"{sealed}-sample.parquet").rename("forecasts.parquet")

    run(f"stresscast submit forecasts.parquet --batch {sealed} --model my-model --dry-run")
    assert user.get("/v1/submissions").json()["total"] == 0
    run(f"stresscast submit forecasts.parquet --batch {sealed} --model my-model")
    assert user.get(f"/v1/batches/{sealed}/leaderboard").json()["withheld"]
    embedded.close_batch(sealed)
    run("stresscast report --mechanism garch --save report.html")
    assert "my-model" in Path("report.html").read_text()

    records = f"--tasks {sealed}-tasks.parquet --forecasts forecasts.parquet"
    assert "pass" in run(f"stresscast batch verify {sealed} --commitment {commitment} {records}")
    assert attempt(f"stresscast batch verify {sealed} --commitment {'0' * 64} {records}").exit_code == 1

    assert attempt(f"stresscast evaluate my_model:forecast --batch {sealed}").exit_code == 1
    assert run_json(f"stresscast evaluate my_model:forecast --batch {sealed} --late")["late"]
    late = stresscast.evaluate(last_value, batch=sealed, late=True)
    assert late.summary.mse == pytest.approx(
        values(run_json(f"stresscast leaderboard {sealed} --metric mse"))["my-model"]
    )

    assert len(bytes.fromhex(user.get(f"/v1/batches/{sealed}/revelation").json()["key"])) == 32
    assert user.get(f"/v1/batches/{sealed}/revelation").json()["definition"]
    truth = np.load(io.BytesIO(embedded.anonymous.get(f"/v1/batches/{sealed}/truth").content))
    assert {truth[key].shape for key in ("mechanism", "arm", "replicate", "origin", "channels")} == {(20,)}
    assert {truth[key].shape for key in ("future", "mean", "variance")} == {(20, 192)}
    assert {truth[key].shape for key in ("level", "scale")} == {(20,)}


def test_a_download_with_histories(user):
    run("stresscast download --histories --format npz")
    assert np.load("discovery-histories.npz")["values"].shape[1] == 3277


def test_the_python_client(embedded, user, sealed):
    with stresscast.Client(embedded.url, user.token) as client:
        Path("forecasts.parquet").write_bytes(client.download(sealed, "sample", "parquet"))
        tasks = client.tasks(sealed)
        report = client.submit(sealed, "forecasts.parquet", "my-model")
        board = client.leaderboard("discovery", "mse", mechanism="switching")

    assert (len(tasks.ids), tasks.values.shape, list(tasks.horizons)) == (20, (20, 512), [1, 24, 96, 192])
    assert report.state == "withheld"
    ranked = [row for row in board["rows"] if row["rank"]]
    assert ranked[0]["rank"] == ranked[0]["place"] == 1 and ranked[-1]["tied_with_leader"] is False
    assert all(row["low"] < row["value"] < row["high"] for row in ranked) and board["formula"]
    expected = stresscast.evaluate("naive", suite="discovery").select(mechanism="switching").summary.mse
    assert values(board)["naive"] == pytest.approx(expected)

    embedded.close_batch(sealed)
    assert client.report(report.id).summary.mse == pytest.approx(values(client.leaderboard(sealed, "mse"))["naive"])


def test_the_clients_other_methods(admin, name):
    with stresscast.Client() as client:
        batch = client.create_batch(name, "discovery", "sealed", pairs=2, histories=True, forecasters=["naive", "ar"])
        assert (batch["name"], batch["state"], batch["jobs_pending"]) == (name, "accepting", 0)
        assert client.histories(name).values.shape == (20, 3277)
        assert client.check(name, client.download(name, "sample", "csv"), "my-model")["reading"]
        assert client.close_batch(name)["state"] == "closed"

        board = values(client.leaderboard(name, "mse"))
        difference = client.compare(name, "ar", "reference/naive", "mse")["overall"]["difference"]
        assert difference == pytest.approx(board["ar"] - board["naive"])
        assert client.get(f"/v1/batches/{name}")["commitment"] == batch["commitment"]
        assert client.post("/v1/accounts", {"name": name})["token"]
        assert name in [account["name"] for account in client.items("/v1/accounts")]


def test_the_client_tries_again_with_one_key(embedded, user):
    keys = []

    class BusyOnce(httpx.HTTPTransport):
        def handle_request(self, request):
            if request.method == "POST":
                keys.append(request.headers["Idempotency-Key"])
                if len(keys) == 1:
                    return httpx.Response(503)
            return super().handle_request(request)

    with stresscast.Client(embedded.url, user.token, transport=BusyOnce()) as client:
        assert client.submit("discovery", client.download("discovery", "sample"), "my-model").state == "scored"
    assert keys == [keys[0]] * 2


def test_a_refusal_names_the_place_at_fault(client, user):
    header, first, *rest = client.download("discovery", "sample", "csv").decode().splitlines()
    task, lead, _ = first.split(",")
    file = "\n".join([header, f"{task},{lead},nan", *rest]).encode()
    with pytest.raises(stresscast.StresscastError) as refusal:
        client.submit("discovery", file, "my-model")
    assert isinstance(refusal.value, stresscast.InvalidInputError)
    assert (refusal.value.task, refusal.value.lead, refusal.value.column) == (task, 1, "point")

    answer = user.post("/v1/batches/discovery/submissions?model=my-model", content=file)
    problem = answer.json()
    assert answer.headers["Content-Type"] == "application/problem+json"
    assert (problem["task"], problem["lead"], problem["column"]) == (task, 1, "point")
    assert task in problem["detail"] and answer.headers["X-Request-Id"] in answer.text


def test_curl(client):
    def shell(line):
        return subprocess.check_output(["sh", "-c", f'auth="Authorization: Bearer $STRESSCAST_TOKEN"\n{line}'])

    Path("forecasts.csv").write_bytes(client.download("discovery", "sample", "csv"))
    shell('curl -o tasks.csv "$STRESSCAST_URL/v1/batches/discovery/tasks?format=csv"')
    sent = shell(
        'curl -H "$auth" --data-binary @forecasts.csv "$STRESSCAST_URL/v1/batches/discovery/submissions?model=my-model"'
    )
    report = json.loads(shell(f'curl -H "$auth" "$STRESSCAST_URL/v1/submissions/{json.loads(sent)["id"]}?wait=60"'))
    assert len(Path("tasks.csv").read_text().splitlines()) == 1 + 200 * 512
    assert report["summary"]["mse"] == pytest.approx(NAIVE_MSE, abs=1e-4)


def test_reading_a_leaderboard(user):
    ar, ets = (stresscast.evaluate(name, suite="discovery") for name in ("ar", "ets"))
    board = values(run_json("stresscast leaderboard --mechanism switching --arm shift --leads 169-192"))
    assert board["ar"] == pytest.approx(ar.select(leads="169-192")["switching"].shift.oracle_distance)

    changes = [ar.select(horizon=192)[name].delta_oracle_distance for name in MECHANISMS]
    for preset, weights in {
        "uniform": [1, 1, 1, 1, 1],
        "trend-heavy": [4, 1, 1, 1, 1],
        "tail-heavy": [1, 4, 1, 1, 4],
        "regime-heavy": [1, 1, 1, 4, 1],
    }.items():
        board = values(run_json(f"stresscast leaderboard --metric delta_oracle_distance --weights {preset}"))
        assert board["ar"] == pytest.approx(np.average(changes, weights=weights))

    def distance(report, leads, **where):
        return report.select(leads=leads, **where).summary.oracle_distance

    for preset, leads in {"short-lead": "1-24", "long-lead": "97-192"}.items():
        assert values(run_json(f"stresscast leaderboard --weights {preset}"))["ar"] == pytest.approx(
            distance(ar, leads)
        )
    own = values(run_json("stresscast leaderboard --weights 'switching:3,*:1,1-24:2,25-192:1'"))["ar"]
    cells = [[distance(ar, leads, mechanism=name) for leads in ("1-24", "25-192")] for name in MECHANISMS]
    assert own == pytest.approx(np.average(cells, weights=np.outer([1, 1, 1, 3, 1], [2 * 24, 168])))

    assert -1 <= run_json("stresscast leaderboard --reordering")["spearman"] <= 1
    difference = run_json("stresscast compare ar ets --leads 1-24")["overall"]["difference"]
    assert difference == pytest.approx(distance(ar, "1-24") - distance(ets, "1-24"))
    assert "seasonal-naive" in run("stresscast leaderboard --protocol statistical")
    assert "seasonal-naive" not in run("stresscast leaderboard --protocol frozen")
    assert r"\toprule" in run("stresscast leaderboard --format latex")
    rows = csv.DictReader(io.StringIO(run("stresscast leaderboard --format csv")))
    assert set(STATISTICAL) <= {row["model"] for row in rows}


def test_tests_and_bounds(user):
    bounds = run_json("stresscast bounds discovery --margin 0.2 --by-origin --mechanism outlier_feedback")
    assert bounds["margin"] == 0.2 and {row["origin"] for row in bounds["rows"]} == {3712, 3904}
    assert [0 < test["p_holm"] < 0.05 for test in run_json("stresscast omnibus")["tests"]][:2] == [True, True]
    changes = values(run_json("stresscast changes --mechanism switching"))
    assert changes["ar"] == pytest.approx(0.187, abs=1e-3)


def test_a_saved_report_with_another_model_and_its_figures(user, embedded):
    run("stresscast evaluate my_model:forecast")
    run("stresscast report --mechanism switching --html report.html --against ar")
    assert "my_model:forecast" in Path("report.html").read_text()
    run("stresscast report --mechanism switching --figures figures/ --figure-format pdf")
    assert Path("figures/switching-change.pdf").read_bytes().startswith(b"%PDF")
    link = run("stresscast report --share").strip()
    assert link.startswith(embedded.url) and "my_model:forecast" in embedded.anonymous.get(link).text


def test_administering_batches(admin, name):
    assert parse("stresscast batch create spring --pairs 256 --closes-at 2030-06-01T12:00Z")["--pairs"] == 256
    assert "20 tasks" in run(f"stresscast batch create {name} --suite discovery --pairs 2 --estimate")
    assert name not in run("stresscast batch list")
    run(f"stresscast batch create {name} --suite discovery --pairs 2 --closes-at 2130-06-01T12:00Z --no-wait")
    assert run_json(f"stresscast batch show {name}")["closes_at"] == "2130-06-01T12:00:00Z"

    run(f"stresscast batch create {name}-14 --kind open --forecasters ar")
    run(f"stresscast batch add {name}-14 naive")
    board = values(run_json(f"stresscast leaderboard {name}-14 --metric mse"))
    for model in ("oracle", "ar", "naive"):
        assert board[model] == pytest.approx(TABLE_14[model][0], abs=1e-4)
    assert f"{name}-14" in run("stresscast batch list")
    assert f"{name}-14" in run("stresscast audit")

    job = run_json("stresscast jobs list")["items"][0]["id"]
    for verb in ("cancel", "retry"):
        assert str(parse(f"stresscast jobs {verb} {job}")["arguments"][0]) == str(job)


def test_administering_accounts(admin, embedded, name):
    run(f"stresscast accounts create {name}")
    assert name in run("stresscast accounts list")
    issued = run_json(f"stresscast tokens create --account {name}")
    assert str(issued["token_id"]) in run(f"stresscast tokens list --account {name}")
    run(f"stresscast tokens revoke {issued['token_id']} --account {name}")
    assert embedded.client(issued["token"]).get("/v1/me").status_code == 401
