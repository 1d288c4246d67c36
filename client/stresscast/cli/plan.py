"""Locking a plan of hypotheses, and reading its verdicts."""

from dataclasses import replace
from pathlib import Path

import click
import msgspec
from rich.console import RenderableType

from stresscast.cli.batch import BATCH_COLUMNS
from stresscast.cli.options import client_options, split_forecasters, wait_option
from stresscast.cli.output import field_text, json_option, print_json, print_list, say, show
from stresscast.http.client import Client
from stresscast.http.transport import Document, route
from stresscast.terminal.rendering import show_interval
from stresscast.terminal.text import probability, remark, table
from stresscast_domain.errors import NotFoundError
from stresscast_domain.plan import SHIPPED_PLANS, Plan, parse_plan, shipped_plan
from stresscast_evaluator.inference.plans import ContrastResult, PlanResult
from stresscast_figures.numerals import figure


@click.group()
def plan() -> None:
    """Lock a plan of hypotheses before its batches exist, and read its verdicts."""


@plan.command()
@click.argument("file")
@json_option
def check(file: str, as_json: bool) -> None:
    """Read a plan FILE (or `paper`, the shipped H1 to H5) and print its hash. No server is asked."""
    found = _read_plan(file)
    if as_json:
        print_json({"sha256": found.sha256, "plan": found})
    else:
        say(f"{found.name}: {len(found.contrasts)} contrasts on {len(found.batches)} batches\nSHA-256 {found.sha256}")


@plan.command()
@click.argument("file")
@click.option("--forecasters", multiple=True, metavar="NAMES", help="Run only these. Other contrasts show as not run.")
@wait_option
@client_options
def create(file: str, forecasters: tuple[str, ...], wait: bool, as_json: bool, client: Client) -> None:
    """Lock a plan FILE (or `paper`), and build its batches. It cannot change afterwards."""
    found = _read_plan(file)
    if forecasters:
        names = tuple(split_forecasters(forecasters))
        found = replace(found, batches=tuple(replace(batch, forecasters=names) for batch in found.batches))
    locked = client.post(route("plans"), content=found.definition.encode())
    _print_plan(_settled(client, locked) if wait else locked, as_json)


@plan.command("list")
@client_options
def list_plans(as_json: bool, client: Client) -> None:
    """List locked plans."""
    print_list(client.items(route("plans")), ["name", "locked_at", "sha256"], as_json)


@plan.command("show")
@click.argument("name")
@click.option("--wait", is_flag=True, help="First wait until no job of its batches is left.")
@client_options
def show_plan(name: str, wait: bool, as_json: bool, client: Client) -> None:
    """Show each contrast's effect, p-values and verdict, by batch and pooled."""
    locked = client.get(route("plans", name))
    _print_plan(_settled(client, locked) if wait else locked, as_json)


def _read_plan(file: str) -> Plan:
    if file in SHIPPED_PLANS:
        return shipped_plan(file)
    if not Path(file).is_file():
        raise NotFoundError(f"{file!r} is neither a file nor a shipped plan. Choose from: {', '.join(SHIPPED_PLANS)}.")
    return parse_plan(Path(file).read_bytes())


def _settled(client: Client, locked: Document) -> Document:
    for batch in locked["batches"]:
        client.wait_for_batch(batch["name"])
    return client.get(route("plans", locked["name"]))


def _print_plan(locked: Document, as_json: bool) -> None:
    if as_json:
        print_json(locked)
        return
    results = msgspec.convert(locked["results"], PlanResult)
    say(f"Plan {locked['name']}, locked {field_text('locked_at', locked['locked_at'])}\nSHA-256 {locked['sha256']}")
    if results.reproduction:
        say("Its data were public before it was locked, so these verdicts are a reproduction.")
    say()
    print_list(locked["batches"], BATCH_COLUMNS, as_json)
    for contrast in results.contrasts:
        say()
        _print_contrast(contrast, locked["obstacles"])


def _print_contrast(contrast: ContrastResult, obstacles: dict[str, str]) -> None:
    parts: list[RenderableType] = [remark(contrast.description or contrast.formula)]
    if contrast.missing:
        parts.append(remark(f"No scores yet for {', '.join(contrast.missing)}."))
    parts += [remark(obstacles[model]) for model in contrast.missing if model in obstacles]
    if contrast.failed:
        parts.append(remark(f"It cannot run, because {', '.join(contrast.failed)} failed a gap that it tests."))
    rows = [
        (
            one.name,
            figure(one.effect, signed=True),
            show_interval(one.interval),
            probability(one.p_t_holm),
            probability(one.p_sign_flip_holm),
        )
        for one in (*contrast.batches, contrast.pool)
        if one.effect is not None
    ]
    if rows:
        parts.append(table(["Batch", "Effect", "95% interval", "t p (Holm)", "Sign-flip p (Holm)"], rows))
    show(f"{contrast.name} ({contrast.direction}): {contrast.verdict}", parts)
