"""The picture that introduces environmental risk and oracle distance."""

from functools import cache

import numpy as np

from stresscast_figures.chart import Chart
from stresscast_figures.palette import BLUE, GREY, MUTED, VERMILION, Pen
from stresscast_figures.plot import Axis, Plot

_CONTEXT, _HORIZON, _NOISE = 72, 72, 0.3


@cache
def primer_chart() -> Chart:
    """A noisy wave, whose oracle is the wave itself, and a forecast that lets the wave die out."""
    steps = np.arange(1 - _CONTEXT, _HORIZON + 1)
    wave = np.sin(2 * np.pi * (steps + 4) / 64)
    path = wave + _NOISE * np.random.default_rng(3).standard_normal(len(steps))
    leads, oracle = steps[_CONTEXT:].tolist(), wave[_CONTEXT:]
    forecast = oracle * np.exp(-steps[_CONTEXT:] / 24)

    plot = Plot(Axis("Step", domain=(1 - _CONTEXT, _HORIZON), whole=True), Axis(domain=(-2.1, 2.1)), height=240)
    plot.shade(GREY, x=0, x2="width", y="0", y2="height")
    plot.line(Pen(MUTED, "Context", width=1.1), steps[:_CONTEXT].tolist(), path[:_CONTEXT].tolist())
    plot.line(Pen(GREY, "Future", width=0.9), leads, path[_CONTEXT:].tolist())
    plot.line(Pen(BLUE, "Oracle"), leads, oracle.tolist(), (oracle - _NOISE).tolist(), (oracle + _NOISE).tolist())
    plot.line(Pen(VERMILION, "Forecast"), leads, forecast.tolist())
    for colour, lead, ends, letter, at in (
        (BLUE, 12, (oracle[11] - _NOISE, oracle[11] + _NOISE), "B: the future's spread", (30, 1.85)),
        (VERMILION, 44, (oracle[43], forecast[43]), "D: the forecast's gap", (38, -1.85)),
    ):
        plot.segments(Pen(colour, width=3), [lead], [float(ends[0])], [lead], [float(ends[1])])
        plot.segments(Pen(colour, dash=(2, 2), width=1), [lead], [float(ends[0])], [lead], [at[1] * 0.9])
        plot.texts([at[0]], [at[1]], [letter], fill=colour, fontWeight="bold", fontSize=12)
    return Chart(
        "primer",
        "Expected squared error = B + D",
        plot.spec(),
        "An illustration. B and D are squares of these lengths.",
    )
