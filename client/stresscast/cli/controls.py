"""The controls, run through the whole service."""

from datetime import UTC, datetime

import click

from stresscast.cli.batch import require_scored
from stresscast.cli.options import seeds_option, server_options, split_forecasters
from stresscast.cli.output import json_option, note, print_verdicts
from stresscast.http.connection import Server
from stresscast.http.transport import route


@click.command()
@click.option("--name", help="The batch to make, or one made earlier in the same way.  [default: controls-TIME]")
@click.option("--forecasters", multiple=True, metavar="NAMES", help="Others to put through the null control.")
@seeds_option
@json_option
@server_options
def controls(
    name: str | None, forecasters: tuple[str, ...], seeds: list[int] | None, as_json: bool, server: Server
) -> None:
    """Draw the controls, have workers forecast and score them, and print the paper's Table 17.

    The exit status is 1 unless every control passes.
    """
    name = name or f"controls-{datetime.now(UTC):%Y%m%d-%H%M%S}"
    names = dict.fromkeys(["naive", "ar", *split_forecasters(forecasters)])
    with server.connect() as client:
        batch = client.create_batch(name, "controls", "open", seeds=seeds, forecasters=names)
        require_scored(batch, [run.name for run in batch.forecasters])
        table = client.get(route("batches", name, "controls"))
    note(f"Batch {name}")
    rows = [[row[key] for key in ("control", "model", "rule", "observed", "passed")] for row in table["rows"]]
    print_verdicts(table, ["Control", "Model", "Pass rule", "Observed"], rows, as_json)
