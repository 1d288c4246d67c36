"""End-to-end controls whose attribution is known in advance: Table 17's pass rules and Appendix F's offset check."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stresscast_domain.arrays import Scores
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import Layout
from stresscast_domain.selection import Selection
from stresscast_domain.wording import listed
from stresscast_evaluator.inference.bounds import PAPER_MARGIN, fraction_bounds
from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scope import resolve

OFFSETS = (0.0, 0.1, 0.25, 0.5)
# The two positive controls are rules about this forecaster. Naive, say, would rightly fail the scale control.
CONTROL_FORECASTER = "ar"
# The controls' scores are of order 1 or less, so anything smaller than this is rounding error.
ZERO = 1e-12

_POINT_METRICS = ("mse", "oracle_distance", "environmental_risk", "smse")


@dataclass(frozen=True)
class ControlRow:
    control: str
    model: str
    rule: str
    observed: str
    passed: bool


@dataclass(frozen=True)
class Controls:
    passed: bool
    rows: tuple[ControlRow, ...]


def check_controls(models: Mapping[str, Scores], offsets: Mapping[float, Scores], layout: Layout) -> Controls:
    """Check a batch of the `controls` suite. `offsets[δ]` are `Scorer.score_oracle(δ)`."""
    resolve(layout, Selection(mechanisms=("identical", "innovation_scale", "information_gap")))
    if CONTROL_FORECASTER not in models:
        raise InvalidInputError(f"The controls need the scores of {CONTROL_FORECASTER!r}; got {listed(models)}.")
    if missing := [offset for offset in OFFSETS if offset not in offsets]:
        raise InvalidInputError(f"The controls need the oracle's scores at the offsets {listed(missing)}.")
    rows = (
        *(_identical(model, scores) for model, scores in models.items()),
        *_positive_controls(models[CONTROL_FORECASTER], layout),
        *(_offset(offset, offsets[offset]) for offset in OFFSETS),
    )
    return Controls(all(row.passed for row in rows), rows)


def _identical(model: str, scores: Scores) -> ControlRow:
    largest = _largest_effect(scores, "identical", _POINT_METRICS)
    observed = f"largest effect at any replicate, origin and lead: {largest:.3g}"
    return ControlRow("identical", model, "every paired effect is zero", observed, largest <= ZERO)


def _positive_controls(scores: Scores, layout: Layout) -> tuple[ControlRow, ControlRow]:
    loaded = {name: scores[name] for name in _POINT_METRICS}
    return _innovation_scale(loaded, layout), _information_gap(loaded, layout)


def _innovation_scale(scores: Scores, layout: Layout) -> ControlRow:
    [cell] = fraction_bounds({CONTROL_FORECASTER: scores}, layout, Selection(mechanisms=("innovation_scale",))).rows
    observed = (
        f"ΔB = {cell.delta_environmental_risk:.6f}, f = {_percent(cell.fraction)}, U = {_percent(cell.upper_bound)}"
    )
    rule = f"ΔB > 0 and f's upper bound U < {PAPER_MARGIN:.0%}"
    passed = cell.delta_environmental_risk > ZERO and bool(cell.within_margin)
    return ControlRow("innovation_scale", CONTROL_FORECASTER, rule, observed, passed)


def _information_gap(scores: Scores, layout: Layout) -> ControlRow:
    [found] = build_report(scores, layout, Selection(mechanisms=("information_gap",))).mechanisms
    interval = found.intervals.get("delta_oracle_distance")
    span = "no interval" if interval is None else f"{interval.low:.6f}, {interval.high:.6f}"
    observed = (
        f"ΔB = {found.delta_environmental_risk:z.6f}, ΔD = {found.delta_oracle_distance:z.6f} [{span}], "
        f"f = {_percent(found.fraction)}"
    )
    same_risk = _largest_effect(scores, "information_gap", ("environmental_risk",)) <= ZERO
    passed = same_risk and interval is not None and interval.sign(ZERO) > 0
    if same_risk and not passed and found.delta_oracle_distance > ZERO:
        observed += "; more seeds may settle it"
    return ControlRow("information_gap", CONTROL_FORECASTER, "ΔB = 0 and ΔD's interval > 0", observed, passed)


def _offset(offset: float, scores: Scores) -> ControlRow:
    largest = max(float(np.abs(values - offset**2).max()) for values in scores["oracle_distance"].values())
    rule = f"oracle distance is {offset**2:g} everywhere"
    return ControlRow("offset", f"oracle + {offset:g}", rule, f"largest error: {largest:.3g}", largest <= ZERO)


def _largest_effect(scores: Scores, mechanism: str, metrics: tuple[str, ...]) -> float:
    return max(
        float(np.abs(values[1] - values[0]).max())
        for metric in metrics
        for cell, values in scores[metric].items()
        if cell.mechanism == mechanism
    )


def _percent(share: float | None) -> str:
    return "undefined" if share is None else f"{share:.2%}"
