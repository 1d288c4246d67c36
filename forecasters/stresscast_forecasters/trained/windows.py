"""The training or validation windows of one or several fits, kept on their device."""

from collections.abc import Sequence

import torch
from torch import Tensor

from stresscast_domain.errors import InvalidInputError
from stresscast_forecasters.trained.configs import Shape
from stresscast_forecasters.trained.network import Features, Network

# A lone fit whose windows hold more values than this prepares each batch afresh instead of keeping them all.
MAX_KEPT_VALUES = 2**26

Batch = tuple[Features, Features]  # a network's features and targets


def sliding(series: Tensor, rows: range, shape: Shape) -> Tensor:
    """A view `[window, lookback + horizon, column]` of every window within the `rows` of `series[row, column]`."""
    part = series[rows.start : rows.stop]
    if len(part) < shape.lookback + shape.horizon:
        raise InvalidInputError(
            f"Rows {rows.start} to {rows.start + len(part)} hold no window of {shape.lookback} steps of context and "
            f"{shape.horizon} of horizon. Use a longer history or a shorter horizon."
        )
    return part.unfold(0, shape.lookback + shape.horizon, 1).mT


class Windows:
    """One fit's windows."""

    def __init__(self, network: Network, series: Tensor, rows: range, marks: Tensor | None = None) -> None:
        self.network = network
        self.values = sliding(series, rows, network.shape)
        self.marks = None if marks is None else sliding(marks, rows, network.shape)
        self.count = len(self.values)
        self.kept = self.prepare(slice(None)) if self.values.numel() <= MAX_KEPT_VALUES else None

    @torch.no_grad()
    def prepare(self, index: Tensor | slice) -> Batch:
        """Compute the features and targets of the windows at `index`."""
        windows = self.values[index]
        marks = None if self.marks is None else self.marks[index]
        features = self.network.features(windows[:, : self.network.shape.lookback], marks)
        targets = self.network.prepare_targets(windows)
        return tuple(part.contiguous() for part in features), tuple(part.contiguous() for part in targets)

    def take(self, index: Tensor) -> Batch:
        """The features and targets of the windows at `index`."""
        return self.prepare(index) if self.kept is None else _select(self.kept, 0, index)


class StackedWindows:
    """The windows of several fits, as tensors `[fit, window, ...]`."""

    def __init__(self, fits: Sequence[Windows]) -> None:
        features, targets = zip(*(fit.kept or fit.prepare(slice(None)) for fit in fits), strict=True)
        self.count = fits[0].count
        self.kept = _stack(features), _stack(targets)

    def take(self, index: Tensor) -> Batch:
        """The features and targets of the windows at `index`."""
        return _select(self.kept, 1, index)

    def keep_fits(self, fits: Tensor) -> None:
        """Drop the windows of all but these fits."""
        self.kept = _select(self.kept, 0, fits)


def _stack(fits: Sequence[Features]) -> Features:
    return tuple(torch.stack(parts) for parts in zip(*fits, strict=True))


def _select(batch: Batch, axis: int, index: Tensor) -> Batch:
    features, targets = ([part.index_select(axis, index) for part in parts] for parts in batch)
    return tuple(features), tuple(targets)
