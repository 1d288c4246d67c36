"""A first look at Stresscast."""

import signal
from pathlib import Path

import click

from stresscast.cli.options import NewFile
from stresscast.cli.output import json_option, note
from stresscast.cli.report import Presenter
from stresscast.evaluation import evaluate
from stresscast.http.client import Client
from stresscast.http.transport import route
from stresscast.saving import format_of
from stresscast.serve.demo import co2, straight_line, temporary_service


@click.command()
@click.option("--save", type=NewFile(), default="stresscast-demo.html", show_default=True, help="The report's file.")
@json_option
def demo(save: Path, as_json: bool) -> None:
    """Start a temporary service, submit an example model over HTTP, and explain its result.

    Then run the same model on a twin of a real series: the weekly CO2 readings of Mauna Loa that statsmodels ships.
    """
    format_of(save, "A report")
    # Being terminated then stops the service too, as an interrupt does.
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, earlier))
    note("Starting a service in a temporary folder...")
    with temporary_service() as admin:
        client = Client(admin.url, admin.post(route("accounts"), {"name": "demo"})["token"])
        with client:
            note(f"Submitting to {client.url} a model that extends a straight line through each context.\n")
            report = evaluate(straight_line, client=client, name="straight-line", protocol="statistical")
            Presenter(as_json, (save,))(report, rank=True)
    if not as_json:
        note("\nThe service has stopped. Now the same model on a twin of a real series, weekly CO2 at Mauna Loa.")
        on_twin = evaluate(straight_line, like=co2(), name="straight-line")
        Presenter(as_json, (save.with_stem(f"{save.stem}-twin"),))(on_twin)
    note("For your own model and data, run: stresscast evaluate my_module:forecast --like my_series.csv")
