"""The losses. Each splits its expectation into the oracle's risk and the forecast's distance from the oracle.

A loss scores *values*: the point, or the quantiles, as `[level, ..., lead]` with one level for a point. Their
`levels` broadcast against them, and every result is `[..., lead]`. A new loss is a class and a line in `LOSSES`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.forecast import DECILES
from stresscast_domain.selection import DEFAULT_LOSS
from stresscast_domain.wording import refuse_unknown
from stresscast_evaluator.scoring.oracle import Distribution


class Loss(ABC):
    """A proper loss: no forecast has a lower expected loss than the oracle's best.

    Attributes:
        name: What a selection calls it.
        label: What a table calls its realized mean.
        stored: The names under which its realized loss, risk and distance are stored. The risk's ends in
            `_risk`, which is how the store knows that submissions can share it.
        of_quantiles: Whether it scores the quantiles instead of the point.
        needs_law: Whether its split needs more of the oracle than the mean and variance.
        squares: Whether it grows like a square, so that its intervals need noise with a fourth moment.
    """

    name: str
    label: str
    stored: tuple[str, str, str]
    of_quantiles = False
    needs_law = True
    squares = False

    @abstractmethod
    def realized(self, values: Floats, levels: Floats, future: Floats) -> Floats:
        """The loss against the one future that was drawn."""

    @abstractmethod
    def expected(self, values: Floats, levels: Floats, oracle: Distribution) -> Floats:
        """The loss's expectation over the oracle's distribution."""

    @abstractmethod
    def best(self, levels: Floats, oracle: Distribution) -> Floats:
        """The values with the least expected loss, which is the risk B."""

    def distance(self, values: Floats, levels: Floats, oracle: Distribution, risk: Floats) -> Floats:
        """D, the expected loss above the `risk`. Only numerical error could make it negative."""
        return np.maximum(self.expected(values, levels, oracle) - risk, 0.0)


class Squared(Loss):
    """(Y − Ŷ)², which the mean minimises."""

    name, label, stored = "squared", "MSE", ("mse", "environmental_risk", "oracle_distance")
    needs_law = False
    squares = True

    def realized(self, values: Floats, levels: Floats, future: Floats) -> Floats:
        return np.asarray(np.square(future - values[0]))

    def expected(self, values: Floats, levels: Floats, oracle: Distribution) -> Floats:
        return oracle.variance + self.realized(values, levels, oracle.mean)

    def best(self, levels: Floats, oracle: Distribution) -> Floats:
        return oracle.mean[None]

    def distance(self, values: Floats, levels: Floats, oracle: Distribution, risk: Floats) -> Floats:
        """(Ŷ − μ)², Eq. 3, which keeps its digits where it is far below the risk."""
        return self.realized(values, levels, oracle.mean)


class Absolute(Loss):
    """|Y − Ŷ|, which the median minimises."""

    name, label, stored = "absolute", "MAE", ("mae", "absolute_risk", "absolute_distance")

    def realized(self, values: Floats, levels: Floats, future: Floats) -> Floats:
        return np.asarray(np.abs(future - values[0]))

    def expected(self, values: Floats, levels: Floats, oracle: Distribution) -> Floats:
        return np.asarray(oracle.mean - values[0] + 2 * oracle.shortfall(values[0]))

    def best(self, levels: Floats, oracle: Distribution) -> Floats:
        return oracle.quantiles(np.full_like(levels, 0.5))


class Pinball(Loss):
    """The mean over levels τ of τ(Y − q) + max(q − Y, 0), which the quantiles minimise."""

    name, label, stored = "pinball", "pinball loss", ("pinball", "pinball_risk", "pinball_distance")
    of_quantiles = True

    def realized(self, values: Floats, levels: Floats, future: Floats) -> Floats:
        return np.asarray(self.realized_by_level(values, levels, future).mean(axis=0))

    def expected(self, values: Floats, levels: Floats, oracle: Distribution) -> Floats:
        return np.asarray(self.expected_by_level(values, levels, oracle).mean(axis=0))

    @staticmethod
    def realized_by_level(values: Floats, levels: Floats, future: Floats) -> Floats:
        """The realized loss `[level, ...]`."""
        excess = values - future
        return np.asarray(np.maximum(excess, 0.0) - levels * excess)

    @staticmethod
    def expected_by_level(values: Floats, levels: Floats, oracle: Distribution) -> Floats:
        """The expected loss `[level, ...]`."""
        return levels * (oracle.mean - values) + oracle.shortfall(values)

    def best(self, levels: Floats, oracle: Distribution) -> Floats:
        return oracle.quantiles(levels)


LOSSES: Mapping[str, Loss] = {loss.name: loss for loss in (Squared(), Absolute(), Pinball())}
SQUARED, PINBALL = LOSSES[DEFAULT_LOSS], LOSSES["pinball"]


def find_loss(name: str) -> Loss:
    """The loss of this name, or an `InvalidInputError` that lists the choices."""
    refuse_unknown(name, LOSSES, "loss")
    return LOSSES[name]


def scored_levels(levels: tuple[float, ...]) -> tuple[float, ...]:
    """The nine deciles if all were sent, so that figures compare across models; else whatever was sent."""
    # Six places, so that levels kept in single precision count too.
    return DECILES if {round(level, 6) for level in levels}.issuperset(DECILES) else levels


def shared_deciles(levels: tuple[float, ...]) -> tuple[float, ...]:
    """The deciles among these levels, on which a leaderboard can compare their quantiles."""
    sent = {round(level, 6) for level in levels}
    return tuple(decile for decile in DECILES if decile in sent)
