"""Deleting what a server has stored."""

import click

from stresscast.cli.options import server_options
from stresscast.cli.output import note
from stresscast.http.connection import Server
from stresscast.http.transport import route
from stresscast_domain.errors import ConflictError

# Kind: its collection on the server, and what goes with it.
_KINDS = {
    "submission": ("submissions", "its forecasts and scores"),
    "model": ("models", "its ONNX files and its submissions, except those in a closed ranking"),
    "dataset": ("datasets", "its values"),
    "study": ("studies", "its results"),
    "suite": ("suites", "its definition"),
    "twin": ("twins", "its batch and your submissions to that"),
    "batch": ("batches", "its key, its ranking and everyone's submissions to it"),
    "plan": ("plans", "its batches, their rankings and everyone's submissions to them"),
    "account": ("accounts", "its tokens and all that it holds, except entries in closed rankings"),
}


@click.command()
@click.argument("kind", type=click.Choice(list(_KINDS)), metavar="KIND")
@click.argument("name")
@click.option("--account", help="Whose model, if you are an admin.  [default: your own]")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@server_options
def delete(kind: str, name: str, account: str | None, yes: bool, server: Server) -> None:
    """Delete something of yours or, as an admin, anyone's. It cannot be undone.

    KIND is submission, model, dataset, study, suite, twin, batch, plan or account. NAME is its name or id.
    """
    if account and kind != "model":
        raise click.UsageError("--account goes only with the kind `model`.")
    collection, contents = _KINDS[kind]
    with server.connect() as client:
        if not yes:
            click.confirm(f"Delete the {kind} {name!r} from {client.url}, with {contents}?", abort=True, err=True)
        # An account that deletes itself has no token left with which to follow the job.
        follows = kind != "account" or client.get(route("me"))["name"] != name
        if kind == "model":
            job = client.delete(route(collection), model=name, account=account, confirm=name)
        else:
            job = client.delete(route(collection, name), confirm=name)
        if job and follows and (ended := client.wait_for_job(job["id"], "Deleting")).state != "done":
            raise ConflictError(str(ended.error))
    note(f"Deleted the {kind} {name!r}.")
