import numpy as np
import pytest

torch = pytest.importorskip("torch")

from stresscast_channels import run_study  # noqa: E402
from stresscast_channels.neural.soft import MECHANISMS, useful_sources  # noqa: E402
from stresscast_channels.neural.soft_networks import HorizonGate, HorizonQuery, UsefulSources  # noqa: E402
from stresscast_channels.neural.trainer import Trainer  # noqa: E402
from stresscast_figures.documents import study_html  # noqa: E402
from stresscast_forecasters.trained.configs import ITransformerConfig, Shape  # noqa: E402
from stresscast_forecasters.trained.networks.itransformer import ITransformer  # noqa: E402
from tests.channels.samples import QUICK, TINY_NETWORKS, coupled, prepared  # noqa: E402


@pytest.fixture
def parts():
    torch.manual_seed(0)
    pretrained = ITransformer(Shape(16, 8, 4), ITransformerConfig(width=16, feedforward=16, heads=2, layers=2)).eval()
    sources = (torch.arange(4)[:, None] + torch.stack([torch.randperm(3)[:2] + 1 for _ in range(8)])[:, None]) % 4
    return pretrained, UsefulSources(sources, torch.rand(8, 4, 2).softmax(-1)), torch.randn(3, 16, 4)


@pytest.mark.parametrize("kind", MECHANISMS.values())
def test_a_mechanism_and_its_control_start_alike_and_near_the_frozen_forecast(kind, parts):
    pretrained, useful, contexts = parts
    networks = []
    for by_lead in (False, True):
        torch.manual_seed(1)
        networks.append(kind(pretrained, useful, by_lead=by_lead).train())
    control, own = (network(contexts) for network in networks)
    torch.testing.assert_close(own, control)
    torch.testing.assert_close(own, pretrained(contexts), atol=0.05, rtol=0)
    sizes = [sum(weight.numel() for weight in one.parameters() if weight.requires_grad) for one in networks]
    assert sizes[1] - sizes[0] == {"HorizonGate": 21, "HorizonQuery": 256, "GroupedQuery": 24}.get(kind.__name__, 3)


@pytest.mark.parametrize("kind", [HorizonGate, HorizonQuery])
@torch.no_grad()
def test_a_correction_equals_its_definition_on_whole_tokens(kind, parts):
    pretrained, useful, contexts = parts
    network = kind(pretrained, useful, by_lead=True)
    for weight in network.parameters(recurse=False):
        weight.normal_(std=0.2)
    features = pretrained.features(contexts, None)
    added = (network(contexts) - pretrained(contexts)) / features[2].mT
    tokens = pretrained.encode(features)[0]
    for lead, channel in [(0, 0), (5, 2), (7, 3)]:
        own, others = tokens[channel], tokens[torch.arange(4) != channel]
        if kind is HorizonGate:
            cosines, nearest = torch.cosine_similarity(others, own[None]).topk(2)
            by_utility = useful.weights[lead, channel] @ tokens[useful.sources[lead, channel]]
            three = torch.stack([others.mean(0), cosines.softmax(0) @ others[nearest], by_utility])
            mixture = (10 * network.gate[lead]).softmax(0) @ three
        else:
            query = network.query(own) + 2.5 * network.offsets[:, lead]
            mixture = (network.key(others) @ query / 32**0.5).softmax(0) @ others
        expected = (mixture - own) @ network.basis @ network.coefficients[:, lead]
        assert float(added[0, lead, channel]) == pytest.approx(float(expected), abs=1e-4)


def test_the_useful_source_is_the_driver_with_most_of_the_weight():
    series, settings = prepared(coupled())
    sources, weights = useful_sources(Trainer(series, settings, lambda: None), np.arange(16, 620), 2)
    assert sources[1, :, 0].tolist() == [4, 0, 1, 2, 3]
    np.testing.assert_allclose(weights[..., 0].cpu(), 1 / (1 + np.exp(-(2**0.5))), rtol=1e-5)


def test_a_study_reports_each_mechanism_against_its_control():
    values = coupled(500, 3)
    filled = np.random.default_rng(0).random(values.shape) < 0.02
    settings = QUICK | {"horizons": [3], "models": [], "soft": True, "recipes": TINY_NETWORKS}
    study = run_study(values, None, settings, filled=filled)
    results = study.horizons[0].soft
    assert [one.mechanism for one in results] == list(MECHANISMS) and any(one.gain for one in results)
    assert all(one.advantage.value == pytest.approx(one.gain - one.control_gain, abs=1e-9) for one in results)
    assert "for the predictive bias" in repr(study) and "Predictive bias" in study_html(study)
