"""Adam through torch's functional form, with state that a stack can narrow and a CUDA graph can replay.

The class `torch.optim.AdamW` runs the same fused kernel, and its bookkeeping adds 11% to 38% to a small network's fit.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class Adam:
    """Adam with torch's default constants, and decoupled weight decay if any."""

    def __init__(self, weights: Sequence[Tensor], rate: float, weight_decay: float) -> None:
        self.weights = list(weights)
        self.weight_decay = weight_decay
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]
        # Tensors, so that a replayed step sees them change.
        self.rate = torch.tensor(rate, dtype=torch.float32, device=weights[0].device)
        self.steps = [torch.zeros_like(self.rate) for _ in weights]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        """Update the weights in place, given a gradient for each."""
        adamw(
            self.weights,
            [_laid_out_like(weight, gradient) for weight, gradient in zip(self.weights, gradients, strict=True)],
            self.means,
            self.squares,
            max_exp_avg_sqs=[],
            state_steps=self.steps,
            fused=True,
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
