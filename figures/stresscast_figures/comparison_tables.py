"""A comparison's tables, the same in a terminal, a page and a paper."""

from collections.abc import Iterable, Sequence

from stresscast_evaluator.inference.choice import Choice, StressChoice, interval_words, signed
from stresscast_evaluator.inference.pairing import ErrorDifference, Pairing
from stresscast_evaluator.reports.printing import UNRELIABLE
from stresscast_figures.numerals import MISSING

Row = Sequence[str | float | None]
Table = tuple[list[str], list[Row]]


def standings(choice: Choice) -> Table:
    """Each model's overall error, and the best model's difference from it."""
    overall = [None, *(pairing.overall for pairing in choice.pairings)]
    rows: list[Row] = [
        (one.model, one.error, MISSING if one.excess is None else signed(one.excess), *_figures(found))
        for one, found in zip(choice.standings, overall, strict=True)
    ]
    return ["Model", "Error", "Above oracle", "Best against it", "95% interval"], rows


def stresses(choice: Choice, shown: Iterable[StressChoice]) -> Table:
    """A row for each stress. A sweep's row spans its strengths. Of two models, the first row is the overall one."""
    rows: list[Row] = []
    if is_pair := len(choice.pairings) == 1:
        rows.append(("overall", *_figures(choice.pairings[0].overall), choice.best * choice.is_clear))
    for stress in shown:
        figures = _figures(stress.differences[0])
        if len(stress.differences) > 1 and (
            sizes := [one.difference for one in stress.differences if one.difference is not None]
        ):
            figures = " to ".join(dict.fromkeys(map(signed, (min(sizes), max(sizes))))), ""
        rows.append((stress.stress, *figures, stress.verdict))
    rival = choice.pairings[0].against if is_pair else "the best other"
    return ["Stress", f"{choice.best} against {rival}", "Interval", "Clearly better"], rows


def differences(pairing: Pairing) -> Table:
    """Two models' errors under every condition."""
    rows: list[Row] = [
        (label(one), one.error, one.other_error, *_figures(one), pairing.better(one) or "")
        for one in (pairing.overall, *pairing.conditions)
    ]
    return ["Stress", pairing.model, pairing.against, "Difference", "Interval", "Clearly better"], rows


def notes(choice: Choice, shown: Iterable[Row] | None = None) -> list[str]:
    """How to read these rows, which by default are those of every table."""
    every = (row for pairing in choice.pairings for row in differences(pairing)[1])
    reading = (
        f"A difference is the error of {choice.best} as a share above the other's, so a negative one favours it. "
        "The stresses' intervals hold together at 95%, paired by replicate."
    )
    return [reading, *[UNRELIABLE] * has_star(every if shown is None else shown)]


def has_star(rows: Iterable[Row]) -> bool:
    """Whether some row's interval is marked unreliable."""
    return any(str(cell).endswith("]*") for row in rows for cell in row)


def label(found: ErrorDifference) -> str:
    """A stress with its strength."""
    return found.stress if found.strength is None else f"{found.stress} at {found.strength:.12g}"


def _figures(found: ErrorDifference | None) -> tuple[str, str]:
    if found is None:
        return "", ""
    if found.difference is None:
        return "failed", ""
    span = found.interval
    return signed(found.difference), f"[{interval_words(span, ', ')}]{'*' * (not span.reliable)}" if span else MISSING
