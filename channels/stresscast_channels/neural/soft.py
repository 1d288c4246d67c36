"""Soft transfer: whether a mechanism that may differ by lead beats its matched control, on a frozen iTransformer."""

from collections.abc import Iterator

import numpy as np
import torch

from stresscast_channels.measures.estimates import gain_with_interval, pooled_gain
from stresscast_channels.measures.rankings import top_sources
from stresscast_channels.measures.related import BUDGET_PERCENTS, neighbourhood_size
from stresscast_channels.measures.useful import Endpoints
from stresscast_channels.neural import soft_networks
from stresscast_channels.neural.soft_networks import SoftNetwork, UsefulSources
from stresscast_channels.neural.trainer import Trainer, initialising
from stresscast_channels.neural.transfer import block_losses
from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.study import Estimate, SoftMechanism, SoftResult
from stresscast_forecasters.trained.networks.itransformer import ITransformer

MECHANISMS: dict[SoftMechanism, type[SoftNetwork]] = {
    "horizon gate": soft_networks.HorizonGate,
    "horizon query": soft_networks.HorizonQuery,
    "grouped query": soft_networks.GroupedQuery,
    "predictive bias": soft_networks.PredictiveBias,
}
_LEADS_AT_ONCE = 8


def compare_soft(trainer: Trainer, pretrained: ITransformer, origins: Integers) -> Iterator[SoftResult]:
    """Train and test each mechanism and its control. Utility is measured at the training `origins`."""
    (lookback, horizon, _), seed = pretrained.shape, trainer.settings.seed
    useful, split = useful_sources(trainer, origins, horizon), trainer.split(horizon)
    stopping = np.arange(split.validation.start + lookback, split.validation.stop - horizon + 1)
    test = trainer.series.test_origins(horizon, trainer.settings.test_origins)
    to_beat, frozen = (block_losses(trainer, pretrained, part)[0] for part in (stopping, test))

    def trained_losses(kind: type[SoftNetwork], by_lead: bool) -> Floats:
        """The frozen network stands in for one that does not improve on it where training stops."""
        with initialising(seed):
            network = kind(pretrained, useful, by_lead=by_lead).to(trainer.device)
        trainer.fit(kind.recipe, network, split, seed)
        improves = block_losses(trainer, network, stopping)[0].sum() < to_beat.sum()
        return np.asarray(block_losses(trainer, network, test)[0] if improves else frozen)

    for name, kind in MECHANISMS.items():
        control, own = trained_losses(kind, False), trained_losses(kind, True)
        over_control, to_points = gain_with_interval(control, own, seed), float(control.sum() / frozen.sum())
        advantage = Estimate(*(to_points * end for end in (over_control.value, over_control.low, over_control.high)))
        frozen_mse = float(frozen.sum(axis=1).mean())
        yield SoftResult(name, frozen_mse, pooled_gain(frozen, own), pooled_gain(frozen, control), advantage)


def useful_sources(trainer: Trainer, origins: Integers, horizon: int) -> UsefulSources:
    """The top tenth of sources by utility at each lead, weighted by the softmax of their standardised utilities."""
    channels = np.arange(len(trainer.series.names))
    count = neighbourhood_size(len(channels), max(BUDGET_PERCENTS))
    sources, scores = [], []
    for first in range(1, horizon + 1, _LEADS_AT_ONCE):
        leads = range(first, min(first + _LEADS_AT_ONCE, horizon + 1))
        utility = Endpoints.at(trainer.series, origins, leads).utility(channels)
        sources.append(top_sources(utility, count))
        scores.append(np.take_along_axis(utility, sources[-1], axis=-1))
        trainer.tick()
    best = np.concatenate(scores)
    spread = np.maximum(best.std(axis=-1, keepdims=True, ddof=min(1, count - 1)), 1e-6)
    weights = torch.from_numpy(best / spread).softmax(-1).float()
    return UsefulSources(torch.from_numpy(np.concatenate(sources)).to(trainer.device), weights.to(trainer.device))
