"""The torch models of Darts and GluonTS, which need Lightning."""

from pathlib import Path

import numpy as np
import pytest
import torch
from darts.models import DLinearModel, GlobalNaiveSeasonal, NaiveDrift, NaiveEnsembleModel, NaiveSeasonal
from gluonts.dataset.common import ListDataset
from gluonts.torch import DeepAREstimator, SimpleFeedForwardEstimator, TemporalFusionTransformerEstimator
from gluonts.torch.model.i_transformer import ITransformerEstimator

import stresscast
from stresscast import Forecast
from tests.libraries.arrays import CONTEXT_DAYS, DAILY, DAYS, PAIR, base_histories, scores_as
from tests.libraries.test_darts import as_series
from tests.libraries.test_gluonts import from_contexts

BRIEFLY = {"num_batches_per_epoch": 2, "trainer_kwargs": {"max_epochs": 1}}


def test_a_darts_network_is_fitted_once_or_used_as_fitted(capfd):
    def build():
        return DLinearModel(14, 4, kernel_size=3, n_epochs=1, random_state=1)

    unfitted = stresscast.evaluate(build(), PAIR)
    assert not list(Path().iterdir()) and capfd.readouterr() == ("", "")
    model = build().fit(as_series(base_histories(PAIR).astype(np.float32), DAYS))
    report = scores_as(model, lambda contexts, h: model.predict(h, as_series(contexts.astype(np.float32))), PAIR)
    assert report.figures == unfitted.figures
    assert (unfitted.about["protocol"], report.about["protocol"]) == ("trained", "frozen")


def test_a_darts_network_in_double_precision_gets_doubles():
    model = DLinearModel(14, 8, kernel_size=3, n_epochs=1).fit(as_series(base_histories(), DAYS))
    scores_as(model, lambda contexts, horizon: model.predict(horizon, as_series(contexts)))


def test_a_darts_model_that_learns_nothing_is_not_called_trained():
    report = scores_as(GlobalNaiveSeasonal(1, 1), lambda x, h: x[:, -1:].astype(np.float32).repeat(h, axis=1))
    assert report.about["protocol"] == "frozen"


def test_a_darts_ensemble_is_local_or_keeps_its_members_networks():
    local = NaiveEnsembleModel([NaiveDrift(), NaiveSeasonal(7)])
    scores_as(local, lambda x, h: [local.untrained_model().fit(one).predict(h) for one in as_series(x)])
    members = [DLinearModel(14, 8, kernel_size=size, n_epochs=1) for size in (3, 5)]
    fitted = NaiveEnsembleModel(members).fit(as_series(base_histories(), DAYS))
    scores_as(fitted, lambda contexts, horizon: fitted.predict(horizon, as_series(contexts)))


def trained(estimator):
    np.random.seed(0)  # noqa: NPY002
    torch.manual_seed(0)
    return estimator.train(ListDataset([{"start": DAYS[0], "target": one} for one in base_histories()[..., 0]], "D"))


@pytest.mark.parametrize(
    "estimator", [DeepAREstimator("D", 8, lags_seq=[1, 7], **BRIEFLY), SimpleFeedForwardEstimator(8, 16, **BRIEFLY)]
)
def test_a_gluonts_estimator_is_trained_once_and_leaves_no_files(estimator, capfd):
    report = stresscast.evaluate(estimator, DAILY)
    assert not list(Path().iterdir()) and capfd.readouterr() == ("", "")
    predictor = trained(estimator)

    def seeded(contexts, horizon):
        torch.manual_seed(0)
        return from_contexts(predictor)(contexts, horizon)

    as_fitted = scores_as(predictor, seeded)
    assert report.figures == as_fitted.figures and as_fitted.about["protocol"] == "frozen"


def test_a_gluonts_model_of_quantiles_gives_its_own_and_its_median():
    predictor = trained(TemporalFusionTransformerEstimator("D", 8, quantiles=[0.25, 0.5, 0.75], **BRIEFLY))

    def by_hand(contexts, horizon):
        made = list(predictor.predict(ListDataset([{"start": CONTEXT_DAYS[0], "target": x} for x in contexts], "D")))
        return Forecast(None, {level: np.stack([one.quantile(level) for one in made]) for level in (0.25, 0.5, 0.75)})

    assert scores_as(predictor, by_hand).about["point"] == "median"


def test_a_gluonts_itransformer_gets_channels_together():
    def dataset(values):
        return ListDataset([{"start": DAYS[0], "target": one.T} for one in values], "D", one_dim_target=False)

    estimator = ITransformerEstimator(8, 16, **BRIEFLY)
    np.random.seed(0)  # noqa: NPY002
    torch.manual_seed(0)
    predictor = estimator.train(dataset(base_histories(PAIR)))

    def means(contexts, horizon):
        torch.manual_seed(0)
        return np.stack([one.mean for one in predictor.predict(dataset(contexts))])

    expected = stresscast.evaluate(means, PAIR, longest_only=True).summary.mse
    assert stresscast.evaluate(estimator, PAIR).summary.mse == expected
