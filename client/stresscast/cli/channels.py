"""Channel studies."""

import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any, Literal, get_args

import click
import msgspec

from stresscast import channel_studies
from stresscast.adapters.calling import Inputs
from stresscast.cli.options import EXISTING_FILE, NewFile, Numbers, reading_options, server_options, stacked
from stresscast.cli.output import json_option, note, print_json, show
from stresscast.http.connection import Server
from stresscast.terminal.channel_text import render_study
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.reading import ReadOptions
from stresscast_domain.study_settings import MODELS, StudySettings
from stresscast_domain.wording import split_commas

_FOLDER = click.Path(file_okay=False, writable=True, path_type=Path)

_setting_options = stacked(
    click.option("--horizons", type=Numbers(), help="Prediction lengths.  [default: to suit the series]"),
    click.option("--split", metavar="ROWS", help="Training, validation and test rows.  [default: 0.7,0.1,0.2]"),
    click.option("--block", type=int, help="Rows in a block of drift's two halves.  [default: seven days]"),
    click.option("--lookback", type=int, help="Rows of context.  [default: 96, or less if short]"),
    click.option("--targets", multiple=True, metavar="NAMES", help="Only these targets.  [default: all]"),
    click.option(
        "--known-ahead", multiple=True, metavar="NAMES", help="Sources with a known future.  [default: holidays]"
    ),
    click.option("--models", multiple=True, metavar="NAMES", help=f"Any of {', '.join(MODELS)}.  [default: ridge]"),
    click.option("--mlp", is_flag=True, help="Confirm the ridge's source sets with an MLP."),
    click.option("--transfer", is_flag=True, help="Fine-tune iTransformer under dense, shared and adaptive masks."),
    click.option("--soft", is_flag=True, help="Try four soft mechanisms on iTransformer, each against its control."),
    click.option("--support", is_flag=True, help="Train bounded support on a frozen PatchTST."),
    click.option(
        "--set",
        "assignments",
        multiple=True,
        metavar="NAME=VALUE",
        help="Any other setting, such as donors=8 or recipes.all.epochs=3.",
    ),
)


@click.command()
@click.argument("file", type=EXISTING_FILE, required=False)
@click.option("--system", metavar="NAME", help="In place of FILE, a VAR system such as ring_34_shift.")
@click.option("--rows", type=int, help="Rows to draw from the system.  [default: 30000]")
@_setting_options
@click.option(
    "--model",
    multiple=True,
    help="Also measure your own: module:function, an .onnx file or a forecaster's name. Repeatable.",
)
@click.option("--inputs", type=click.Choice(get_args(Inputs)), help="The form in which the model takes contexts.")
@click.option("--save-models", type=_FOLDER, help="A folder for supported models.")
@reading_options
@click.option("--html", type=NewFile(), help="Also write the report as a page.")
@click.option("--figures", type=_FOLDER, help="Also write each chart to this folder.")
@click.option("--figure-format", type=click.Choice(["svg", "pdf", "png"]), default="pdf", show_default=True)
@json_option
@click.option("--remote", is_flag=True, help="Upload FILE and run the study on the server. --url implies it.")
@server_options
def channels(
    file: Path | None,
    assignments: tuple[str, ...],
    reading: ReadOptions,
    html: Path | None,
    figures: Path | None,
    figure_format: Literal["svg", "pdf", "png"],
    as_json: bool,
    remote: bool,
    server: Server,
    **options: Any,
) -> None:
    """Say which channels of FILE to keep for each target, and which are related, useful and used.

    `stresscast inspect FILE` shows how the file is read. The study runs in this process
    unless --remote is given. Every model but the ridge, and --mlp, --transfer, --soft and --support, need the torch
    extra.
    """
    given = {name: value for name, value in options.items() if value is not None and value is not False and value != ()}
    for name in {"targets", "known_ahead", "models"} & given.keys():
        given[name] = split_commas(given[name])
    if len(given.get("model", ())) == 1:
        (given["model"],) = given["model"]
    if "split" in given:
        given["split"] = _split(given["split"])
    settings = _assigned(assignments)
    if twice := sorted(settings.keys() & given.keys()):
        raise InvalidInputError(f"{twice[0]} is given both as an option and with --set.")

    on_server = remote or bool(server.url)
    # What the model prints would otherwise break the JSON.
    with redirect_stdout(sys.stderr), server.connect() if on_server else nullcontext() as client:
        study = channel_studies.channels(file, client=client, **vars(reading), **given, **settings)
    if as_json:
        print_json(study)
    else:
        show(None, render_study(study))
    if html:
        html.write_text(study.to_html(file.name if file else given["system"]), encoding="utf-8")
        note(f"Wrote {html}")
    if figures:
        note(f"Wrote {len(study.save_figures(figures, figure_format))} figures to {figures}")


def _split(text: str) -> list[float]:
    try:
        return [int(part) if part.isdecimal() else float(part) for part in split_commas((text,))]
    except ValueError:
        raise InvalidInputError(f"--split takes numbers with commas between them; got {text!r}.") from None


def _assigned(assignments: tuple[str, ...]) -> dict[str, Any]:
    """Settings from `name=value` pairs. A dot nests a name, and a value that is not JSON is text."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        path, equals, text = assignment.partition("=")
        *outer, name = path.strip().split(".")
        holder = settings
        for key in outer:
            holder = holder.setdefault(key, {}) if isinstance(holder, dict) else holder
        if not equals or not isinstance(holder, dict):
            raise InvalidInputError(f"--set takes NAME=VALUE, such as recipes.all.epochs=3; got {assignment!r}.")
        values = [_value(part) for part in split_commas((text,))]
        holder[name] = values[0] if len(values) == 1 else values
    # Checked here, or a name such as `model` would be taken for an argument of the study.
    StudySettings.from_mapping(settings)
    return settings


def _value(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text
