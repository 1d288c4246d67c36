"""Figures as text, the same in a terminal, a page and a chart."""

import re

MISSING = "–"
# Below this, a figure in the suites' units is rounding error.
NEGLIGIBLE = 1e-12


def figure(value: float | None, *, signed: bool = False) -> str:
    """Four decimals, as in the papers' tables, or three digits where those would hide or bloat the value."""
    if value is None:
        return MISSING
    if abs(value) < NEGLIGIBLE:
        return "0"
    sign = "+" if signed else ""
    return f"{value:{sign}.4f}" if 1e-3 <= abs(value) < 1e4 else f"{value:{sign}.3g}"


def percent(value: float | None) -> str:
    """A share as a percentage, with more digits when it is small."""
    if value is None:
        return MISSING
    return f"{value:z.2%}" if 0 < abs(value) < 0.1 else f"{value:.1%}" if value else "0%"


def tick_label(value: float) -> str:
    """A round value on an axis."""
    return re.sub(r"e([-+])0", r"e\1", f"{value:z.6g}").replace("-", "−")


def interval(low: float | None, high: float | None) -> str:
    """An interval as `[low, high]`."""
    return MISSING if low is None or high is None else f"[{figure(low)}, {figure(high)}]"
