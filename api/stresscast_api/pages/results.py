"""The leaderboard and the atlas: every model of one batch."""

from typing import Any, Literal

from fastapi import Response

from stresscast_api.http.auth import Anyone
from stresscast_api.http.parameters import Count, Name, Repeatable, SelectionParser, Text, WeightsText, parse_protocols
from stresscast_api.pages.context import SELECTION, Visiting, optional, page_router
from stresscast_api.queries import rankings
from stresscast_api.queries.batches import list_batches, show_batch
from stresscast_api.queries.inference import Inference
from stresscast_api.queries.twins import likeness_of
from stresscast_api.queries.viewer import Paging, Viewer
from stresscast_domain.selection import Selection
from stresscast_domain.views import BatchSummary, BatchView
from stresscast_evaluator.ranking.leaderboard import Leaderboard
from stresscast_evaluator.scoring.metrics import DEFAULT_METRIC
from stresscast_figures import atlas as charts
from stresscast_figures.palette import DISTINCT
from stresscast_figures.ruler import ruler_for
from stresscast_figures.sweeps import breaking_points_chart, trade_off_chart

router = page_router()

AtlasView = Literal["leads", "disagreement", "portraits", "fraction", "sweeps"]

_RANKING = (*SELECTION, "metric", "protocol", "weights")
_ROWS = 50


@router.get("/leaderboard")
def show_leaderboard(
    visit: Visiting,
    viewer: Anyone,
    parse_selection: SelectionParser,
    batch: Name | None = None,
    metric: Text = DEFAULT_METRIC,
    weights: WeightsText = None,
    protocol: Repeatable = None,
    offset: Count = 0,
) -> Response:
    """A batch's ranking."""
    batches, chosen = _choose_batch(viewer, batch)

    def rank(name: str) -> Leaderboard:
        page, protocols = Paging(offset, _ROWS), parse_protocols(protocol)
        return rankings.show_leaderboard(viewer, name, parse_selection(), metric, page, weights, protocols)

    board = visit.attempt(lambda: rank(chosen.name)) if chosen and chosen.shows_scores else None
    ends = [end for row in board.lines for end in (row.value, row.low, row.high) if end is not None] if board else []
    ruler = ruler_for(ends) if ends else None
    return visit.show(
        "leaderboard",
        caveat=chosen and rankings.caveat_of(chosen.suite, chosen.kind),
        batches=batches,
        batch=chosen,
        board=board,
        likeness=chosen and likeness_of(viewer, viewer.batch(chosen.name)),
        ruler=ruler,
        ranking=_RANKING,
        size=_ROWS,
    )


@router.get("/atlas")
def show_atlas(
    visit: Visiting,
    viewer: Anyone,
    parse_selection: SelectionParser,
    batch: Name | None = None,
    view: AtlasView | None = None,
    protocol: Repeatable = None,
    by_origin: bool = False,
) -> Response:
    """How every model of a batch responds to every stress."""
    batches, chosen = _choose_batch(viewer, batch)
    has_shocks = chosen and chosen.layout and any(mechanism.shock for mechanism in chosen.layout.mechanisms)
    shown: AtlasView = view or ("sweeps" if has_shocks else "leads")

    def draw(name: str) -> dict[str, Any]:
        if shown == "sweeps":
            named = visit.query("model").get("model", [])
            return _draw_sweeps(viewer, name, parse_selection(), named, parse_protocols(protocol))
        if shown == "fraction":
            return _draw_fractions(viewer, name, parse_selection(), visit.query("model").get("model"), by_origin)
        return {"groups": _draw_models(viewer, name, parse_selection(), parse_protocols(protocol), shown)}

    drawn = visit.attempt(lambda: draw(chosen.name)) if chosen and chosen.shows_scores else None
    return visit.show("atlas", batches=batches, batch=chosen, view=shown, drawn=drawn)


def _choose_batch(viewer: Viewer, name: str | None) -> tuple[list[BatchSummary], BatchView | None]:
    """Unless one is named, the newest batch that shows scores."""
    batches = list_batches(viewer, Paging()).items
    name = name or next((batch.name for batch in sorted(batches, key=lambda batch: not batch.shows_scores)), None)
    return batches, show_batch(viewer, name) if name else None


def _draw_models(
    viewer: Viewer, batch: str, selection: Selection, protocols: tuple[str, ...], view: AtlasView
) -> list[tuple[str, Any]]:
    if not (atlas := rankings.show_atlas(viewer, batch, selection, protocols)).models:
        return []
    if view != "disagreement":
        return [("", charts.lead_maps(atlas) if view == "leads" else charts.portraits(atlas))]
    groups = [(charts.panel_title(atlas, one), charts.disagreements(atlas, one)) for one in atlas.mechanisms]
    # A horizon of 1 has no short and long leads to compare.
    if moves := optional(
        lambda: rankings.show_reordering(viewer, batch, selection, "delta_oracle_distance", protocols)
    ):
        groups.append(("All selected mechanisms", [charts.rank_change(moves)]))
    return groups


def _draw_sweeps(
    viewer: Viewer, batch: str, selection: Selection, named: list[str], protocols: tuple[str, ...]
) -> dict[str, Any]:
    found = rankings.compare_sweeps(viewer, batch, selection, named, protocols).models
    if not any(found.values()):
        return {"groups": []}
    groups = [("", [breaking_points_chart(found)]), ("", [chart] if (chart := trade_off_chart(found)) else [])]
    return {"groups": groups, "models": rankings.list_forecasters_on(viewer, batch), "chosen": named or list(found)}


def _draw_fractions(
    viewer: Viewer, batch: str, selection: Selection, chosen: list[str] | None, by_origin: bool
) -> dict[str, Any]:
    models = rankings.list_forecasters_on(viewer, batch)
    if not chosen:
        best = rankings.show_leaderboard(
            viewer, batch, Selection(loss=selection.loss), DEFAULT_METRIC, Paging(limit=2 * DISTINCT)
        ).rows
        chosen = [row.submission for row in best if row.submission in models and not row.levels][:DISTINCT]
    if not chosen:
        return {"groups": []}
    bounds = Inference(viewer, batch).bounds(chosen, selection, by_origin=by_origin)
    return {"groups": [("", charts.fraction_charts(bounds))], "bounds": bounds, "models": models, "chosen": chosen}
