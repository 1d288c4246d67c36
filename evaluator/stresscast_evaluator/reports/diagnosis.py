"""What a mechanism's figures mean, in one plain sentence."""

import math
from collections.abc import Mapping
from typing import Literal

from stresscast_domain.wording import capitalised
from stresscast_evaluator.scoring.losses import Loss
from stresscast_evaluator.stats.replicates import Interval, rounding_error

Diagnosis = Literal[
    "environment",  # error rises, mostly because the future is less predictable
    "distance",  # error rises, mostly because the forecast is farther from the oracle
    "mixed",  # error rises, and the interval cannot tell which part is larger
    "opposed",  # the two parts move in opposite directions
    "improved",
    "unchanged",
    "inconclusive",
    "descriptive",  # real noise: no attribution
    "withheld",  # the forecasts have seen the future: no attribution
]

_PARTS = ("delta_environmental_risk", "delta_oracle_distance", "delta_expected_risk")
# An interval within this share of Base's expected error rules out a change that matters, whichever its sign.
_SMALL_CHANGE = 0.05
# A share is stated without its interval only if both ends lie this close to it.
_SURE_SHARE = 0.1


def diagnose(
    base: Mapping[str, float],
    changes: Mapping[str, float],
    intervals: Mapping[str, Interval],
    fraction: float | None,
    loss: Loss,
) -> tuple[Diagnosis, str]:
    """Read a report's `delta_` figures under a loss, given the levels in Base that they start from.

    The `intervals` of the changes are those of `stats/directions.py`.
    """
    if "delta_expected_risk" not in changes:
        return "descriptive", (
            f"{capitalised(loss.label)} changes by {changes['delta_realized_loss']:+.3g} and centre "
            f"distance by {changes['delta_oracle_distance']:+.3g}; real noise has no oracle, so the change cannot be "
            "attributed."
        )
    diagnosis, words = _attribute(base, changes, intervals, fraction)
    return diagnosis, f"{words}."


def directions(
    base: Mapping[str, float], changes: Mapping[str, float], intervals: Mapping[str, Interval]
) -> dict[str, int]:
    """For ΔB, ΔD and ΔR: 1 if it clearly rises, -1 if it clearly falls, and else 0."""
    if "delta_expected_risk" not in changes:
        return {}
    risk_rounding, rounding = _roundings(base, changes)
    tolerances = zip(_PARTS, (risk_rounding, rounding, rounding), strict=True)
    return {name: intervals[name].sign(tolerance) if name in intervals else 0 for name, tolerance in tolerances}


def _roundings(base: Mapping[str, float], changes: Mapping[str, float]) -> list[float]:
    """No forecast enters environmental risk, so an absurd one must not turn its change into rounding error."""
    names = ("environmental_risk", "expected_risk")
    return [rounding_error(base[name] + max(changes[f"delta_{name}"], 0.0)) for name in names]


def _attribute(
    base: Mapping[str, float], changes: Mapping[str, float], intervals: Mapping[str, Interval], fraction: float | None
) -> tuple[Diagnosis, str]:
    risk_rounding, rounding = _roundings(base, changes)
    risk, distance, total = (changes[name] for name in _PARTS)
    of_risk, of_distance, of_total = map(intervals.get, _PARTS)
    if _stays(risk, of_risk, risk_rounding) and _stays(distance, of_distance, rounding):
        return "unchanged", "Nothing changes: the future is as predictable and the forecast as close to the oracle"
    parts = (
        f"environmental risk {moves(risk, of_risk, risk_rounding)} "
        f"and oracle distance {moves(distance, of_distance, rounding)}"
    )
    if not (of_risk and of_distance and of_total):
        return "inconclusive", f"One replicate gives no interval, so this may be chance: {parts}"

    net = f"expected error {moves(total, of_total, rounding)}"
    if of_risk.sign(risk_rounding) * of_distance.sign(rounding) < 0:
        return "opposed", f"The two parts move in opposite directions: {parts}, so {net}"
    if of_total.sign(rounding) < 0:
        return "improved", f"{capitalised(net)}, as {parts}"
    if fraction is not None:
        return _share_out(fraction, intervals.get("fraction"), f"{total:+.3g}", parts)
    if not of_total.reliable:
        return (
            "inconclusive",
            f"Heavy tails make squared error too erratic for a verdict, so try absolute loss: {parts}",
        )
    span, reach = f"{of_total.low:+.3g} to {of_total.high:+.3g}", max(-of_total.low, of_total.high)
    if reach < _SMALL_CHANGE * base["expected_risk"]:
        most = max(1, math.ceil(100 * reach / base["expected_risk"]))
        return "inconclusive", f"Expected error changes by less than {most}%, if at all ({span}): {parts}"
    return "inconclusive", f"The interval cannot tell whether expected error rises or falls ({span}): {parts}"


def percent(share: float) -> str:
    """A share in whole percent, unless that would round it to all or nothing."""
    if 0.0005 <= share < 0.01 or 0.99 < share <= 0.9995:
        return f"{share:.1%}"
    return f"{share:z.0%}"


def _share_out(fraction: float, interval: Interval | None, added: str, parts: str) -> tuple[Diagnosis, str]:
    if interval is None or interval.low <= 0.5 <= interval.high:
        split = f"about {percent(1 - fraction)} of it is a less predictable future" if 0 < fraction < 1 else parts
        return "mixed", f"Expected error rises ({added}): {split}, but the interval cannot tell which part is larger"
    diagnosis: Diagnosis = "environment" if fraction < 0.5 else "distance"
    cause = "a less predictable future" if fraction < 0.5 else "a forecast farther from the oracle"
    low, share, high = sorted(min(max(end, 1 - end), 1.0) for end in (interval.low, fraction, interval.high))
    is_sure = max(share - low, high - share) <= _SURE_SHARE
    if share > 0.9995:
        return diagnosis, f"{'All' if is_sure else 'Most or all'} of the added error ({added}) is {cause}: {parts}"
    span = "" if is_sure else f" (95% interval {percent(low)} to {percent(high)})"
    return diagnosis, f"{percent(share)} of the added error ({added}) is {cause}{span}"


def moves(change: float, interval: Interval | None, rounding: float) -> str:
    """How a figure changes, in a few words."""
    if _stays(change, interval, rounding):
        return "stays the same"
    if interval is not None and not interval.sign(rounding):
        return f"shows no clear change ({change:+.3g})"
    return f"{'rises' if change > 0 else 'falls'} by {abs(change):.3g}"


def _stays(change: float, interval: Interval | None, rounding: float) -> bool:
    """Replicates whose changes merely cancel do not count."""
    return (abs(change) if interval is None else max(-interval.low, interval.high)) <= rounding
