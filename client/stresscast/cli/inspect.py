"""Showing how a file of series is read."""

from pathlib import Path

import click

from stresscast.cli.options import EXISTING_FILE, reading_options
from stresscast.cli.output import json_option, print_json, say
from stresscast.inspection import read_own_series
from stresscast_domain.reading import ReadOptions


@click.command()
@click.argument("file", type=EXISTING_FILE)
@reading_options
@json_option
def inspect(file: Path, reading: ReadOptions, as_json: bool) -> None:
    """Show how the series in FILE are read: rows, step, span, channels and the first rows.

    FILE is CSV (wide, long or with time across), headerless text, Parquet, xlsx, npz or .tsf, gzipped or not.
    `channels` and `suites donor` take the same options. No server is asked.
    """
    found = read_own_series(file, reading).reading()
    print_json(found) if as_json else say(str(found))
