"""The leaderboard and the atlas: every model of one batch."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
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
from stresscast_evaluator.scope import narrowing_words
from stresscast_evaluator.scoring.metrics import DEFAULT_METRIC
from stresscast_figures import atlas as charts
from stresscast_figures.chart import Chart
from stresscast_figures.palette import DISTINCT
from stresscast_figures.ruler import ruler_for
from stresscast_figures.sweeps import breaking_points_chart, trade_off_chart

router = page_router()

AtlasView = Literal["leads", "disagreement", "portraits", "fraction", "sweeps", "weightings", "adaptation"]

_RANKING = (*SELECTION, "metric", "protocol", "weights")
_ROWS = 50
_OF_CHOSEN_MODELS = ("sweeps", "fraction")
_RESPONSE = "delta_oracle_distance"
_Group = tuple[str, list[Chart]]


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
        protocols = () if shown in _OF_CHOSEN_MODELS else parse_protocols(protocol)
        asked = _Asked(viewer, name, parse_selection(), protocols, visit.query("model").get("model", []))
        if shown == "sweeps":
            return _draw_sweeps(asked)
        if shown == "fraction":
            return _draw_fractions(asked, by_origin)
        if shown == "weightings":
            return _draw_weightings(asked)
        if shown == "adaptation":
            return {"groups": [], "adaptation": Inference(viewer, name).adaptation((), asked.selection)}
        return {"groups": _draw_models(asked, shown)}

    drawn, has_adapted = None, False
    if chosen and chosen.shows_scores:
        drawn, has_adapted = (
            visit.attempt(lambda: draw(chosen.name)),
            bool(Inference(viewer, chosen.name).adapted_families()),
        )
    return visit.show("atlas", batches=batches, batch=chosen, view=shown, drawn=drawn, has_adapted=has_adapted)


@dataclass(frozen=True)
class _Asked:
    """What an address asks of the atlas."""

    viewer: Viewer
    batch: str
    selection: Selection
    protocols: tuple[str, ...]
    models: list[str]

    def group(self, drawn: Iterable[Chart | None], title: str = "", *, narrowed: bool = True) -> _Group:
        """The charts, each of which names the batch and, unless it has a formula of its own, the selection."""
        words = [f"Batch {self.batch}", *(f"protocol {name}" for name in self.protocols)]
        words += narrowing_words(self.selection) if narrowed else []
        return title, [chart.about("; ".join(words) + ".") for chart in drawn if chart]


def _choose_batch(viewer: Viewer, name: str | None) -> tuple[list[BatchSummary], BatchView | None]:
    """Unless one is named, the newest batch that shows scores."""
    batches = list_batches(viewer, Paging()).items
    name = name or next((batch.name for batch in sorted(batches, key=lambda batch: not batch.shows_scores)), None)
    return batches, show_batch(viewer, name) if name else None


def _draw_models(asked: _Asked, view: AtlasView) -> list[_Group]:
    where = asked.viewer, asked.batch, asked.selection
    if not (atlas := rankings.show_atlas(*where, asked.protocols, signs=view == "disagreement")).models:
        return []
    # A panel names its own mechanism, horizon and leads.
    panels = replace(asked, selection=Selection(origins=asked.selection.origins, loss=asked.selection.loss))
    if view != "disagreement":
        return [panels.group(charts.lead_maps(atlas) if view == "leads" else charts.portraits(atlas))]
    groups = [
        panels.group(charts.disagreements(atlas, one), charts.panel_title(atlas, one)) for one in atlas.mechanisms
    ]
    # A horizon of 1 has no short and long leads to compare.
    if moves := optional(lambda: rankings.show_reordering(*where, _RESPONSE, asked.protocols)):
        groups.append(asked.group([charts.rank_change(moves)], "All selected mechanisms", narrowed=False))
    return groups


def _draw_weightings(asked: _Asked) -> dict[str, Any]:
    found = rankings.show_weightings(asked.viewer, asked.batch, asked.selection, _RESPONSE, asked.protocols)
    if not found.models:
        return {"groups": []}
    return {"groups": [asked.group([charts.weightings_chart(found)], narrowed=False)], "weightings": found}


def _draw_sweeps(asked: _Asked) -> dict[str, Any]:
    found = rankings.compare_sweeps(asked.viewer, asked.batch, asked.selection, asked.models).models
    if not any(found.values()):
        return {"groups": []}
    models = rankings.list_forecasters_on(asked.viewer, asked.batch)
    groups = [asked.group([breaking_points_chart(found)]), asked.group([trade_off_chart(found)])]
    return {"groups": groups, "models": models, "chosen": _ids_of(found, models)}


def _draw_fractions(asked: _Asked, by_origin: bool) -> dict[str, Any]:
    viewer, batch, chosen = asked.viewer, asked.batch, asked.models
    models = rankings.list_forecasters_on(viewer, batch)
    if not chosen:
        overall, paging = Selection(loss=asked.selection.loss), Paging(limit=2 * DISTINCT)
        best = rankings.show_leaderboard(viewer, batch, overall, DEFAULT_METRIC, paging).rows
        chosen = [row.submission for row in best if row.submission in models and not row.levels][:DISTINCT]
    if not chosen:
        return {"groups": []}
    bounds = Inference(viewer, batch).bounds(chosen, asked.selection, by_origin=by_origin)
    groups, drawn = [asked.group(charts.fraction_charts(bounds))], {row.model for row in bounds.rows}
    return {"groups": groups, "bounds": bounds, "models": models, "chosen": _ids_of(drawn, models)}


def _ids_of(labels: Container[str], models: dict[str, str]) -> list[str]:
    return [submission for submission, label in models.items() if label in labels]
