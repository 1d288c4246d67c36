"""What was stored can be deleted by its owner or an admin, with a confirmation and an audit entry."""

import subprocess
from datetime import UTC, datetime

import numpy as np
from sqlalchemy import MetaData, func, select

from stresscast_store import ledger
from stresscast_store.tables import answers, jobs
from tests.servers.services import STRESSCAST, environment
from tests.service.forecasting import (
    constant,
    finish,
    leaderboard,
    post,
    report,
    small_sealed,
    submit,
    tasks_of,
    upload_suite,
)
from tests.service.models import naive_model
from tests.service.test_guards import PLAN, series_file
from tests.service.test_worker_features import run_model

# These record what happened.
RECORDS = {"accounts", "answers", "audit_log", "jobs", "tokens", "workers"}


def delete(client, collection, name):
    assert finish(client, client.delete(f"/v1/{collection}/{name}", params={"confirm": name}))["state"] == "done"


def row_counts(service):
    metadata = MetaData()
    with service.database.read() as connection:
        for schema in (None, "vault"):
            metadata.reflect(connection, schema)
        tables = [table for table in metadata.sorted_tables if table.name not in RECORDS]
        return {table.key: connection.scalar(select(func.count()).select_from(table)) for table in tables}


def test_deleting_everything_leaves_no_row_behind(service):
    service.await_idle()
    before, owner = row_counts(service), service.account()
    suite = upload_suite(owner)
    sealed = service.create_batch(suite=suite, pairs=2, histories=True, forecasters=["naive"])
    tasks = tasks_of(owner, sealed)
    shared = [submit(owner, sealed, tasks, constant(tasks, value))["id"] for value in (1, 2)][-1]
    owner.post(f"/v1/submissions/{shared}/share").raise_for_status()
    owner.put("/v1/models/onnx?model=net", content=naive_model(32, 16, 0.5), headers={"Idempotency-Key": "k"})
    run_model(owner, sealed, naive_model(32, 16))
    service.close_batch(sealed)
    service.admin.post("/v1/plans", content=PLAN.format(name="doomed", suite=suite)).raise_for_status()
    service.settle("doomed-a")
    dataset = owner.post("/v1/datasets", content=series_file(600, 3)).json()["id"]
    study = owner.post("/v1/studies", json={"dataset": dataset, "settings": {"horizons": [4]}}).json()["id"]
    assert owner.get(f"/v1/studies/{study}?wait=60").json()["state"] == "done"

    assert service.admin.delete("/v1/batches/doomed-a?confirm=doomed-a").status_code == 409
    delete(service.admin, "plans", "doomed")
    delete(service.admin, "accounts", owner.name)
    delete(service.admin, "batches", sealed)
    service.admin.delete(f"/v1/suites/{suite}").raise_for_status()
    service.await_idle()
    assert row_counts(service) == before
    with service.database.read() as connection:
        assert connection.execute(select(answers).where(answers.c.account == owner.name)).all() == []
    assert owner.get("/v1/me").status_code == 401
    assert service.admin.post("/v1/accounts", json={"name": owner.name}).status_code == 409
    audited = [(one["action"], one["subject"]) for one in service.admin.get("/v1/audit?limit=4").json()["items"]]
    assert audited[1:] == [("delete batch", sealed), ("delete account", owner.name), ("delete plan", "doomed")]


def database_bytes(service):
    with service.database.read() as connection:
        if service.database.embedded:
            return connection.exec_driver_sql(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).scalar()
        connection.exec_driver_sql("VACUUM (TRUNCATE false)")
        return connection.exec_driver_sql("SELECT pg_database_size(current_database())").scalar()


def test_deleting_gives_the_quota_back_and_the_space_is_used_again(service, entrant):
    tasks, sizes, stored = tasks_of(entrant, "discovery"), [], 0
    for seed in range(10):
        noise = np.random.default_rng(seed).normal(size=(len(tasks.ids), 192))
        submission = submit(entrant, "discovery", tasks, noise)["id"]
        stored += entrant.get("/v1/me").json()["stored_bytes"]
        delete(entrant, "submissions", submission)
        assert entrant.get("/v1/me").json()["stored_bytes"] == 0
        sizes.append(database_bytes(service))
    assert sizes[-1] - sizes[0] < stored / 3
    assert "mine" not in leaderboard(entrant, "discovery")


def test_deleting_a_sealed_entry_lets_the_one_before_count(service, entrant):
    batch, tasks = small_sealed(service)
    first, second = (submit(entrant, batch, tasks, constant(tasks, value))["id"] for value in (1, 2))
    for confirm in ("", f"?confirm={first}"):
        assert entrant.delete(f"/v1/submissions/{second}{confirm}").status_code == 422
    delete(entrant, "submissions", second)
    service.close_batch(batch)
    assert leaderboard(entrant, batch)["mine"]["submission"] == first
    assert any(
        one["subject"] == second and one["account"] == entrant.name
        for one in service.admin.get("/v1/audit").json()["items"]
    )


def test_a_model_takes_no_submission_that_its_pending_deletion_would_remove(service, entrant, small):
    batch, tasks = small
    with service.database.write() as connection:
        payload = {"account": entrant.name, "model": "mine", "by_admin": False}
        job = ledger.enqueue(connection, "delete_model", "score", entrant.name, payload=payload)
        connection.execute(jobs.update().where(jobs.c.id == job).values(due_at=datetime(2099, 1, 1, tzinfo=UTC)))
    statuses = [post(entrant, batch, tasks, constant(tasks, 1), model).status_code for model in ("mine", "other")]
    with service.database.write() as connection:
        ledger.cancel(connection, job)
    assert statuses == [503, 202]


def test_a_new_batch_under_a_deleted_name_has_a_new_key_and_nothing_cached(service, entrant):
    batch, old_tasks = small_sealed(service, forecasters=["naive"])
    old = service.close_batch(batch)
    old_value = leaderboard(entrant, batch)["naive"]["value"]
    delete(service.admin, "batches", batch)
    assert entrant.get(f"/v1/batches/{batch}").status_code == 404
    service.create_batch(name=batch, suite=old["suite"], pairs=4, forecasters=["naive"])
    assert not set(tasks_of(entrant, batch).ids) & set(old_tasks.ids)
    assert entrant.get(f"/v1/batches/{batch}/truth").status_code == 409
    assert service.close_batch(batch)["commitment"] != old["commitment"]
    assert leaderboard(entrant, batch)["naive"]["value"] != old_value


def test_the_command_line_asks_before_it_deletes(service, entrant, small):
    batch, tasks = small
    submission = submit(entrant, batch, tasks, constant(tasks, 1), "lab/net")["id"]

    def stresscast(*words, typed=""):
        settings = environment(url=service.url, token=entrant.token)
        return subprocess.run(
            [*STRESSCAST, "delete", *words], env=settings, input=typed, text=True, capture_output=True
        )

    assert stresscast("model", "lab/net", typed="n\n").returncode == 1
    assert report(entrant, submission)["state"] == "scored"
    assert stresscast("model", "lab/net", typed="y\n").returncode == 0
    assert entrant.get(f"/v1/submissions/{submission}").status_code == 404
    assert stresscast("account", entrant.name, "--yes").returncode == 0
    assert entrant.get("/v1/me").status_code == 401
