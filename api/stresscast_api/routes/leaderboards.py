"""Rankings of the models on a batch."""

from typing import Annotated, Literal

from fastapi import Query, Response

from stresscast_api.http.auth import Anyone
from stresscast_api.http.parameters import Count, Name, Repeatable, Selected, Text, WeightsText, parse_protocols
from stresscast_api.http.responses import answer, download
from stresscast_api.http.routing import api_router
from stresscast_api.queries import rankings
from stresscast_api.queries.arrays import require_scores
from stresscast_api.queries.viewer import Paging
from stresscast_domain.selection import DEFAULT_LOSS
from stresscast_evaluator.ranking.atlas import Atlas, Reordering
from stresscast_evaluator.ranking.leaderboard import Leaderboard
from stresscast_evaluator.ranking.weightings import Weightings
from stresscast_evaluator.reports.sweeps import SweepsByModel
from stresscast_figures.paper import leaderboard_csv, leaderboard_latex

router = api_router("leaderboards")


@router.get(
    "/batches/{name}/leaderboard",
    response_model=Leaderboard,
    responses={200: {"content": {"text/csv": {}, "text/x-tex": {}}}},
)
def show_leaderboard(
    viewer: Anyone,
    name: Name,
    selection: Selected,
    metric: Text = "oracle_distance",
    weights: WeightsText = None,
    protocol: Repeatable = None,
    offset: Count = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 25,
    format: Literal["json", "csv", "latex"] = "json",
) -> Response:
    """On an open batch you see the reference forecasters and your own models; on a closed sealed one, everyone's."""
    if format != "json":
        require_scores(viewer.batch(name))
    board = rankings.show_leaderboard(
        viewer, name, selection, metric, Paging(offset, limit), weights, parse_protocols(protocol)
    )
    if format == "json":
        return answer(board)
    stem = f"{name}-leaderboard" + f"-{board.loss}" * (board.loss != DEFAULT_LOSS)
    if format == "csv":
        return download(leaderboard_csv(board), f"{stem}.csv", "text/csv")
    return download(leaderboard_latex(board), f"{stem}.tex", "text/x-tex")


@router.get("/batches/{name}/reordering")
def show_reordering(
    viewer: Anyone, name: Name, selection: Selected, metric: Text = "delta_oracle_distance", protocol: Repeatable = None
) -> Reordering:
    """How the order of the models changes from short to long leads."""
    return rankings.show_reordering(viewer, name, selection, metric, parse_protocols(protocol))


@router.get("/batches/{name}/weightings")
def compare_weightings(
    viewer: Anyone, name: Name, selection: Selected, metric: Text = "delta_oracle_distance", protocol: Repeatable = None
) -> Weightings:
    """The order of the models under each preset weighting, and how far the orders agree."""
    return rankings.show_weightings(viewer, name, selection, metric, parse_protocols(protocol))


@router.get("/batches/{name}/sweeps")
def compare_sweeps(
    viewer: Anyone, name: Name, selection: Selected, model: Repeatable = None, protocol: Repeatable = None
) -> SweepsByModel:
    """Several models' sweeps, with their breaking points. Without `model`, those of the best seven."""
    return rankings.compare_sweeps(viewer, name, selection, model or (), parse_protocols(protocol))


@router.get("/batches/{name}/atlas")
def show_atlas(
    viewer: Anyone,
    name: Name,
    selection: Selected,
    protocol: Repeatable = None,
    signs: Annotated[bool, Query(description="Also say which changes are clearly above or below zero.")] = False,
) -> Atlas:
    """Each model's change in oracle distance, by mechanism and lead."""
    return rankings.show_atlas(viewer, name, selection, parse_protocols(protocol), signs=signs)
