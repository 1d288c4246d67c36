"""Command lines, typed as the docs show them."""

import json
import shlex
from pathlib import PurePath

import click
from click.testing import CliRunner

from stresscast.cli import main


def attempt(line):
    program, *words = shlex.split(line, comments=True)
    assert program == "stresscast"
    return CliRunner().invoke(main, words, catch_exceptions=False)


def run(line):
    """What the command prints on standard output. It must succeed."""
    result = attempt(line)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_json(line):
    return json.loads(run(f"{line} --json"))


def parse(line):
    """What a command would get, without running it: each option by its spelling, and the `arguments` in order."""
    words, command, parent = shlex.split(line, comments=True)[1:], main, None
    while isinstance(command, click.Group):
        parent = click.Context(command, parent)
        command = command.get_command(parent, words.pop(0))
    values = command.make_context(command.name, words, parent).params
    parsed = {"arguments": []}
    for parameter in command.params:
        value = _plain(values.get(parameter.name))
        if isinstance(parameter, click.Argument):
            parsed["arguments"] += value if isinstance(value, list) else [value]
        else:
            parsed |= dict.fromkeys(parameter.opts, value)
    return parsed


def _plain(value):
    """Lists as lists, whether a command splits them at commas while parsing or afterwards."""
    if isinstance(value, tuple | list | range):
        return [part for item in value for part in _split(_plain(item))]
    return str(value) if isinstance(value, PurePath) else value


def _split(item):
    # The commas after an @ separate one forecaster's settings.
    return item.split(",") if isinstance(item, str) and "@" not in item else [item]
