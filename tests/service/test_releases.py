"""Sealed batches that a release made verify in every later one, and the files that it saved still compare."""

import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from sqlalchemy import update

import stresscast
import stresscast_generators as generators
from stresscast_store.tables import batch_states
from tests.servers.processes import eventually
from tests.servers.services import STRESSCAST, Embedded, Production, environment
from tests.service.forecasting import tasks_of

RELEASES = Path(__file__).with_name("releases")
LATER_RELEASE = Path(__file__).parents[1] / "generators" / "later_release"
SEALED = sorted(RELEASES.glob("sealed/*.tar.xz"))
# The oldest passes through every migration on its way into Postgres.
CASES = [*((path, "embedded") for path in SEALED), (SEALED[0], "production")]
any_one_release = pytest.mark.parametrize("released", CASES[:1], indirect=True, ids=["oldest"])


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0].name}-{case[1]}")
def released(request, tmp_path_factory, postgres):
    """A service on a release's database with both batches closed. `recorded` is what their entrant noted."""
    (path, mode), folder = request.param, tmp_path_factory.mktemp("released")
    with tarfile.open(path) as archive:
        archive.extractall(folder, filter="data")
    if mode == "production":
        service = Production(folder, postgres, backup=shutil.move(folder / "data", folder / "backup"))
    else:
        service = Embedded(folder)
    try:
        service.recorded = json.loads((folder / "recorded.json").read_text())
        service.close_batch("accepting")
        yield service
    finally:
        service.stop()


def verify(service, batch, commitment_of=None, **variables):
    recorded = service.recorded
    options = ["--commitment", recorded["batches"][commitment_of or batch]["commitment"], "--json"]
    options += ["--tasks", f"{batch}-tasks.npz", "--forecasts", f"{batch}-forecasts.npz"]
    return subprocess.run(
        [*STRESSCAST, "batch", "verify", batch, *options],
        cwd=service.folder,
        env=environment(url=service.url, token=recorded["token"]) | variables,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize("batch", ["closed", "accepting"])
def test_a_released_batch_verifies_against_the_commitment_noted_while_it_accepted(released, batch):
    result = verify(released, batch)
    assert result.returncode == 0, result.stdout + result.stderr
    passed = {check["name"] for check in json.loads(result.stdout)["checks"] if check["passed"]}
    assert passed == {"commitment", "draw", "your tasks", "your forecasts", "scores of twice", "scores of bands"}


def test_it_still_verifies_with_new_fields_kinds_and_draw_formats(released):
    result = verify(released, "closed", PYTHONPATH=str(LATER_RELEASE))
    assert (result.returncode, "sitecustomize" in result.stderr) == (0, False), result.stdout + result.stderr


@any_one_release
def test_another_commitment_fails(released):
    result = verify(released, "closed", commitment_of="accepting")
    failed = [check["name"] for check in json.loads(result.stdout)["checks"] if not check["passed"]]
    assert (result.returncode, failed) == (1, ["commitment"])


@any_one_release
def test_a_batch_of_a_later_release_says_so(released):
    def record(version):
        with released.database.write() as connection:
            state = update(batch_states).where(batch_states.c.batch == "closed")
            connection.execute(state.values(generators_version=version))

    original = released.anonymous.get("/v1/batches/closed/revelation").json()["generators_version"]
    record("99")
    try:
        assert "needs a newer Stresscast: its draw format is '99'" in verify(released, "closed").stderr
    finally:
        record(original)


def test_a_suite_that_a_release_stored_draws_the_same_open_tasks(released):
    suite = released.recorded["suite"]
    batch = released.create_batch(suite=suite, kind="open", forecasters=[])
    definition = released.anonymous.get("/v1/batches/closed/revelation").json()["definition"]
    assert tasks_of(released.admin, batch).ids == generators.draw_open(generators.stored_suite(definition)).tasks.ids


def test_a_released_submission_gains_the_other_losses(released):
    def rescored():
        answer = released.anonymous.get("/v1/batches/closed/leaderboard", params={"loss": "absolute"})
        rows = {row["model"]: row["value"] for row in answer.json().get("rows", ())}
        return rows.keys() >= {"oracle", "twice", "bands"} and rows

    distances = eventually(rescored, "the scores of the new evaluator", 60)
    assert distances["oracle"] < 1e-12 < distances["bands"]
    rows = released.anonymous.get("/v1/batches/closed/leaderboard").json()["rows"]
    [bands] = (row["submission"] for row in rows if row["model"] == "bands")
    assert 0 < released.anonymous.get(f"/v1/submissions/{bands}").json()["summary"]["expected_coverage"] < 1


# The first release saved no twins, and its reports hold nothing to pair.
@pytest.mark.parametrize("release", sorted(RELEASES.glob("*.tar.xz"))[1:], ids=lambda path: path.name)
def test_a_saved_report_pairs_with_a_new_run_on_the_saved_twin(release, tmp_path):
    with tarfile.open(release) as archive:
        archive.extractall(tmp_path, filter="data")
    saved = tmp_path / "saved"
    old, new = (
        stresscast.compare({"naive": naive, "ar": "ar"}, suite=saved / "twin.json").to_frame()
        for naive in (saved / "naive.json", "naive")
    )
    assert len(old) > 1
    pd.testing.assert_frame_equal(old, new, rtol=1e-9)
