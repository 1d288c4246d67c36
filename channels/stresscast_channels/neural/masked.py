"""A loss that leaves filled labels out, for any network that is trained on the mean squared error."""

import torch
from torch import Tensor

from stresscast_forecasters.trained.network import Features, Network


class MaskedNetwork(Network):
    """Trains `network` in place on a series from `with_mask`. The network itself never reads the mask."""

    is_static = False

    def __init__(self, network: Network) -> None:
        super().__init__(network.shape._replace(channels=2 * network.shape.channels))
        self.network = network

    def features(self, contexts: Tensor, marks: Tensor | None) -> Features:
        return self.network.features(contexts.chunk(2, -1)[0], marks)

    def calibrate(self, contexts: Tensor) -> None:
        self.network.calibrate(contexts.chunk(2, -1)[0])

    def prepare_targets(self, windows: Tensor) -> Features:
        return tuple(self.network.prepare_targets(half)[0] for half in windows.chunk(2, -1))

    def loss(self, features: Features, targets: Features) -> Tensor:
        labels, observed = targets
        # A mean over all cells gives each observed label one weight, however many its batch holds.
        return ((self.network.forecast(features).to(labels.dtype) - labels) * observed).square().mean()


def with_mask(series: Tensor, observed: Tensor) -> Tensor:
    """`series[..., row, channel]`, then as many channels again that hold 1 where a value was observed, else 0."""
    return torch.cat([series, observed.expand_as(series).to(series)], -1)
