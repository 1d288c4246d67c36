"""The pages on ONNX, and on trained and foundation forecasters."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import stresscast
from tests.released.programs import NAIVE_MSE, STATISTICAL
from tests.released.terminal import parse, run_json

torch = pytest.importorskip("torch")

# Each network's own settings, at the defaults that the docs give.
TRAINED = {
    "dlinear": "moving_average=25",
    "san-dlinear": "moving_average=25,period=8,width=512,pretraining_epochs=5,pretraining_rate=.0001",
    "fan-dlinear": "moving_average=25,frequencies=4,auxiliary_weight=1",
    "paifilter": "width=256",
    "texfilter": "width=512,feedforward=512,dropout=0",
    "tsmixer": "width=512,layers=2,dropout=.1",
    "koopa": "width=128,feedforward=64,layers=3,dropout=.05",
    "timekan": "width=16,layers=2,halvings=2,dropout=.1",
    "timemixer": "width=16,feedforward=32,layers=2,halvings=2,moving_average=25,dropout=.1,cross_channel=false",
    "itransformer": "width=512,feedforward=512,heads=8,layers=3,dropout=.1",
    "patchtst": "width=512,feedforward=2048,heads=4,layers=3,patch=16,stride=8,dropout=.1,head_dropout=.1",
    "segrnn": "width=512,segment=2,dropout=.5",
    "timesnet": "width=32,feedforward=64,layers=2,periods=5,kernels=6,dropout=.1",
    "autoformer": "width=512,feedforward=2048,layers=2,decoder_layers=1,overlap=48,moving_average=25,lag_factor=1,"
    "dropout=.1",
    "nonstationary-transformer": "width=512,feedforward=2048,heads=8,layers=2,decoder_layers=1,overlap=48,"
    "projector=128,dropout=.1",
}
FOUNDATION = ["chronos-2", "timesfm", "moirai", "ttm", "time-moe"]

# So short that training takes one step.
TINY_SUITE = """
name = "tiny"
length = 94
context = 64
horizons = [2]
seeds = [1]

[[mechanisms]]
name = "same"
shift = {}
"""


class LastValue(torch.nn.Module):
    def forward(self, contexts):
        return contexts[:, -1:].repeat_interleave(192, dim=1)


class LastValueWithBand(LastValue):
    def forward(self, contexts):
        point = super().forward(contexts)
        return point, point[..., None] + torch.tensor([-1.0, 0.0, 1.0])


def test_a_module_is_exported_tried_and_uploaded(client):
    from stresscast_forecasters.uploaded import OnnxForecaster, export_onnx
    from stresscast_formats import check_onnx

    module, contexts = LastValue(), np.random.default_rng(0).normal(size=(3, 512, 1))
    Path("model.onnx").write_bytes(export_onnx(module, steps=512))

    model = Path("model.onnx").read_bytes()
    check_onnx(model)
    with OnnxForecaster(model) as forecaster:
        (prediction,) = forecaster.predict(contexts, 192, None)
    np.testing.assert_allclose(prediction.point, np.repeat(contexts[:, -1:], 192, axis=1), rtol=1e-6)

    scores = [
        stresscast.evaluate(module, suite="discovery").summary.mse,
        run_json("stresscast evaluate model.onnx --suite discovery")["summary"]["mse"],
        client.submit_onnx("discovery", "model.onnx", "my-model").summary.mse,
    ]
    assert scores == pytest.approx([NAIVE_MSE] * 3, abs=1e-4)
    run = client.post("/v1/batches/discovery/runs", {"model": "my-model"})
    assert client.report(run["id"]).summary.mse == pytest.approx(NAIVE_MSE, abs=1e-4)


def test_a_multivariate_module_with_quantiles_is_exported():
    from stresscast_forecasters.uploaded import OnnxForecaster, export_onnx

    contexts = np.random.default_rng(0).normal(size=(2, 512, 4))
    with OnnxForecaster(export_onnx(LastValueWithBand(), steps=512, channels=4, levels=[0.1, 0.5, 0.9])) as forecaster:
        (prediction,) = forecaster.predict(contexts, 192, None)
    assert prediction.point.shape == (2, 192, 4)
    np.testing.assert_allclose(prediction.quantiles, [prediction.point + step for step in (-1, 0, 1)], atol=1e-6)


def test_training_a_network_yourself():
    from stresscast_forecasters.trained.configs import PatchTSTConfig, Shape
    from stresscast_forecasters.trained.recipe import Recipe, Split, decay
    from stresscast_forecasters.trained.roster import ARCHITECTURES
    from stresscast_forecasters.trained.training import fit

    series = torch.randn(300, 3)
    network = ARCHITECTURES["patchtst"].build(Shape(96, 24, 3), PatchTSTConfig(width=32, feedforward=64))
    before = torch.nn.utils.parameters_to_vector(network.parameters()).detach().clone()
    recipe = Recipe(1e-4, epochs=3, patience=2, schedule=decay(0.9, hold=2), max_gradient_norm=1.0)
    progress = fit(network, series, Split.at(240, 60, 96), recipe, lookback=96, horizon=24, seed=1)
    assert 0 <= progress.best_epoch <= 3
    assert network(series[None, -96:]).shape == (1, 24, 3)
    assert not torch.equal(before, torch.nn.utils.parameters_to_vector(network.parameters()))


@pytest.mark.parametrize("name", TRAINED)
def test_a_trained_forecaster_takes_its_settings(name):
    Path("tiny.toml").write_text(TINY_SUITE)
    narrow = TRAINED[name].replace("=512", "=16").replace("=2048", "=16")
    common = "epochs=1,seeds=1"
    if name == "dlinear":
        common += ",patience=1,learning_rate=.001,batch_size=8,precision=float32,replay=false,piece=2"
    report = run_json(f"stresscast evaluate {name}@{narrow},{common} --suite tiny.toml")
    assert "epochs 1 (paper: 30)" in report["reduction"]
    assert report["summary"]["mse"] > 0 and report["overall"]["delta_mse"] == 0


def test_the_names_of_the_references(user):
    names = {*STATISTICAL, *TRAINED, "chronos-2-mean", "timesfm-mean", "moirai-mean"}
    names |= {f"{name}{arm}" for name in FOUNDATION for arm in ("", "-adapted", "-random")}
    assert names <= {item["name"] for item in run_json("stresscast forecasters")["items"]}
    assert names <= {item["name"] for item in user.get("/v1/forecasters").json()["items"]}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("evaluate dlinear", {"arguments": ["dlinear"]}),
        ("evaluate chronos-2@precision=float32", {"arguments": ["chronos-2@precision=float32"]}),
        (
            "evaluate patchtst@epochs=5,seeds=1 --seeds 1101",
            {"arguments": ["patchtst@epochs=5,seeds=1"], "--seeds": [1101]},
        ),
        (
            "evaluate dlinear@epochs=5,seeds=1 --suite relations --seeds 4401-4405",
            {"--suite": "relations", "--seeds": [4401, 4402, 4403, 4404, 4405]},
        ),
        ("adapt ttm", {"arguments": ["ttm"], "--batch": None}),
        ("adapt ttm@seeds=1 --mechanism trend,switching", {"--mechanism": ["trend", "switching"]}),
        ("adapt ttm chronos-2 --batch discovery", {"arguments": ["ttm", "chronos-2"], "--batch": "discovery"}),
        (
            "batch create table-14 --kind open --forecasters ar,dlinear,chronos-2",
            {"arguments": ["table-14"], "--kind": "open", "--forecasters": ["ar", "dlinear", "chronos-2"]},
        ),
    ],
)
def test_lines_that_need_real_weights_or_long_training_parse(line, expected):
    parsed = parse(f"stresscast {line}")
    assert {option: parsed[option] for option in expected} == expected


def test_an_empty_weights_folder_names_the_command_that_fills_it(monkeypatch, folder):
    monkeypatch.setenv("STRESSCAST_WEIGHTS_DIR", str(folder / "weights"))
    (listed,) = (item for item in run_json("stresscast forecasters")["items"] if item["name"] == "chronos-2")
    assert "python -m stresscast_forecasters.foundation chronos-2" in listed["unavailable"]


def test_the_command_that_downloads_weights_knows_the_models(monkeypatch, capsys):
    # Help comes last, so the names are checked and nothing is fetched.
    monkeypatch.setattr(sys, "argv", ["foundation", "chronos-2", "timesfm", "ttm", "--help"])
    monkeypatch.delitem(sys.modules, "stresscast_forecasters.foundation.__main__", raising=False)
    with pytest.raises(SystemExit) as ended:
        runpy.run_module("stresscast_forecasters.foundation", run_name="__main__")
    assert ended.value.code == 0 and "STRESSCAST_WEIGHTS_DIR" in capsys.readouterr().out
