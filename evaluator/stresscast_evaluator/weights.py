"""Deployment weights w(k, h) over mechanism and lead (Appendix G).

The paper names six weightings and defines none, so the presets are ours.
"""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import Layout
from stresscast_domain.selection import Selection, parse_leads
from stresscast_domain.wording import listed
from stresscast_evaluator.scope import LeadBlock, Part, Scope, lead_words, normalised, resolve

# Bounds on a weight other than 0. They keep every product and sum of weights within floating point.
MIN_WEIGHT, MAX_WEIGHT = 1e-9, 1e9
MAX_WEIGHTS_LENGTH = 8_192

# A stressed mechanism counts four times, which is half the weight where it is one mechanism of five.
_STRESS = 4.0
_OWN, _MOST_NAMED = "own", 16
# Words that mark a mechanism's name as belonging to a preset.
_THEMES = {
    "trend-heavy": {"trend", "frequency"},
    "tail-heavy": {"tail", "tails", "t3", "t5", "outlier", "outliers", "event", "events", "level"},
    "regime-heavy": {"switching", "regime", "markov"},
}
_ITEM = re.compile(r"(?P<target>.+?)\s*[:=]\s*(?P<weight>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)")
_LEADS = re.compile(r"[0-9][0-9\s–:-]*")


@dataclass(frozen=True)
class Weights:
    """A mechanism's weight times a lead's. Once one mechanism or lead is listed, those left out weigh nothing."""

    name: str
    mechanisms: tuple[tuple[str, float], ...] = ()
    leads: tuple[tuple[int, int, float], ...] = ()  # first, last and each lead's weight; ascending

    def describe(self) -> str:
        mechanisms = listed(f"{name} ×{weight:g}" for name, weight in self.mechanisms)
        if len(self.mechanisms) > _MOST_NAMED and self.name != _OWN:
            stressed = listed(name for name, weight in self.mechanisms if weight == _STRESS)
            mechanisms = f"{stressed} ×{_STRESS:g} each, every other mechanism ×1"
        leads = listed(f"{lead_words(first, last)} ×{weight:g}" for first, last, weight in self.leads)
        return f"{mechanisms if self.mechanisms else 'mechanisms alike'}; {leads if self.leads else 'leads alike'}"


def short_leads(horizon: int) -> tuple[int, int]:
    """The first eighth of a horizon: 1–24 of 192."""
    return 1, max(1, horizon // 8)


def long_leads(horizon: int) -> tuple[int, int]:
    """The second half of a horizon: 97–192 of 192."""
    return horizon // 2 + 1, horizon


def preset_choices(layout: Layout) -> dict[str, str]:
    """The presets that mean something on this batch, with what each weighs."""
    return {name: weights.describe() for name, weights in _presets(layout).items()}


def parse_weights(text: str, layout: Layout) -> Weights:
    """Read a preset's name, or weights such as `switching:3,*:1,1-24:2,25-192:1`. `*` is every other mechanism."""
    if len(text) > MAX_WEIGHTS_LENGTH:
        raise InvalidInputError(f"Weights may have {MAX_WEIGHTS_LENGTH:,} characters; got {len(text):,}.")
    presets = _presets(layout)
    if preset := presets.get(text.strip().lower().replace("_", "-")):
        return preset
    names = [mechanism.name for mechanism in layout.mechanisms]
    mechanisms: dict[str, float] = {}
    leads = []
    for item in text.strip().removesuffix(",").split(","):
        match = _ITEM.fullmatch(item.strip()) if len(item) < 200 else None
        if not match or not MIN_WEIGHT <= (float(match["weight"]) or 1) <= MAX_WEIGHT:
            raise InvalidInputError(
                f"Weights are a preset ({listed(presets)}) or items such as {names[0]}:3,1-24:0.5 "
                f"with weights of 0 or from {MIN_WEIGHT:g} to {MAX_WEIGHT:g}; got {item[:60]!r}."
            )
        target, weight = match["target"], float(match["weight"])
        if target not in names and _LEADS.fullmatch(target):
            leads.append((*parse_leads(target), weight))
        elif target in mechanisms:
            raise InvalidInputError(f"Mechanism {target!r} is weighted twice.")
        elif target in (*names, "*"):
            mechanisms[target] = weight
        else:
            raise InvalidInputError(f"There is no mechanism {target[:60]!r} to weight. Choose from {listed(names)}.")
    _check_leads(sorted(leads), layout.horizons[-1])
    if (others := mechanisms.pop("*", None)) is not None:
        mechanisms = {name: mechanisms.get(name, others) for name in names}
    return Weights(_OWN, tuple(mechanisms.items()), tuple(sorted(leads)))


def weighted_scope(layout: Layout, selection: Selection, weights: Weights | None) -> Scope:
    """Resolve a selection and weight it. Weights, like named leads, default the horizon to the longest."""
    scope = resolve(layout, selection, longest=weights is not None)
    if weights is None:
        return scope
    factors = dict(weights.mechanisms)
    weighted = [
        _weigh(part, factors.get(part.mechanism.name, 0.0 if factors else 1.0), weights) for part in scope.parts
    ]
    if not (parts := [part for part in weighted if part.blocks]):
        raise InvalidInputError(f"The weights ({weights.describe()}) give nothing to the selection ({scope.words}).")
    words = f"{scope.words}; with {weights.name} weights scaled to sum to 1 ({weights.describe()})"
    return replace(scope, parts=normalised(parts), words=words)


def _weigh(part: Part, factor: float, weights: Weights) -> Part:
    [(start, stop, share)] = part.blocks
    blocks = (
        LeadBlock(max(start, first - 1), min(stop, last), share * factor * weight)
        for first, last, weight in weights.leads or ((1, stop, 1.0),)
    )
    return replace(part, blocks=tuple(block for block in blocks if block.start < block.stop and block.weight > 0))


def _check_leads(leads: list[tuple[int, int, float]], horizon: int) -> None:
    for (_, last, _), (first, _, _) in pairwise(leads):
        if first <= last:
            raise InvalidInputError(f"Lead {first} is weighted twice.")
    if leads and leads[-1][1] > horizon:
        raise InvalidInputError(f"Weighted leads must end by the longest horizon, {horizon}; got {leads[-1][1]}.")


def _presets(layout: Layout) -> dict[str, Weights]:
    horizon = layout.horizons[-1]
    presets = [
        Weights("uniform"),
        Weights("short-lead", leads=((*short_leads(horizon), 1.0),)),
        Weights("long-lead", leads=((*long_leads(horizon), 1.0),)),
    ]
    for name, theme in _THEMES.items():
        factors = {
            mechanism.name: 1.0 if theme.isdisjoint(re.split("[-_]", mechanism.name)) else _STRESS
            for mechanism in layout.mechanisms
        }
        if len(set(factors.values())) > 1:
            presets.append(Weights(name, tuple(factors.items())))
    return {weights.name: weights for weights in presets}
