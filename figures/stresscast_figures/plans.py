"""A plan's contrast in each held-out batch."""

from dataclasses import replace

from stresscast_evaluator.inference.plans import ContrastResult
from stresscast_figures.chart import Chart
from stresscast_figures.numerals import figure
from stresscast_figures.palette import BLUE, GREEN, GREY, INK, Pen
from stresscast_figures.plot import Axis, Plot

# Multiples of the golden ratio spread points evenly, and the same way every time.
_SPREAD = 0.618034
_MOST_POINTS = 400


def contrast_chart(contrast: ContrastResult) -> Chart:
    """Plot a contrast's effect and interval in each batch, and pooled."""
    outcomes = [*contrast.batches, contrast.pool]
    plot = Plot(Axis(labels=[*(batch.name for batch in contrast.batches), "Pooled"]), Axis("Contrast"), height=200)
    if contrast.direction != "two-sided":
        plot.shade(GREEN, x="0", x2="width", y=0, y2="0" if contrast.direction == "positive" else "height")
    plot.rule("y")
    for column, outcome in enumerate(outcomes):
        if outcome.effect is None:
            continue
        if outcome is contrast.pool:
            pen = Pen(INK, "Pooled mean", shape="diamond")
        else:
            pen, values = Pen(BLUE, "Batch mean"), outcome.values[:_MOST_POINTS]
            spread = [column - 0.34 + 0.24 * (index * _SPREAD % 1) for index in range(len(values))]
            plot.points(Pen(GREY, "Replicate"), spread, values, size=24 if len(values) <= 40 else 10)
        if span := outcome.interval:
            plot.segments(replace(pen, width=2), [column], [span.low], [column], [span.high])
        plot.points(pen, [column], [outcome.effect], [f"{outcome.name}: {figure(outcome.effect, signed=True)}"], 110)
    locked = "" if contrast.direction == "two-sided" else " The shaded side is the locked direction."
    return Chart(
        f"contrast-{contrast.name}", f"{contrast.name} by batch", plot.spec(), f"Lines are 95% intervals.{locked}"
    )
