"""Write a `Plot`'s specification as SVG without Vega, which takes two seconds to start and draw one report."""

import math
from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import Any

import numpy as np

from stresscast_figures.chart import Spec
from stresscast_figures.lettering import LABEL_SIZE, text_width
from stresscast_figures.palette import GRID, INK, MUTED
from stresscast_figures.plot import FONT, LABEL_PADDING

_LINE, _PADDING = 16, 8
_ATTRIBUTES = {
    "fill": "fill",
    "fillOpacity": "fill-opacity",
    "fontSize": "font-size",
    "fontWeight": "font-weight",
    "opacity": "opacity",
    "stroke": "stroke",
    "strokeJoin": "stroke-linejoin",
    "strokeWidth": "stroke-width",
}
_ANCHORS = {"left": "start", "center": "middle", "right": "end"}
# Outlines that reach from -1 to 1.
_SHAPES = {
    "circle": "M1 0A1 1 0 1 1-1 0A1 1 0 1 1 1 0z",
    "square": "M-1-1h2v2h-2z",
    "diamond": "M-1 0L0-1L1 0L0 1z",
    "triangle-up": "M0-.87L-1 .87H1z",
    "triangle-down": "M0 .87L-1-.87H1z",
    "triangle-right": "M.87 0L-.87-1V1z",
    "cross": "M-1-.4h.6v-.6h.8v.6h.6v.8h-.6v.6h-.8v-.6h-.6z",
    "stroke": "M-1 0H1",
}


def write_svg(spec: Spec) -> str:
    """The chart without a title. It knows only the marks, scales and legends that `Plot` and `heatmap` make."""
    return _Drawing(spec).svg()


class _Drawing:
    """Places are in pixels from the top left corner of the plot's area."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._scales = {scale["name"]: scale for scale in spec["scales"]}
        self._tables = {table["name"]: table["values"][0] for table in spec["data"]}
        self._axes = {axis["scale"]: axis for axis in spec["axes"]}
        self._left = _PADDING + self._thickness("y")
        self._width = spec["width"] - self._left - _PADDING - spec["usermeta"]["margin"]
        self._height = spec["height"]

    def svg(self) -> str:
        keys, top = [], float(_PADDING)
        for legend in self._spec["legends"]:
            pieces, top = self._ramp(legend, top) if "gradientLength" in legend else self._keys(legend, top)
            keys += pieces
        items = [(mark["type"], list(self._items(mark))) for mark in self._spec["marks"]]
        ends = [one["y"] + one.get("dy", 0) + _PADDING for kind, own in items if kind == "text" for one in own]
        height = math.ceil(top + max([self._height + self._thickness("x"), *ends]) + _PADDING / 2)
        size, width = f'font-family="{FONT}" font-size="11" fill="{INK}"', self._spec["width"]
        return "".join(
            [
                f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" ',
                f'viewBox="0 0 {width} {height}" {size}><rect width="100%" height="100%" fill="white"/>',
                *keys,
                f'<g transform="translate({self._left:.1f} {top:.1f})">',
                *(piece for direction in self._axes for piece in self._axis(direction)),
                *(piece for kind, own in items for piece in _marks(kind, own)),
                "</g></svg>",
            ]
        )

    def _thickness(self, direction: str) -> float:
        """The room that an axis takes beside the plot."""
        if not (axis := self._axes.get(direction)):
            return 0
        is_across = direction == "y" or "labelAngle" in axis
        labels = max(map(text_width, self._scales[f"{direction}Label"]["range"]), default=0)
        return LABEL_PADDING + (labels if is_across else LABEL_SIZE) + ("title" in axis) * (_LINE + 3)

    def _axis(self, direction: str) -> Iterator[str]:
        axis, reach, last = self._axes[direction], self._thickness(direction) - _PADDING, -math.inf
        style, is_upright = {"fill": MUTED, "fontSize": LABEL_SIZE}, "labelAngle" in axis
        ticks = zip(
            map(self._scale(direction), axis["values"]), self._scales[f"{direction}Label"]["range"], strict=True
        )
        for at, label in ticks:
            if axis.get("grid"):
                line = f"M{at:.1f} 0V{self._height}" if direction == "x" else f"M0 {at:.1f}H{self._width:.1f}"
                yield _path(line, {"stroke": GRID})
            if direction == "y":
                place = {"x": -LABEL_PADDING, "y": at, "align": "right"}
                is_free = abs(at - last) >= LABEL_SIZE or not axis["labelOverlap"]
            elif is_upright:
                place = {"x": at, "y": self._height + LABEL_PADDING, "align": "right", "angle": -90}
                is_free = at - last >= LABEL_SIZE
            else:
                half = text_width(label) / 2
                place = {"x": min(at, self._width + _PADDING - half), "y": self._height + LABEL_PADDING + 6}
                is_free, at = at - half - last >= 4, at + half
            if is_free:
                last = at
                yield _text(style | place | {"text": label})
        if "title" in axis:
            below = {"x": self._width / 2, "y": self._height + reach}
            place = below if direction == "x" else {"x": -reach, "y": self._height / 2, "angle": -90}
            yield _text(style | place | {"text": axis["title"]})

    def _keys(self, legend: Spec, top: float) -> tuple[list[str], float]:
        """A legend of pens in as many rows as it needs, and where it ends."""
        looks = {name: self._scales[name]["range"] for name in legend if name in self._scales}
        pieces, x, y = [], 0.0, top + 5
        for place, label in enumerate(self._scales["key"]["range"]):
            width = 34 + text_width(label)
            if x and self._left + x + width > self._spec["width"]:
                x, y = 0, y + _LINE
            look = {name: values[place] for name, values in looks.items()}
            pieces.append(_symbol(look | {"x": self._left + x + 8, "y": y}))
            words = {"text": label, "align": "left", "fill": MUTED, "fontSize": LABEL_SIZE}
            pieces.append(_text(words | {"x": self._left + x + 21, "y": y}))
            x += width
        return pieces, y + _LINE

    def _ramp(self, legend: Spec, top: float) -> tuple[list[str], float]:
        """A legend of colours, and where it ends."""
        stops, colours, length = (
            *(self._scales["colour"][part] for part in ("domain", "range")),
            legend["gradientLength"],
        )
        left = min(self._left, self._spec["width"] - _PADDING - max(length, text_width(legend["title"])))
        style = {"fill": MUTED, "fontSize": LABEL_SIZE}
        shades = (f'<stop offset="{at / (len(colours) - 1)}" stop-color="{one}"/>' for at, one in enumerate(colours))
        pieces = [
            _text(style | {"text": legend["title"], "align": "left", "x": left, "y": top + 4}),
            f'<linearGradient id="ramp">{"".join(shades)}</linearGradient>',
            _path(f"M{left:.1f} {top + 14}h{length}v7h-{length}z", {"fill": "url(#ramp)"}),
        ]
        for value, label in zip(legend["values"], self._scales["colourLabel"]["range"], strict=True):
            share = (value - stops[0]) / (stops[-1] - stops[0])
            align = ("left", "center", "right")[round(2 * share)]
            pieces.append(_text(style | {"text": label, "align": align, "x": left + share * length, "y": top + 30}))
        return pieces, top + 44

    def _items(self, mark: Spec) -> Iterator[Spec]:
        """Each of a mark's items, with the value of every property."""
        table = self._tables[mark["from"]["data"]] if "from" in mark else {"": [None]}
        count, columns = len(next(iter(table.values()))), {}
        signals = {"0": 0, "width": self._width, "height": self._height}
        for name, rule in mark["encode"]["update"].items():
            if "field" in rule:
                values = table[rule["field"]]
            elif "signal" in rule:
                values = [signals[rule["signal"]] * rule.get("mult", 1) + rule.get("offset", 0)] * count
            else:
                values = [rule["value"]] * count
            columns[name] = map(self._scale(rule["scale"]), values) if "scale" in rule else values
        return (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))

    def _scale(self, name: str) -> Callable[[Any], Any]:
        scale = self._scales[name]
        if name == "colour":
            channels = np.array([list(bytes.fromhex(colour[1:])) for colour in scale["range"]]).T
            return lambda value: "#" + bytes(round(np.interp(value, scale["domain"], one)) for one in channels).hex()

        def spaced(value: float) -> float:
            return math.copysign(abs(value) ** 0.5, value) if scale.get("type") == "sqrt" else value

        low, high = map(spaced, scale["domain"])
        if scale.get("reverse", False) != (name == "y"):
            low, high = high, low
        factor = (self._width if name == "x" else self._height) / (high - low)
        return lambda value: (spaced(value) - low) * factor


def _marks(kind: str, items: Sequence[Spec]) -> Iterator[str]:
    if kind in ("line", "area"):
        corners = [(one["x"], one["y"]) for one in items]
        corners += [(one["x"], one["y2"]) for one in reversed(items) if kind == "area"]
        outline = "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in corners)
        yield from (_path(outline, style) for style in items[:1])
        return
    for one in items:
        if kind == "rule":
            ends = one["x"], one["y"], one.get("x2", one["x"]), one.get("y2", one["y"])
            yield _path("M{:.1f} {:.1f}L{:.1f} {:.1f}".format(*ends), one)
        elif kind == "rect":
            yield _path("M{x:.1f} {y:.1f}H{x2:.1f}V{y2:.1f}H{x:.1f}z".format(**one), one)
        elif kind == "path":
            yield _path(one["path"], one, "scale({scaleX:.5g} {scaleY:.5g})".format(**one))
        else:
            yield {"symbol": _symbol, "text": _text}[kind](one)


def _symbol(item: Spec) -> str:
    radius = item["size"] ** 0.5 / 2
    stroke = {
        "strokeWidth": item["strokeWidth"] / radius,
        "strokeDash": [one / radius for one in item.get("strokeDash", ())],
    }
    return _path(
        _SHAPES[item["shape"]], item | stroke, f"translate({item['x']:.1f} {item['y']:.1f}) scale({radius:.2f})"
    )


def _path(outline: str, style: Spec, transform: str = "") -> str:
    dashes = " ".join(f"{dash:.3g}" for dash in style.get("strokeDash", ()))
    more = f' stroke-dasharray="{dashes}"' * bool(dashes) + f' transform="{transform}"' * bool(transform)
    return f'<path d="{outline}" {_attributes({"fill": "none"} | style)}{more}/>'


def _text(item: Spec) -> str:
    place = f"translate({item['x'] + item.get('dx', 0):.1f} {item['y'] + item.get('dy', 0):.1f})"
    turn, anchor = f" rotate({item['angle']})" if "angle" in item else "", _ANCHORS[item.get("align", "center")]
    start = f'<text transform="{place}{turn}" dy=".32em" text-anchor="{anchor}" {_attributes(item)}>'
    return f"{start}{escape(item['text'].strip())}</text>"


def _attributes(style: Spec) -> str:
    return " ".join(f'{_ATTRIBUTES[name]}="{value}"' for name, value in style.items() if name in _ATTRIBUTES)
