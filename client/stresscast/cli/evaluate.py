"""Running a model."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from typing import Any, get_args

import click

from stresscast import evaluation
from stresscast.adapters.calling import Inputs
from stresscast.cli.options import declaration_options, seeds_option, selection_options, server_options
from stresscast.cli.output import note
from stresscast.cli.report import Presenter, report_options
from stresscast.cli.twin import like_options
from stresscast.http.connection import Server
from stresscast.selections import Narrowing, narrow
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.wording import listed


@click.command()
@click.argument("model")
@click.option("--suite", help="A built-in suite or a suite file, run in this process.  [default: discovery]")
@like_options
@seeds_option
@click.option("--context", type=int, help="The steps that the model sees, from 16 up.  [default: the suite's own]")
@click.option("--batch", help="A server's batch to submit to.  [default: discovery, if a server is named]")
@click.option("--name", help="The model's name in reports and on leaderboards.")
@click.option("--inputs", type=click.Choice(get_args(Inputs)), help="The form in which the model takes contexts.")
@click.option("--longest-only", is_flag=True, help="Score the start of the longest forecast for shorter horizons.")
@click.option("--jobs", type=int, default=1, help="Processes that forecast side by side; -1 is one on each core.")
@click.option("--resume", metavar="FOLDER", help="Keep finished pieces here, and go on from any that it holds.")
@declaration_options
@selection_options
@click.option("--rank", is_flag=True, help="Also show the model's place among the reference forecasters.")
@report_options
@server_options
def evaluate(
    model: str,
    narrowing: Narrowing,
    rank: bool,
    present: Presenter,
    server: Server,
    **options: Any,
) -> None:
    """Run MODEL under each stress and explain its error.

    MODEL is module:function, file.py:function, an .onnx file, or a reference forecaster such as ar or
    dlinear@epochs=5. In place of the function, name a torch module, an object with fit and predict, or a model of
    statsforecast, mlforecast, neuralforecast, Darts, sktime, GluonTS, AutoGluon, Chronos or TimesFM.

    With --like, it runs on a twin of your own series. The options from --column to --as-is describe that file.

    In this process, a --horizon that the suite lacks takes the place of the suite's own horizons.
    """
    narrow(**narrowing)
    local_options = [options[name] for name in ("suite", "like", "seeds", "context")]
    if here := evaluation.runs_here(local_options, options["batch"], bool(server.url)):
        options["horizon"] = new_horizons(options, narrowing)
    if options["like"]:
        narrowing["horizon"] = None
    # What the model prints would otherwise break the JSON.
    with redirect_stdout(sys.stderr):
        client = None if here else server.connect()
        report = evaluation.evaluate(model, client=client, loss=narrowing["loss"], **options)
    try:
        report = report.select(**narrowing)
        report.to_dict()
    except InvalidInputError:
        # The run may have taken hours, so a mistyped selection does not throw it away.
        note("The selection does not fit, so this is the whole report.")
        present(report.select(**dict.fromkeys(narrowing)))
        raise
    present(report, rank=rank)


def new_horizons(options: Mapping[str, Any], narrowing: Narrowing) -> tuple[int, ...] | None:
    """The selected horizons, unless the suite in `options` has them all. A twin has none of its own."""
    from stresscast.local import find_suite

    asked = narrow(**narrowing).horizons
    if options["like"]:
        return asked or None
    if not asked or set(asked) <= set(own := find_suite(options["suite"] or evaluation.DEFAULT_SUITE).horizons):
        return None
    note(f"This run forecasts horizon {listed(asked)} in place of the suite's own {listed(own)}.")
    return asked
