"""What a mechanism's figures mean, in one plain sentence."""

from collections.abc import Mapping
from typing import Literal

from stresscast_evaluator.replicates import Interval

Diagnosis = Literal[
    "environment",  # error rises, mostly because the future is less predictable
    "distance",  # error rises, mostly because the forecast is farther from the oracle
    "mixed",  # error rises, and the interval cannot tell which part is larger
    "opposed",  # the two parts move in opposite directions
    "improved",
    "unchanged",
    "inconclusive",
    "descriptive",  # real noise: no attribution
]


def diagnose(
    changes: Mapping[str, float], intervals: Mapping[str, Interval], fraction: float | None, rounding: float
) -> tuple[Diagnosis, str]:
    """Read the `delta_` figures of a report. Changes within `rounding` of zero count as none."""
    distance = changes["delta_oracle_distance"]
    if "delta_expected_risk" not in changes:
        return "descriptive", (
            f"MSE changes by {changes['delta_mse']:+.3g} and centre distance by {distance:+.3g}; "
            "real noise has no oracle, so the change cannot be attributed."
        )
    environment, total = changes["delta_environmental_risk"], changes["delta_expected_risk"]
    if max(abs(environment), abs(distance)) <= rounding:
        return "unchanged", "Nothing changes: the future is as predictable and the forecast as close to the oracle."
    parts = (
        f"environmental risk {moves(environment, intervals.get('delta_environmental_risk'), rounding)} "
        f"and oracle distance {moves(distance, intervals.get('delta_oracle_distance'), rounding)}"
    )
    if not intervals:
        return "inconclusive", f"One replicate gives no interval, so this may be chance: {parts}."

    total_interval = intervals["delta_expected_risk"]
    trend = total_interval.sign(rounding)
    net = f"expected error {moves(total, total_interval, rounding)}"
    if intervals["delta_environmental_risk"].sign(rounding) * intervals["delta_oracle_distance"].sign(rounding) < 0:
        return "opposed", f"The two parts move in opposite directions: {parts}, so {net}."
    if trend < 0:
        return "improved", f"Shift adds no error: {net}, as {parts}."
    if fraction is None:
        span = f"{total_interval.low:+.3g} to {total_interval.high:+.3g}"
        return "inconclusive", f"The interval cannot tell whether expected error rises or falls ({span}): {parts}."
    return _share_out(fraction, intervals.get("fraction"), f"{total:+.3g}", parts)


def percent(share: float) -> str:
    """A share in whole percent, unless that would round it to all or nothing."""
    if 0.0005 <= share < 0.01 or 0.99 < share <= 0.9995:
        return f"{share:.1%}"
    return f"{share:z.0%}"


def _share_out(fraction: float, interval: Interval | None, added: str, parts: str) -> tuple[Diagnosis, str]:
    if interval is None or interval.low <= 0.5 <= interval.high:
        split = f"about {percent(1 - fraction)} of it is a less predictable future" if 0 < fraction < 1 else parts
        return "mixed", f"Expected error rises ({added}): {split}, but the interval cannot tell which part is larger."
    diagnosis: Diagnosis = "environment" if fraction < 0.5 else "distance"
    cause = "a less predictable future" if fraction < 0.5 else "a forecast farther from the oracle"
    share = max(fraction, 1 - fraction)
    if share > 0.9995:
        return diagnosis, f"All of the added error ({added}) is {cause}: {parts}."
    return diagnosis, f"{percent(share)} of the added error ({added}) is {cause}."


def moves(change: float, interval: Interval | None, rounding: float) -> str:
    if abs(change) <= rounding:
        return "stays the same"
    if interval is not None and not interval.sign(rounding):
        return f"shows no clear change ({change:+.3g})"
    return f"{'rises' if change > 0 else 'falls'} by {abs(change):.3g}"
