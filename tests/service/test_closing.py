"""Closing when something has gone wrong, or someone stalls."""

from stresscast_store import ledger
from stresscast_store.batches import get_batch, request_close
from stresscast_store.closing import stop_accepting
from tests.servers.processes import eventually
from tests.service.forecasting import constant, leaderboard, submit, tasks_of, upload_suite
from tests.service.models import endless_model, naive_model
from tests.service.test_worker_features import PLAN, run_model


def jobs_of(service, batch, kind):
    return [job for job in service.admin.get(f"/v1/jobs?batch={batch}").json()["items"] if job["kind"] == kind]


def test_nothing_is_published_while_a_counted_submission_is_unscored(embedded):
    batch = embedded.create_batch(suite=upload_suite(embedded.account()), pairs=2, forecasters=[])
    entrant = embedded.account()
    tasks = tasks_of(entrant, batch)
    _, last = (submit(entrant, batch, tasks, constant(tasks, value))["id"] for value in (0, 9))
    with embedded.database.write() as connection:
        stop_accepting(connection, batch)
        ledger.enqueue(connection, "score", "score", entrant.name, batch=batch, submission=last, error="planted")
        request_close(connection, get_batch(connection, batch))
    stalled = embedded.settle(batch)
    assert (stalled["state"], stalled["closing"], "scoring failed" in stalled["error"]) == ("accepting", True, True)
    assert leaderboard(entrant, batch) == {}
    assert embedded.close_batch(batch)["error"] is None
    assert leaderboard(entrant, batch)["mine"]["submission"] == last


def test_a_plans_batch_built_after_the_others_closed_never_accepts(embedded):
    blocker = embedded.account()
    blocking = run_model(blocker, "discovery", endless_model(512, 192))
    eventually(lambda: blocker.get(f"/v1/submissions/{blocking['id']}").json()["state"] == "scoring", "the run")
    embedded.admin.post("/v1/plans", content=PLAN.format(name="straggling", mechanism="garch")).raise_for_status()
    (build,) = jobs_of(embedded, "straggling-b", "build")
    embedded.admin.post(f"/v1/jobs/{build['id']}/cancel").raise_for_status()
    blocker.post(f"/v1/jobs/{blocker.get('/v1/jobs').json()['items'][0]['id']}/cancel").raise_for_status()
    embedded.settle("straggling-a")
    embedded.close_batch("straggling-a")
    embedded.admin.post(f"/v1/jobs/{build['id']}/retry").raise_for_status()
    assert embedded.settle("straggling-b")["state"] == "closed"
    assert leaderboard(blocker, "straggling-b")["naive"]["rank"] == 1


def test_a_running_model_can_neither_pile_up_runs_nor_withdraw_once_counted(embedded):
    batch = embedded.create_batch(suite=upload_suite(embedded.account()), pairs=2, forecasters=[])
    entrant = embedded.account()
    run_model(entrant, batch, endless_model(32, 16))
    entrant.put("/v1/models/onnx?model=net", content=naive_model(32, 16)).raise_for_status()
    assert entrant.post(f"/v1/batches/{batch}/runs", json={"model": "net"}).status_code == 409
    embedded.admin.post(f"/v1/batches/{batch}/close").raise_for_status()
    eventually(lambda: entrant.get(f"/v1/batches/{batch}").json()["closing"], "the cutoff")
    cancel = f"/v1/jobs/{jobs_of(embedded, batch, 'run_model')[0]['id']}/cancel"
    assert (entrant.post(cancel).status_code, embedded.admin.post(cancel).status_code) == (409, 200)
    assert embedded.settle(batch)["state"] == "closed"


def test_a_corrected_declaration_makes_a_new_submission(embedded):
    entrant = embedded.account()
    first = run_model(entrant, "discovery", naive_model(512, 192))
    assert run_model(entrant, "discovery", naive_model(512, 192))["id"] == first["id"]
    entrant.post("/v1/models", json={"name": "net", "point": "median"}).raise_for_status()
    assert run_model(entrant, "discovery", naive_model(512, 192))["point"] == "median"
    embedded.settle("discovery")


def test_a_suite_that_an_open_batch_has_shown_is_not_called_secret(embedded):
    suite = upload_suite(embedded.account())
    embedded.create_batch(suite=suite, kind="open", forecasters=[])
    assert not embedded.settle(embedded.create_batch(suite=suite, pairs=2, forecasters=[]))["secret_suite"]
