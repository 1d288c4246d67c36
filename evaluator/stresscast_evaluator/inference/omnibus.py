"""The omnibus sign-flip test of Eq. 20: does any model respond to any mechanism at any lead?"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stresscast_domain.arrays import Floats, Integers, MetricScores, Scores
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
# Signs are kept as bytes, and become floats this many at a time.
_BLOCK_SIGNS = 2**20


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
    signs = _all_signs(count) if exact else _drawn_signs(count, draws)
    sizes = Counter(protocols[model] for model in models)
    sharing = defaultdict(list)
    for one in scope.mechanisms if layout.kind == "sealed" else ():
        sharing[one.base_from or one.name].append(one.name)

    observed, p_values = [], []
    for metric in OMNIBUS_METRICS:
        effects = (
            effect
            for model, scores in models.items()
            for effect in _effects(
                scope.read(scores, metric, f"Model {model!r}"),
                1 / (len(sizes) * sizes[protocols[model]]),
                scope,
                replicates,
                sharing,
            )
        )
        statistics = _statistics(signs, effects)
        observed.append(max(0.0, float(statistics[0])))
        p_values.append(float(np.mean(statistics >= statistics[0] - TIE * statistics.max())))
    tests = tuple(map(OmnibusTest, OMNIBUS_METRICS, observed, p_values, holm(p_values)))
    return Omnibus(exact, len(signs), len(models) * sum(len(part.leads) for part in scope.parts), tests)


def _statistics(signs: NDArray[np.int8], effects: Iterable[tuple[Integers, Floats]]) -> Floats:
    """T for each row of `signs[pattern, replicate]`, from `_effects`."""
    patterns, count = signs.shape
    if count > patterns:
        statistics = np.zeros(patterns)
        for columns, piece in effects:
            statistics += np.concatenate([np.square(block @ piece).sum(axis=1) for block in _blocks(signs[:, columns])])
        return statistics
    # T is a quadratic form in the signs, whose matrix is the smaller while replicates are few.
    form = np.zeros((count, count))
    for columns, piece in effects:
        form[np.ix_(columns, columns)] += piece @ piece.T
    return np.concatenate([(block @ form * block).sum(axis=1) for block in _blocks(signs)])


def _effects(
    cells: MetricScores, weight: float, scope: Scope, replicates: Replicates, sharing: Mapping[str, list[str]]
) -> Iterator[tuple[Integers, Floats]]:
    """Each part's replicates, and their shares `[replicate, lead]` of √w times a model's mean change."""
    for part in scope.parts:
        base, shift = part.by_lead(cells[part.cell])
        changes = np.where(np.abs(shift - base) > rounding_error(np.maximum(base, shift)), shift - base, 0.0)
        changes *= (weight * part.blocks[0].weight) ** 0.5 / len(changes)
        # Independent changes from one Base cannot flip together, so each replicate lends its Base to one of them.
        if len(rivals := sharing.get(part.mechanism.base_from or part.mechanism.name, [])) > 1:
            its_turn = np.arange(len(changes)) % len(rivals) == rivals.index(part.mechanism.name)
            changes *= len(rivals) * its_turn[:, None]
        yield replicates.columns[part.mechanism.name] - 1, changes


def _blocks(signs: NDArray[np.int8]) -> Iterator[Floats]:
    step = max(1, _BLOCK_SIGNS // signs.shape[1])
    return (signs[start : start + step].astype(np.float64) for start in range(0, len(signs), step))


def _all_signs(count: int) -> NDArray[np.int8]:
    return (1 - 2 * (np.arange(2**count)[:, None] >> np.arange(count) & 1)).astype(np.int8)


def _drawn_signs(count: int, draws: int) -> NDArray[np.int8]:
    """The first pattern is the observed one. Counting it among the draws is what holds the test's level."""
    return np.vstack([np.ones(count, np.int8), *(block.astype(np.int8) for block in random_signs(count, draws))])
