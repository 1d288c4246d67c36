"""Losses, sweeps and calendars through the whole service."""

import numpy as np
import pytest
from sqlalchemy import func, select

import stresscast
from stresscast.verification import verify_batch
from stresscast_domain.forecast import DECILES
from stresscast_generators import parse_suite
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
    assert "ΔMAE" in service.anonymous.get(f"/reports/{submission}?loss=absolute").text


def test_a_sealed_sweep_is_scored_and_verified_under_every_loss(service):
    batch = service.create_batch(suite=upload_suite(service.admin, SUITE), pairs=3, histories=True, forecasters=[])
    client = client_of(service)
    sent = stresscast.evaluate(with_levels(DECILES), batch=batch, client=client, loss="pinball")
    assert (sent.state, len(client.tasks(batch).ids)) == ("withheld", 9)
    service.close_batch(batch)
    assert sent.figures.loss == "pinball"
    assert [check.passed for check in verify_batch(client, batch, submissions=[sent.id])] == [True] * 3
