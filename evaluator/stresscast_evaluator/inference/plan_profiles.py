"""A plan's contrasts lead by lead, in each of its batches and in their pool (Figures 6 and 7).

They describe. The verdicts come from the locked leads alone.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from stresscast_domain.arrays import Floats, Scores
from stresscast_domain.layout import Layout
from stresscast_domain.plan import Contrast, Plan, Term
from stresscast_evaluator.inference.plans import PlanResult, contrast_metric, term_selection, terms_words
from stresscast_evaluator.reports.profiles import Curve, curve_of
from stresscast_evaluator.scope import resolve


@dataclass(frozen=True)
class LockedLeads:
    """The contrast adds up the profile's mean over these leads, times `weight`."""

    first: int
    last: int
    weight: float


@dataclass(frozen=True)
class ContrastProfile:
    """Some of a contrast's terms at every lead, from 1. `pool` is None until every batch has been tested."""

    formula: str
    locked: tuple[LockedLeads, ...]
    batches: dict[str, Curve]
    pool: Curve | None


@dataclass(frozen=True)
class PlanProfiles:
    """By contrast. One that sets some leads against others of the same terms has one profile."""

    contrasts: dict[str, tuple[ContrastProfile, ...]]


def build_plan_profiles(
    plan: Plan, result: PlanResult, layouts: Mapping[str, Layout], scores: Mapping[str, Mapping[str, Scores]]
) -> PlanProfiles:
    """The profiles in the batches where `result`, from `evaluate_plan` on the same scores, has tested a contrast."""
    profiles = {}
    for contrast, judged in zip(plan.contrasts, result.contrasts, strict=True):
        tested = {batch.name: layouts[batch.name] for batch in judged.batches if batch.effect is not None}
        own = []
        for terms, locked in _by_leads(contrast, tested).items():
            values = {name: _change(contrast, terms, layout, scores[name]) for name, layout in tested.items()}
            reliable = all(batch.interval.reliable for batch in judged.batches if batch.interval)
            # The batches' suites may end at different horizons.
            horizon = min(one.shape[1] for one in values.values())
            pool = curve_of(np.concatenate([one[:, :horizon] for one in values.values()]), reliable)
            curves = {name: curve_of(one, reliable) for name, one in values.items()}
            spans = [(leads or (1, horizon), weight) for leads, weight in locked.items()]
            blocks = tuple(LockedLeads(first, last, weight) for (first, last), weight in spans)
            formula = terms_words(terms).replace("; all leads", "")
            own.append(ContrastProfile(formula, blocks, curves, pool if judged.pool.values else None))
        profiles[contrast.name] = tuple(own)
    return PlanProfiles(profiles)


def _by_leads(
    contrast: Contrast, layouts: Mapping[str, Layout]
) -> dict[tuple[Term, ...], dict[tuple[int, int] | None, float]]:
    """The terms that share their leads and horizons, with those leads and a scale.

    Terms that recur at other leads are scaled so that the first has weight 1. Any others keep the contrast's sign.
    """
    if not layouts:
        return {}
    groups = defaultdict(list)
    for term in contrast.terms:
        parts = (resolve(layout, term_selection(term), longest=True).parts[0] for layout in layouts.values())
        groups[term.leads, tuple(part.horizon for part in parts)].append(term)
    found: dict[tuple[Term, ...], dict[tuple[int, int] | None, float]] = defaultdict(dict)
    for (leads, _), terms in groups.items():
        scale = terms[0].weight
        found[tuple(replace(term, leads=None, weight=term.weight / scale) for term in terms)][leads] = scale
    merged = {}
    for shape, scales in found.items():
        own = 1.0 if len(scales) > 1 else next(iter(scales.values()))
        weighted = tuple(replace(term, weight=term.weight * own) for term in shape)
        merged[weighted] = {leads: scale / own for leads, scale in scales.items()}
    return merged


def _change(contrast: Contrast, terms: tuple[Term, ...], layout: Layout, models: Mapping[str, Scores]) -> Floats:
    """The weighted sum of the terms' changes `[replicate, lead]`."""
    total = np.zeros(())
    for term in terms:
        (part,) = resolve(layout, term_selection(term), longest=True).parts
        for model in term.models:
            for metric in contrast_metric(contrast).stored:
                base, shift = part.by_lead(models[model][metric][part.cell])
                total = total + term.weight / len(term.models) * (shift - base)
    return total
