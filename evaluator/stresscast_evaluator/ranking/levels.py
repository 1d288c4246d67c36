"""Pinball scores on some of the deciles, for comparing a model that lacks the others."""

from collections.abc import Sequence

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_evaluator.ranking.means import Chunk
from stresscast_evaluator.scope import Scope
from stresscast_evaluator.scoring.metrics import LEVEL_EXPECTED, LEVEL_PINBALL, LEVEL_RISK, Measure

# Each stored part of the pinball loss, as a sum of the metrics that keep levels apart.
_TERMS = {
    "pinball": ((LEVEL_PINBALL, 1),),
    "pinball_risk": ((LEVEL_RISK, 1),),
    "pinball_distance": ((LEVEL_EXPECTED, 1), (LEVEL_RISK, -1)),
}


def splits_by_level(measure: Measure) -> bool:
    """Whether it is a mean over quantile levels."""
    return _TERMS.keys() >= set(measure.metric.stored)


def values_by_level(chunks: Sequence[Chunk], scope: Scope, measure: Measure) -> Floats:
    """The measure `[entry, decile]` of entries that have the same deciles."""
    terms = [term for name in measure.metric.stored for term in _TERMS[name]]
    by_arm = [sum(sign * chunk.levels(scope, metric.name) for metric, sign in terms) for chunk in chunks]
    return np.asarray(scope.arm_weights(measure.is_change) @ np.concatenate(by_arm))
