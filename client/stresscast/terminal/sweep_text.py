"""Sweeps, laid out for a terminal."""

from collections.abc import Iterator, Mapping

from rich.console import RenderableType
from rich.text import Text

from stresscast.terminal.rendering import show_interval
from stresscast.terminal.text import escaped, heading, remark, table
from stresscast_evaluator.reports.sweep_wording import breaking_words
from stresscast_evaluator.reports.sweeps import Sweep
from stresscast_figures.numerals import MISSING, figure, percent


def render_sweep(sweep: Sweep) -> Iterator[RenderableType]:
    """A sweep's sentence, and its figures at each strength."""
    yield heading(sweep.name)
    yield Text(escaped(sweep.sentence))
    rows = [
        (
            f"{point.strength:.12g}",
            figure(point.delta_environmental_risk, signed=True),
            figure(point.delta_oracle_distance, signed=True),
            show_interval(point.intervals.get("delta_oracle_distance")),
            percent(point.response),
        )
        for point in sweep.points
    ]
    if rows:
        yield table(["Strength", "ΔB risk", "ΔD distance", "95% interval of ΔD", "Response"], rows)


def render_breaking_points(models: Mapping[str, Mapping[str, Sweep]]) -> Iterator[RenderableType]:
    """A row for each sweep and a column for each model."""
    names = dict.fromkeys(name for sweeps in models.values() for name in sweeps)
    rows = [
        (name, *(breaking_words(sweeps[name]) if name in sweeps else MISSING for sweeps in models.values()))
        for name in names
    ]
    yield table(["Sweep", *models], rows)
    yield ""
    yield remark("The strength at which ΔD reaches Base's B. For a recovery, the age at which it is under B again.")
