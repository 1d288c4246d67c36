"""Whether a drift in the most related sources is more than chance.

Drift itself has no null. Chance correlations of slow channels raise it, and so does a dependency that merely fades, as
the sources then tie and any of them may lead. Real drift is a crossing: the sources that lead at offset 1 beat those
that lead at the horizon there, and lose to them at the horizon.

The training pairs are cut into consecutive periods. Before each period, the earlier ones choose both neighbourhoods
and the signs of their correlations. The period then gives a margin at each offset, from rows that played no part in the
choice. Each offset's margins get a one-sided t-test, and the larger p-value stands.
"""

import numpy as np
from scipy.special import stdtr

from stresscast_channels.measures.correlation import CrossLag
from stresscast_channels.measures.rankings import top_sources
from stresscast_domain.arrays import Floats

_PERIODS = 12
# Correlations are taken in single precision, so a smaller margin is rounding error.
_LEAST_MARGIN = 1e-6


def drift_p_value(cross_lag: CrossLag, horizon: int, neighbours: int) -> float:
    """The p-value of the null that the top `neighbours` sources of offset 1 and of `horizon` do not cross."""
    periods = map(np.stack, zip(*(cross_lag.by_period(offset, _PERIODS) for offset in (1, horizon)), strict=True))
    past = next(periods)  # [offset, target, source]
    by_period = []
    for period in periods:
        leaders = top_sources(np.abs(past), neighbours)
        repeated = period * np.sign(past)
        own, other = (np.take_along_axis(repeated, chosen, axis=-1) for chosen in (leaders, leaders[::-1]))
        by_period.append((own - other).mean(axis=(1, 2)))
        past += period
    margins: Floats = np.array(by_period)  # [period, offset]
    if margins.mean(axis=0).min() < _LEAST_MARGIN:
        return 1.0
    errors = np.maximum(margins.std(axis=0, ddof=1) / np.sqrt(len(margins)), _LEAST_MARGIN)
    return float(stdtr(len(margins) - 1, -(margins.mean(axis=0) / errors).min()))
