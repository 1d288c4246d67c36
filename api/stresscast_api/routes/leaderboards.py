"""Rankings of the models on a batch."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

import stresscast_formats as formats
from stresscast_api.http.auth import ANALYSIS_TURN, Anyone, Caller
from stresscast_api.http.parameters import Count, Name, Repeatable, Selected, Text, parse_protocols
from stresscast_api.http.responses import answer, download
from stresscast_api.queries.visibility import Field, require_built, require_scores, why_unranked
from stresscast_api.service import Service, TheService
from stresscast_domain.layout import PointKind
from stresscast_evaluator.ranking.atlas import Atlas, Reordering, build_atlas, reordering
from stresscast_evaluator.ranking.leaderboard import Row
from stresscast_evaluator.weights import parse_weights

router = APIRouter(prefix="/v1", tags=["leaderboards"])

WeightsText = Annotated[
    str | None, Query(max_length=2000, description="A preset, or weights such as `switching:3,trend:1,1-24:2`.")
]


@dataclass(frozen=True)
class Standing:
    """`rank` is null where `unranked` gives a reason; `place` is where any row stands among the ranked."""

    rank: int | None
    place: int
    model: str
    value: float
    low: float | None
    high: float | None
    tied_with_leader: bool | None
    submission: str
    account: str
    models_entered: int
    protocol: str
    point: PointKind
    reduction: str | None
    unranked: str | None


@dataclass(frozen=True)
class Board:
    """While a sealed batch accepts, `withheld` is true and there are no rows."""

    batch: str
    metric: str
    rows: list[Standing]
    label: str = ""
    formula: str = ""
    reliable: bool = True
    leader: str | None = None
    total: int = 0
    offset: int = 0
    withheld: bool = False


def field_of(service: Service, name: str, caller: Caller | None) -> Field:
    return service.standings.field(require_scores(service.batch(name)), caller and caller.name)


@router.get(
    "/batches/{name}/leaderboard",
    response_model=Board,
    responses={200: {"content": {"text/csv": {}, "text/x-tex": {}}}},
)
def show_leaderboard(
    caller: Anyone,
    name: Name,
    selection: Selected,
    service: TheService,
    metric: Text = "oracle_distance",
    weights: WeightsText = None,
    protocol: Repeatable = None,
    offset: Count = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 25,
    format: Literal["json", "csv", "latex"] = "json",
) -> Response:
    """On an open batch you see the reference forecasters and your own models; on a closed sealed one, everyone's."""
    batch = require_built(service.batch(name))
    if not batch.shows_scores and format == "json":
        return answer(Board(name, metric, [], withheld=True))
    field = service.standings.field(require_scores(batch), caller and caller.name)
    ranking = field.roster.leaderboard(
        selection,
        metric,
        weights=parse_weights(weights, service.stored.layout(name)) if weights else None,
        protocols=parse_protocols(protocol),
        offset=offset,
        limit=limit,
    )
    rows = [_standing(field, row) for row in ranking.rows]
    if format == "json":
        return answer(Board(**{**vars(ranking), "batch": name, "rows": rows}))
    header = ["rank", "model", "account", "protocol", ranking.metric, "low", "high", "note"]
    cells = [
        [row.rank, row.model, row.account, row.protocol, row.value, row.low, row.high, row.unranked or row.reduction]
        for row in rows
    ]
    if format == "csv":
        return download(formats.write_csv(header, cells), f"{name}-leaderboard.csv", "text/csv")
    return download(formats.write_latex(header, cells), f"{name}-leaderboard.tex", "text/x-tex")


@router.get("/batches/{name}/reordering", response_model=Reordering, dependencies=[ANALYSIS_TURN])
def show_reordering(
    caller: Anyone,
    name: Name,
    selection: Selected,
    service: TheService,
    metric: Text = "delta_oracle_distance",
    protocol: Repeatable = None,
) -> Response:
    """How the order of the models changes from short to long leads."""
    roster = field_of(service, name, caller).forecasters_roster
    return answer(reordering(roster, selection, metric, protocols=parse_protocols(protocol)))


@router.get("/batches/{name}/atlas", response_model=Atlas, dependencies=[ANALYSIS_TURN])
def show_atlas(
    caller: Anyone, name: Name, selection: Selected, service: TheService, protocol: Repeatable = None
) -> Response:
    """Each model's change in oracle distance, by mechanism and lead."""
    roster = field_of(service, name, caller).forecasters_roster
    return answer(build_atlas(roster, selection, protocols=parse_protocols(protocol)))


def _standing(field: Field, row: Row) -> Standing:
    entry = field.entries[row.id]
    return Standing(
        rank=row.rank,
        place=row.place,
        model=row.model,
        value=row.value,
        low=row.low,
        high=row.high,
        tied_with_leader=row.tied_with_leader,
        submission=entry.id,
        account=entry.account,
        models_entered=field.models_entered[entry.account],
        protocol=row.protocol,
        point=entry.point,
        reduction=entry.reduction,
        unranked=why_unranked(entry, field.batch),
    )
