"""Names, ticks and headings of charts, and the quick SVG writer against Vega."""

from itertools import product
from xml.etree import ElementTree

import numpy as np
import pytest
import vl_convert

from stresscast_evaluator.inference.bounds import FractionBound, FractionBounds
from stresscast_figures.atlas import fraction_charts
from stresscast_figures.chart import Chart
from stresscast_figures.heatmap import heatmap
from stresscast_figures.lettering import shortened, text_width
from stresscast_figures.palette import BLUE, GREEN, TEAL_TO_BROWN, Pen, nth_pen
from stresscast_figures.plot import Axis, Plot
from stresscast_figures.svg import write_svg
from tests.pages.reading import MARKUP, labels_of

LONG = "transformer-large-finetuned-on-retail-lr{}-with-dropout-and-warmup-seed{}-final"


@pytest.mark.parametrize(
    "names",
    [
        [LONG.format(*pair) for pair in product((0.1, 0.01, 0.001), range(8))],
        ["a" * 40 + middle + "z" * 40 for middle in "bcd"],
        ["模型" * 30 + end + "模型" * 30 for end in "一二"],
        ["-" * 90, "-" * 91, "x-y-" * 20, "y-x-" * 20, "x-y-" * 21, "short"],
    ],
)
def test_shortened_names_fit_and_stay_apart(names):
    short = shortened(names, 138)
    assert len(set(short)) == len(names) and max(map(text_width, short)) <= 138


def test_a_shortened_name_keeps_what_tells_it_apart():
    names = [LONG.format(*pair) for pair in ((0.1, 1), (0.1, 2), (0.01, 1))]
    for short, words in zip(shortened(names, 165), ("lr0.1 seed1", "lr0.1 seed2", "lr0.01 seed1"), strict=True):
        assert all(word in short for word in words.split()), short


@pytest.mark.parametrize(("leads", "ticks"), [([24], ["24"]), ([24, 25], ["24", "25"]), ([1, 2, 3], ["1", "2", "3"])])
def test_a_few_leads_have_one_tick_each(leads, ticks):
    plot = Plot(Axis(domain=(leads[0], leads[-1]), whole=True), Axis(hidden=True))
    plot.line(Pen(BLUE), leads, leads)
    assert labels_of(vl_convert.vega_to_svg(plot.spec())) == ticks


def test_one_diverged_model_flattens_no_chart_of_fractions():
    changes = {"a": 0.01, "diverged": 1e9, "b": 0.02}
    rows = [FractionBound(model, "ring", None, 0.5, d, d / (d + 0.5), None, 1.5 * d) for model, d in changes.items()]
    for chart in fraction_charts(FractionBounds(0.1, 0.95, 0, tuple(rows))):
        assert next(scale for scale in chart.spec["scales"] if scale["name"] == "x")["domain"][1] < 0.6
        assert "Far beyond the scale: diverged." in " ".join(labels_of(chart.render()))


def crowded():
    plot = Plot(Axis("Across", percent=True), Axis("Up"))
    plot.shade(GREEN, x=0.5, x2="width", y="0", y2="height")
    plot.line(Pen(BLUE, MARKUP[:20], (2, 2)), [0, 1], [0, 16], [0, 9], [1, 25])
    for place in range(7):
        plot.points(nth_pen(place, f"kind {place}"), [place / 7], [place**2])
    plot.names([0.5] * 24, [4] * 24, [LONG.format(0.1, seed) for seed in range(24)])
    return plot.spec()


def barred():
    plot = Plot(Axis("Across", root=True), Axis(labels=["first", "second"]))
    plot.bars(Pen(GREEN, "Bars"), [0, 1], [3, 20], 0.5, [])
    plot.rule("x", 2)
    return plot.spec()


def mapped():
    columns = Axis("Across", ["p", "q"], upright=True)
    return heatmap([[2, -2], [None, 1]], ["a", "b"], columns, colours=TEAL_TO_BROWN, unit="Unit", row_height=40)


def places_of(svg):
    """Where each text is anchored, by adding up the translations above it."""
    places = {}

    def walk(element, at):
        kind, _, numbers = element.get("transform", "").partition("(")
        if kind == "translate":
            at = at + np.array(numbers.partition(")")[0].replace(",", " ").split(), float)
        if element.tag.endswith("}text") and element.get("opacity") != "0":
            places.setdefault(element.text, []).append(at)
        for child in element:
            walk(child, at)

    walk(ElementTree.fromstring(svg), np.zeros(2))
    return places


@pytest.mark.parametrize("make", [crowded, barred, mapped])
def test_the_quick_writer_puts_the_same_words_where_vega_does(make):
    spec = make()
    ours, vegas = places_of(write_svg(spec)), places_of(vl_convert.vega_to_svg(spec))
    assert ours.keys() == vegas.keys()
    keys = next((scale["range"] for scale in spec["scales"] if scale["name"] == "key"), [])
    for text in ours.keys() - keys:
        assert np.abs(np.sort(ours[text], axis=0) - np.sort(vegas[text], axis=0)).max() < 22, text


def test_names_of_points_in_one_place_do_not_overlap():
    places = places_of(Chart("crowd", "", crowded()).render())
    rows = sorted(at[0][1] for text, at in places.items() if text and "seed" in text)
    assert len(rows) == 24 and np.diff(rows).min() > 12
