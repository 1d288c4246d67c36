"""Lead-by-lead curves with pointwise 95% bands. `change["delta_oracle_distance"]` is the stress profile of Eq. 7."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from stresscast_domain.arrays import Floats, Scores
from stresscast_domain.layout import Layout
from stresscast_domain.selection import Selection
from stresscast_evaluator.scope import EVERYTHING, Part, lead_words, resolve
from stresscast_evaluator.scoring.metrics import CHANGE_PREFIX, DEFAULT_METRIC, METRICS, Metric, distance_name
from stresscast_evaluator.scoring.shocks import failed_mechanisms
from stresscast_evaluator.stats.replicates import estimate_mean, simple_sample


@dataclass(frozen=True)
class Curve:
    values: tuple[float, ...]
    low: tuple[float, ...] | None
    high: tuple[float, ...] | None
    reliable: bool

    def __repr__(self) -> str:
        return f"<Curve of {len(self.values)} leads, from {self.values[0]:.4g} to {self.values[-1]:.4g}>"


@dataclass(frozen=True)
class Profile:
    """One mechanism at one horizon. Curves are keyed by metric, and those in `change` by `delta_` and the metric."""

    name: str
    horizon: int
    distance_name: str
    leads: tuple[int, ...]
    base: dict[str, Curve]
    shift: dict[str, Curve]
    change: dict[str, Curve]

    def __repr__(self) -> str:
        leads = lead_words(self.leads[0], self.leads[-1])
        return f"<Profile of {self.name}, {leads} of {self.horizon}: {len(self.base)} curves in base, shift and change>"


@dataclass(frozen=True)
class Profiles:
    mechanisms: tuple[Profile, ...]


def build_profiles(
    scores: Scores, layout: Layout, selection: Selection = EVERYTHING, metrics: Collection[str] = METRICS
) -> Profiles:
    """A profile for each selected mechanism and horizon, which defaults to the longest. Both arms are always given."""
    scope = resolve(layout, selection, longest=True, failed=failed_mechanisms(scores))
    scope.metrics[DEFAULT_METRIC].require(scores)
    parts = scope.parts
    profiles = tuple(
        Profile(part.mechanism.name, part.horizon, distance_name(part.mechanism.has_oracle), part.leads, {}, {}, {})
        for part in parts
    )
    for metric in scope.metrics.values():
        if metric.name in metrics and metric.is_in(scores):
            _add_curves(profiles, parts, scores, metric)
    return Profiles(profiles)


def _add_curves(profiles: Sequence[Profile], parts: Sequence[Part], scores: Scores, metric: Metric) -> None:
    terms = [scores[name] for name in metric.stored]
    for profile, part in zip(profiles, parts, strict=True):
        if part.mechanism.has_oracle or not metric.needs_oracle:
            base, shift = reduce(np.add, (part.by_lead(cells[part.cell]) for cells in terms))
            reliable = metric.is_reliable(heavy_share=0 if part.mechanism.finite_fourth_moment else 1)
            profile.base[metric.name] = curve_of(base, reliable)
            profile.shift[metric.name] = curve_of(shift, reliable)
            profile.change[CHANGE_PREFIX + metric.name] = curve_of(shift - base, reliable)


def curve_of(values: Floats, reliable: bool) -> Curve:
    """The curve of `values[replicate, lead]`."""
    estimates = estimate_mean(values.T)
    bounds = simple_sample(len(values)).bounds(estimates)
    low, high = (None, None) if bounds is None else (tuple(bound.tolist()) for bound in bounds)
    return Curve(tuple(estimates[:, 0].tolist()), low, high, reliable)
