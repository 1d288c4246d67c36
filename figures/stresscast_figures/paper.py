"""Reports, comparisons and leaderboards as tables for a paper or a spreadsheet."""

from collections.abc import Sequence

from stresscast_domain.selection import DEFAULT_LOSS
from stresscast_domain.wording import capitalised
from stresscast_evaluator.inference.choice import Choice
from stresscast_evaluator.ranking.leaderboard import TIED, Leaderboard
from stresscast_evaluator.reports.printing import UNRELIABLE
from stresscast_evaluator.reports.report import Attribution
from stresscast_evaluator.reports.sweep_wording import breaking_words, number
from stresscast_evaluator.reports.sweeps import Sweep
from stresscast_figures import comparison_tables
from stresscast_figures.numerals import MISSING, NEGLIGIBLE, figure, interval
from stresscast_figures.report import Diagnosed, findings_of
from stresscast_formats.latex import Bracket, LatexCell, write_latex
from stresscast_formats.results import write_csv


def report_latex(model: Diagnosed) -> str:
    """A table of the mechanisms, and one of the sweeps of shocks."""
    report = model.report
    shown = [*model.unswept, *([report.overall] if len(report.mechanisms) > 1 else [])]
    header = ["Mechanism", "Base B", "Base D", "ΔB", "ΔD", "95% interval of ΔD", "f"]
    rows: list[list[LatexCell]] = [
        [
            one.name,
            *map(_shown, (one.base.environmental_risk, one.base.oracle_distance)),
            *_changes(one),
            _percent(one.fraction),
        ]
        for one in shown
    ]
    notes = [
        *([model.likeness.sentence] if model.likeness else []),
        f"{model.model} on {model.about}. {findings_of(model).headline}",
        f"B is environmental risk, D is {report.distance_name}, and f is ΔD / (ΔB + ΔD) where that sum clearly rises.",
        report.formula,
    ]
    tables = [(header, rows)]
    if sweeps := [sweep for sweep in model.sweeps.values() if sweep.shock]:
        header = ["Sweep", "Response", "Breaks at", "Strength", "ΔB", "ΔD", "95% interval of ΔD"]
        tables.append((header, list(map(_sweep_row, sweeps))))
        notes.append(
            "A sweep's figures are at its worst strength. It breaks where ΔD reaches Base's B, and a recovery gives "
            "the age at which ΔD is under B again."
        )
    starred = any(isinstance(cell, Bracket) and cell.starred for _, rows in tables for row in rows for cell in row)
    return write_latex(tables, notes + [UNRELIABLE] * starred, digits=3)


def comparison_latex(choice: Choice, title: str, notes: Sequence[str]) -> str:
    """A table of the models, and one of the stresses."""
    tables = comparison_tables.standings(choice), comparison_tables.stresses(choice, choice.stresses)
    choice_rows = [row for _, rows in tables for row in rows]
    sentences = [f"{title}.", choice.headline, *choice.remarks, choice.formula, *notes]
    return write_latex(tables, [*sentences, *comparison_tables.notes(choice, choice_rows)])


def leaderboard_latex(board: Leaderboard) -> str:
    """The ranking, with the digits that a page shows. Accounts appear only to tell models of one name apart."""
    names = [row.model for row in board.lines]
    rows: list[list[LatexCell]] = [
        [
            row.rank or f"({row.place})",
            f"{row.account}/{row.model}" if row.account and names.count(row.model) > 1 else row.model,
            figure(row.value),
            None if row.low is None or row.high is None else interval(row.low, row.high) + "*" * (not board.reliable),
            "; ".join(board.marks(row)),
        ]
        for row in board.lines
    ]
    notes = [
        f"Leaderboard of {board.batch}. {board.formula}",
        f"{len(board.rows)} of {board.total} entries." * (len(board.rows) < board.total),
        "A place in parentheses is where an unranked entry would stand." * any(not row.rank for row in board.lines),
        f"Tied: the 95% interval of the paired difference from {board.leader} includes zero."
        * any(TIED in board.marks(row) for row in board.lines),
        board.published_note,
        board.caveat,
        UNRELIABLE * (not board.reliable),
    ]
    header = ["Rank", "Model", capitalised(board.label), "95% interval", "Note"]
    return write_latex([(header, rows)], list(filter(None, notes)))


def leaderboard_csv(board: Leaderboard) -> str:
    """The ranking with every digit. Each row also says how it was made, so that files can be stacked."""
    metric = board.metric if board.loss == DEFAULT_LOSS else f"{board.metric} ({board.loss} loss)"
    header = ["rank", "model", "account", "protocol", metric, "low", "high", "note", "tied_with_leader"]
    rows = [
        [
            *(row.rank, row.model, row.account, row.protocol, row.value, row.low, row.high),
            *("; ".join(board.marks(row)) or None, row.tied_with_leader, None if row.low is None else board.reliable),
            *(board.formula, row.place, board.batch, board.caveat),
        ]
        for row in board.lines
    ]
    return write_csv([*header, "interval_reliable", "selection", "place", "batch", "caveat"], rows)


def _sweep_row(sweep: Sweep) -> list[LatexCell]:
    breaks = breaking_words(sweep)
    if not sweep.points:
        return [sweep.name, None, breaks, None, None, None, None]
    worst = max(sweep.points, key=lambda point: point.delta_oracle_distance)
    return [sweep.name, _percent(worst.response), breaks, number(worst.strength), *_changes(worst)]


def _changes(found: Attribution) -> list[LatexCell]:
    span = found.intervals.get("delta_oracle_distance")
    changes = map(_shown, (found.delta_environmental_risk, found.delta_oracle_distance))
    return [*changes, _bracket(span.low, span.high, span.reliable) if span else None]


def _bracket(low: float, high: float, reliable: bool) -> Bracket:
    return Bracket(_shown(low) or 0.0, _shown(high) or 0.0, starred=not reliable)


def _shown(value: float | None) -> float | None:
    return 0.0 if value is not None and abs(value) < NEGLIGIBLE else value


def _percent(share: float | None) -> str:
    return MISSING if share is None else f"{share:z.0%}"
