"""Creating, following, closing and verifying batches."""

from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

import click

from stresscast.cli.options import (
    EXISTING_FILE,
    client_options,
    seeds_option,
    split_forecasters,
    table_options,
    wait_option,
)
from stresscast.cli.output import (
    field_label,
    field_text,
    note,
    print_json,
    print_list,
    print_table,
    print_verdicts,
    say,
)
from stresscast.http.client import Client
from stresscast.http.transport import route, typed
from stresscast.terminal.text import duration
from stresscast_domain.errors import InvalidInputError, UnauthenticatedError
from stresscast_domain.layout import BatchKind
from stresscast_domain.views import BatchView

BATCH_COLUMNS = ["name", "suite", "kind", "state", "task_count", "jobs_pending", "created_at", "closes_at"]
_SHOWN_FIELDS = (
    *("name", "suite", "kind", "state", "error", "waiting_for", "commitment", "task_count", "horizons", "pairs"),
    *("seeds", "histories", "plan", "jobs_pending", "jobs_failed", "created_at", "closes_at", "closed_at"),
)


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"write a time as 2030-05-31T18:00, which is UTC, or with a zone as ...T18:00+02:00; got {text!r}."
        ) from None


@click.group()
def batch() -> None:
    """Create, follow, close and verify batches."""


@batch.command()
@click.argument("name")
@click.option("--suite", help="A suite that the server knows.  [default: wild if sealed, else discovery]")
@click.option("--kind", type=click.Choice(get_args(BatchKind)), default="sealed", show_default=True)
@click.option("--pairs", type=int, help="A sealed batch's replicates for each mechanism.  [default: 256]")
@seeds_option
@click.option("--histories", is_flag=True, help="Serve training histories. An open batch always does.")
@click.option(
    "--forecasters", multiple=True, metavar="NAMES", help="Reference forecasters.  [default: the statistical four]"
)
@click.option("--closes-at", type=_moment, metavar="TIME", help="When to close, in UTC unless it names a zone.")
@click.option("--estimate", is_flag=True, help="Only say how long the forecasters would take.")
@wait_option
@client_options
def create(
    name: str, forecasters: tuple[str, ...], estimate: bool, wait: bool, as_json: bool, client: Client, **outline: Any
) -> None:
    """Draw the batch NAME, and run the reference forecasters on it."""
    outline["forecasters"] = split_forecasters(forecasters) if forecasters else None
    if estimate:
        _print_estimate(client, outline, as_json)
    else:
        _print_batch(client.create_batch(name, wait=wait, **outline), as_json)


@batch.command()
@click.argument("name")
@click.argument("forecasters", nargs=-1, required=True)
@wait_option
@client_options
def add(name: str, forecasters: tuple[str, ...], wait: bool, as_json: bool, client: Client) -> None:
    """Run more reference FORECASTERS on the batch NAME."""
    _print_batch(client.add_forecasters(name, split_forecasters(forecasters), wait=wait), as_json)


@batch.command("list")
@client_options
def list_batches(as_json: bool, client: Client) -> None:
    """List batches, newest first."""
    print_list(client.items(route("batches")), BATCH_COLUMNS, as_json)


@batch.command()
@click.argument("name")
@click.option("--wait", is_flag=True, help="Follow its progress until no job is left.")
@client_options
def show(name: str, wait: bool, as_json: bool, client: Client) -> None:
    """Show a batch's state, commitment, reference forecasters, metrics and weightings."""
    found = client.wait_for_batch(name) if wait else client.batch(name)
    _print_batch(found, as_json)
    if found.layout and not as_json:
        say(f"\nMechanisms: {', '.join(mechanism.name for mechanism in found.layout.mechanisms)}")
        say(f"Metrics: {', '.join(found.metrics)}\n")
        print_table(None, ["Weights", "Meaning"], found.weights.items())


@batch.command()
@click.argument("name")
@wait_option
@client_options
def close(name: str, wait: bool, as_json: bool, client: Client) -> None:
    """Refuse further submissions, score everything and publish the key. It cannot be undone."""
    closed = client.close_batch(name, wait=wait)
    _print_batch(closed, as_json)
    if wait and closed.state != "closed":
        raise click.ClickException(f"The batch has not closed. See why with: stresscast jobs list --batch {name}")


@batch.command()
@click.argument("name")
@click.argument("time")
@client_options
def deadline(name: str, time: str, as_json: bool, client: Client) -> None:
    """Move the batch's deadline to TIME, which is UTC unless it names a zone. `none` removes it."""
    body = {"closes_at": None if time.lower() == "none" else _moment(time)}
    _print_batch(typed(BatchView, client.request("PUT", route("batches", name, "deadline"), body).json()), as_json)


@batch.command()
@click.argument("name")
@client_options
def resume(name: str, as_json: bool, client: Client) -> None:
    """Let a held batch go on in this restored or moved service.

    Do so only if the original will never run again, since whichever closes first gives away the other's oracle.
    """
    _print_batch(typed(BatchView, client.post(route("batches", name, "resume"))), as_json)


@batch.command()
@click.argument("name")
@click.option("--commitment", metavar="HEX", help="The commitment that you noted before the batch closed.")
@click.option("--tasks", type=EXISTING_FILE, help="The tasks that you downloaded before it closed.")
@click.option("--forecasts", type=EXISTING_FILE, help="The file that you submitted.")
@table_options
@click.option("--submission", multiple=True, metavar="ID", help="What to score again.  [default: all of yours]")
@client_options
def verify(
    name: str,
    commitment: str | None,
    tasks: Path | None,
    forecasts: Path | None,
    column: str | None,
    sheet: str | None,
    submission: tuple[str, ...],
    as_json: bool,
    client: Client,
) -> None:
    """Draw a closed batch again from its key, and check its commitment, its tasks and your scores."""
    from stresscast.verification import verify_batch

    checks = verify_batch(
        client,
        name,
        commitment=commitment,
        tasks_file=tasks,
        forecasts_file=forecasts,
        column=column,
        sheet=sheet,
        submissions=submission or _own_scored_submissions(client, name),
    )
    passed = all(check.passed for check in checks)
    rows = [(check.name, check.detail, check.passed) for check in checks]
    print_verdicts({"passed": passed, "checks": checks}, ["Check", "Detail"], rows, as_json)


def _own_scored_submissions(client: Client, name: str) -> list[str]:
    try:
        return [one["id"] for one in client.items(route("submissions"), batch=name) if one["state"] == "scored"]
    except UnauthenticatedError:
        note("No scores are checked, since there is no token to find yours by.")
        return []


def _print_batch(found: BatchView, as_json: bool) -> None:
    if as_json:
        print_json(found)
        return
    shown = {**found, "state": "closing"} if found.closing else {**found}
    for name in _SHOWN_FIELDS:
        if shown[name] is not None:
            say(f"{field_label(name):<13}{field_text(name, shown[name])}")
    if found.forecasters:
        say()
        print_list(found["forecasters"], ["name", "state", "progress", "submission", "error"], as_json)


def _print_estimate(client: Client, outline: dict[str, Any], as_json: bool) -> None:
    job = client.wait_for_job(client.post(route("estimates"), outline)["id"], "Estimating")
    if job.state != "done":
        raise InvalidInputError(job.error or "The estimate was cancelled.")
    estimate = job.result
    if as_json:
        print_json(estimate)
        return
    rows = [
        (row["name"], duration(row["seconds"]), row["unavailable"] or row["reduction"] or "")
        for row in estimate["forecasters"]
    ]
    title = f"About {duration(estimate['seconds'])} on one worker, for {estimate['tasks']:,} tasks"
    print_table(title, ["Forecaster", "Time", "Note"], rows)


def require_scored(found: BatchView, names: Collection[str]) -> None:
    """Refuse to draw conclusions from a batch on which one of these reference forecasters has no result."""
    for run in found.forecasters:
        if run.name in names and run.state != "scored":
            raise click.ClickException(f"{run.name} is {run.state} on batch {found.name}. {run.error or ''}")
