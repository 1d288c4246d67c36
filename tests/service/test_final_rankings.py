"""A closed ranking is final, and no entrant can move a figure about others."""

import numpy as np
import pytest
from sqlalchemy import text

import stresscast_formats as formats
from stresscast_domain.arrays import Forecasts
from tests.servers.processes import eventually
from tests.service.forecasting import (
    constant,
    finish,
    last_value,
    leaderboard,
    post,
    report,
    small_sealed,
    submit,
    tasks_of,
)
from tests.service.models import constant_model, endless_model
from tests.service.test_worker_features import run_model


def ranked(service, batch):
    return {model: row for model, row in leaderboard(service.anonymous, batch).items() if row["rank"]}


def test_nothing_that_is_retried_added_or_deleted_changes_a_closed_ranking(service):
    batch, tasks = small_sealed(service, forecasters=["naive"])
    leader, rival, blocker = (service.account() for _ in range(3))
    entry = submit(leader, batch, tasks, constant(tasks, 0.05) + tasks.values.mean(axis=1, keepdims=True), "leader")
    submit(rival, batch, tasks, constant(tasks, 1e6), "net")
    # The rival's better run waits behind another, so it can be cancelled before it starts.
    blocking = run_model(blocker, "discovery", endless_model(512, 192))
    eventually(lambda: blocker.get(f"/v1/submissions/{blocking['id']}").json()["state"] == "scoring", "the run")
    retried = run_model(rival, batch, constant_model(32, 16))
    job, blocking_job = (one.get("/v1/jobs").json()["items"][0]["id"] for one in (rival, blocker))
    rival.post(f"/v1/jobs/{job}/cancel").raise_for_status()
    blocker.post(f"/v1/jobs/{blocking_job}/cancel").raise_for_status()
    service.close_batch(batch)
    final, omnibus = ranked(service, batch), service.anonymous.get(f"/v1/batches/{batch}/omnibus").json()
    assert set(final) == {"leader", "net", "naive"}

    service.admin.post(f"/v1/jobs/{job}/retry").raise_for_status()
    service.admin.post(f"/v1/batches/{batch}/forecasters", json={"forecasters": ["ar"]}).raise_for_status()
    service.settle(batch)
    assert ranked(service, batch) == final
    assert (report(rival, retried["id"])["state"], report(rival, retried["id"])["late"]) == ("scored", True)
    assert service.anonymous.get(f"/v1/submissions/{retried['id']}").status_code == 404

    for client in (leader, service.admin):
        assert client.delete(f"/v1/submissions/{entry['id']}?confirm={entry['id']}").status_code == 409
    assert finish(rival, rival.delete("/v1/models?model=net&confirm=net"))["state"] == "done"
    assert (
        finish(service.admin, service.admin.delete(f"/v1/accounts/{leader.name}?confirm={leader.name}"))["state"]
        == "done"
    )
    assert ranked(service, batch) == final
    assert service.anonymous.get(f"/v1/batches/{batch}/omnibus").json() == omnibus


def test_replaced_submissions_stay_private_and_are_never_scored(service):
    batch, tasks = small_sealed(service)
    entrant = service.account()
    *replaced, last = (submit(entrant, batch, tasks, constant(tasks, value))["id"] for value in range(5))
    service.close_batch(batch)
    for submission in replaced:
        for part in ("", "/forecasts", "/profiles"):
            assert service.anonymous.get(f"/v1/submissions/{submission}{part}").status_code == 404
        assert report(entrant, submission)["state"] == "replaced"
    with service.database.read() as connection:
        assert {*replaced, last} & set(connection.scalars(text("SELECT submission FROM results"))) == {last}


def test_an_absurd_entry_moves_no_test_of_the_other_models(service):
    batch = service.create_batch(suite="discovery", pairs=6, forecasters=["naive", "ar"])
    spoiler = service.account()
    tasks = tasks_of(spoiler, batch)
    submit(spoiler, batch, tasks, constant(tasks, 1e12), "spoiler")
    submit(spoiler, batch, tasks, last_value(tasks), "ar-adapted-by-me")
    service.close_batch(batch)
    for test in ("omnibus", "bounds", "changes"):
        default, references, with_spoiler = (
            service.anonymous.get(f"/v1/batches/{batch}/{test}", params={"model": models}).raise_for_status().json()
            for models in ([], ["naive", "ar"], ["naive", "ar", "spoiler"])
        )
        assert default == references != with_spoiler
    assert service.anonymous.get(f"/v1/batches/{batch}/adaptation?model=ar-adapted-by-me").status_code == 422


def test_hitting_the_nominal_coverage_with_useless_quantiles_wins_nothing(service):
    batch, tasks = small_sealed(service, pairs=10)
    entrant, levels = service.account(), tuple(step / 10 for step in range(1, 10))
    centre, spread = tasks.values.mean(axis=1, keepdims=True), tasks.values.std(axis=1, keepdims=True)
    steps = np.linspace(-1, 1, 9)[:, None, None]
    everything_or_nothing = np.where(np.arange(len(tasks.ids)) % 5, 1e11, 0.0)[:, None]
    for model, width in (("gamed", everything_or_nothing), ("narrow", 0.5 * spread)):
        point = centre + constant(tasks, 0)
        file = formats.write_forecasts(Forecasts({16: point}, levels, {16: point + steps * width}), tasks, "npz")
        entrant.post(f"/v1/batches/{batch}/submissions?model={model}", content=file).raise_for_status()
    service.close_batch(batch)
    rows = leaderboard(entrant, batch, metric="coverage")
    assert rows["gamed"]["value"] == pytest.approx(0.8)
    assert (rows["narrow"]["rank"], rows["gamed"]["rank"]) == (1, 2)


def test_no_entry_on_a_sealed_batch_passes_for_a_reference(service):
    batch, tasks = small_sealed(service)
    entrant = service.account()
    taken = [
        "oracle",
        "Oracle ",
        "0racle",
        "oracle+0.1",
        "informed",
        "AR",
        "\u0430r",
        "seasonal_naive",
        "ets@x=1",
        "reference/mine",
    ]
    assert {post(entrant, batch, tasks, constant(tasks, 0), name).status_code for name in taken} == {422}
    assert {
        post(entrant, batch, tasks, constant(tasks, 0), name).status_code for name in ("my-ar", "arima", "lab/ar")
    } == {202}
