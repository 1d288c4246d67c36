"""A real series beside its twin."""

from stresscast_domain.likeness import Curves, Likeness
from stresscast_figures.chart import Chart
from stresscast_figures.palette import BLUE, INK, Pen
from stresscast_figures.plot import Axis, Plot

_REAL_PEN, _TWIN_PEN = Pen(INK, "Your series", width=1.2), Pen(BLUE, "Twin", width=1.2)


def likeness_charts(likeness: Likeness | None) -> list[Chart]:
    """The last rows, the seasons' shapes and the autocorrelations."""
    if not (portrait := likeness and likeness.portrait):
        return []
    values = _chart("values", f"{portrait.name} and a twin", portrait.values, "Steps before the last row", "Value")
    seasons = [
        _chart(
            f"season-{period:.0f}", f"Season of {period:.5g} steps", shape, "Step of the season", "Mean, less the trend"
        )
        for period, shape in portrait.seasons
    ]
    memory = _chart(
        "autocorrelation", "Autocorrelation", portrait.autocorrelation, "Lag", "Correlation, less the trend"
    )
    return [values, *seasons, memory]


def _chart(name: str, title: str, curves: Curves, along: str, up: str) -> Chart:
    plot = Plot(Axis(along, domain=(curves.x[0], curves.x[-1]), whole=True), Axis(up))
    plot.line(_TWIN_PEN, curves.x, curves.twin)
    if given := [(x, y) for x, y in zip(curves.x, curves.real, strict=True) if y is not None]:
        plot.line(_REAL_PEN, *zip(*given, strict=True))
    caption = "The twin has its own noise, so it should look alike and not coincide." * (name == "values")
    return Chart(f"likeness-{name}", title, plot.spec(), caption)
