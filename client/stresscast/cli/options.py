"""Options that several commands share."""

import re
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any, get_args

import click

from stresscast.cli.output import json_option
from stresscast.http.connection import Server
from stresscast.selections import Narrowing
from stresscast_domain.layout import ARMS, ModelProtocol, PointKind
from stresscast_domain.reading import DateOrder, ReadOptions
from stresscast_domain.selection import parse_strengths
from stresscast_domain.wording import split_commas

Command = Callable[..., None]

_MAX_NUMBERS = 100_000
_NUMBER_RANGE = re.compile(r"([0-9]{1,18})(?:[-–]([0-9]{1,18}))?")

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class Numbers(click.ParamType):  # type: ignore[type-arg]  # It takes no type argument in older releases of click.
    """Whole numbers and ranges of them, such as `1101-1110,1200`."""

    name = "numbers"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> list[int]:
        numbers: list[int] = []
        for part in value.replace(" ", "").split(","):
            match = _NUMBER_RANGE.fullmatch(part)
            span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
            if not 0 < len(span) <= _MAX_NUMBERS - len(numbers):
                self.fail(
                    f"give up to {_MAX_NUMBERS:,} numbers or rising ranges, such as 1101-1110,1200; got {part!r}."
                )
            numbers += span
        return numbers


class NewFile(click.Path):
    """A file to write. A missing folder is reported before the work and not after it."""

    def __init__(self) -> None:
        super().__init__(dir_okay=False, writable=True, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not (folder := Path(value).parent).is_dir():
            self.fail(f"there is no folder {str(folder)!r}.")
        return super().convert(value, param, ctx)


def stacked(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """One decorator that applies several, as if they were written one above the other."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def server_options(command: Command) -> Command:
    """Add --url and --token, which the command receives as `server`."""

    @click.option("--url", metavar="URL", help="The server, instead of STRESSCAST_URL.")
    @click.option("--token", metavar="TOKEN", help="Your token, instead of STRESSCAST_TOKEN.")
    @wraps(command)
    def with_server(url: str | None, token: str | None, **others: Any) -> None:
        command(server=Server(url, token), **others)

    return with_server


def client_options(command: Command) -> Command:
    """Add --json, --url and --token to a command that always needs a server. It receives `as_json` and `client`."""

    @json_option
    @server_options
    @wraps(command)
    def with_client(server: Server, **others: Any) -> None:
        with server.connect() as client:
            command(client=client, **others)

    return with_client


def selection_options(command: Command) -> Command:
    """Add the options of a selection, which the command receives as `narrowing`."""

    @click.option("--mechanism", multiple=True, metavar="NAMES", help="Only these mechanisms.")
    @click.option("--sweep", multiple=True, metavar="NAMES", help="Only these sweeps.")
    @click.option("--strength", multiple=True, metavar="NUMBERS", help="Only these strengths of a sweep.")
    @click.option("--arm", type=click.Choice(ARMS), help="Only this arm.")
    @click.option("--origin", type=Numbers(), multiple=True, help="Only these origins.")
    @click.option("--horizon", type=Numbers(), multiple=True, help="Only these horizons.")
    @click.option("--leads", metavar="RANGE", help="Only these leads, such as 169-192.")
    @click.option("--loss", metavar="NAME", help="The loss to attribute: squared (the default), absolute or pinball.")
    @wraps(command)
    def with_selection(**options: Any) -> None:
        narrowing = Narrowing(
            mechanism=split_commas(options.pop("mechanism")),
            sweep=split_commas(options.pop("sweep")),
            strength=parse_strengths(split_commas(options.pop("strength"))),
            arm=options.pop("arm"),
            origin=[number for numbers in options.pop("origin") for number in numbers],
            horizon=[number for numbers in options.pop("horizon") for number in numbers],
            leads=options.pop("leads"),
            loss=options.pop("loss"),
        )
        command(narrowing=narrowing, **options)

    return with_selection


def reading_options(command: Command) -> Command:
    """Add the options for reading a file of series, which the command receives as `reading`."""

    @click.option("--columns", multiple=True, metavar="NAMES", help="Read only these channels.")
    @click.option("--time-column", metavar="NAMES", help="The column of times, its parts (year,month), or none.")
    @click.option("--time-format", metavar="FORMAT", help="The times' spelling, such as '%d/%m/%Y %H:%M'.")
    @click.option("--date-order", type=click.Choice(get_args(DateOrder)), help="How to read dates such as 03/04/05.")
    @click.option("--keys", multiple=True, metavar="NAMES", help="The columns that tell series apart, or none.")
    @click.option("--transpose/--no-transpose", default=None, help="Whether each row is a series.")
    @click.option(
        "--missing", multiple=True, metavar="MARKS", help="Marks of a missing value, such as -7,ERR,blank; or none."
    )
    @click.option("--encoding", metavar="NAME", help="The encoding of a text file, such as cp1251.")
    @click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
    @click.option("--start", metavar="DATE", help="The first date to keep.")
    @click.option("--end", metavar="DATE", help="The last date to keep.")
    @click.option("--as-is", is_flag=True, help="Keep the rows' order, repeats, gaps and codes.")
    @wraps(command)
    def with_reading(**options: Any) -> None:
        given = {option.name: options.pop(option.name) for option in fields(ReadOptions)}
        given |= {name: split_commas(given[name]) or None for name in ("columns", "keys", "missing")}
        command(reading=ReadOptions(**given), **options)

    return with_reading


def split_forecasters(values: tuple[str, ...]) -> list[str]:
    """Split `ar,dlinear@epochs=5,seeds=1,ets` at the commas that do not start a setting."""
    names = (name.strip() for value in values for name in re.split(r",(?![^,@]*=)", value))
    return [name for name in names if name]


batch_argument = click.argument("batch", default="discovery")
batch_option = click.option("--batch", default="discovery", show_default=True, help="The server's batch.")
seeds_option = click.option("--seeds", type=Numbers(), help="Seeds instead of the suite's own, such as 1101-1110.")
wait_option = click.option("--wait/--no-wait", default=True, help="Wait until the server's work is done (the default).")
limit_option = click.option(
    "--limit", type=click.IntRange(1), default=50, show_default=True, help="At most so many rows."
)
table_options = stacked(
    click.option("--column", help="The model to read, in a file that holds several."),
    click.option("--sheet", help="The sheet to read, in a workbook that holds several."),
)
declaration_options = stacked(
    click.option("--protocol", type=click.Choice(get_args(ModelProtocol)), help="How the model was made."),
    click.option("--point", type=click.Choice(get_args(PointKind)), help="What the point forecast is."),
    click.option("--late", is_flag=True, help="Accept an unranked report from a batch that has closed."),
)
