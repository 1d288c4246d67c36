"""A comparison of models, laid out for a terminal."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from stresscast.terminal.rendering import SCREEN_WIDTH
from stresscast.terminal.text import as_text, escaped, heading, remark, table
from stresscast_domain.wording import some_of
from stresscast_evaluator.inference.choice import Choice, StressChoice
from stresscast_evaluator.inference.pairing import BASE
from stresscast_evaluator.reports.printing import UNRELIABLE
from stresscast_figures import comparison_tables as tables

# What a screen of 24 lines has left beside the prompt.
_LINES = 23


def render_choice(
    choice: Choice, title: str, notes: Sequence[str], details: bool, is_narrowed: bool
) -> Iterator[RenderableType]:
    """Its sentences and tables. Where stresses do not all fit, those that change the answer are kept longest."""
    top: list[RenderableType] = [heading(title), heading(choice.headline)]
    top += [Text(escaped(" ".join(choice.remarks))), ""] if choice.remarks else [""]
    if len(choice.standings) > 2 or details:
        top += [table(*tables.standings(choice)), ""]
    notes = [*notes, *([choice.formula] if is_narrowed or details else [])]
    if details:
        yield from top
        for pairing in choice.pairings:
            yield from (table(*tables.differences(pairing)), "")
        yield from map(remark, [*notes, *tables.notes(choice)])
        return

    # Beside a table of many models, there is room only for the exceptions.
    wanted = [stress for stress in choice.stresses if stress.changes_answer or len(choice.standings) == 2]

    def with_stresses(kept: Sequence[StressChoice]) -> list[RenderableType]:
        shown = [stress for stress in wanted if stress in kept]
        headers, rows = tables.stresses(choice, shown)
        rest = [stress.stress for stress in wanted if stress not in kept]
        closing = [f"Not shown: {some_of(rest)}." if rest else "", UNRELIABLE * tables.has_star(rows)]
        closing = [*notes, *filter(None, closing), "For all figures: --details, or comparison.details()."]
        return [*top, *([table(headers, rows)] if rows else []), remark(" ".join(closing))]

    kept = sorted(wanted, key=lambda one: (not one.changes_answer, one.stress.startswith(f"{BASE} of")))[:_LINES]
    while kept and as_text(with_stresses(kept), SCREEN_WIDTH).count("\n") >= _LINES:
        kept.pop()
    yield from with_stresses(kept)
