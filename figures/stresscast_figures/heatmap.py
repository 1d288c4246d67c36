"""A grid of coloured cells."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_figures.chart import Spec
from stresscast_figures.numerals import NEGLIGIBLE, tick_label
from stresscast_figures.palette import INK
from stresscast_figures.plot import WIDTH, Axis, Plot, labelled_by, lookup

# Shades on each side of zero.
_SHADES = 24
_MOST_COLUMNS_WITH_NUMBERS = 8


def heatmap(
    cells: Sequence[Sequence[float | None]],
    rows: Sequence[str],
    columns: Axis,
    *,
    colours: Sequence[str],
    unit: str,
    row_height: float,
    limit: float = 0,
    width: int = WIDTH,
    whole: bool = False,
) -> Spec:
    """`cells[row][column]`, blank where None. Colours end at `limit`, or else at the largest cell.

    Numbers that are `whole` are written without decimals.
    """
    values = np.array(cells, dtype=np.float64)
    largest = float(np.abs(values[np.isfinite(values)]).max(initial=0))
    limit = next(size for size in (limit, largest, 1) if size > NEGLIGIBLE)
    shades = np.round(np.clip(values / limit, -1, 1) * _SHADES)
    colours = colours if (shades < 0).any() else colours[len(colours) // 2 :]
    stops = np.linspace(-limit if (shades < 0).any() else 0, limit, len(colours)).tolist()

    plot = Plot(columns, Axis(labels=rows), height=round(row_height * len(rows)), width=width)
    marked = {stop: tick_label(float(f"{stop:.2g}")) for stop in stops[::2]}
    plot.parts["scales"] += [{"name": "colour", "domain": stops, "range": list(colours)}, lookup("colourLabel", marked)]
    plot.parts["legends"].append(
        {"fill": "colour", "title": unit, "titleLimit": 300, "values": list(marked), **labelled_by("colourLabel")}
        | {"gradientLength": 150, "gradientThickness": 7, "gradientStrokeWidth": 0, "offset": 8}
    )
    outlines = _outlines(shades)
    source = plot.table({"value": [shade * limit / _SHADES for shade in outlines], "path": list(outlines.values())})
    look = {
        "path": {"field": "path"},
        "fill": {"scale": "colour", "field": "value"},
        "scaleX": {"signal": "width", "mult": 1 / values.shape[1]},
        "scaleY": {"signal": "height", "mult": 1 / len(rows)},
    }
    plot.parts["marks"].append({"type": "path", "from": {"data": source}, "encode": {"update": look}})
    if columns.labels is not None and len(columns.labels) <= _MOST_COLUMNS_WITH_NUMBERS:
        decimals = 0 if whole or limit >= 100 else 1 if limit >= 10 else 2
        for colour, chosen in (("white", np.abs(shades) > _SHADES * 0.65), (INK, np.abs(shades) <= _SHADES * 0.65)):
            down, across = np.nonzero(chosen)
            numbers = [f"{value:z.{decimals}f}" for value in values[chosen]]
            plot.texts(across.tolist(), down.tolist(), numbers, fill=colour, fontSize=10)
    plot.readout["grid"] = {
        "rows": list(rows),
        "columns": columns.labels and list(columns.labels),
        "unit": unit,
        "cells": [" ".join("" if cell is None else f"{cell:.3g}" for cell in row) for row in cells],
    }
    return plot.spec()


def _outlines(shades: Floats) -> dict[float, str]:
    """One path for each shade, in units of cells. A mark for each cell takes seconds to draw at 100 models."""
    paths = defaultdict(list)
    # Neighbours overlap by half a pixel or so, or smoothing would leave a pale seam between them.
    overlap = shades.shape[1] / 700
    for row, line in enumerate(shades):
        starts = [0, *(np.flatnonzero(line[1:] != line[:-1]) + 1).tolist()]
        for start, end, shade in zip(starts, [*starts[1:], len(line)], line[starts].tolist(), strict=True):
            if not np.isnan(shade):
                paths[shade].append(f"M{start} {row}H{end + overlap:.1f}v1H{start}z")
    return {shade: "".join(pieces) for shade, pieces in paths.items()}
