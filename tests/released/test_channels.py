"""The page on channel studies, on a small series in which `north` leads `south`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from onnx import parser

import stresscast
import stresscast_channels
from stresscast_generators import VectorAutoregression
from tests.released.terminal import parse, run, run_json

NAMES = ["north", "south", "east", "west"]
SMALL = {"horizons": [2, 4], "lookback": 16, "windows": 32, "donors": 2}
WORDS = "--horizons 2,4 --lookback 16 --set windows=32 --set donors=2"
BRIEF_TRAINING = "--set recipes.all.epochs=1 --set recipes.all.steps=1 --set recipes.all.width=16"
LAST_VALUES = """
<ir_version: 8, opset_import: ["": 17]>
last (double[n, 16, 4] context) => (double[n, 4, 4] point) <int64[4] steps = {15, 15, 15, 15}> {
    point = Gather <axis = 1> (context, steps)
}"""


@pytest.fixture(autouse=True)
def series(folder):
    values = np.random.default_rng(0).normal(size=(904, 4))
    values[4:, 1] = values[:-4, 0] + 0.1 * values[4:, 1]
    frame = pd.DataFrame(values[4:], pd.date_range("2020-01-01", periods=900, freq="h", name="date"), NAMES)
    frame.to_csv("ETTh1.csv")
    frame.reset_index().to_parquet("sales.parquet")
    return frame


def used(horizon):
    return {one.model: one for one in horizon.used}


def test_a_study_in_python(series, capsys):
    study = stresscast.channels("ETTh1.csv", split=(600, 100, 200), **SMALL)
    print(study)
    assert "900 rows" in capsys.readouterr().out
    longest = study.horizons[-1]
    ridge = longest.useful.ridge
    assert longest.drift == longest.related.drifts[0].adjusted.value
    assert longest.adaptive_gain == pytest.approx(100 * (1 - ridge.adaptive_mse / ridge.shared_mse), abs=1e-3)
    assert ridge.own_mse == pytest.approx(1, abs=0.2)
    assert {one.target: one.adaptive_over_own for one in ridge.by_target}["south"] > 90
    assert longest.useful.mlp is None and longest.useful.gates and longest.useful.sensitivity
    assert (list(study.channels), list(study.split), longest.horizon) == (NAMES, [600, 100, 200], 4)
    assert study.across_horizons and used(longest)["ridge"].uses_other_channels

    for data in (series, series.to_numpy()):
        same = stresscast.channels(data, split=(600, 100, 200), **SMALL).horizons[-1]
        assert same.useful.ridge.own_mse == pytest.approx(ridge.own_mse)
    printed = run_json(f"stresscast channels ETTh1.csv --split 600,100,200 {WORDS}")
    assert printed == json.loads(json.dumps(study.to_dict()))
    assert printed["horizons"][-1]["useful"]["ridge"]["own_mse"] == ridge.own_mse


def test_a_study_from_the_command_line():
    run(f"stresscast channels ETTh1.csv --split 600,100,200 --html report.html --figures DIR {WORDS} --targets south")
    assert "south" in Path("report.html").read_text() and list(Path("DIR").iterdir())
    study = run_json("stresscast channels sales.parquet --horizons 7,28 --targets north,south")
    assert ([one["horizon"] for one in study["horizons"]], study["shown_targets"]) == ([7, 28], ["north", "south"])


def test_the_options_of_reading(series):
    series.iloc[50, 0] = -7
    series.set_axis(series.index.strftime("%d/%m/%Y %H:%M")).to_excel("book.xlsx", sheet_name="data")
    reading = "--columns north,south,east --time-column date --date-order dmy --missing -7 --sheet data"
    study = run_json(f"stresscast channels book.xlsx {reading} {WORDS}")
    options = {"columns": NAMES[:3], "time_column": "date", "date_order": "dmy", "missing": [-7], "sheet": "data"}
    assert study["notes"] == list(stresscast.channels("book.xlsx", **options, **SMALL).notes)
    assert study["channels"] == NAMES[:3] and "-7" in " ".join(study["notes"])

    series.drop(series.index[100:103]).to_csv("gap.csv")
    assert run_json(f"stresscast channels gap.csv --as-is {WORDS}")["rows"] == 897
    assert [stresscast.channels("gap.csv", as_is=keep, **SMALL).rows for keep in (True, False)] == [897, 900]


def test_every_setting():
    settings = SMALL | {"split": [0.7, 0.1, 0.2], "block": 24, "targets": 2, "candidates": 2, "budget": 1, "top": 2}
    settings |= {"training_origins": 200, "test_origins": 50, "gates": False, "models": ["ridge"], "group_donors": 0}
    settings |= {"shown_targets": 2, "shown_sources": 3, "scaled_inputs": True, "stop_on": "validation", "seed": 1}
    settings |= {"mlp": False, "transfer": False, "support": False, "mlp_seeds": 1, "support_seeds": 1}
    recipe = {"epochs": 1, "patience": 1, "batch": 8, "steps": 1, "rate": 0.1}
    trainings = ["mlp", "dlinear", "patchtst", "timesnet", "itransformer", "timemixer", "transfer", "support-adapter"]
    sized = dict.fromkeys(["all", "support-base"], recipe | {"width": 16, "layers": 1})
    settings |= {"support_lookback": 16, "recipes": dict.fromkeys(trainings, recipe) | sized}
    study = stresscast.channels("ETTh1.csv", **settings)
    kept = json.loads(json.dumps(study.to_dict()))["settings"]
    assert {name: kept[name] for name in settings} == settings
    useful = study.horizons[0].useful
    assert (useful.budget, useful.gates, len(useful.ridge.by_target)) == (1, None, 2)


def test_systems():
    study = run_json(f"stresscast channels --system ring_34_shift --model my_model.py:forecast --rows 1000 {WORDS}")
    needs = {one["model"]: one["need"] for one in study["horizons"][0]["used"]}
    assert (needs["model"]["match"], needs["model"]["missed"]) == (0, 1) and needs["oracle"]["match"] > 0.2

    own = stresscast.channels(system=VectorAutoregression(((0.5, 0.0), (0.4, 0.5))), rows=1000, model="ar", **SMALL)
    assert own.needed_by_lead[0][1][0] == pytest.approx(100 * 2 * 0.4**2 / (1 - 0.5**2), rel=1e-4)


def test_a_study_on_a_server(user, client):
    Path("my_model.onnx").write_bytes(parser.parse_model(LAST_VALUES).SerializeToString())
    local = run_json(f"stresscast channels ETTh1.csv --model my_model.onnx {WORDS}")
    assert user.get("/v1/studies").json()["total"] == 0
    assert run_json(f"stresscast channels ETTh1.csv --model my_model.onnx --remote {WORDS}") == local
    drift = local["horizons"][-1]["drift"]
    assert stresscast.channels("ETTh1.csv", client=client, **SMALL).horizons[-1].drift == drift

    dataset = user.post("/v1/datasets?time_column=date", content=Path("ETTh1.csv").read_bytes()).json()
    assert isinstance(dataset["notes"], list)
    started = user.post("/v1/studies", json={"dataset": dataset["id"], "settings": SMALL, "model": "my_model"}).json()
    answer = user.get(f"/v1/studies/{started['id']}?wait=60").json()
    assert (answer["state"], answer["progress"], answer["study"]) == ("done", 1, local)
    assert "south" in user.get(f"/studies/{started['id']}").text


def test_the_networks_and_their_experiments():
    pytest.importorskip("torch")
    study = run_json(
        "stresscast channels ETTh1.csv --model my_model.py:forecast --models ridge,itransformer,timemixer"
        " --transfer --mlp --set stop_on=validation --set group_donors=1 --set recipes.timemixer.epochs=1"
        " --set recipes.itransformer.width=16 --set recipes.itransformer.rate=5e-4"
        f" --set recipes.itransformer.patience=3 --set mlp_seeds=1 --targets south {BRIEF_TRAINING} {WORDS}"
    )
    longest = study["horizons"][-1]
    assert {one["model"] for one in longest["used"]} == {"ridge", "itransformer", "timemixer", "model"}
    assert [mask["mask"] for mask in longest["transfer"]["masks"]] == ["pretrained", "dense", "shared", "adaptive"]
    assert longest["useful"]["mlp"]["own_mse"] > 0
    others = ["mlp", "dlinear", "patchtst", "timesnet"]
    assert parse(f"stresscast channels ETTh1.csv --models {','.join(others)}")["--models"] == others


def test_a_supported_model(series):
    pytest.importorskip("torch")
    brief = {"recipes": {"all": {"epochs": 1, "steps": 1, "width": 16}}, "support_seeds": 1, "support_lookback": 24}
    brief |= {"lookback": 16, "split": (720, 30, 150), "windows": 32, "donors": 2}
    study = stresscast.channels("ETTh1.csv", horizons=[96], support=True, save_models="models", **brief)
    model = stresscast.load_supported_model("models/supported-96.npz")
    values = series.to_numpy()
    assert model.forecast(values).shape == (96, 4)
    assert model.forecast(np.stack([values, values]), alpha=0).shape == (2, 96, 4)
    assert not np.array_equal(model.forecast(values, alpha=0), model.forecast(values, alpha=1))
    calibrations = [one.calibration for one in study.horizons[0].support.calibrations]
    assert calibrations == ["uncalibrated", "global", "channel-shrunk", "cross-fitted"]

    series.to_csv("ETTm1.csv.gz")
    printed = run_json(
        "stresscast channels ETTm1.csv.gz --split 600,100,200 --horizons 4 --support --set support_seeds=1"
        " --set support_lookback=24 --set recipes.support-base.width=32 --set recipes.support-base.layers=2"
        " --set recipes.all.epochs=1 --set recipes.all.steps=1 --set recipes.all.rate=1e-3"
    )
    assert printed["horizons"][0]["support"]["frozen_mse"] == pytest.approx(1, abs=0.9)


def test_rankings_and_gains_of_your_own():
    agreement = stresscast_channels.compare_rankings([[1, 2, 3, 4]], [[10, 20, 30, 40]])
    assert (agreement.spearman, agreement.jaccard, agreement.recall, agreement.ndcg) == pytest.approx((1, 1, 1, 1))
    pooled = stresscast_channels.hierarchical_mean([[[1, 1]], [[3, 3]]], seed=0)
    assert (pooled.low, pooled.value, pooled.high) == (1, 2, 3)
