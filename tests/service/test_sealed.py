"""Sealed batches: silent until they close, closed atomically, and true to the open figures."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from sqlalchemy import delete

import stresscast_formats as formats
from stresscast_store import blobs, vault
from tests.servers.processes import eventually
from tests.servers.services import Embedded
from tests.service.forecasting import (
    by_name,
    constant,
    last_value,
    leaderboard,
    post,
    report,
    submit,
    tasks_of,
    upload_suite,
)


def test_a_sealed_batch_from_trigger_to_leaderboard(service):
    batch = service.create_batch(suite="discovery", pairs=4, forecasters=["naive"])
    alice, bob = service.account(), service.account()
    tasks = tasks_of(alice, batch)
    assert (len(tasks.ids), tasks.history_ids, list(tasks.ids)) == (40, None, sorted(tasks.ids))
    submit(alice, batch, tasks, constant(tasks, 0))
    last = submit(alice, batch, tasks, last_value(tasks))
    submit(alice, batch, tasks, last_value(tasks, 1), "second", protocol="trained")
    assert last["state"] == "withheld"
    for secret in ("revelation", "truth", "atlas", "bounds"):
        assert service.admin.get(f"/v1/batches/{batch}/{secret}").status_code == 409
    assert bob.get(f"/v1/submissions/{last['id']}").status_code == 404

    service.close_batch(batch)
    rows = leaderboard(bob, batch)
    assert rows["mine"]["submission"] == last["id"]
    assert rows["mine"]["value"] == rows["naive"]["value"]
    assert (rows["mine"]["models_entered"], rows["informed"]["rank"], rows["oracle"]["rank"]) == (2, None, None)
    assert set(leaderboard(bob, batch, protocol="trained")) == {"second"}
    assert len(bytes.fromhex(bob.get(f"/v1/batches/{batch}/revelation").json()["key"])) == 32

    truth = formats.read_truth(bob.get(f"/v1/batches/{batch}/truth").content)
    answers = truth.level[:, None] + truth.scale[:, None] * truth.mean
    assert post(bob, batch, tasks, answers, "hindsight").status_code == 409
    late = submit(bob, batch, tasks, answers, "hindsight", late=True)
    assert late["late"]
    assert late["summary"]["oracle_distance"] < 1e-20
    assert leaderboard(bob, batch)["hindsight"]["rank"] is None
    assert "hindsight" not in leaderboard(alice, batch)


def every_answer(service, clients, names):
    """Each GET route's answer to each role."""
    answers = {}
    for path, operations in service.anonymous.get("/openapi.json").json()["paths"].items():
        if "get" not in operations or path == "/metrics":
            continue
        options = {
            "/v1/batches/{name}/compare": {"first": "naive", "second": "oracle"},
            "/v1/submissions/{submission_id}/compare": {"against": names[-1]["submission_id"]},
        }.get(path, {})
        for address in {path.format(twin_id="twin-000000000000", **filling) for filling in names}:
            for role, client in clients.items():
                answer = client.get(address, params=options)
                body = answer.content.replace(answer.headers["x-request-id"].encode(), b"")
                answers[path, address, role] = answer.status_code, body
    return answers


def test_overwriting_the_vault_changes_no_answer_while_the_batch_accepts(service):
    # One suite in each mode, since a worker takes some seconds over the laws of wild.
    suite = "wild" if isinstance(service, Embedded) else "discovery"
    batch = service.create_batch(suite=suite, pairs=2, forecasters=["naive"])
    owner = service.account()
    tasks = tasks_of(owner, batch)
    earlier = submit(owner, batch, tasks, last_value(tasks))
    view = service.settle(batch)
    job = service.admin.get("/v1/jobs", params={"batch": batch}).json()["items"][0]["id"]
    submissions = [earlier["id"], *(run["submission"] for run in view["forecasters"])]
    names = [
        {"name": batch, "submission_id": submission, "job_id": job, "dataset_id": "none", "study_id": "none"}
        for submission in submissions
    ]
    clients = {"anonymous": service.anonymous, "other": service.account(), "owner": owner, "admin": service.admin}
    # Jobs that other tests left behind would change the lists of jobs and batches between the two readings.
    service.await_idle()
    before = every_answer(service, clients, names)

    with service.database.write() as connection:
        truth = vault.read_truth(connection, batch, view["commitment"])
        sevens = np.full_like(truth.mean, 7)
        planted = replace(truth, keys=truth.keys[::-1], future=-sevens, mean=sevens, variance=sevens)
        key = f"{batch}/{view['commitment']}"
        connection.execute(delete(vault.truths).where(vault.truths.c.key == key))
        blobs.write(connection, vault.truths, {key: planted})

    assert every_answer(service, clients, names) == before
    later = submit(owner, batch, tasks, last_value(tasks), "again")
    assert {name for name in later if later[name] != earlier[name]} == {"id", "model", "created_at"}
    service.close_batch(batch)
    assert report(owner, earlier["id"])["summary"]["environmental_risk"] == pytest.approx(7)


def test_a_submission_racing_the_close_is_counted_or_refused(service):
    batch = service.create_batch(suite=upload_suite(service.account()), pairs=2, forecasters=[])
    entrants = [service.account() for _ in range(6)]
    tasks = tasks_of(service.anonymous, batch)

    def submit_until_refused(entrant):
        accepted = []
        while (answer := post(entrant, batch, tasks, constant(tasks, len(accepted)), entrant.name)).is_success:
            accepted.append(answer.json()["id"])
        assert answer.status_code == 409, answer.text
        return accepted

    with ThreadPoolExecutor(len(entrants)) as pool:
        racing = [pool.submit(submit_until_refused, entrant) for entrant in entrants]
        eventually(lambda: all(one.get("/v1/submissions").json()["total"] for one in entrants), "the race to start")
        service.close_batch(batch)
    rows = leaderboard(service.anonymous, batch)
    for entrant, race in zip(entrants, racing, strict=True):
        stored = entrant.get("/v1/submissions?limit=1000").json()["items"]
        assert [(one["id"], one["state"], one["late"]) for one in stored[::-1]] == [
            (submission, "scored" if submission == race.result()[-1] else "replaced", False)
            for submission in race.result()
        ]
        assert rows[entrant.name]["submission"] == race.result()[-1]
        assert rows[entrant.name]["rank"] is not None


def test_a_batch_closes_by_itself_on_time(service):
    name = f"timed-{service.account().name}"

    def ask():
        closes_at = datetime.now(UTC) + timedelta(seconds=1)
        request = {"name": name, "suite": "discovery", "pairs": 2, "forecasters": ["naive"]}
        return service.admin.post("/v1/batches", json=request | {"closes_at": str(closes_at)}).is_success and closes_at

    # On a busy machine the moment can pass before the request is read.
    closes_at = eventually(ask, "a deadline to be taken")
    closed_at = eventually(lambda: service.anonymous.get(f"/v1/batches/{name}").json()["closed_at"], "the close")
    assert datetime.fromisoformat(closed_at) >= closes_at
    assert leaderboard(service.anonymous, name)["naive"]["rank"] == 1


def test_an_uploaded_suite_stays_secret_and_its_author_unranked(service):
    author, rival = service.account(), service.account()
    suite = upload_suite(author)
    batch = service.create_batch(suite=suite, pairs=2, forecasters=[])
    tasks = tasks_of(rival, batch)
    names = [
        {"name": name, "submission_id": submission, "job_id": 1, "dataset_id": "none", "study_id": "none"}
        for name, submission in zip(
            (batch, suite),
            (submit(client, batch, tasks, constant(tasks, 1), client.name)["id"] for client in (author, rival)),
            strict=True,
        )
    ]
    for (path, _, _), (_, body) in every_answer(service, {"rival": rival, "admin": service.admin}, names).items():
        assert b"private_mechanism" not in body or path == "/v1/suites", path
    assert by_name(service.admin.get("/v1/suites?limit=1000").json()["items"])[suite]["mechanisms"] is None
    assert suite not in by_name(rival.get("/v1/suites?limit=1000").json()["items"])
    another = {"name": f"{batch}-open", "suite": suite, "kind": "open"}
    assert service.admin.post("/v1/batches", json=another).status_code == 409

    service.close_batch(batch)
    rows = leaderboard(rival, batch)
    assert (rows[author.name]["rank"], rows[rival.name]["rank"]) == (None, 1)
    assert "private_mechanism" in rival.get(f"/v1/suites/{suite}").text


def test_an_account_enters_a_limited_number_of_models(embedded):
    batch = embedded.create_batch(suite=upload_suite(embedded.account()), pairs=2, forecasters=[])
    entrant = embedded.account()
    tasks = tasks_of(entrant, batch)
    statuses = [post(entrant, batch, tasks, constant(tasks, 0), f"m{number}").status_code for number in range(11)]
    assert statuses == [202] * 10 + [409]
    assert post(entrant, batch, tasks, constant(tasks, 1), "m3").status_code == 202


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"suite": "controls"}, "open"),
        ({"seeds": [1, 2]}, "no seeds"),
        ({"kind": "open", "pairs": 4}, "no `pairs`"),
        ({"kind": "open", "seeds": [1, 1]}, "repeated"),
        ({"forecasters": ["dlinear"]}, "histories"),
        ({"forecasters": ["arr"]}, "seasonal-naive"),
        ({"suite": "discover"}, "discovery"),
        ({"closes_at": "2020-01-01T00:00:00Z"}, "future"),
        ({"pair": 4}, "pair"),
        ({"name": "Round 2"}, "letters, digits"),
    ],
)
def test_a_batch_that_cannot_be_built_is_refused_with_the_cause(embedded, request_, cause):
    answer = embedded.admin.post("/v1/batches", json={"name": "never", **request_})
    assert answer.status_code == 422
    assert cause in answer.json()["detail"]


def test_256_sealed_pairs_agree_with_a_large_open_batch(embedded):
    models = ["naive", "ar"]
    sealed = embedded.create_batch(suite="discovery", forecasters=models)
    opened = embedded.create_batch(suite="discovery", kind="open", seeds=list(range(1, 101)), forecasters=models)
    embedded.close_batch(sealed)

    def assert_agree(first, second, name):
        # The key is fresh in every run, so the bound is five standard errors, which chance all but never passes.
        errors = [(one["intervals"][name]["high"] - one["intervals"][name]["low"]) / 3.94 for one in (first, second)]
        assert abs(first[name] - second[name]) <= 5 * np.hypot(*errors) + 1e-12, name

    rows = [leaderboard(embedded.anonymous, batch) for batch in (sealed, opened)]
    for model in models:
        first, second = (report(embedded.anonymous, one[model]["submission"]) for one in rows)
        for name in ("mse", "oracle_distance", "smse"):
            assert_agree(first["summary"], second["summary"], name)
    for ours, theirs in zip(first["mechanisms"], second["mechanisms"], strict=True):
        assert_agree(ours, theirs, "delta_environmental_risk")
