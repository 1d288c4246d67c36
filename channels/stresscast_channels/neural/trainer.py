"""Trains and runs networks on one series."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor

from stresscast_channels.data.series import SplitSeries
from stresscast_channels.measures.predictors import windows_per_call
from stresscast_channels.neural.masked import MaskedNetwork, with_mask
from stresscast_channels.neural.memory import require_room, too_large
from stresscast_channels.neural.recipes import recipe_for
from stresscast_domain.arrays import Integers
from stresscast_domain.study_fit import stopping_rows
from stresscast_domain.study_settings import StudySettings
from stresscast_forecasters.trained.configs import Shape
from stresscast_forecasters.trained.devices import best_device, seeded
from stresscast_forecasters.trained.network import Network
from stresscast_forecasters.trained.recipe import Split
from stresscast_forecasters.trained.training import fit


def initialising(seed: int) -> AbstractContextManager[None]:
    """Seed the drawing of new weights. That is on the CPU, so a seed gives the same start on every device."""
    return seeded(seed, torch.device("cpu"))


class Trainer:
    """Holds a study's series on the device. It calls `tick` after every epoch."""

    def __init__(self, series: SplitSeries, settings: StudySettings, tick: Callable[[], None]) -> None:
        self.series, self.settings, self.tick = series, settings, tick
        self.device = best_device()
        self.values = torch.from_numpy(series.values.astype(np.float32)).to(self.device)
        self._scored = torch.from_numpy(~series.filled).to(self.device)

    def split(self, horizon: int) -> Split:
        """The rows that a reference network learns from, and those that choose its epoch."""
        end, lookback = self.series.training_end, self.settings.lookback
        if self.settings.stop_on == "validation":
            return Split.at(end, self.series.test_start - end, lookback)
        held = stopping_rows(horizon, end)
        return Split.at(end - held, held, lookback)

    def fit(self, training: str, network: Network, split: Split, seed: int, channels: Integers | None = None) -> None:
        """Train in place by the recipe named `training`, on no filled label and no row past the split's end."""
        cells = slice(split.validation.stop), slice(None) if channels is None else channels.tolist()
        seen, observed = self.values[cells], self._scored[cells]
        lookback, horizon, _ = network.shape
        recipe = recipe_for(training, self.settings, network.shape.channels)
        if self.device.type == "cpu":
            require_room(training, network, seen[None, :lookback].clone(), recipe.batch_size)
        try:
            if not observed.all():
                network, seen = MaskedNetwork(network), with_mask(seen, observed)
            network.to(self.device)
            fit(
                network,
                seen,
                split,
                recipe,
                lookback=lookback,
                horizon=horizon,
                seed=seed,
                on_epoch=lambda _: self.tick(),
            )
        except torch.OutOfMemoryError as error:
            raise too_large(training, recipe.batch_size, "the GPU's free memory") from error

    def windows(self, origins: Integers, shape: Shape) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Batches of contexts `[window, step, channel]`, their futures, and which of those are scored."""
        steps = torch.arange(-shape.lookback, shape.horizon, device=self.device)
        for batch in torch.from_numpy(origins).to(self.device).split(windows_per_call(*shape)):  # type: ignore[no-untyped-call]
            windows = self.values[batch[:, None] + steps]
            yield (
                windows[:, : shape.lookback],
                windows[:, shape.lookback :],
                self._scored[batch[:, None] + steps[shape.lookback :]],
            )
