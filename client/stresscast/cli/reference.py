"""A reference forecaster's report."""

import click

from stresscast import references
from stresscast.cli.options import seeds_option, selection_options
from stresscast.cli.report import Presenter, report_options
from stresscast.selections import Narrowing


@click.command()
@click.argument("name")
@seeds_option
@selection_options
@report_options
def reference(name: str, seeds: tuple[int, ...] | None, narrowing: Narrowing, present: Presenter) -> None:
    """Show the report of the reference forecaster NAME on discovery, at once and without torch.

    NAME is a statistical forecaster, or one whose forecasts ship with Stresscast, such as chronos-2 or dlinear.
    """
    present(references.reference(name, seeds=seeds).select(**narrowing))
