"""Each network against its authors' code, on the same tiny checkpoint."""

import dataclasses

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.foundation import tiny_checkpoints
from tests.foundation.entries import load, predict
from tests.foundation.tiny_checkpoints import contexts

pytestmark = pytest.mark.usefixtures("tiny_weights")


def chronos_package(folder, series, horizon):
    from chronos import Chronos2Pipeline

    quantiles, _ = Chronos2Pipeline.from_pretrained(folder).predict_quantiles(series.swapaxes(1, 2), horizon)
    return torch.stack(quantiles).numpy().transpose(3, 0, 2, 1)


@pytest.mark.parametrize(("steps", "channels", "horizon"), [(512, 1, 1), (512, 1, 192), (203, 3, 24), (1100, 2, 107)])
def test_chronos_equals_its_package(tiny_weights, steps, channels, horizon):
    series = contexts(19, steps, channels)
    expected = chronos_package(tiny_weights / "chronos-2", series, horizon)
    ours = predict("chronos-2", series, horizon)
    np.testing.assert_allclose(ours.quantiles, expected, atol=1e-4)
    np.testing.assert_array_equal(ours.point, ours.quantiles[0.5])
    np.testing.assert_allclose(predict("chronos-2-mean", series, horizon).point, expected.mean(0), atol=1e-4)


def test_chronos_and_timesfm_treat_a_gap_as_their_packages_do(tiny_weights, timesfm_package):
    series = contexts(3, 512)
    series[0, -1:] = series[1, -40:] = np.nan
    expected = chronos_package(tiny_weights / "chronos-2", series, 24)
    np.testing.assert_allclose(predict("chronos-2", series, 24).quantiles, expected, atol=1e-4, equal_nan=False)
    expected = timesfm_package.forecast(24, list(series[..., 0].copy()))[1][..., 5]
    np.testing.assert_allclose(predict("timesfm", series, 24).point[..., 0], expected, atol=3e-4, equal_nan=False)


@pytest.mark.parametrize("name", ["moirai", "ttm", "time-moe"])
def test_the_others_give_no_forecast_after_a_gap(name):
    series = contexts(2, 512)
    series[0, -1] = np.nan
    assert np.isnan(predict(name, series, 4).point).any(axis=(1, 2)).tolist() == [True, False]


def test_chronos_drops_only_units_that_cannot_matter(own_weights):
    folder = own_weights / "chronos-2"
    tiny_checkpoints.write(folder, *tiny_checkpoints.chronos())
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    up, down = (tensors[f"encoder.block.0.layer.2.mlp.{name}.weight"] for name in ("wi", "wo"))
    up[:6] *= 1e-6
    down[:, :2] *= 1e6  # These two are small on the way in only.
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})

    forecaster = load("chronos-2")
    (network,) = forecaster.loaded.networks.values()
    assert [block.up.out_features for block in network.blocks] == [36, 40]
    (ours,) = forecaster.predict(contexts(3), 24, None)
    np.testing.assert_allclose(ours.quantiles, chronos_package(folder, contexts(3), 24), atol=1e-4)


@pytest.fixture
def timesfm_package(tiny_weights, monkeypatch):
    """The package's model at the tiny checkpoint's size, which it takes from a constant."""
    import timesfm
    from timesfm.timesfm_2p5.timesfm_2p5_torch import TimesFM_2p5_200M_torch_module as Module

    full, replace = Module.config, dataclasses.replace
    layer = replace(full.stacked_transformers.transformer, model_dims=16, hidden_dims=16, num_heads=2)
    tiny = replace(
        full,
        tokenizer=replace(full.tokenizer, hidden_dims=16, output_dims=16),
        stacked_transformers=replace(full.stacked_transformers, num_layers=2, transformer=layer),
        output_projection_point=replace(full.output_projection_point, input_dims=16, hidden_dims=16),
        output_projection_quantiles=replace(full.output_projection_quantiles, input_dims=16, hidden_dims=16),
    )
    monkeypatch.setattr(Module, "config", tiny)
    model = timesfm.TimesFM_2p5_200M_torch(torch_compile=False)
    model.load_checkpoint(str(tiny_weights / "timesfm"))
    options = {"max_context": 512, "max_horizon": 384, "per_core_batch_size": 6, "use_continuous_quantile_head": True}
    model.compile(timesfm.ForecastConfig(**options))
    return model


@pytest.mark.parametrize(("steps", "horizon"), [(512, 1), (512, 192), (203, 300)])
def test_timesfm_equals_its_package(timesfm_package, steps, horizon):
    series = contexts(3, steps, channels=2)
    series[0] = np.abs(series[0] - series[0].mean(0)) ** 4
    _, rows = timesfm_package.forecast(horizon, list(series.swapaxes(1, 2).reshape(6, steps)))
    expected = rows.reshape(3, 2, horizon, 10).transpose(3, 0, 2, 1)
    assert (expected[:, 0] == 0).any(), "the series that is never negative should have been clamped"

    tolerance = {"rtol": 1e-4, "atol": 2e-4}
    np.testing.assert_allclose(predict("timesfm", series, horizon).quantiles, expected[1:], **tolerance)
    np.testing.assert_allclose(predict("timesfm", series, horizon).point, expected[5], **tolerance)
    np.testing.assert_allclose(predict("timesfm-mean", series, horizon).point, expected[0], **tolerance)


# The other three packages cannot be installed beside ours. These are their forecasts of `contexts(3, steps)[2]` at the
# first, the 71st and the last lead, from uni2ts 2.0.0, granite-tsfm 0.3.12 and Time-MoE's repository.
@pytest.mark.parametrize(
    ("steps", "horizon", "expected"),
    [
        (512, 192, [[0.97832, -0.63453, -0.33345], [1.69204, 0.58551, 0.54906], [-0.5368, 2.38624, 2.27665]]),
        (203, 107, [[1.1212, -0.62381, -1.16589], [-0.06599, 0.70593, 0.99949], [-0.95778, 2.25571, 2.19614]]),
    ],
)
def test_moirai_gives_the_deciles_that_its_package_gave(steps, horizon, expected):
    quantiles = predict("moirai", contexts(3, steps), horizon).quantiles.stacked
    np.testing.assert_allclose(quantiles[::4, 2, [0, 70, -1], 0], expected, atol=3e-5)


@pytest.mark.parametrize(
    ("name", "steps", "horizon", "expected"),
    [
        ("time-moe", 512, 192, [1.58567, 0.81366, -0.38786]),
        ("time-moe", 203, 107, [1.48466, -0.50468, -0.82463]),
        ("ttm", 512, 192, [0.33922, 0.96971, 0.46187]),
    ],
)
def test_point_models_give_what_their_own_code_gave(name, steps, horizon, expected):
    prediction = predict(name, contexts(3, steps), horizon)
    np.testing.assert_allclose(prediction.point[2, [0, 70, -1], 0], expected, atol=3e-5)
    assert prediction.quantiles is None
