"""The library is not a package, so a small module with its signature stands in."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import stresscast
from stresscast import InvalidInputError
from tests.libraries.arrays import DAILY, DAYS, ORIGIN, PAIR, scores_as


class TimeFeatureEmbedding(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.embed = nn.Linear(features, 1)


class Model(nn.Module):
    """Every argument moves its forecast."""

    def __init__(self, configs):
        super().__init__()
        torch.manual_seed(0)
        self.seq_len, self.label_len, self.pred_len = configs.seq_len, configs.label_len, configs.pred_len
        self.time, self.dropout = TimeFeatureEmbedding(configs.features), nn.Dropout(0.5)
        self.across = nn.Linear(self.seq_len, self.label_len + self.pred_len)

    def forward(self, x_enc, x_mark_enc, x_dec, x_mark_dec, mask=None):
        past = self.across(self.dropout(x_enc + self.time.embed(x_mark_enc)).transpose(1, 2)).transpose(1, 2)
        return past + x_dec.cumsum(1) + self.time.embed(x_mark_dec)


def small(seq_len=20):
    return Model(SimpleNamespace(seq_len=seq_len, label_len=5, pred_len=10, features=3))


@pytest.mark.parametrize("wrap", [lambda module: module, nn.DataParallel])
def test_a_module_gets_its_lookback_the_decoders_start_and_the_calendars_marks(wrap):
    days = DAYS[ORIGIN - 20 : ORIGIN + 10]
    features = [[day.dayofweek / 6, (day.day - 1) / 30, (day.dayofyear - 1) / 365] for day in days]
    marks, twin = torch.tensor(np.array(features) - 0.5).float(), small().eval()

    @torch.no_grad()
    def by_hand(contexts, horizon):
        x, each = torch.tensor(contexts[:, -20:]).float(), marks.repeat(len(contexts), 1, 1)
        start = torch.cat([x[:, -5:], torch.zeros_like(x[:, :10])], dim=1)
        return twin(x, each[:, :20], start, each[:, 15:])[:, 5 : 5 + horizon]

    module = small()
    scores_as(wrap(module), by_hand, PAIR)
    assert module.training


def test_a_lookback_beyond_the_context_is_refused():
    with pytest.raises(InvalidInputError, match="Pass context=96"):
        stresscast.evaluate(small(seq_len=96), DAILY)


def test_the_example(run_example):
    args = SimpleNamespace(seq_len=96, label_len=48, pred_len=192, features=4)
    torch.save({name: weights * 0 for name, weights in Model(args).state_dict().items()}, "checkpoint.pth")
    report = run_example("Time-Series-Library", Model=Model, args=args, torch=torch)
    expected = stresscast.evaluate(lambda x, h: x[:, -48:].sum(axis=1, keepdims=True).repeat(h, axis=1))
    assert report.summary.mse == pytest.approx(expected.summary.mse, rel=1e-4)
