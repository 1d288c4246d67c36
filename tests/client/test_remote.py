import hashlib
import json
import tempfile
from dataclasses import replace

import httpx
import numpy as np
import pandas as pd
import pytest

import stresscast
import stresscast_formats as formats
from stresscast import Client
from stresscast.verification import verify_batch
from stresscast_domain.arrays import Forecasts
from tests.client.models import last_value, with_band


class Meddling(httpx.HTTPTransport):
    """Passes requests to the real service, and its answers through `change(request, response)`."""

    def __init__(self, change):
        super().__init__()
        self._change = change

    def handle_request(self, request):
        response = super().handle_request(request)
        response.read()
        return self._change(request, response) or response


def never_called(contexts, horizon):
    raise AssertionError


@pytest.fixture(scope="module")
def closed(embedded):
    """A closed sealed batch with histories, a token, and that account's submission."""
    batch, token = embedded.create_batch(pairs=2, histories=True, forecasters=[]), embedded.account().token
    with Client(embedded.url, token) as client:
        submission = stresscast.evaluate(with_band, batch=batch, client=client).id
    embedded.close_batch(batch)
    return batch, token, submission


def test_a_server_gives_the_report_that_this_process_does(user):
    remote, local = stresscast.evaluate(with_band), stresscast.evaluate(with_band, "discovery")
    assert (local.id, user.report(remote.id).about["model"]) == (None, "with_band")
    for narrowing in ({}, {"mechanism": ["garch", "trend"], "origin": 3904, "leads": "2-9", "arm": "base"}):
        here, there = local.select(**narrowing), remote.select(**narrowing)
        assert there.summary.mse == pytest.approx(here.summary.mse)
        for by in ("mechanism", "lead"):
            pd.testing.assert_frame_equal(there.to_frame(by), here.to_frame(by), atol=1e-9, check_like=True)
    assert "with_band" in [row["model"] for row in remote.leaderboard()["rows"]]


def test_a_sealed_batchs_report_has_figures_once_it_closes(user, admin, name):
    class Fitted:
        def fit(self, history):
            assert history.shape == (3277,)

        predict = staticmethod(last_value)

    admin.create_batch(name, "discovery", pairs=2, histories=True, forecasters=["naive"])
    report = stresscast.evaluate(Fitted(), batch=name)
    assert "when the batch closes" in str(report)
    with pytest.raises(stresscast.ConflictError, match="withheld until its batch closes"):
        report.to_frame()
    with pytest.raises(stresscast.ConflictError, match="Pass name='Fitted' to replace it"):
        stresscast.evaluate(Fitted(), batch=name)
    admin.close_batch(name)
    assert (report.state, report.about["protocol"]) == ("scored", "trained")
    assert user.compare(name, "Fitted", "naive")["overall"]["difference"] == 0


def test_what_the_server_would_refuse_is_found_before_forecasting(user, embedded, closed):
    with pytest.raises(stresscast.ConflictError, match="late=True"):
        stresscast.evaluate(never_called, batch=closed[0])
    with pytest.raises(stresscast.NotFoundError):
        stresscast.evaluate(never_called, batch="absent")
    with pytest.raises(stresscast.UnauthenticatedError):
        stresscast.evaluate(never_called, client=Client(embedded.url, "wrong"))
    with pytest.raises(stresscast.InvalidInputError, match="seeds=1"):
        stresscast.evaluate("dlinear")
    assert stresscast.evaluate(last_value, batch=closed[0], late=True).about["late"]


def test_a_lost_answer_makes_no_second_submission(user):
    lost = []

    def lose_the_first(request, response):
        if request.method == "POST" and not lost:
            lost.append(response.json()["id"])
            raise httpx.ReadError("reset")

    with Client(transport=Meddling(lose_the_first)) as client:
        report = client.submit("discovery", client.download("discovery", "sample"), "retried")
    assert [item["id"] for item in user.items("/v1/submissions")] == lost == [report.id]


def test_forecasts_are_kept_if_the_batch_closes_while_the_model_runs(user, admin, name, tmp_path, monkeypatch):
    def slow(contexts):
        admin.close_batch(name)
        return last_value(contexts, 192)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    admin.create_batch(name, "discovery", pairs=2, forecasters=[])
    with pytest.raises(stresscast.ConflictError, match="forecasts are kept") as caught:
        stresscast.evaluate(slow, batch=name)
    (kept,) = tmp_path.iterdir()
    assert str(kept) in str(caught.value)
    assert user.submit(name, kept, "slow", late=True).state == "scored"


def test_a_refused_file_names_its_task_and_lead(user, closed):
    body = json.loads(user.download(closed[0], "sample", "json"))
    body["forecasts"][3]["point"][4] = 1e13
    with pytest.raises(stresscast.InvalidInputError) as caught:
        user.check(closed[0], json.dumps(body).encode(), late=True)
    assert (caught.value.task, caught.value.lead) == (body["forecasts"][3]["id"], 5)


def shifted_future(response):
    truth = formats.read_truth(response.content)
    return formats.write_truth(replace(truth, future=truth.future + 1e-3))


def shifted_context(response):
    tasks = formats.read_tasks(response.content)
    return formats.write_tasks(replace(tasks, values=tasks.values + 1e-3), "npz")


def other_key(response):
    return json.dumps(response.json() | {"key": "00" * 32}).encode()


def better_lead(response):
    profiles = response.json()
    profiles["mechanisms"][0]["shift"]["mse"]["values"][0] *= 0.999
    return json.dumps(profiles).encode()


@pytest.mark.parametrize(
    ("ending", "lie", "failures"),
    [
        ("/nothing", None, set()),
        ("/truth", shifted_future, {"commitment", "draw", "scores of with_band"}),
        ("/tasks", shifted_context, {"commitment", "draw"}),
        ("/revelation", other_key, {"commitment", "draw"}),
        ("/profiles", better_lead, {"scores of with_band"}),
    ],
)
def test_verifying_catches_a_lying_server(ending, lie, failures, embedded, closed):
    batch, token, submission = closed

    def tamper(request, response):
        return request.url.path.endswith(ending) and httpx.Response(200, content=lie(response))

    with Client(embedded.url, token, transport=Meddling(tamper)) as client:
        checks = verify_batch(client, batch, submissions=[submission])
    assert len(checks) == 3
    assert {check.name for check in checks if not check.passed} == failures


def worse_last_mechanism(response):
    report = response.json()
    report["mechanisms"][-1]["delta_oracle_distance"] += 1e-3
    return json.dumps(report).encode()


@pytest.mark.parametrize("lie", [None, worse_last_mechanism])
def test_verifying_one_mechanism_at_a_time_finds_the_same(lie, embedded, closed, monkeypatch, tmp_path):
    batch, token, submission = closed
    monkeypatch.setattr("stresscast.rescoring.PIECE_VALUES", 1)

    def tamper(request, response):
        return lie and request.url.path.endswith(submission) and httpx.Response(200, content=lie(response))

    with Client(embedded.url, token, transport=Meddling(tamper)) as client:
        stored = client.request("GET", f"/v1/submissions/{submission}/forecasts", format="parquet").content
        (own := tmp_path / "own").write_bytes(stored)
        checks = verify_batch(client, batch, forecasts_file=own, submissions=[submission])
    assert [check.passed for check in checks] == [True, True, lie is None, True]


def test_a_large_file_arrives_whole(user):
    tasks = user.tasks("discovery")
    levels = tuple(level / 10 for level in range(1, 10))
    point = last_value(tasks.values, 192)
    forecasts = Forecasts({192: point}, levels, {192: point + np.reshape(levels, (-1, 1, 1))})
    file = formats.write_forecasts(forecasts, tasks)
    assert len(file) > 2 << 20
    assert user.submit("discovery", file, "large").about["sha256"] == hashlib.sha256(file).hexdigest()


@pytest.mark.parametrize("format", ["csv", "json", "parquet", "npz"])
def test_verifying_checks_the_callers_own_records(format, closed, admin, tmp_path):
    batch, _, submission = closed
    tasks = admin.tasks(batch)
    saved = admin.download(batch, "tasks", format, "chronos")
    respelt = {"csv": saved.replace(b"\n", b"\r\n"), "json": saved.replace(b",", b", ")}
    (tasks_file := tmp_path / f"tasks.{format}").write_bytes(respelt.get(format, saved))
    assert all(check.passed for check in verify_batch(admin, batch, tasks_file=tasks_file))

    tasks_file.write_bytes(formats.write_tasks(replace(tasks, values=tasks.values * 1.001), format))
    (sample := tmp_path / "sample").write_bytes(admin.download(batch, "sample"))
    checks = verify_batch(
        admin, batch, commitment="ab" * 32, tasks_file=tasks_file, forecasts_file=sample, submissions=[submission]
    )
    assert {check.name for check in checks if not check.passed} == {"commitment", "your tasks", "your forecasts"}
