"""Make the forecasts that ship with Stresscast: `python -m stresscast.ship_references WORK [NAME ...]`."""

from importlib.metadata import version
from pathlib import Path

import click
import numpy as np

import stresscast_generators as generators
from stresscast.adapters import open_model
from stresscast_domain.errors import StresscastError
from stresscast_forecasters import registry, shipped


def ship(name: str, work: Path, folder: Path) -> Path:
    """Run a reference forecaster on the shipped suite, write its files to `folder`, and return its forecasts' path."""
    suite, choice = generators.builtin_suite(shipped.SUITE), registry.parse(name)
    draw = generators.draw_open(suite)
    # Left to itself, a foundation model would use bfloat16 on some machines.
    exact = {"precision": "float32"} if choice.reference.protocol == "frozen" else {}
    ran = registry.Choice(choice.reference, {**exact, **choice.settings}).name
    with open_model(ran, resume=work) as model:
        runs, provenance = model.run(draw.tasks, draw.histories, progress=True), model.forecaster.provenance()
    description = shipped.Description(
        name=choice.name,
        protocol=choice.reference.protocol,
        point=choice.reference.point,
        reduction=choice.reduction,
        # A model's `-mean` entry has the same quantiles as the model itself.
        levels=() if choice.reference.name.endswith("-mean") else runs[0].levels,
        horizons=tuple(sorted(runs[0].points)),
        runs=len(runs),
        provenance={
            "shipped": f"made ahead of time as {ran}",
            **provenance,
            "numpy": np.__version__,
            "stresscast": version("stresscast"),
            "generators": generators.VERSION,
            "suite_sha256": suite.fingerprint,
        },
    )
    folder.mkdir(parents=True, exist_ok=True)
    return shipped.write_shipped(folder, description, runs, draw.tasks)


@click.command()
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1)
@click.option(
    "--to",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=shipped.FOLDER,
    help="Where to write the forecasts.  [default: the package's own folder]",
)
def main(work: Path, names: tuple[str, ...], folder: Path) -> None:
    """Run the reference forecasters NAMES, or else those that ship now, and write their forecasts.

    Finished pieces stay in the folder WORK, so the same command resumes an interrupted run.
    """
    try:
        for name in names or shipped.read_shipped():
            click.echo(f"Wrote {ship(name, work, folder)}")
    except StresscastError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
