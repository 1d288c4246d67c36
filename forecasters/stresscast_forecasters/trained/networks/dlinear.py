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

    def regression_gradients(self, parts: Tensor, wanted: Tensor, scale: Tensor | None = None) -> tuple[Tensor, ...]:
        """Gradients of mean((scale · forecast - wanted)²). Autograd's bookkeeping would add a third to a step."""
        rows = parts.flatten(0, 1)
        errors = torch.mm(rows, self.maps.weight.detach().mT).add_(self.biases.detach().sum(0))
        if scale is None:
            errors.sub_(wanted.mT.flatten(0, 1))
        else:
            scale = scale.mT.flatten(0, 1)
            errors.mul_(scale).sub_(wanted.mT.flatten(0, 1)).mul_(scale)
        errors.mul_(2 / errors.numel())
        bias = errors.sum(0)
        return torch.stack([bias, bias]), torch.mm(errors.mT, rows)
