"""Every model at once: responses by lead, figures that disagree, and the fraction f."""

from collections.abc import Sequence
from dataclasses import replace

from stresscast_evaluator.atlas import Atlas, AtlasPanel, Changes, Reordering
from stresscast_evaluator.bounds import FractionBound, FractionBounds
from stresscast_figures.chart import Chart
from stresscast_figures.heatmap import heatmap
from stresscast_figures.numerals import NEGLIGIBLE, figure, percent
from stresscast_figures.palette import INK, ORANGE, TEAL_TO_BROWN, THRESHOLD, Series, nth_series, protocol_series
from stresscast_figures.plot import Axis, Plot

# A few extreme leads would otherwise wash out every other colour.
_COLOUR_QUANTILE = 0.98
_MOST_NAMED_POINTS = 8
_SCATTER_HEIGHT = 230


def lead_maps(atlas: Atlas) -> list[Chart]:
    """Models by leads. Rows are grouped by protocol, in the same order for every mechanism."""
    order = [row for rows in _by_protocol([model.protocol for model in atlas.models]).values() for row in rows]
    return [
        Chart(
            f"{panel.name}-{panel.horizon}-leads",
            panel.name,
            heatmap(
                [panel.profiles[row] for row in order],
                [atlas.models[row].model for row in order],
                Axis("Lead", domain=(panel.leads[0] - 0.5, panel.leads[-1] + 0.5), whole=True),
                colours=TEAL_TO_BROWN,
                unit=f"Change in {panel.distance_name}",
                row_height=max(12, min(26, 400 / len(order))),
                clip=_COLOUR_QUANTILE,
            ),
        )
        for panel in atlas.mechanisms
    ]


def disagreements(atlas: Atlas, panel: AtlasPanel) -> list[Chart]:
    """The change in raw error against that in distance, and against that in SMSE."""
    charts = []
    names, protocols = [model.model for model in atlas.models], [model.protocol for model in atlas.models]
    raw = [changes.delta_mse for changes in panel.overall]
    for field, label in (("delta_oracle_distance", panel.distance_name), ("delta_smse", "SMSE")):
        other = [getattr(changes, field) for changes in panel.overall]
        plot = _change_plane(label)
        plot.shade(ORANGE, x=0, x2="width", y=0, y2="height")
        tips = [
            f"{name}: MSE {figure(x, signed=True)}, {label} {figure(y, signed=True)}"
            for name, x, y in zip(names, raw, other, strict=True)
        ]
        _scatter(plot, names, protocols, raw, other, tips)
        count = sum(x > NEGLIGIBLE and y < -NEGLIGIBLE for x, y in zip(raw, other, strict=True))
        caption = f"Shaded: {count} of {len(raw)} models have higher MSE but lower {label}."
        charts.append(Chart(f"{panel.name}-{field}", f"Raw error against {label}", plot.spec(), caption))
    return charts


def rank_change(reordering: Reordering) -> Chart:
    rows = reordering.rows
    short, long = (
        Axis("Rank at leads {}–{}".format(*leads), domain=(0.4, len(rows) + 0.6), whole=True)
        for leads in (reordering.short_leads, reordering.long_leads)
    )
    plot = Plot(short, long, height=300)
    plot.segments(THRESHOLD, [1], [1], [len(rows)], [len(rows)])
    tips = [f"{row.model}: rank {row.short_rank} → {row.long_rank}" for row in rows]
    ranks = [row.short_rank for row in rows], [row.long_rank for row in rows]
    _scatter(plot, [row.model for row in rows], [row.protocol for row in rows], *ranks, tips)
    correlation = "" if reordering.spearman is None else f" Spearman's ρ is {reordering.spearman:.3f}."
    caption = f"Rank 1 responds least to the stress; the diagonal is no change.{correlation}"
    return Chart("rank-change", "Rank from short to long leads", plot.spec(), caption)


def portraits(atlas: Atlas) -> list[Chart]:
    """Each model's path from early to late leads."""
    charts = []
    for panel in atlas.mechanisms:
        plot = _change_plane(panel.distance_name)
        for protocol, rows in _by_protocol([model.protocol for model in atlas.models]).items():
            series = protocol_series(protocol)
            ends = [_coordinates([changes[row] for row in rows]) for changes in (panel.early, panel.late)]
            plot.segments(replace(series, width=1.1), *ends[0], *ends[1], opacity=0.45)
            for look, end, when in zip(
                (replace(series, label="", hollow=True), series), ends, _ends(panel), strict=True
            ):
                plot.points(look, *end, [f"{atlas.models[row].model}, leads {when}" for row in rows], size=42)
        _name_points(plot, [model.model for model in atlas.models], *_coordinates(panel.late))
        caption = "Hollow marks are leads {}, and solid ones leads {}.".format(*_ends(panel))
        charts.append(Chart(f"{panel.name}-{panel.horizon}-portrait", panel.name, plot.spec(), caption))
    return charts


def fraction_charts(bounds: FractionBounds) -> list[Chart]:
    """For each origin, or for all together: the two parts of the added error, then f with its upper bound."""
    models = list(dict.fromkeys(row.model for row in bounds.rows))
    charts = []
    for origin in dict.fromkeys(row.origin for row in bounds.rows):
        rows = [row for row in bounds.rows if row.origin == origin]
        at = "" if origin is None else f", origin {origin}"
        parts, fractions = _fraction_plots(rows, models, bounds.margin)
        caption = f"Lines end at simultaneous one-sided {bounds.confidence:.0%} upper bounds."
        charts += [
            Chart(f"parts{at}", f"The two parts of the added error{at}", parts.spec()),
            Chart(f"fraction{at}", f"The fraction f{at}", fractions.spec(), caption),
        ]
    return charts


def _fraction_plots(rows: list[FractionBound], models: list[str], margin: float) -> tuple[Plot, Plot]:
    mechanisms = list(dict.fromkeys(row.mechanism for row in rows))
    down, height = Axis(labels=mechanisms), len(mechanisms) * (22 + 7 * len(models))
    parts = Plot(Axis("Change in expected squared error", robust=True), down, height=height)
    fractions = Plot(Axis("f = ΔD / (ΔB + ΔD)", format="~%"), down, height=height)
    parts.rule("x")
    fractions.rule("x")
    for place, model in enumerate(models):
        series, shift = nth_series(place, model), 0.7 * (place - (len(models) - 1) / 2) / len(models)
        own = {mechanisms.index(row.mechanism) + shift: row for row in rows if row.model == model}
        tips = [f"{model}: ΔD {figure(row.delta_oracle_distance, signed=True)}" for row in own.values()]
        parts.points(series, [row.delta_oracle_distance for row in own.values()], list(own), tips)
        defined = {y: (row.fraction, row.upper_bound) for y, row in own.items() if row.fraction is not None}
        bounded = {y: (share, bound) for y, (share, bound) in defined.items() if bound is not None}
        starts, ends = ([pair[side] for pair in bounded.values()] for side in (0, 1))
        fractions.segments(series, starts, list(bounded), ends, list(bounded))
        tips = [f"{model}: f {percent(share)}, at most {percent(bound)}" for share, bound in defined.values()]
        fractions.points(series, [share for share, _ in defined.values()], list(defined), tips)
    risks = list({row.mechanism: row.delta_environmental_risk for row in rows}.values())
    tips = [f"ΔB {figure(risk, signed=True)}" for risk in risks]
    parts.points(Series(INK, "ΔB", shape="square", hollow=True), risks, range(len(risks)), tips, size=110)
    fractions.rule("x", margin, replace(THRESHOLD, label=f"{margin:.0%} margin"))
    return parts, fractions


def _by_protocol(protocols: Sequence[str]) -> dict[str, list[int]]:
    return {name: [row for row, own in enumerate(protocols) if own == name] for name in sorted(set(protocols))}


def _change_plane(label: str) -> Plot:
    plot = Plot(Axis("Change in MSE", robust=True), Axis(f"Change in {label}", robust=True), height=_SCATTER_HEIGHT)
    plot.rule("x")
    plot.rule("y")
    return plot


def _coordinates(changes: Sequence[Changes]) -> tuple[list[float], list[float]]:
    return [one.delta_mse for one in changes], [one.delta_oracle_distance for one in changes]


def _ends(panel: AtlasPanel) -> list[str]:
    return ["{}–{}".format(*leads) for leads in (panel.early_leads, panel.late_leads)]


def _scatter(
    plot: Plot, names: list[str], protocols: list[str], x: Sequence[float], y: Sequence[float], tips: list[str]
) -> None:
    for protocol, rows in _by_protocol(protocols).items():
        across, up = [x[row] for row in rows], [y[row] for row in rows]
        plot.points(protocol_series(protocol), across, up, [tips[row] for row in rows])
    _name_points(plot, names, x, y)


def _name_points(plot: Plot, names: list[str], x: Sequence[float], y: Sequence[float]) -> None:
    if len(names) <= _MOST_NAMED_POINTS:
        plot.names(x, y, names)
