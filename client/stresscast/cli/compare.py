"""Comparing models, in this process or on a server."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, get_args

import click

from stresscast.adapters.calling import Inputs
from stresscast.cli.evaluate import new_horizons
from stresscast.cli.options import NewFile, seeds_option, selection_options, server_options
from stresscast.cli.output import json_option, note, print_json, say, show
from stresscast.cli.ranking import measure_options, print_paired
from stresscast.cli.twin import like_options
from stresscast.data_folder import find_server
from stresscast.http.connection import Server
from stresscast.saving import FORMATS, format_of
from stresscast.selections import Narrowing, narrow
from stresscast_domain.errors import StresscastError, UnavailableError
from stresscast_evaluator.inference.gate import read_margin
from stresscast_figures import chart

GATE_FAILED, ERROR = 1, 2


@click.command()
@click.argument("models", nargs=-1, required=True, metavar="FIRST SECOND [MORE]...")
@click.option(
    "--fail-if-worse", "margin", metavar="MARGIN", help="Exit with status 1 if FIRST is worse by over, say, 5%."
)
@click.option("--suite", help="A built-in suite or a suite file.  [default: that of a saved report, or discovery]")
@like_options
@seeds_option
@click.option("--context", type=int, help="The steps that the models see, from 16 up.  [default: the suite's own]")
@click.option("--inputs", type=click.Choice(get_args(Inputs)), help="The form in which the models take contexts.")
@click.option("--longest-only", is_flag=True, help="Score the start of the longest forecast for shorter horizons.")
@click.option("--jobs", type=int, help="Processes that forecast side by side; -1 is one on each core.")
@selection_options
@click.option(
    "--save",
    type=NewFile(),
    multiple=True,
    help="Also write .html, .json, .csv or .tex, or the chart as .pdf, .svg or .png.",
)
@click.option("--details", is_flag=True, help="Print a row for every strength and every other model.")
@json_option
@click.option("--batch", help="A server's batch whose submissions to compare.  [default: discovery, on a server]")
@measure_options
@server_options
def compare(
    models: tuple[str, ...],
    narrowing: Narrowing,
    as_json: bool,
    batch: str | None,
    metric: str | None,
    weights: str | None,
    server: Server,
    **local: Any,
) -> None:
    """Say which model to choose, by how much, and under which stress the answer changes.

    Each model is anything that `evaluate` takes, or a report that was saved as .json. The exit status is 1 only if
    --fail-if-worse finds FIRST clearly worse than SECOND, overall or under any stress. After an error it is 2.

    Two names, with no option above --mechanism and no --save or --details, go to a server if one is named or running.
    There each is a model, account/model or a submission's id, and the result is their paired difference.
    """
    if len(models) < 2:
        raise click.UsageError("Name two models or more.")
    asks_server = any(option is not None for option in (batch, metric, weights, server.url, server.token))
    asks_local = len(models) > 2 or any(
        option is not None and option is not False and option != () for option in local.values()
    )
    if asks_server and asks_local:
        raise click.UsageError(
            "--batch, --metric, --weights, --url and --token compare two submissions on a server. "
            "They take a selection and --json, and no other option."
        )
    names_file = any(Path(model).is_file() or Path(model.rpartition(":")[0]).is_file() for model in models)
    if asks_server or not (asks_local or names_file or not _has_server()):
        print_paired(server, batch or "discovery", models, metric, weights, narrowing, as_json)
        return
    with _errors_apart():
        passed = _compare_here(models, narrowing, as_json, **local)
    if not passed:
        sys.exit(GATE_FAILED)


def _compare_here(
    models: tuple[str, ...],
    narrowing: Narrowing,
    as_json: bool,
    *,
    margin: str | None,
    save: tuple[Path, ...],
    details: bool,
    jobs: int | None,
    **options: Any,
) -> bool:
    """Print the comparison, and say whether the gate passed or none was asked for."""
    from stresscast import comparing

    share = None if margin is None else read_margin(margin)
    formats = [format_of(path, "A comparison", (*FORMATS, *chart.FORMATS)) for path in save]
    # What is not named is left as a saved report has it.
    named: Any = {name: value for name, value in narrowing.items() if value}
    narrow(**named)
    # A saved report has its own horizons, among which --horizon selects.
    if options["suite"] or options["like"] or not any(model.lower().endswith(".json") for model in models):
        options["horizon"] = new_horizons(options, narrowing)
    if options["like"]:
        named.pop("horizon", None)
    # What the models print would otherwise break the JSON.
    with redirect_stdout(sys.stderr):
        comparison = comparing.compare(models, selection=named, jobs=1 if jobs is None else jobs, **options)
    gate = None if share is None else comparison.gate(share)
    if as_json:
        print_json(comparison.to_dict() | ({"gate": gate} if gate else {}))
    else:
        show(None, comparison.render(details))
        if gate:
            say(f"\n{gate!r}")
    for path, format in zip(save, formats, strict=True):
        note(f"Wrote {(comparison.chart() if format in chart.FORMATS else comparison).save(path)}")
    return gate is None or gate.passed


def _has_server() -> bool:
    try:
        find_server(None, None)
    except UnavailableError:
        return False
    return True


@contextmanager
def _errors_apart() -> Iterator[None]:
    """End every failure with a status of its own, so that CI never takes a crash for a verdict."""
    try:
        yield
        return
    except StresscastError as error:
        note(f"Error: {error}")
    except OSError as error:
        note(f"Error: {error.filename}: {error.strerror}." if error.filename else traceback.format_exc())
    except KeyboardInterrupt:
        note("Aborted!")
    except (Exception, SystemExit):
        note(traceback.format_exc())
    sys.exit(ERROR)
