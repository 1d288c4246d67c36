"""Transfer: whether the ridge's sources make a better topology for iTransformer's last block."""

import copy
from typing import Literal

import numpy as np
import torch

from stresscast_channels.measures.estimates import gain_with_interval, time_blocks
from stresscast_channels.measures.rankings import borda_consensus, top_sources
from stresscast_channels.neural.trainer import Trainer
from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.study import MaskResult, Transfer
from stresscast_forecasters.trained.network import Network
from stresscast_forecasters.trained.networks.itransformer import ITransformer

_LATENT_WINDOWS = 512


def compare_masks(trainer: Trainer, pretrained: ITransformer, utility: Floats, budget: int, index: int) -> Transfer:
    """Fine-tune and test under each mask. `utility[horizon, channel, source]` has the network's horizon at `index`."""
    sources: dict[Literal["dense", "shared", "adaptive"], Integers | None] = {
        "dense": None,
        "shared": borda_consensus(utility, budget),
        "adaptive": top_sources(utility[index], budget),
    }
    test = trainer.series.test_origins(pretrained.shape.horizon, trainer.settings.test_origins)
    losses: dict[Literal["pretrained", "dense", "shared", "adaptive"], Floats] = {
        "pretrained": block_losses(trainer, pretrained, test)
    }
    for mask, chosen in sources.items():
        losses[mask] = block_losses(trainer, fine_tune(trainer, pretrained, chosen), test)
    seed = trainer.settings.seed
    return Transfer(
        tuple(MaskResult(mask, *values.sum(axis=2).mean(axis=1).tolist()) for mask, values in losses.items()),
        adaptive_gain=gain_with_interval(losses["shared"][0], losses["adaptive"][0], seed),
        endpoint_gain=gain_with_interval(losses["shared"][2], losses["adaptive"][2], seed),
        adaptive_over_dense=gain_with_interval(losses["dense"][0], losses["adaptive"][0], seed),
    )


def fine_tune(trainer: Trainer, pretrained: ITransformer, sources: Integers | None) -> ITransformer:
    """A copy whose last block and head are trained on, with each channel reading itself and `sources[channel]`."""
    network = copy.deepcopy(pretrained).requires_grad_(False)
    for part in (network.blocks[-1], network.norm, network.head):
        part.requires_grad_(True)
    if sources is not None:
        mask = np.eye(len(sources), dtype=bool)
        np.put_along_axis(mask, sources, True, axis=1)
        network.channel_mask = torch.from_numpy(mask)
    trainer.fit("transfer", network, trainer.split(network.shape.horizon), trainer.settings.seed)
    return network


@torch.no_grad()
def block_losses(trainer: Trainer, network: Network, origins: Integers) -> Floats:
    """The losses at these origins, `[(MSE, MAE, endpoint MSE), channel, block of time]`."""
    batches = []
    for contexts, futures, scored in trainer.windows(origins, network.shape):
        errors = (network(contexts) - futures).double() * scored
        batches.append(torch.stack([errors.square().mean(1), errors.abs().mean(1), errors[:, -1].square()]))
    share = trainer.series.scored_share(origins, network.shape.horizon)
    shares = np.stack([share.mean(axis=0), share.mean(axis=0), share[-1]])[..., None]
    return time_blocks(torch.cat(batches, 1).mT.cpu().numpy() / shares)


@torch.no_grad()
def latent_dependency(trainer: Trainer, network: ITransformer) -> Floats:
    """`[channel, channel]`: the mean absolute cosine between final tokens, over training windows."""
    shape = network.shape
    origins = trainer.series.training_origins(shape.lookback, shape.horizon, _LATENT_WINDOWS)
    total = torch.zeros(shape.channels, shape.channels, dtype=torch.float64, device=trainer.device)
    for contexts, *_ in trainer.windows(origins, shape):
        tokens = torch.nn.functional.normalize(network.encode(network.features(contexts, None)), dim=-1)
        total += (tokens @ tokens.mT).abs().sum(0)
    return np.asarray((total / len(origins)).cpu())
