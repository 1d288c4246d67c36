"""Built-in suites, users' own, and those made from real noise."""

from dataclasses import replace
from pathlib import Path

import click
import msgspec

import stresscast_generators as generators
from stresscast.cli.options import EXISTING_FILE, NewFile, reading_options, server_options
from stresscast.cli.output import field_text, json_option, note, print_json, print_list, say
from stresscast.http.connection import Server
from stresscast.http.transport import Document, route
from stresscast.local import find_suite
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.reading import ReadOptions

_POLL_SECONDS = 10


@click.group()
def suites() -> None:
    """List, check and upload suites, or make one from real noise."""


@suites.command("list")
@json_option
@server_options
def list_suites(as_json: bool, server: Server) -> None:
    """List the built-in suites or, if one is named, a server's."""
    if server.named:
        with server.connect() as client:
            items = client.items(route("suites"))
    else:
        items = [suite.describe() for suite in generators.builtin_suites()]
    if not as_json:
        items = [item | {"mechanisms": len(item.get("mechanisms", ())) or None} for item in items]
    print_list(items, ["name", "author", "state", "mechanisms", "horizons", "sealable", "description"], as_json)


@suites.command()
@click.argument("suite")
@json_option
def check(suite: str, as_json: bool) -> None:
    """Check a suite file, or describe a built-in SUITE. No server is asked."""
    _print_suite(find_suite(suite).describe(), as_json)


@suites.command()
@click.argument("file", type=EXISTING_FILE)
@click.option("--name", help="Its name on the server.  [default: the one in the file]")
@json_option
@server_options
def upload(file: Path, name: str | None, as_json: bool, server: Server) -> None:
    """Send a suite FILE, of which an admin can then draw batches."""
    data = file.read_bytes()
    name = name or generators.parse_suite(data).name
    with server.connect() as client:
        suite = client.post(route("suites"), content=data, name=name)
        while suite["state"] == "checking":
            suite = client.get(route("suites", name), wait=_POLL_SECONDS)
    if suite["state"] != "ready":
        raise InvalidInputError(suite["error"])
    _print_suite(suite, as_json)


@suites.command()
@click.argument("name")
@server_options
def delete(name: str, server: Server) -> None:
    """Remove a suite of yours from which no batch was drawn."""
    with server.connect() as client:
        client.request("DELETE", route("suites", name))
    note(f"Deleted {name}.")


@suites.command()
@click.argument("file", type=EXISTING_FILE)
@click.argument("output", type=NewFile())
@click.option("--name", default="donor", show_default=True, help="The suite's name.")
@click.option("--column", help="The series, in a file that holds several.")
@click.option("--period", type=int, help="Rows per season.  [default: from the timestamps]")
@reading_options
@json_option
def donor(
    file: Path, output: Path, name: str, column: str | None, period: int | None, reading: ReadOptions, as_json: bool
) -> None:
    """Write to OUTPUT (.json) a suite whose noise is the residuals of the real series in FILE.

    Use it like any suite file, with `evaluate --suite` or `suites upload`.
    """
    from stresscast_formats import read_donor

    if output.suffix.lower() != ".json" or (output.exists() and output.samefile(file)):
        raise InvalidInputError(f"The suite goes in a .json file of its own; got {output}.")
    series = read_donor(file.read_bytes(), replace(reading, columns=[column]) if column else reading, trusted=True)
    for remark in (notes := [series.reading().summary, *series.notes]):
        note(remark)
    if not (season := period or series.period):
        raise InvalidInputError("The file has no timestamps that show its season. Give --period, in rows.")
    suite = generators.donor_suite(name, series.values[:, 0], season, filled=series.filled[:, 0])
    output.write_bytes(msgspec.json.encode(suite.definition()))
    note(f"Wrote {output}")
    _print_suite(suite.describe() | {"notes": notes}, as_json)


def _print_suite(suite: Document, as_json: bool) -> None:
    if as_json:
        print_json(suite)
        return
    say(f"{suite['name']}: {suite['description']}" if suite["description"] else suite["name"])
    origins = field_text("origins", suite["origins"])
    say(f"Paths of {suite['length']:,} steps, contexts of {suite['context']:,}, origins {origins}.")
    say(f"{suite['why_not_sealable'] or 'It can be sealed.'}\n")
    mechanisms = [mechanism | {"seeds": len(mechanism["seeds"])} for mechanism in suite["mechanisms"]]
    print_list(mechanisms, ["name", "channels", "horizons", "seeds", "description"], as_json)
