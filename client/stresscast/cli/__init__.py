"""The `stresscast` command. A subcommand's module is imported only when it runs, so that help is instant."""

import sys
from difflib import get_close_matches
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from stresscast_domain.errors import StresscastError

# Section -> command -> (module, one-line help). The module holds a click command of the same name.
SECTIONS = {
    "Evaluate a model": {
        "demo": ("demo", "Start a service, submit an example model and explain its result."),
        "evaluate": ("evaluate", "Run a model on a suite or a server's batch, and explain its error."),
        "twin": ("twin", "Fit a suite to your own series, here or on a server."),
        "reference": ("reference", "Show a reference forecaster's report without running it."),
        "compare": ("compare", "Say which of several models to choose, or fail if the first is worse."),
        "download": ("files", "Save a batch's tasks, histories or a sample submission."),
        "submit": ("files", "Send a file of forecasts or an ONNX model."),
        "delete": ("delete", "Delete a submission, model, batch or anything else that is stored."),
        "adapt": ("adapt", "Measure what adapting a foundation model repairs."),
        "inspect": ("inspect", "Show how a file of series is read."),
        "channels": ("channels", "Study which channels of a series are related, useful and needed."),
    },
    "Read results": {
        "report": ("report", "Show a submission's report."),
        "submissions": ("report", "List your submissions."),
        "leaderboard": ("ranking", "Rank the models of a batch."),
        "sweeps": ("ranking", "Show where the models of a batch break."),
        "bounds": ("inference", "Bound the share of added error that is oracle distance."),
        "omnibus": ("inference", "Test whether any model responds to any stress."),
        "changes": ("inference", "Test each model's change from Base to Shift against zero."),
        "forecasters": ("catalogue", "List the reference forecasters."),
        "suites": ("suites", "List, check and upload suites, or make one from real noise."),
    },
    "Administer a service": {
        "batch": ("batch", "Create, follow, close and verify batches."),
        "plan": ("plan", "Lock a plan of hypotheses and read its verdicts."),
        "controls": ("controls", "Run the controls through the whole service."),
        "jobs": ("admin", "List, cancel and retry jobs."),
        "accounts": ("admin", "Create and list accounts."),
        "tokens": ("admin", "Create, list and revoke tokens."),
        "audit": ("admin", "Show what admins have done, and every deletion."),
    },
    "Run a service": {
        "serve": ("operate", "Run the whole service from one folder."),
        "api": ("operate", "Run the HTTP API of a production service."),
        "worker": ("operate", "Run a worker of a production service."),
        "scheduler": ("operate", "Run the scheduler of a production service."),
        "migrate": ("operate", "Bring the database up to date."),
        "backup": ("operate", "Save the service's data."),
        "restore": ("operate", "Bring a backup back."),
    },
}
COMMANDS = {name: module for section in SECTIONS.values() for name, (module, _) in section.items()}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if not ctx.resilient_parsing and (close := get_close_matches(cmd_name, COMMANDS, 1)):
                ctx.fail(f"No such command {cmd_name!r}. Did you mean {close[0]!r}?")
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{COMMANDS[cmd_name]}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:<11}", summary) for name, (_, summary) in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except StresscastError as error:
            message = str(error)
        except OSError as error:
            if error.filename is None:
                raise
            message = f"{error.filename}: {error.strerror}."
        from stresscast.terminal.text import escaped

        raise click.ClickException(escaped(message))


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="stresscast")
def main() -> None:
    """Learn why a forecaster's error rises under stress.

    STRESSCAST_URL and STRESSCAST_TOKEN name a server. Without them, `evaluate` runs in this process, and other
    commands use the `stresscast serve` that is running on this machine.
    """
    # Where the output's encoding lacks Δ, as in a pipe on Windows, a stand-in is better than a crash.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
