"""Showing and saving reports."""

from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import click

from stresscast.cli.options import NewFile, limit_option, selection_options, server_options
from stresscast.cli.output import json_option, note, print_json, print_list, say, show
from stresscast.connection import Server
from stresscast.rendering import render_leaderboard
from stresscast.report import Report, check_save_suffix
from stresscast.selections import Narrowing
from stresscast_domain.errors import NotFoundError


def _checked(ctx: click.Context, param: click.Parameter, paths: tuple[Path, ...]) -> tuple[Path, ...]:
    for path in paths:
        check_save_suffix(path)
    return paths


save_option = click.option(
    "--save",
    "--html",
    "save",
    type=NewFile(),
    multiple=True,
    callback=_checked,
    help="Also write the report as .html, .json or .csv.",
)


def present(report: Report, as_json: bool, save: tuple[Path, ...] = (), board: dict[str, Any] | None = None) -> None:
    if as_json:
        print_json(report.to_dict() | ({"leaderboard": board} if board else {}))
    else:
        show(None, report.render())
        if board:
            say()
            show("Among the reference forecasters", render_leaderboard(board))
    for path in save:
        if report.state == "scored":
            note(f"Wrote {report.save(path)}")
        else:
            note(f"Did not write {path}, since the submission is {report.state}.")


@click.command()
@click.argument("submission", required=False)
@selection_options
@save_option
@click.option(
    "--share", is_flag=True, help="Print a link that lets anyone read the report, in place of any earlier one."
)
@click.option("--unshare", is_flag=True, help="Withdraw that link.")
@json_option
@server_options
def report(
    submission: str | None,
    narrowing: Narrowing,
    save: tuple[Path, ...],
    share: bool,
    unshare: bool,
    as_json: bool,
    server: Server,
) -> None:
    """Show a report. SUBMISSION is an id or a link to a report on this server, and defaults to your latest."""
    from stresscast.transport import route  # httpx is slow to import, and a local `evaluate` needs this module.

    with server.connect() as client:
        if submission is None:
            if not (latest := client.items(route("submissions"), limit=1)):
                raise NotFoundError("You have made no submission yet.")
            submission = latest[0]["id"]
        # Only the id and the secret are taken from a link, so it cannot send the token elsewhere.
        link = urlsplit(submission)
        submission_id = link.path.rpartition("/")[2]
        if unshare:
            client.request("DELETE", route("submissions", submission_id, "share"))
            note("The link no longer works.")
        elif share:
            url = client.url + client.post(route("submissions", submission_id, "share"))["page"]
            print_json({"url": url}) if as_json else say(url)
        else:
            secret = parse_qs(link.query).get("share")
            present(
                client.report(submission_id, share=secret[0] if secret else None).select(**narrowing), as_json, save
            )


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
