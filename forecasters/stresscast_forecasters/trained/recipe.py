"""How a network is trained, and on which rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

# Epochs done so far, counted in fractions -> the multiple of the learning rate for the next step.
Schedule = Callable[[float], float]
# Arithmetic of training steps on a GPU. A CPU always uses the network's own type.
Precision = Literal["float32", "tf32", "bfloat16"]


def decay(factor: float, *, hold: int = 1, every: int = 1) -> Schedule:
    """The full rate for `hold` epochs, then `factor` times less at once and again after each `every` epochs."""
    return lambda epochs: factor ** max(0, (int(epochs) - hold) // every + 1)


def one_cycle(total_epochs: int, *, rising: float = 0.3, first: float = 1 / 25, last: float = 4e-6) -> Schedule:
    """A cosine rise from `first` to the full rate over the share `rising` of training, then a fall to `last`."""

    def multiple(epochs: float) -> float:
        done = epochs / total_epochs
        floor, distance = (first, 1 - done / rising) if done < rising else (last, (done - rising) / (1 - rising))
        return floor + (1 - floor) * (1 + math.cos(math.pi * distance)) / 2

    return multiple


HALVING = decay(0.5, hold=2)


@dataclass(frozen=True)
class Recipe:
    """Adam on the mean squared error, keeping the weights of the best validation epoch."""

    learning_rate: float = 1e-3
    batch_size: int = 32
    epochs: int = 30
    patience: int = 10
    schedule: Schedule = HALVING
    weight_decay: float = 0.0  # decoupled, so a positive value gives AdamW
    max_gradient_norm: float | None = None
    max_batches: int | None = None  # for each epoch, drawn afresh from all training windows
    precision: Precision = "tf32"
    replay: bool = False  # on a GPU, run steps as CUDA graphs


class Split(NamedTuple):
    """Rows of a series. A window, context and target together, lies wholly inside its range."""

    training: range
    validation: range

    @classmethod
    def at(cls, training_rows: int, validation_rows: int, lookback: int) -> "Split":
        """Consecutive parts. Validation targets follow the training rows; their contexts reach back into them."""
        return cls(range(training_rows), range(max(0, training_rows - lookback), training_rows + validation_rows))

    @classmethod
    def of_history(cls, rows: int, lookback: int) -> "Split":
        """A history is the first 80% of a path, so 70/10/20 gives seven eighths of it to training."""
        training_rows = rows * 7 // 8
        return cls.at(training_rows, rows - training_rows, lookback)
