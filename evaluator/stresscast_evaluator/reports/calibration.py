"""Whether a model's outer quantiles make an interval that is too narrow, too wide or off centre."""

from typing import Literal

from stresscast_evaluator.reports.report import Attribution, Levels, ReportData
from stresscast_evaluator.reports.wording import listed_stresses, size

Fault = Literal["too narrow", "off centre", "too wide"]

# Coverage is at fault if its whole 95% interval lies this far from the nominal, as a share of what should be missed.
_TOLERANCE = 0.15
# An interval that covers too little is off centre if it has at least this share of the oracle's width.
_WIDE_ENOUGH = 0.9
# On counts even the oracle's interval covers too much.
_CLEARLY_WIDER = 1.05


def interval_fault(levels: Levels, nominal: float) -> Fault | None:
    """What is clearly wrong with the intervals of one arm, if anything."""
    coverage, slack = levels.intervals.get("expected_coverage"), _TOLERANCE * min(nominal, 1 - nominal)
    if coverage is None or (width := relative_width(levels)) is None:
        return None
    if coverage.high < nominal - slack:
        return "too narrow" if width < _WIDE_ENOUGH else "off centre"
    return "too wide" if coverage.low > nominal + slack and width > _CLEARLY_WIDER else None


def relative_width(levels: Levels) -> float | None:
    """The interval's width as a share of the oracle's."""
    return (levels.interval_width or 0.0) / levels.oracle_width if levels.oracle_width else None


def describe_intervals(report: ReportData) -> str | None:
    """Each fault with the stresses under which it happens and its worst case, or else the coverage and width."""
    nominal, summary = report.nominal_coverage, report.summary
    if not nominal or summary.expected_coverage is None or not summary.oracle_width:
        return None
    cases: dict[Fault, list[tuple[Attribution, Levels]]] = {}
    for mechanism in report.mechanisms:
        for arm in (mechanism.base, mechanism.shift):
            if fault := interval_fault(arm, nominal):
                cases.setdefault(fault, []).append((mechanism, arm))
    subject = f"Its {100 * nominal:g}% interval"
    if not cases:
        return f"{subject} {_figures(summary)}."

    def miss(case: tuple[Attribution, Levels]) -> float:
        return abs((case[1].expected_coverage or 0.0) - nominal)

    ordered = {fault: sorted(found, key=miss, reverse=True) for fault, found in cases.items()}
    faults = sorted(ordered, key=lambda fault: miss(ordered[fault][0]), reverse=True)
    places = "; ".join(f"{fault} {_where(ordered[fault], len(report.mechanisms))}" for fault in faults)
    return f"{subject} is {places}. At worst it {_figures(ordered[faults[0]][0][1])}."


def _where(cases: list[tuple[Attribution, Levels]], mechanisms: int) -> str:
    if len(cases) == 2 * mechanisms:
        return "throughout"
    stressed = [mechanism for mechanism, arm in cases if arm is mechanism.shift]
    if not stressed:
        return f"in the Base of {listed_stresses((mechanism for mechanism, _ in cases), most=2)}"
    if len(cases) - len(stressed) > mechanisms / 2:
        return f"even without stress, and under {listed_stresses(stressed, most=2)}"
    return f"under {listed_stresses(stressed, most=3)}"


def _figures(levels: Levels) -> str:
    return f"covers {levels.expected_coverage:.0%}, with {size(relative_width(levels) or 0.0)} of the oracle's width"
