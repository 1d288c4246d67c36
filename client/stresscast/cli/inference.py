"""The paper's tests and bounds over the models of a batch."""

from typing import Any, TypeVar, get_args

import click
import msgspec

from stresscast.cli.options import batch_argument, selection_options, server_options, split_forecasters, stacked
from stresscast.cli.output import json_option, print_json, show
from stresscast.http.connection import Server
from stresscast.http.transport import route
from stresscast.selections import Narrowing, as_query, narrow
from stresscast.terminal.rendering import show_interval
from stresscast.terminal.text import probability, remark, table
from stresscast_evaluator.inference.bounds import BoundMethod, FractionBounds
from stresscast_evaluator.inference.comparison import ChangeChecks
from stresscast_evaluator.inference.omnibus import Omnibus
from stresscast_figures.numerals import MISSING, figure, percent

_Answer = TypeVar("_Answer")

_shared_options = stacked(
    batch_argument,
    click.option(
        "--model", multiple=True, metavar="NAMES", help="Only these models.  [default: the references and your own]"
    ),
    selection_options,
    json_option,
    server_options,
)


@click.command()
@click.option("--margin", type=click.FloatRange(0, 1, min_open=True, max_open=True), default=0.1, show_default=True)
@click.option("--by-origin", is_flag=True, help="Bound each origin on its own.")
@click.option(
    "--method",
    type=click.Choice(get_args(BoundMethod)),
    default="fieller",
    show_default=True,
    help="The paper's bootstrap gives bounds that are too low.",
)
@_shared_options
def bounds(**options: Any) -> None:
    """Bound f, the share of added error that is oracle distance, for all models and mechanisms of BATCH at once."""
    if found := _ask("bounds", FractionBounds, **options):
        rows = [
            (
                row.model,
                row.mechanism if row.origin is None else f"{row.mechanism} at {row.origin}",
                figure(row.delta_environmental_risk, signed=True),
                figure(row.delta_oracle_distance, signed=True),
                percent(row.fraction),
                percent(row.upper_bound),
                {True: "yes", False: "no", None: MISSING}[row.within_margin],
            )
            for row in found.rows
        ]
        headers = ["Model", "Mechanism", "ΔB risk", "ΔD distance", "f", "Upper bound", f"Below {found.margin:g}"]
        how = f"{found.draws:,} bootstrap draws" if found.draws else "Fieller's method"
        method = (
            f"The bounds hold together with {found.confidence:.0%} confidence ({how}, Bonferroni). "
            "There is no f unless expected risk clearly rises."
        )
        show(None, [table(headers, rows), "", remark(method)])


@click.command()
@_shared_options
def omnibus(**options: Any) -> None:
    """Test whether any model of BATCH responds to any stress at any lead."""
    if found := _ask("omnibus", Omnibus, **options):
        rows = [
            (test.metric, test.statistic, probability(test.p_value), probability(test.p_holm)) for test in found.tests
        ]
        patterns = f"{'all ' if found.exact else ''}{found.sign_patterns:,} sign patterns"
        method = remark(f"A sign-flip test over {found.cells:,} cells, with {patterns}.")
        show(None, [table(["Metric", "Statistic", "p", "p (Holm)"], rows), "", method])


@click.command()
@click.option("--metric", default="delta_expected_risk", show_default=True)
@_shared_options
def changes(**options: Any) -> None:
    """Test each model's change from Base to Shift on BATCH against zero."""
    if found := _ask("changes", ChangeChecks, **options):
        rows = [
            (
                row.model,
                figure(row.value, signed=True),
                show_interval(row.interval),
                *map(probability, (row.p_value, row.p_holm)),
            )
            for row in found.rows
        ]
        show(None, [table(["Model", "Change", "95% interval", "p", "p (Holm)"], rows), "", remark(found.formula)])


def _ask(
    what: str,
    kind: type[_Answer],
    batch: str,
    model: tuple[str, ...],
    narrowing: Narrowing,
    as_json: bool,
    server: Server,
    **query: Any,
) -> _Answer | None:
    """The server's answer, or None once it has been printed as JSON."""
    with server.connect() as client:
        query |= as_query(narrow(**narrowing))
        document = client.get(route("batches", batch, what), model=split_forecasters(model), **query)
    if as_json:
        print_json(document)
        return None
    return msgspec.convert(document, kind)
