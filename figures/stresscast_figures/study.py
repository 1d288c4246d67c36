"""The charts of a channel study, which arrives as the plain mapping that the API serves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stresscast_domain.errors import InvalidInputError
from stresscast_figures.chart import Chart
from stresscast_figures.heatmap import heatmap
from stresscast_figures.palette import BLUE, ORANGE_TO_BLUE, VERMILION, Series, nth_series
from stresscast_figures.plot import Axis, Plot

Json = Mapping[str, Any]

LOSSES = {"mse": "MSE", "mae": "MAE", "endpoint": "MSE at the last lead"}
_MATRIX_WIDTH = 322
# Wider matrices are stacked, so that their columns line up and stay legible.
_MOST_SOURCES_ABREAST = 24


@dataclass(frozen=True)
class HorizonCharts:
    matrices: list[Chart]
    beside: list[Chart]


def study_charts(study: Json, *, loss: str = "mse") -> list[Chart]:
    """Every chart of the study, with the matrices under one loss."""
    charts = overview_charts(study)
    for horizon in study["horizons"]:
        drawn = horizon_charts(study, horizon, loss)
        charts += [*drawn.matrices, *drawn.beside]
    return charts


def is_wide(study: Json) -> bool:
    return len(study["shown_sources"]) > _MOST_SOURCES_ABREAST


def overview_charts(study: Json) -> list[Chart]:
    horizons = study["horizons"]
    labels = [str(horizon["horizon"]) for horizon in horizons]
    drifts = {
        f"Top {drift['budget_percent']}% of sources": [one["related"]["drifts"][place]["adjusted"] for one in horizons]
        for place, drift in enumerate(horizons[0]["related"]["drifts"])
    }
    gains = {
        label: [horizon["useful"]["ridge"][field] for horizon in horizons]
        for field, label in (
            ("shared_over_own", "Shared over own"),
            ("adaptive_over_own", "Adaptive over own"),
            ("adaptive_gain", "Adaptive over Shared"),
        )
    }
    charts = [
        Chart("drift", "How far the related channels drift", _estimates(labels, drifts, "Noise-adjusted drift").spec()),
        Chart("gain", "What other channels gain", _estimates(labels, gains, "Fall in endpoint MSE, %").spec()),
    ]
    return [*charts, _needed_chart(study)] if study["needed_by_lead"] else charts


def horizon_charts(study: Json, horizon: Json, loss: str) -> HorizonCharts:
    if loss not in LOSSES:
        raise InvalidInputError(f"The loss is one of {', '.join(LOSSES)}; got {loss[:40]!r}.")
    prefix = f"horizon-{horizon['horizon']}"
    matrices = []
    for matrix in (matrix for matrix in horizon["matrices"] if matrix["loss"] == loss):
        spec = heatmap(
            matrix["values"],
            study["shown_targets"],
            Axis("Source", study["shown_sources"], upright=sum(map(len, study["shown_sources"])) > 32),
            colours=ORANGE_TO_BLUE,
            unit=matrix["unit"],
            row_height=max(14, min(30, 210 / len(study["shown_targets"]))),
            width=_MATRIX_WIDTH * (3 if is_wide(study) else 1),
        )
        matrices.append(Chart(f"{prefix}-{matrix['key']}", matrix["title"], spec))
    offsets = [str(offset) for offset in horizon["related"]["offsets"]]
    overlap = heatmap(
        horizon["related"]["overlap"],
        offsets,
        Axis("Offset", offsets),
        colours=ORANGE_TO_BLUE,
        unit="Mean Jaccard similarity",
        row_height=24,
    )
    beside = [Chart(f"{prefix}-gains", "Gain from other channels, by target", _target_gains(horizon).spec())]
    if len(offsets) > 1:
        beside.append(Chart(f"{prefix}-overlap", "Overlap of neighbourhoods between offsets", overlap))
    return HorizonCharts(matrices, beside)


def _estimates(horizons: Sequence[str], by_label: Mapping[str, Sequence[Json]], title: str) -> Plot:
    plot = Plot(Axis("Horizon", horizons), Axis(title), height=170)
    plot.rule("y")
    for place, (label, estimates) in enumerate(by_label.items()):
        series = nth_series(place, label)
        x = [column + (place - (len(by_label) - 1) / 2) * 0.18 for column in range(len(horizons))]
        value, low, high = ([estimate[field] for estimate in estimates] for field in ("value", "low", "high"))
        plot.segments(series, x, low, x, high)
        tips = ["{}: {value:.3g} [{low:.3g}, {high:.3g}]".format(label, **estimate) for estimate in estimates]
        plot.points(series, x, value, tips)
    return plot


def _target_gains(horizon: Json) -> Plot:
    """With many targets the rows lose their names, which stay under the pointer."""
    targets = sorted(horizon["useful"]["ridge"]["by_target"], key=lambda target: -target["adaptive_over_own"])
    names, rows = [target["target"] for target in targets], range(1, len(targets) + 1)
    down = Axis("Targets, by gain", domain=(0, len(targets) + 1), whole=True, reverse=True)
    if named := len(targets) <= 32:
        down, rows = Axis(labels=names), range(len(targets))
    plot = Plot(Axis("Fall in endpoint MSE, %"), down, height=max(110, 18 * len(targets)) if named else 260)
    plot.rule("x")
    for field, series in (
        ("adaptive_over_own", Series(BLUE, "Adaptive over own")),
        ("adaptive_gain", Series(VERMILION, "Adaptive over Shared", shape="square")),
    ):
        tips = [f"{target['target']}: {series.label} {target[field]:+.2f}%" for target in targets]
        plot.points(series, [target[field] for target in targets], rows, tips, size=50 if named else 16)
    return plot


def _needed_chart(study: Json) -> Chart:
    by_lead, sources = study["needed_by_lead"], study["shown_sources"]
    pairs = {
        (row, column): [grid[row][column] for grid in by_lead]
        for row, line in enumerate(by_lead[0])
        for column, cell in enumerate(line)
        if cell is not None
    }
    strongest = sorted(sorted(pairs, key=lambda pair: -max(pairs[pair]))[:16])
    spec = heatmap(
        [pairs[pair] for pair in strongest],
        [f"{sources[column]} → {study['shown_targets'][row]}" for row, column in strongest],
        Axis("Lead", domain=(0.5, len(by_lead) + 0.5), whole=True),
        colours=ORANGE_TO_BLUE,
        unit="Rise in the oracle's MSE, %",
        row_height=15,
    )
    return Chart("needed-by-lead", "What the oracle needs, by lead", spec, "The strongest pairs, source → target.")
