import numpy as np
import pytest
import torch

from stresscast_domain.errors import InvalidInputError
from stresscast_forecasters.trained.configs import Shape
from stresscast_forecasters.trained.networks.fan import strongest_frequencies
from stresscast_forecasters.trained.roster import ARCHITECTURES
from tests.trained.tiny import NAMES, network, noise

# The originals' parameter counts at context 512, horizon 192 and one channel, and how many of those they never use.
PUBLISHED_COUNTS = {
    "timekan": (101_991, 64),
    "timemixer": (1_654_119, 64),
    "paifilter": (181_186, 0),
    "texfilter": (1_155_266, 262_656),
    "timesnet": (1_199_967_937, 0),
    "segrnn": (1_603_330, 0),
    "tsmixer": (1_152_194, 0),
    "dlinear": (196_992, 0),
    "nonstationary-transformer": (10_621_057, 0),
    "itransformer": (5_096_128, 0),
    "patchtst": (15_758_016, 0),
    "autoformer": (10_505_217, 0),
    "koopa": (152_448, 0),
    "san-dlinear": (838_066, 0),
    "fan-dlinear": (328_450, 2),
}
MIX_CHANNELS = {"texfilter", "timesnet", "tsmixer", "nonstationary-transformer", "itransformer", "autoformer", "koopa"}


@pytest.mark.parametrize("name", NAMES)
def test_parameter_count(name):
    architecture = ARCHITECTURES[name]
    with torch.device("meta"):
        model = architecture.build(Shape(512, 192, 1), architecture.published)
    published, unused = PUBLISHED_COUNTS[name]
    assert sum(parameter.numel() for parameter in model.parameters()) == published - unused


@pytest.mark.parametrize("name", NAMES)
def test_a_forecast_ignores_the_rest_of_its_batch(name):
    model, contexts = network(name, channels=2).eval(), noise(5, 32, 2).cumsum(1)
    torch.testing.assert_close(model(contexts), torch.cat([model(one) for one in contexts.split(1)]))


@pytest.mark.parametrize(
    ("name", "settings"), [*((name, {}) for name in NAMES), ("timemixer", {"cross_channel": True})]
)
def test_channels_meet_only_where_the_architecture_mixes_them(name, settings):
    model, contexts = network(name, channels=3, **settings).eval(), noise(2, 32, 3).requires_grad_()
    forecast = model(contexts)
    mixes = forecast.requires_grad and torch.autograd.grad(forecast[..., 0].sum(), contexts)[0][..., 1:].any()
    assert bool(mixes) == (name in MIX_CHANNELS or bool(settings))


@pytest.mark.parametrize("name", NAMES)
def test_marks_reach_just_the_five_that_take_them(name):
    model, contexts = network(name, channels=2).eval(), noise(3, 32, 2)
    changed = not torch.equal(model(contexts), model(contexts, noise(3, 40, 4)))
    assert changed == (name in {"timemixer", "timesnet", "nonstationary-transformer", "itransformer", "autoformer"})


def test_timemixer_gives_each_window_its_own_marks():
    model, contexts, marks = network("timemixer", channels=2).eval(), noise(3, 32, 2), noise(3, 40, 4)
    torch.testing.assert_close(model(contexts, marks)[1:2], model(contexts[1:2], marks[1:2]))


def test_itransformer_mask_blocks_sources():
    model, contexts = network("itransformer", channels=3, layers=1).eval(), noise(2, 32, 3).requires_grad_()
    model.channel_mask = torch.tensor([[True, False, True], [False, True, False], [True, True, True]])
    reach = [torch.autograd.grad(model(contexts)[..., target].sum(), contexts)[0].any((0, 1)) for target in range(3)]
    assert torch.equal(torch.stack(reach), model.channel_mask)


def test_koopa_saves_its_steady_frequencies_with_its_weights():
    model, steps = network("koopa"), torch.arange(32.0)
    wave = sum(torch.sin(2 * torch.pi * frequency * steps / 32) for frequency in (2, 5, 11))
    model.calibrate(wave[None, :, None] + 0.1 * noise(10, 32, 1))
    assert (model.state_dict()["varying"] == 0).nonzero().flatten().tolist() == [2, 5, 11]


def test_fan_keeps_the_strongest_frequencies():
    strong, weak = (size * torch.cos(torch.arange(33.0) * 2 * torch.pi * k / 33) for size, k in ((2, 3), (1, 7)))
    torch.testing.assert_close(strongest_frequencies(strong + weak, 1), strong)


def test_san_completes_a_short_last_slice_with_earlier_steps():
    windows = noise(2, 32 + 9, 1)
    (targets,) = network("san-dlinear", horizon=9).statistics.prepare_targets(windows)
    slices = np.stack([windows[:, 32:40], windows[:, 33:41]], 1)
    np.testing.assert_allclose(targets, np.concatenate([slices.mean(2), slices.std(2, ddof=1)], 1))


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("dlinear", {"moving_average": 24}, "must be odd"),
        ("autoformer", {"overlap": 33}, "overlap must be at most"),
        ("itransformer", {"heads": 3}, "multiple of heads"),
        ("patchtst", {"patch": 33}, "patch must be at most"),
        ("segrnn", {"width": 7}, "must be even"),
        ("timemixer", {"halvings": 6}, "cannot be halved"),
        ("timekan", {"lookback": 34}, "does not halve"),
        ("timesnet", {"periods": 21}, "at most 20"),
        ("koopa", {"horizon": 32}, "shorter than its context"),
        ("san-dlinear", {"period": 5}, "divide 32"),
    ],
)
def test_sizes_that_do_not_fit_are_refused(name, settings, message):
    with pytest.raises(InvalidInputError, match=message):
        network(name, **settings)(noise(1, 32, 1))
