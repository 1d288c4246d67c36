import numpy as np
import pytest
import torch

from stresscast_domain.errors import ForecastFailedError, InvalidInputError
from stresscast_forecasters.foundation import adaptation, loading
from stresscast_forecasters.foundation.adaptation import cut_windows, fit
from stresscast_forecasters.foundation.chronos import SparseProjection
from stresscast_forecasters.foundation.families import Budget
from stresscast_forecasters.foundation.network import MEDIAN_ROW
from stresscast_forecasters.interface import Background, TrainingHistories
from tests.foundation.entries import MODELS, load, predict
from tests.foundation.tiny_checkpoints import contexts

pytestmark = pytest.mark.usefixtures("tiny_weights")
each_model = pytest.mark.parametrize("name", MODELS)


def adapt(name, histories, series, of_context, horizon=8, **settings):
    forecaster = load(name, **{"seeds": 1, "steps": 2} | settings)
    return forecaster.predict(series, horizon, Background(TrainingHistories(histories, np.array(of_context))))


def windows(count, horizon, steps=64):
    series = torch.tensor(contexts(count, steps + horizon).swapaxes(1, 2))
    return series[..., :steps], series[..., steps:]


def test_windows_stay_in_the_history_and_no_validation_step_is_trained_on():
    support, validation = cut_windows(torch.arange(3277.0)[None], 512, 192)
    for pasts, futures in (support, validation):
        assert (pasts.shape, futures.shape) == ((64, 1, 512), (64, 1, 192))
        assert (torch.cat([pasts, futures], dim=-1).diff() == 1).all()
        assert len(futures[:, 0, 0].unique()) == 64
    assert (support[0].min(), support[1].max(), validation[1].min(), validation[1].max()) == (0, 2866, 2867, 3276)


@pytest.mark.parametrize(("context", "horizon", "needed"), [(512, 192, 1529), (512, 24, 613), (32, 1, 38)])
def test_a_short_history_is_refused_with_the_length_that_would_do(context, horizon, needed):
    cut_windows(torch.zeros(1, needed), context, horizon)
    with pytest.raises(InvalidInputError, match=f"histories of {needed} steps; got {needed - 1}"):
        cut_windows(torch.zeros(1, needed - 1), context, horizon)


@each_model
def test_adapting_changes_the_forecast_but_neither_the_frozen_model_nor_its_file(tiny_weights, name):
    files = {path: path.read_bytes() for path in tiny_weights.glob("*/*")}
    series, frozen = contexts(2, 48, channels=2), load(name)
    before = frozen.predict(series, 8, None)[0]
    (adapted,) = adapt(f"{name}-adapted", contexts(1, 200, channels=2), series, [0, 0])

    assert 0 < np.abs(adapted.point - before.point).mean() < 0.1
    assert adapted.levels == before.levels
    frozen.loaded.remembered.clear()
    np.testing.assert_array_equal(frozen.predict(series, 8, None)[0].point, before.point)
    assert all(path.read_bytes() == content for path, content in files.items())


@each_model
def test_before_any_step_the_adapted_network_is_the_frozen_one_and_the_random_one_is_not(name):
    series = contexts(2, 64)
    frozen = load(name).loaded.rows(series, 24)
    for arm, same in (("adapted", True), ("random", False)):
        network = load(f"{name}-{arm}").trainable_network(24)
        rows = adaptation.forecast_rows(network, series, 24, torch.device("cpu"))
        assert np.isfinite(rows).all()
        assert np.allclose(rows, frozen, atol=1e-4) == same


@pytest.mark.parametrize("name", ["ttm-adapted", "ttm-random", "timesfm-adapted"])
def test_a_fit_depends_on_its_own_history_and_seed_and_on_nothing_else(name):
    histories, series = contexts(2, 200, seed=1), contexts(3, 48, seed=2)
    state = torch.get_rng_state()
    first, second = adapt(name, histories, series, [1, 0, 1], seeds=2)
    assert torch.equal(torch.get_rng_state(), state)
    assert not np.array_equal(first.point, second.point)

    torch.manual_seed(99)
    (alone,) = adapt(name, histories[1:], series[2:], [0])
    (on_the_other,) = adapt(name, histories[:1], series[2:], [0])
    gap = np.abs(alone.point - first.point[2:]).max()
    assert gap < 1e-5 < np.abs(on_the_other.point - first.point[2:]).max()


@pytest.mark.parametrize(
    ("name", "trained"),
    [
        ("ttm-adapted", {"bridge", "decoder", "head"}),
        ("ttm-random", {"embedding", "encoder", "bridge", "decoder", "head"}),
        ("chronos-2-adapted", {"query", "key", "value", "output", "output_layer"}),
        ("moirai-random", {"query", "key", "value", "output", "gate", "up", "down"}),
        ("time-moe-adapted", {"query", "key", "value", "output", "gate", "up", "down"}),
        (
            "timesfm-adapted",
            {"query", "key", "value", "output", "up", "down", "hidden_layer", "output_layer", "residual_layer"},
        ),
    ],
)
def test_the_papers_parts_are_the_ones_trained(name, trained):
    network = load(name).trainable_network(1)
    names = [key for key, parameter in network.named_parameters() if parameter.requires_grad]
    if name.startswith("ttm"):
        assert {key.split(".")[0] for key in names} == trained
    else:
        assert {key.split(".lora_")[0].split(".")[-1] for key in names} == trained


@each_model
def test_training_lowers_the_loss_and_keeps_the_best_parameters(name):
    torch.manual_seed(0)
    network = load(f"{name}-adapted").trainable_network(140)
    with torch.no_grad():
        examples = network.examples(*windows(4, 140))
        before = network.loss(*examples).item()
    losses = fit(network, examples, examples, Budget(1e-2, steps=5, validate_every=2))
    assert len(losses) == 3
    assert network.loss(*examples).item() == pytest.approx(min(losses), rel=1e-5)
    assert min(losses) < 0.99 * before


def test_training_stops_once_validation_stops_improving():
    torch.manual_seed(0)
    network = load("ttm-adapted").trainable_network(8)
    inputs, targets = network.examples(*windows(4, 8))
    validation = inputs, targets - 5
    losses = fit(network, (inputs, targets + 5), validation, Budget(1e-2, steps=40, validate_every=1, patience=3))
    assert len(losses) == 4
    assert network.loss(*validation).item() == pytest.approx(losses[0])

    with pytest.raises(ForecastFailedError, match="diverged"):
        fit(network, (inputs, targets), (inputs, targets * np.nan), Budget(1e-2, steps=2))


@pytest.mark.parametrize("name", ["timesfm", "ttm"])
def test_training_on_the_true_future_reads_it_as_forecasting_reads_its_own(name):
    """Were the future exactly the model's forecast, every stride would be predicted without error."""
    network = load(f"{name}-adapted").trainable_network(300)
    series = windows(2, 0, steps=200)[0] * torch.tensor([1.0, -1.0])[:, None, None]
    series -= series.mean(-1, keepdim=True)
    with torch.no_grad():
        if name == "ttm":
            assert network.loss(*network.examples(series, network.forecast(series, 300)[:, :, 0])) < 1e-9
        else:
            # The mirrored pass continues from its own median, so only the first stride can agree, and no
            # stride may depend on the future that it predicts.
            futures = network._rows(series[:, 0], 300)[:, MEDIAN_ROW]
            changed = futures + (torch.arange(300) >= 128)
            first, second = (network._rows(series[:, 0], 300, given)[:, MEDIAN_ROW] for given in (futures, changed))
            torch.testing.assert_close(first[:, :128], futures[:, :128], atol=1e-5, rtol=0)
            torch.testing.assert_close(first[:, :256], second[:, :256], atol=1e-5, rtol=0)
            assert not torch.allclose(first[:, 256:], second[:, 256:], atol=1e-2)


def test_adapters_train_in_float32_beside_reduced_weights(monkeypatch):
    monkeypatch.setattr(loading, "has_bfloat16", lambda device: True)
    series = contexts(1, 48)
    network = load("moirai-adapted", precision="auto").trainable_network(8)
    assert {parameter.dtype for parameter in network.parameters() if parameter.requires_grad} == {torch.float32}
    (adapted,) = adapt("moirai-adapted", contexts(1, 200), series, [0], precision="auto", steps=1)
    np.testing.assert_allclose(adapted.point, predict("moirai", series, 8).point, atol=0.1)


def test_the_sparse_product_has_the_dense_ones_gradient():
    torch.manual_seed(0)
    weight, values = torch.randn(30, 5).T, torch.randn(2, 7, 30)
    values[0, 0] = values[1, 6] = -1  # Tokens without any active unit.
    values.requires_grad_()
    sparse, dense = SparseProjection.of(weight)(values.relu()), values.relu() @ weight.T
    torch.testing.assert_close(sparse, dense)
    torch.testing.assert_close(*(torch.autograd.grad(result.square().sum(), values) for result in (sparse, dense)))
