"""Marks on two axes, written as a Vega specification.

Users' text enters only as data or as a literal, never as part of an expression, so it cannot be parsed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Literal

from stresscast_domain.wording import printable
from stresscast_figures.chart import Spec
from stresscast_figures.lettering import LABEL_SIZE, NAME_ROOM, shortened, text_width
from stresscast_figures.numerals import NEGLIGIBLE, tick_label
from stresscast_figures.palette import GREY, GRID, GUIDE, INK, MUTED, Pen
from stresscast_figures.ruler import round_values

Values = Sequence[float]
Direction = Literal["x", "y"]

WIDTH = 480
FONT = "Helvetica Neue, Helvetica, Arial, Liberation Sans, sans-serif"
LABEL_PADDING = 6
# The most pixels that a name may take on an axis, and in a legend.
_AXIS_ROOM, _KEY_ROOM = 165, 220
_NAME_SIZE, _NAME_HEIGHT, _NAME_GAP = 10.5, 12.5, 16
_CONFIG = {
    "background": "white",
    "aria": False,
    "text": {"font": FONT, "fontSize": 11, "fill": INK},
    "title": {
        "font": FONT,
        "fontSize": 13,
        "color": INK,
        "anchor": "start",
        "offset": 10,
        "subtitleFont": FONT,
        "subtitleFontSize": 10.5,
        "subtitleColor": MUTED,
    },
    "style": {
        "guide-label": {"font": FONT, "fontSize": LABEL_SIZE, "fill": MUTED},
        "guide-title": {"font": FONT, "fontSize": LABEL_SIZE, "fill": MUTED, "fontWeight": "normal"},
    },
    "axis": {"domain": False, "ticks": False, "labelPadding": LABEL_PADDING, "titlePadding": 7, "gridColor": GRID},
    "legend": {"orient": "top", "direction": "horizontal", "offset": 12, "columnPadding": 14, "rowPadding": 4},
}


@dataclass(frozen=True)
class Axis:
    """It spans the data unless `domain` is given. With `labels`, position i is the i-th label, from the top or left."""

    title: str = ""
    labels: Sequence[str] | None = None
    domain: tuple[float, float] | None = None
    percent: bool = False
    whole: bool = False
    reverse: bool = False
    upright: bool = False
    root: bool = False  # spaced by the square root, so that small values show beside large ones
    hidden: bool = False


class Plot:
    """A chart in the making. Add marks, back to front, then take its `spec`. What it makes, `svg.py` must draw."""

    def __init__(self, x: Axis, y: Axis, *, height: int = 190, width: int = WIDTH) -> None:
        self._axes: dict[Direction, Axis] = {"x": x, "y": y}
        self._seen: dict[str, list[float]] = {"x": [], "y": []}
        self._keys: dict[str, tuple[Pen, str]] = {}
        self._size = {"width": width, "height": height}
        self.parts: dict[str, list[Spec]] = {"data": [], "marks": [], "scales": [], "legends": []}
        # What a page shows under the pointer, and the room that names take on the right.
        self.readout: Spec = {"along": x.title, "lines": [], "margin": 0}

    def line(self, pen: Pen, x: Values, y: Values, low: Values | None = None, high: Values | None = None) -> None:
        """Add a line, with a band from `low` to `high` if they are given."""
        if len(x) == 1:
            if low and high:
                self.segments(pen, x, low, x, high)
            self.points(pen, x, y, [f"{pen.label}: {y[0]:.4g}"])
            return
        if low and high:
            self._draw("area", {"fill": pen.colour, "fillOpacity": 0.14}, x=x, y=low, y2=high)
        source = self._draw("line", _stroke(pen) | {"strokeJoin": "round"}, x=x, y=y)
        self._key(pen, "stroke")
        self.readout["lines"].append({"label": pen.label, "colour": pen.colour, "data": source})

    def points(self, pen: Pen, x: Values, y: Values, tips: Sequence[str] = (), size: float = 55) -> None:
        """Add symbols, which show their `tips` under the pointer."""
        style = {"shape": pen.shape, "size": size, "fill": pen.colour, "stroke": "white", "strokeWidth": 0.6}
        if pen.hollow:
            style |= {"fill": "white", "stroke": pen.colour, "strokeWidth": 1.2}
        self._draw("symbol", style, {"tooltip": tips}, x=x, y=y)
        self._key(pen, pen.shape)

    def segments(self, pen: Pen, x: Values, y: Values, x2: Values, y2: Values, opacity: float = 1) -> None:
        """Add a straight line from each (x, y) to its (x2, y2)."""
        self._draw("rule", _stroke(pen) | {"opacity": opacity}, x=x, y=y, x2=x2, y2=y2)

    def bars(self, pen: Pen, rows: Values, lengths: Values, thickness: float, tips: Sequence[str]) -> None:
        """Add horizontal bars from zero."""
        top, bottom = ([row + side * thickness / 2 for row in rows] for side in (-1, 1))
        self._draw("rect", {"fill": pen.colour}, {"tooltip": tips}, x=[0] * len(rows), x2=lengths, y=top, y2=bottom)
        self._key(pen, "square")

    def texts(self, x: Values, y: Values, texts: Sequence[str], **style: object) -> None:
        """Add texts centred on their points. `style` takes the properties of Vega's text mark."""
        self._draw("text", {"align": "center", "baseline": "middle", **style}, {"text": texts}, x=x, y=y)

    def names(self, x: Values, y: Values, names: Sequence[str]) -> None:
        """A column of names on the right, each with a line to its point. The plot grows to hold them.

        Call it last, and only where the y axis is evenly spaced.
        """
        low, high = self._span("y")
        height = self._size["height"] = max(self._size["height"], round(_NAME_HEIGHT * len(names)))
        self._axes["y"] = replace(self._axes["y"], domain=(low, high))
        rows = _spread(y, low, high, (high - low) * _NAME_HEIGHT / height)
        labels = shortened(list(map(printable, names)), NAME_ROOM)
        self._draw("rule", _stroke(Pen(GREY, width=0.6)) | {"opacity": 0.85}, x=x, y=y, y2=rows)
        self._draw(
            "text",
            {"baseline": "middle", "align": "left", "fill": MUTED, "fontSize": _NAME_SIZE},
            {"text": labels, "tooltip": names},
            y=rows,
        )
        lines, texts = self.parts["marks"][-2:]
        lines["encode"]["update"]["x2"] = {"signal": "width", "offset": _NAME_GAP - 3}
        texts["encode"]["update"]["x"] = {"signal": "width", "offset": _NAME_GAP}
        self.parts["marks"].insert(0, self.parts["marks"].pop(-2))
        self.readout["margin"] = _NAME_GAP + max((text_width(label, _NAME_SIZE) for label in labels), default=0)

    def rule(self, direction: Direction, value: float = 0, pen: Pen = GUIDE) -> None:
        """A line across the whole plot, where that axis has this value."""
        across, length = ("y", "height") if direction == "x" else ("x", "width")
        self._seen[direction].append(value)
        place = {
            direction: {"scale": direction, "value": value},
            across: {"value": 0},
            f"{across}2": {"signal": length},
        }
        self.parts["marks"].append({"type": "rule", "encode": {"update": _literals(_stroke(pen)) | place}})
        self._key(pen, "stroke")

    def shade(self, colour: str, **edges: float | str) -> None:
        """A tint behind later marks. An edge (x, x2, y, y2) is a value, or `0`, `width` or `height` as text."""
        place = {
            edge: {"signal": at} if isinstance(at, str) else {"scale": edge[0], "value": at}
            for edge, at in edges.items()
        }
        style = _literals({"fill": colour, "fillOpacity": 0.08})
        self.parts["marks"].append({"type": "rect", "encode": {"update": style | place}})

    def spec(self) -> Spec:
        """The Vega specification, with scales that span the marks and a legend of those that have labels."""
        parts = {name: list(items) for name, items in self.parts.items()}
        parts["axes"], indent = [], 0.0
        for direction, axis in self._axes.items():
            parts["scales"].append(self._scale(direction, axis))
            if not axis.hidden:
                ticks = self._ticks(direction, axis)
                parts["axes"].append(_guide(direction, axis, list(ticks)))
                parts["scales"].append(lookup(f"{direction}Label", ticks))
                indent = max(map(text_width, ticks.values()), default=0) if direction == "y" else 0
        if self._keys:
            scales, legend = _legend(list(self._keys.values()), indent + 24)
            parts["scales"] += scales
            parts["legends"].append(legend)
        return {
            "$schema": "https://vega.github.io/schema/vega/v6.json",
            **self._size,
            # Fitting changes `width`, and a legend whose columns change after that loses entries.
            "signals": [{"name": "outerWidth", "value": self._size["width"]}],
            "padding": 4,
            "autosize": {"type": "fit-x", "contains": "padding"},
            "config": _CONFIG,
            "usermeta": self.readout,
            **parts,
        }

    def table(self, columns: Mapping[str, Sequence[Any]]) -> str:
        """Add data for a mark, and return its name."""
        name = f"table{len(self.parts['data'])}"
        # Columns are a third the size of rows.
        unfold = {"type": "flatten", "fields": list(columns)}
        self.parts["data"].append({"name": name, "values": [columns], "transform": [unfold]})
        return name

    def _draw(self, kind: str, style: Spec, words: dict[str, Sequence[str]] | None = None, **places: Values) -> str:
        columns: dict[str, Sequence[Any]] = {name: _rounded(values) for name, values in places.items()}
        encode = _literals(style) | {name: {"scale": name[0], "field": name} for name in places}
        for name, values in columns.items():
            self._seen[name[0]] += values
        for name, texts in (words or {}).items():
            if texts:
                columns[name], encode[name] = [printable(text) for text in texts], {"field": name}
        source = self.table(columns)
        self.parts["marks"].append({"type": kind, "from": {"data": source}, "encode": {"update": encode}})
        return source

    def _key(self, pen: Pen, shape: str) -> None:
        if pen.label:
            self._keys.setdefault(pen.label, (pen, shape))

    def _span(self, direction: Direction) -> tuple[float, float]:
        axis = self._axes[direction]
        low, high = axis.domain or (min(self._seen[direction], default=0), max(self._seen[direction], default=0))
        margin = (
            (high - low) * (0 if axis.domain else 0.06) if high > low else 0.5 if axis.whole else abs(high) / 2 or 1
        )
        return low - margin * (not axis.root), high + margin

    def _scale(self, direction: Direction, axis: Axis) -> Spec:
        scale = {"name": direction, "range": "width" if direction == "x" else "height", "zero": False}
        if axis.labels is not None:
            return scale | {"domain": [-0.5, len(axis.labels) - 0.5], "reverse": direction == "y"}
        kind = "sqrt" if axis.root else "linear"
        return scale | {"type": kind, "domain": list(self._span(direction)), "reverse": axis.reverse}

    def _ticks(self, direction: Direction, axis: Axis) -> dict[float, str]:
        """The labels of an axis, by their places."""
        if axis.labels is not None:
            return dict(enumerate(shortened(list(map(printable, axis.labels)), _AXIS_ROOM)))
        low, high = self._span(direction)
        values = round_values(low, high, 7, whole=axis.whole)
        if axis.root:
            values = [value for value in (0, *(4.0**power for power in range(40))) if low <= value <= high]
        return {value: tick_label(100 * value) + "%" if axis.percent else tick_label(value) for value in values}


def lookup(name: str, table: Mapping[Any, Any]) -> Spec:
    """A scale that looks values up in a table."""
    return {"name": name, "type": "ordinal", "domain": list(table), "range": list(table.values())}


def labelled_by(scale: str) -> Spec:
    """The part of an axis or a legend that takes its labels from a `lookup`."""
    return {"labelLimit": 0, "encode": {"labels": {"update": {"text": {"scale": scale, "field": "value"}}}}}


def _guide(direction: Direction, axis: Axis, values: list[float]) -> Spec:
    guide: Spec = {"scale": direction, "orient": "bottom" if direction == "x" else "left", "values": values}
    if axis.title:
        guide["title"] = printable(axis.title)
    if axis.labels is None:
        # Vega thins out ticks that are more than `tickCount`.
        guide |= {"grid": True, "tickCount": 50, "labelFlush": True, "labelSeparation": 6}
    if axis.upright:
        guide |= {"labelAngle": -90, "labelAlign": "right", "labelBaseline": "middle"}
    overlap = "greedy" if axis.root else direction == "x" or axis.labels is None
    return guide | {"labelOverlap": overlap} | labelled_by(f"{direction}Label")


def _spread(wanted: Values, low: float, high: float, gap: float) -> list[float]:
    """Places between `low` and `high`, in the order of the wanted ones and as near them as a `gap` apart allows."""
    order = sorted(range(len(wanted)), key=wanted.__getitem__)
    # Less its share of the gaps, no place may lie below the one before. Runs that do are replaced by their mean.
    runs: list[list[float]] = []
    for rank, at in enumerate(order):
        runs.append([wanted[at] - rank * gap])
        while runs[1:] and fmean(runs[-1]) < fmean(runs[-2]):
            runs[-2:] = [runs[-2] + runs[-1]]
    starts = [max(low + gap / 2, min(fmean(run), high - gap * (len(order) - 0.5))) for run in runs for _ in run]
    places = {at: start + rank * gap for rank, (at, start) in enumerate(zip(order, starts, strict=True))}
    return [places[at] for at in range(len(order))]


def _legend(keys: list[tuple[Pen, str]], indent: float) -> tuple[list[Spec], Spec]:
    labels = shortened([printable(pen.label) for pen, _ in keys], _KEY_ROOM)
    looks: dict[str, list[Any]] = {
        "stroke": [pen.colour for pen, _ in keys],
        "fill": ["white" if pen.hollow else pen.colour for pen, _ in keys],
        "shape": [shape for _, shape in keys],
        "size": [260 if shape == "stroke" else 55 for _, shape in keys],
        "strokeWidth": [2 if shape == "stroke" else 1 for _, shape in keys],
        "strokeDash": [list(pen.dash) or [1, 0] for pen, _ in keys],
    }
    widths = [text_width(label) + 34 for label in labels]
    room = f"outerWidth - {indent:.0f}"
    legend = {
        **{name: name for name in looks},
        "clipHeight": 12,
        "columns": {
            "signal": f"{room} > {sum(widths):.0f} ? {len(keys)} : max(1, floor(({room}) / {max(widths):.0f}))"
        },
        **labelled_by("key"),
    }
    return [lookup(name, dict(enumerate(values))) for name, values in {**looks, "key": labels}.items()], legend


def _stroke(pen: Pen) -> Spec:
    return {"stroke": pen.colour, "strokeWidth": pen.width, "strokeDash": list(pen.dash)}


def _literals(style: Spec) -> Spec:
    return {name: {"value": value} for name, value in style.items()}


def _rounded(values: Values) -> list[float]:
    """Rounding error would otherwise be stretched over a whole axis."""
    return [
        value if type(value) is int else float(f"{value:.6g}") if abs(value) >= NEGLIGIBLE else 0 for value in values
    ]
