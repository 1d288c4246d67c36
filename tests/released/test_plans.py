"""The page on methods: plans and controls."""

import json
import tomllib
from pathlib import Path

import pytest

import stresscast
from tests.released.terminal import parse, run, run_json

VERDICTS = {"supported", "opposite", "batch-limited", "not replicated"}


def test_a_plans_hash_stays_the_same():
    Path("late.json").write_text(json.dumps(tomllib.loads(Path("late.toml").read_text())))
    for file in ("late.toml", "late.json"):
        assert "302d26308f207acb02750178336930f75c062d97ef9cd52823c3d25289f542e4" in run(
            f"stresscast plan check {file}"
        )


def test_a_plan_is_locked_and_judged_once_it_closes(admin, name):
    text = Path("late.toml").read_text().replace('"late-', f'"{name}-')
    Path("late.toml").write_text(text.replace('suite = "discovery"', 'suite = "discovery"\npairs = 3'))
    run("stresscast plan create late.toml")
    assert f"{name}-switching" in run("stresscast plan list")
    assert not any(verdict in run(f"stresscast plan show {name}-switching") for verdict in VERDICTS)

    run(f"stresscast batch close {name}-a")
    contrasts = run_json(f"stresscast plan show {name}-switching --wait")["results"]["contrasts"]
    assert [contrast["name"] for contrast in contrasts] == ["ar-closer", "naive-hurt-more"]
    assert {contrast["verdict"] for contrast in contrasts} <= VERDICTS
    assert "naive-hurt-more" in admin.get(f"/plans/{name}-switching").text


def test_every_key_of_a_plan(admin, embedded, name):
    batch = {"name": name, "suite": "discovery", "kind": "open", "seeds": {"first": 1, "last": 3}}
    term = {"models": ["naive"], "mechanism": "garch", "weight": 2, "leads": "1-8", "horizon": 24, "origin": 3904}
    contrast = {"name": "c", "description": "One.", "direction": "two-sided", "family": "other", "metric": "mse"}
    plan = {"name": name, "description": "All keys.", "alpha": 0.1, "contrasts": [contrast | {"terms": [term]}]}
    plan["batches"] = [batch | {"forecasters": ["naive"], "histories": False}]
    admin.post("/v1/plans", content=json.dumps(plan)).raise_for_status()
    embedded.settle(name)

    locked = embedded.anonymous.get(f"/v1/plans/{name}").json()
    report = stresscast.evaluate("naive", seeds=[1, 2, 3]).select(leads="1-8", horizon=24, origin=3904)
    assert locked["results"]["contrasts"][0]["pool"]["effect"] == pytest.approx(2 * report["garch"].delta_mse)
    assert locked["definition"] and locked["sha256"] in embedded.anonymous.get("/v1/plans?limit=1000").text


def test_the_papers_plan_is_shipped():
    assert parse("stresscast plan create paper")["arguments"] == ["paper"]
    printed = run("stresscast plan check paper")
    assert "f6ccf0c228b5d9691c36250fb3c27d91920c7acc7a923b2e48a50ff13cad6634" in printed


def test_the_controls(admin, name):
    table = run(f"stresscast controls --name {name}")
    assert all(control in table for control in ("identical", "innovation_scale", "information_gap", "offset"))
    assert admin.get(f"/v1/batches/{name}/controls").json()["passed"]
