"""Reports and leaderboards, laid out for a terminal."""

from collections.abc import Iterable, Iterator
from textwrap import fill
from typing import get_args

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from stresscast.terminal.text import Cell, as_text, escaped, heading, remark, table
from stresscast_domain.layout import ARMS, ModelProtocol
from stresscast_domain.likeness import Likeness
from stresscast_domain.references import REFERENCE_ACCOUNT
from stresscast_domain.wording import capitalised
from stresscast_evaluator.ranking.leaderboard import TIED, Leaderboard, Row
from stresscast_evaluator.reports.calibration import relative_width
from stresscast_evaluator.reports.findings import Findings
from stresscast_evaluator.reports.printing import UNRELIABLE
from stresscast_evaluator.reports.report import ReportData
from stresscast_evaluator.scoring.losses import LOSSES
from stresscast_evaluator.scoring.metrics import METRICS
from stresscast_evaluator.stats.replicates import Interval
from stresscast_figures.numerals import MISSING, figure, interval, percent

QUANTILE_RATES = {
    "coverage": "Coverage",
    "crossing_lead": "Leads\ncrossed",
    "crossing_pair": "Pairs\ncrossed",
    "crossing_path": "Paths\ncrossed",
}

_FIGURE_WIDTH = 10
# What a screen of 80 by 24 has left beside a report's title, its last remark and the prompt.
SCREEN_WIDTH, _FINDINGS_LINES = 80, 20
_POINT_METRICS = ("realized_loss", "environmental_risk", "oracle_distance", "smse", "outside_band")


def render_likeness(likeness: Likeness, details: bool) -> Iterator[RenderableType]:
    """Whether a twin can be trusted, and with `details` each model's error on it beside that on the real rows."""
    yield heading(likeness.sentence) if likeness.is_poor else Text(escaped(likeness.sentence))
    if details:
        rows = [(one.model, one.real, one.twin) for one in likeness.errors]
        yield from ("", table(["Model", "RMSE on real rows", "RMSE on the twin"], rows))


def render_findings(
    findings: Findings, figures: ReportData, whole: bool, above: Iterable[RenderableType] = ()
) -> Iterator[RenderableType]:
    """A report's findings. Unless they are wanted `whole`, the mildest of many stresses are only named.

    What is printed `above` them takes from their room.
    """
    shown, room = len(findings.stresses), _FINDINGS_LINES + 1 - _height(above)
    while not whole and shown > 1 and _height(_findings(findings, figures, shown)) > room:
        shown = min(shown - 1, _FINDINGS_LINES)
    return _findings(findings, figures, shown)


def _height(parts: Iterable[RenderableType]) -> int:
    return as_text(parts, SCREEN_WIDTH).count("\n") + 1


def _findings(findings: Findings, figures: ReportData, count: int) -> Iterator[RenderableType]:
    yield ""
    yield heading(findings.headline)
    yield from (Text(escaped(sentence)) for sentence in findings.remarks)
    shown = findings.stresses[:count]
    rest = ", ".join(finding.stress for finding in findings.stresses[len(shown) :])
    if shown or findings.closing:
        yield ""
    if shown:
        yield _sentences((finding.stress, finding.sentence) for finding in shown)
    if closing := f"Milder changes: {rest}. " * bool(rest) + findings.closing:
        yield Text(escaped(closing))
    if not figures.foresight:
        yield ""


def render_details(figures: ReportData) -> Iterator[RenderableType]:
    """A report's tables, and a sentence for each mechanism."""
    yield _summary_table(figures)
    yield ""
    yield heading("What the stress adds")
    yield _changes_table(figures)
    yield ""
    yield _sentences((mechanism.name, mechanism.sentence) for mechanism in figures.mechanisms)
    if figures.summary.pinball is not None:
        nominal = figures.nominal_coverage
        yield ""
        yield heading("Quantiles" + (f" (coverage should be {nominal:.0%})" if nominal else ""))
        yield _quantiles_table(figures)
    yield ""
    yield remark(figures.formula)
    if not all(span.reliable for span in figures.summary.intervals.values()):
        yield remark(UNRELIABLE)


def render_leaderboard(board: Leaderboard) -> Iterator[RenderableType]:
    """A leaderboard's table and the remarks under it."""
    columns = leaderboard_columns(board)
    yield table(list(columns), zip(*columns.values(), strict=True))
    yield ""
    yield from map(remark, leaderboard_remarks(board))
    if board.caveat:
        yield Text(escaped(board.caveat))


def leaderboard_columns(board: Leaderboard) -> dict[str, list[Cell]]:
    """A leaderboard's cells by header, without the columns that are empty."""
    rows = board.lines
    columns: dict[str, list[Cell]] = {
        "Rank": [row.rank or f"({row.place})" for row in rows],
        "Model": [row.model for row in rows],
        "Account\n(models)": [_account(row) for row in rows],
        "Protocol": [row.protocol if row.protocol in get_args(ModelProtocol) else "" for row in rows],
        fill(capitalised(board.label), _FIGURE_WIDTH, break_long_words=False): [row.value for row in rows],
        "95% interval": [
            interval(row.low, row.high) + "*" * (row.low is not None and not board.reliable) for row in rows
        ],
        "Note": [_row_note(row, board) for row in rows],
    }
    return {header: cells for header, cells in columns.items() if any(cells) or header == "Model" or 0 in cells}


def leaderboard_remarks(board: Leaderboard) -> Iterator[str]:
    """The sentences that explain a leaderboard's table."""
    if len(board.rows) < board.total:
        yield f"{len(board.rows)} of {board.total} entries."
    if any(row.rank is None for row in board.lines):
        yield "A place in parentheses is where an unranked entry would stand."
    if board.published_note:
        yield board.published_note
    yield board.formula
    if not board.reliable:
        yield UNRELIABLE


def show_interval(span: Interval | None) -> str:
    """An interval as text, with a star if it is unreliable."""
    return MISSING if span is None else interval(span.low, span.high) + "*" * (not span.reliable)


def _account(row: Row) -> str:
    return "" if row.account == REFERENCE_ACCOUNT else f"{row.account} ({row.models_entered})"


def _sentences(by_name: Iterable[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    for name, sentence in by_name:
        grid.add_row(heading(name), Text(escaped(sentence)))
    return grid


def _row_note(row: Row, board: Leaderboard) -> str:
    notes = [note for note in (row in board.published and row.unranked, row.reduction, row.levels_note) if note]
    if TIED in board.marks(row):
        notes.append("tied with leader")
    if row.failed:
        notes.append("failed a gap")
    if row.point == "median":
        notes.append("median")
    return "; ".join(notes)


def _summary_table(figures: ReportData) -> Table:
    labels = {name: METRICS[name].label for name in _POINT_METRICS}
    labels |= {"realized_loss": LOSSES[figures.loss].label, "oracle_distance": figures.distance_name}
    columns = (figures.summary, figures.overall.base, figures.overall.shift)
    rows = []
    for name, label in labels.items():
        value, base, shift = (getattr(levels, name) for levels in columns)
        if value is not None:
            rows.append((capitalised(label), value, show_interval(figures.summary.intervals.get(name)), base, shift))
    return table(["", "Summary", "95% interval", "Base", "Shift"], rows)


def _changes_table(figures: ReportData) -> Table:
    listed = (*figures.mechanisms, figures.overall) if len(figures.mechanisms) > 1 else figures.mechanisms
    rows = [
        (
            mechanism.name,
            figure(mechanism.delta_realized_loss, signed=True),
            figure(mechanism.delta_environmental_risk, signed=True),
            figure(mechanism.delta_oracle_distance, signed=True),
            show_interval(mechanism.intervals.get("delta_oracle_distance")),
            percent(mechanism.fraction),
        )
        for mechanism in listed
    ]
    return table(
        ["Mechanism", f"Δ{LOSSES[figures.loss].label}", "ΔB risk", "ΔD distance", "95% interval of ΔD", "f"], rows
    )


def _quantiles_table(figures: ReportData) -> Table:
    rates = QUANTILE_RATES if figures.summary.coverage is not None else {}
    expected = ["Expected\ncoverage", "Width /\noracle's"] if figures.summary.expected_coverage is not None else []
    rows = []
    for mechanism in figures.mechanisms:
        for arm in ARMS:
            levels = getattr(mechanism, arm)
            shares = [levels.expected_coverage, relative_width(levels)] if expected else []
            cells = map(percent, shares + [getattr(levels, name) for name in rates])
            rows.append((mechanism.name if arm == ARMS[0] else "", arm, levels.pinball, *cells))
    return table(["Mechanism", "Arm", "Pinball", *expected, *rates.values()], rows)
