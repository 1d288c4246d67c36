"""Losses, sweeps and calendars through the whole service."""

import numpy as np
import pytest
from sqlalchemy import func, select

import stresscast
from stresscast.verification import verify_batch
from stresscast_domain.forecast import DECILES
from stresscast_generators import parse_suite
from stresscast_store import blobs
from stresscast_store.scores import Scoring, read_result, write_result
from stresscast_store.submissions import get_submission, request_scoring
from stresscast_store.tables import worker_blobs
from tests.service.forecasting import leaderboard, upload_suite

SUITE = """
name = "daily"
length = 256
context = 35
horizons = [4, 16]
seeds = [1, 2, 3]
step = "1d"
start = 2024-01-01
base = { cycle = { period = 7 }, scale = { kind = "garch", omega = 0.01, alpha = 0.1, beta = 0.5 } }

[[sweeps]]
name = "memory"
parameter = "scale.beta"
strengths = [0.7, 0.8]
"""


def with_levels(levels):
    def weekly(contexts, horizon):
        point = contexts[:, np.arange(horizon) % 7 - 7]
        return stresscast.Forecast(point, {level: point + level - 0.5 for level in levels})

    return weekly


def client_of(service):
    return stresscast.Client(service.url, service.account().token, progress=False)


def size_of(service, submission):
    with service.database.read() as connection:
        return get_submission(connection, submission).size


@pytest.fixture(scope="module")
def batch(service):
    return service.create_batch(suite=upload_suite(service.admin, SUITE), kind="open", forecasters=["seasonal-naive"])


@pytest.mark.parametrize("levels", [DECILES, (0.05, 0.5)])
def test_a_served_report_is_the_local_one_under_every_loss(service, batch, levels):
    served = stresscast.evaluate(with_levels(levels), batch=batch, client=client_of(service))
    local = stresscast.evaluate(with_levels(levels), parse_suite(SUITE))
    for loss in ("squared", "absolute", "pinball"):
        ours, theirs = local.select(loss=loss), served.select(loss=loss)
        assert (theirs.figures, theirs.profiles) == (ours.figures, ours.profiles)
    distance = leaderboard(service.anonymous, batch, loss="absolute")["seasonal-naive"]["value"]
    assert distance == pytest.approx(local.select(loss="absolute").summary.oracle_distance)

    stored = select(worker_blobs.c.key, func.length(worker_blobs.c.data))
    with service.database.read() as connection:
        rows = connection.execute(stored.where(worker_blobs.c.key.startswith(f"scores/{served.id}/")))
        sizes = {key.rpartition("/")[2]: size for key, size in rows}
    assert not {"smse", "mae"} & set(sizes)
    assert (theirs.findings.excess, theirs.findings.stresses) == (ours.findings.excess, ours.findings.stresses)
    assert ("pinball_risk" in sizes) == (levels != DECILES)
    assert sizes["coverage"] < sizes["mse"] / 4


def test_requests_and_pages_take_a_loss(service, batch):
    assert leaderboard(service.anonymous, batch, loss="pinball")["oracle"]["value"] < 1e-15
    for route in ("atlas", "reordering", "bounds", "omnibus", "changes"):
        squared, absolute = (
            service.anonymous.get(f"/v1/batches/{batch}/{route}", params={"loss": loss}).raise_for_status().json()
            for loss in ("squared", "absolute")
        )
        assert squared != absolute
    refused = service.anonymous.get(f"/v1/batches/{batch}/leaderboard", params={"loss": "huber"})
    assert (refused.status_code, "Choose from: squared" in refused.text) == (422, True)
    submission = leaderboard(service.anonymous, batch)["seasonal-naive"]["submission"]
    download = service.anonymous.get(f"/v1/batches/{batch}/leaderboard?loss=pinball&format=csv")
    assert "oracle_distance (pinball loss)" in download.text
    assert '<option value="pinball" selected>' in service.anonymous.get(f"/leaderboard?batch={batch}&loss=pinball").text
    assert "ΔMAE" in service.anonymous.get(f"/reports/{submission}?loss=absolute").text


def test_a_sealed_sweep_is_scored_and_verified_under_every_loss(service):
    batch = service.create_batch(suite=upload_suite(service.admin, SUITE), pairs=40, histories=True, forecasters=[])
    client = client_of(service)
    sent = stresscast.evaluate(with_levels(DECILES), batch=batch, client=client, loss="pinball")
    assert (sent.state, len(client.tasks(batch).ids)) == ("withheld", 120)
    reserved = size_of(service, sent.id)
    service.close_batch(batch)
    assert 0.8 * reserved < size_of(service, sent.id) <= reserved
    with service.database.read() as connection:
        keys = connection.scalars(select(worker_blobs.c.key).where(worker_blobs.c.key.startswith(f"scores/{sent.id}/")))
        stored = {key.rpartition("/")[2] for key in keys}
    assert stored == {"absolute_distance", "pinball_distance", "expected_coverage", "noise_distance"}
    assert sent.figures.loss == "pinball"
    assert [check.passed for check in verify_batch(client, batch, submissions=[sent.id])] == [True] * 3


def test_scoring_a_counted_entry_again_adds_metrics_and_changes_none(embedded):
    batch = embedded.create_batch(suite=upload_suite(embedded.admin, SUITE), pairs=3, forecasters=[])
    client = client_of(embedded)
    counted = stresscast.evaluate(with_levels(()), batch=batch, client=client)
    embedded.close_batch(batch)
    # Stand in for an earlier evaluator, which knew one loss and gave other figures.
    with embedded.database.write() as connection:
        scoring = Scoring(batch, counted.id, 2, shares_risks=True)
        _, means = read_result(connection, scoring, ["mse", "smse", "environmental_risk", "oracle_distance"])
        means = {name: {cell: 2 * values for cell, values in cells.items()} for name, cells in means.items()}
        scores = {name: {cell: each[:, None].repeat(3, axis=1) for cell, each in means[name].items()} for name in means}
        write_result(connection, scoring._replace(version=1), scores, means, ())
        # A late entry must not bring other risks either.
        blobs.remove_under(connection, worker_blobs, f"scores/batch/{batch}/2")
        blobs.remove_under(connection, worker_blobs, f"means/batch/{batch}/2")
    published = client.report(counted.id).summary
    stresscast.evaluate(with_levels(()), batch=batch, client=client, name="late", late=True)
    with embedded.database.write() as connection:
        request_scoring(connection, batch, counted.id, "reference")
    embedded.settle(batch)
    again = client.report(counted.id)
    assert (again.about["evaluator_version"], again.summary) == (2, published)
    with embedded.database.read() as connection:
        _, now = read_result(connection, scoring, ["environmental_risk"])
    np.testing.assert_equal(now["environmental_risk"], means["environmental_risk"])
    assert leaderboard(embedded.anonymous, batch)["weekly"]["value"] == pytest.approx(published.oracle_distance)
    assert again.select(loss="absolute").summary.oracle_distance > 0
