"""The leaderboard and the atlas: every model of one batch."""

from functools import partial
from typing import Any, Literal

import msgspec
from fastapi import Response
from fastapi.concurrency import run_in_threadpool

from stresscast_api.http.parameters import Name
from stresscast_api.pages.context import SELECTION, Visit, Visiting, optional, page_router
from stresscast_evaluator.inference.bounds import FractionBounds
from stresscast_evaluator.ranking.atlas import Atlas, Reordering
from stresscast_figures import atlas as charts
from stresscast_figures.palette import DISTINCT
from stresscast_figures.ruler import ruler_for

router = page_router()

AtlasView = Literal["leads", "disagreement", "portraits", "fraction"]

_RANKING = (*SELECTION, "metric", "protocol", "weights")
_ROWS_PER_PAGE = 50


@router.get("/leaderboard")
async def show_leaderboard(visit: Visiting, batch: Name | None = None) -> Response:
    batches, chosen = await _choose_batch(visit, batch)
    board = ruler = None
    if chosen and _shows_scores(chosen):
        path = f"/v1/batches/{chosen['name']}/leaderboard"
        board = await visit.attempt(visit.get(path, *_RANKING, "offset", limit=_ROWS_PER_PAGE))
    if board and board["rows"]:
        ruler = ruler_for(
            [row[end] for row in board["rows"] for end in ("value", "low", "high") if row[end] is not None]
        )
    return await visit.show(
        "leaderboard", batches=batches, batch=chosen, board=board, ruler=ruler, ranking=_RANKING, size=_ROWS_PER_PAGE
    )


@router.get("/atlas")
async def show_atlas(visit: Visiting, batch: Name | None = None, view: AtlasView = "leads") -> Response:
    batches, chosen = await _choose_batch(visit, batch)
    drawn = None
    if chosen and _shows_scores(chosen):
        draw = _draw_fractions if view == "fraction" else partial(_draw_models, view=view)
        drawn = await visit.attempt(draw(visit, chosen))
    return await visit.show("atlas", batches=batches, batch=chosen, view=view, drawn=drawn)


async def scored_models(visit: Visit, batch: dict[str, Any]) -> dict[str, str]:
    """The forecasters that the viewer may see, by submission id. The smallest atlas is the cheapest list of them."""
    mechanism = batch["layout"]["mechanisms"][0]["name"]
    rows = (await visit.get(f"/v1/batches/{batch['name']}/atlas", mechanism=mechanism, leads=1))["models"]
    return {row["id"].partition("/")[0]: row["model"] for row in sorted(rows, key=lambda row: row["model"].casefold())}


async def _choose_batch(visit: Visit, name: str | None) -> tuple[list[Any], Any]:
    """Unless one is named, the newest batch that shows scores."""
    batches = await visit.items("/v1/batches")
    name = name or next((batch["name"] for batch in [*filter(_shows_scores, batches), *batches]), None)
    return batches, name and await visit.get(f"/v1/batches/{name}")


def _shows_scores(batch: dict[str, Any]) -> bool:
    return bool(batch["state"] == "closed" or (batch["state"] == "accepting" and batch["kind"] == "open"))


async def _draw_models(visit: Visit, batch: dict[str, Any], view: AtlasView) -> dict[str, Any]:
    batch_path = f"/v1/batches/{batch['name']}"
    atlas = msgspec.convert(await visit.get(f"{batch_path}/atlas", *SELECTION, "protocol"), Atlas)
    if not atlas.models:
        return {"groups": []}
    if view != "disagreement":
        draw = charts.lead_maps if view == "leads" else charts.portraits
        return {"groups": [("", await run_in_threadpool(draw, atlas))]}
    groups = await run_in_threadpool(
        lambda: [(charts.panel_title(atlas, one), charts.disagreements(atlas, one)) for one in atlas.mechanisms]
    )
    # A horizon of 1 has no short and long leads to compare.
    if moves := await optional(visit.get(f"{batch_path}/reordering", *SELECTION, "protocol")):
        groups.append(("All selected mechanisms", [charts.rank_change(msgspec.convert(moves, Reordering))]))
    return {"groups": groups}


async def _draw_fractions(visit: Visit, batch: dict[str, Any]) -> dict[str, Any]:
    batch_path, models = f"/v1/batches/{batch['name']}", await scored_models(visit, batch)
    if not (chosen := visit.query("model").get("model")):
        best = (await visit.get(f"{batch_path}/leaderboard", limit=2 * DISTINCT))["rows"]
        chosen = [row["submission"] for row in best if row["submission"] in models][:DISTINCT]
    if not chosen:
        return {"groups": []}
    answer = await visit.get(f"{batch_path}/bounds", *SELECTION, "by_origin", model=chosen)
    bounds = msgspec.convert(answer, FractionBounds)
    return {"groups": [("", charts.fraction_charts(bounds))], "bounds": bounds, "models": models, "chosen": chosen}
