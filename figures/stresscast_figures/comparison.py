"""The chart of a comparison: the best model against each other one, under every stress."""

import math
from dataclasses import replace

from stresscast_evaluator.inference.choice import Choice, interval_words, signed
from stresscast_evaluator.inference.pairing import OVERALL
from stresscast_figures.chart import Chart
from stresscast_figures.comparison_tables import label
from stresscast_figures.lettering import NAME_ROOM, shortened
from stresscast_figures.palette import GREY, MUTED, Pen, nth_pen
from stresscast_figures.plot import Axis, Plot

_WIDTH, _POINT_SIZE = 640, 60
# The axis reaches a ratio between these. Steps that suit it are chosen from the ratios after them.
_LEAST_REACH, _MOST_REACH = 1.01, 100
_STEPS = (1.005, 1.01, 1.02, 1.05, 1.1, 1.25, 1.5, 2, 4, 10)
_MOST_TICKS = 4


def differences_chart(choice: Choice) -> Chart:
    """A row for each stress, on a logarithmic scale of the errors' ratio. A sweep has a point for each strength."""
    rows = [OVERALL, *(stress.stress for stress in choice.stresses)]
    every = [(pairing, (pairing.overall, *pairing.conditions)) for pairing in choice.pairings]
    sizes = [abs(_logarithm(one.difference)) for _, found in every for one in found if one.difference is not None]
    reach = min(max([*sizes, math.log(_LEAST_REACH)]), math.log(_MOST_REACH)) * 1.25

    def place(share: float) -> float:
        return max(-reach, min(_logarithm(share), reach))

    models = [one.model for one in choice.standings]
    short = dict(zip(models, shortened(models, NAME_ROOM), strict=True))
    most = max(len(stress.differences) for stress in choice.stresses)
    height = len(rows) * (12 + len(every) * (10 + 2 * most))
    plot = Plot(Axis(domain=(-1.04 * reach, 1.04 * reach), hidden=True), Axis(labels=rows), height=height, width=_WIDTH)
    for row in range(0, len(rows), 2):
        plot.shade(GREY, x="0", x2="width", y=row - 0.5, y2=row + 0.5)
    _draw_ticks(plot, reach, len(rows) - 0.5, short[choice.best])
    for position, (pairing, found) in enumerate(every):
        pen = nth_pen(position, f"against {short[pairing.against]}" if every[1:] else "")
        for row, stress in enumerate(rows):
            points = [one for one in found if one.stress == stress]
            for at, one in enumerate(points):
                y = row + 0.8 * ((position + (at + 0.5) / len(points)) / len(every) - 0.5)
                if one.difference is None:
                    continue
                if span := one.interval:
                    plot.segments(replace(pen, width=1.2), [place(span.low)], [y], [place(span.high)], [y], 0.55)
                tip = f"{label(one)}: {signed(one.difference)}" + (f" ({interval_words(span)})" if span else "")
                size = _POINT_SIZE * (0.25 + 0.75 * (at + 1) / len(points))
                plot.points(pen, [place(one.difference)], [y], [tip], size)
    for row, stress in enumerate(rows):
        if failed := [one.model for one in choice.standings if stress in one.failed]:
            words = f"{short[failed[0]]} fails" if len(failed) == 1 else f"{len(failed)} models fail"
            side = {"align": "left", "dx": 8} if choice.best in failed else {"align": "right", "dx": -8}
            plot.texts([0], [row], [words], fill=MUTED, **side)
    caption = "Lines are intervals, cut at the chart's edges."
    caption += " A sweep's strengths run from top to bottom, as its points grow." * (most > 1)
    rival = "each other model" if every[1:] else every[0][0].against
    return Chart("differences", f"Error of {choice.best} against {rival}", plot.spec(), caption, choice.formula)


def _draw_ticks(plot: Plot, reach: float, bottom: float, best: str) -> None:
    step = next(math.log(step) for step in _STEPS if reach / math.log(step) < _MOST_TICKS + 1)
    ticks = [count * step for count in range(-int(reach / step), int(reach / step) + 1)]
    plot.segments(Pen("#d5d9df", width=1), ticks, [-0.5] * len(ticks), ticks, [bottom] * len(ticks))
    plot.rule("x", 0, Pen(MUTED, width=1))
    labels = [signed(math.expm1(tick)) for tick in ticks]
    plot.texts(ticks, [bottom] * len(ticks), labels, fill=MUTED, dy=12)
    for side, words in ((-1, f"← {best} is better"), (1, f"{best} is worse →")):
        plot.texts([side * reach], [bottom], [words], fill=MUTED, dy=29, align="left" if side < 0 else "right")


def _logarithm(share: float) -> float:
    return math.log(max(1 + share, 1e-300))
