"""An account's twin: fitted by a worker, private to it, within its quota, and sealed only if it is offered."""

import io
import json
import re
import secrets
from contextlib import contextmanager
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sqlalchemy import func, insert, select

import stresscast
import stresscast_formats as formats
import stresscast_generators as generators
from stresscast.cli import main
from stresscast_domain.errors import InvalidInputError
from stresscast_store import blobs, documents, vault
from stresscast_store.clock import now
from stresscast_store.settings import MEBIBYTE, Settings
from stresscast_store.tables import datasets, jobs, user_blobs, worker_blobs
from tests.service.forecasting import SMALL_SUITE, finish, last_value, report, submit, tasks_of
from tests.service.test_deleting import delete, row_counts

WEEK = np.array([3.0, 1, 0, 0, 2, 9, -6])
VALUES = (500 + np.resize(WEEK, 400) + np.random.default_rng(0).normal(size=400)).round(4)
SMALL = {"context": 28, "horizon": 7}


def sales_file(values=VALUES, days=None):
    days = pd.date_range("2021-01-04", periods=len(values)) if days is None else days
    return pd.DataFrame({"day": days, "sales": values}).to_csv(index=False).encode()


def upload(client, file=None, **options):
    """The twin, once it is ready or refused."""
    answer = client.post("/v1/twins", params={**SMALL, "stresses": "none", **options}, content=file or sales_file())
    assert answer.status_code == 202, answer.text
    return client.get(f"/v1/twins/{answer.json()['id']}?wait=60").json()


def python_client(service, account):
    return stresscast.Client(service.url, account.token, progress=False)


@pytest.fixture(scope="module")
def twin(service):
    owner = service.account()
    view = python_client(service, owner).upload_twin(sales_file(), name="Corner shop", stresses="gap", **SMALL)
    tasks = tasks_of(owner, view.id)
    submission = submit(owner, view.id, tasks, np.nan_to_num(last_value(tasks)), "secret-model")["id"]
    references = {run["name"]: run["submission"] for run in owner.get(f"/v1/batches/{view.id}").json()["forecasters"]}
    return SimpleNamespace(id=view.id, view=view, owner=owner, submission=submission, references=references)


def test_an_admin_who_lists_an_accounts_submissions_sees_none_to_its_twin(service, twin):
    address = f"/v1/submissions?account={twin.owner.name}"
    assert twin.submission in twin.owner.get(address).text
    assert service.admin.get(address).json()["total"] == 0
    assert "secret-model" not in service.admin.get(f"/accounts/{twin.owner.name}").text


def test_the_references_know_the_season_and_each_report_starts_with_the_likeness(service, twin):
    # Last week's value errs by twice the noise's variance, which is 1. Without the season it would err by 36.
    seasonal = report(twin.owner, twin.references["seasonal-naive"], mechanism="unstressed")
    assert seasonal["summary"]["expected_risk"] == pytest.approx(2, rel=0.2)
    errors = {one.model: one for one in twin.view.likeness.errors}
    windows = np.lib.stride_tricks.sliding_window_view(VALUES[320 - 7 :], 14)
    assert errors["seasonal-naive"].real == pytest.approx(np.sqrt(np.mean((windows[:, 7:] - windows[:, :7]) ** 2)))
    assert twin.view.likeness.portrait.values.real[-5:] == tuple(VALUES[-5:])

    mine = python_client(service, twin.owner).report(twin.submission)
    assert mine.likeness == twin.view.likeness
    assert repr(mine).splitlines()[1].startswith("The twin is a fair likeness")
    assert "likeness" not in mine.about
    page = twin.owner.get(f"/reports/{twin.submission}").text
    assert page.index("a fair likeness") < page.index("Without stress")
    board = f"/v1/batches/{twin.id}/leaderboard"
    assert twin.owner.get(board).json() == twin.owner.get(board, params={"mechanism": "unstressed"}).json()


def test_to_everyone_else_every_route_answers_as_if_there_were_no_twin(service, twin):
    paths = service.anonymous.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if re.search(r"{(name|\w+n_id)}", path)]
    pages = ["/twins/{twin_id}", "/batches/{name}", "/leaderboard?batch={name}", "/atlas?batch={name}"]
    routes += [("get", page) for page in (*pages, "/reports/{submission_id}", "/v1/jobs?batch={name}")]
    bodies = {"runs": {"model": "m"}, "forecasters": {"forecasters": []}, "deadline": {"closes_at": None}}
    bodies |= {"offer": {"name": "taken"}}
    assert len(routes) > 40

    def answer(client, method, path, name, submission):
        address = path.format(name=name, twin_id=name, submission_id=submission, token_id="t")
        address += "?first=ar&second=ets" * path.endswith("compare")
        found = client.request(method, address, json=bodies.get(path.rpartition("/")[2]))
        return found.status_code, re.sub(f'{name}|{submission}|"request_id":"[^"]*"', "", found.text)

    # An admin runs the ledger, and may delete what they cannot read.
    for_admins = {("delete", "/v1/twins/{twin_id}"), ("get", "/v1/jobs?batch={name}")}
    for client in (service.anonymous, service.account(), service.admin):
        for method, path in routes:
            if client is not service.admin or (method, path) not in for_admins:
                absent = answer(client, method, path, "twin-000000000000", "s" + "0" * 20)
                for submission in (twin.submission, twin.references["ar"])[: 1 + ("submission_id" in path)]:
                    assert answer(client, method, path, twin.id, submission) == absent, (method, path)
        lists = ["/v1/batches", "/v1/suites", "/v1/twins", "/v1/submissions", "/v1/audit", "/metrics", "/", "/batches"]
        for address in (*lists, "/submit", "/twins"):
            assert twin.id not in client.get(address).text, address

    totals = [client.get("/v1/batches").json()["total"] for client in (twin.owner, service.anonymous)]
    assert totals[0] == totals[1] + 1
    assert "secret-model" not in service.admin.get("/v1/jobs", params={"batch": twin.id}).text
    assert twin.owner.post(f"/v1/submissions/{twin.submission}/share").status_code == 409
    for name in (twin.id, "twin-000000000000"):
        assert "kept for twins" in service.admin.post("/v1/suites", params={"name": name}, content=SMALL_SUITE).text
        assert "kept for twins" in service.admin.post("/v1/batches", json={"name": name}).text
        assert "No usable suite" in service.admin.post("/v1/batches", json={"name": "b", "suite": name}).text


def test_its_work_takes_its_owners_turn_and_its_size_their_quota(service, twin):
    own = twin.owner.get("/v1/jobs", params={"batch": twin.id}).json()["items"]
    assert len(own) == service.admin.get("/v1/jobs", params={"batch": twin.id}).json()["total"]
    queues = {(job["kind"], job["queue"]) for job in own}
    assert queues == {("fit_twin", "cpu-study"), ("forecast", "cpu-study"), ("score", "cpu-study"), ("score", "score")}
    assert [job["model"] for job in own if job["queue"] == "score"] == ["secret-model"]

    stored = 0
    with service.database.read() as connection:
        assert not blobs.exists(connection, user_blobs, documents.suite_upload_key(twin.id))
        for table in (user_blobs, worker_blobs, vault.truths):
            for name in (twin.id, *twin.references.values()):
                size = select(func.sum(func.length(table.c.data))).where(table.c.key.contains(name))
                stored += connection.scalar(size) or 0
    assert stored <= twin.view.size < 2 * stored
    assert twin.owner.get("/v1/me").json()["stored_bytes"] > twin.view.size


def test_twins_are_limited_in_size_and_number(embedded):
    owner = embedded.account()
    long = sales_file(500 + np.random.default_rng(0).normal(size=6000))
    assert (
        "and the limit is 512. Choose fewer stresses"
        in upload(owner, long, horizon="600,700,800,900,1000,1100")["error"]
    )
    short = sales_file(VALUES[:30])
    statuses = [owner.post("/v1/twins", content=short).status_code for _ in range(Settings().max_twins)]
    assert statuses == [202] * (Settings().max_twins - 1) + [409]
    finish(embedded.admin, embedded.admin.delete(f"/v1/accounts/{owner.name}", params={"confirm": owner.name}))


@contextmanager
def fits_held_back(service, owner):
    """An account runs one study or fit at a time, so its fits wait while it seems to be running one."""
    running = {"kind": "study", "queue": "cpu-study", "account": owner.name, "payload": {}, "state": "running"}
    with service.database.write() as connection:
        added = insert(jobs).values(**running, turn=1, due_at=now() + timedelta(days=1))
        job = connection.scalar(added.returning(jobs.c.id))
    try:
        yield
    finally:
        with service.database.write() as connection:
            connection.execute(jobs.delete().where(jobs.c.id == job))


def test_a_twin_that_has_no_room_is_refused_before_it_is_drawn(embedded):
    owner, nearly_all = embedded.account(), (Settings().max_storage_mib - 1) * MEBIBYTE
    # The quota fills up after the upload, which a disk smaller than the quota would otherwise refuse.
    with fits_held_back(embedded, owner):
        twin_id = owner.post("/v1/twins", params=SMALL, content=sales_file()).json()["id"]
        with embedded.database.write() as connection:
            row = {"id": secrets.token_hex(8), "account": owner.name, "name": "full", "description": {}}
            connection.execute(insert(datasets), row | {"size": nearly_all})
    refused = owner.get(f"/v1/twins/{twin_id}?wait=60").json()
    assert (refused["state"], refused["size"]) == ("refused", 0)
    assert "of its 51,200 MiB" in refused["error"]
    with embedded.database.read() as connection:
        assert not connection.scalar(select(vault.truths.c.key).where(vault.truths.c.key.contains(refused["id"])))
    finish(embedded.admin, embedded.admin.delete(f"/v1/accounts/{owner.name}", params={"confirm": owner.name}))


def test_a_fit_is_stopped_by_deleting_since_cancelling_would_keep_its_series(embedded):
    owner = embedded.account()
    with fits_held_back(embedded, owner):
        twin_id = owner.post("/v1/twins", content=sales_file()).json()["id"]
        (job,) = owner.get("/v1/jobs", params={"batch": twin_id}).json()["items"]
        assert "delete its twin" in owner.post(f"/v1/jobs/{job['id']}/cancel").json()["detail"]
        delete(owner, "twins", twin_id)
    with embedded.database.read() as connection:
        assert not blobs.exists(connection, user_blobs, documents.suite_upload_key(twin_id))


def test_the_audit_log_names_no_model_of_a_twin(service, twin):
    tasks = tasks_of(twin.owner, twin.id)
    withdrawn = submit(twin.owner, twin.id, tasks, np.nan_to_num(last_value(tasks)), "secret-draft")["id"]
    delete(twin.owner, "submissions", withdrawn)
    log = service.admin.get("/v1/audit").text
    assert withdrawn in log and "secret-draft" not in log


def test_unusable_data_is_refused_with_what_would_be_needed(embedded):
    owner = embedded.account()
    uneven = pd.Timestamp("2021-01-04") + pd.to_timedelta(np.random.default_rng(0).integers(1, 9999, 400).cumsum(), "s")
    for file, cure in (
        (sales_file(VALUES[:50]), "has 50 values, and a twin needs at least 80"),
        (sales_file(np.ones(400)), "ever changes.*One must vary"),
        (sales_file(np.r_[2, np.ones(399)]), "a twin needs at least 5 that differ"),
        (sales_file(days=uneven), "uneven times, and a twin needs a regular step"),
    ):
        with pytest.raises(InvalidInputError, match=cure):
            python_client(embedded, owner).upload_twin(file)
    assert python_client(embedded, owner).twins() == []
    for options, cause in (({"stresses": "spikes"}, "spike"), ({"horizon": "1.5"}, "whole numbers")):
        assert cause in owner.post("/v1/twins", params=options, content=sales_file()).json()["detail"]
    refused = upload(owner, sales_file(VALUES[:50]))
    (job,) = embedded.admin.get("/v1/jobs", params={"batch": refused["id"]}).json()["items"]
    assert ("sales" in refused["error"], "sales" in job["error"]) == (True, False)
    assert "must upload it again" in embedded.admin.post(f"/v1/jobs/{job['id']}/retry").json()["detail"]
    assert owner.get(f"/v1/twins/{refused['id']}?wait=60").json() == refused


def test_an_offered_twin_is_sealed_with_its_dates_and_without_its_rows(service, twin):
    suite, entrant = f"shop-{secrets.token_hex(4)}", service.account()
    offer = python_client(service, twin.owner).offer_twin(twin.id, suite)
    assert [mechanism["name"] for mechanism in offer.mechanisms] == ["unstressed"]
    batch = service.create_batch(suite=suite, pairs=8, histories=True, forecasters=["seasonal-naive"])
    tasks = tasks_of(entrant, batch)
    entry = submit(entrant, batch, tasks, last_value(tasks))["id"]
    service.close_batch(batch)

    published = entrant.get(f"/v1/batches/{batch}/revelation").json()
    drawn = generators.draw_sealed(
        generators.stored_suite(published["definition"]), bytes.fromhex(published["key"]), 8, True
    )
    assert len(set(drawn.tasks.starts)) > 4
    for what, table in (("tasks", drawn.tasks), ("histories", drawn.histories)):
        first_days = pd.Timestamp("2021-01-04") + pd.to_timedelta(table.starts, "D")
        assert np.array_equal(first_days, first_dates(entrant, f"/v1/batches/{batch}/{what}", table.ids))
    # The weekday of each date is the real one, on which sales peak.
    peaks = (drawn.tasks.starts + drawn.tasks.values.reshape(-1, 4, 7).mean(axis=1).argmax(axis=1)) % 7
    assert set(peaks) == {WEEK.argmax()}
    verified = CliRunner().invoke(main, ["batch", "verify", batch, "--url", service.url, "--token", entrant.token])
    assert verified.exit_code == 0, verified.output

    assert report(twin.owner, entry)["likeness"]["sentence"] == twin.view.likeness.sentence
    for client in (entrant, service.admin):
        assert report(client, entry)["likeness"] is None
        for address in (f"/reports/{entry}", f"/leaderboard?batch={batch}", f"/v1/batches/{batch}/revelation"):
            assert not re.search(f"likeness|sales|Corner|{twin.id}|{VALUES[-1]}", client.get(address).text), address


def first_dates(client, address, ids):
    """Each id's first date, on which all the formats must agree."""
    found = []
    for format in ("npz", "json", "csv", "parquet"):
        file = client.get(address, params={"format": format}).content
        if format in ("csv", "parquet"):
            frame = getattr(pd, f"read_{format}")(io.BytesIO(file))
            dates = frame.groupby("unique_id", observed=True)["ds"].first()[list(ids)]
        elif format == "json":
            dates = [one["start"] for one in json.loads(file)[address.rpartition("/")[2]]]
        else:
            table = getattr(formats, f"read_{address.rpartition('/')[2]}")(file)
            dates = table.calendar.times(table.starts)
        found.append(pd.to_datetime(list(dates)).tolist())
    assert found[1:] == found[:-1]
    return pd.DatetimeIndex(found[0])


def test_a_poor_twin_says_so_first_and_deleting_leaves_nothing(service, tmp_path):
    service.await_idle()
    before, owner = row_counts(service), service.account()
    wilder = VALUES + np.r_[np.zeros(320), np.random.default_rng(1).normal(0, 20, 80)]
    (file := tmp_path / "sales.csv").write_bytes(sales_file(wilder))
    words = ["twin", str(file), "--upload", "--context=28", "--horizon=7", "--stresses=none", "--date-order=ymd"]
    ran = CliRunner().invoke(main, [*words, f"--offer={owner.name}", "--url", service.url, "--token", owner.token])
    assert ran.stdout.startswith("The twin is a poor likeness"), ran.output

    (listed,) = owner.get("/v1/twins").json()["items"]
    assert (listed["offered_as"], listed["likeness"]["portrait"]) == ([owner.name], None)
    delete(owner, "twins", listed["id"])
    assert owner.get("/v1/me").json()["stored_bytes"] == 0
    assert row_counts(service) == before

    upload(owner)
    finish(service.admin, service.admin.delete(f"/v1/accounts/{owner.name}", params={"confirm": owner.name}))
    service.await_idle()
    assert row_counts(service) == before
