"""Marks on two axes, written as a Vega specification.

Users' text enters only as data or as a literal, never as part of an expression, so it cannot be parsed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from stresscast_figures.chart import Spec, printable
from stresscast_figures.numerals import NEGLIGIBLE
from stresscast_figures.palette import GRID, GUIDE, INK, MUTED, Pen

Values = Sequence[float]
Direction = Literal["x", "y"]

WIDTH = 480
_FONT = "Helvetica Neue, Helvetica, Arial, Liberation Sans, sans-serif"
_CHARACTER_WIDTH = 5.6
_LABEL_LIMIT = 190
_ROOT_TICKS: Spec = {"values": [0, *(4.0**power for power in range(40))], "tickCount": 50, "labelOverlap": "greedy"}
_CONFIG = {
    "background": "white",
    "aria": False,
    "text": {"font": _FONT, "fontSize": 11, "fill": INK},
    "title": {"font": _FONT, "fontSize": 13, "color": INK, "anchor": "start", "offset": 10},
    "style": {
        "guide-label": {"font": _FONT, "fontSize": 11.5, "fill": MUTED},
        "guide-title": {"font": _FONT, "fontSize": 11.5, "fill": MUTED, "fontWeight": "normal"},
    },
    "axis": {"domain": False, "ticks": False, "labelPadding": 6, "titlePadding": 7, "gridColor": GRID},
    "legend": {"orient": "top", "direction": "horizontal", "offset": 12, "columnPadding": 14, "rowPadding": 4},
}


@dataclass(frozen=True)
class Axis:
    """It spans the data unless `domain` is given. With `labels`, position i is the i-th label, from the top or left."""

    title: str = ""
    labels: Sequence[str] | None = None
    domain: tuple[float, float] | None = None
    format: str | None = None
    whole: bool = False
    reverse: bool = False
    upright: bool = False
    root: bool = False  # spaced by the square root, so that small values show beside large ones
    hidden: bool = False


class Plot:
    """A chart in the making. Add marks, back to front, then take its `spec`."""

    def __init__(self, x: Axis, y: Axis, *, height: int = 190, width: int = WIDTH) -> None:
        self._axes: dict[Direction, Axis] = {"x": x, "y": y}
        self._seen: dict[str, list[float]] = {"x": [], "y": []}
        self._keys: dict[str, tuple[Pen, str]] = {}
        self._size = {"width": width, "height": height}
        self.parts: dict[str, list[Spec]] = {"data": [], "marks": [], "scales": [], "legends": []}
        # What a page shows under the pointer.
        self.readout: Spec = {"along": x.title, "lines": []}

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
        """Names beside their points. One that has no free place is left out."""
        self._draw("symbol", {"size": 60, "opacity": 0}, {"description": names}, x=x, y=y)
        points = self.parts["marks"][-1]["name"] = f"points{len(self.parts['marks'])}"
        encode = {"text": {"field": "datum.description"}, **_literals({"fill": MUTED, "fontSize": 10.5, "limit": 110})}
        anchors = ["top-right", "top-left", "bottom-right", "bottom-left", "right", "left", "top", "bottom"]
        place = {"type": "label", "size": {"signal": "[width, height]"}, "anchor": anchors, "offset": [0]}
        self.parts["marks"].append(
            {"type": "text", "from": {"data": points}, "encode": {"enter": encode}, "transform": [place]}
        )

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
        self.parts["marks"].append({"type": "rect", "interactive": False, "encode": {"update": style | place}})

    def spec(self) -> Spec:
        """The Vega specification, with scales that span the marks and a legend of those that have labels."""
        parts = {name: list(items) for name, items in self.parts.items()}
        parts["axes"] = [_guide(direction, axis) for direction, axis in self._axes.items() if not axis.hidden]
        for direction, axis in self._axes.items():
            parts["scales"].append(self._scale(direction, axis))
            if axis.labels is not None:
                parts["scales"].append(_lookup(f"{direction}Label", [printable(label) for label in axis.labels]))
        if self._keys:
            widest = max(map(len, self._axes["y"].labels or ["0.005 "]))
            scales, legend = _legend(list(self._keys.values()), min(widest * _CHARACTER_WIDTH, 130))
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

    def _draw(self, kind: str, style: Spec, words: dict[str, Sequence[str]] | None = None, **places: Values) -> str:
        columns: dict[str, Sequence[Any]] = {name: _rounded(values) for name, values in places.items()}
        encode = _literals(style) | {name: {"scale": name[0], "field": name} for name in places}
        for name, values in columns.items():
            self._seen[name[0]] += values
        for name, texts in (words or {}).items():
            if texts:
                columns[name], encode[name] = [printable(text) for text in texts], {"field": name}
        source = f"table{len(self.parts['data'])}"
        # Columns are a third the size of rows.
        unfold = {"type": "flatten", "fields": list(columns)}
        self.parts["data"].append({"name": source, "values": [columns], "transform": [unfold]})
        self.parts["marks"].append(
            {"type": kind, "from": {"data": source}, "interactive": "tooltip" in encode, "encode": {"update": encode}}
        )
        return source

    def _key(self, pen: Pen, shape: str) -> None:
        if pen.label:
            self._keys.setdefault(pen.label, (pen, shape))

    def _scale(self, direction: Direction, axis: Axis) -> Spec:
        scale = {"name": direction, "range": "width" if direction == "x" else "height", "zero": False}
        if axis.labels is not None:
            return scale | {"domain": [-0.5, len(axis.labels) - 0.5], "reverse": direction == "y"}
        low, high = axis.domain or (min(self._seen[direction], default=0), max(self._seen[direction], default=0))
        margin = (high - low) * (0 if axis.domain else 0.06) if high > low else abs(high) / 2 or 1
        if axis.root:
            return scale | {"type": "sqrt", "domain": [low, high + margin]}
        return scale | {"domain": [low - margin, high + margin], "reverse": axis.reverse}


def _guide(direction: Direction, axis: Axis) -> Spec:
    guide: Spec = {"scale": direction, "orient": "bottom" if direction == "x" else "left"}
    if axis.title:
        guide["title"] = printable(axis.title)
    if axis.labels is None:
        guide |= {"grid": True, "tickCount": 5, "labelOverlap": True, "labelFlush": True, "labelSeparation": 6}
        guide |= {"format": "d", "tickMinStep": 1} if axis.whole else {"format": axis.format or ".6~g"}
        return guide | (_ROOT_TICKS if axis.root else {})
    guide |= {"values": list(range(len(axis.labels))), "labelLimit": _LABEL_LIMIT, "labelOverlap": direction == "x"}
    if axis.upright:
        guide |= {"labelAngle": -90, "labelAlign": "right", "labelBaseline": "middle", "labelLimit": _LABEL_LIMIT}
    return guide | {"encode": {"labels": {"update": {"text": {"scale": f"{direction}Label", "field": "value"}}}}}


def _legend(keys: list[tuple[Pen, str]], indent: float) -> tuple[list[Spec], Spec]:
    labels = [printable(pen.label) for pen, _ in keys]
    looks: dict[str, list[Any]] = {
        "stroke": [pen.colour for pen, _ in keys],
        "fill": ["white" if pen.hollow else pen.colour for pen, _ in keys],
        "shape": [shape for _, shape in keys],
        "size": [260 if shape == "stroke" else 55 for _, shape in keys],
        "strokeWidth": [2 if shape == "stroke" else 1 for _, shape in keys],
        "strokeDash": [list(pen.dash) or [1, 0] for pen, _ in keys],
    }
    widths = [min(len(label) * _CHARACTER_WIDTH, _LABEL_LIMIT) + 30 for label in labels]
    room = f"outerWidth - {indent:.0f}"
    legend = {
        **{name: name for name in looks},
        "labelLimit": _LABEL_LIMIT,
        "clipHeight": 12,
        "columns": {
            "signal": f"{room} > {sum(widths):.0f} ? {len(keys)} : max(1, floor(({room}) / {max(widths):.0f}))"
        },
        "encode": {"labels": {"update": {"text": {"scale": "key", "field": "value"}}}},
    }
    return [_lookup(name, values) for name, values in {**looks, "key": labels}.items()], legend


def _lookup(name: str, values: list[Any]) -> Spec:
    return {"name": name, "type": "ordinal", "domain": list(range(len(values))), "range": values}


def _stroke(pen: Pen) -> Spec:
    return {"stroke": pen.colour, "strokeWidth": pen.width, "strokeDash": list(pen.dash)}


def _literals(style: Spec) -> Spec:
    return {name: {"value": value} for name, value in style.items()}


def _rounded(values: Values) -> list[float]:
    """Rounding error would otherwise be stretched over a whole axis."""
    return [
        value if type(value) is int else float(f"{value:.6g}") if abs(value) >= NEGLIGIBLE else 0 for value in values
    ]
