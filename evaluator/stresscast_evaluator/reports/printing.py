"""A report's parts as a few lines of text, for a prompt or a notebook."""

from collections.abc import Iterable, Sequence
from textwrap import fill
from typing import TYPE_CHECKING

from stresscast_domain.wording import aligned

if TYPE_CHECKING:
    from stresscast_evaluator.reports.findings import Findings
    from stresscast_evaluator.reports.report import Attribution, Levels
    from stresscast_evaluator.reports.sweeps import Sweep
    from stresscast_evaluator.stats.replicates import Interval

UNRELIABLE = "* The noise has no fourth moment, so this interval is unreliable."

_WIDTH = 80


def levels_text(levels: "Levels") -> str:
    """Each score that there is, under its field's name."""
    scores = ((name, value) for name, value in vars(levels).items() if isinstance(value, float))
    rows = [(name, _figure(value), _interval(levels.intervals.get(name))) for name, value in scores]
    return _columns([("", "value", "95% interval"), *rows])


def attribution_text(found: "Attribution") -> str:
    """Its sentence, and the parts of its error in each arm."""
    rows = [("", "base", "shift", "delta", "95% interval")]
    for name in ("environmental_risk", "oracle_distance", "expected_risk", "realized_loss"):
        if (change := getattr(found, f"delta_{name}")) is not None:
            base, shift = (_figure(getattr(levels, name)) for levels in (found.base, found.shift))
            rows.append((name, base, shift, _figure(change, "+"), _interval(found.intervals.get(f"delta_{name}"))))
    return f"{fill(f'{found.name}: {found.sentence}', _WIDTH)}\n\n{_columns(rows)}"


def sweep_text(sweep: "Sweep") -> str:
    """Its sentence, and a row for each strength."""
    rows = [
        (
            f"{point.strength:.12g}",
            _figure(point.delta_environmental_risk, "+"),
            _figure(point.delta_oracle_distance, "+"),
            _interval(point.intervals.get("delta_oracle_distance")),
            "" if point.response is None else f"{point.response:z.0%}",
        )
        for point in sweep.points
    ]
    table = _columns([("strength", "ΔB", "ΔD", "95% interval of ΔD", "response"), *rows]) if rows else ""
    return f"{fill(f'{sweep.name}: {sweep.sentence}', _WIDTH)}\n\n{table}".rstrip()


def findings_text(findings: "Findings") -> str:
    """All its sentences."""
    stresses = (f"{finding.stress}: {finding.sentence}" for finding in findings.stresses)
    return paragraphs([findings.headline, *findings.remarks, *stresses, findings.closing])


def paragraphs(texts: Iterable[str]) -> str:
    """Each text from a new line, wrapped with a hanging indent."""
    return "\n".join(fill(text, _WIDTH, subsequent_indent="  ") for text in texts if text)


def _figure(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{value:{sign}.4g}" if abs(value) >= 1e-12 else "0"


def _interval(span: "Interval | None") -> str:
    return f"[{_figure(span.low)}, {_figure(span.high)}]{'' if span.reliable else '*'}" if span else ""


def _columns(rows: Sequence[Sequence[str]]) -> str:
    starred = any(cell.endswith("*") for row in rows for cell in row)
    return "\n".join(aligned(rows) + [UNRELIABLE] * starred)
