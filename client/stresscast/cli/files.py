"""Downloading tasks, and handing in files."""

from pathlib import Path
from typing import Any, get_args

import click

import stresscast_formats as formats
from stresscast.adapters import is_onnx
from stresscast.cli.options import (
    EXISTING_FILE,
    batch_argument,
    batch_option,
    declaration_options,
    server_options,
    table_options,
    wait_option,
)
from stresscast.cli.output import field_text, json_option, note, print_json, say
from stresscast.cli.report import Presenter, report_options
from stresscast.http.connection import Server
from stresscast.http.transport import Document


@click.command()
@batch_argument
@click.option("--format", type=click.Choice(get_args(formats.DownloadFormat)), default="csv", show_default=True)
@click.option("--style", type=click.Choice(get_args(formats.Style)), help="A table's columns.  [default: nixtla]")
@click.option("--histories", is_flag=True, help="Also save the training histories.")
@click.option(
    "--output", "-o", type=click.Path(file_okay=False, path_type=Path), default=".", help="The folder to save in."
)
@click.option("--force", is_flag=True, help="Replace files that differ from the server's.")
@json_option
@server_options
def download(
    batch: str,
    format: formats.DownloadFormat,
    style: formats.Style | None,
    histories: bool,
    output: Path,
    force: bool,
    as_json: bool,
    server: Server,
) -> None:
    """Save the tasks of BATCH (discovery by default), with a filled-in sample submission beside them."""
    with server.connect() as client:
        state = client.wait_for_batch(batch, until="built")
        contents = {"tasks": client.download(batch, "tasks", format, style)}
        contents["sample"] = client.download(batch, "sample", format)
        if histories:
            contents["histories"] = client.download(batch, "histories", format, style)
    paths = {what: output / f"{batch}-{what}.{format}" for what in contents}
    # The sample is there to be filled in, so a changed one is someone's work.
    for what, path in paths.items():
        if not force and path.exists() and path.read_bytes() != contents[what]:
            raise click.ClickException(f"{path} exists and differs from the server's. Add --force to replace it.")
    output.mkdir(parents=True, exist_ok=True)
    for what, path in paths.items():
        path.write_bytes(contents[what])
    if as_json:
        print_json({what: str(path) for what, path in paths.items()} | {"commitment": state.commitment})
        return
    say("\n".join(map(str, paths.values())))
    if state.kind == "sealed":
        note(f"Keep this commitment for `stresscast batch verify`: {state.commitment}")


@click.command()
@click.argument("file", type=EXISTING_FILE)
@batch_option
@click.option("--model", help="The model's name.  [default: the one in a JSON file, else the file's name]")
@table_options
@declaration_options
@click.option("--dry-run", is_flag=True, help="Check the file and say how it reads. Nothing is stored.")
@wait_option
@report_options
@server_options
def submit(
    file: Path,
    batch: str,
    model: str | None,
    column: str | None,
    sheet: str | None,
    dry_run: bool,
    wait: bool,
    present: Presenter,
    server: Server,
    **declaration: Any,
) -> None:
    """Send FILE and show its report. It holds forecasts (JSON, CSV, Parquet, npz or xlsx) or an .onnx model."""
    data = file.read_bytes()
    if is_onnx(file) and dry_run:
        formats.check_onnx(data)
        print_json({"state": "checked"}) if present.as_json else say(f"{file} is a model that a server would accept.")
        return
    is_json = ".json" in (suffix.lower() for suffix in file.suffixes)
    if not (is_json and (b'"model"' in data or file.suffix == ".gz")):
        model = model or column or Path(file.name.removesuffix(".gz")).stem
    note(f"Sending {file} to batch {batch}.")
    with server.connect() as client:
        if dry_run:
            checked = client.check(batch, data, model, column=column, sheet=sheet, **declaration)
            print_json(checked) if present.as_json else say(f"{_describe(checked.reading)}\nIt would be accepted.")
            return
        if is_onnx(file):
            report = client.submit_onnx(batch, data, model or file.stem, wait=wait, **declaration)
        else:
            report = client.submit(batch, data, model, column=column, sheet=sheet, wait=wait, **declaration)
            note(_describe(report.about["reading"]))
        present(report)


def _describe(reading: Document) -> str:
    lines = [f"Read as {reading['format']}, with the horizons {field_text('horizons', reading['horizons'])}."]
    lines += [
        f"{what.capitalize()}: {field_text(what, reading[what])}" for what in ("columns", "quantiles") if reading[what]
    ]
    return "\n".join([*lines, *reading["notes"]])
