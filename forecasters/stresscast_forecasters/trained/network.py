"""What the trainer asks of a network."""

import copy
from typing import ClassVar, Self

from torch import Tensor, nn
from torch.nn.functional import mse_loss

from stresscast_forecasters.trained.configs import Shape
from stresscast_forecasters.trained.recipe import Recipe

# Tensors whose first axis is the window.
Features = tuple[Tensor, ...]


class Network(nn.Module):
    """A forecaster in two halves: `prepare`, which training does not change and so runs once, and `forecast`."""

    # True if `forecast` accepts calendar marks as one more feature.
    takes_marks: ClassVar[bool] = False
    # True if a training step launches the same kernels whatever the data, so that a GPU can replay it.
    is_static: ClassVar[bool] = True
    # A CPU takes a batch in parts of so many windows. Only for networks in which training windows never meet.
    windows_at_once: int | None = None

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, contexts: Tensor, marks: Tensor | None = None) -> Tensor:
        """Map `contexts[batch, lookback, channel]` to `[batch, horizon, channel]`.

        `marks[batch, lookback + horizon, 4]` are calendar features. Without them all windows share one calendar.
        """
        return self.forecast(self.features(contexts, marks))

    def features(self, contexts: Tensor, marks: Tensor | None) -> Features:
        """What `forecast` takes, from `contexts[batch, lookback, channel]` and any marks."""
        prepared = self.prepare(contexts.mT.contiguous())
        return (*prepared, marks) if self.takes_marks and marks is not None else prepared

    def prepare(self, contexts: Tensor) -> Features:
        """Features of `contexts[batch, channel, lookback]`, each window's from that window alone."""
        return (contexts,)

    def forecast(self, features: Features) -> Tensor:
        """The forecast `[batch, horizon, channel]`."""
        raise NotImplementedError

    def prepare_targets(self, windows: Tensor) -> Features:
        """What `loss` compares with, from whole `windows[batch, lookback + horizon, channel]`."""
        return (windows[:, self.shape.lookback :],)

    def loss(self, features: Features, targets: Features) -> Tensor:
        """What training minimises or, in evaluation mode, what selects the best epoch."""
        return mse_loss(self.forecast(features).to(targets[0].dtype), targets[0])

    def gradients(self, features: Features, targets: Features) -> tuple[Tensor, ...] | None:
        """The loss's gradient for each trained parameter, in their order, if a closed form beats autograd."""
        return None

    def twin(self) -> Self:
        """A copy with weights of its own. Buffers that are not saved with the weights are constant, and shared."""
        saved = self.state_dict().keys()
        return copy.deepcopy(self, {id(buffer): buffer for name, buffer in self.named_buffers() if name not in saved})

    def calibrate(self, contexts: Tensor) -> None:
        """Set any buffers that depend on the training `contexts[window, lookback, channel]`."""

    def pretraining(self, recipe: Recipe) -> "tuple[Network, Recipe] | None":
        """A part that is trained first and then frozen, with its own recipe."""
        return None


class AnyModule(Network):
    """Lets the trainer fit a module that maps contexts, and marks if there are any, to forecasts."""

    takes_marks = True
    is_static = False

    def __init__(self, shape: Shape, module: nn.Module) -> None:
        super().__init__(shape)
        self.module = module

    def features(self, contexts: Tensor, marks: Tensor | None) -> Features:
        return (contexts,) if marks is None else (contexts, marks)

    def forecast(self, features: Features) -> Tensor:
        forecast: Tensor = self.module(*features)
        return forecast
