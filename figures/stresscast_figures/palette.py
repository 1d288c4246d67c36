"""Colours, from Okabe and Ito's set for colour-blind readers. Pens also differ in dash or shape."""

from dataclasses import dataclass

INK = "#1c2430"
MUTED = "#5b6573"
GREY = "#98a1ad"
GRID = "#eceef1"
BLUE = "#0072b2"
SKY = "#56b4e9"
VERMILION = "#d55e00"
ORANGE = "#e69f00"
GREEN = "#009e73"
PURPLE = "#cc79a7"

# From the most negative to the most positive.
TEAL_TO_BROWN = ("#01665e", "#5ab4ac", "#f7f7f5", "#d8a24f", "#8c510a")
ORANGE_TO_BLUE = ("#b35806", "#f1a340", "#f7f8fa", "#6baed6", "#08519c")


@dataclass(frozen=True)
class Pen:
    """How one thing is drawn. It enters the legend if it has a label."""

    colour: str
    label: str = ""
    dash: tuple[int, ...] = ()
    shape: str = "circle"
    width: float = 1.8
    hollow: bool = False


GUIDE = Pen(GREY, width=1)
THRESHOLD = Pen(MUTED, dash=(4, 3), width=1)

_KINDS = (
    (BLUE, "circle"),
    (VERMILION, "square"),
    (GREEN, "diamond"),
    (PURPLE, "triangle-up"),
    (MUTED, "triangle-down"),
    (ORANGE, "cross"),
    (SKY, "triangle-right"),
)
_PROTOCOLS = ("statistical", "trained", "frozen", "adapted", "undeclared")
DISTINCT = len(_KINDS)


def nth_pen(position: int, label: str) -> Pen:
    """Once the colours run out they return with other shapes, which keeps 49 pens apart."""
    turn, place = divmod(position, DISTINCT)
    return Pen(_KINDS[place][0], label, shape=_KINDS[(place + turn) % DISTINCT][1])


def protocol_pen(protocol: str) -> Pen:
    """The colour and mark of a protocol, which are the same in every chart."""
    return nth_pen(_PROTOCOLS.index(protocol) if protocol in _PROTOCOLS else len(_PROTOCOLS), protocol)
