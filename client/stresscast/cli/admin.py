"""Jobs, accounts, tokens and the audit log."""

import click

from stresscast.cli.options import client_options, limit_option, server_options
from stresscast.cli.output import note, print_item, print_json, print_list, say
from stresscast.http.client import Client
from stresscast.http.connection import Server
from stresscast.http.transport import Document, route

_JOB_COLUMNS = ["id", "kind", "batch", "model", "account", "queue", "state", "progress", "created_at", "error"]

_account_option = click.option("--account", help="Whose tokens, if you are an admin.  [default: your own]")


@click.group()
def jobs() -> None:
    """List, cancel and retry jobs. An admin sees all, and an account its own."""


@jobs.command("list")
@click.option("--batch", help="Only this batch's.")
@click.option("--state", type=click.Choice(["queued", "running", "done", "failed", "cancelled"]))
@limit_option
@client_options
def list_jobs(batch: str | None, state: str | None, limit: int, as_json: bool, client: Client) -> None:
    """List jobs, newest first."""
    print_list(client.items(route("jobs"), limit, batch=batch, state=state), _JOB_COLUMNS, as_json)


@jobs.command("cancel")
@click.argument("job", type=int)
@client_options
def cancel_job(job: int, as_json: bool, client: Client) -> None:
    """Cancel JOB, with the other pieces of its submission."""
    print_item(client.post(route("jobs", job, "cancel")), _JOB_COLUMNS, as_json)


@jobs.command("retry")
@click.argument("job", type=int)
@client_options
def retry_job(job: int, as_json: bool, client: Client) -> None:
    """Run a failed or cancelled JOB again."""
    print_item(client.post(route("jobs", job, "retry")), _JOB_COLUMNS, as_json)


@click.group()
def accounts() -> None:
    """Create and list accounts."""


@accounts.command("create")
@click.argument("name")
@click.option("--admin", is_flag=True, help="Make it an admin.")
@client_options
def create_account(name: str, admin: bool, as_json: bool, client: Client) -> None:
    """Create the account NAME, and print its first token."""
    _print_token(client.post(route("accounts"), {"name": name, "is_admin": admin}), as_json)


@accounts.command("list")
@client_options
def list_accounts(as_json: bool, client: Client) -> None:
    """List all accounts."""
    print_list(client.items(route("accounts")), ["name", "is_admin", "created_at"], as_json)


@accounts.command("me")
@client_options
def show_own_account(as_json: bool, client: Client) -> None:
    """Show whose token you are using, and how much of its quota is taken."""
    me = client.get(route("me"))
    print_item(me, list(me), as_json)


@click.group()
def tokens() -> None:
    """Create, list and revoke tokens."""


@tokens.command("create")
@click.option("--label", default="token", help="What the token is for.")
@_account_option
@client_options
def create_token(label: str, account: str | None, as_json: bool, client: Client) -> None:
    """Print a new token."""
    _print_token(client.post(_tokens_route(client, account), {"label": label}), as_json)


@tokens.command("list")
@_account_option
@client_options
def list_tokens(account: str | None, as_json: bool, client: Client) -> None:
    """List tokens by their ids. The tokens themselves are not stored."""
    print_list(client.items(_tokens_route(client, account)), ["id", "label", "created_at", "revoked_at"], as_json)


@tokens.command("revoke")
@click.argument("token_id")
@_account_option
@server_options
def revoke_token(token_id: str, account: str | None, server: Server) -> None:
    """Revoke the token with this id."""
    with server.connect() as client:
        client.delete(_tokens_route(client, account, token_id))
    note(f"Revoked {token_id}.")


@click.command()
@limit_option
@client_options
def audit(limit: int, as_json: bool, client: Client) -> None:
    """Show what admins have done and every deletion, newest first."""
    entries = client.items(route("audit"), limit)
    print_list(entries, ["created_at", "account", "action", "subject", "detail"], as_json)


def _tokens_route(client: Client, account: str | None, *token_id: str) -> str:
    return route("accounts", account or client.get(route("me"))["name"], "tokens", *token_id)


def _print_token(issued: Document, as_json: bool) -> None:
    if as_json:
        print_json(issued)
    else:
        note(f"This token of {issued['name']} (id {issued['token_id']}) is shown only once:")
        say(issued["token"])
