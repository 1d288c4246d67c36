"""A model's expected error in each replicate, which is all that a paired comparison reads."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stresscast_domain.arrays import Floats, Scores, Truth
from stresscast_domain.layout import ARMS, Arm, Cell, Layout
from stresscast_domain.selection import Selection
from stresscast_evaluator.scope import Scope, resolve
from stresscast_evaluator.scoring.losses import SQUARED, scored_levels
from stresscast_evaluator.scoring.scorer import Scorer
from stresscast_evaluator.scoring.shocks import failed_mechanisms
from stresscast_evaluator.stats.directions import UNEVEN, unevenness


@dataclass(frozen=True, eq=False)
class ReplicateErrors:
    """Means over some leads, under one loss. Real noise has no expected error, so its realized loss stands in."""

    errors: Mapping[Cell, Floats]  # [arm, replicate, origin]
    risks: Mapping[Cell, Floats]  # the best possible, likewise, with one replicate that is the mean of all
    failed: frozenset[str]  # the mechanisms in which it left a task unanswered
    levels: tuple[float, ...]  # of the quantiles that the loss scores


def replicate_errors(
    scores: Scores, layout: Layout, selection: Selection, levels: tuple[float, ...], model: str
) -> ReplicateErrors:
    """Every cell's errors under the selection's loss and leads. The rest of a selection can still be applied."""
    loss = (scope := resolve(layout, selection)).loss
    scope.metrics["expected_risk"].require(scores, f"Model {model!r}")
    realized, risk, distance = (scores[name] for name in loss.stored)
    errors, risks = {}, {}
    for mechanism in layout.mechanisms:
        for horizon in mechanism.horizons:
            cell, (first, last) = Cell(mechanism.name, horizon), selection.leads or (1, horizon)
            if last <= horizon:
                floor, *parts = (each[cell][..., first - 1 : last].mean(-1) for each in (risk, distance, realized))
                errors[cell] = floor + parts[0] if mechanism.has_oracle else parts[1]
                risks[cell] = floor.mean(axis=1, keepdims=True)
    scored = scored_levels(levels) if loss.of_quantiles else ()
    return ReplicateErrors(errors, risks, frozenset(failed_mechanisms(scores)), scored)


def selected_means(cells: Mapping[Cell, Floats], scope: Scope) -> dict[str, Floats]:
    """Each selected mechanism's mean `[arm, replicate]` over its selected horizons and origins."""
    return {
        name: np.mean([cells[part.cell][..., part.origins].mean(axis=-1) for part in parts], axis=0)
        for name, parts in scope.parts_by_mechanism.items()
    }


def rough_arms(truth: Truth, layout: Layout) -> frozenset[tuple[str, Arm]]:
    """The mechanisms' arms whose noise has rare large values, which the contexts of a few replicates may all lack."""
    noise = Scorer(truth, layout).score_oracle()[SQUARED.stored[0]]
    return frozenset(
        (mechanism.name, arm)
        for mechanism in layout.mechanisms
        for arm, uneven in zip(ARMS, unevenness(noise, mechanism), strict=True)
        if uneven > UNEVEN
    )
