"""What a report says first: how good the model is, then its weaknesses, worst first."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from stresscast_domain.layout import ARMS, UNSTRESSED, PointKind
from stresscast_evaluator.reports.calibration import describe_intervals
from stresscast_evaluator.reports.printing import findings_text
from stresscast_evaluator.reports.report import Attribution, Levels, ReportData
from stresscast_evaluator.reports.sweeps import Sweep
from stresscast_evaluator.reports.wording import above_best, listed_stresses, ordinal, size, stress_of
from stresscast_evaluator.scoring.losses import SQUARED, find_loss
from stresscast_evaluator.stats.replicates import rounding_error

# A change below this share of Base's expected error is not worth a line, however clear it is.
_LEAST_CHANGE = 0.01
_MOSTLY = 2 / 3
_FAR_WORSE = 1.5


@dataclass(frozen=True)
class Finding:
    """What one stress does. A sweep is one stress."""

    stress: str
    sentence: str
    # Whether the model's own part of the error, its distance, clearly grows.
    is_weakness: bool


@dataclass(frozen=True)
class Findings:
    """A report in a few sentences."""

    headline: str
    # D / B: how far expected error lies above the best possible. None for real noise, or if B is 0.
    excess: float | None = None
    # Among the model and the batch's reference forecasters.
    rank: int | None = None
    ranked: int | None = None
    remarks: tuple[str, ...] = ()  # on the model as a whole
    stresses: tuple[Finding, ...] = ()  # weaknesses first, each kind worst first
    unchanged: tuple[str, ...] = ()  # the stresses without a clear change of 1% or more
    closing: str = ""  # one line for those

    def __repr__(self) -> str:
        return findings_text(self)


def build_findings(
    report: ReportData,
    references: Mapping[str, float],
    point: PointKind = "mean",
    sweeps: Iterable[Sweep] = (),
    unstressed: ReportData | None = None,
) -> Findings:
    """Read a report. `references` are the other reference forecasters' distances on its selection, by name.

    A twin's headline and rank are without stress: those of the report `unstressed`, on which `references` then are.
    """
    if report.foresight:
        return Findings(report.foresight)
    by_stress: dict[str, list[Attribution]] = {}
    by_name = {sweep.name: sweep for sweep in sweeps}
    # A sweep is judged by its points, in which a model's bias has cancelled between the two signs.
    points = {name: point for sweep in by_name.values() for point in sweep.points for name in point.mechanisms}
    failures = [Finding(name, sweep.sentence, is_weakness=True) for name, sweep in by_name.items() if sweep.failed]
    stressed = (each for each in report.mechanisms if not (report.is_twin and each.name == UNSTRESSED))
    for mechanism in (points.get(each.name, each) for each in stressed):
        if stress_of(mechanism) not in (failure.stress for failure in failures):
            by_stress.setdefault(stress_of(mechanism), []).append(mechanism)
    worst = {stress: max(mechanisms, key=_severity) for stress, mechanisms in by_stress.items()}
    changed = sorted(filter(_has_changed, worst.values()), key=_severity, reverse=True)
    unchanged = tuple(stress for stress, mechanism in worst.items() if not _has_changed(mechanism))

    leading = unstressed or report
    summary = leading.summary
    distance, risk = summary.oracle_distance, summary.environmental_risk
    rounding = rounding_error(distance + (risk or 0.0))
    better = sorted((name for name in references if references[name] < distance - rounding), key=references.__getitem__)
    remarks = (
        _describe_donor(report),
        _describe_noise(leading),
        None if report.is_twin else _describe_farthest(report),
        describe_intervals(report),
        _describe_median(report, point),
    )
    return Findings(
        headline=_describe_level(leading) + _describe_rank(better, references, risk),
        excess=distance / risk if risk else None,
        rank=len(better) + 1 if references else None,
        ranked=len(references) + 1 if references else None,
        remarks=tuple(filter(None, remarks)),
        stresses=(*failures, *(_finding(each, by_name.get(stress_of(each)), report.is_twin) for each in changed)),
        unchanged=unchanged,
        closing=_describe_rest([worst[stress] for stress in unchanged]),
    )


def _finding(worst: Attribution, sweep: Sweep | None, is_twin: bool) -> Finding:
    """A sweep speaks for itself where the future is as predictable as before, but for a twin's floor or rounding."""
    speaks = sweep and sweep.shock and (not _is_harder(worst) or (is_twin and sweep.shock != "change"))
    sentences = [] if speaks else [_describe_stress(worst)]
    if sweep and (speaks or sweep.breaking_point):
        sentences.append(sweep.sentence)
    return Finding(stress_of(worst), " ".join(sentences), _is_weakness(worst))


def _describe_level(report: ReportData) -> str:
    summary, loss = report.summary, find_loss(report.loss)
    if summary.environmental_risk is None:
        figures = f"Centre distance is {summary.oracle_distance:.3g} and {loss.label} {summary.realized_loss:.3g}"
        return f"{figures}; real noise has no known best."
    level = f"{loss.name} {'loss' if loss.of_quantiles else 'error'} is {_standing(summary)}"
    if not report.is_twin:
        return f"Expected {level}."
    is_unstressed = [each.name for each in report.mechanisms] == [UNSTRESSED]
    return f"{'Without stress, expected' if is_unstressed else 'Expected'} {level} on the twin."


def _describe_donor(report: ReportData) -> str | None:
    if report.summary.environmental_risk is not None:
        return None
    return (
        "A donor keeps only a series' noise, and can rank models quite unlike the series. A twin keeps its seasons, "
        "trend and memory too: evaluate with like= or --like."
    )


def _describe_rank(better: Sequence[str], references: Mapping[str, float], risk: float | None) -> str:
    if not references:
        return ""
    place = f" It ranks {ordinal(len(better) + 1)} of {len(references) + 1} with the references"
    rival = min(references, key=references.__getitem__)
    if references[rival] == math.inf:
        return " The references all fail a gap, so its rank says nothing of its error."
    if references[rival] == -math.inf:
        return f"{place}, behind those that answer a gap."
    theirs = f" ({size(references[rival] / risk)} above)" if risk else ""
    if better:
        return f"{place}; the best is {rival}{theirs}."
    return f"{place}; the next is {rival}{theirs}."


def _describe_noise(report: ReportData) -> str | None:
    share, summary = report.noise_share, report.summary
    if share is None or summary.oracle_distance < _LEAST_CHANGE * (summary.environmental_risk or 0.0):
        return None
    subject = "That distance" if report.loss == SQUARED.name else "Its point's distance"
    if share >= _MOSTLY:
        return f"{subject} is mostly noise that the model chases ({share:.0%})."
    if 1 - share >= _MOSTLY:
        return f"{subject} is mostly systematic bias ({1 - share:.0%})."
    return f"{subject} is {1 - share:.0%} systematic bias and {share:.0%} noise that it chases."


def _describe_farthest(report: ReportData) -> str | None:
    """A model can be at its worst without any stress, which no change shows."""
    arms = [(each, arm) for each in report.mechanisms for arm in (each.base, each.shift) if arm.environmental_risk]
    if len(arms) <= len(ARMS):
        return None
    mechanism, arm = max(arms, key=lambda pair: _excess(pair[1]))
    if arm is mechanism.shift or _excess(arm) < max(_LEAST_CHANGE, _FAR_WORSE * _excess(mechanism.shift)):
        return None
    return f"It is farthest off in the Base of {stress_of(mechanism)}, at {size(_excess(arm))} above."


def _excess(levels: Levels) -> float:
    return levels.oracle_distance / levels.environmental_risk if levels.environmental_risk else 0.0


def _describe_median(report: ReportData, point: PointKind) -> str | None:
    if point == "median" and report.loss == SQUARED.name:
        return "Its point is a median, so absolute loss is fairer to it than squared."
    return None


def _describe_stress(mechanism: Attribution) -> str:
    """Every sentence ends with where the model stands, so that a small change never passes for a small error."""
    if not mechanism.directions:
        return mechanism.sentence
    total, own = _shares(mechanism)
    direction = mechanism.directions["delta_expected_risk"]
    if _is_weakness(mechanism) and direction <= 0:
        change = "The model falls behind"
    elif direction < 0:
        change = f"Error falls {size(-total)}"
    elif not direction:
        change = "The model comes closer"
    elif not _is_weakness(mechanism) and own > (1 - _MOSTLY) * total > 0:
        change = f"Error rises {size(total)}, and the model may cause {min(own / total, 1):.0%} of that"
    elif not _is_weakness(mechanism):
        change = f"Error rises {size(total)}" + ", as the future is less predictable" * _is_harder(mechanism)
    elif _is_harder(mechanism) and own < 0.995 * total:
        change = f"Error rises {size(total)}, and the model causes {own / total:.0%} of that"
    else:
        change = f"Error rises {size(total)}, all through the model"
    where = "" if mechanism.strength is None else f" at strength {mechanism.strength:g}"
    before = _standing(mechanism.base).removesuffix(" the best possible").removesuffix(" above")
    return f"{change}. It ends {_standing(mechanism.shift)}{where} ({before} without the stress)."


def _describe_rest(mechanisms: Sequence[Attribution]) -> str:
    def line(opening: str, some: Iterable[Attribution]) -> str:
        names = listed_stresses(some, most=8)
        return names and f"{opening}: {names}."

    lines = (
        line("No clear change", (each for each in mechanisms if each.replicates > 1)),
        line("One replicate gives no verdict", (each for each in mechanisms if each.replicates == 1)),
    )
    return " ".join(filter(None, lines))


def _standing(levels: Levels) -> str:
    return above_best(levels.oracle_distance, levels.environmental_risk or 0.0)


def _shares(mechanism: Attribution) -> tuple[float, float]:
    """ΔR and ΔD as shares of Base's expected error, or of Shift's where Base has none."""
    whole = mechanism.base.expected_risk or mechanism.shift.expected_risk or 1.0
    return (mechanism.delta_expected_risk or 0.0) / whole, mechanism.delta_oracle_distance / whole


def _is_harder(mechanism: Attribution) -> bool:
    return mechanism.directions["delta_environmental_risk"] > 0


def _is_weakness(mechanism: Attribution) -> bool:
    return mechanism.directions.get("delta_oracle_distance", 0) > 0 and _shares(mechanism)[1] >= _LEAST_CHANGE


def _has_changed(mechanism: Attribution) -> bool:
    """Real noise has no verdict either way, so it keeps its line."""
    total, own = map(abs, _shares(mechanism))
    clear = mechanism.directions.get
    return not mechanism.directions or bool(
        (clear("delta_expected_risk") and total >= _LEAST_CHANGE)
        or (clear("delta_oracle_distance") and own >= _LEAST_CHANGE)
    )


def _severity(mechanism: Attribution) -> tuple[bool, bool, float]:
    total, own = _shares(mechanism)
    return _is_weakness(mechanism), _has_changed(mechanism), own if _is_weakness(mechanism) else total
