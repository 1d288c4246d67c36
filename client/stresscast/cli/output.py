"""What commands print: results on standard output, remarks on standard error."""

from collections.abc import Iterable, Sequence

import click
import msgspec

from stresscast.text import Cell, console, plain, table

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")


def print_json(value: object) -> None:
    """Print dataclasses, containers and arrays. The text is ASCII, so that none of it can steer a terminal."""
    import json

    # Encoding first turns NaN into null, which keeps the output valid JSON.
    encoded = msgspec.json.encode(value, enc_hook=lambda array: array.tolist())
    click.echo(json.dumps(msgspec.json.decode(encoded), indent=2))


def print_table(title: str | None, headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    screen = console()
    if title:
        screen.print(plain(title), style="bold")
    screen.print(table(headers, rows))


def say(text: str = "") -> None:
    click.echo(plain(text))


def note(text: str) -> None:
    click.echo(plain(text), err=True)
