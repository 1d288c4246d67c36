"""Adam as a single call of torch's fused kernel.

`torch.optim` wraps the same kernel in bookkeeping that costs as much as a small network's whole update.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


class Adam:
    """Adam with torch's default constants, and decoupled weight decay if any."""

    def __init__(self, weights: Sequence[Tensor], rate: float, weight_decay: float) -> None:
        self.weights = list(weights)
        self.weight_decay = weight_decay
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]
        # Tensors, so that a replayed step sees them change.
        self.rate = torch.tensor(rate, dtype=torch.float32, device=weights[0].device)
        self.steps = torch.zeros_like(self.rate)
        self.one = torch.ones_like(self.rate)  # adding a Python number would build a tensor at each step

    def step(self, gradients: Sequence[Tensor]) -> None:
        torch._fused_adamw_(
            self.weights,
            [_laid_out_like(weight, gradient) for weight, gradient in zip(self.weights, gradients, strict=True)],
            self.means,
            self.squares,
            [],
            [self.steps.add_(self.one)] * len(self.weights),
            lr=self.rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def narrow(self, weights: Sequence[Tensor], rows: Tensor) -> None:
        """Go on with `weights`, which are these `rows` of the present ones."""
        self.weights = list(weights)
        self.means = [mean[rows] for mean in self.means]
        self.squares = [square[rows] for square in self.squares]


def _laid_out_like(weight: Tensor, gradient: Tensor) -> Tensor:
    """The kernel pairs values by their place in memory."""
    if gradient.stride() == weight.stride():
        return gradient
    if gradient.is_contiguous() and weight.is_contiguous():  # they differ only along axes of length 1
        return gradient.as_strided(weight.shape, weight.stride())
    return torch.empty_like(weight).copy_(gradient)
