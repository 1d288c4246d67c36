"""One ranking for each preset weighting, side by side (Figure 11)."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import median

import numpy as np

from stresscast_domain.selection import Selection
from stresscast_evaluator.ranking.leaderboard import FAILURE_WORDS, Ranking
from stresscast_evaluator.scope import EVERYTHING, resolve
from stresscast_evaluator.scoring.metrics import find_measure
from stresscast_evaluator.stats.significance import spearman
from stresscast_evaluator.weights import parse_weights, preset_choices, weighted_scope


@dataclass(frozen=True)
class Weighting:
    """Its tuples follow the models. `scores` are the values in standard deviations from their mean."""

    name: str
    description: str
    values: tuple[float, ...]
    scores: tuple[float, ...]
    ranks: tuple[int, ...]


@dataclass(frozen=True)
class RankCorrelation:
    """The rank correlation of two weightings, or None if one of them ranks all models alike."""

    first: str
    second: str
    spearman: float | None


@dataclass(frozen=True)
class Weightings:
    """`models` are in the order of the first weighting, the uniform one."""

    metric: str
    formula: str
    sentence: str
    models: tuple[str, ...]
    weightings: tuple[Weighting, ...]
    agreements: tuple[RankCorrelation, ...]
    failed: tuple[str, ...] = ()  # the models that rank last because they failed a gap


def compare_weightings(
    ranking: Ranking,
    selection: Selection = EVERYTHING,
    metric: str = "delta_oracle_distance",
    *,
    protocols: Collection[str] = (),
) -> Weightings:
    """Rank the entries under each preset that the batch has.

    The presets weigh the leads of the longest horizon, so the selection's own leads and horizons play no part.
    """
    layout, selection = ranking.layout, replace(selection, leads=None, horizons=())
    measure = find_measure(metric, layout, selection.loss)
    ranking = ranking.comparable(measure)
    formula = f"{resolve(layout, selection, longest=True).formula(measure)} {measure.ranked_by_words}".rstrip()
    positions, presets = ranking.positions(protocols), preset_choices(layout)
    scopes = [weighted_scope(layout, selection, parse_weights(name, layout)) for name in presets]
    orders = [ranking.order(scope, measure, positions) for scope in scopes]
    failed = ranking.names_of_failed(orders[0], positions)
    formula += FAILURE_WORDS * bool(failed)
    best_first = np.argsort(orders[0].places(), kind="stable")
    weightings = []
    for (name, description), order in zip(presets.items(), orders, strict=True):
        values, ranks = order.values[best_first], order.places()[best_first]
        differ = len(values) > 1 and values.std() > order.rounding.max()
        scores = (values - values.mean()) / values.std(ddof=1) if differ else np.zeros(len(values))
        weightings.append(Weighting(name, description, *(tuple(one.tolist()) for one in (values, scores, ranks))))
    agreements = tuple(
        RankCorrelation(one.name, other.name, spearman(np.array(one.ranks), np.array(other.ranks)))
        for one, other in combinations(weightings, 2)
    )
    models = tuple(ranking.entries[position].model for position in positions[best_first])
    return Weightings(metric, formula, _sentence(agreements), models, tuple(weightings), agreements, failed)


def _sentence(agreements: tuple[RankCorrelation, ...]) -> str:
    found = sorted((one.spearman, one.first, one.second) for one in agreements if one.spearman is not None)
    if not found:
        return "There are too few different models to compare rankings."
    (least, first, second), values = found[0], [value for value, _, _ in found]
    return (
        f"Rank correlations between the weightings run from {least:.2f}, for {first} against {second}, "
        f"to {values[-1]:.2f}; the median is {median(values):.2f}. At 1, two rankings are the same."
    )
