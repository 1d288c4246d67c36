"""One submission's report: how much error Shift adds, and which part of it is whose (Eqs. 5 and 6)."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import TypeVar

import numpy as np

from stresscast_domain.arrays import Floats, MetricScores, Scores
from stresscast_domain.layout import Layout
from stresscast_domain.selection import Selection
from stresscast_evaluator.reports.diagnosis import Diagnosis, diagnose
from stresscast_evaluator.scope import EVERYTHING, Scope, resolve
from stresscast_evaluator.scoring.losses import MIN_VARIANCE, scored_levels
from stresscast_evaluator.scoring.metrics import CHANGE_PREFIX, METRICS, distance_name
from stresscast_evaluator.stats.replicates import (
    Interval,
    Replicates,
    Sample,
    estimate_mean,
    estimate_ratio,
    rounding_error,
    simple_sample,
)

_CHANGES = ("mse", "oracle_distance", "smse", "smse_ratio_of_means", "environmental_risk", "expected_risk")
# Figures that are not metrics of their own, with the metric whose conditions they share.
_LIKE = {"smse_ratio_of_means": "smse", "removable_distance": "expected_risk"}

_Value = TypeVar("_Value")


@dataclass(frozen=True, kw_only=True)
class Levels:
    """Scores of one arm or of both. `intervals` is keyed by field name, and is empty with one replicate."""

    mse: float
    oracle_distance: float
    smse: float
    smse_ratio_of_means: float
    environmental_risk: float | None = None
    expected_risk: float | None = None
    outside_band: float | None = None
    pinball: float | None = None
    coverage: float | None = None
    crossing_lead: float | None = None
    crossing_pair: float | None = None
    crossing_path: float | None = None
    # Oracle distance beyond the informed forecaster's, which stands for what the context cannot reveal (Eq. 2).
    removable_distance: float | None = None
    removable_share: float | None = None
    intervals: dict[str, Interval]


@dataclass(frozen=True, kw_only=True)
class Attribution:
    """Shift minus Base. Real noise has no oracle, so its risks and fraction are None."""

    name: str
    description: str
    sentence: str
    diagnosis: Diagnosis
    distance_name: str
    replicates: int
    delta_mse: float
    delta_environmental_risk: float | None = None
    delta_oracle_distance: float
    delta_expected_risk: float | None = None
    delta_smse: float
    delta_smse_ratio_of_means: float
    # ΔD / (ΔB + ΔD), only where the total's interval lies above zero.
    fraction: float | None
    intervals: dict[str, Interval]
    base: Levels
    shift: Levels


@dataclass(frozen=True)
class ReportData:
    """The figures of a report."""

    summary: Levels  # over the selected arms
    overall: Attribution  # all selected mechanisms together
    mechanisms: tuple[Attribution, ...]
    formula: str
    distance_name: str
    # What `coverage` should be: the highest scored level minus the lowest.
    nominal_coverage: float | None


def build_report(
    scores: Scores,
    layout: Layout,
    selection: Selection = EVERYTHING,
    *,
    levels: tuple[float, ...] = (),
    informed: Scores | None = None,
) -> ReportData:
    """Report on a selection. Its arms narrow the summary only, since a change needs both.

    `levels` are the quantile levels that were submitted, and `informed` the scores of the informed forecaster.
    """
    scope = resolve(layout, selection)
    figures = _estimates(scores, informed, scope)
    names, shares, mechanisms = list(figures), {}, []
    for mechanism in scope.mechanisms:
        share = shares[mechanism.name] = np.array([by_mechanism[mechanism.name] for by_mechanism in figures.values()])
        sample = simple_sample(len(mechanism.replicates))
        own = _Estimates(names, share / scope.weight_of(mechanism.name), scope.only(mechanism.name), sample)
        mechanisms.append(own.attribution(mechanism.name, mechanism.description))
    replicates = Replicates(scope.mechanisms)
    overall = _Estimates(names, replicates.add(shares), scope, replicates.sample(scope.names))
    kept = scored_levels(levels)
    return ReportData(
        summary=overall.levels(scope.arm_weights(is_change=False)),
        overall=overall.attribution("overall", "All selected mechanisms together."),
        mechanisms=tuple(mechanisms),
        formula=f"Means over {scope.words}. The summary covers {scope.arm_words}; changes are Shift minus Base.",
        distance_name=distance_name(scope.has_oracle),
        nominal_coverage=round(kept[-1] - kept[0], 9) if len(kept) > 1 else None,
    )


def is_degraded(total: Interval | None, level: float) -> bool:
    """Whether f exists: the change in expected risk lies above zero by more than rounding error."""
    return total is not None and total.sign(rounding_error(level)) > 0


def _estimates(scores: Scores, informed: Scores | None, scope: Scope) -> dict[str, dict[str, Floats]]:
    """Figure -> mechanism -> its share of the figure's estimates `[arm]`, over its own replicates."""

    def by_part(cells: MetricScores) -> dict[str, Floats]:
        return {
            mechanism: estimate_mean(np.array([part.weighted_sum(cells[part.cell]) for part in parts]))
            for mechanism, parts in scope.parts_by_mechanism.items()
        }

    def summed(estimates: dict[str, Floats]) -> dict[str, Floats]:
        return {mechanism: own.sum(axis=0) for mechanism, own in estimates.items()}

    # The ratio is taken within each cell, as the paper takes SMSE.
    in_ratio = {name: by_part(scores[name]) for name in ("mse", "environmental_risk")}
    figures = {
        name: summed(in_ratio.get(name) or by_part(scores[name]))
        for name, metric in METRICS.items()
        if not metric.sum_of and name in scores
    }
    for name, metric in METRICS.items():
        if metric.sum_of:
            figures[name] = {own: np.sum([figures[term][own] for term in metric.sum_of], axis=0) for own in scope.names}
    ratios = figures["smse_ratio_of_means"] = {}
    for mechanism, parts in scope.parts_by_mechanism.items():
        weights = np.array([part.weight for part in parts])[:, None, None]
        mse, variance = (estimates[mechanism] / weights for estimates in in_ratio.values())
        ratios[mechanism] = (weights * estimate_ratio(mse, variance, MIN_VARIANCE)).sum(axis=0)
    if informed is not None:
        floors = summed(by_part(informed["oracle_distance"]))
        figures["removable_distance"] = {own: figures["oracle_distance"][own] - floor for own, floor in floors.items()}
    return figures


class _Estimates:
    """Estimates `[figure, arm]` on one scope, without the figures that mean nothing there."""

    def __init__(self, names: list[str], estimates: Floats, scope: Scope, sample: Sample) -> None:
        metrics = {name: METRICS[_LIKE.get(name, name)] for name in names}
        self._has_oracle = scope.has_oracle
        kept = [self._has_oracle or not metric.needs_oracle for metric in metrics.values()]
        self._reliable = {name: scope.is_reliable(metrics[name]) for name in compress(names, kept)}
        self._estimates = estimates[kept]
        self._sample = sample

    def levels(self, arm_weights: Floats) -> Levels:
        values, intervals = self._read(arm_weights @ self._estimates)
        if "removable_distance" in values and values["oracle_distance"] > rounding_error(values["expected_risk"]):
            values["removable_share"] = min(max(values["removable_distance"] / values["oracle_distance"], 0.0), 1.0)
        return Levels(**values, intervals=intervals)

    def attribution(self, name: str, description: str) -> Attribution:
        base, shift = (self.levels(arm_weights) for arm_weights in np.eye(2))
        estimates = self._estimates[:, 1] - self._estimates[:, 0]
        values, all_intervals = self._read(estimates)
        changes, intervals = _as_changes(values), _as_changes(all_intervals)
        fraction = None
        if is_degraded(intervals.get("delta_expected_risk"), shift.expected_risk or 0.0):
            fraction = changes["delta_oracle_distance"] / changes["delta_expected_risk"]
            by_name = dict(zip(self._reliable, estimates, strict=True))
            if interval := self._sample.ratio_interval(
                by_name["oracle_distance"], by_name["expected_risk"], self._reliable["expected_risk"]
            ):
                intervals["fraction"] = interval
        in_base = dict(zip(self._reliable, self._estimates[:, 0, 0].tolist(), strict=True))
        diagnosis, sentence = diagnose(in_base, changes, intervals, fraction)
        return Attribution(
            name=name,
            description=description,
            sentence=sentence,
            diagnosis=diagnosis,
            distance_name=distance_name(self._has_oracle),
            replicates=self._sample.size,
            **changes,
            fraction=fraction,
            intervals=intervals,
            base=base,
            shift=shift,
        )

    def _read(self, estimates: Floats) -> tuple[dict[str, float], dict[str, Interval]]:
        values = dict(zip(self._reliable, estimates[:, 0].tolist(), strict=True))
        if (bounds := self._sample.bounds(estimates)) is None:
            return values, {}
        intervals = map(Interval, bounds[0].tolist(), bounds[1].tolist(), self._reliable.values())
        return values, dict(zip(self._reliable, intervals, strict=True))


def _as_changes(figures: Mapping[str, _Value]) -> dict[str, _Value]:
    return {CHANGE_PREFIX + name: figures[name] for name in _CHANGES if name in figures}
