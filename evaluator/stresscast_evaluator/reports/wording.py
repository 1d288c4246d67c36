"""Sizes, ranks and names, as a report's findings word them."""

from collections.abc import Iterable

from stresscast_domain.wording import listed
from stresscast_evaluator.reports.report import Attribution
from stresscast_evaluator.stats.replicates import rounding_error


def size(share: float) -> str:
    """A share as a percentage with two digits or more."""
    if share < 0.001:
        return "under 0.1%"
    return f"{share:.1%}" if share < 0.0995 else f"{share:,.0%}" if share < 1e5 else f"{100 * share:.2g}%"


def above_best(distance: float, risk: float) -> str:
    """How far an expected error lies above the oracle's."""
    if distance <= rounding_error(risk):
        return "level with the best possible"
    # A future without noise leaves nothing to take a percentage of.
    return f"{size(distance / risk) if risk else f'{distance:.3g}'} above the best possible"


def ordinal(number: int) -> str:
    """1st, 2nd, 3rd, 4th and so on."""
    return f"{number}{'th' if 10 < number % 100 < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def stress_of(mechanism: Attribution) -> str:
    """The name of its sweep, or else its own."""
    return mechanism.sweep or mechanism.name


def listed_stresses(mechanisms: Iterable[Attribution], most: int) -> str:
    """The names of their stresses, with a count of those beyond the first `most`."""
    names = dict.fromkeys(map(stress_of, mechanisms))
    return listed(names, most) if names else ""
