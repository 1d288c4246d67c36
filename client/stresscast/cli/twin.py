"""Fitting a twin to the user's own series."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from stresscast.cli.options import EXISTING_FILE, Command, NewFile, reading_options, server_options
from stresscast.cli.output import json_option, note, print_json, say
from stresscast.http.connection import Server
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.reading import ReadOptions
from stresscast_domain.wording import split_commas


def fitting_options(command: Command) -> Command:
    """Add the options of a twin. The command receives `column`, `stresses`, `periods` and `reading`."""

    @click.option("--column", metavar="NAME", help="The series to fit.  [default: every series in the file]")
    @click.option("--stresses", multiple=True, metavar="NAMES", help="The sweeps, or none.  [default: all that apply]")
    @click.option("--periods", multiple=True, metavar="STEPS", help="The seasons' lengths, or none.  [default: found]")
    @reading_options
    @wraps(command)
    def with_fitting(stresses: tuple[str, ...], periods: tuple[str, ...], reading: ReadOptions, **options: Any) -> None:
        given = None if reading == ReadOptions() else asdict(reading)
        command(stresses=_listed(stresses, str), periods=_listed(periods, float), reading=given, **options)

    return with_fitting


def like_options(command: Command) -> Command:
    """Add `--like` and the options of a twin."""
    text = "Run on a twin of the series in this file, and backtest on its last rows."
    return click.option("--like", type=EXISTING_FILE, help=text)(fitting_options(command))


@click.command()
@click.argument("file", type=EXISTING_FILE)
@click.option("--output", "-o", type=NewFile(), help="The suite file to write.  [default: twin.json]")
@click.option("--upload", is_flag=True, help="Send FILE to a server instead, which keeps a private batch of its twin.")
@click.option("--offer", metavar="SUITE", help="With --upload, let admins seal the twin under this public name.")
@click.option("--name", default="twin", show_default=True, help="The suite's name, or an uploaded twin's label.")
@click.option("--context", type=int, help="The steps that a model sees.  [default: from the time step]")
@click.option("--horizon", multiple=True, metavar="STEPS", help="The steps to forecast.  [default: from the time step]")
@fitting_options
@json_option
@server_options
def twin(
    file: Path,
    output: Path | None,
    upload: bool,
    offer: str | None,
    name: str,
    context: int | None,
    horizon: tuple[str, ...],
    as_json: bool,
    server: Server,
    **fitting: Any,
) -> None:
    """Fit a twin to the series in FILE, and write it as a suite with the sudden stresses laid over it.

    The suite holds parameters and no rows of the data. Use it with `evaluate --suite` or `compare --suite`.
    `evaluate --like FILE` does both steps, and also checks the twin against the file's last rows.
    """
    if upload:
        if output:
            raise click.UsageError("An uploaded twin stays on the server, so leave out --output.")
        _upload(server, file, offer, as_json, name=name, context=context, horizon=_listed(horizon, int), **fitting)
        return
    if offer or server != Server():
        raise click.UsageError("--offer, --url and --token go only with --upload.")
    from stresscast.twins import Like

    output = output or Path("twin.json")
    if output.suffix.lower() != ".json" or (output.exists() and output.samefile(file)):
        raise InvalidInputError(f"The suite goes in a .json file of its own; got {output}.")
    suite = Like(file, **fitting).fit(context, _listed(horizon, int), name=name).suite
    note(f"Wrote {suite.save(output)}")
    print_json(suite.describe()) if as_json else say(suite.contents)


def _upload(server: Server, file: Path, offer: str | None, as_json: bool, **options: Any) -> None:
    with server.connect() as client:
        twin = client.upload_twin(file, **options)
        note(f"Submit to it with `stresscast evaluate MODEL --batch {twin.id} --url {client.url}`.")
        if offer:
            twin = replace(twin, offered_as=[client.offer_twin(twin.id, offer).name])
            note(f"An admin can seal it with `stresscast batch create NAME --suite {offer}`.")
    if as_json:
        print_json(dict(twin))
    else:
        for line in (twin.likeness and twin.likeness.sentence, twin.description, twin.contents, *(twin.notes or ())):
            say(str(line))


def _listed(values: tuple[str, ...], kind: Callable[[str], Any]) -> list[Any] | None:
    texts = split_commas(values)
    try:
        return [kind(text) for text in texts if text != "none"] if texts else None
    except ValueError:
        raise click.UsageError(f"Give numbers with commas between them; got {','.join(texts)!r}.") from None
