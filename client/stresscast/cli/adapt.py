"""Matched adaptation of foundation models."""

from dataclasses import asdict, replace

import click
import msgspec
from rich.table import Table

from stresscast.adaptation import AdaptationForecasters, LocalAdaptation, default_horizons
from stresscast.cli.batch import require_scored
from stresscast.cli.options import seeds_option, selection_options, server_options
from stresscast.cli.output import json_option, note, print_json, show
from stresscast.evaluation import DEFAULT_BATCH, DEFAULT_SUITE, runs_here
from stresscast.http.client import Client
from stresscast.http.connection import Server
from stresscast.http.transport import route
from stresscast.selections import Narrowing, as_query, narrow
from stresscast.terminal.rendering import QUANTILE_RATES, show_interval
from stresscast.terminal.text import Cell, duration, escaped, probability, remark, table
from stresscast_domain.selection import Selection
from stresscast_evaluator.inference.adaptation import AdaptationReport, Repair
from stresscast_figures.numerals import figure, percent


@click.command()
@click.argument("models", nargs=-1, required=True)
@click.option("--suite", help="A built-in suite or a suite file, run in this process.  [default: discovery]")
@seeds_option
@click.option("--batch", help="A server's batch, on which its workers do the training.")
@click.option("--random/--no-random", default=True, help="Also train from random weights (the default).")
@selection_options
@json_option
@server_options
def adapt(
    models: tuple[str, ...],
    suite: str | None,
    seeds: list[int] | None,
    batch: str | None,
    random: bool,
    narrowing: Narrowing,
    as_json: bool,
    server: Server,
) -> None:
    """Run foundation MODELS zero-shot, adapted and from random weights, and say what adapting repairs.

    A model may carry the settings of its training, as in ttm@seeds=1,steps=20. The report covers the shortest and
    the longest horizon unless --horizon names others.
    """
    chosen = [AdaptationForecasters.of(name, random=random) for name in models]
    reductions = {arms.label: arms.reduction for arms in chosen if arms.reduction}
    if runs_here((suite, seeds), batch, bool(server.url)):
        work = LocalAdaptation(chosen, suite or DEFAULT_SUITE, seeds, narrow(**narrowing))
        note(f"This takes about {duration(work.estimate_seconds())} on one processor core.")
        report = work.run(progress=True)
    else:
        with server.connect() as client:
            report = _run_as_jobs(client, batch or DEFAULT_BATCH, chosen, narrow(**narrowing))
    if as_json:
        print_json(asdict(report) | {"reductions": reductions})
        return
    for repair in report.rows:
        show(repair.model, [_arms_table(repair), "", _repair_table(repair), "", escaped(repair.sentence), ""])
    show(None, [*(remark(f"{label} is reduced: {how}") for label, how in reductions.items()), remark(report.formula)])


def _run_as_jobs(
    client: Client, batch: str, chosen: list[AdaptationForecasters], selection: Selection
) -> AdaptationReport:
    names = [choice.name for arms in chosen for choice in arms.choices]
    state = client.wait_for_batch(batch, until="built")
    # Reading a finished comparison needs no admin.
    missing = set(names) - {run.name for run in state.forecasters}
    state = client.add_forecasters(batch, names) if missing else client.wait_for_batch(batch)
    require_scored(state, names)
    if not selection.horizons and not selection.leads:
        own = (
            one.horizons
            for one in (state.layout.mechanisms if state.layout else ())
            if one.name in selection.mechanisms
        )
        selection = replace(selection, horizons=default_horizons(sorted(set().union(*own)) or state.horizons or ()))
    adapted = [arms.choices[1].name for arms in chosen]
    document = client.get(route("batches", batch, "adaptation"), model=adapted, **as_query(selection))
    return msgspec.convert(document, AdaptationReport)


def _arms_table(repair: Repair) -> Table:
    arms = {"random": repair.random, "zero-shot": repair.zero_shot, "adapted": repair.adapted}
    rates = QUANTILE_RATES if repair.adapted.coverage is not None else {}
    rows: list[tuple[Cell, ...]] = [
        (arm, levels.mse, levels.oracle_distance, *(percent(getattr(levels, name)) for name in rates))
        for arm, levels in arms.items()
        if levels
    ]
    return table(["Arm", "MSE", "Oracle distance", *rates.values()], rows)


def _repair_table(repair: Repair) -> Table:
    span = repair.intervals.get("repair")
    rows = [
        (label, figure(getattr(repair, name), signed=True), show_interval(repair.intervals.get(name)))
        for name, label in (("delta_mse", "MSE"), ("delta_oracle_distance", "Oracle distance"))
    ]
    rows.append(("Repair", percent(repair.repair), f"[{percent(span.low)}, {percent(span.high)}]" if span else ""))
    rows.append(("Sign-flip p (Holm)", probability(repair.p_holm), ""))
    return table(["Adapted against zero-shot", "Change", "95% interval"], rows)
