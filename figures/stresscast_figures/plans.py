"""A plan's contrast in each held-out batch, and lead by lead."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stresscast_evaluator.inference.plan_profiles import ContrastProfile
from stresscast_evaluator.inference.plans import ContrastResult
from stresscast_figures.chart import Chart
from stresscast_figures.numerals import figure
from stresscast_figures.palette import BLUE, GREEN, GREY, INK, Pen, nth_pen
from stresscast_figures.plot import Axis, Plot

# Multiples of the golden ratio spread points evenly, and the same way every time.
_SPREAD = 0.618034
_MOST_POINTS = 400
# A rolling mean reaches this share of the horizon to each side.
_SMOOTHING = 1 / 48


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
    caption = f"Lines are 95% intervals.{locked}"
    if any(outcome.interval and not outcome.interval.reliable for outcome in outcomes):
        caption += " The noise has no fourth moment, so they are unreliable."
    return Chart(f"contrast-{contrast.name}", f"{contrast.name} by batch", plot.spec(), caption, f"{contrast.formula}.")


def lead_charts(contrast: ContrastResult, profiles: Sequence[ContrastProfile]) -> list[Chart]:
    """Plot each of a contrast's profiles in each batch, and pooled."""
    charts = []
    for number, profile in enumerate(profiles, 1):
        horizon = max(len(curve.values) for curve in profile.batches.values())
        reach = int(horizon * _SMOOTHING)
        plot = Plot(Axis("Lead", domain=(0.5, horizon + 0.5), whole=True), Axis("Shift − Base"), height=200)
        for leads in profile.locked:
            plot.shade(INK, x=leads.first - 0.5, x2=leads.last + 0.5, y="0", y2="height")
        plot.rule("y")
        lines = [
            (replace(nth_pen(at, name), width=1.2), curve) for at, (name, curve) in enumerate(profile.batches.items())
        ]
        lines += [(Pen(INK, "Pooled", width=2.2), profile.pool)] if profile.pool and lines[1:] else []
        for pen, curve in lines:
            plot.line(pen, range(1, len(curve.values) + 1), _rolling_mean(curve.values, reach))
        caption = (
            f"{profile.formula} at every lead{f', as rolling means of {2 * reach + 1}' * (reach > 0)}. "
            "Lines that part show where the batches disagree. Only the shaded leads count for the verdict."
        )
        name, title = f"contrast-{contrast.name}-leads-{number}", f"{contrast.name} by lead"
        charts.append(Chart(name, title, plot.spec(), caption, f"{contrast.formula}."))
    return charts


def _rolling_mean(values: Sequence[float], reach: int) -> list[float]:
    """The mean of each value and those within `reach` of it."""
    return [float(np.mean(values[max(0, at - reach) : at + reach + 1])) for at in range(len(values))]
