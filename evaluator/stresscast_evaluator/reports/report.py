"""One submission's report: how much error Shift adds, and which part of it is whose (Eqs. 5 and 6)."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache
from itertools import compress
from typing import TypeVar

import numpy as np

from stresscast_domain.arrays import Floats, MetricScores, Scores
from stresscast_domain.law import MIN_VARIANCE
from stresscast_domain.layout import ARMS, Layout, MechanismLayout
from stresscast_domain.selection import Selection
from stresscast_evaluator.reports.diagnosis import Diagnosis, diagnose, directions
from stresscast_evaluator.reports.foresight import describe_foresight, origin_means
from stresscast_evaluator.reports.printing import attribution_text, levels_text
from stresscast_evaluator.scope import EVERYTHING, Scope, resolve
from stresscast_evaluator.scoring.losses import SQUARED, scored_levels
from stresscast_evaluator.scoring.metrics import CHANGE_PREFIX, DEFAULT_METRIC, distance_name
from stresscast_evaluator.scoring.noise import NOISE
from stresscast_evaluator.scoring.scorer import LeadMeans
from stresscast_evaluator.scoring.shocks import failed_mechanisms
from stresscast_evaluator.stats.directions import Roughness, measure_roughness, together, unevenness
from stresscast_evaluator.stats.replicates import (
    Interval,
    Replicates,
    Sample,
    estimate_mean,
    estimate_ratio,
    rounding_error,
    simple_sample,
)

# Figures that are not metrics of their own, with the metric whose conditions they share.
_LIKE = {"smse_ratio_of_means": "smse", "removable_distance": "expected_risk"}

_Value = TypeVar("_Value")


@dataclass(frozen=True, kw_only=True)
class Levels:
    """Scores of one arm or of both. `intervals` is keyed by field name, and is empty with one replicate.

    `realized_loss`, `oracle_distance` and the two risks are those of the selected loss.
    """

    mse: float
    oracle_distance: float
    smse: float
    smse_ratio_of_means: float
    environmental_risk: float | None = None
    expected_risk: float | None = None
    realized_loss: float
    outside_band: float | None = None
    pinball: float | None = None
    coverage: float | None = None
    expected_coverage: float | None = None
    interval_width: float | None = None
    oracle_width: float | None = None
    crossing_lead: float | None = None
    crossing_pair: float | None = None
    crossing_path: float | None = None
    # Oracle distance beyond the informed forecaster's, which stands for what the context cannot reveal (Eq. 2).
    removable_distance: float | None = None
    removable_share: float | None = None
    intervals: dict[str, Interval]

    def __repr__(self) -> str:
        return levels_text(self)


@dataclass(frozen=True, kw_only=True)
class Attribution:
    """Shift minus Base. The risks and the fraction are None for real noise, and for forecasts that saw the future."""

    name: str
    description: str
    sentence: str
    diagnosis: Diagnosis
    # By field name, for ΔB, ΔD and ΔR: 1 if it clearly rises, -1 if it clearly falls, and else 0. This is stricter
    # than `intervals`, which are the paper's.
    directions: dict[str, int]
    sweep: str | None = None
    strength: float | None = None
    distance_name: str
    replicates: int
    # The (arm, horizon) cells behind it, which are its weight in a mean over mechanisms.
    cells: int | None = None
    delta_mse: float
    delta_environmental_risk: float | None = None
    delta_oracle_distance: float
    delta_expected_risk: float | None = None
    delta_realized_loss: float
    delta_smse: float
    delta_smse_ratio_of_means: float
    # ΔD / (ΔB + ΔD), only where the total's interval lies above zero.
    fraction: float | None
    intervals: dict[str, Interval]
    base: Levels
    shift: Levels

    def __repr__(self) -> str:
        return attribution_text(self)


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
    loss: str
    # Where the forecasts have seen the future, if they have. Nothing is then attributed.
    foresight: str | None
    # The share of the point's squared distance that is noise it chases. The rest is systematic.
    noise_share: float | None
    # On a twin, the best possible is the twin's and not that of the user's data.
    is_twin: bool

    def __repr__(self) -> str:
        return f"<ReportData of {len(self.mechanisms)} mechanisms: see .summary, .overall and .mechanisms>"


_CHANGES = [
    field.name.removeprefix(CHANGE_PREFIX) for field in fields(Attribution) if field.name.startswith(CHANGE_PREFIX)
]


def build_report(
    scores: Scores,
    layout: Layout,
    selection: Selection = EVERYTHING,
    *,
    levels: tuple[float, ...] = (),
    informed: Scores | None = None,
    means: Mapping[str, LeadMeans] | None = None,
) -> ReportData:
    """Report on a selection. Its arms narrow the summary only, since a change needs both.

    `levels` are the quantile levels that were submitted, and `informed` the scores of the informed forecaster.
    A stored metric that is in `means` is read from there, which is far quicker, and has no intervals.
    """
    scope = resolve(layout, selection, failed=failed_mechanisms(scores))
    scope.metrics[DEFAULT_METRIC].require(scores)
    by_origin, uneven = {}, {}

    @cache
    def read(name: str) -> dict[str, Floats]:
        if means and name in means:
            return _by_part_of_means(means[name], scope)
        cells = scores[name]
        if name in SQUARED.stored:
            by_origin[name] = origin_means(cells, scope.mechanisms)
        if name == SQUARED.stored[0]:
            uneven.update({each.name: unevenness(cells, each) for each in scope.mechanisms})
        return _by_part(cells, scope)

    # The informed forecaster gives a mean, which is the best forecast under squared loss alone.
    figures = _estimates(scores, read, informed if scope.loss is SQUARED else None, scope)
    for name in SQUARED.stored:
        read(name)
    foresight = describe_foresight(scope.mechanisms, *(by_origin[name] for name in SQUARED.stored))
    names, shares, mechanisms, roughness = list(figures), {}, [], []
    for mechanism in scope.mechanisms:
        share = shares[mechanism.name] = np.array([by_mechanism[mechanism.name] for by_mechanism in figures.values()])
        sample = simple_sample(len(mechanism.replicates))
        weight = scope.weight_of(mechanism.name)
        risks, distances = (figures[name][mechanism.name] for name in ("environmental_risk", "oracle_distance"))
        roughness.append(
            rough := measure_roughness(mechanism, uneven[mechanism.name], risks, distances, scope.loss.squares)
        )
        own = _Estimates(names, share / weight, scope.only(mechanism.name), sample)
        rough = replace(rough, heavy_distance=rough.heavy_distance / weight)
        mechanisms.append(own.attribution(mechanism, rough, foresight))
    replicates = Replicates(scope.mechanisms)
    overall = _Estimates(names, replicates.add(shares), scope, replicates.sample(scope.names))
    kept = scored_levels(levels)
    return ReportData(
        summary=overall.levels(scope.arm_weights(is_change=False)),
        overall=overall.attribution(None, together(roughness), foresight),
        mechanisms=tuple(mechanisms),
        formula=f"Means over {scope.words}. The summary covers {scope.arm_words}; changes are Shift minus Base.",
        distance_name=distance_name(scope.has_oracle),
        nominal_coverage=round(kept[-1] - kept[0], 9) if len(kept) > 1 else None,
        loss=selection.loss,
        foresight=foresight,
        noise_share=_noise_share(scores, read, scope),
        is_twin=all(one.twin_of for one in scope.mechanisms),
    )


def is_degraded(total: Interval | None, level: float) -> bool:
    """Whether f exists: the change in expected risk lies above zero by more than rounding error."""
    return total is not None and total.sign(rounding_error(level)) > 0


def _noise_share(scores: Scores, stored: Callable[[str], dict[str, Floats]], scope: Scope) -> float | None:
    if NOISE not in scores:
        return None
    arms = scope.arm_weights(is_change=False)
    noise = sum(arms @ share[:, 0] for share in scope.shares(scores[NOISE]).values())
    risk, distance = (
        sum(parts[..., 0].sum(axis=0) @ arms for parts in stored(name).values()) for name in SQUARED.stored[1:]
    )
    return min(float(noise / distance), 1.0) if distance > rounding_error(risk) else None


def _by_part(cells: MetricScores, scope: Scope) -> dict[str, Floats]:
    """Each mechanism's share of a stored metric's estimates `[part, arm]`, over its own replicates."""
    return {
        mechanism: estimate_mean(np.array([part.weighted_sum(cells[part.cell]) for part in parts]))
        for mechanism, parts in scope.parts_by_mechanism.items()
    }


def _by_part_of_means(means: LeadMeans, scope: Scope) -> dict[str, Floats]:
    """`_by_part`, with NaN for each replicate's deviation."""
    return {
        mechanism: np.array([part.weighted_sum(means[part.cell]) for part in parts])[..., None]
        * np.array([1, *[math.nan] * len(parts[0].mechanism.replicates)])
        for mechanism, parts in scope.parts_by_mechanism.items()
    }


def _estimates(
    scores: Scores, stored: Callable[[str], dict[str, Floats]], informed: Scores | None, scope: Scope
) -> dict[str, dict[str, Floats]]:
    """Figure -> mechanism -> its share of the figure's estimates `[arm]`. `stored` gives a metric's `_by_part`."""
    figures = {
        name: {own: np.sum([stored(term)[own] for term in metric.stored], axis=(0, 1)) for own in scope.names}
        for name, metric in scope.metrics.items()
        if metric.is_in(scores)
    }
    # The ratio is taken within each cell, as the paper takes SMSE.
    ratios = figures["smse_ratio_of_means"] = {}
    for mechanism, parts in scope.parts_by_mechanism.items():
        weights = np.array([part.weight for part in parts])[:, None, None]
        mse, variance = (stored(name)[mechanism] / weights for name in SQUARED.stored[:2])
        ratios[mechanism] = (weights * estimate_ratio(mse, variance, MIN_VARIANCE)).sum(axis=0)
    if informed is not None:
        floors, distances = _by_part(scope.read(informed, "oracle_distance"), scope), figures["oracle_distance"]
        figures["removable_distance"] = {own: distances[own] - floor.sum(axis=0) for own, floor in floors.items()}
    return figures


class _Estimates:
    """Estimates `[figure, arm]` on one scope, without the figures that mean nothing there."""

    def __init__(self, names: list[str], estimates: Floats, scope: Scope, sample: Sample) -> None:
        metrics = {name: scope.metrics[_LIKE.get(name, name)] for name in names}
        self._has_oracle, self._loss = scope.has_oracle, scope.loss
        kept = [self._has_oracle or not metric.needs_oracle for metric in metrics.values()]
        self._reliable = {name: scope.is_reliable(metrics[name]) for name in compress(names, kept)}
        self._estimates = estimates[kept]
        self._sample = sample
        self._cells = len(ARMS) * len(scope.parts)

    def levels(self, arm_weights: Floats) -> Levels:
        values, intervals = self._read(arm_weights @ self._estimates)
        if "removable_distance" in values and values["oracle_distance"] > rounding_error(values["expected_risk"]):
            values["removable_share"] = min(max(values["removable_distance"] / values["oracle_distance"], 0.0), 1.0)
        return Levels(**values, intervals=intervals)

    def attribution(self, mechanism: MechanismLayout | None, rough: Roughness, foresight: str | None) -> Attribution:
        """That of one mechanism, or without one that of all together."""
        base, shift = (self.levels(arm_weights) for arm_weights in np.eye(2))
        estimates = self._estimates[:, 1] - self._estimates[:, 0]
        values, all_intervals = self._read(estimates)
        for risk in ("environmental_risk", "expected_risk") if foresight else ():
            values.pop(risk, None)
            all_intervals.pop(risk, None)
        changes, intervals = _as_changes(values), _as_changes(all_intervals)
        by_name = dict(zip(self._reliable, estimates, strict=True))
        in_base = dict(zip(self._reliable, self._estimates[:, 0, 0].tolist(), strict=True))
        strict = {
            CHANGE_PREFIX + name: span
            for name in ("environmental_risk", "oracle_distance", "expected_risk")
            if name in values
            and (span := rough.interval(by_name[name], self._sample, of_distance=name != "environmental_risk"))
        }
        fraction = None
        if is_degraded(strict.get("delta_expected_risk"), shift.expected_risk or 0.0):
            fraction = changes["delta_oracle_distance"] / changes["delta_expected_risk"]
            if interval := self._sample.ratio_interval(
                by_name["oracle_distance"], by_name["expected_risk"], self._reliable["expected_risk"]
            ):
                intervals["fraction"] = strict["fraction"] = interval
        diagnosis, sentence = (
            _withhold(foresight) if foresight else diagnose(in_base, changes, strict, fraction, self._loss)
        )
        return Attribution(
            name=mechanism.name if mechanism else "overall",
            description=mechanism.description if mechanism else "All selected mechanisms together.",
            sweep=mechanism.sweep if mechanism else None,
            strength=mechanism.strength if mechanism else None,
            directions=directions(in_base, changes, strict),
            sentence=sentence,
            diagnosis=diagnosis,
            distance_name=distance_name(self._has_oracle),
            replicates=self._sample.size,
            cells=self._cells,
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
        return values, {
            name: span for name, span in zip(self._reliable, intervals, strict=True) if not math.isnan(span.low)
        }


def _withhold(foresight: str) -> tuple[Diagnosis, str]:
    return "withheld", foresight


def _as_changes(figures: Mapping[str, _Value]) -> dict[str, _Value]:
    return {CHANGE_PREFIX + name: figures[name] for name in _CHANGES if name in figures}
