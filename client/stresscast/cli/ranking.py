"""Leaderboards and paired comparisons."""

from pathlib import Path
from typing import Any, get_args

import click

from stresscast.cli.options import NewFile, batch_argument, selection_options, server_options, stacked
from stresscast.cli.output import json_option, note, print_json, say, show
from stresscast.http.connection import Server
from stresscast.http.transport import route, typed
from stresscast.selections import Narrowing, as_query, narrow
from stresscast.terminal.rendering import render_leaderboard, show_interval
from stresscast.terminal.sweep_text import render_breaking_points
from stresscast.terminal.text import probability, remark, table
from stresscast_domain.errors import NotFoundError
from stresscast_domain.layout import ModelProtocol
from stresscast_evaluator.ranking.atlas import Reordering
from stresscast_evaluator.ranking.leaderboard import Leaderboard
from stresscast_evaluator.reports.sweeps import SweepsByModel
from stresscast_evaluator.scoring.metrics import DEFAULT_METRIC
from stresscast_figures.numerals import figure
from stresscast_figures.sweeps import breaking_points_chart

measure_options = stacked(
    click.option("--metric", help=f"Such as mse, smse, pinball or delta_oracle_distance.  [default: {DEFAULT_METRIC}]"),
    click.option("--weights", help="A preset that `batch show` lists, or your own, such as switching:3,trend:1."),
)


@click.command()
@batch_argument
@measure_options
@selection_options
@click.option("--protocol", type=click.Choice(get_args(ModelProtocol)), multiple=True, help="Only these protocols.")
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True, help="At most so many rows.")
@click.option("--offset", type=click.IntRange(0), default=0, help="Skip so many rows.")
@click.option("--reordering", is_flag=True, help="Show how the order changes from short to long leads.")
@click.option("--format", type=click.Choice(["csv", "latex"]), help="Print the table in this format.")
@json_option
@server_options
def leaderboard(
    batch: str, narrowing: Narrowing, reordering: bool, as_json: bool, server: Server, **query: Any
) -> None:
    """Rank the models of BATCH (discovery by default)."""
    if (query["format"] and (as_json or reordering)) or (reordering and query["weights"]):
        raise click.UsageError("--format goes with neither --json nor --reordering, and --reordering takes no weights.")
    path = route("batches", batch, "reordering" if reordering else "leaderboard")
    if reordering:
        del query["limit"], query["offset"]
    with server.connect() as client:
        if query["format"]:
            click.echo(client.request("GET", path, None, **query, **as_query(narrow(**narrowing))).content, nl=False)
            return
        board = client.get(path, **query, **as_query(narrow(**narrowing)))
    if as_json:
        print_json(board)
    elif reordering:
        _print_reordering(typed(Reordering, board))
    elif (ranking := typed(Leaderboard, board)).withheld:
        say(f"Batch {batch} is sealed, so nothing is scored until it closes. {ranking.caveat or ''}".strip())
    else:
        show(f"Leaderboard of {batch}", render_leaderboard(ranking))


@click.command()
@batch_argument
@click.option("--model", multiple=True, help="A model to show. Repeat it for more.  [default: the best seven]")
@selection_options
@click.option("--save", type=NewFile(), help="Also write the chart as .pdf, .svg or .png.")
@json_option
@server_options
def sweeps(
    batch: str, model: tuple[str, ...], narrowing: Narrowing, save: Path | None, as_json: bool, server: Server
) -> None:
    """Show where the models of BATCH break under each sweep."""
    with server.connect() as client:
        found = client.get(route("batches", batch, "sweeps"), model=model, **as_query(narrow(**narrowing)))
    if not any((models := typed(SweepsByModel, found).models).values()):
        raise NotFoundError(f"Batch {batch!r} has no scored sweep. The suites shocks and wild have some.")
    print_json(found) if as_json else show(f"Breaking points on {batch}", render_breaking_points(models))
    if save:
        note(f"Wrote {breaking_points_chart(models).save(save)}")


def print_paired(
    server: Server,
    batch: str,
    names: tuple[str, ...],
    metric: str | None,
    weights: str | None,
    narrowing: Narrowing,
    as_json: bool,
) -> None:
    """Print the paired difference between two submissions to a server's batch."""
    first, second = names
    with server.connect() as client:
        comparison = client.compare(batch, first, second, metric or DEFAULT_METRIC, weights=weights, **narrowing)
    if as_json:
        print_json(comparison)
        return
    rows = [
        (
            row.name,
            row.first,
            row.second,
            figure(row.difference, signed=True),
            show_interval(row.interval),
            probability(row.p_value),
        )
        for row in (*comparison.mechanisms, comparison.overall)
    ]
    headers = ["Mechanism", *comparison.models, "Difference", "95% interval", "p"]
    show(comparison.sentence, ["", table(headers, rows), "", remark(comparison.formula)])


def _print_reordering(reordering: Reordering) -> None:
    short, long = ("Leads {}-{}".format(*leads) for leads in (reordering.short_leads, reordering.long_leads))
    rows = [(row.model, row.short_value, row.short_rank, row.long_value, row.long_rank) for row in reordering.rows]
    moves = table(["Model", short, "Rank", long, "Rank"], rows)
    show(f"Rank correlation {figure(reordering.spearman)}", [moves, "", remark(reordering.formula)])
