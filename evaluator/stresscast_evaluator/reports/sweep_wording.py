"""A sweep's result in plain words."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stresscast_evaluator.reports.sweeps import Sweep, SweepPoint

_NUMBERS = ("One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")
_LASTING = {
    "level_shift": "a level shift",
    "trend_break": "a trend break",
    "season_change": "the seasons change size",
    "clock_change": "the clock changes",
}
# Responses that differ by less across the strengths are given as one figure.
_ALIKE = 0.05


def describe_sweep(sweep: "Sweep") -> str:
    """How far the forecast follows the stress, and where the model breaks."""
    if sweep.failed:
        where = "every gap" if sweep.failed == sweep.strengths else f"a gap of {strength_words(sweep, sweep.failed[0])}"
        earlier = f" {_describe_breaking(sweep)}" if sweep.breaking_point != sweep.failed[0] else ""
        return f"It fails {where}: it raises an error or gives no finite forecast.{earlier}"
    sentence = _describe_recovery(sweep) if sweep.is_recovery else _describe_breaking(sweep)
    broken = [one for one in sweep.points if one.replicates > 1 and _reaches_risk(one, one.delta_oracle_distance)]
    is_claimed = broken and (sweep.is_recovery or sweep.breaking_point is not None)
    if is_claimed and all(one.directions.get("delta_oracle_distance") != 1 for one in broken):
        sentence += " That may be chance, since the rise in its error is not clear."
    return sentence if sweep.is_recovery else f"{_describe_response(sweep)} {sentence}".strip()


def strength_words(sweep: "Sweep", strength: float) -> str:
    """A strength with its unit."""
    if sweep.unit:
        return f"{number(strength)} √B ({number(strength * sweep.unit)} in the data's units)"
    if sweep.is_recovery or sweep.shock in ("stuck", "gap", "clock_change"):
        return f"{number(strength)} step{'s' * (number(strength) != '1')}"
    return f"a change of {strength:.0%}" if sweep.shock == "season_change" else f"strength {number(strength)}"


def breaking_words(sweep: "Sweep") -> str:
    """The breaking point as a table's cell."""
    if sweep.breaking_point is None:
        return "never" if sweep.is_recovery else "unclear" if _is_close(sweep) else "holds"
    return "fails" if sweep.strengths[0] in sweep.failed else number(sweep.breaking_point)


def number(value: float) -> str:
    """Two or three digits, without an exponent for any likely strength."""
    return f"{value:,.0f}" if 10 <= value < 1e9 else f"{value:.2g}"


def _is_close(sweep: "Sweep") -> bool:
    """Whether the figures leave room for a break at some strength."""
    intervals = ((one, one.intervals.get("delta_oracle_distance")) for one in sweep.points)
    return any(_reaches_risk(one, found.high if found else one.delta_oracle_distance) for one, found in intervals)


def _reaches_risk(point: "SweepPoint", added_distance: float) -> bool:
    return added_distance >= (point.base.environmental_risk or 0)


def _describe_response(sweep: "Sweep") -> str:
    responses = [point.response for point in sweep.points if point.response is not None]
    if not responses:
        return ""
    share = f"{sum(responses) / len(responses):z.0%}"
    if max(responses) - min(responses) >= _ALIKE:
        share = f"{min(responses):z.0%} to {max(responses):z.0%}"
    if sweep.shock == "spike":
        return f"It passes {share} of a spike into its forecast."
    if sweep.shock in _LASTING and (age := sweep.shock_age):
        steps = f"{_NUMBERS[age - 1] if age <= len(_NUMBERS) else age} step{'s' * (age > 1)}"
        return f"{steps} after {_LASTING[sweep.shock]} the forecast has followed {share} of it."
    return f"The forecast follows {share} of the change."


def _describe_breaking(sweep: "Sweep") -> str:
    if sweep.breaking_point is None:
        verdict = "does not clearly break up to" if _is_close(sweep) else "holds through"
        return f"It {verdict} {strength_words(sweep, sweep.strengths[-1])}, the severest tried."
    if sweep.breaking_point == sweep.strengths[0]:
        return f"It breaks already at {strength_words(sweep, sweep.breaking_point)}."
    return f"It breaks at {strength_words(sweep, sweep.breaking_point)}."


def _describe_recovery(sweep: "Sweep") -> str:
    event = _LASTING.get(sweep.shock or "", "the shock")
    if sweep.breaking_point is None:
        return f"It has not recovered {strength_words(sweep, max(sweep.strengths))} after {event}."
    within = "within " * (sweep.breaking_point == min(sweep.strengths))
    return f"It recovers {within}{strength_words(sweep, sweep.breaking_point)} after {event}."
