import io
import re
import zipfile

import numpy as np
import pytest

from stresscast_channels import run_study
from stresscast_channels.neural.calibration import CorrectionSums, calibrate
from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_domain.study_settings import NETWORKS
from tests.channels.samples import QUICK, TINY_NETWORKS, coupled, matrix, prepared
from tests.channels.test_study import as_json

torch = pytest.importorskip("torch")

from stresscast_channels.neural import memory, support  # noqa: E402
from stresscast_channels.neural.supported_model import SupportedModel  # noqa: E402
from stresscast_channels.neural.trainer import Trainer, initialising  # noqa: E402
from stresscast_channels.neural.transfer import fine_tune  # noqa: E402
from stresscast_forecasters.trained.configs import ITransformerConfig, Shape  # noqa: E402
from stresscast_forecasters.trained.networks.itransformer import ITransformer  # noqa: E402

SMALL = QUICK | {"donors": 2, "gates": False, "support_lookback": 16, "recipes": TINY_NETWORKS}
EVERYTHING = SMALL | {
    "horizons": [6],
    "models": NETWORKS,
    "mlp": True,
    "mlp_seeds": 1,
    "transfer": True,
    "support": True,
    "support_seeds": 2,
}


@pytest.fixture(scope="module")
def everything():
    return run_study(coupled(channels=3), None, EVERYTHING)


@pytest.fixture(scope="module")
def supported():
    """A model that has learned from the other channels, its study, and its series with a constant column."""
    values, kept = np.insert(coupled(1500, 4), 1, 7.0, axis=1), []
    recipes = {"all": {"epochs": 3, "width": 16, "layers": 1, "rate": 0.02}}
    settings = SMALL | {"horizons": [2], "models": [], "support": True, "support_seeds": 1, "recipes": recipes}
    study = run_study(values, list("abcde"), settings, on_model=kept.append)
    return kept[0], study, values


def test_only_cross_channel_networks_use_other_channels(everything):
    (result,) = everything.horizons
    assert [used.model for used in result.used if not used.uses_other_channels] == ["dlinear", "patchtst"]
    for name in NETWORKS:
        assert (np.nanmax(np.abs(matrix(result, f"used:{name}"))) == 0) == (name in ("dlinear", "patchtst"))
    latent = matrix(result, "latent")
    np.testing.assert_allclose(latent, latent.T, rtol=1e-5)
    assert np.nanmin(latent) > 0 and np.nanmax(latent) < 1
    assert {finding.topic for finding in result.findings} >= {"used", "transfer", "support"}
    for summary, one in zip(everything.support, result.support.calibrations, strict=True):
        assert (summary.gain.low, summary.gain.high) == pytest.approx(sorted(one.gain_by_seed))
    as_json(everything)


def test_no_network_learns_from_validation_rows_unless_asked(everything):
    changed = coupled(channels=3)
    changed[630 : 720 - 16] *= -3
    assert run_study(changed, None, EVERYTHING) == everything
    for stop_on, stop in (("training", 630), ("validation", 720)):
        series, settings = prepared(changed, stop_on=stop_on)
        split = Trainer(series, settings, lambda: None).split(6)
        assert split.validation.stop == stop and split.validation.start + 16 == split.training.stop


def test_support_learns_nothing_from_test_rows():
    changed = coupled(channels=3)
    changed[630:] *= -3
    kept = []
    for values in (coupled(channels=3), changed):
        settings = SMALL | {"horizons": [30], "models": [], "support": True, "support_seeds": 1}
        run_study(values, None, settings, on_model=kept.append)
    first, second = (dict(np.load(io.BytesIO(model.to_bytes()))) for model in kept)
    np.testing.assert_equal(first, second)


def test_the_length_asked_for_suffices_for_every_network():
    settings = SMALL | {"models": ["dlinear"], "support": True, "support_seeds": 1, "horizons": [30]}
    for changes in ({}, {"support": False}, {"support": False, "stop_on": "validation"}):
        with pytest.raises(InvalidInputError) as refusal:
            run_study(coupled(100), None, settings | changes)
        needed = int(re.search(r"at least ([\d,]+) rows", str(refusal.value))[1].replace(",", ""))
        assert run_study(coupled(needed, 2), None, settings | changes).rows == needed


@pytest.mark.skipif(torch.cuda.is_available(), reason="A GPU reports its own shortage.")
def test_a_training_that_would_exhaust_memory_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "MAX_BYTES", 10**6)
    settings = SMALL | {"horizons": [2], "models": ["patchtst"]}
    run_study(coupled(), None, settings | {"recipes": TINY_NETWORKS | {"patchtst": {"batch": 2}}})
    with pytest.raises(TooLargeError, match=r"batches of 512 .* Lower recipes.patchtst.batch"):
        run_study(coupled(), None, settings | {"recipes": TINY_NETWORKS | {"patchtst": {"batch": 512}}})
    with pytest.raises(TooLargeError, match="at most 256; got 512"):
        run_study(coupled(), None, settings | {"models": ["timesnet"], "recipes": {"all": {"width": 512}}})


def test_the_mlp_finds_the_useful_sources_and_equal_sets_tie():
    recipes = {"mlp": {"epochs": 6, "width": 16, "rate": 0.02}}
    settings = QUICK | {"horizons": [2], "models": [], "mlp": True, "mlp_seeds": 1, "recipes": recipes}
    useful = run_study(coupled(2000), None, settings).horizons[0].useful
    assert useful.mlp.adaptive_over_own.low > 10
    assert useful.mlp.adaptive_mse == pytest.approx(useful.ridge.adaptive_mse, rel=0.15)
    assert useful.mlp.adaptive_gain.value == 0


def test_fine_tuning_masks_and_trains_only_the_last_block():
    trainer = Trainer(*prepared(coupled(channels=4), recipes=TINY_NETWORKS), lambda: None)
    sources = np.array([[3], [0], [1], [2]])
    with initialising(0):
        deep, shallow = (ITransformer(Shape(16, 6, 4), ITransformerConfig(16, 16, layers=n)) for n in (2, 1))
    before, after = deep.state_dict(), fine_tune(trainer, deep, sources).cpu().state_dict()
    changed = {name.split(".attention")[0] for name in before if not torch.equal(before[name], after[name])}
    assert {"blocks.1", "head.weight"} <= changed
    assert all(name.startswith(("blocks.1", "norm", "head")) for name in changed)
    # With a single block, the mask is the whole topology.
    masked = fine_tune(trainer, shallow, sources).cpu()
    jacobian = torch.autograd.functional.jacobian(masked, torch.randn(1, 16, 4))
    reads = jacobian.abs().sum((0, 1, 3, 4)) > 0
    np.testing.assert_array_equal(reads, np.eye(4) + np.roll(np.eye(4), -1, axis=1))


def test_support_improves_on_the_frozen_forecast_by_using_other_channels(supported):
    model, study, values = supported
    results = study.horizons[0].support
    assert all(result.gain > 2 for result in results.calibrations)
    assert not study.support  # One fit gives no interval.
    origins = np.arange(1200, 1499)[:, None]
    contexts, futures = values[origins + np.arange(-16, 0)], values[origins + np.arange(2)]
    for alpha, mse in [(0, results.frozen_mse), *((one.calibration, one.mse) for one in results.calibrations)]:
        errors = np.delete(model.forecast(contexts, alpha) - futures, 1, axis=2)
        assert np.mean((errors / np.delete(values[:1050].std(axis=0), 1)) ** 2) == pytest.approx(mse, rel=1e-5)
    result = run_study(values, None, QUICK | {"horizons": [2], "models": []}, model=model).horizons[0]
    assert result.used[0].uses_other_channels


def test_alpha_zero_is_the_frozen_forecast_bit_for_bit_and_the_correction_is_bounded(supported):
    model, _, values = supported
    contexts = values[np.arange(1200, 1300)[:, None] + np.arange(16)]
    varying = [0, 2, 3, 4]
    centre, scale = values[:1050].mean(axis=0)[varying], values[:1050].std(axis=0)[varying]
    base = model.network.base
    scaled = torch.from_numpy((contexts[..., varying] - centre) / scale).to(base.head.weight)
    frozen = base(scaled).cpu().numpy() * scale + centre
    assert model.forecast(contexts, 0)[..., varying].tobytes() == frozen.tobytes()
    correction = np.abs(model.forecast(contexts, 1)[..., varying] - frozen)
    assert 0.05 < (correction / contexts[..., varying].std(axis=1, keepdims=True)).max() <= 0.501
    assert (model.forecast(contexts)[..., 1] == 7).all()


def test_training_the_adapter_leaves_its_base_untouched(monkeypatch):
    trainer = Trainer(*prepared(coupled(), recipes=TINY_NETWORKS), lambda: None)
    bases, wrap = [], support.SupportedNetwork

    def remembering(base):
        bases.append({name: tensor.clone() for name, tensor in base.state_dict().items()})
        return wrap(base)

    monkeypatch.setattr(support, "SupportedNetwork", remembering)
    shape = Shape(16, 6, 5)
    network = support._train(trainer, shape, support.support_split(630, shape), 0)
    assert network.head.weight.any()
    torch.testing.assert_close(network.base.state_dict(), bases[0], rtol=0, atol=0)


def test_the_calibration_tail_follows_a_gap_of_one_window():
    split = support.support_split(8640, Shape(512, 96, 7))
    fit, tail = (len(rows) - 608 + 1 for rows in split)
    assert (fit + 608 + tail, tail, split.validation.stop) == (8033, 964, 8640)
    assert split.training.stop <= split.validation.start


def test_a_saved_model_forecasts_alike(supported):
    model, _, values = supported
    loaded = SupportedModel.from_bytes(model.to_bytes())
    assert (loaded.names, loaded.lookback, loaded.horizon) == (tuple("abcde"), 16, 2)
    for alpha in ("channel-shrunk", 0.5):
        np.testing.assert_array_equal(loaded.forecast(values, alpha), model.forecast(values[-16:], alpha))
    for contexts, alpha, message in ((values[:5], 1, "at least 16 steps"), (values, 2, "from 0 to 1")):
        with pytest.raises(InvalidInputError, match=message):
            loaded.forecast(contexts, alpha)


def test_other_files_are_not_loaded(supported):
    data = supported[0].to_bytes()
    arrays = dict(np.load(io.BytesIO(data)))

    def saved(**changes):
        np.savez(file := io.BytesIO(), **arrays | changes)
        return file.getvalue()

    with zipfile.ZipFile(empty := io.BytesIO(), "w"):
        pass
    header = str(arrays["header"])
    for damaged in (
        b"",
        data[: len(data) // 2],
        empty.getvalue(),
        saved(header=np.array([{}], dtype=object)),
        saved(header=header.replace('"width": 16', '"width": 1000000')),
        saved(header=header.replace('"width": 16', '"width": 32')),
        saved(columns=np.array([0, 1, 2, 9])),
    ):
        with pytest.raises(InvalidInputError, match="not a supported model"):
            SupportedModel.from_bytes(damaged)


def sums_of(errors, corrections):
    return CorrectionSums(*((first * second).mean(axis=1) for first, second in [
        (errors, errors), (errors, corrections), (corrections, corrections)
    ]))  # fmt: skip


def test_calibration_follows_appendix_m():
    rng = np.random.default_rng(0)
    corrections = rng.standard_normal((40, 6, 4)) * [0.1, 1, 2, 3]
    errors = rng.standard_normal((40, 6, 4)) - corrections * [5, -1, 0.3, 0.6]
    alphas = calibrate(sums_of(errors, corrections))

    def best(part):
        grid = np.linspace(0, 1, 2001)
        return grid[np.argmin([np.square(errors[part] + alpha * corrections[part]).sum() for alpha in grid])]

    energy = np.square(corrections).sum(axis=(0, 1))
    weights = energy / (energy + energy[1])
    own = np.array([best(np.s_[..., channel]) for channel in range(4)])
    assert own[:2].tolist() == [1, 0]
    np.testing.assert_allclose(alphas["global"], best(...), atol=1e-3)
    np.testing.assert_allclose(alphas["channel-shrunk"], weights * own + (1 - weights) * best(...), atol=1e-3)
    np.testing.assert_allclose(alphas["cross-fitted"], (best(np.s_[:20]) + best(np.s_[20:])) / 2, atol=1e-3)


@pytest.mark.parametrize(("early", "late", "alpha"), [(0.8, -0.5, 0), (0.9, 0.2, 0.2), (0, 0, 0)])
def test_cross_fitting_keeps_only_what_helps_the_other_half(early, late, alpha):
    errors = -np.repeat([early, late], 10)[:, None, None] * np.ones((20, 3, 2))
    assert calibrate(sums_of(errors, np.ones_like(errors)))["cross-fitted"] == pytest.approx(alpha)
    assert not calibrate(sums_of(errors, np.zeros_like(errors)))["channel-shrunk"].any()
