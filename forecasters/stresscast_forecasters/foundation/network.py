"""What frozen forecasting and adaptation need from a network."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from stresscast_domain.forecast import DECILES

MEAN_ROW = 0
MEDIAN_ROW = 1 + DECILES.index(0.5)

# A checkpoint's config.json.
Configuration = Mapping[str, Any]


class FoundationNetwork(nn.Module, ABC):
    """Contexts and futures are float64 `[context, channel, step]`, and are standardised before they are rounded."""

    levels: ClassVar[tuple[float, ...]] = ()
    horizons_are_prefixes: ClassVar[bool]
    # Series in one pass on a CPU: enough to keep the matrix products busy, few enough to stay in cache.
    batch_series: ClassVar[int]
    # The same while training, where every layer's outputs are kept.
    training_series: ClassVar[int] = 16
    # (pattern, replacement) pairs that turn the checkpoint's tensor names into ours, applied in order.
    renames: ClassVar[tuple[tuple[str, str], ...]]
    # (key, value) pairs of the configuration that this code has built in, and that no tensor's shape would reveal.
    assumes: ClassVar[tuple[tuple[str, object], ...]] = ()
    # Matches the whole name of each module that takes a LoRA adapter. None for a network that is trained directly.
    adapter_targets: ClassVar[str | None] = None

    def __init__(self, configuration: Configuration) -> None:
        super().__init__()
        for key, value in self.assumes:
            if configuration.get(key, value) != value:
                raise ValueError(f"{key} must be {value!r}, not {configuration[key]!r}")

    def translate(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """The checkpoint's tensors as this network's state."""
        for pattern, replacement in self.renames:
            tensors = {re.sub(pattern, replacement, name): tensor for name, tensor in tensors.items()}
        return tensors

    def simplify(self) -> None:
        """Make use of what pretraining left in the layers that adaptation does not touch."""

    def freeze(self) -> None:
        """Precompute whatever fixed weights allow. The network is not trained afterwards."""

    def fixed_in_adaptation(self) -> list[nn.Module]:
        """The pretrained modules that adaptation leaves alone."""
        return [self]

    @abstractmethod
    def forecast(self, contexts: Tensor, horizon: int) -> Tensor:
        """`[context, channel, row, lead]`: the mean, then the quantile at each of `levels`."""

    def examples(self, contexts: Tensor, futures: Tensor) -> tuple[Tensor, Tensor]:
        """The arguments of `loss`, a row for each window. Work that training cannot change belongs here."""
        return contexts, futures

    @abstractmethod
    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """The mean training loss of some rows of `examples`."""


def with_average(deciles: Tensor) -> Tensor:
    """Put the average of `deciles[..., level, lead]` before them, as the mean of a network that predicts none."""
    return torch.cat([deciles.mean(-2, keepdim=True), deciles], dim=-2)
