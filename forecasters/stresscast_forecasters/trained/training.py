"""Training from scratch: shuffled epochs, early stopping and the best weights, for one fit or many at once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor, nn

from stresscast_domain.errors import ForecastFailedError
from stresscast_forecasters.trained.configs import Shape
from stresscast_forecasters.trained.devices import Replayed, arithmetic, avoid_triton, seeded, usable_precision
from stresscast_forecasters.trained.learners import Learner, Single, Stack
from stresscast_forecasters.trained.network import AnyModule, Network
from stresscast_forecasters.trained.recipe import Recipe, Split
from stresscast_forecasters.trained.windows import StackedWindows, Windows, sliding


@dataclass
class Progress:
    """One fit's validation losses, epoch by epoch."""

    losses: list[float] = field(default_factory=list)
    best_loss: float = math.inf
    best_epoch: int = 0  # counted from 1

    def record(self, loss: float) -> bool:
        """Whether this epoch is the best so far. A tie counts, and a loss that is not finite never does."""
        self.losses.append(loss)
        if improved := math.isfinite(loss) and loss <= self.best_loss:
            self.best_loss, self.best_epoch = loss, len(self.losses)
        return improved

    @property
    def stale_epochs(self) -> int:
        """How many epochs have passed since the best."""
        return len(self.losses) - self.best_epoch


# Called with a fit's progress after each of its epochs.
OnEpoch = Callable[[Progress], None]


def fit(
    module: nn.Module,
    series: Tensor,
    split: Split,
    recipe: Recipe,
    *,
    lookback: int,
    horizon: int,
    seed: int,
    marks: Tensor | None = None,
    on_epoch: OnEpoch | None = None,
) -> Progress:
    """Train `module` in place on the scaled `series[row, channel]`, and leave it evaluating with its best weights.

    The module maps `[batch, lookback, channel]` to `[batch, horizon, channel]`, and lies on the series' device.
    If `marks[row, 4]` are given, it also receives those of each whole window. Only parameters that require
    a gradient are trained. `seed` decides the shuffles and the dropout.
    """
    shape = Shape(lookback, horizon, series.shape[1])
    network = module if isinstance(module, Network) else AnyModule(shape, module)
    if network.shape != shape:
        raise ValueError(f"The network was built for {network.shape}, not {shape}.")
    return fit_together([network], series[None], split, recipe, seed=seed, marks=marks, on_epoch=on_epoch)[0]


def fit_together(
    networks: Sequence[Network],
    series: Tensor,
    split: Split,
    recipe: Recipe,
    *,
    seed: int,
    marks: Tensor | None = None,
    on_epoch: OnEpoch | None = None,
) -> list[Progress]:
    """Train networks of one architecture, each on its own of `series[fit, row, channel]`, as `fit` would."""
    if len(networks) > 1 and recipe.max_gradient_norm is not None:
        raise ValueError("Gradient clipping would couple the fits of a stack. Train them one at a time.")
    avoid_triton()
    recipe = replace(recipe, precision=usable_precision(recipe.precision, series.device))
    if stages := [stage for network in networks if (stage := network.pretraining(recipe))]:
        parts = [part.requires_grad_() for part, _ in stages]
        fit_together(parts, series, split, stages[0][1], seed=seed, marks=marks)
        for part in parts:
            part.requires_grad_(False)
    for network, own in zip(networks, series, strict=True):
        network.calibrate(sliding(own, split.training, network.shape)[:, : network.shape.lookback])

    learner = _learner(networks, series, split, recipe, marks)
    with seeded(seed, series.device), arithmetic(recipe.precision), torch.enable_grad():
        progress = _run_epochs(learner, recipe, seed, on_epoch)
    if not all(one.best_epoch for one in progress):
        raise ForecastFailedError("Training diverged: no epoch had a finite validation loss. Lower learning_rate.")
    learner.finish()
    for network in networks:
        network.eval()
    return progress


def _learner(
    networks: Sequence[Network], series: Tensor, split: Split, recipe: Recipe, marks: Tensor | None
) -> Learner:
    def windows(rows: range) -> list[Windows]:
        return [Windows(network, own, rows, marks) for network, own in zip(networks, series, strict=True)]

    if len(networks) == 1:
        return Single(networks[0], windows(split.training)[0], windows(split.validation)[0], recipe)
    return Stack(networks, StackedWindows(windows(split.training)), StackedWindows(windows(split.validation)), recipe)


def _stepper(learner: Learner) -> Callable[[Tensor], None]:
    replay = learner.recipe.replay and learner.device.type == "cuda" and learner.network.is_static
    return Replayed(learner.step) if replay else learner.step


def _run_epochs(learner: Learner, recipe: Recipe, seed: int, on_epoch: OnEpoch | None) -> list[Progress]:
    progress = [Progress() for _ in learner.fits]
    running = list(learner.fits)
    # Apart from dropout's generator, so that a seed shuffles alike on every device.
    shuffler = torch.Generator().manual_seed(seed)
    step, multiple = _stepper(learner), 1.0
    for epoch in range(recipe.epochs):
        learner.network.train()
        order = torch.randperm(learner.training.count, generator=shuffler).to(learner.device)
        batches = torch.split(order, recipe.batch_size)[: recipe.max_batches]
        for number, index in enumerate(batches):
            if (wanted := recipe.schedule(epoch + number / len(batches))) != multiple:
                multiple = wanted
                learner.adam.rate.fill_(recipe.learning_rate * multiple)
            step(index)

        losses = dict(zip(learner.fits, learner.validate(), strict=True))
        if improved := [fit for fit in running if progress[fit].record(losses[fit])]:
            learner.remember(improved)
        if on_epoch is not None:
            for fit in running:
                on_epoch(progress[fit])
        running = [fit for fit in running if progress[fit].stale_epochs < recipe.patience]
        if not running:
            break
        if epoch + 2 < recipe.epochs and learner.narrow(running):
            step = _stepper(learner)
    return progress
