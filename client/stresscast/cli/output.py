"""What commands print: results on standard output, remarks on standard error."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import click
import msgspec
from rich.console import Group, RenderableType

from stresscast.terminal.text import Cell, as_text, console, escaped, heading, table

# Piped output keeps each row on one line.
_UNLIMITED_WIDTH = 1000

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")


def print_json(value: object) -> None:
    """Print dataclasses, containers and arrays. The text is ASCII, so that none of it can steer a terminal."""
    # Encoding first turns NaN into null, which keeps the output valid JSON.
    encoded = msgspec.json.encode(value, enc_hook=lambda array: array.tolist())
    click.echo(json.dumps(msgspec.json.decode(encoded), indent=2))


def print_table(title: str | None, headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Print a table, under a title if there is one."""
    show(title, [table(headers, rows)])


def show(title: str | None, parts: Iterable[RenderableType]) -> None:
    """Print tables and text: fitted to a terminal, or unwrapped into a pipe."""
    everything = [heading(title), *parts] if title else parts
    if (screen := console()).is_terminal:
        screen.print(Group(*everything))
    else:
        click.echo(as_text(everything, _UNLIMITED_WIDTH))


def say(text: str = "") -> None:
    """Print a line of the result."""
    click.echo(escaped(text))


def note(text: str) -> None:
    """Print a remark that is no part of the result."""
    click.echo(escaped(text), err=True)


def print_list(items: Sequence[Mapping[str, Any]], columns: Sequence[str], as_json: bool) -> None:
    """A list from the server: all its fields as JSON, or a table of those `columns` that hold anything."""
    if as_json:
        print_json({"items": items})
    elif not items:
        note("There are none.")
    else:
        shown = [column for column in columns if any(item.get(column) not in (None, "") for item in items)]
        rows = [[field_text(column, item.get(column)) for column in shown] for item in items]
        print_table(None, [field_label(column) for column in shown], rows)


def print_verdicts(document: object, headers: Sequence[str], rows: Sequence[Sequence[Any]], as_json: bool) -> None:
    """Print checks whose last cell says whether they passed, and exit with status 1 unless all did."""
    if as_json:
        print_json(document)
    else:
        print_table(None, [*headers, "Result"], [(*cells, "pass" if passed else "FAIL") for *cells, passed in rows])
    if failures := sum(not row[-1] for row in rows):
        raise click.ClickException(f"{failures} of {len(rows)} checks failed.")


def print_item(item: Mapping[str, Any], columns: Sequence[str], as_json: bool) -> None:
    """Print one item from the server, as JSON or as a table of one row."""
    print_json(item) if as_json else print_list([item], columns, as_json)


def field_label(name: str) -> str:
    """A field's name as a column's heading."""
    return (
        "SHA-256" if name == "sha256" else name.removesuffix("_at").removeprefix("is_").replace("_", " ").capitalize()
    )


def field_text(name: str, value: Any) -> str:
    """A field's value as a cell's text. Times are given in this machine's zone."""
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case list() | tuple():
            return ", ".join(map(str, value))
        case dict():
            return ", ".join(f"{key}={field_text(key, item)}" for key, item in value.items())
        case float() if name == "progress":
            return f"{value:.0%}"
        case str() if name.endswith("_at"):
            return f"{datetime.fromisoformat(value).astimezone():%Y-%m-%d %H:%M %Z}"
    return str(value)
