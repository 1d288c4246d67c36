"""The charts of a channel study."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass

from stresscast_domain.study import Estimate, Grid, HorizonStudy, Study, Used
from stresscast_domain.wording import refuse_unknown
from stresscast_figures.chart import Chart, Spec
from stresscast_figures.heatmap import heatmap
from stresscast_figures.palette import BLUE, ORANGE_TO_BLUE, VERMILION, Pen, nth_pen
from stresscast_figures.plot import Axis, Plot

LOSSES = {"mse": "MSE", "mae": "MAE", "endpoint": "MSE at the last lead"}
MOST_ANSWERS = 100  # rows in the table of what to keep
_MATRIX_WIDTH = 322
# Wider matrices are stacked, so that their columns line up and stay legible.
_MOST_SOURCES_ABREAST = 24
_MOST_PAIRS = 16
_PAIRS_CAPTION = "The strongest pairs, source → target."


@dataclass(frozen=True)
class HorizonCharts:
    """One horizon's charts, grouped as the page lays them out."""

    matrices: list[Chart]
    beside: list[Chart]
    by_offset: list[Chart]


def study_charts(study: Study, *, loss: str = "mse") -> list[Chart]:
    """Every chart of the study, with the matrices under one loss."""
    charts = overview_charts(study)
    for horizon in study.horizons:
        drawn = horizon_charts(study, horizon, loss)
        charts += [*drawn.matrices, *drawn.beside, *drawn.by_offset]
    return charts


def is_wide(study: Study) -> bool:
    """Whether the matrices have too many sources to stand side by side."""
    return len(study.shown_sources) > _MOST_SOURCES_ABREAST


def overview_charts(study: Study) -> list[Chart]:
    """Drift and gains by horizon and, for a known system, what the oracle needs by lead."""
    horizons = study.horizons
    labels = [str(horizon.horizon) for horizon in horizons]
    drifts = {
        f"Top {drift.budget_percent}% of sources": [one.related.drifts[place].adjusted for one in horizons]
        for place, drift in enumerate(horizons[0].related.drifts)
    }
    ridges = [horizon.useful.ridge for horizon in horizons]
    gains = {
        "Shared over own": [ridge.shared_over_own for ridge in ridges],
        "Adaptive over own": [ridge.adaptive_over_own for ridge in ridges],
        "Adaptive over Shared": [ridge.adaptive_gain for ridge in ridges],
    }
    charts = [
        Chart("drift", "How far the related channels drift", _estimates(labels, drifts, "Noise-adjusted drift").spec()),
        Chart("gain", "What other channels gain", _estimates(labels, gains, "Fall in endpoint MSE, %").spec()),
    ]
    return [*charts, _needed_chart(study)] if study.needed_by_lead else charts


def horizon_charts(study: Study, horizon: HorizonStudy, loss: str) -> HorizonCharts:
    """The charts of one of the study's horizons, with the matrices under `loss`."""
    refuse_unknown(loss, LOSSES, "loss")
    prefix = f"horizon-{horizon.horizon}"
    matrices = []
    for matrix in (matrix for matrix in horizon.matrices if matrix.loss == loss):
        spec = heatmap(
            matrix.values,
            study.shown_targets,
            Axis("Source", study.shown_sources, upright=sum(map(len, study.shown_sources)) > 32),
            colours=ORANGE_TO_BLUE,
            unit=matrix.unit,
            row_height=max(14, min(30, 210 / len(study.shown_targets))),
            width=_MATRIX_WIDTH * (3 if is_wide(study) else 1),
        )
        matrices.append(Chart(f"{prefix}-{matrix.key}", matrix.title, spec))
    offsets = [str(offset) for offset in horizon.related.offsets]
    overlap = heatmap(
        horizon.related.overlap,
        offsets,
        Axis("Offset", offsets),
        colours=ORANGE_TO_BLUE,
        unit="Mean Jaccard similarity",
        row_height=24,
    )
    beside = [Chart(f"{prefix}-gains", "Gain from other channels, by target", _target_gains(horizon).spec())]
    if len(offsets) > 1:
        beside.append(Chart(f"{prefix}-overlap", "Overlap of neighbourhoods between offsets", overlap))
    by_offset = [_offset_chart(study, used, prefix) for used in varying_by_offset(horizon)]
    return HorizonCharts(matrices, beside, by_offset)


def varying_by_offset(horizon: HorizonStudy) -> list[Used]:
    """The models whose reliance on other channels can differ from one offset to the next."""
    return [used for used in horizon.used if used.uses_other_channels and len(used.offsets) > 1]


def _estimates(horizons: Sequence[str], by_label: Mapping[str, Sequence[Estimate]], title: str) -> Plot:
    plot = Plot(Axis("Horizon", horizons), Axis(title), height=170)
    plot.rule("y")
    for place, (label, estimates) in enumerate(by_label.items()):
        pen = nth_pen(place, label)
        x = [column + (place - (len(by_label) - 1) / 2) * 0.18 for column in range(len(horizons))]
        value, low, high = zip(*map(astuple, estimates), strict=True)
        plot.segments(pen, x, low, x, high)
        tips = [f"{label}: {one.value:.3g} [{one.low:.3g}, {one.high:.3g}]" for one in estimates]
        plot.points(pen, x, value, tips)
    return plot


def _target_gains(horizon: HorizonStudy) -> Plot:
    """With many targets the rows lose their names, which stay under the pointer."""
    targets = sorted(horizon.useful.ridge.by_target, key=lambda target: -target.adaptive_over_own)
    names, rows = [target.target for target in targets], range(1, len(targets) + 1)
    down = Axis("Targets, by gain", domain=(0, len(targets) + 1), whole=True, reverse=True)
    if named := len(targets) <= 32:
        down, rows = Axis(labels=names), range(len(targets))
    plot = Plot(Axis("Fall in endpoint MSE, %"), down, height=max(110, 18 * len(targets)) if named else 260)
    plot.rule("x")
    for gains, pen in (
        ([one.adaptive_over_own for one in targets], Pen(BLUE, "Adaptive over own")),
        ([one.adaptive_gain for one in targets], Pen(VERMILION, "Adaptive over Shared", shape="square")),
    ):
        tips = [f"{name}: {pen.label} {gain:+.2f}%" for name, gain in zip(names, gains, strict=True)]
        plot.points(pen, gains, rows, tips, size=50 if named else 16)
    return plot


def _offset_chart(study: Study, used: Used, prefix: str) -> Chart:
    offsets = Axis("Offset", [str(one.offset) for one in used.offsets])
    grids = [one.values for one in used.offsets]
    spec = _strongest_pairs(study, grids, offsets, "% rise in MSE at the offset")
    return Chart(f"{prefix}-offsets-{used.model}", f"Used by {used.model}, by offset", spec, _PAIRS_CAPTION)


def _needed_chart(study: Study) -> Chart:
    leads = Axis("Lead", domain=(0.5, len(study.needed_by_lead) + 0.5), whole=True)
    spec = _strongest_pairs(study, study.needed_by_lead, leads, "Rise in the oracle's MSE, %")
    return Chart("needed-by-lead", "What the oracle needs, by lead", spec, _PAIRS_CAPTION)


def _strongest_pairs(study: Study, grids: Sequence[Grid], columns: Axis, unit: str) -> Spec:
    """A row for each of the pairs that score highest anywhere in `grids[column][target][source]`."""
    pairs = {
        (target, source): [grid[target][source] for grid in grids]
        for target, line in enumerate(grids[0])
        for source, cell in enumerate(line)
        if cell is not None
    }
    strongest = sorted(sorted(pairs, key=lambda pair: -max(cell or 0 for cell in pairs[pair]))[:_MOST_PAIRS])
    return heatmap(
        [pairs[pair] for pair in strongest],
        [f"{study.shown_sources[source]} → {study.shown_targets[target]}" for target, source in strongest],
        columns,
        colours=ORANGE_TO_BLUE,
        unit=unit,
        row_height=max(15, min(30, 120 / len(strongest))),
    )
