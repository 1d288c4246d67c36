"""Every model at once: responses by lead, figures that disagree, and the fraction f."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from statistics import median_low

import numpy as np

from stresscast_evaluator.inference.bounds import FractionBound, FractionBounds
from stresscast_evaluator.ranking.atlas import Atlas, AtlasPanel, Changes, Reordering
from stresscast_evaluator.ranking.weightings import Weightings
from stresscast_evaluator.scope import lead_words
from stresscast_figures.chart import Chart
from stresscast_figures.heatmap import heatmap
from stresscast_figures.numerals import NEGLIGIBLE, figure, percent
from stresscast_figures.palette import GRID, INK, ORANGE, TEAL_TO_BROWN, THRESHOLD, Pen, nth_pen, protocol_pen
from stresscast_figures.plot import Axis, Plot
from stresscast_figures.ruler import within_reach

# A few extreme leads would otherwise wash out every other colour.
_COLOUR_QUANTILE = 0.98
_RING = Pen(INK, "Both changes are clear", hollow=True)
_SCATTER_HEIGHT = 230
_RANK_ONE = "Rank 1 has the lowest signed ΔD: the stress adds least to its distance, or lowers it most."


def lead_maps(atlas: Atlas) -> list[Chart]:
    """Models by leads. Rows are grouped by protocol, each group under an empty row that names it."""
    groups = _by_protocol([model.protocol for model in atlas.models])
    rows: list[tuple[str, int | None]] = []
    for protocol, members in groups.items():
        rows += [(protocol.upper(), None)] if len(groups) > 1 else []
        rows += sorted((atlas.models[member].model, member) for member in members)
    charts = []
    for panel in atlas.mechanisms:
        sizes = np.abs(panel.profiles)
        sizes[list(panel.failed)] = 0
        blank = [None] * len(panel.leads)
        spec = heatmap(
            [blank if member is None or member in panel.failed else panel.profiles[member] for _, member in rows],
            [label for label, _ in rows],
            Axis("Lead", domain=(panel.leads[0] - 0.5, panel.leads[-1] + 0.5), whole=True),
            colours=TEAL_TO_BROWN,
            unit=f"Change in {panel.distance_name}",
            row_height=max(13, min(26, 420 / len(rows))),
            limit=float(np.quantile(sizes[within_reach(sizes.max(axis=1).tolist())], _COLOUR_QUANTILE)),
        )
        name, caption = f"{panel.name}-{panel.horizon}-leads", _not_drawn(atlas, panel).strip()
        charts.append(Chart(name, panel_title(atlas, panel), spec, caption, _subject(panel)))
    return charts


def panel_title(atlas: Atlas, panel: AtlasPanel) -> str:
    """A panel's mechanism, with its horizon if the atlas has several."""
    repeated = sum(other.name == panel.name for other in atlas.mechanisms) > 1
    return f"{panel.name}, horizon {panel.horizon}" if repeated else panel.name


def _subject(panel: AtlasPanel) -> str:
    leads = lead_words(panel.leads[0], panel.leads[-1])
    return f"Shift minus Base under {panel.name}, {leads} of horizon {panel.horizon}."


def disagreements(atlas: Atlas, panel: AtlasPanel) -> list[Chart]:
    """The change in raw error against that in distance, and against that in SMSE, with rings if it has `signs`."""
    charts = []
    shown, left_out = _on_scale(atlas, panel, panel.overall)
    names, protocols = [atlas.models[row].model for row in shown], [atlas.models[row].protocol for row in shown]
    for field, label in (("delta_oracle_distance", panel.distance_name), ("delta_smse", "SMSE")):
        pairs = [(changes.delta_mse, getattr(changes, field)) for changes in panel.overall]
        raw, other = ([pairs[row][side] for row in shown] for side in (0, 1))
        plot = _change_plane(label)
        plot.shade(ORANGE, x=0, x2="width", y=0, y2="height")
        signs = zip(panel.signs.get("delta_mse", ()), panel.signs.get(field, ()), strict=True)
        clear = {row: pair for row, pair in enumerate(signs) if all(pair)}
        if ringed := [row for row in shown if row in clear]:
            plot.points(_RING, [pairs[row][0] for row in ringed], [pairs[row][1] for row in ringed], size=170)
        tips = [
            f"{name}: MSE {figure(x, signed=True)}, {label} {figure(y, signed=True)}"
            for name, x, y in zip(names, raw, other, strict=True)
        ]
        _scatter(plot, names, protocols, raw, other, tips)
        answered = [pair for row, pair in enumerate(pairs) if row not in panel.failed]
        count = sum(x > NEGLIGIBLE and y < -NEGLIGIBLE for x, y in answered)
        caption = f"Shaded: higher MSE but lower {label}, for {count} of {len(answered)} models"
        caption += f"; clearly so for {list(clear.values()).count((1, -1))}." if panel.signs else "."
        caption += " The noise has no fourth moment, so rings are unreliable here." * (not panel.reliable)
        name, title = f"{panel.name}-{panel.horizon}-{field}", f"Raw error against {label}"
        charts.append(Chart(name, title, plot.spec(), caption + left_out, _subject(panel)))
    return charts


def rank_change(reordering: Reordering) -> Chart:
    """Plot each model's rank at short leads against its rank at long ones."""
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
    caption = f"{_RANK_ONE} On the diagonal, a model keeps its rank.{correlation}{_ranked_last(reordering.failed)}"
    return Chart("rank-change", "Rank from short to long leads", plot.spec(), caption, reordering.formula)


def weightings_chart(found: Weightings) -> Chart:
    """Each model's rank under each weighting."""
    spec = heatmap(
        list(zip(*(one.ranks for one in found.weightings), strict=True)),
        found.models,
        Axis("Weighting", [one.name for one in found.weightings], upright=True),
        colours=TEAL_TO_BROWN,
        unit="Rank",
        row_height=max(15, min(26, 480 / len(found.models))),
        whole=True,
    )
    return Chart("weightings", "Rank under each weighting", spec, _RANK_ONE + _ranked_last(found.failed), found.formula)


def portraits(atlas: Atlas) -> list[Chart]:
    """Each model's path from early to late leads."""
    charts = []
    for panel in atlas.mechanisms:
        plot = _change_plane(panel.distance_name)
        shown, left_out = _on_scale(atlas, panel, panel.early, panel.late)
        for protocol, members in _by_protocol([model.protocol for model in atlas.models]).items():
            pen, rows = protocol_pen(protocol), sorted(set(members).intersection(shown))
            early, late = (_coordinates(changes, rows) for changes in (panel.early, panel.late))
            plot.segments(replace(pen, width=1.1), *early, *late, opacity=0.45)
            looks = (replace(pen, label="", hollow=True), pen)
            for look, end, when in zip(looks, (early, late), _ends(panel), strict=True):
                tips = [f"{atlas.models[row].model}, leads {when}" for row in rows]
                plot.points(look, *end, tips, size=42 if len(shown) <= 30 else 22)
        plot.names(*_coordinates(panel.late, shown), [atlas.models[row].model for row in shown])
        caption = "Hollow marks are leads {}, and solid ones leads {}.{}".format(*_ends(panel), left_out)
        name = f"{panel.name}-{panel.horizon}-portrait"
        charts.append(Chart(name, panel_title(atlas, panel), plot.spec(), caption, _subject(panel)))
    return charts


def fraction_charts(bounds: FractionBounds) -> list[Chart]:
    """For each origin, or for all together: the two parts of the added error, then f with its upper bound."""
    models = list(dict.fromkeys(row.model for row in bounds.rows))
    charts = []
    for origin in dict.fromkeys(row.origin for row in bounds.rows):
        rows = [row for row in bounds.rows if row.origin == origin]
        at = "" if origin is None else f", origin {origin}"
        caption = f"Lines end at simultaneous one-sided {bounds.confidence:.0%} upper bounds."
        # ΔB is always drawn, so the scale is at least its size.
        risk = max(abs(row.delta_environmental_risk) for row in rows)
        sizes = {model: max(abs(row.delta_oracle_distance) for row in rows if row.model == model) for model in models}
        fits = within_reach(list(sizes.values()), max(risk, median_low(sizes.values())))
        parts, fractions = _fraction_plots(rows, list(compress(models, fits)), bounds.margin)
        left_out = _left_out(models, fits)
        charts += [
            Chart(f"parts{at}", f"The two parts of the added error{at}", parts.spec(), left_out.strip()),
            Chart(f"fraction{at}", f"The fraction f{at}", fractions.spec(), caption + left_out),
        ]
    return charts


def _fraction_plots(rows: list[FractionBound], shown: list[str], margin: float) -> tuple[Plot, Plot]:
    mechanisms = list(dict.fromkeys(row.mechanism for row in rows))
    down, height = Axis(labels=mechanisms), len(mechanisms) * (22 + 7 * len(shown))
    parts = Plot(Axis("Each model's ΔD, and the ΔB that they share"), down, height=height)
    fractions = Plot(Axis("f = ΔD / (ΔB + ΔD)", percent=True), down, height=height)
    for plot in (parts, fractions):
        plot.rule("x")
        for row in range(1, len(mechanisms)):
            plot.rule("y", row - 0.5, Pen(GRID, width=1))
    risks = list({row.mechanism: row.delta_environmental_risk for row in rows}.values())
    tips = [f"ΔB {figure(risk, signed=True)}" for risk in risks]
    parts.points(Pen(INK, "ΔB", shape="square", hollow=True), risks, range(len(risks)), tips, size=110)
    for place, model in enumerate(shown):
        pen, shift = nth_pen(place, model), 0.7 * (place - (len(shown) - 1) / 2) / len(shown)
        own = {mechanisms.index(row.mechanism) + shift: row for row in rows if row.model == model}
        tips = [f"{model}: ΔD {figure(row.delta_oracle_distance, signed=True)}" for row in own.values()]
        parts.points(pen, [row.delta_oracle_distance for row in own.values()], list(own), tips)
        defined = {y: (row.fraction, row.upper_bound) for y, row in own.items() if row.fraction is not None}
        bounded = {y: (share, bound) for y, (share, bound) in defined.items() if bound is not None}
        starts, ends = ([pair[side] for pair in bounded.values()] for side in (0, 1))
        fractions.segments(pen, starts, list(bounded), ends, list(bounded))
        tips = [f"{model}: f {percent(share)}, at most {percent(bound)}" for share, bound in defined.values()]
        fractions.points(pen, [share for share, _ in defined.values()], list(defined), tips)
    fractions.rule("x", margin, replace(THRESHOLD, label=f"{margin:.0%} margin"))
    return parts, fractions


def _by_protocol(protocols: Sequence[str]) -> dict[str, list[int]]:
    return {name: [row for row, own in enumerate(protocols) if own == name] for name in sorted(set(protocols))}


def _change_plane(label: str) -> Plot:
    plot = Plot(Axis("Change in MSE"), Axis(f"Change in {label}"), height=_SCATTER_HEIGHT)
    plot.rule("x")
    plot.rule("y")
    return plot


def _on_scale(atlas: Atlas, panel: AtlasPanel, *blocks: Sequence[Changes]) -> tuple[list[int], str]:
    """The models that answered and that one plot can hold, and sentences that name the rest."""
    rows = [row for row in range(len(atlas.models)) if row not in panel.failed]
    fits = within_reach([max(abs(block[row].delta_mse) for block in blocks) for row in rows]) if rows else []
    beyond = _left_out([atlas.models[row].model for row in rows], fits)
    return list(compress(rows, fits)), beyond + _not_drawn(atlas, panel)


def _not_drawn(atlas: Atlas, panel: AtlasPanel) -> str:
    return _naming("Failed this gap, so not drawn", [atlas.models[row].model for row in panel.failed])


def _ranked_last(models: Sequence[str]) -> str:
    return _naming("Failed a gap, so ranked below the rest", models)


def _left_out(models: Sequence[str], fits: Sequence[bool]) -> str:
    return _naming("Far beyond the scale", [model for model, fit in zip(models, fits, strict=True) if not fit])


def _naming(reason: str, models: Sequence[str]) -> str:
    return f" {reason}: {', '.join(models)}." if models else ""


def _coordinates(changes: Sequence[Changes], rows: list[int]) -> tuple[list[float], list[float]]:
    return [changes[row].delta_mse for row in rows], [changes[row].delta_oracle_distance for row in rows]


def _ends(panel: AtlasPanel) -> list[str]:
    return ["{}–{}".format(*leads) for leads in (panel.early_leads, panel.late_leads)]


def _scatter(
    plot: Plot, names: list[str], protocols: list[str], x: Sequence[float], y: Sequence[float], tips: list[str]
) -> None:
    for protocol, rows in _by_protocol(protocols).items():
        across, up = [x[row] for row in rows], [y[row] for row in rows]
        plot.points(protocol_pen(protocol), across, up, [tips[row] for row in rows])
    plot.names(x, y, names)
