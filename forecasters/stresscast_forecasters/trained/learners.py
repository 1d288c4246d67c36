"""The weights under training: those of one network, or of many stacked into one batched computation."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from stresscast_forecasters.trained.adam import Adam
from stresscast_forecasters.trained.network import Features, Network
from stresscast_forecasters.trained.recipe import Recipe
from stresscast_forecasters.trained.windows import StackedWindows, Windows


class Learner(ABC):
    """Fits that take their steps together. `fits` holds the numbers of those still present."""

    fits: list[int]

    def __init__(
        self,
        network: Network,
        weights: Iterable[Tensor],
        training: Windows | StackedWindows,
        validation: Windows | StackedWindows,
        recipe: Recipe,
    ) -> None:
        self.network = network
        self.training = training
        self.validation = validation
        self.recipe = recipe
        self.adam = Adam([one for one in weights if one.requires_grad], recipe.learning_rate, recipe.weight_decay)
        self.device = self.adam.rate.device
        self.part_size = network.windows_at_once if self.device.type == "cpu" else None

    def step(self, index: Tensor) -> None:
        """One optimiser step on the training windows at `index`."""
        gradients = self.gradients(*self.training.take(index))
        if (most := self.recipe.max_gradient_norm) is not None:
            factor = (most / (nn.utils.get_total_norm(gradients) + 1e-6)).clamp(max=1)
            gradients = tuple(gradient * factor for gradient in gradients)
        self.adam.step(gradients)

    def gradients(self, features: Features, targets: Features) -> tuple[Tensor, ...]:
        short = self.recipe.precision == "bfloat16"
        with torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False) if short else nullcontext():
            losses = self.losses(features, targets)
        return torch.autograd.grad(losses, self.adam.weights, torch.ones_like(losses), materialize_grads=True)

    @torch.no_grad()
    def validate(self) -> list[float]:
        """Each fit's loss over all its validation windows."""
        self.network.eval()
        size = self.part_size or 2 * self.recipe.batch_size
        batches = torch.split(torch.arange(self.validation.count, device=self.device), size)
        totals = torch.stack([self.losses(*self.validation.take(index)) * len(index) for index in batches])
        return (totals.double().sum(0) / self.validation.count).reshape(-1).tolist()

    @abstractmethod
    def losses(self, features: Features, targets: Features) -> Tensor:
        """The loss of each fit."""

    @abstractmethod
    def remember(self, fits: Sequence[int]) -> None:
        """Record the present weights of these fits as their best."""

    @abstractmethod
    def narrow(self, fits: Sequence[int]) -> bool:
        """Drop all other fits if that is worth its cost, and say whether it was."""

    @abstractmethod
    def finish(self) -> None:
        """Give each network its best weights."""


class Single(Learner):
    """One network, trained in place."""

    def __init__(self, network: Network, training: Windows, validation: Windows, recipe: Recipe) -> None:
        super().__init__(network, network.parameters(), training, validation, recipe)
        self.fits = [0]
        self.state = list(network.state_dict().values())
        self.best = [tensor.clone() for tensor in self.state]

    def losses(self, features: Features, targets: Features) -> Tensor:
        return self.network.loss(features, targets)

    def gradients(self, features: Features, targets: Features) -> tuple[Tensor, ...]:
        closed = self.network.gradients(features, targets)
        # A closed form covers all that the network normally trains, so it is no use if the caller froze a part.
        if closed and len(closed) == len(self.adam.weights):
            return closed
        if self.part_size:
            return self._gradients_in_parts(features, targets, self.part_size)
        return super().gradients(features, targets)

    def _gradients_in_parts(self, features: Features, targets: Features, size: int) -> tuple[Tensor, ...]:
        count, totals = len(targets[0]), tuple(torch.zeros_like(weight) for weight in self.adam.weights)
        for start in range(0, count, size):
            part = [tuple(one[start : start + size] for one in whole) for whole in (features, targets)]
            for total, gradient in zip(totals, super().gradients(*part), strict=True):
                total.add_(gradient, alpha=min(size, count - start) / count)
        return totals

    def remember(self, fits: Sequence[int]) -> None:
        for best, tensor in zip(self.best, self.state, strict=True):
            best.copy_(tensor)

    def narrow(self, fits: Sequence[int]) -> bool:
        return False

    def finish(self) -> None:
        for best, tensor in zip(self.best, self.state, strict=True):
            tensor.copy_(best)


class _Loss(nn.Module):
    """Makes a network's loss the forward pass, which is all that `functional_call` can call."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Features, targets: Features) -> Tensor:
        return self.network.loss(features, targets)


class Stack(Learner):
    """Networks of one architecture and training seed, with every weight stacked along a new first axis.

    Adam acts on each value alone, so one optimiser over the stack is each fit's own. Equal seeds draw equal
    shuffles and dropout masks, so the stack draws them once. A fit is thus the same with any companions.
    """

    # Narrowing costs a few steps, so finished fits ride along until they are this share of the stack.
    IDLE_SHARE = 0.2

    def __init__(
        self, networks: Sequence[Network], training: StackedWindows, validation: StackedWindows, recipe: Recipe
    ) -> None:
        self.fits = list(range(len(networks)))
        self.loss = _Loss(networks[0])
        self.windows = training, validation
        # A batched product gives a linear map's gradient as [input, output]; keeping it so saves a copy each step.
        self.transposed = {f"{name}.weight" for name, part in self.loss.named_modules() if isinstance(part, nn.Linear)}
        self.own = [self._flip(_Loss(network).state_dict()) for network in networks]
        trainable = {name for name, weight in self.loss.named_parameters() if weight.requires_grad}
        self.state = {
            name: torch.stack([own[name] for own in self.own]).requires_grad_(name in trainable) for name in self.own[0]
        }
        self.best = {name: tensor.detach().clone() for name, tensor in self.state.items()}
        super().__init__(networks[0], self.state.values(), training, validation, recipe)

    def _flip(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: tensor.mT if name in self.transposed else tensor for name, tensor in state.items()}

    def losses(self, features: Features, targets: Features) -> Tensor:
        def loss(state: dict[str, Tensor], features: Features, targets: Features) -> Tensor:
            value: Tensor = torch.func.functional_call(self.loss, state, (features, targets), tie_weights=False)
            return value

        losses: Tensor = torch.vmap(loss, randomness="same")(self._flip(self.state), features, targets)
        return losses

    def _rows(self, fits: Sequence[int]) -> Tensor:
        return torch.tensor([self.fits.index(fit) for fit in fits], device=self.device)

    @torch.no_grad()
    def remember(self, fits: Sequence[int]) -> None:
        rows, numbers = self._rows(fits), torch.tensor(fits, device=self.device)
        for name, tensor in self.state.items():
            self.best[name].index_copy_(0, numbers, tensor.index_select(0, rows))

    @torch.no_grad()
    def narrow(self, fits: Sequence[int]) -> bool:
        if len(fits) > (1 - self.IDLE_SHARE) * len(self.fits):
            return False
        rows = self._rows(fits)
        self.fits = list(fits)
        self.state = {name: tensor[rows].requires_grad_(tensor.requires_grad) for name, tensor in self.state.items()}
        self.adam.narrow([tensor for tensor in self.state.values() if tensor.requires_grad], rows)
        for windows in self.windows:
            windows.keep_fits(rows)
        return True

    def finish(self) -> None:
        for fit, own in enumerate(self.own):
            for name, tensor in own.items():
                tensor.copy_(self.best[name][fit])
