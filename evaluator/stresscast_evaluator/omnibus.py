"""The omnibus sign-flip test of Eq. 20: does any model respond to any mechanism at any lead?"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from stresscast_domain.arrays import Floats, Scores
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import Layout
from stresscast_domain.selection import Selection
from stresscast_evaluator.cells import EVERYTHING, Scope, resolve
from stresscast_evaluator.replicates import ROUNDING, Replicates
from stresscast_evaluator.significance import TIE, holm, monte_carlo_p, random_signs

OMNIBUS_METRICS = ("mse", "oracle_distance", "smse")

_MAX_EXACT_REPLICATES = 16
# A sign pattern costs the square of the replicate count, so large batches take fewer.
_MANY_REPLICATES, _DRAWS, _DRAWS_FOR_MANY = 512, 9_999, 999


@dataclass(frozen=True)
class OmnibusTest:
    metric: str
    statistic: float
    p_value: float
    p_holm: float


@dataclass(frozen=True)
class Omnibus:
    exact: bool  # whether every sign pattern was tried
    sign_patterns: int
    cells: int  # models × mechanisms × leads
    tests: tuple[OmnibusTest, ...]


def omnibus(
    models: Mapping[str, Scores], protocols: Mapping[str, str], layout: Layout, selection: Selection = EVERYTHING
) -> Omnibus:
    """Test T = Σ w (mean over replicates of Shift − Base)², at the longest horizon unless one is named.

    Protocols weigh alike, as do the models within one, and mechanisms and leads. A replicate's changes flip
    together, so T is a quadratic form in the signs, and one matrix per metric holds all that the test needs.
    """
    if not models:
        raise InvalidInputError("The omnibus test needs at least one scored model.")
    scope = resolve(layout, selection, longest=True)
    replicates = Replicates(scope.mechanisms)
    count = replicates.width - 1
    sizes = Counter(protocols[model] for model in models)
    forms = np.zeros((len(OMNIBUS_METRICS), count, count))
    for model, scores in models.items():
        for form, metric in zip(forms, OMNIBUS_METRICS, strict=True):
            effects = _effects(scores, metric, scope, replicates) / (len(sizes) * sizes[protocols[model]]) ** 0.5
            form += effects @ effects.T

    statistics = forms.sum(axis=(1, 2))
    thresholds = statistics - TIE * count * forms.trace(axis1=1, axis2=2)
    exact = count <= _MAX_EXACT_REPLICATES
    patterns = 2**count if exact else _DRAWS if count <= _MANY_REPLICATES else _DRAWS_FOR_MANY
    blocks: Iterable[Floats] = [_all_signs(count)] if exact else random_signs(count, patterns)
    reached = np.sum([(np.vecdot(signs @ forms, signs) >= thresholds[:, None]).sum(axis=1) for signs in blocks], axis=0)
    p_values = [hits / patterns if exact else monte_carlo_p(hits, patterns) for hits in reached.tolist()]
    tests = tuple(map(OmnibusTest, OMNIBUS_METRICS, statistics.tolist(), p_values, holm(p_values)))
    return Omnibus(exact, patterns, len(models) * sum(len(part.leads) for part in scope.parts), tests)


def _effects(scores: Scores, metric: str, scope: Scope, replicates: Replicates) -> Floats:
    """Each replicate's share `[replicate, cell]` of √w times the mean change."""
    pieces = []
    for part in scope.parts:
        base, shift = part.by_lead(scores[metric][part.cell])
        changes = np.where(np.abs(shift - base) > ROUNDING * np.maximum(base, shift), shift - base, 0.0)
        piece = np.zeros((replicates.width, changes.shape[1]))
        piece[replicates.columns[part.mechanism.name]] = changes * (part.blocks[0].weight ** 0.5 / len(changes))
        pieces.append(piece[1:])
    return np.hstack(pieces)


def _all_signs(count: int) -> Floats:
    return 1.0 - 2.0 * (np.arange(2**count)[:, None] >> np.arange(count) & 1)
