"""The omnibus sign-flip test of Eq. 20: does any model respond to any mechanism at any lead?"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from stresscast_domain.arrays import Floats, Scores
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import Layout
from stresscast_domain.selection import Selection
from stresscast_evaluator.scope import EVERYTHING, Scope, resolve
from stresscast_evaluator.stats.replicates import Replicates, rounding_error
from stresscast_evaluator.stats.significance import TIE, holm, random_signs

OMNIBUS_METRICS = ("mse", "oracle_distance", "smse")

_MAX_EXACT_REPLICATES = 16
# Each sign pattern costs more in a large batch, so it takes fewer.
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

    Protocols weigh alike, as do the models within one, and mechanisms and leads. All of a replicate's changes
    flip together, which keeps their dependence.
    """
    if not models:
        raise InvalidInputError("The omnibus test needs at least one scored model.")
    scope = resolve(layout, selection, longest=True)
    scope.check_both_arms()
    replicates = Replicates(scope.mechanisms)
    count = replicates.width - 1
    exact = count <= _MAX_EXACT_REPLICATES
    draws = _DRAWS if count <= _MANY_REPLICATES else _DRAWS_FOR_MANY
    # The first pattern is the observed one. Counting it among the draws is what holds the test's level.
    signs = _all_signs(count) if exact else np.vstack([np.ones(count), *random_signs(count, draws)])
    sizes = Counter(protocols[model] for model in models)

    observed, p_values = [], []
    for metric in OMNIBUS_METRICS:
        effects = (
            _effects(scores, metric, scope, replicates) / (len(sizes) * sizes[protocols[model]]) ** 0.5
            for model, scores in models.items()
        )
        statistics = _statistics(signs, effects)
        observed.append(max(0.0, float(statistics[0])))
        p_values.append(float(np.mean(statistics >= statistics[0] - TIE * statistics.max())))
    tests = tuple(map(OmnibusTest, OMNIBUS_METRICS, observed, p_values, holm(p_values)))
    return Omnibus(exact, len(signs), len(models) * sum(len(part.leads) for part in scope.parts), tests)


def _statistics(signs: Floats, effects: Iterable[Floats]) -> Floats:
    """T for each row of `signs[pattern, replicate]`, from each model's `effects[replicate, cell]`."""
    patterns, count = signs.shape
    if count > patterns:
        return np.asarray(sum(np.square(signs @ piece).sum(axis=1) for piece in effects))
    # T is a quadratic form in the signs, whose matrix is the smaller while replicates are few.
    return np.asarray(np.einsum("...i,...i", signs @ sum(piece @ piece.T for piece in effects), signs))


def _effects(scores: Scores, metric: str, scope: Scope, replicates: Replicates) -> Floats:
    """Each replicate's share `[replicate, cell]` of √w times the mean change."""
    pieces = []
    for part in scope.parts:
        base, shift = part.by_lead(scores[metric][part.cell])
        changes = np.where(np.abs(shift - base) > rounding_error(np.maximum(base, shift)), shift - base, 0.0)
        piece = np.zeros((replicates.width, changes.shape[1]))
        piece[replicates.columns[part.mechanism.name]] = changes * (part.blocks[0].weight ** 0.5 / len(changes))
        pieces.append(piece[1:])
    return np.hstack(pieces)


def _all_signs(count: int) -> Floats:
    return 1.0 - 2.0 * (np.arange(2**count)[:, None] >> np.arange(count) & 1)
