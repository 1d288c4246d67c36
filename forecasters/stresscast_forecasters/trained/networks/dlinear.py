"""DLinear (Zeng et al., 2023): one linear map for the moving average and one for the remainder."""

import torch
from torch import Tensor, nn

from stresscast_forecasters.trained.configs import DLinearConfig, Shape
from stresscast_forecasters.trained.layers import Linear, moving_average
from stresscast_forecasters.trained.network import Features, Network


class DLinear(Network):
    def __init__(self, shape: Shape, config: DLinearConfig) -> None:
        super().__init__(shape)
        self.window = config.moving_average
        # The two maps side by side, so that one product serves both. Adam steps each bias, so there are still two.
        self.maps = Linear(2 * shape.lookback, shape.horizon, bias=False)
        nn.init.constant_(self.maps.weight, 1 / shape.lookback)
        bound = shape.lookback**-0.5
        self.biases = nn.Parameter(torch.empty(2, shape.horizon).uniform_(-bound, bound))

    def prepare(self, contexts: Tensor) -> Features:
        trend = moving_average(contexts, self.window)
        return (torch.cat([contexts - trend, trend], -1),)

    def forecast(self, features: Features) -> Tensor:
        return (self.maps(features[0]) + self.biases.sum(0)).mT

    def gradients(self, features: Features, targets: Features) -> tuple[Tensor, ...]:
        return self.regression_gradients(features[0], targets[0])

    @torch.inference_mode()
    def regression_gradients(self, parts: Tensor, wanted: Tensor, weights: Tensor | None = None) -> tuple[Tensor, ...]:
        """Gradients of mean(weights · (forecast - wanted)²). Autograd's bookkeeping would add a third to a step."""
        rows, share = parts.flatten(0, 1), 2 / wanted.numel()
        offsets = self.biases.sum(0)[:, None] - wanted.transpose(0, 1).flatten(1)
        errors = torch.addmm(offsets, self.maps.weight, rows.mT, beta=share, alpha=share)  # [lead, row]
        if weights is not None:
            errors.mul_(weights.transpose(0, 1).flatten(1))
        bias = errors.sum(1)
        return torch.stack([bias, bias]), torch.mm(errors, rows)
