"""Truly needed: the oracle's own importance on a stationary system Y[t] = A Y[t-1] + σ z[t].

At lead k the oracle forecasts Aᵏ Y, with risk V(k) = σ² Σ_{l<k} Aˡ Aˡ'. Giving it source j from an independent window
adds 2 (Aᵏ)ᵢⱼ² Γⱼⱼ to target i's squared error, where Γ = V(∞) is the stationary covariance.
"""

from dataclasses import dataclass

import numpy as np

from stresscast_channels.data.panel import Panel
from stresscast_channels.measures.estimates import percent
from stresscast_channels.measures.importance import Importance
from stresscast_channels.measures.rankings import without_own
from stresscast_domain.arrays import Floats
from stresscast_domain.study import NeedScore

# An oracle importance below this percentage is too small for any test set to measure.
_NEGLIGIBLE_PERCENT = 1e-3


@dataclass(frozen=True, eq=False)
class SystemOracle:
    """The best possible forecaster of a known VAR system."""

    transition: Floats  # A, [target, source]

    def powers(self, leads: int) -> Floats:
        """A⁰ to A^leads."""
        powers = [np.eye(len(self.transition))]
        for _ in range(leads):
            powers.append(self.transition @ powers[-1])
        return np.array(powers)

    def forecast(self, contexts: Floats, horizon: int) -> Floats:
        """The conditional means `[context, lead, channel]` after `contexts[context, step, channel]`."""
        return np.asarray(np.einsum("kij,nj->nki", self.powers(horizon)[1:], contexts[:, -1]))

    def rises_and_risks(self, leads: int) -> tuple[Floats, Floats]:
        """`[lead, target, source]` and `[lead, target, 1]`, both in units of σ², which cancels."""
        size = len(self.transition)
        stationary = np.linalg.solve(np.eye(size**2) - np.kron(self.transition, self.transition), np.eye(size).ravel())
        squares = np.square(self.powers(leads))
        return 2 * squares[1:] * stationary[:: size + 1], squares[:-1].sum(axis=2, keepdims=True).cumsum(axis=0)


class Need:
    """The oracle's importance on a panel, in the same percentages as a forecaster's."""

    def __init__(self, oracle: SystemOracle, panel: Panel, leads: int) -> None:
        rises, risks = oracle.rises_and_risks(leads)
        self._own = panel.own
        self._rises, self._risks = panel.cut(rises), risks[:, panel.targets]

    def at_offset(self, offset: int) -> Floats:
        """The percentage rise `[target, source]` in the oracle's squared error at one lead."""
        return percent(self._rises[offset - 1], self._risks[offset - 1])

    def mse(self, horizon: int) -> Floats:
        """The same for its mean over the leads up to `horizon`."""
        return percent(self._rises[:horizon].mean(axis=0), self._risks[:horizon].mean(axis=0))

    def score(self, importance: Importance) -> NeedScore:
        """How closely a forecaster's importances match the oracle's."""
        offsets = importance.offsets
        by_offset = (self._overlap(importance.at_offset(offset), self.at_offset(offset))[0] for offset in offsets)
        return NeedScore(*self._overlap(importance.matrix("mse"), self.mse(offsets[-1])), tuple(by_offset))

    def _overlap(self, used: Floats, needed: Floats) -> tuple[float | None, float | None, float | None]:
        used, needed = np.maximum(without_own(used, self._own), 0), without_own(needed, self._own)
        common = np.minimum(used, needed).sum()
        excess = float(1 - common / used.sum()) if used.any() else None
        if needed.max() < _NEGLIGIBLE_PERCENT:
            return None, None, excess
        return float(common / np.maximum(used, needed).sum()), float(1 - common / needed.sum()), excess
