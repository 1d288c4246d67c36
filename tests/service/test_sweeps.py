"""Sweeps on a server."""

import re

import numpy as np
import pytest
from click.testing import CliRunner

import stresscast
from stresscast.cli import main
from tests.pages.test_pages import read
from tests.service.forecasting import leaderboard, submit, tasks_of

SUITE = """
name = "served-shocks"
length = 200
context = 32
horizons = [4]
seeds = [1, 2, 3]

[[sweeps]]
name = "step"
shock = { kind = "level_shift", age = 2 }
parameter = "shock.size"
strengths = [1, 4]
both_signs = true

[[sweeps]]
name = "gap"
shock.kind = "gap"
parameter = "shock.age"
strengths = [2, 8]
"""


def test_a_worker_scores_responses_and_failures(embedded, tmp_path):
    embedded.admin.post("/v1/suites", params={"name": "served-shocks"}, content=SUITE).raise_for_status()
    embedded.admin.get("/v1/suites/served-shocks", params={"wait": 30}).raise_for_status()
    batch = embedded.create_batch(suite="served-shocks", kind="open", forecasters=["naive"])
    entrant = embedded.account()
    tasks = tasks_of(entrant, batch)
    # The mean of the last four values, or of those that are known: there are none after a gap of eight.
    known = np.ma.masked_invalid(tasks.values[:, -4:]).mean(axis=1, keepdims=True).filled(np.nan)
    submission = submit(entrant, batch, tasks, known.repeat(4, axis=1))["id"]

    with stresscast.Client(embedded.url, entrant.token) as client:
        step, gap = client.report(submission).sweeps.values()
    assert [point.response for point in step.points] == pytest.approx([0.5, 0.5])
    assert (step.breaking_point, gap.failed, len(gap.points)) == (pytest.approx(2), (8,), 1)
    for strength, failed in ((2, False), (8, True)):
        rows = leaderboard(entrant, batch, sweep="gap", strength=strength)
        assert (rows["mine"]["failed"], rows["naive"]["failed"]) == (failed, True)
    models = entrant.get(f"/v1/batches/{batch}/sweeps").json()["models"]
    assert {name: sweeps["step"]["breaking_point"] for name, sweeps in models.items()} == {
        "mine": pytest.approx(2),
        "naive": None,
    }
    words = ["sweeps", batch, "--url", embedded.url, "--token", entrant.token, "--save", str(tmp_path / "breaks.svg")]
    assert re.search(r"step +2 +holds\s+gap +8 +fails", CliRunner().invoke(main, words).output)
    assert "Where each model breaks" in (tmp_path / "breaks.svg").read_text()
    refusal = entrant.get(f"/v1/batches/{batch}/compare", params={"first": "mine", "second": "naive"})
    assert "failed gap_8" in refusal.json()["detail"]
    assert "It fails a gap of 8 steps" in entrant.get(f"/reports/{submission}").text
    assert "Where each model breaks" in entrant.get("/atlas", params={"batch": batch}).text
    assert "failed a gap" in entrant.get("/leaderboard", params={"batch": batch, "sweep": "gap"}).text

    def atlas(view, strength):
        return read(entrant, "/atlas", batch=batch, view=view, sweep="gap", strength=strength)

    for view in ("leads", "disagreement", "portraits"):
        some, none = atlas(view, 2), atlas(view, 8)
        assert "so not drawn: naive." in some.text and "so not drawn: naive, mine." in none.text
        assert "naive" not in str(next(iter(some.specs.values()))["data"])
    assert atlas("leads", 2).specs["gap_2-4-leads"]["usermeta"]["grid"]["cells"][1].strip() == ""
    assert "for 0 of 0 models; clearly so for 0" in atlas("disagreement", 8).text
    for view in ("disagreement", "weightings"):
        assert "ranked below the rest: naive." in atlas(view, 2).text
    panels = entrant.get(f"/v1/batches/{batch}/atlas", params={"sweep": "gap", "signs": True}).json()["mechanisms"]
    assert [one["failed"] for one in panels] == [[0], [0, 1]] and panels[1]["signs"]["delta_oracle_distance"] == [0, 0]
    submit(entrant, batch, tasks, known.repeat(4, axis=1), "mine-adapted")
    assert "failed gap_8" in entrant.get(f"/v1/batches/{batch}/adaptation").json()["detail"]


def test_a_sealed_board_of_discovery_says_that_its_best_forecaster_is_public(embedded):
    batch = embedded.create_batch(suite="discovery", pairs=2, forecasters=[])
    assert "is public" in embedded.anonymous.get(f"/v1/batches/{batch}/leaderboard").json()["caveat"]
    assert "best forecaster is public" in embedded.anonymous.get("/leaderboard", params={"batch": batch}).text
