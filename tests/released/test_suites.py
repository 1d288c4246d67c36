"""The page on suites."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stresscast
from stresscast_generators import donor_suite, draw_open, parse_suite, var_systems
from tests.released.programs import MECHANISMS
from tests.released.terminal import run, run_json

BUILT_IN = {
    "discovery": MECHANISMS,
    "univariate": [
        *MECHANISMS,
        *["trend_moderate", "frequency", "heavy_tails_t5", "skew", "mixture", "stochastic_volatility", "outliers"],
        *["level_slow", "level_persistent"],
    ],
    "relations": ["ring_26", "ring_34", "ring_42", "ring_sign", "block", "hub", "communities"],
    "controls": ["identical", "innovation_scale", "information_gap"],
    "factorial": [
        *["slow", "fast", "speeding", "slowing", "rising", "falling", "turning", "stepped"],
        *["loud", "growing", "garch", "wandering", "fast_rising_loud"],
    ],
}

# Every kind with all its keys, and the variance at the first lead where the keys settle it.
KINDS = [
    ({"kind": "composed", "centre": {"kind": "linear", "intercept": 1, "slope": 0.01}}, 0.04),
    ({"centre": {"kind": "piecewise", "steps": [10, 20], "values": [0, 1]}}, 0.04),
    ({"cycle": {"kind": "sinusoid", "period": 24, "final_period": 12, "amplitude": 2}}, 0.04),
    ({"cycle": {"kind": "none"}, "events": {"kind": "none"}, "innovation": {"kind": "gaussian"}}, 0.04),
    ({"scale": {"kind": "constant", "sigma": 0.5}}, 0.25),
    ({"scale": {"kind": "ramp", "sigma": 0.5, "final_sigma": 0.5}}, 0.25),
    ({"scale": {"kind": "garch", "omega": 0.09, "alpha": 1e-6, "beta": 0.5}}, 0.18),
    ({"scale": {"kind": "stochastic", "sigma": 0.5, "persistence": 0.9, "volatility": 1e-5}}, 0.25),
    (
        {
            "scale": {"kind": "feedback", "sigma": 0.5, "persistence": 0.5, "gain": 1e-6},
            "events": {"kind": "outliers", "probability": 0.1, "size": 2},
        },
        0.65,
    ),
    ({"innovation": {"kind": "student_t", "df": 5}}, 0.04),
    ({"innovation": {"kind": "skew_normal", "shape": 5}}, 0.04),
    ({"innovation": {"kind": "mixture", "weight": 0.3, "offset": 2, "spread": 1}}, 0.04),
    ({"events": {"kind": "level", "probability": 0.1, "size": 2, "persistence": 0.9}}, 0.44),
    ({"kind": "markov", "means": [-1, 1], "sigmas": [0.5, 0.5], "transitions": [[0.5, 0.5], [0.5, 0.5]]}, 1.25),
    ({"kind": "var", "matrix": [[0.5]], "sigma": 0.3, "matrix_after": [[0.8]], "change_at": 100}, 0.09),
]


def names_in(report):
    return [mechanism.name for mechanism in report.mechanisms]


def real_series():
    hours = np.arange(1900)
    return 10 + np.sin(2 * np.pi * hours / 24) + np.random.default_rng(0).normal(size=len(hours))


def test_a_suite_file_is_drawn():
    draw = draw_open(parse_suite(Path("sensors.toml").read_bytes()))
    # Two mechanisms, two arms, twenty seeds and two origins.
    assert draw.tasks.values.shape == (160, 256)
    assert draw.truth.mean.shape == (160, 48)
    assert draw.truth.mean.mean() == pytest.approx(20 + 0.001 * 2000, abs=0.1)
    report = stresscast.evaluate("naive", suite=Path("sensors.toml"))
    assert [one.delta_environmental_risk for one in report.mechanisms] == pytest.approx([0.01 * 5**2, 0])
    assert "spikes" in run("stresscast suites check sensors.toml")


def test_a_var_suite_in_json():
    report = stresscast.evaluate("naive", suite="leader.json", seeds=[1]).select(leads=(2, 2))
    assert report["stronger_lead"].delta_environmental_risk == pytest.approx(0.2**2 * (0.7**2 - 0.1**2) / 2)


def test_crossed_factors():
    report = stresscast.evaluate("naive", suite="crossed.toml", seeds=[1])
    assert names_in(report) == ["rising", "falling", "loud", "rising_loud", "falling_loud"]
    assert report["rising_loud"].delta_environmental_risk == pytest.approx(0.12)


@pytest.mark.parametrize(("process", "variance"), KINDS)
def test_every_kind_and_key(process, variance):
    mechanism = {"name": "one", "description": "A kind.", "base": {}, "shift": process, "seeds": [1], "horizons": [1]}
    suite = {"name": "kinds", "description": "All keys.", "length": 200, "context": 32, "origins": [150]}
    suite |= {"horizons": [1, 2], "scale_band": 2, "open_only": "It hides a step."}
    Path("kinds.json").write_text(json.dumps(suite | {"mechanisms": [mechanism | {"hidden_steps": 1}]}))
    report = stresscast.evaluate("naive", suite="kinds.json")
    assert report["one"].shift.environmental_risk == pytest.approx(variance, rel=1e-3)
    assert 0 <= report.summary.outside_band <= 1


@pytest.mark.parametrize("suite", BUILT_IN)
def test_the_built_in_suites(suite):
    assert suite in run("stresscast suites list")
    assert set(BUILT_IN[suite]) <= set(names_in(stresscast.evaluate("naive", suite=suite, seeds=[1101])))


def test_the_var_systems():
    systems = var_systems()
    assert {"diagonal", "ring", "block", "hub", "communities", "ring_34_shift", "hub_shift"} <= set(systems)
    np.testing.assert_allclose(systems["diagonal"].matrix_at(0), 0.55 * np.eye(4))
    paths = systems["diagonal"].sample([1, 2], 2000)
    assert paths.shape == (2, 2000, 4)
    assert paths.var() == pytest.approx(0.2**2 / (1 - 0.55**2), rel=0.1)


def test_real_noise_in_python():
    assert len(draw_open(donor_suite("air", real_series(), 24)).tasks.values) == 8
    assert donor_suite(name="air", values=real_series(), period=24, length=900).length == 900


def test_real_noise_from_a_file(user, name):
    times = pd.date_range("2015-09-29", periods=1900, freq="h")
    pd.DataFrame({"date": times, "traffic": real_series(), "other": real_series()[::-1]}).to_csv("metro.csv")
    run("stresscast suites donor metro.csv metro.json --name metro --column traffic --start 2015-09-30")
    noise = stresscast.evaluate("ar", suite="metro.json")["real_noise"]
    assert (noise.diagnosis, noise.distance_name) == ("descriptive", "centre distance")
    assert (noise.delta_environmental_risk, noise.delta_expected_risk, noise.fraction) == (None, None, None)

    query = {"name": name, "column": "traffic", "start": "2015-09-30", "time_column": "date"}
    user.post("/v1/donors", params=query, content=Path("metro.csv").read_bytes()).raise_for_status()
    assert user.get(f"/v1/suites/{name}?wait=60").json()["state"] == "ready"


def test_a_suite_is_uploaded_and_deleted(user, name):
    Path("own.toml").write_text(Path("sensors.toml").read_text().replace("sensors", name))
    run("stresscast suites upload own.toml")
    user.post(f"/v1/suites?name={name}-2", content=Path("leader.json").read_bytes()).raise_for_status()
    assert user.get(f"/v1/suites/{name}-2?wait=60").json()["state"] == "ready"
    run(f"stresscast suites delete {name}")
    listed = {item["name"] for item in run_json("stresscast suites list")["items"]}
    assert f"{name}-2" in listed and name not in listed
