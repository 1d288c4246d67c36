"""Charts of sweeps: each one's curve, response and example, and models' breaking points across all of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from stresscast_evaluator.reports.examples import Example
from stresscast_evaluator.reports.sweeps import Sweep, SweepPoint
from stresscast_figures.chart import Chart
from stresscast_figures.palette import BLUE, GREEN, GREY, INK, MUTED, THRESHOLD, VERMILION, Pen, nth_pen
from stresscast_figures.plot import Axis, Plot

Sweeps = Mapping[str, Sweep]

TRADE_OFF = "A new level shift and a spike look alike, so no model wins both."
# Where a row of breaking points has the results that are no strength. The strengths tried lie from 0 to 1.
_WORST, _BEST = -0.3, 1.14
_EXAMPLE_STEPS = 96
WIDE, _THIRD = 760, 350


def breaking_points_chart(models: Mapping[str, Sweeps], width: int = WIDE) -> Chart:
    """One row for each sweep, with each model's breaking point on that sweep's own scale. Further right is better."""
    rows = {name: sweep for sweeps in models.values() for name, sweep in sweeps.items()}
    labels = [f"{name} (√B)" if sweep.unit else name for name, sweep in rows.items()]
    height = len(rows) * (28 + 6 * len(models))
    plot = Plot(
        Axis(domain=(_WORST - 0.08, _BEST + 0.07), hidden=True), Axis(labels=labels), height=height, width=width
    )
    for row, sweep in enumerate(rows.values()):
        if row % 2 == 0:
            plot.shade(GREY, x="0", x2="width", y=row - 0.5, y2=row + 0.5)
        places = [_place(sweep, strength) for strength in sweep.strengths]
        count = len(places)
        plot.segments(Pen("#d5d9df", width=1), places, [row - 0.4] * count, places, [row + 0.2] * count)
        ends = ["never" if sweep.is_recovery else "fails" * (sweep.shock == "gap"), "holds" * (not sweep.is_recovery)]
        texts = [*(_short(strength) for strength in sweep.strengths), *ends]
        plot.texts([*places, _WORST, _BEST], [row + 0.34] * len(texts), texts, fill=MUTED, fontSize=9.5)
    for position, (model, sweeps) in enumerate(models.items()):
        offset = -0.11 + 0.62 * ((position + 0.5) / len(models) - 0.5)
        own = [(row, sweeps[name]) for row, name in enumerate(rows) if name in sweeps]
        pen = nth_pen(position, model) if len(models) > 1 else Pen(VERMILION)
        places, tips = [_breaking_place(sweep) for _, sweep in own], [f"{model}: {one.sentence}" for _, one in own]
        plot.points(pen, places, [row + offset for row, _ in own], tips, size=60)
    caption = (
        "A model breaks where its own added error, ΔD, reaches the best possible error without the stress, B. "
        "Each row has its own scale, and further right is better."
    )
    if any(sweep.is_recovery for sweep in rows.values()):
        caption += " A recovery shows the shock's age at which ΔD is under B again."
    return Chart(
        "breaking-points", "Where each model breaks" if len(models) > 1 else "Where it breaks", plot.spec(), caption
    )


def trade_off_chart(models: Mapping[str, Sweeps]) -> Chart | None:
    """Each model's response to a level shift against its response to a spike, or None without both."""
    found = {
        model: pair
        for model, sweeps in models.items()
        if None not in (pair := [_mean_response(sweeps, shock) for shock in ("spike", "level_shift")])
    }
    if not found:
        return None
    plot = Plot(
        Axis("Share of a spike passed on", percent=True),
        Axis("Share of a level shift followed", percent=True),
        height=260,
    )
    spikes, shifts = ([pair[at] or 0.0 for pair in found.values()] for at in (0, 1))
    plot.points(Pen(BLUE, "The oracle", hollow=True), [0], [1])
    plot.points(Pen(VERMILION), spikes, shifts, list(found))
    plot.names(spikes, shifts, list(found))
    return Chart("trade-off", "Following a shift, or ignoring a spike", plot.spec(), TRADE_OFF)


def sweep_charts(sweep: Sweep, examples: Sequence[Example], overlay: tuple[str, Sweep] | None = None) -> list[Chart]:
    """A sweep's curve, its response if it has one, and an example. `overlay` is a second model with its sweep."""
    charts = [curve_chart(sweep, overlay), _response_chart(sweep, overlay)] if sweep.points else []
    return [chart for chart in (*charts, _example_chart(sweep, examples)) if chart]


def curve_chart(sweep: Sweep, overlay: tuple[str, Sweep] | None = None) -> Chart:
    """ΔB and ΔD against strength, in multiples of Base's B."""
    plot = _by_strength(sweep, Axis("Change, in multiples of B", root=True))
    plot.rule("y")
    plot.rule("y", 1, replace(THRESHOLD, label="Breaks"))
    risk = sweep.points[0].base.environmental_risk or 1.0
    _draw(plot, Pen(BLUE, "ΔB"), sweep, sweep.points, "delta_environmental_risk", risk)
    _draw(plot, Pen(VERMILION, "ΔD"), sweep, sweep.points, "delta_oracle_distance", risk)
    if overlay:
        _draw(plot, Pen(GREEN, f"ΔD of {overlay[0]}", (5, 3)), sweep, overlay[1].points, "delta_oracle_distance", risk)
    return Chart(f"{sweep.name}-curve", "What the stress adds, by strength", plot.spec())


def _response_chart(sweep: Sweep, overlay: tuple[str, Sweep] | None) -> Chart | None:
    if all(point.response is None for point in sweep.points):
        return None
    plot = _by_strength(sweep, Axis("Response", percent=True))
    is_spike = sweep.shock == "spike"
    plot.rule("y", float(is_spike))
    plot.rule("y", float(not is_spike), Pen(BLUE, "The oracle", (4, 3), width=1.2))
    _draw(plot, Pen(VERMILION, "The model"), sweep, sweep.points, "response", 1)
    if overlay:
        _draw(plot, Pen(GREEN, overlay[0], (5, 3)), sweep, overlay[1].points, "response", 1)
    title = "The share that is " + ("passed on" if is_spike else "followed")
    return Chart(f"{sweep.name}-response", title, plot.spec(), TRADE_OFF if is_spike else "")


def _by_strength(sweep: Sweep, y: Axis) -> Plot:
    title = (
        "Age, in steps"
        if sweep.is_recovery or sweep.shock in ("stuck", "gap")
        else f"Strength, in √B = {sweep.unit:.3g}"
        if sweep.unit
        else "Strength"
    )
    return Plot(Axis(title, labels=[_short(strength) for strength in sweep.strengths]), y, height=170, width=_THIRD)


def _draw(plot: Plot, pen: Pen, sweep: Sweep, points: Sequence[SweepPoint], field: str, unit: float) -> None:
    shown = [point for point in points if getattr(point, field) is not None and point.strength in sweep.strengths]
    if not shown:
        return
    x, y = [sweep.strengths.index(point.strength) for point in shown], [getattr(one, field) / unit for one in shown]
    spans = [point.intervals[field] for point in shown if field in point.intervals]
    plot.line(pen, x, y, [span.low / unit for span in spans], [span.high / unit for span in spans])
    plot.points(Pen(pen.colour), x, y, [f"{pen.label}: {value:.3g}" for value in y], size=24)


def _example_chart(sweep: Sweep, examples: Sequence[Example]) -> Chart | None:
    """The first task of the sweep's middle strength, a fixed rule, beside the same task without the shock."""
    strength = sweep.strengths[len(sweep.strengths) // 2]
    own = [one for one in examples if (one.sweep, one.strength) == (sweep.name, strength)]
    by_arm = {one.arm: one for one in own if one.mechanism == own[0].mechanism}
    if not (example := by_arm.get("shift")):
        return None
    age = example.shock_age or 0
    context = example.context[-max(_EXAMPLE_STEPS, age * 3 // 2) :]
    horizon = len(example.forecast or example.oracle or ()) or _EXAMPLE_STEPS // 4
    past, leads = range(1 - len(context), 1), range(1, horizon + 1)
    plot = Plot(Axis("Step", domain=(past[0], horizon), whole=True), Axis(), height=170, width=_THIRD)
    plot.shade(GREY, x=0, x2="width", y="0", y2="height")
    if age:
        plot.rule("x", 0.5 - age, Pen(INK, "Shock", (2, 2), width=1))
        if example.is_paired and "base" in by_arm:
            broken_line(
                plot, Pen("#b9c0c9", "Without it", width=0.9), past[-age - 1 :], by_arm["base"].context[-age - 1 :]
            )
    broken_line(plot, Pen(MUTED, "Context", width=1.1), past, context)
    if (oracle := example.oracle) and example.oracle_deviation:
        low, high = (np.add(oracle, np.multiply(side, example.oracle_deviation)).tolist() for side in (-1, 1))
        plot.line(Pen(BLUE, "Oracle ± 1 SD"), leads, oracle, low, high)
    broken_line(plot, Pen(VERMILION, "Forecast"), leads, example.forecast or ())
    title = f"One task at {'age' if sweep.is_recovery else 'strength'} {_short(strength)}"
    return Chart(f"{sweep.name}-example", title, plot.spec())


def broken_line(plot: Plot, pen: Pen, x: Sequence[int], y: Sequence[float | None]) -> None:
    """A line that is broken wherever a value is missing."""
    for is_known, run in groupby(zip(x, y, strict=False), lambda point: point[1] is not None):
        if is_known:
            plot.line(pen, *map(list, zip(*run, strict=True)))


def _mean_response(sweeps: Sweeps, shock: str) -> float | None:
    sweep = next((one for one in sweeps.values() if one.shock == shock and not one.is_recovery), None)
    responses = [point.response for point in sweep.points if point.response is not None] if sweep else []
    return sum(responses) / len(responses) if responses else None


def _place(sweep: Sweep, strength: float) -> float:
    """From 0 for the strength that is easiest to bear to 1 for the hardest, evenly by rank, and by ratio between."""
    ranks = np.linspace(0, 1, len(sweep.strengths)) if len(sweep.strengths) > 1 else np.array([0.5])
    strengths = np.array(sorted(sweep.strengths, reverse=True) if sweep.is_recovery else sweep.strengths)
    if strength < strengths.min():
        return float(ranks[0] - 0.18 * (1 - strength / strengths.min()))
    order = strengths.argsort()
    return float(np.interp(math.log(strength + 1e-9), np.log(strengths[order] + 1e-9), ranks[order]))


def _breaking_place(sweep: Sweep) -> float:
    if sweep.breaking_point is None:
        return _WORST if sweep.is_recovery else _BEST
    return _WORST if sweep.strengths[0] in sweep.failed else _place(sweep, sweep.breaking_point)


def _short(strength: float) -> str:
    return f"{strength / 1e6:g}M" if strength >= 1e6 else f"{strength:,g}"
