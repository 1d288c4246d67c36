"""Showing and saving reports."""

import re
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import click

from stresscast.cli.options import Command, NewFile, limit_option, selection_options, server_options
from stresscast.cli.output import json_option, note, print_json, print_list, say, show
from stresscast.http.connection import Server
from stresscast.report import Report
from stresscast.saving import format_of
from stresscast.selections import Narrowing
from stresscast.terminal.rendering import render_leaderboard
from stresscast_domain.errors import NotFoundError

_SUBMISSION_ID = "s[0-9a-f]{20}"


def _checked(ctx: click.Context, param: click.Parameter, paths: tuple[Path, ...]) -> tuple[Path, ...]:
    for path in paths:
        format_of(path, "A report")
    return paths


@dataclass(frozen=True)
class Presenter:
    """Prints a report, and writes the files that were asked for."""

    as_json: bool
    save: tuple[Path, ...] = ()
    figures: Path | None = None
    figure_format: str = "pdf"
    details: bool = False

    def __call__(self, report: Report, *, rank: bool = False, against: Report | None = None) -> None:
        scored = report.state == "scored"
        board = report.leaderboard() if rank and scored else None
        if self.as_json:
            print_json(report.to_dict() | ({"leaderboard": board} if board else {}))
        else:
            show(None, report.render(self.details))
            if board:
                say()
                show("Among the reference forecasters", render_leaderboard(board))
        if report.url:
            note(f"Its page: {report.url}")
        if not scored:
            if self.save or self.figures:
                note(f"No file is written, since the submission is {report.state}.")
            return
        for path in self.save:
            note(f"Wrote {report.save(path, against)}")
        if self.figures:
            written = report.save_figures(self.figures, self.figure_format, against)
            note(f"Wrote {len(written)} figures to {self.figures}")


def report_options(command: Command) -> Command:
    """Add the options for printing and saving a report, which the command receives as `present`."""

    @click.option(
        "--save",
        "--html",
        "save",
        type=NewFile(),
        multiple=True,
        callback=_checked,
        help="Also write the report as .html, .json, .csv or .tex.",
    )
    @click.option(
        "--figures", type=click.Path(file_okay=False, path_type=Path), help="Write each chart to this folder."
    )
    @click.option("--figure-format", type=click.Choice(["pdf", "svg", "png"]), default="pdf", show_default=True)
    @click.option("--details", is_flag=True, help="Also print the tables, and a sentence for every mechanism.")
    @json_option
    @wraps(command)
    def with_presenter(**options: Any) -> None:
        present = Presenter(**{field.name: options.pop(field.name) for field in fields(Presenter)})
        command(present=present, **options)

    return with_presenter


@click.command()
@click.argument("submission", required=False)
@selection_options
@click.option("--against", metavar="MODEL", help="Another model or submission, to lay over the saved charts.")
@click.option("--share", is_flag=True, help="Print a link that lets anyone read the report, and end any earlier one.")
@click.option("--unshare", is_flag=True, help="Withdraw that link.")
@report_options
@server_options
def report(
    submission: str | None,
    narrowing: Narrowing,
    against: str | None,
    share: bool,
    unshare: bool,
    present: Presenter,
    server: Server,
) -> None:
    """Show a report. SUBMISSION is an id or a link to a report on this server, and defaults to your latest."""
    from stresscast.http.transport import route  # httpx is slow to import, and a local `evaluate` needs this module.

    if against and not (present.save or present.figures):
        raise click.UsageError("--against needs --save or --figures. For the figures alone, use `stresscast compare`.")
    with server.connect() as client:
        if submission is None:
            if not (latest := client.items(route("submissions"), limit=1)):
                raise NotFoundError("You have made no submission yet.")
            submission = latest[0]["id"]
        # Only the id and the secret are taken from a link, so it cannot send the token elsewhere.
        address, _, query = submission.partition("?")
        submission_id = address.rpartition("/")[2]
        if unshare:
            client.request("DELETE", route("submissions", submission_id, "share"))
            note("The link no longer works.")
        elif share:
            url = client.url + client.post(route("submissions", submission_id, "share"))["page"]
            print_json({"url": url}) if present.as_json else say(url)
        else:
            secret = dict(parse_qsl(query)).get("share")
            found, other = client.report(submission_id, share=secret), None
            if against:
                is_id = re.fullmatch(_SUBMISSION_ID, against)
                other = (
                    client.report(against, share=secret) if is_id else client.report_of(found.about["batch"], against)
                )
            present(found.select(**narrowing), against=other)


@click.command()
@click.option("--batch", help="Only those to this batch.")
@click.option("--model", help="Only those of this model.")
@limit_option
@json_option
@server_options
def submissions(batch: str | None, model: str | None, limit: int, as_json: bool, server: Server) -> None:
    """List your submissions, newest first."""
    with server.connect() as client:
        items = client.items("/v1/submissions", limit, batch=batch, model=model)
    print_list(items, ["id", "batch", "model", "state", "created_at", "error"], as_json)
