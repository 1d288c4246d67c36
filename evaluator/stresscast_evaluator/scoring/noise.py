"""How much of a point's squared distance from the oracle is noise that the model chases.

Over replicates, the gap between forecast and oracle is regressed on a constant, the oracle's mean, and that mean's
departure from its own average over the leads. The fit is systematic: a bias, or a signal that is followed too little
or too much. What is left varies from one history to the next for no reason that the oracle shares.
"""

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.layout import Layout

# The stored name. Its scores are `[arm, 1, origin, lead]`, since one replicate alone has none.
NOISE = "noise_distance"
_FEWEST_REPLICATES = 5
# A regressor that varies by less than this share of the means themselves is constant.
_ROUNDING = 1e-9


def has_noise(layout: Layout) -> bool:
    """Whether a batch has enough replicates to tell noise from bias."""
    return all(len(mechanism.replicates) >= _FEWEST_REPLICATES for mechanism in layout.mechanisms)


class NoiseSplit:
    """The regression on one mechanism's oracle means `[arm, replicate, origin, channel, lead]`."""

    def __init__(self, means: Floats) -> None:
        self._bases: list[Floats] = []
        self._freedom = np.full_like(means[:, :1], means.shape[1] - 1)
        least = _ROUNDING * np.abs(means).max()
        for regressor in (means, means - means.mean(axis=-1, keepdims=True)):
            rest = self._residuals(regressor)
            length = np.sqrt(_dot(rest, rest))
            if (varies := length > least).any():
                self._bases.append(np.divide(rest, length, out=np.zeros_like(rest), where=varies))
                self._freedom -= varies

    def noise(self, gaps: Floats) -> Floats:
        """The variance `[arm, 1, origin, lead]` that the regression leaves of gaps, which may have fewer leads."""
        rest = self._residuals(gaps)
        return np.asarray((_dot(rest, rest) / self._freedom[..., : gaps.shape[-1]]).mean(axis=-2))

    def _residuals(self, values: Floats) -> Floats:
        rest: Floats = values - values.mean(axis=1, keepdims=True)
        for whole in self._bases:
            basis = whole[..., : values.shape[-1]]
            rest -= basis * _dot(basis, rest)
        return rest


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("arocl,arocl->aocl", first, second)[:, None])
